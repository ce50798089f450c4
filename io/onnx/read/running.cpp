// Imports the running sums and products along an axis.

#include "io/onnx/read/operators.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

/// Combines each element with all before it, in steps that double their reach.
Array prefixes(Array x, int axis, Array (*combine)(const Array&, const Array&)) {
  for (int64_t reach = 1; reach < x.shape()[axis]; reach *= 2) {
    x = concatenate({slice(x, axis, {.stop = reach}),
                     combine(slice(x, axis, {.stop = -reach}), slice(x, axis, {.start = reach}))},
                    axis);
  }
  return x;
}

Array sums(const Array& x, int axis) { return cumsum(x, axis); }

Array products(const Array& x, int axis) {
  const auto multiply = [](const Array& a, const Array& b) { return a * b; };
  if (!is_floating(x.dtype())) return prefixes(x, axis, multiply);
  // A stretch may overflow after the product has become 0, which a serial loop would keep.
  const Array y = prefixes(astype(x, DType::float64), axis, multiply);
  return where(logical_and(isnan(y), cumsum(astype(logical_not(isfinite(x)), DType::int32), axis) == 0), 0,
               y);
}

Operator running(Array (*accumulate)(const Array&, int), double neutral) {
  const auto run = [=](const Call& x) {
    const int axis = checked_axis(x[0].shape(), narrowed(x.integer_input(1)));
    const auto in_order = [&](const Array& values) {
      return x.flag("reverse") ? flip(values, axis) : values;
    };
    Array totals = astype(accumulate(in_order(x[0]), axis), x[0].dtype());
    if (x.flag("exclusive")) {
      std::vector<PadWidth> widths(totals.rank() - axis);
      widths[0].before = 1;
      totals = slice(pad(totals, widths, {.value = neutral}), axis, {.stop = -1});
    }
    return in_order(totals);
  };
  return {single(run), 2, slots(1)};
}

Array log_sums(const Call& x) {
  const auto add = [](const Array& a, const Array& b) { return logsumexp(stack({a, b}), {.axes = {0}}); };
  return astype(prefixes(to_compute_dtype(x[0]), checked_axis(x[0].shape(), x.integer("axis", 0)), add),
                x[0].dtype());
}

}  // namespace

void add_running(Operators& table) {
  table["CumSum"] = running(sums, 0);
  table["CumProd"] = running(products, 1);
  table["LogCumSumExp"] = {single(log_sums)};
}

}  // namespace sluice::detail::onnx
