// Imports the two matmuls of attention, over projections (length, batch, width) that are interleaved by head.
#include <cmath>

#include "io/mxnet/operator.h"

namespace sluice::detail::mxnet {
namespace {

/// Returns projection `which` of the `count` that each head has, as (batch·heads, length, width of a head).
Array projection(const Array& x, std::int64_t heads, int which, int count) {
  const Shape shape = x.shape();
  require(shape.rank() == 3 && shape[2] % (heads * count) == 0,
          "needs (length, batch, width) with {} projections for each of {} heads, but got {}", count, heads,
          shape);
  return swapaxes(take(reshape(x, {shape[0], shape[1] * heads, count, shape[2] / heads / count}), which, 2),
                  0, 1);
}

Array over_root_of_width(const Array& x) { return x / std::sqrt(static_cast<double>(x.shape()[-1])); }

Array scores_of(const Array& queries, const Array& keys) {
  return matmul(over_root_of_width(queries), swapaxes(keys, 1, 2));
}

Operator self_scores(const Node& node) {
  return unary([heads = node.count("heads")](const Array& x) {
    return scores_of(projection(x, heads, 0, 3), projection(x, heads, 1, 3));
  });
}

Operator cross_scores(const Node& node) {
  return binary([heads = node.count("heads")](const Array& queries, const Array& keys_and_values) {
    return scores_of(projection(queries, heads, 0, 1), projection(keys_and_values, heads, 0, 2));
  });
}

/// The values are the last of `count` projections.
Operator weighing(const Node& node, int count) {
  return binary([count, heads = node.count("heads")](const Array& x, const Array& weights) {
    const Array mixed = swapaxes(matmul(weights, projection(x, heads, count - 1, count)), 0, 1);
    return reshape(mixed, {mixed.shape()[0], x.shape()[1], x.shape()[2] / count});
  });
}

const Registration kAttention{
    {{"_contrib_interleaved_matmul_selfatt_qk"}, self_scores},
    {{"_contrib_interleaved_matmul_selfatt_valatt"}, [](const Node& node) { return weighing(node, 3); }},
    {{"_contrib_interleaved_matmul_encdec_qk"}, cross_scores},
    {{"_contrib_interleaved_matmul_encdec_valatt"}, [](const Node& node) { return weighing(node, 2); }},
    {{"_contrib_div_sqrt_dim"}, [](const Node&) { return unary(over_root_of_width); }},
};

}  // namespace
}  // namespace sluice::detail::mxnet
