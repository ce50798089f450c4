#include "ops/indexing/subscript.h"

#include <sluice/ops/creation.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <numeric>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/tape.h"
#include "ops/core/view.h"
#include "ops/movement/regions.h"

namespace sluice {
namespace detail {
namespace {

using std::int64_t;
using IndexKind = AxisIndex::Kind;

bool is_whole(const Slice& range) { return !range.start && !range.stop && range.step == 1; }

/// Returns how many axes the index consumes.
int axes_taken(const AxisIndex& index) {
  if (index.kind != IndexKind::array)
    return index.kind == IndexKind::integer || index.kind == IndexKind::slice ? 1 : 0;
  require(index.array.defined(), "an index is an undefined Array");
  require(!is_floating(index.array.dtype()), "an index array must hold integers or booleans, but is {}",
          to_string(index.array.dtype()));
  return index.array.dtype() == DType::boolean ? index.array.rank() : 1;
}

/// Narrows one axis of the base by a slice of what is left of it.
void narrow(AxisSlices& slicing, const Shape& base, int axis, const Slice& range) {
  if (is_whole(range)) return;
  Slice& kept = slicing.slices[axis];
  const SliceBounds inner = bounds_of(range, slicing.region.shape[axis], axis);
  const SliceBounds outer = bounds_of(kept, base[axis], axis);
  slicing.region.cut(axis, inner.first, inner.count, inner.step);
  if (is_whole(kept)) {
    kept = range;  // as it was written, which an export needs for a free axis
  } else if (inner.count == 0) {
    kept = {0, 0};
  } else {
    const int64_t first = outer.first + (inner.first * outer.step);
    const int64_t step = inner.count == 1 ? 1 : inner.step * outer.step;
    const int64_t stop = first + ((inner.count - 1) * step) + (step > 0 ? 1 : -1);
    kept = {first, stop < 0 ? std::nullopt : std::optional(stop), step};
  }
}

/// Returns the slicing of a view that further indices can be merged into, so that a write through both costs
/// only what is written. Returns null for any other array.
const AxisSlices* mergeable_slicing(const Array& x) {
  const ArrayData& data = data_of(x);
  const auto* slicing =
      data.is_indirect() ? static_cast<const AxisSlices*>(data.view->slicing.get()) : nullptr;
  // A gradient by x has to pass through x, and one made under `NoGrad` must pass none.
  const bool merges = slicing != nullptr && slicing->view_shape() == x.shape() &&
                      std::ranges::count(slicing->axes, AxisSlices::kNewAxis) == 0 &&
                      !(is_taping() && (data.edge.node != nullptr || data.view->base_edge.node != nullptr));
  return merges ? slicing : nullptr;
}

}  // namespace

Array AxisSlices::read(const Array& base) const { return slice(base, slices); }

void AxisSlices::write(Array base, const Array& values) const {
  assign_slice(base, slices, reshape(values, region.shape));
}

Shape AxisSlices::view_shape() const {
  Shape shape;
  for (const int axis : axes) shape.push_back(axis == kNewAxis ? 1 : region.shape[axis]);
  return shape;
}

Subscript::Subscript(const Array& x, std::span<const AxisIndex> indices) {
  const Shape& shape = x.shape();
  int taken = 0;
  for (const AxisIndex& index : indices) taken += axes_taken(index);
  require(taken <= shape.rank(), "got indices for {} axes, but the array is {}", taken, shape);
  require(std::ranges::count(indices, IndexKind::ellipsis, &AxisIndex::kind) <= 1,
          "only one index may be an ellipsis");

  const AxisSlices* outer = mergeable_slicing(x);
  base = outer != nullptr ? data_of(x).view->base : x;
  slicing = outer != nullptr ? std::make_shared<AxisSlices>(*outer) : std::make_shared<AxisSlices>(shape);
  std::vector<int> base_axes = std::exchange(slicing->axes, {});
  if (outer == nullptr) {
    base_axes.resize(shape.rank());
    std::iota(base_axes.begin(), base_axes.end(), 0);
  }
  int axis = 0;
  const auto keep = [&](int count) {
    for (; count > 0; --count) slicing->axes.push_back(base_axes[axis++]);
  };
  int groups = 0;  // of neighbouring arrays and integers
  for (const AxisIndex& index : indices) {
    const auto is_advanced = [](const AxisIndex& each) {
      return each.kind == IndexKind::integer || each.kind == IndexKind::array;
    };
    const auto position = static_cast<int>(slicing->axes.size());
    if (is_advanced(index) && (&index == indices.data() || !is_advanced(*std::prev(&index))))
      place = ++groups == 1 ? position : 0;
    switch (index.kind) {
      case IndexKind::integer: {
        const int64_t at = index.slice.start.value_or(0);
        require(at >= -shape[axis] && at < shape[axis], "the index {} is outside axis {} of {}", at, axis,
                shape);
        narrow(*slicing, base.shape(), base_axes[axis++],
               {at, at == -1 ? std::nullopt : std::optional(at + 1)});
        break;
      }
      case IndexKind::slice:
        narrow(*slicing, base.shape(), base_axes[axis], index.slice);
        keep(1);
        break;
      case IndexKind::ellipsis:
        keep(shape.rank() - taken);
        break;
      case IndexKind::new_axis:
        slicing->axes.push_back(AxisSlices::kNewAxis);
        break;
      case IndexKind::array: {
        const int count = axes_taken(index);
        const bool is_mask = index.array.dtype() == DType::boolean;
        require(!is_mask || index.array.shape() == axes_of(shape, axis, axis + count),
                "the mask {} does not fit {} from axis {}", index.array.shape(), shape, axis);
        // A scalar mask indexes a new axis.
        arrays.push_back({count == 0 ? reshape(index.array, {1}) : index.array, position, axis});
        count == 0 ? slicing->axes.push_back(AxisSlices::kNewAxis) : keep(count);
      }
    }
  }
  keep(shape.rank() - axis);
}

Array Subscript::view() const {
  const Shape shape = slicing->view_shape();
  return std::ranges::all_of(slicing->slices, is_whole) ? reshape(base, shape)
                                                        : indirect_view(base, slicing, shape);
}

Array indexed_view(const Array& x, std::initializer_list<AxisIndex> indices) {
  return composed("index", {x}, indices.begin()->where,
                  [&] { return Subscript(x, {indices.begin(), indices.size()}).view(); });
}

Array values_for(const Array& target, const Operand& values) {
  const Array* given = ArrayAccess::array(values);
  const ArrayOptions options{target.dtype(), target.device()};
  if (given == nullptr) {
    const double number = ArrayAccess::number(values);
    const int64_t whole = ArrayAccess::whole(values);
    if (is_floating(options.dtype)) return full({}, number, options);
    if (is_floating(ArrayAccess::kind(values)) || options.dtype == DType::boolean)
      return astype(full({}, number, {DType::float64, options.device}), options.dtype);
    return options.dtype == DType::int64 && std::abs(number) >= 0x1p53
               ? array(std::span(&whole, 1), {}, options.device)
               : full({}, number, options);
  }
  const Shape& shape = given->shape();
  int first = 0;
  while (first < shape.rank() && shape[first] == 1) ++first;
  const Array converted = astype(to_device(*given, options.device), options.dtype);
  return first == 0 ? converted : reshape(converted, axes_of(shape, first, shape.rank()));
}

}  // namespace detail

ArrayView& ArrayView::assign(const Operand& values) {
  const Array* given = detail::ArrayAccess::array(values);
  detail::composed("assign", {*this, given != nullptr ? *given : *this}, detail::ArrayAccess::where(values),
                   [&] { Array::assign(detail::values_for(*this, values)); });
  return *this;
}

void ArrayView::operator=(const Operand& values) && {
  assign(values);
}  // NOLINT(misc-unconventional-assign-operator)

ArrayView& ArrayView::operator+=(const Operand& values) {
  sluice::operator+=(*this, values);
  return *this;
}

ArrayView& ArrayView::operator-=(const Operand& values) {
  sluice::operator-=(*this, values);
  return *this;
}

ArrayView& ArrayView::operator*=(const Operand& values) {
  sluice::operator*=(*this, values);
  return *this;
}

ArrayView& ArrayView::operator/=(const Operand& values) {
  sluice::operator/=(*this, values);
  return *this;
}

}  // namespace sluice
