#include "ops/random/random.h"

#include <sluice/ops/creation.h>
#include <sluice/ops/random.h>

#include <array>
#include <mutex>

#include "engine/stream.h"
#include "ops/core/apply.h"
#include "ops/core/recorder.h"

namespace sluice {
namespace detail {
namespace {

constinit std::mutex sequence_mutex;
constinit std::uint64_t sequence_seed = 0;
constinit std::int64_t draws_made = 0;

Array draw(Distribution distribution, const Shape& shape, Device device, Where where) {
  Random op(distribution, shape, 0);
  checked_call(op.name(), where, [&] {
    check_shape(shape);
    if (device.is_gpu()) gpu_backend(device);
  });
  Recorder* recorder = active_recorder();
  if (recorder == nullptr) return apply(op, {reserve_draws(1, device, where)}, where);
  const Recorder::Draw next = recorder->next_draw(device);
  op.offset = next.offset;
  return apply(op, {next.key}, where);
}

}  // namespace

std::string_view Random::name() const { return distribution == Distribution::normal ? "randn" : "rand"; }

void Random::describe(Attributes& attributes) const { attributes.add("offset", static_cast<double>(offset)); }

std::vector<TensorType> Random::infer(std::span<const TensorType> inputs) const {
  return {{.shape = shape, .device = inputs[0].device}};
}

Array reserve_draws(std::int64_t draws, Device device, Where where) {
  std::array<std::int64_t, 2> key{};
  {
    const std::scoped_lock lock(sequence_mutex);
    key = {static_cast<std::int64_t>(sequence_seed), draws_made};
    draws_made += draws;
  }
  return array(key, {2}, device, where);
}

}  // namespace detail

void seed(std::uint64_t value) {
  if (detail::active_recorder() != nullptr) {
    throw Error("seed: it would take effect once, not at every call; set it outside the compiled function");
  }
  const std::scoped_lock lock(detail::sequence_mutex);
  detail::sequence_seed = value;
  detail::draws_made = 0;
}

Array rand(const Shape& shape, Device device, Where where) {
  return detail::draw(detail::Distribution::uniform, shape, device, where);
}

Array randn(const Shape& shape, Device device, Where where) {
  return detail::draw(detail::Distribution::normal, shape, device, where);
}

}  // namespace sluice
