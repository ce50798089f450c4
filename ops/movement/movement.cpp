#include <sluice/ops/creation.h>
#include <sluice/ops/movement.h>

#include <cmath>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/core/primitives.h"
#include "ops/core/view.h"

namespace sluice {
using detail::apply;
using detail::checked_call;

Array reshape(const Array& x, const Shape& shape, Where where) {
  return detail::reshape_view(x, shape, where);
}

Array flatten(const Array& x, Where where) {
  return checked_call("flatten", where, [&] {
    detail::require(x.rank() > 0, "needs at least one axis, but got a scalar");
    const Shape rest(std::span(x.shape().begin() + 1, x.shape().end()));
    return reshape(x, {x.shape()[0], rest.size()}, where);
  });
}

Array expand_dims(const Array& x, int axis, Where where) {
  return detail::composed("expand_dims", {x}, where, [&] {
    const int rank = x.rank();
    detail::require(axis >= -rank - 1 && axis <= rank, "the shape {} has no place for an axis {}", x.shape(),
                    axis);
    const int place = axis < 0 ? axis + rank + 1 : axis;
    const Shape front = detail::joined(detail::axes_of(x.shape(), 0, place), {1});
    return reshape(x, detail::joined(front, detail::axes_of(x.shape(), place, rank)));
  });
}

Array squeeze(const Array& x, int axis, Where where) {
  return detail::composed("squeeze", {x}, where, [&] {
    const Shape& shape = x.shape();
    const int place = detail::checked_axis(shape, axis);
    detail::require(shape[place] == 1, "axis {} of {} is not of size 1", axis, shape);
    return reshape(
        x, detail::joined(detail::axes_of(shape, 0, place), detail::axes_of(shape, place + 1, x.rank())));
  });
}

Array broadcast_to(const Array& x, const Shape& shape, Where where) {
  return checked_call("broadcast_to", where, [&] {
    detail::check_shape(shape);
    detail::require(detail::broadcasts_to(x.shape(), shape), "{} does not broadcast to {}", x.shape(), shape);
    return apply(detail::Copy(shape, detail::Layout::row_major), {x}, where);
  });
}

Array copy(const Array& x, Where where) {
  return checked_call("copy", where, [&] {
    const Shape& shape = x.shape();
    return apply(detail::Copy(shape, detail::data_of(x).type.layout), {x}, where);
  });
}

Array& Array::assign(const Array& values, Where where) & {
  detail::checked_call("assign", where, [&] {
    const detail::TensorType& type = detail::type_of(*this);
    detail::require(detail::broadcasts_to(values.shape(), type.shape), "the values {} do not broadcast to {}",
                    values.shape(), type.shape);
    const Array source = astype(to_device(values, type.device, where), type.dtype, where);
    if (data_->is_indirect()) {
      const detail::Attribution attribution(where);
      return detail::write_view(*this,
                                source.shape() == type.shape ? source : broadcast_to(source, type.shape));
    }
    detail::apply_into(detail::Copy(type.shape, type.layout), {source}, {*this}, where);
  });
  return *this;
}

Array& Array::fill(double value, Where where) {
  return detail::composed("assign", {*this}, where,
                          [&]() -> Array& { return assign(full({}, value, {dtype(), device()})); });
}

Array& Array::fill(std::int64_t value, Where where) {
  // A double holds these exactly, and `full` needs no copy from the host.
  if (std::abs(static_cast<double>(value)) < 0x1p53) return fill(static_cast<double>(value), where);
  return detail::composed("assign", {*this}, where, [&]() -> Array& {
    detail::require(dtype() == DType::int64 || is_floating(dtype()), "{} does not fit {}", value,
                    to_string(dtype()));
    return assign(array(std::span(&value, 1), {}, device()));
  });
}

Array to_device(const Array& x, Device device, Where where) {
  return x.defined() && x.device() == device ? x : apply(detail::Transfer(device), {x}, where);
}

Array astype(const Array& x, DType dtype, Where where) {
  return x.defined() && x.dtype() == dtype ? x : apply(detail::Cast(dtype), {x}, where);
}

}  // namespace sluice
