// Turns symbolic arrays that have outlived their trace into concrete ones.
#pragma once

#include <sluice/graph.h>

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "graph/ir/program.h"

namespace sluice::detail {

using ArrayDataPtr = std::shared_ptr<ArrayData>;

/// Makes the array a view of `storage`, whose values are in `layout`.
void make_concrete(ArrayData& array, StoragePtr storage, Layout layout);

/// Holds symbolic arrays that will become a program's results. Arrays with one symbol will share storage.
class PendingResults {
 public:
  /// Adds a result for each symbol among the arrays, in the order of its first array.
  PendingResults(std::vector<ArrayDataPtr> arrays, Program& program);
  /// Makes the arrays concrete, using the results of a run.
  void fulfil(std::span<const Array> results) const;

 private:
  std::vector<ArrayDataPtr> arrays_;
  /// Holds the index of each array's result.
  std::vector<std::size_t> results_;
};

/// Returns, for each value, whether a second run of the program could not reproduce it. That is so if it
/// comes from a collective, or from an external that the program writes or that is `overwritten`.
std::vector<bool> find_unrepeatable(const Program& program, const std::vector<bool>& overwritten = {});

/// Arranges for the tape's saved arrays to be rematerialized when a gradient needs them, by rerunning their
/// part of the program. The externals must have their storage. `was_needed` is set if the rerun happens.
void defer(std::span<const ArrayDataPtr> saved, Program program, const CompileOptions& options,
           std::shared_ptr<std::atomic<bool>> was_needed, Where where);

}  // namespace sluice::detail
