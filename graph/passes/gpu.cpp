// These passes matter only on a GPU, where a launch costs more than a small kernel's work.
#include <algorithm>
#include <map>
#include <numeric>
#include <typeindex>
#include <utility>

#include "graph/passes/passes.h"
#include "ops/core/primitives.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernel/elements.h"
#include "ops/movement/regions.h"
#include "ops/normalization/batch_norm.h"
#include "ops/normalization/rows.h"
#include "ops/reduction/reduction.h"

namespace sluice::detail {
namespace {

using std::size_t;

/// Collects steps that will be made adjacent.
struct Group {
  std::vector<size_t> steps;
  size_t bytes = 0;

  [[nodiscard]] bool has_room(size_t more, size_t most) const {
    return steps.size() < 128 && bytes + more <= most;
  }
};

class SmallKernelGrouping {
 public:
  SmallKernelGrouping(Program& program, bool saves_memory)
      : program_(program),
        saves_memory_(saves_memory),
        flow_(program),
        rank_(program.steps.size()),
        is_fixed_(program.values.size()) {
    std::iota(rank_.begin(), rank_.end(), 0);
    size_t captured = 0;
    for (const External& external : program.externals) {
      is_fixed_[external.value] = external.kind == External::Kind::captured;
      if (is_fixed_[external.value]) captured += program.values[external.value].bytes();
    }
    constexpr size_t kShare = 32;
    most_bytes_ = std::max(size_t{16} << 20U, saves_memory ? 0 : captured / kShare);
  }

  void run() {
    for (size_t index = 0; index < rank_.size(); ++index) {
      Step& step = program_.steps[index];
      step.on_branch_stream = converts_weight_gradient(step);
      if (!can_share_launch(step)) continue;
      const auto is_fixed = [&](const ValueRef& input) { return is_fixed_[input.value]; };
      if (is_final(step)) {
        sink(index);
      } else if (std::ranges::all_of(step.inputs, is_fixed) && !flow_.escapes[step.outputs[0]]) {
        raise(index);
      }
    }
    // Iterate backwards, since how far a step may move depends on where its readers have moved.
    for (size_t index = rank_.size(); index-- > 0;) {
      const Step& step = program_.steps[index];
      if (!can_share_launch(step) || rank_[index] != index || is_final(step)) continue;
      // A sum keeps the gradient of an activation alive, so it waits for only a layer or two.
      constexpr size_t kFarthest = 48;
      if (step.on_branch_stream) postpone(index, rank_.size());
      if (step.as<SumOfRows>() != nullptr && !saves_memory_) postpone(index, index + kFarthest);
    }
    program_.sort_steps(rank_);
  }

 private:
  using Groups = std::map<std::pair<std::type_index, int>, Group>;

  static bool can_share_launch(const Step& step) {
    return step.kernel != nullptr && step.kernel->needs().groups && !step.background;
  }

  [[nodiscard]] bool is_final(const Step& step) const {
    return std::ranges::all_of(
        step.outputs, [&](ValueId output) { return flow_.escapes[output] && flow_.readers[output].empty(); });
  }

  [[nodiscard]] bool converts_weight_gradient(const Step& step) const {
    if (!step.device.is_gpu() || (step.as<Cast>() == nullptr && step.as<Copy>() == nullptr)) return false;
    const size_t producer = flow_.producer[step.inputs[0].value];
    return producer != kNoStep && (program_.steps[producer].op->traits().weight_gradient ||
                                   program_.steps[producer].on_branch_stream);
  }

  /// Adds the step to the current group. It starts a new group if that one is full, or if its first member's
  /// index is outside the range from `earliest` to `latest`.
  Group& join(Groups& groups, size_t index, size_t earliest = 0, size_t latest = kNoStep) {
    const Step& step = program_.steps[index];
    const Kernel& kernel = *step.kernel;
    const size_t bytes = program_.values[step.outputs[0]].bytes();
    Group& group = groups[{typeid(kernel), step.device.index}];
    if (!group.steps.empty() &&
        (!group.has_room(bytes, most_bytes_) || group.steps[0] < earliest || group.steps[0] > latest))
      group = {};
    group.steps.push_back(index);
    group.bytes += bytes;
    return group;
  }

  /// Moves a weight's conversion up to the first step of its group.
  void raise(size_t index) {
    const Step& step = program_.steps[index];
    size_t not_before = 0;
    for (const ValueRef& input : step.inputs) {
      if (flow_.producer[input.value] != kNoStep)
        not_before = std::max(not_before, rank_[flow_.producer[input.value]]);
    }
    rank_[index] = join(raised_, index, not_before).steps[0];
    for (const ValueId output : step.outputs) is_fixed_[output] = true;
  }

  /// Moves an update down to the last step of its group.
  void sink(size_t index) {
    for (const size_t member : join(sunk_, index).steps) rank_[member] = index;
  }

  /// Moves a step down to the last of its group, if that still precedes its readers and `limit`.
  void postpone(size_t index, size_t limit) {
    size_t first_reader = limit;
    for (const size_t reader : flow_.readers[program_.steps[index].outputs[0]])
      first_reader = std::min(first_reader, rank_[reader]);
    rank_[index] = join(postponed_, index, 0, first_reader - 1).steps[0];
  }

  Program& program_;
  bool saves_memory_;
  /// A larger group would hold too much memory, or keep the first layers waiting for later layers' weights.
  size_t most_bytes_;
  Dataflow flow_;
  /// Holds each step's sort key. The sort is stable.
  std::vector<size_t> rank_;
  /// Marks the values that are computed only from captured arrays.
  std::vector<bool> is_fixed_;
  Groups raised_;
  Groups sunk_;
  Groups postponed_;
};

}  // namespace

void gather_small_kernels(Program& program, bool saves_memory) {
  SmallKernelGrouping(program, saves_memory).run();
}

void fuse_sums_into_norms(Program& program) {
  // Returns the norm that also does the sum, or null.
  const auto with_sum = [&](const Step& sum, const Step& norm) -> OpPtr {
    const auto* add = sum.as<Binary>();
    if (add == nullptr || add->function != BinaryFunction::add || !norm.device.is_gpu() ||
        !sum.runs_with(norm) || norm.inputs.empty() || norm.inputs[0].value != sum.outputs[0] ||
        norm.inputs[0].view != nullptr)
      return nullptr;
    const TensorType& type = program.values[sum.outputs[0]];
    const auto is_alike = [&](const ValueRef& ref) {
      return ref.view == nullptr && program.type_of(ref) == type;
    };
    if (const auto* batch = norm.as<BatchNormTrain>()) {
      const bool fits =
          norm.inputs.size() == 5 && is_alike(norm.inputs[0]) && std::ranges::all_of(sum.inputs, is_alike);
      return fits ? std::make_shared<AddBatchNorm>(*batch) : nullptr;
    }
    const auto is_dense = [&](const ValueRef& ref) {
      const TensorType term = program.type_of(ref);
      return ref.view == nullptr && term.with(type.dtype) == type && fits_float(term.dtype);
    };
    const bool fits = norm.as<Normalize>() != nullptr && norm.outputs.size() == 2 &&
                      type.layout == Layout::row_major && std::ranges::all_of(sum.inputs, is_dense);
    if (!fits) return nullptr;
    auto adding = std::make_shared<Normalize>(*norm.as<Normalize>());
    adding->result = program.values[norm.outputs[0]];
    adding->sum = type;
    return adding;
  };
  const auto is_on_gpu = [](const Step& step) { return step.device.is_gpu(); };
  if (std::ranges::none_of(program.steps, is_on_gpu) ||
      std::ranges::count(registered_kernels(), std::type_index(typeid(AddBatchNorm)), &KernelEntry::op) == 0)
    return;
  for (Step& step : std::exchange(program.steps, {})) {
    if (OpPtr fused = program.steps.empty() ? nullptr : with_sum(program.steps.back(), step)) {
      const Step& sum = program.steps.back();
      step.op = std::move(fused);
      step.inputs[0].value = sum.inputs[0].value;
      step.inputs.push_back(sum.inputs[1]);
      step.outputs.push_back(sum.outputs[0]);
      prepare(program, step);
      program.steps.pop_back();
    }
    program.steps.push_back(std::move(step));
  }
}

bool limit_workspaces(Program& program, size_t bytes) {
  bool has_shrunk = false;
  for (Step& step : program.steps) {
    const size_t before = step.device.is_gpu() && step.kernel != nullptr ? step.kernel->needs().workspace : 0;
    if (before <= bytes || step.op->flops(program.input_types(step)) == 0) continue;
    prepare(program, step, bytes);
    has_shrunk = has_shrunk || step.kernel->needs().workspace < before;
  }
  return has_shrunk;
}

void stabilize_addresses(Program& program) {
  constexpr size_t kMostReaders = 2;
  const Dataflow flow(program);
  const auto is_busy = [&](ValueId value) {
    return program.values[value].device.is_gpu() && flow.readers[value].size() > kMostReaders;
  };
  const auto copy_of = [&](const ValueRef& ref) {
    return copy_step(program, ref, program.type_of(ref).layout,
                     program.steps[flow.readers[ref.value][0]].where);
  };
  std::vector<Step> first;
  for (const External& external : program.externals) {
    if (external.kind == External::Kind::captured || external.written.has_value() || !is_busy(external.value))
      continue;
    // A few slices of a large argument, such as a batch of a data set, are not worth a copy of all of it.
    std::int64_t elements_read = 0;
    for (const size_t reader : flow.readers[external.value]) {
      const Step& step = program.steps[reader];
      const Region* region = only_region(*step.op);
      const ValueRef& input = *std::ranges::find(step.inputs, external.value, &ValueRef::value);
      elements_read += (region != nullptr ? region->shape : input.shape).size();
    }
    if (elements_read < program.values[external.value].shape.size()) continue;
    const ValueId copy = first.emplace_back(copy_of(program.whole(external.value))).outputs[0];
    for (const size_t reader : flow.readers[external.value]) {
      for (ValueRef& input : program.steps[reader].inputs)
        input.value = input.value == external.value ? copy : input.value;
    }
  }
  for (ValueRef& result : program.results) {
    // Even one reader of a loss would split a CUDA graph in two, and copying the loss costs almost nothing.
    const TensorType& type = program.values[result.value];
    const bool is_read_scalar =
        type.device.is_gpu() && type.shape.size() == 1 && !flow.readers[result.value].empty();
    if (flow.producer[result.value] != kNoStep && (is_read_scalar || is_busy(result.value)))
      result.value = program.steps.emplace_back(copy_of(result)).outputs[0];
  }
  program.steps.insert(program.steps.begin(), first.begin(), first.end());
}

}  // namespace sluice::detail
