#include "ops/creation/fill.h"

#include <sluice/ops/creation.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>

#include <cmath>
#include <cstring>

#include "engine/gpu/stream.h"
#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/core/recorder.h"
#include "ops/kernel/elements.h"

namespace sluice {
namespace detail {

void Fill::describe(Attributes& attributes) const { attributes.add("value", value); }

std::vector<TensorType> Fill::infer(std::span<const TensorType> /*inputs*/) const {
  if (type.device.is_gpu()) gpu_backend(type.device);
  const auto holds = [&]<typename T>(T /*zero*/) {
    return value < 0x1p63 && convert<double>(convert<T>(value)) == value;
  };
  require(is_floating(type.dtype) || with_number_type(type.dtype, holds), "{} cannot hold {}",
          to_string(type.dtype), value);
  return {type};
}

namespace {

template <Element T>
Array from_host(std::span<const T> values, const Shape& shape, Device device, Where where) {
  const HostArray host = checked_call("array", where, [&] {
    check_shape(shape);
    require(std::ssize(values) == shape.size(), "the shape {} takes {} values, but got {}", shape,
            shape.size(), values.size());
    return make_host_array(shape, dtype_of<T>, device);
  });
  if (!values.empty()) std::memcpy(host.data, values.data(), values.size_bytes());
  Recorder* recorder = active_recorder();
  if (recorder == nullptr) return to_device(host.array, device, where);
  // Each run of a graph starts from these values, even if the previous run overwrote them.
  const NoImplicitConversions on_its_device;
  return copy(recorder->constant(host.array, device, where), where);
}

/// Returns start + i·step for each i below `count`, computed in double.
Array progression(double start, double step, std::int64_t count, const ArrayOptions& options) {
  check_shape({count});
  // Other values are an operand, so that a compiled function needs no new plan when they change.
  if (start == 0 && step == 1 && !records_composites())
    return apply(Iota({{count}, options.dtype, options.device}), {});
  std::vector<double> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = start + (static_cast<double>(i) * step);
  return astype(array(values, {count}, options.device), options.dtype);
}

}  // namespace
}  // namespace detail

Array full(const Shape& shape, double value, const ArrayOptions& options, Where where) {
  return detail::apply(
      detail::Fill({.shape = shape, .dtype = options.dtype, .device = options.device}, value), {}, where);
}

Array zeros(const Shape& shape, const ArrayOptions& options, Where where) {
  return detail::apply(detail::Fill({shape, options.dtype, options.device}, 0, "zeros"), {}, where);
}
Array ones(const Shape& shape, const ArrayOptions& options, Where where) {
  return detail::apply(detail::Fill({shape, options.dtype, options.device}, 1, "ones"), {}, where);
}

Array full_like(const Array& x, double value, Where where) {
  return detail::composed("full_like", {x}, where,
                          [&] { return full(x.shape(), value, {x.dtype(), x.device()}); });
}
Array zeros_like(const Array& x, Where where) { return full_like(x, 0, where); }
Array ones_like(const Array& x, Where where) { return full_like(x, 1, where); }

Array arange(std::int64_t stop, const IntegerOptions& options, Where where) {
  return arange(0, static_cast<double>(stop), 1, {options.dtype, options.device}, where);
}

Array arange(double start, double stop, double step, const ArrayOptions& options, Where where) {
  return detail::composite_call("arange", {}, {{"start", start}, {"stop", stop}, {"step", step}}, where, [&] {
    const double count = std::ceil((stop - start) / step);
    detail::require(std::isfinite(count), "cannot go from {} to {} in steps of {}", start, stop, step);
    return detail::progression(start, step, detail::convert<std::int64_t>(count > 0 ? count : 0), options);
  });
}

Array linspace(double start, double stop, std::int64_t count, const ArrayOptions& options, Where where) {
  return detail::composed("linspace", {}, where, [&] {
    return detail::progression(start, count > 1 ? (stop - start) / static_cast<double>(count - 1) : 0, count,
                               options);
  });
}

Array eye(std::int64_t size, const ArrayOptions& options, Where where) {
  return detail::composed("eye", {}, where, [&] {
    detail::check_shape({size, size});
    const Array indices = arange(size, {DType::int64, options.device});
    return astype(expand_dims(indices, 1) == indices, options.dtype);
  });
}

Array array(std::initializer_list<float> values) { return array(values, Shape{std::ssize(values)}); }

Array array(std::initializer_list<float> values, const Shape& shape, Device device, Where where) {
  return detail::from_host(std::span(values.begin(), values.size()), shape, device, where);
}

Array array(std::span<const float> values, const Shape& shape, Device device, Where where) {
  return detail::from_host(values, shape, device, where);
}

Array array(std::span<const double> values, const Shape& shape, Device device, Where where) {
  return detail::from_host(values, shape, device, where);
}

Array array(std::span<const std::int32_t> values, const Shape& shape, Device device, Where where) {
  return detail::from_host(values, shape, device, where);
}

Array array(std::span<const std::int64_t> values, const Shape& shape, Device device, Where where) {
  return detail::from_host(values, shape, device, where);
}

Array array(std::span<const std::uint8_t> values, const Shape& shape, Device device, Where where) {
  return detail::from_host(values, shape, device, where);
}

Array array(std::span<const bool> values, const Shape& shape, Device device, Where where) {
  return detail::from_host(values, shape, device, where);
}

}  // namespace sluice
