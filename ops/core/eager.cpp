#include "ops/core/eager.h"

#include <algorithm>
#include <optional>

#include "engine/scheduler/pushing.h"
#include "engine/scheduler/scheduler.h"
#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/call_settings.h"
#include "ops/core/lazy_copy.h"
#include "ops/core/primitives.h"
#include "ops/core/tape.h"
#include "ops/core/view.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/launch.h"

namespace sluice::detail {
namespace {

/// Runs a kernel once. The outputs and the workspace are allocated only when the node starts.
class KernelNode final : public Node {
 public:
  KernelNode(std::shared_ptr<const Kernel> kernel, Device runs_on, std::span<const Array> inputs,
             std::span<const Array> outputs, Access output_access, Where called_at)
      : kernel_(std::move(kernel)), input_count_(inputs.size()) {
    device = runs_on;
    const CallSettings& settings = call_settings();
    role = stream_for(kernel_->needs(), settings.background);
    priority = node_priority(settings.priority, settings.background);
    channel = kernel_->needs().channel;
    where = called_at;
    eager_caller = std::this_thread::get_id();
    updates_survive = true;  // a kernel fails before it writes, or not at all
    bytes = kernel_->needs().workspace;
    std::size_t touched = bytes;
    uses.reserve(inputs.size() + outputs.size());
    operands_.reserve(inputs.size() + outputs.size());
    const auto use = [&](const Array& array, Access access) {
      const StoragePtr& storage = operands_.emplace_back(data_of(array).storage);
      uses.push_back({storage->variable, access});
      bytes += storage->charge();
      touched += storage->block.bytes();
    };
    for (const Array& input : inputs) use(input, Access::read);
    for (const Array& output : outputs) use(output, output_access);
    cheap = is_cheap(touched) && kernel_->is_quick();
  }

  /// Makes the input point this many bytes into its storage.
  void set_offset(std::size_t input, std::size_t offset) {
    offsets_.resize(input_count_);
    offsets_[input] = offset;
  }

  void run(Stream* stream) override {
    OperandPointers pointers(operands_.size());
    const std::span<void*> all = pointers.all();
    std::ranges::transform(operands_, all.begin(), [](const StoragePtr& each) { return each->block.data(); });
    for (std::size_t i = 0; i < offsets_.size(); ++i) all[i] = static_cast<char*>(all[i]) + offsets_[i];
    const KernelNeeds& needs = kernel_->needs();
    const StreamRange named(stream, kernel_->label());
    kernel_->run({.inputs = all.first(input_count_),
                  .outputs = all.subspan(input_count_),
                  .workspace = needs.workspace > 0
                                   ? workspace_.emplace(pool_of(device), needs.workspace).data()
                                   : nullptr,
                  .stream = stream,
                  .fault = needs.checks_values ? fault_.emplace().arm(device) : nullptr});
    if (stream == nullptr) verify();
  }

  void verify() override {
    if (fault_.has_value()) fault_->verify(*kernel_);
  }

  void discard() noexcept override {
    operands_.clear();
    workspace_.reset();
    fault_.reset();
  }

  [[nodiscard]] std::string label() const override { return kernel_->label(); }
  [[nodiscard]] std::string name() const override { return std::string(kernel_->name()); }

 private:
  std::shared_ptr<const Kernel> kernel_;
  std::size_t input_count_;
  std::vector<StoragePtr> operands_;
  std::vector<std::size_t> offsets_;
  std::optional<Block> workspace_;
  std::optional<FaultCheck> fault_;
};

void copy_into(const Array& target, const Array& source, Access access, Where where) {
  const TensorType& to = data_of(target).type;
  const TensorType plain = to.with(Layout::row_major);
  auto kernel =
      prepare_kernel(Copy(to.shape, to.layout),
                     {.inputs = {&data_of(source).type, 1}, .outputs = {&plain, 1}, .device = to.device});
  default_scheduler().push(std::make_unique<KernelNode>(std::move(kernel), to.device, std::span(&source, 1),
                                                        std::span(&target, 1), access, where));
}

/// Returns the inputs that share `target`'s storage.
Slots readers_of(const Array& target, std::span<const Array> inputs) {
  Slots readers = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (data_of(inputs[i]).storage == data_of(target).storage) readers |= slots(i);
  }
  return readers;
}

Array source_of(const LazyCopy& copy) {
  return ArrayAccess::wrap({.type = copy.source_type, .storage = copy.source});
}

std::size_t byte_offset(const LazyCopy& copy) {
  return static_cast<std::size_t>(copy.region.offset) * size_of(copy.source_type.dtype);
}

/// Returns whether a push would wait in this thread's batch, where other threads that share the copy cannot
/// be ordered after it.
bool would_be_held_back(const LazyCopy& copy) {
  return !copy.is_batched && PushBatch::current(default_scheduler()) != nullptr;
}

/// The inputs that are lazy copies, and that a kernel is offered as views of their sources.
class OfferedViews {
 public:
  OfferedViews(const Op& op, std::span<const Array> inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      std::shared_ptr<const LazyCopy> copy = pending_copy(*data_of(inputs[i]).storage);
      if (copy == nullptr || copy->source_type.layout != Layout::row_major ||
          !contains(op.traits().strided_inputs, i))
        continue;
      if (would_be_held_back(*copy)) continue;
      regions.resize(inputs.size());
      copies.resize(inputs.size());
      regions[i] = copy->region.reshaped(inputs[i].shape());
      copies[i] = std::move(copy);
    }
  }

  [[nodiscard]] bool has(std::size_t input) const {
    return input < regions.size() && regions[input].has_value();
  }

  /// Queues the node, unless another thread has made one of the copies meanwhile, and so may be writing its
  /// source.
  bool try_push(std::unique_ptr<KernelNode> node, std::span<const Array> inputs) const {
    std::optional<LazyCopyLock> lock;
    for (std::size_t i = 0; i < regions.size(); ++i) {
      if (!has(i)) continue;
      if (!lock) lock.emplace();
      if (!data_of(inputs[i]).storage->lazy.is_pending) return false;
      node->set_offset(i, byte_offset(*copies[i]));
    }
    default_scheduler().push(std::move(node));
    return true;
  }

  /// Both are empty, or have an entry for each input.
  std::vector<std::optional<Region>> regions;
  std::vector<std::shared_ptr<const LazyCopy>> copies;
};

/// Returns the outputs as lazy copies, or nothing unless all of them can be.
std::vector<Array> lazy_outputs(const Op& op, const Array& input, std::size_t count, Where where) {
  std::vector<Array> outputs;
  for (std::size_t i = 0; i < count; ++i) {
    if (!outputs.emplace_back(copy_lazily(input, *op.copied_region(i), where)).defined()) return {};
  }
  return outputs;
}

/// Returns a broadcast as a lazy copy, which most kernels read in place, or else an undefined array.
Array lazy_broadcast(const Op& op, std::span<const Array> inputs, const TensorType& result, Where where) {
  if (typeid(op) != typeid(Copy) || static_cast<const Copy&>(op).layout != Layout::row_major ||
      result.shape.size() == inputs[0].size())
    return {};
  materialize(data_of(inputs[0]).storage);  // It is the smaller of the two.
  return copy_lazily(inputs[0], Region::broadcast(inputs[0].shape(), result.shape), where);
}

}  // namespace

void push_copy(const LazyCopy& copy, const StoragePtr& target) {
  const TensorType result = copy.source_type.with(copy.region.shape);
  const bool is_strided = copy.source_type.layout == Layout::row_major;
  std::optional<Region> view = is_strided ? std::optional(copy.region) : std::nullopt;
  auto kernel = prepare_kernel(Copy(result.shape, Layout::row_major),
                               {.inputs = {is_strided ? &result : &copy.source_type, 1},
                                .outputs = {&result, 1},
                                .device = result.device},
                               {&view, 1});
  const Array input = source_of(copy);
  const Array output = ArrayAccess::wrap({.type = result, .storage = target});
  auto node = std::make_unique<KernelNode>(std::move(kernel), result.device, std::span(&input, 1),
                                           std::span(&output, 1), Access::write, copy.where);
  node->set_offset(0, byte_offset(copy));
  std::unique_ptr<Node> pushed = std::move(node);
  would_be_held_back(copy) ? default_scheduler().push_together({&pushed, 1})
                           : default_scheduler().push(std::move(pushed));
}

Array new_array(const TensorType& type, Device writer) {
  BlockPool& pool = writer.is_gpu() && !type.device.is_gpu() ? pinned_pool(writer) : pool_of(type.device);
  return ArrayAccess::wrap(
      {.type = type,
       .storage = std::make_shared<Storage>(pool, type.bytes(), default_scheduler().new_variable())});
}

Array in_layout(const Array& array, Layout layout, Where where) {  // NOLINT(misc-no-recursion): once
  if (data_of(array).is_indirect()) {
    const ScopedTaping untaped(false);
    const Attribution attribution(where);
    return in_layout(read_view(array), layout, where);
  }
  materialize(data_of(array).storage);
  const TensorType& type = data_of(array).type;
  if (type.layout == layout) return array;
  const TensorType wanted = stored_as(type, layout);
  if (type.layout == wanted.layout) return array;
  Array converted = new_array(wanted, type.device);
  copy_into(converted, array, Access::write, where);
  return converted;
}

std::vector<Array> run_eagerly(const Op& op, std::span<const Array> inputs,
                               std::span<const TensorType> input_types,
                               std::span<const TensorType> output_types, std::span<const Array> targets,
                               Where where) {
  const Device device = running_device(input_types, output_types);
  const auto target_of = [&](std::size_t i) {
    return i < targets.size() && targets[i].defined() ? &targets[i] : nullptr;
  };
  std::vector<Array> outputs;
  outputs.reserve(output_types.size());
  if (std::ranges::all_of(output_types, [](const TensorType& type) { return type.bytes() == 0; })) {
    for (std::size_t i = 0; i < output_types.size(); ++i) {
      outputs.push_back(target_of(i) != nullptr ? targets[i] : new_array(output_types[i], device));
    }
    return outputs;
  }

  if (op.copied_region(0) != nullptr && targets.empty()) {
    if (std::vector<Array> lazy = lazy_outputs(op, inputs[0], output_types.size(), where); !lazy.empty())
      return lazy;
  }

  if (Array lazy = targets.empty() ? lazy_broadcast(op, inputs, output_types[0], where) : Array();
      lazy.defined())
    return {std::move(lazy)};
  std::vector<WriteGuard> writing;
  for (const Array& target : targets) {
    if (target.defined()) writing.emplace_back(data_of(target).storage);
  }
  OfferedViews views(op, inputs);
  const KernelRequest request{.inputs = input_types, .outputs = output_types, .device = device};
  auto kernel =
      views.regions.empty() ? prepare_kernel(op, request) : prepare_kernel(op, request, views.regions);
  std::vector<Array> operands;
  operands.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i)
    operands.push_back(views.has(i) ? source_of(*views.copies[i])
                                    : in_layout(inputs[i], kernel->input_layout(i), where));
  for (std::size_t i = 0; i < output_types.size(); ++i) {
    const TensorType type = stored_as(output_types[i], kernel->output_layout(i));
    const Array* target = target_of(i);
    // Writing straight into a target must count as an update if the call reads that target.
    const bool direct = target != nullptr && data_of(*target).type == type &&
                        readers_of(*target, operands) == readers_of(*target, inputs) &&
                        (readers_of(*target, operands) & ~op.in_place(i)) == 0;
    outputs.push_back(direct ? *target : new_array(type, device));
  }
  if (!views.try_push(
          std::make_unique<KernelNode>(std::move(kernel), device, operands, outputs, Access::write, where),
          inputs))
    return run_eagerly(op, inputs, input_types, output_types, targets, where);

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Array* target = target_of(i);
    if (target == nullptr || data_of(*target).shares_data_with(data_of(outputs[i]))) continue;
    copy_into(*target, outputs[i], readers_of(*target, inputs) != 0 ? Access::update : Access::write, where);
    outputs[i] = *target;
  }
  return outputs;
}

}  // namespace sluice::detail
