// Model code sees sizes as plain integers, so one trace cannot tell which sizes depend on a free (dynamic)
// axis. An exporter therefore compares the trace of the example with those of probes, in which the free axes
// have other sizes. A size that differs is written as a formula over the axes of values that are already in
// the graph.
#pragma once

#include "io/model/graph.h"

namespace sluice::detail {

/// Stands for (factor · the product of `axes` + offset ± `other`) / divisor, rounded down.
struct SizeFormula {
  struct Axis {
    ValueIndex value;
    int axis;
    Size size;
  };

  std::vector<Axis> axes{};
  std::int64_t factor = 1;
  std::int64_t offset = 0;
  std::optional<Axis> other{};
  bool subtracts = false;
  std::int64_t divisor = 1;

  [[nodiscard]] bool is_one_axis() const {
    return axes.size() == 1 && factor == 1 && offset == 0 && !other && divisor == 1;
  }
};

class FreeSizes {
 public:
  /// Starts with the axes of the graph's inputs.
  explicit FreeSizes(const ModelGraph& graph);

  /// Lets later formulas use the axes of a value that has been written.
  void add(ValueIndex value);
  /// Returns the simplest formula for a size that is not fixed. Throws if there is none.
  [[nodiscard]] SizeFormula formula_for(Size size) const;
  /// Returns text such as "8*batch+1", or an empty string if the size is not such a simple function of the
  /// inputs' axes.
  [[nodiscard]] std::string name_of(Size size) const;

 private:
  const ModelGraph& graph_;
  /// Holds one axis for each distinct size. The inputs' axes come first.
  std::vector<SizeFormula::Axis> axes_;
  std::size_t input_axes_ = 0;
};

}  // namespace sluice::detail
