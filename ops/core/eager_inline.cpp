#include <array>

#include "engine/profile/timeline.h"
#include "engine/scheduler/pushing.h"
#include "engine/scheduler/scheduler.h"
#include "engine/support/fork.h"
#include "ops/core/array_data.h"
#include "ops/core/call_settings.h"
#include "ops/core/eager.h"
#include "ops/core/recorder.h"
#include "ops/core/tape.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {
namespace {

/// Caches the result type and the kernel of a call. A unary call lists its operand twice.
struct CachedCall {
  const std::type_info* op = nullptr;
  std::uint64_t code = 0;
  std::array<TensorType, 2> inputs{};
  TensorType result{};
  /// The kernel is null if the call must take the slow path.
  std::shared_ptr<const Kernel> kernel{};
};

/// A static object's destructor may call an operator after the thread-local memo has been destroyed.
thread_local constinit bool memo_is_gone = false;

struct Memo {
  Memo() = default;
  Memo(const Memo&) = delete;
  Memo& operator=(const Memo&) = delete;
  ~Memo() { memo_is_gone = true; }

  static constexpr unsigned kBits = 6;
  std::array<CachedCall, 1U << kBits> calls;
};

void learn(CachedCall& call, const Op& op, std::span<const TensorType> inputs) {
  const TensorType result = op.infer(inputs)[0];
  if (result.bytes() == 0 || !is_cheap(result.bytes() * (inputs.size() + 1))) return;
  auto kernel = prepare_kernel(op, {.inputs = inputs, .outputs = {&result, 1}, .device = result.device});
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (stored_as(inputs[i], kernel->input_layout(i)) != inputs[i]) return;
  }
  call.result = stored_as(result, kernel->output_layout(0));
  if (kernel->needs().workspace == 0) call.kernel = std::move(kernel);
}

const CachedCall& recall(const Op& op, std::uint64_t code, const TensorType& first, const TensorType& second,
                         std::size_t count) {
  thread_local const auto memo = std::make_unique<Memo>();
  constexpr std::uint64_t kMixer = 0x9e3779b97f4a7c15U;
  std::uint64_t hash = (reinterpret_cast<std::uintptr_t>(&typeid(op)) + code) * kMixer;
  for (const std::int64_t size : first.shape) hash = (hash + size) * kMixer;
  CachedCall& call = memo->calls[((hash + second.shape.rank()) * kMixer) >> (64 - Memo::kBits)];
  if (call.op != &typeid(op) || call.code != code || call.inputs[0] != first || call.inputs[1] != second) {
    call = {.op = &typeid(op), .code = code, .inputs = {first, second}};
    if (first.device == second.device) learn(call, op, std::span(call.inputs).first(count));
  }
  return call;
}

bool is_plain(const Array& operand) {
  if (!operand.defined()) return false;
  const ArrayData& data = data_of(operand);
  return data.storage != nullptr && !data.storage->lazy.is_pending && !data.type.device.is_gpu() &&
         is_cheap(data.storage->block.bytes()) &&
         ((data.edge.node == nullptr && data.view == nullptr) || !is_taping());
}

}  // namespace

Array try_inline(const Op& op, std::uint64_t code, const Array& first, const Array* second) {
  if (!is_plain(first) || (second != nullptr && !is_plain(*second)) || call_settings().changes_operands() ||
      active_recorder() != nullptr || Timeline::is_recording() || memo_is_gone || is_forked_child() ||
      detects_nans()) {
    return {};
  }
  const ArrayData& a = data_of(first);
  const ArrayData& b = data_of(second != nullptr ? *second : first);
  const std::size_t count = second != nullptr ? 2 : 1;
  try {
    const CachedCall& call = recall(op, code, a.type, b.type, count);
    if (call.kernel == nullptr) return {};
    const std::array variables{a.storage->variable.get(), b.storage->variable.get()};
    const IdleReads reading(default_scheduler(), variables);
    if (!reading.granted()) return {};
    Array result = new_array(call.result, call.result.device);
    const std::array<const void*, 2> inputs{a.storage->block.data(), b.storage->block.data()};
    void* output = data_of(result).storage->block.data();
    call.kernel->run({.inputs = std::span(inputs).first(count), .outputs = {&output, 1}});
    return result;
  } catch (const Error&) {
    return {};  // the slow path reports the error properly
  }
}

}  // namespace sluice::detail
