#pragma once

#include <cstddef>
#include <exception>
#include <string>
#include <vector>

#include "engine/scheduler/node.h"

namespace sluice::detail {

/// Creates a failure whose message names the node, the cause and the line that pushed the node.
FailurePtr make_failure(const Node& node, const std::exception_ptr& error);

/// Holds the failures that no wait has thrown yet. The scheduler's mutex guards the log.
class FailureLog {
 public:
  /// A `late` failure was found on a GPU after its dependants were launched, so no variable carries it.
  void add(const FailurePtr& failure, bool late);

  /// Throws `failure` if it is not null, or else any unreported late failure.
  void report(const FailurePtr& failure);
  /// Throws the first unreported failure, if there is one, and counts the others as reported too.
  void report_all();
  /// Prints the first failure to standard error, unless a wait has thrown. Call it when no wait will come.
  void warn_if_unnoticed() const;

 private:
  static constexpr std::size_t kMostKept = 1000;

  std::vector<FailurePtr> failures_;
  FailurePtr late_;
  bool any_reported_ = false;
};

}  // namespace sluice::detail
