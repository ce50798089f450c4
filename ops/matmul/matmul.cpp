#include "ops/matmul/matmul.h"

#include <sluice/ops/matmul.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/reduction.h>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/reduction/reduction.h"

namespace sluice {
namespace detail {

void Matmul::describe(Attributes& attributes) const {
  attributes.add("transpose_a", transpose_a ? 1 : 0);
  attributes.add("transpose_b", transpose_b ? 1 : 0);
  epilogue.describe(attributes);
}

double Matmul::flops(std::span<const TensorType> inputs) const {
  return 2 * static_cast<double>(inputs[0].shape.size()) *
         static_cast<double>(inputs[1].shape[transpose_b ? -2 : -1]);
}

std::vector<TensorType> Matmul::infer(std::span<const TensorType> inputs) const {
  const Shape& a = inputs[0].shape;
  const Shape matrix{a[transpose_a ? -1 : -2], inputs[1].shape[transpose_b ? -2 : -1]};
  return {inputs[0].with(joined(axes_of(a, 0, a.rank() - 2), matrix))};
}

Saved Matmul::saves(Slots wanted) const {
  return {.inputs = (contains(wanted, 0) ? slots(1) : 0) | (contains(wanted, 1) ? slots(0) : 0)};
}

std::vector<Array> Matmul::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  const Array& a = backward.inputs[0];
  const Array& b = backward.inputs[1];
  std::vector<Array> gradients(backward.inputs.size());
  if (backward.wants(2)) gradients[2] = bias_gradient(g);
  if (backward.wants(1)) {
    gradients[1] = transpose_b ? apply(Matmul(true, transpose_a, batched), {g, a})
                               : apply(Matmul(!transpose_a, false, batched), {a, g});
  }
  if (backward.wants(0)) {
    gradients[0] = transpose_a ? apply(Matmul(transpose_b, true, batched), {b, g})
                               : apply(Matmul(false, !transpose_b, batched), {g, b});
  }
  return gradients;
}

namespace {

/// Reshapes x into a matrix by merging all axes but the last.
Array as_rows(const Array& x) {
  return x.rank() == 2 ? x : reshape(x, {axes_of(x.shape(), 0, x.rank() - 1).size(), x.shape()[-1]});
}

/// Undoes `as_rows` for a result that was computed from x's rows.
Array from_rows(const Array& rows, const Array& x) {
  return x.rank() == 2 ? rows : reshape(rows, joined(axes_of(x.shape(), 0, x.rank() - 1), {rows.shape()[1]}));
}

Array decomposed_matmul(const Array& a, const Array& b, bool transpose_b) {
  const DType dtype = promote_types(a.dtype(), b.dtype());
  if (b.rank() == 2)
    return from_rows(apply(Matmul(false, transpose_b), {as_rows(astype(a, dtype)), astype(b, dtype)}), a);
  const Shape batch =
      broadcast_shapes(axes_of(a.shape(), 0, a.rank() - 2), axes_of(b.shape(), 0, b.rank() - 2));
  const auto stacked = [&](const Array& x) {
    const Shape matrix = axes_of(x.shape(), x.rank() - 2, x.rank());
    const Shape shape = joined(batch, matrix);
    if (x.shape() == shape) return astype(x, dtype);
    return astype(x.size() == shape.size() ? reshape(x, shape) : broadcast_to(x, shape), dtype);
  };
  return apply(Matmul(false, transpose_b, true), {stacked(a), stacked(b)});
}

}  // namespace

std::unique_ptr<Kernel> make_with_transposes(const Op& op, const KernelRequest& request,
                                             const KernelFactory& make) {
  Matmul flagged = static_cast<const Matmul&>(op);
  std::vector<TensorType> inputs(request.inputs.begin(), request.inputs.end());
  Slots taken = 0;
  for (const std::size_t i : {0, 1}) {
    if (request.view(i) == nullptr || !request.is_aligned(i)) continue;
    Region stored = *request.view(i);
    std::swap(stored.shape[-1], stored.shape[-2]);
    std::swap(stored.strides[-1], stored.strides[-2]);
    if (!stored.is_contiguous()) continue;
    inputs[i].shape = stored.shape;
    (i == 0 ? flagged.transpose_a : flagged.transpose_b) ^= true;
    taken |= slot(i);
  }
  KernelRequest dense = request;
  dense.inputs = inputs;
  dense.views = {};
  std::unique_ptr<Kernel> kernel = make(flagged, dense);
  kernel->accept_views(taken);
  return kernel;
}

Array matmul_nd(const Array& a, const Array& b, bool transpose_b) {
  return composite("matmul", {a, b}, {{"transpose_b", transpose_b}},
                   [&] { return decomposed_matmul(a, b, transpose_b); });
}

}  // namespace detail

using detail::require;

Array matmul(const Array& a, const Array& b, Where where) {
  return detail::composed("matmul", {a, b}, where, [&] {
    require(a.rank() > 0 && b.rank() > 0, "takes no scalars, but got {} and {}", a.shape(), b.shape());
    const std::int64_t rows = b.shape()[b.rank() == 1 ? 0 : -2];
    require(a.shape()[-1] == rows, "{} has {} columns, but {} has {} rows", a.shape(), a.shape()[-1],
            b.shape(), rows);
    Array result = detail::matmul_nd(a.rank() == 1 ? expand_dims(a, 0) : a,
                                     b.rank() == 1 ? expand_dims(b, 1) : b, false);
    if (a.rank() == 1) result = squeeze(result, -2);
    return b.rank() == 1 ? squeeze(result, -1) : result;
  });
}

Array linear(const Array& x, const Array& weight, const Array& bias, Where where) {
  return detail::composed("linear", {x, weight}, where, [&] {
    require(x.rank() > 0 && weight.rank() == 2,
            "needs an input (..., inputs) and a weight (outputs, inputs), but got {} and {}", x.shape(),
            weight.shape());
    require(x.shape()[-1] == weight.shape()[1], "the weight {} takes {} inputs, but the input {} has {}",
            weight.shape(), weight.shape()[1], x.shape(), x.shape()[-1]);
    detail::require_floats({x, weight, bias});
    return detail::composite("linear", {x, weight, bias}, {}, [&] {
      detail::Matmul op(false, true);
      if (!bias.defined()) return detail::from_rows(detail::apply(op, {detail::as_rows(x), weight}), x);
      require(bias.shape() == Shape{weight.shape()[0]}, "the weight {} needs a bias ({}), but got {}",
              weight.shape(), weight.shape()[0], bias.shape());
      op.epilogue.bias = 2;
      return detail::from_rows(detail::apply(op, {detail::as_rows(x), weight, bias}), x);
    });
  });
}

}  // namespace sluice
