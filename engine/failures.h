#pragma once

#include <cstddef>
#include <exception>
#include <string>
#include <vector>

#include "engine/node.h"

namespace sluice::detail {

/// Names the node, the cause and the line that pushed it.
FailurePtr make_failure(const Node& node, const std::exception_ptr& error);

/// The failures that no wait has thrown yet. Guarded by the scheduler's mutex.
class FailureLog {
 public:
  /// A `late` failure was found on a GPU after its dependants had been issued, so no variable has it.
  void add(const FailurePtr& failure, bool late);

  /// Throws `failure`, if there is one, else an unreported late one.
  void report(const FailurePtr& failure);
  /// Throws the first unreported failure, if there is one, and counts the others as reported too.
  void report_all();
  /// For when no wait will come: says on standard error what failed, unless some wait has thrown.
  void warn_if_unnoticed() const;

 private:
  static constexpr std::size_t kMostKept = 1000;

  std::vector<FailurePtr> failures_;
  FailurePtr late_;
  bool any_reported_ = false;
};

}  // namespace sluice::detail
