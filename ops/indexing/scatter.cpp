// Defines the scatters that reduce: by elements, by slices and by segments.
#include <sluice/ops.h>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/indexing/indexing.h"

namespace sluice::detail {
namespace {

/// Returns the type in which many values of `dtype` are summed.
DType type_of_totals(DType dtype) {
  return promote_types(dtype, is_floating(dtype) ? DType::float32 : DType::int64);
}

/// Returns a shape of this rank in which only `axis` has a size other than 1.
Shape only_along(std::int64_t size, int axis, int rank) {
  Shape shape;
  for (int each = 0; each < rank; ++each) shape.push_back(each == axis ? size : 1);
  return shape;
}

/// Says where along an axis of a table some values go.
struct Destinations {
  /// Applies `Scatter` or `ScatterExtreme`, which an exporter sees as the call `exported`.
  template <typename ScatterOp, typename... Settings>
  [[nodiscard]] Array scatter(std::string_view exported, const Array& table, const Array& values,
                              Settings... settings) const {
    Array places = indices;
    const bool per_element = indices.shape() == values.shape() || records_composites();
    if (per_element && indices.shape() != values.shape()) places = broadcast_to(indices, values.shape());
    GatherShape picking = picking_from(table.shape(), axis, indices.shape()[axis], per_element);
    picking.wraps = wraps;
    return composite(exported, {table, places, values}, {{"axis", axis}},
                     [&] { return apply(ScatterOp(name, picking, settings...), {table, places, values}); });
  }

  [[nodiscard]] Array add(const Array& table, const Array& values) const {
    return scatter<Scatter>("add_along_axis", table, values, true);
  }

  /// Counts the values of each position, in a shape that broadcasts to the table's.
  [[nodiscard]] Array counts(const Shape& table) const {
    Shape shape = indices.shape();
    shape[axis] = table[axis];
    return add(zeros(shape, {DType::int64, indices.device()}), ones_like(indices));
  }

  /// With no `table`, the values are reduced into zeros of this shape.
  [[nodiscard]] Array reduce(const Array& table, const Shape& shape, const Array& values,
                             ScatterReduction reduction, bool includes_self) const {
    const DType dtype = type_of_totals(values.dtype());
    const Array wide = astype(values, dtype);
    const Array start = table.defined() ? astype(table, dtype) : zeros(shape, {dtype, values.device()});
    if (reduction == ScatterReduction::max || reduction == ScatterReduction::min) {
      const bool is_maximum = reduction == ScatterReduction::max;
      const char* exported = includes_self ? (is_maximum ? "max_along_axis" : "min_along_axis")
                                           : (is_maximum ? "put_max_along_axis" : "put_min_along_axis");
      return scatter<ScatterExtreme>(exported, start, wide, is_maximum, includes_self);
    }
    const bool clears = table.defined() && !includes_self;
    const Array count = clears || reduction == ScatterReduction::mean ? counts(shape) : Array();
    Array total = add(clears ? where(count == 0, start, 0) : start, wide);
    if (reduction == ScatterReduction::sum) return total;
    const Array divisor = includes_self ? count + 1 : sluice::maximum(count, 1);
    return is_floating(dtype) ? total / divisor : sluice::floor_divide(total, divisor);
  }

  std::string_view name;
  /// These are int64. They have the values' shape, or else the size 1 on every axis but `axis`.
  Array indices;
  int axis;
  bool wraps = true;
};

/// The values are broadcast to the table's shape, but for the axis, where they have the indices' size.
Array reduce_into(const Array& x, const Destinations& to, const Array& values, ScatterReduction reduction,
                  const ScatterOptions& options) {
  Shape picked = x.shape();
  picked[to.axis] = to.indices.shape()[to.axis];
  require(broadcasts_to(values.shape(), picked), "the values {} do not broadcast to {}", values.shape(),
          picked);
  require(x.shape()[to.axis] > 0 || picked.size() == 0, "axis {} of {} has no position for the values {}",
          to.axis, x.shape(), picked);
  const Array given = astype(values, x.dtype());
  return astype(to.reduce(x, x.shape(), given.shape() == picked ? given : broadcast_to(given, picked),
                          reduction, options.include_self),
                x.dtype());
}

Array int64_indices(const Array& indices, std::string_view role) {
  require_integers(indices, role);
  return astype(indices, DType::int64);
}

Array reduce_segments(std::string_view name, const Array& values, const Array& segments, std::int64_t count,
                      ScatterReduction reduction, Where where) {
  return composed(name, {values, segments}, where, [&] {
    require(values.rank() > 0 && segments.shape() == Shape{values.shape()[0]},
            "needs values (E, ...) and their segments (E), but got {} and {}", values.shape(),
            segments.shape());
    require(count > 0 || (count == 0 && segments.size() == 0), "cannot put {} rows into {} segments",
            segments.size(), count);
    DType dtype = values.dtype();
    if (!is_floating(dtype) && reduction == ScatterReduction::sum) dtype = DType::int64;
    if (!is_floating(dtype) && reduction == ScatterReduction::mean) dtype = DType::float32;
    Shape shape = values.shape();
    shape[0] = count;
    const Shape column = only_along(segments.size(), 0, values.rank());
    const Destinations to{name, reshape(int64_indices(segments, "segments"), column), 0, false};
    return astype(to.reduce({}, shape, astype(values, dtype), reduction, false), dtype);
  });
}

}  // namespace

void ScatterExtreme::describe(Attributes& attributes) const {
  Take(function, picking, {}).describe(attributes);
  attributes.add(is_maximum ? "max" : "min", 1);
  if (includes_self) attributes.add("includes_self", 1);
}

std::vector<Array> ScatterExtreme::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  const Array& indices = backward.inputs[1];
  const Array& values = backward.inputs[2];
  const Array result = alias_of(backward.outputs[0]);
  const auto gathered = [&](const Array& table) {
    return apply(Take("take", picking, values.shape()), {table, indices});
  };
  const auto attains = [](const Array& x, const Array& extreme) { return (x == extreme) | isnan(x); };
  const Array wins = attains(values, gathered(result));
  const Array winners =
      apply(Scatter("scatter", picking, true), {zeros_like(result), indices, astype(wins, result.dtype())});
  const Array stays = includes_self ? attains(backward.inputs[0], result) : winners == 0;
  const Array share = g / (winners + stays);
  return {backward.wants(0) ? where(stays, share, 0) : Array(), Array(),
          backward.wants(2) ? where(wins, gathered(share), 0) : Array()};
}

}  // namespace sluice::detail

namespace sluice {

Array scatter_reduce(const Array& x, const Array& indices, const Array& values, int axis,
                     ScatterReduction reduction, const ScatterOptions& options, Where where) {
  return detail::composed("scatter_reduce", {x, indices, values}, where, [&] {
    const int along = detail::checked_axis(x.shape(), axis);
    Shape picked = x.shape();
    if (indices.rank() == x.rank()) picked[along] = indices.shape()[along];
    detail::require(indices.rank() == x.rank() && detail::broadcasts_to(indices.shape(), picked),
                    "the indices {} do not fit {} outside axis {}", indices.shape(), x.shape(), axis);
    Array places = detail::int64_indices(indices, "indices");
    if (places.shape() != picked && places.shape() != detail::only_along(picked[along], along, x.rank()))
      places = broadcast_to(places, picked);
    return detail::reduce_into(x, {"scatter_reduce", places, along}, values, reduction, options);
  });
}

Array index_reduce(const Array& x, const Array& indices, const Array& values, int axis,
                   ScatterReduction reduction, const ScatterOptions& options, Where where) {
  return detail::composed("index_reduce", {x, indices, values}, where, [&] {
    const int along = detail::checked_axis(x.shape(), axis);
    detail::require(indices.rank() == 1, "needs a vector of indices, but got {}", indices.shape());
    const Array places = reshape(detail::int64_indices(indices, "indices"),
                                 detail::only_along(indices.size(), along, x.rank()));
    return detail::reduce_into(x, {"index_reduce", places, along}, values, reduction, options);
  });
}

Array segment_sum(const Array& values, const Array& segments, std::int64_t count, Where where) {
  return detail::reduce_segments("segment_sum", values, segments, count, ScatterReduction::sum, where);
}
Array segment_mean(const Array& values, const Array& segments, std::int64_t count, Where where) {
  return detail::reduce_segments("segment_mean", values, segments, count, ScatterReduction::mean, where);
}
Array segment_max(const Array& values, const Array& segments, std::int64_t count, Where where) {
  return detail::reduce_segments("segment_max", values, segments, count, ScatterReduction::max, where);
}
Array segment_min(const Array& values, const Array& segments, std::int64_t count, Where where) {
  return detail::reduce_segments("segment_min", values, segments, count, ScatterReduction::min, where);
}

}  // namespace sluice
