#include "ops/cuda/trial/testbed_cuda.h"

#include <sluice/error.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <thread>

#include "ops/cuda/trial/testbed.h"

namespace sluice::detail::cuda {

Operand Operand::slice(std::int64_t first, const Shape& shape) const {
  return {type.with(shape), static_cast<char*>(data) + (first * size_of(type.dtype))};
}

Deviation& Deviation::operator+=(const Deviation& other) {
  squared_error += other.squared_error;
  squared_reference += other.squared_reference;
  largest_error = std::max(largest_error, other.largest_error);
  largest_reference = std::max(largest_reference, other.largest_reference);
  return *this;
}

double Deviation::relative() const {
  // Results that have underflowed, such as long products, keep no relative precision.
  constexpr double kTiny = 1e-30;
  if (!std::isfinite(squared_error)) return std::numeric_limits<double>::quiet_NaN();
  return std::max(std::sqrt(squared_error) / (std::sqrt(squared_reference) + kTiny),
                  largest_error / (largest_reference + kTiny));
}

Testbed::Testbed(Device device, Overflow overflow)
    : device_(device),
      host_bytes_left_(overflow == Overflow::to_host ? sysconf(_SC_PHYS_PAGES) / 4 * sysconf(_SC_PAGESIZE)
                                                     : 0),
      stream_(borrow_stream(device)) {}

// The destructor waits because a memory block must be idle when it returns to its pool.
Testbed::~Testbed() {
  try {
    wait();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed device runs nothing more
  }
}

void Testbed::wait() {
  const std::unique_ptr<Event> end = stream_->record();
  while (!end->finished()) std::this_thread::yield();
}

void* Testbed::poisoned(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  try {
    memory = blocks_.emplace_back(pool_of(device_), bytes).data();
  } catch (const Error&) {
    if (bytes > host_bytes_left_) throw;
    host_bytes_left_ -= bytes;
    return std::memset(pinned(bytes), kPoison, bytes);
  }
  gpu_backend(device_).fill(device_.index, memory, kPoison, bytes);
  return memory;
}

void Testbed::fill(const Operand& array, const Noise& noise) {
  const DType dtype = array.type.dtype;
  for_each(*stream_, array.type.shape.size(),
           FillWithNoise{
               noise.seed, noise.low, noise.high, noise.whole || !is_floating(dtype), {array.data, dtype}});
}

Operand Testbed::filled(const TensorType& type, const Noise& noise) {
  Operand array{type, poisoned(type.bytes())};
  fill(array, noise);
  return array;
}

std::vector<Operand> Testbed::run(const Kernel& kernel, std::span<const Operand> inputs,
                                  std::span<const TensorType> outputs) {
  std::vector<const void*> sources;
  for (const Operand& input : inputs) sources.push_back(input.data);
  std::vector<Operand> results;
  std::vector<void*> targets;
  for (const TensorType& type : outputs) {
    results.push_back({type, poisoned(type.bytes())});
    targets.push_back(results.back().data);
  }
  const KernelNeeds& needs = kernel.needs();
  kernel.run({.inputs = sources,
              .outputs = targets,
              .workspace = poisoned(needs.workspace),
              .stream = stream_.get(),
              .fault = needs.checks_values ? new (pinned(sizeof(Fault))) Fault{} : nullptr});
  return results;
}

std::vector<Operand> Testbed::run(const Op& op, const std::vector<Operand>& inputs) {
  std::vector<TensorType> types;
  for (const Operand& input : inputs) types.push_back(input.type);
  const std::vector<TensorType> outputs = op.infer(types);
  return run(*kernels_.emplace_back(prepare_kernel(op, {types, outputs, device_})), inputs, outputs);
}

Deviation Testbed::compare(const Operand& result, const Operand& reference, std::int64_t stride) {
  constexpr std::int64_t kMostThreads = 16384;
  const std::int64_t size = result.type.shape.size();
  const std::int64_t threads = std::min(divide_up(size, 16), kMostThreads);
  Deviation total;
  if (threads == 0) return total;
  using Share = Fixed<double, 4>;
  const std::size_t bytes = threads * sizeof(Share);
  auto* shares = static_cast<Share*>(std::memset(pinned(bytes), kPoison, bytes));
  const DType dtype = result.type.dtype;
  for_each(*stream_, threads,
           CompareElements{size, stride, threads, {result.data, dtype}, {reference.data, dtype}, shares});
  wait();
  for (const Share& share : std::span(shares, threads)) total += {share[0], share[1], share[2], share[3]};
  return total;
}

}  // namespace sluice::detail::cuda
