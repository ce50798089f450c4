// This file holds the scopes and the process-wide settings that apply to operators.
#include "ops/core/call_settings.h"

#include <sluice/array.h>
#include <sluice/debug.h>
#include <sluice/numerics.h>

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "engine/gpu/stream.h"
#include "ops/kernel/elements.h"

namespace sluice {
namespace {

constinit std::atomic<Device> shared_default{Device{}};

Device checked(Device device) {
  if (device.is_gpu()) detail::gpu_backend(device);
  if (device.index < 0) throw Error("cannot use " + to_string(device) + ": devices are counted from 0");
  return device;
}

}  // namespace

thread_local constinit detail::CallSettings detail::thread_settings;

Device default_device() { return detail::call_settings().device.value_or(shared_default.load()); }

void set_default_device(Device device) {
  std::optional<Device>& own = detail::call_settings().device;
  if (own.has_value()) {
    own = checked(device);
  } else {
    shared_default = checked(device);
  }
}

OnDevice::OnDevice(Device device)
    : device_before_(detail::call_settings().device), moved_before_(detail::call_settings().moves_operands) {
  detail::call_settings().device = checked(device);
  detail::call_settings().moves_operands = true;
}

OnDevice::~OnDevice() {
  detail::call_settings().device = device_before_;
  detail::call_settings().moves_operands = moved_before_;
}

namespace {

constinit std::atomic<Numerics> shared_settings{Numerics{}};

}  // namespace

MixedPrecision::MixedPrecision(DType dtype, Where where) : before_(detail::call_settings().precision) {
  if (!detail::fits_float(dtype)) {
    throw Error("MixedPrecision: takes float16, bfloat16 or float32, but got " + to_string(dtype), where);
  }
  detail::call_settings().precision = dtype;
}

MixedPrecision::~MixedPrecision() { detail::call_settings().precision = before_; }

Numerics numerics() { return shared_settings.load(std::memory_order_relaxed); }
void set_numerics(const Numerics& settings) { shared_settings = settings; }

constinit std::atomic<bool> detail::all_threads_detect_nans{false};

namespace {

[[maybe_unused]] const bool has_read_nan_switch = []() noexcept {
  const char* value = std::getenv("SLUICE_DETECT_NANS");  // NOLINT(concurrency-mt-unsafe): Sluice sets none
  if (value != nullptr && *value != '\0' && std::string_view(value) != "0") set_detect_nans(true);
  return true;
}();

}  // namespace

void set_detect_nans(bool on) { detail::all_threads_detect_nans = on; }

DetectNans::DetectNans(bool on) : before_(std::exchange(detail::call_settings().detects_nans, on)) {}
DetectNans::~DetectNans() { detail::call_settings().detects_nans = before_; }

}  // namespace sluice
