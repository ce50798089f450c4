#include "ops/indexing/indexing.h"

#include <sluice/ops/arrangement.h>
#include <sluice/ops/creation.h>
#include <sluice/ops/indexing.h>
#include <sluice/ops/movement.h>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/elementwise/elementwise.h"

namespace sluice {
namespace detail {
namespace {

void describe_picking(const GatherShape& picking, Attributes& attributes) {
  attributes.add("size", static_cast<double>(picking.size));
  attributes.add("inner", static_cast<double>(picking.inner));
  if (picking.per_element) attributes.add("per_element", 1);
  if (picking.wraps) attributes.add("wraps", 1);
  if (picking.is_checked) attributes.add("checked", 1);
}

Array spread(const Array& x, const Shape& shape) { return x.shape() == shape ? x : broadcast_to(x, shape); }

Array as_indices(const Array& indices) {
  require_integers(indices, "indices");
  return astype(indices, DType::int64);
}

Array pick(std::string_view name, const Array& x, const Array& indices, int axis, bool wraps) {
  const int along = checked_axis(x.shape(), axis);
  GatherShape picking = picking_from(x.shape(), along, indices.size(), false);
  picking.wraps = wraps;
  const Shape front = joined(axes_of(x.shape(), 0, along), indices.shape());
  const Take op(name, picking, joined(front, axes_of(x.shape(), along + 1, x.rank())));
  return composite(name, {x, indices}, {{"axis", along}},
                   [&] { return apply(op, {x, as_indices(indices)}); });
}

Array scatter(std::string_view name, const Array& x, const Array& indices, const Array& values, int axis,
              bool adds, bool wraps = true) {
  const int along = checked_axis(x.shape(), axis);
  Shape picked = x.shape();
  if (indices.rank() == x.rank()) picked[along] = indices.shape()[along];
  require(indices.rank() == x.rank() && broadcasts_to(indices.shape(), picked),
          "the indices {} do not fit {} outside axis {}", indices.shape(), x.shape(), axis);
  require(broadcasts_to(values.shape(), picked), "the values {} do not broadcast to {}", values.shape(),
          picked);
  GatherShape picking = picking_from(x.shape(), along, picked[along], true);
  picking.wraps = wraps;
  const std::initializer_list<Array> operands{x, spread(as_indices(indices), picked),
                                              spread(astype(values, x.dtype()), picked)};
  return composite(adds ? "add_along_axis" : "put_along_axis", operands, {{"axis", along}},
                   [&] { return apply(Scatter(name, picking, adds), operands); });
}

}  // namespace

GatherShape picking_from(const Shape& table, int axis, std::int64_t count, bool per_element) {
  return {.outer = axes_of(table, 0, axis).size(),
          .size = table[axis],
          .count = count,
          .inner = axes_of(table, axis + 1, table.rank()).size(),
          .per_element = per_element};
}

void RowIndices::describe(Attributes& attributes) const {
  for (const auto& [label, list] : {std::pair{"before", &before.shape},
                                    {"before_stride", &before.strides},
                                    {"after", &after.shape},
                                    {"after_stride", &after.strides},
                                    {"size", &sizes},
                                    {"stride", &strides},
                                    {"axis", &users_axes}}) {
    for (const std::int64_t item : *list) attributes.add(label, static_cast<double>(item));
  }
}

std::vector<TensorType> RowIndices::infer(std::span<const TensorType> inputs) const {
  const Shape parts{before.shape.size(), inputs[1].shape.size(), after.shape.size()};
  check_shape(parts);
  return {inputs[1].with(Shape{parts.size()})};
}

void Take::describe(Attributes& attributes) const { describe_picking(picking, attributes); }

std::vector<TensorType> Take::infer(std::span<const TensorType> inputs) const {
  return {inputs[0].with(shape)};
}

std::vector<Array> Take::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  // The sums need float32, and the backward pass casts them back.
  const DType wide = promote_types(g.dtype(), DType::float32);
  const Array total = zeros(backward.input_types[0].shape, {wide, g.device()});
  return {
      apply_into(Scatter("scatter", picking, true), {total, backward.inputs[1], astype(g, wide)}, {total})[0],
      {}};
}

void Scatter::describe(Attributes& attributes) const {
  describe_picking(picking, attributes);
  if (adds) attributes.add("adds", 1);
}

std::vector<TensorType> Scatter::infer(std::span<const TensorType> inputs) const {
  return {inputs[0].with(Layout::row_major)};
}

std::vector<Array> Scatter::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  const Array& indices = backward.inputs[1];
  const Shape& picked = backward.input_types[2].shape;
  std::vector<Array> gradients(3);
  const Take take("take", picking, picked);
  if (backward.wants(2)) gradients[2] = apply(take, {g, indices});
  if (backward.wants(2) && !adds &&
      picking.count > 1) {  // of several values for one position, only the last counts
    const DType counter = picking.count <= INT32_MAX ? DType::int32 : DType::int64;
    const Array nth = reshape(arange(picking.count, {counter, g.device()}), {picking.count, 1});
    const Array order = reshape(broadcast_to(nth, {picking.outer, picking.count, picking.inner}), picked);
    const Array last = zeros(g.shape(), {counter, g.device()});
    apply_into(*this, {last, indices, order}, {last});
    gradients[2] = where(apply(take, {last, indices}) == order, gradients[2], 0);
  }
  if (backward.wants(0))
    gradients[0] = adds ? g : apply(*this, {g, indices, zeros(picked, {g.dtype(), g.device()})});
  return gradients;
}

}  // namespace detail

using detail::composed;
using detail::require;

Array take(const Array& x, const Array& indices, int axis, Where where) {
  return composed("take", {x, indices}, where, [&] { return detail::pick("take", x, indices, axis, true); });
}

Array take(const Array& x, std::int64_t index, int axis, Where where) {
  return composed("take", {x}, where, [&] {
    const std::int64_t size = x.shape()[axis];
    require(index >= -size && index < size, "the index {} is outside axis {} of {}", index, axis, x.shape());
    const std::int64_t first = index < 0 ? index + size : index;
    return squeeze(slice(x, axis, {first, first + 1}), axis);
  });
}

Array take_along_axis(const Array& x, const Array& indices, int axis, Where where) {
  return composed("take_along_axis", {x, indices}, where, [&] {
    const int along = detail::checked_axis(x.shape(), axis);
    Shape table = x.shape();
    Shape picked = indices.shape();
    for (int each = 0; each < x.rank(); ++each) {
      require(picked.rank() == x.rank() &&
                  (each == along || table[each] == picked[each] || table[each] == 1 || picked[each] == 1),
              "the indices {} do not fit {} outside axis {}", indices.shape(), x.shape(), axis);
      if (each != along) table[each] = picked[each] = table[each] == 1 ? picked[each] : table[each];
    }
    const detail::Take op("take_along_axis", detail::picking_from(table, along, picked[along], true), picked);
    const std::initializer_list<Array> operands{detail::spread(x, table),
                                                detail::spread(detail::as_indices(indices), picked)};
    return detail::composite("take_along_axis", operands, {{"axis", along}},
                             [&] { return detail::apply(op, operands); });
  });
}

Array put_along_axis(const Array& x, const Array& indices, const Array& values, int axis, Where where) {
  return composed("put_along_axis", {x, indices, values}, where,
                  [&] { return detail::scatter("put_along_axis", x, indices, values, axis, false); });
}

Array add_along_axis(const Array& x, const Array& indices, const Array& values, int axis, Where where) {
  return composed("add_along_axis", {x, indices, values}, where,
                  [&] { return detail::scatter("add_along_axis", x, indices, values, axis, true); });
}

Array embedding(const Array& indices, const Array& table, Where where) {
  return composed("embedding", {indices, table}, where, [&] {
    require(table.rank() == 2, "needs a table (count, width), but got {}", table.shape());
    return detail::pick("embedding", table, indices, 0, false);
  });
}

Array one_hot(const Array& indices, std::int64_t classes, DType dtype, Where where) {
  return composed("one_hot", {indices}, where, [&] {
    require(classes > 0, "needs at least one class, but got {}", classes);
    const ArrayOptions options{dtype, indices.device()};
    return detail::scatter("one_hot", zeros(detail::joined(indices.shape(), {classes}), options),
                           expand_dims(indices, -1), ones({}, options), -1, false, false);
  });
}

}  // namespace sluice
