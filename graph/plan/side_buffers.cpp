// Background steps stay out of the arenas, because the foreground steps would have to wait for them before
// reusing their memory.
#include <algorithm>

#include <tuple>
#include <utility>
#include "graph/plan/plan.h"
#include "memory/exact.h"
#include "ops/comm/flat.h"

namespace sluice::detail {
namespace {

class SidePlacement {
 public:
  SidePlacement(Plan& plan, const Dataflow& flow) : plan_(plan), program_(plan.program), flow_(flow) {}

  void run() {
    for (std::size_t index = 0; index < program_.steps.size(); ++index) {
      if (program_.steps[index].as<PackFlat>() != nullptr) place_packed(index);
    }
    for (std::size_t index = 0; index < program_.steps.size(); ++index) {
      if (program_.steps[index].background) place_operands(index);
    }
    for (const Step& step : program_.steps) {
      if (!step.device.is_gpu()) continue;
      for (const ValueRef& input : step.inputs) pin(input.value, step.device);
      for (const ValueId output : step.outputs) pin(output, step.device);
    }
    if (!allocates_exactly()) reuse_buffers();
  }

 private:
  [[nodiscard]] bool is_placed(ValueId value) const { return plan_.values[value].base != Address::kUnplaced; }
  [[nodiscard]] bool is_in_side_buffer(ValueId value) const {
    return is_placed(value) && plan_.values[value].base >= plan_.first_side_buffer();
  }
  /// Returns whether the step is the last to read the value, and reads it once.
  [[nodiscard]] bool ends_at(ValueId value, std::size_t index) const {
    const std::span readers = flow_.readers[value];
    return readers.back() == index && std::ranges::count(readers, index) == 1;
  }

  Address new_buffer(Device device, std::size_t bytes) {
    plan_.side_buffers.push_back({.device = device, .user = device, .bytes = bytes});
    plan_.memory.arena += bytes;
    plan_.memory.peak_live += bytes;
    plan_.memory.unshared += bytes;
    return {.base = plan_.first_arena() - 1};
  }

  void place(ValueId value) {
    if (!is_placed(value))
      plan_.values[value] = new_buffer(program_.values[value].device, program_.values[value].bytes());
  }

  void place_inside(ValueId flat, const std::vector<ValueId>& arrays, const std::vector<bool>& allowed) {
    if (allocates_exactly()) return;
    std::vector<TensorType> types;
    for (const ValueId value : arrays) types.push_back(program_.values[value]);
    const std::vector<Range> ranges = flat_ranges(types);
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (!allowed[i] || is_placed(arrays[i])) continue;
      plan_.values[arrays[i]] = plan_.values[flat];
      plan_.values[arrays[i]].offset += ranges[i].begin * sizeof(float);
    }
  }

  void place_packed(std::size_t index) {
    const Step& step = program_.steps[index];
    place(step.outputs[0]);
    std::vector<ValueId> arrays;
    std::vector<bool> allowed;
    for (const ValueRef& input : step.inputs) {
      arrays.push_back(input.value);
      allowed.push_back(ends_at(input.value, index));
    }
    if (!is_in_side_buffer(step.outputs[0])) return;
    place_inside(step.outputs[0], arrays, allowed);
    for (const ValueId value : arrays) place_replaced(value);
  }

  /// If a background step can compute a packed value in place, what it replaces lies there too.
  void place_replaced(ValueId value) {
    const std::size_t index = flow_.producer[value];
    if (!is_in_side_buffer(value) || index == kNoStep) return;
    const Step& step = program_.steps[index];
    if (!step.background || step.outputs[0] != value || !contains(step.op->in_place(0), 0)) return;
    const ValueRef& old = step.inputs[0];
    if (!is_placed(old.value) && ends_at(old.value, index) && old.view == nullptr &&
        program_.values[old.value] == program_.values[value]) {
      plan_.values[old.value] = plan_.values[value];
    }
  }

  void place_operands(std::size_t index) {
    const Step& step = program_.steps[index];
    for (const ValueRef& input : step.inputs) place(input.value);
    const auto is_free = [&](ValueId value) { return is_in_side_buffer(value) && ends_at(value, index); };
    if (step.as<UnpackFlat>() != nullptr && is_free(step.inputs[0].value)) {
      place_inside(step.inputs[0].value, step.outputs, std::vector(step.outputs.size(), true));
    }
    Slots taken = 0;
    for (std::size_t output = 0; output < step.outputs.size(); ++output) {
      const ValueId value = step.outputs[output];
      for (std::size_t i = 0; i < step.inputs.size() && !is_placed(value); ++i) {
        const ValueRef& input = step.inputs[i];
        if (contains(step.op->in_place(output) & ~taken, i) && is_free(input.value) &&
            program_.type_of(input) == program_.values[value]) {
          plan_.values[value] = plan_.values[input.value];
          taken |= slot(i);
        }
      }
      place(value);
    }
    if (step.kernel != nullptr && step.kernel->needs().workspace > 0) {
      plan_.workspaces[index] = new_buffer(step.device, step.kernel->needs().workspace);
    }
  }

  void pin(ValueId value, Device gpu) {
    if (!is_in_side_buffer(value)) return;
    BlockSize& buffer = plan_.side_buffers[plan_.values[value].base - plan_.first_side_buffer()];
    if (!buffer.user.is_gpu()) buffer.user = gpu;
  }

  /// Counts the transfers that precede a buffer's first step, and those up to its last.
  struct Lifetime {
    std::size_t buffer;
    std::size_t first;
    std::size_t last;
  };

  /// Returns the lifetimes in the order in which they begin.
  [[nodiscard]] std::vector<Lifetime> lifetimes() const {
    std::vector<Lifetime> all;
    std::vector<std::size_t> places(plan_.side_buffers.size(), kNoStep);
    std::size_t transfers = 0;
    for (std::size_t index = 0; index < program_.steps.size(); ++index) {
      const Step& step = program_.steps[index];
      const std::size_t before =
          std::exchange(transfers, transfers + (step.op->traits().communicates ? 1 : 0));
      const auto use = [&](const Address& address) {
        if (address.base == Address::kUnplaced || address.base < plan_.first_side_buffer()) return;
        const std::size_t buffer = address.base - plan_.first_side_buffer();
        if (places[buffer] == kNoStep) {
          places[buffer] = all.size();
          all.push_back({buffer, before, transfers});
        }
        all[places[buffer]].last = transfers;
      };
      for (const ValueRef& input : step.inputs) use(plan_.values[input.value]);
      for (const ValueId output : step.outputs) use(plan_.values[output]);
      use(plan_.workspaces[index]);
    }
    return all;
  }

  /// A buffer's next user waits for its last, so a buffer is reused only if a whole transfer lies between
  /// them. The buckets of a sharded optimiser then take turns in a few buffers.
  void reuse_buffers() {
    constexpr std::size_t kSmallest = 4096;
    constexpr double kMostUnlike = 4;
    const std::vector<Lifetime> all = lifetimes();
    std::vector<BlockSize> merged;
    std::vector<std::size_t> ends;
    std::vector<std::size_t> large;
    std::vector<std::size_t> new_index(plan_.side_buffers.size());
    std::size_t saved = 0;
    for (const auto& [buffer, first, last] : all) {
      const BlockSize wanted = plan_.side_buffers[buffer];
      std::size_t best = merged.size();
      double least = kMostUnlike;
      for (const std::size_t other :
           wanted.bytes >= kSmallest ? std::span(large) : std::span<std::size_t>()) {
        const auto [smaller, larger] = std::minmax(wanted.bytes, merged[other].bytes);
        const double ratio = static_cast<double>(larger) / static_cast<double>(smaller);
        if (ends[other] < first && ratio < least && merged[other].device == wanted.device &&
            merged[other].user == wanted.user)
          std::tie(best, least) = std::pair(other, ratio);
      }
      if (best == merged.size()) {
        if (wanted.bytes >= kSmallest) large.push_back(best);
        merged.push_back(wanted);
        ends.emplace_back();
      } else {
        saved += std::min(merged[best].bytes, wanted.bytes);
        merged[best].bytes = std::max(merged[best].bytes, wanted.bytes);
      }
      ends[best] = last;
      new_index[buffer] = best;
    }
    for (std::vector<Address>* addresses : {&plan_.values, &plan_.workspaces}) {
      for (Address& address : *addresses) {
        if (address.base != Address::kUnplaced && address.base >= plan_.first_side_buffer())
          address.base = plan_.first_side_buffer() + new_index[address.base - plan_.first_side_buffer()];
      }
    }
    plan_.side_buffers = std::move(merged);
    plan_.memory.arena -= saved;
    plan_.memory.peak_live -= saved;
  }

  Plan& plan_;
  const Program& program_;
  const Dataflow& flow_;
};

}  // namespace

void place_side_buffers(Plan& plan, const Dataflow& flow) { SidePlacement(plan, flow).run(); }

}  // namespace sluice::detail
