#include "ops/random/random.h"

#include <sluice/ops/creation.h>
#include <sluice/ops/random.h>

#include <array>
#include <mutex>

#include "engine/gpu/stream.h"
#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice {
namespace detail {
namespace {

constinit std::mutex sequence_mutex;
constinit RandomSequence shared_sequence;
thread_local RandomSequence* sequence = &shared_sequence;

}  // namespace

Array draw(Distribution distribution, const Shape& shape, const ArrayOptions& options, Where where) {
  const Device device = options.device;
  Random op(distribution, shape, 0, promote_types(options.dtype, DType::float32));
  checked_call(op.name(), where, [&] {
    require(is_floating(options.dtype), "makes floats, but was asked for {}", to_string(options.dtype));
    check_shape(shape);
    if (device.is_gpu()) gpu_backend(device);
  });
  Recorder* recorder = active_recorder();
  if (recorder == nullptr) return apply(op, {reserve_draws(1, device, where)}, where);
  const Recorder::Draw next = recorder->next_draw(device);
  op.offset = next.offset;
  return apply(op, {next.key}, where);
}

std::string_view Random::name() const { return distribution == Distribution::normal ? "randn" : "rand"; }

void Random::describe(Attributes& attributes) const {
  attributes.add("offset", static_cast<double>(offset));
  if (dtype == DType::float64) attributes.add("float64", 1);
}

std::vector<TensorType> Random::infer(std::span<const TensorType> inputs) const {
  return {{.shape = shape, .dtype = dtype, .device = inputs[0].device}};
}

OwnRandomSequence::OwnRandomSequence(RandomSequence start, bool continued)
    : sequence_(start), continued_(continued) {
  sequence = &sequence_;
}

OwnRandomSequence::~OwnRandomSequence() {
  sequence = &shared_sequence;
  const std::scoped_lock lock(sequence_mutex);
  if (continued_) shared_sequence = {.seed = sequence_.seed, .draws = sequence_.draws};
}

RandomSequence current_random_sequence() {
  const std::scoped_lock lock(sequence_mutex);
  return *sequence;
}

Array reserve_draws(std::int64_t draws, Device device, Where where) {
  std::array<std::int64_t, 2> key{};
  {
    const std::scoped_lock lock(sequence_mutex);
    constexpr std::uint64_t kRankStride = 0x9e3779b97f4a7c15;  // odd, and far from any typical seed
    const std::uint64_t seed = sequence->seed + (kRankStride * static_cast<std::uint64_t>(sequence->rank));
    key = {static_cast<std::int64_t>(seed), sequence->draws};
    sequence->draws += draws;
  }
  return array(key, {2}, device, where);
}

}  // namespace detail

void seed(std::uint64_t value) {
  if (detail::active_recorder() != nullptr) {
    throw Error("seed: a graph takes all of its draws from one seed; set it outside the compiled function");
  }
  const std::scoped_lock lock(detail::sequence_mutex);
  detail::sequence->seed = value;
  detail::sequence->draws = 0;
}

}  // namespace sluice
