#include "ops/creation/fill.h"

#include <sluice/ops/creation.h>
#include <sluice/ops/movement.h>

#include <cmath>
#include <cstring>

#include "engine/stream.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/host_array.h"
#include "ops/core/recorder.h"

namespace sluice {
namespace detail {

void Fill::describe(Attributes& attributes) const { attributes.add("value", value); }

std::vector<TensorType> Fill::infer(std::span<const TensorType> /*inputs*/) const {
  if (type.device.is_gpu()) gpu_backend(type.device);
  require(type.dtype != DType::int64 || (std::trunc(value) == value && value >= -0x1p63 && value < 0x1p63),
          "int64 cannot hold {}", value);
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
  const bool recording = active_recorder() != nullptr;
  const Array constant = [&] {
    const RecordingScope once(nullptr);
    return to_device(host.array, device, where);
  }();
  // Each run of a graph starts from these values, even if the last one wrote into them.
  const StayingPut on_its_device;
  return recording ? copy(constant, where) : constant;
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

Array array(std::initializer_list<float> values, const Shape& shape, Device device, Where where) {
  return detail::from_host(std::span(values.begin(), values.size()), shape, device, where);
}

Array array(std::span<const float> values, const Shape& shape, Device device, Where where) {
  return detail::from_host(values, shape, device, where);
}

Array array(std::span<const std::int64_t> values, const Shape& shape, Device device, Where where) {
  return detail::from_host(values, shape, device, where);
}

}  // namespace sluice
