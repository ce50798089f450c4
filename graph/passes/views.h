#pragma once

#include <unordered_map>
#include <vector>

#include "graph/ir/program.h"

namespace sluice::detail {

/// Finds the slices and transposes whose readers can take their sources with strides, which leaves the copies
/// dead. The layout pass shows it each step in turn. Positions are those of the steps before that pass.
class StridedViews {
 public:
  /// Slices of the values in `stays_dense` are always copied.
  StridedViews(const Program& program, std::vector<bool> stays_dense);

  /// Makes a slice of a slice read the first one's source, if it can.
  void read_source(const Program& program, Step& step, std::size_t position) const;
  /// Notes the outputs of a slice, once its input is row-major.
  void add(const Step& step);
  /// Returns the view that the step at `position` may read in place of `ref`, or else `ref`.
  [[nodiscard]] ValueRef view_of(const ValueRef& ref, std::size_t position) const;

 private:
  [[nodiscard]] bool is_overwritten(ValueId value, std::size_t position) const {
    return value < overwritten_at_.size() && position >= overwritten_at_[value];
  }

  std::vector<bool> is_offered_;
  /// For each value, the first step that may write over it. Reading it later would cost a copy of all of it.
  std::vector<std::size_t> overwritten_at_;
  std::unordered_map<ValueId, ValueRef> views_;
};

}  // namespace sluice::detail
