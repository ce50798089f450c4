// Imports the operators that gather, scatter or make indices.
#include "io/onnx/read/operators.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

std::string reduction_of(const NodeView& node) {
  return node.choice("reduction", {"none", "add", "mul", "max", "min"});
}

Array scatter(const NodeView& node, const Array& table, const Array& indices, const Array& values, int axis) {
  const std::string reduction = reduction_of(node);
  if (reduction == "none") return put_along_axis(table, indices, values, axis);
  if (reduction == "add") return add_along_axis(table, indices, values, axis);
  if (reduction != "mul")
    return scatter_reduce(table, indices, values, axis,
                          reduction == "max" ? ScatterReduction::max : ScatterReduction::min);
  // The values are sorted by their index, and scanned so that the last of each index holds the product.
  const Array positive = where(indices < 0, indices + table.shape()[axis], indices);
  const Array order = argsort(positive, {.axis = axis});
  const Array places = take_along_axis(positive, order, axis);
  Array totals = take_along_axis(values, order, axis);
  const int64_t count = indices.shape()[axis];
  for (int64_t gap = 1; gap < count; gap *= 2) {
    const auto early = [&](const Array& x) { return slice(x, axis, {.stop = count - gap}); };
    const auto late = [&](const Array& x) { return slice(x, axis, {.start = gap}); };
    totals = concatenate({slice(totals, axis, {.stop = gap}),
                          where(early(places) == late(places), early(totals) * late(totals), late(totals))},
                         axis);
  }
  const Array given = take_along_axis(indices, order, axis);
  return put_along_axis(table, given, take_along_axis(table, given, axis) * totals, axis);
}

/// Returns the slices of `table` that the indices cover, as they may be shorter on axes other than `axis`.
std::vector<Slice> reached_by(const Array& indices, const Array& table, int axis) {
  std::vector<Slice> slices(table.rank());
  bool is_all = true;
  for (int each = 0; each < table.rank(); ++each) {
    if (each == checked_axis(table.shape(), axis)) continue;
    slices[each].stop = indices.shape()[each];
    is_all = is_all && indices.shape()[each] == table.shape()[each];
  }
  return is_all ? std::vector<Slice>() : slices;
}

Array gathered_elements(const Call& x) {
  const int axis = x.integer("axis", 0);
  const std::vector<Slice> part = reached_by(x[1], x[0], axis);
  return take_along_axis(part.empty() ? x[0] : slice(x[0], part), x[1], axis);
}

Array scattered_elements(const Call& x) {
  const int axis = x.integer("axis", 0);
  const std::vector<Slice> part = reached_by(x[1], x[0], axis);
  if (part.empty()) return scatter(x, x[0], x[1], x[2], axis);
  Array whole = copy(x[0]);
  return assign_slice(whole, part, scatter(x, slice(x[0], part), x[1], x[2], axis));
}

/// Views a table as rows, one for each combination of the axes that indices (..., depth) address.
struct Addressed {
  /// The first `batch` axes of both belong together.
  Addressed(const Array& table, const Array& indices, int batch) {
    const Shape& shape = table.shape();
    require(batch >= 0 && batch < indices.rank() && batch + indices.shape()[-1] <= shape.rank() &&
                axes_of(shape, 0, batch) == axes_of(indices.shape(), 0, batch),
            "the indices {} do not fit the data {}", indices.shape(), shape);
    const int end = batch + static_cast<int>(indices.shape()[-1]);
    const Shape places = axes_of(indices.shape(), 0, indices.rank() - 1);
    const IntegerOptions near{.device = table.device()};
    Shape of_batch = places;
    for (int axis = batch; axis < places.rank(); ++axis) of_batch[axis] = 1;
    numbers = broadcast_to(reshape(arange(of_batch.size(), near), of_batch), places);
    // Taking from a range checks each index, and counts a negative one from the end.
    for (int axis = batch; axis < end; ++axis)
      numbers = (numbers * shape[axis]) + take(arange(shape[axis], near), take(indices, axis - batch, -1), 0);
    rows = reshape(table, joined({axes_of(shape, 0, end).size()}, axes_of(shape, end, shape.rank())));
  }

  Array rows;
  Array numbers;
};

Array gathered(const Call& x) {
  const Addressed table(x[0], x[1], x.integer("batch_dims", 0));
  return take(table.rows, table.numbers, 0);
}

Array scattered(const Call& x) {
  const Addressed table(x[0], x[1], 0);
  const Shape row = axes_of(table.rows.shape(), 1, table.rows.rank());
  require(x[2].shape() == joined(table.numbers.shape(), row), "the updates {} do not fit the indices {}",
          x[2].shape(), x[1].shape());
  const Shape flat{table.numbers.size(), row.size()};
  return reshape(scatter(x, reshape(table.rows, {table.rows.shape()[0], row.size()}),
                         broadcast_to(reshape(table.numbers, {flat[0], 1}), flat), reshape(x[2], flat), 0),
                 x[0].shape());
}

bool is_circular(const NodeView& node) { return node.choice("mode", {"linear", "circular"}) == "circular"; }

/// Writes each sequence's new tokens into a cache, from that sequence's position on.
Array cache_updated(const Call& x) {
  const Shape shape = x[1].shape();
  const int axis = checked_axis(shape, x.integer("axis", -2));
  Array places =
      reshape(arange(shape[axis], {.device = x.device()}), along_axis(shape[axis], axis, shape.rank()));
  if (x.has_input(2)) places = places + reshape(x[2], along_axis(shape[0], 0, shape.rank()));
  return put_along_axis(x[0], is_circular(x) ? remainder(places, x[0].shape()[axis]) : places, x[1], axis);
}

/// Returns whether each position along `axis` equals `indices`, which have size 1 there.
Array matches(const Array& indices, int64_t size, int axis) {
  const Shape line = along_axis(size, checked_axis(indices.shape(), axis), indices.rank());
  return indices == reshape(arange(size, {.device = indices.device()}), line);
}

/// An index out of range gives no 1.
Array one_hot_of(const Call& x) {
  const int64_t depth = x.integer_input(1);
  const int axis = x.integer("axis", -1);
  const Array indices = expand_dims(astype(x[0], DType::int64), axis);
  return where(matches(x.opset() < 11 ? indices : where(indices < 0, indices + depth, indices), depth, axis),
               take(x[2], 1, 0), take(x[2], 0, 0));
}

Array hardmax(const Call& x) {
  const int axis = checked_axis(x[0].shape(), x.integer("axis", -1));
  return astype(matches(expand_dims(argmax(x[0], axis), axis), x[0].shape()[axis], axis), x[0].dtype());
}

Array diagonal_ones(const Call& x) {
  const Shape shape = x[0].shape();
  require(shape.rank() == 2, "needs a matrix, but got {}", shape);
  const DType dtype = x.has("dtype") ? loaded_type_of(stored_type_for(x.integer("dtype"))) : x[0].dtype();
  return astype(
      matches(expand_dims(arange(shape[0], {.device = x.device()}) + x.integer("k", 0), 1), shape[1], 1),
      dtype);
}

/// Reverses the start of each sequence.
Array reversed(const Call& x) {
  const Shape shape = x[0].shape();
  const int time = checked_axis(shape, x.integer("time_axis", 0));
  const int batch = checked_axis(shape, x.integer("batch_axis", 1));
  const Array steps =
      reshape(arange(shape[time], {.device = x[0].device()}), along_axis(shape[time], time, shape.rank()));
  const Array lengths = reshape(x[1], along_axis(shape[batch], batch, shape.rank()));
  return take_along_axis(x[0], broadcast_to(where(steps < lengths, lengths - 1 - steps, steps), shape), time);
}

}  // namespace

void add_indexing(Operators& table) {
  table["EyeLike"] = {single(diagonal_ones)};
  table["ReverseSequence"] = {single(reversed), 2};
  table["GatherND"] = {single(gathered), 2};
  table["ScatterND"] = {.run = single(scattered), .inputs = 3, .check = reduction_of};
  table["Gather"] = {single([](const Call& x) { return take(x[0], x[1], x.integer("axis", 0)); }), 2};
  table["GatherElements"] = {single(gathered_elements), 2};
  table["ScatterElements"] = {.run = single(scattered_elements), .inputs = 3, .check = reduction_of};
  table["Scatter"] = table["ScatterElements"];
  table["TensorScatter"] = {.run = single(cache_updated), .inputs = 2, .check = is_circular};
  table["OneHot"] = {.run = single(one_hot_of), .inputs = 3, .reads = slots(1), .creates = true};
  table["Hardmax"] = {.run = single(hardmax), .check = [](const NodeView& node) {
                        require(node.opset() >= 13, "it flattens its axes, as before opset 13");
                      }};
}

}  // namespace sluice::detail::onnx
