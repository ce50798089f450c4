#include "graph/plan/plan.h"

#include <algorithm>
#include <map>
#include <set>

#include <tuple>
#include "graph/passes/passes.h"
#include "memory/exact.h"
#include "memory/planner.h"

namespace sluice::detail {
namespace {

using std::size_t;

template <typename T>
void sort_unique(std::vector<T>& items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

class Placement {
 public:
  Placement(Plan& plan, bool merge_nodes, size_t allowance)
      : plan_(plan), allowance_(allowance), steps_(plan.program.steps), flow_(plan.program) {
    place_outside_values();
    place_side_buffers(plan, flow_);
    form_segments(plan, flow_, merge_nodes);
    order_steps(merge_nodes);
    find_shared_launches();
    std::vector<Device> devices;
    for (const TensorType& type : plan.program.values) {
      if (std::ranges::find(devices, type.device) == devices.end()) devices.push_back(type.device);
    }
    for (const Device device : devices) place_arena(device);
    for (Segment& segment : plan.segments) {
      sort_unique(segment.after);
      list_uses(segment);
    }
  }

 private:
  void place_outside_values() {
    const Program& program = plan_.program;
    plan_.values.resize(program.values.size());
    plan_.workspaces.resize(steps_.size());
    for (size_t i = 0; i < program.externals.size(); ++i) {
      const External& external = program.externals[i];
      plan_.values[external.value].base = i;
      for (const ValueId value : values_written_in_place(program, flow_, external))
        plan_.values[value].base = i;
    }
    for (size_t i = 0; i < program.results.size(); ++i)
      plan_.values[program.results[i].value].base = plan_.first_result() + i;
  }

  void order_steps(bool merge_nodes) {
    place_in_order_.resize(steps_.size());
    // Steps on the same stream stay in order, but for their lanes, so they share memory as one node would.
    std::map<std::tuple<Device::Kind, int, StreamRole>, LaneEnds> streams;
    for (size_t number = 0; number < plan_.segments.size(); ++number) {
      const Segment& segment = plan_.segments[number];
      segment_of_.resize(segment.end, number);
      LaneEnds own;
      LaneEnds& ends = merge_nodes && !segment.background
                           ? streams[{segment.device.kind, segment.device.index, segment.role}]
                           : own;
      for (size_t index = segment.begin; index < segment.end; ++index) {
        order_step(segment, index);
        follow_lanes(ends, index);
      }
    }
  }

  /// Holds the latest step of each lane, or `kNoStep`.
  using LaneEnds = std::vector<size_t>;

  /// Lane 0 follows all the lanes, and each other lane starts from it.
  void follow_lanes(LaneEnds& ends, size_t index) {
    const auto lane = static_cast<size_t>(steps_[index].lane);
    ends.resize(std::max(ends.size(), lane + 1), kNoStep);
    for (size_t other = 0; other < ends.size(); ++other) {
      const bool precedes = lane == 0 || other == lane || (other == 0 && ends[lane] == kNoStep);
      if (precedes && ends[other] != kNoStep) follow(ends[other], index);
    }
    if (lane == 0) ends.resize(1);
    ends[lane] = index;
  }

  void order_step(const Segment& segment, size_t index) {
    constexpr size_t kSideStreamSlack = 4;
    if (!segment.background) {
      place_in_order_[index] = foreground_.size();
      foreground_.push_back(index);
      order_.push_back(
          {.slack = segment.role != StreamRole::compute || runs_on_branch_stream(segment, steps_[index])
                        ? kSideStreamSlack
                        : 0});
    }
    for (const ValueRef& input : steps_[index].inputs) {
      const size_t producer = flow_.producer[input.value];
      if (producer != kNoStep && (producer < segment.begin || steps_[producer].lane != steps_[index].lane))
        follow(producer, index);
    }
  }

  void follow(size_t first, size_t second) {
    put_before(first, second);
    if (steps_[first].background || steps_[second].background) return;
    order_[place_in_order_[second]].after.push_back(place_in_order_[first]);
  }

  void put_before(size_t first, size_t second) {
    if (segment_of_[first] != segment_of_[second])
      plan_.segments[segment_of_[second]].after.push_back(segment_of_[first]);
  }

  void find_shared_launches() {
    last_of_launch_.resize(steps_.size());
    for (size_t index = steps_.size(); index-- > 0;) {
      const bool shares = index + 1 < steps_.size() && segment_of_[index] == segment_of_[index + 1] &&
                          can_share_launch(steps_[index], steps_[index + 1]);
      last_of_launch_[index] = shares ? last_of_launch_[index + 1] : index;
    }
  }

  /// A small operand lives to the end of a shared launch, since reusing its memory would split the launch.
  /// So does any operand of a kernel with a workspace, where a split would cost two launches.
  [[nodiscard]] std::vector<size_t> readers_of(ValueId value) const {
    constexpr size_t kSmall = size_t{1} << 20U;
    std::vector<size_t> readers(flow_.readers[value].begin(), flow_.readers[value].end());
    for (const size_t reader : flow_.readers[value]) {
      if (plan_.program.values[value].bytes() <= kSmall ||
          (last_of_launch_[reader] > reader && steps_[reader].kernel->needs().workspace > 0))
        readers.push_back(last_of_launch_[reader]);
    }
    return readers;
  }

  /// Returns the buffers, among those in `buffer_of`, that an output could overwrite in place.
  [[nodiscard]] std::vector<size_t> replaceable(const Step& step, size_t output,
                                                const std::map<ValueId, size_t>& buffer_of) const {
    const Program& program = plan_.program;
    const Slots allowed = step.op->in_place(output);
    std::vector<size_t> buffers;
    for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
      if (!contains(allowed, slot)) continue;
      const ValueRef& input = step.inputs[slot];
      const auto buffer = buffer_of.find(input.value);
      // Overwriting what another lane reads would make this one wait for it.
      const auto is_beside = [&](size_t reader) {
        return steps_[reader].lane != 0 && steps_[reader].lane != step.lane;
      };
      bool fits = buffer != buffer_of.end() && (step.lane == 0 || step.op->traits().updates_part ||
                                                std::ranges::none_of(flow_.readers[input.value], is_beside));
      for (size_t i = 0; i < step.inputs.size() && fits; ++i) {  // an input may repeat
        fits = step.inputs[i].value != input.value ||
               (contains(allowed, i) && step.inputs[i].view == nullptr &&
                program.type_of(step.inputs[i]) == program.values[step.outputs[output]]);
      }
      if (fits) buffers.push_back(buffer->second);
    }
    return buffers;
  }

  void place_arena(Device device) {
    std::vector<PlanBuffer> buffers;
    std::vector<Address*> addresses;
    std::map<ValueId, size_t> buffer_of;
    Device user = device;
    for (const size_t index : foreground_) {
      const Step& step = steps_[index];
      for (size_t output = 0; output < step.outputs.size(); ++output) {
        const ValueId value = step.outputs[output];
        const TensorType& type = plan_.program.values[value];
        if (plan_.values[value].base != Address::kUnplaced || type.device != device) continue;
        PlanBuffer buffer{.bytes = type.bytes(),
                          .uses = readers_of(value),
                          .may_replace = replaceable(step, output, buffer_of)};
        buffer.uses.push_back(index);
        sort_unique(buffer.uses);
        for (size_t& use : buffer.uses) {
          if (!user.is_gpu() && steps_[use].device.is_gpu()) user = steps_[use].device;
          use = place_in_order_[use];
        }
        buffer_of[value] = buffers.size();
        buffers.push_back(std::move(buffer));
        addresses.push_back(&plan_.values[value]);
      }
      if (step.device == device && step.kernel != nullptr && step.kernel->needs().workspace > 0) {
        buffers.push_back({.bytes = step.kernel->needs().workspace, .uses = {place_in_order_[index]}});
        if (last_of_launch_[index] > index)
          buffers.back().uses.push_back(place_in_order_[last_of_launch_[index]]);
        addresses.push_back(&plan_.workspaces[index]);
      }
    }
    if (buffers.empty()) return;

    const ArenaPlan arena = plan_arena(order_, buffers, user.is_gpu() ? 256 : 64, allowance_);
    // Exact allocations change only the addresses, so a memory checker sees the usual steps in the usual
    // order.
    const bool exact = allocates_exactly();
    for (size_t i = 0; i < buffers.size(); ++i) {
      *addresses[i] = {.base = plan_.first_arena() + plan_.arenas.size(),
                       .offset = exact ? 0 : arena.offsets[i]};
      if (exact) plan_.arenas.push_back({.device = device, .user = user, .bytes = buffers[i].bytes});
    }
    if (!exact) plan_.arenas.push_back({.device = device, .user = user, .bytes = arena.sizes.arena});
    for (const PlanEdge& edge : arena.edges) put_before(foreground_[edge.before], foreground_[edge.after]);
    plan_.memory.arena += arena.sizes.arena;
    plan_.memory.peak_live += arena.sizes.peak_live;
    plan_.memory.unshared += arena.sizes.unshared;
  }

  /// Lists the segment's accesses. Reading back its own write does not turn that write into an update.
  void list_uses(Segment& segment) {
    std::map<size_t, Access> accesses;
    for (size_t index = segment.begin; index < segment.end; ++index) {
      for (const ValueRef& input : steps_[index].inputs)
        accesses.try_emplace(plan_.values[input.value].base, Access::read);
      for (const ValueId output : steps_[index].outputs) {
        const size_t base = plan_.values[output].base;
        const bool was_read =
            base < plan_.first_result() && !flow_.readers[plan_.program.externals[base].value].empty();
        accesses[base] = was_read || begun_.contains(base) ? Access::update : Access::write;
      }
      accesses[plan_.workspaces[index].base] = Access::write;
    }
    for (const auto& [base, access] : accesses) {
      if (base >= plan_.first_arena()) continue;
      segment.uses.push_back({.base = base, .access = access});
      if (base >= plan_.first_side_buffer()) begun_.insert(base);
    }
  }

  Plan& plan_;
  size_t allowance_;
  const std::vector<Step>& steps_;
  Dataflow flow_;
  std::vector<size_t> segment_of_;
  /// Holds, for each step, the last later step that could share its launch, or else the step itself.
  std::vector<size_t> last_of_launch_;
  /// The planner sees only foreground steps. These map its positions to step indices and back.
  std::vector<size_t> foreground_;
  std::vector<size_t> place_in_order_;
  std::vector<PlanStep> order_;
  /// Holds the side buffers that the segments so far have written.
  std::set<size_t> begun_;
};

}  // namespace

Plan place_in_memory(Program program, bool merge_nodes, size_t allowance) {
  Plan plan;
  plan.program = std::move(program);
  const Placement placement(plan, merge_nodes, allowance);
  return plan;
}

}  // namespace sluice::detail
