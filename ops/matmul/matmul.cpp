#include "ops/matmul/matmul.h"

#include <sluice/ops/matmul.h>
#include <sluice/ops/reduction.h>

#include <array>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"

namespace sluice {
namespace detail {

void Matmul::describe(Attributes& attributes) const {
  attributes.add("transpose_a", transpose_a ? 1 : 0);
  attributes.add("transpose_b", transpose_b ? 1 : 0);
  if (adds) attributes.add("adds", 1);
  if (relu) attributes.add("relu", 1);
}

double Matmul::products(std::span<const TensorType> inputs) const {
  return static_cast<double>(inputs[0].shape.size()) *
         static_cast<double>(inputs[1].shape[transpose_b ? 0 : 1]);
}

std::vector<TensorType> Matmul::infer(std::span<const TensorType> inputs) const {
  require_floats(inputs);
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  require(a.rank() == 2 && b.rank() == 2, "needs two matrices, but got {} and {}", a, b);
  const std::int64_t columns = a[transpose_a ? 0 : 1];
  const std::int64_t rows = b[transpose_b ? 1 : 0];
  require(columns == rows, "{} has {} columns, but {} has {} rows", a, columns, b, rows);
  return {inputs[0].with(Shape{a[transpose_a ? 1 : 0], b[transpose_b ? 0 : 1]})};
}

Saved Matmul::saves(Slots wanted) const {
  return {.inputs = (contains(wanted, 0) ? slots(1) : 0) | (contains(wanted, 1) ? slots(0) : 0)};
}

std::vector<Array> Matmul::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  const Array& a = backward.inputs[0];
  const Array& b = backward.inputs[1];
  std::vector<Array> gradients(backward.inputs.size());
  if (backward.wants(2)) gradients[2] = sum(g, {.axes = {0}});
  if (backward.wants(1)) {
    gradients[1] =
        transpose_b ? apply(Matmul(true, transpose_a), {g, a}) : apply(Matmul(!transpose_a, false), {a, g});
  }
  if (backward.wants(0)) {
    gradients[0] =
        transpose_a ? apply(Matmul(transpose_b, true), {b, g}) : apply(Matmul(false, !transpose_b), {g, b});
  }
  return gradients;
}

}  // namespace detail

Array matmul(const Array& a, const Array& b, Where where) {
  return detail::apply(detail::Matmul(false, false), {a, b}, where);
}

Array linear(const Array& x, const Array& weight, const Array& bias, Where where) {
  detail::checked_call("linear", where, [&] {
    using detail::require;
    require(x.rank() == 2 && weight.rank() == 2,
            "needs an input (N, inputs) and a weight (outputs, inputs), but got {} and {}", x.shape(),
            weight.shape());
    require(x.shape()[1] == weight.shape()[1], "the weight {} takes {} inputs, but the input {} has {}",
            weight.shape(), weight.shape()[1], x.shape(), x.shape()[1]);
    detail::require_floats(std::array{detail::data_of(x).type, detail::data_of(weight).type});
    if (!bias.defined()) return;
    require(bias.shape() == Shape{weight.shape()[0]}, "the weight {} needs a bias ({}), but got {}",
            weight.shape(), weight.shape()[0], bias.shape());
  });
  const detail::Matmul op(false, true);
  return bias.defined() ? detail::apply(op, {x, weight, bias}, where) : detail::apply(op, {x, weight}, where);
}

}  // namespace sluice
