#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/passes/fusion/fusion.h"
#include "ops/expression/term.h"

namespace sluice::detail {
namespace {

using std::size_t;

class Recomputing {
 public:
  Recomputing(Program& program, const Dataflow& flow, Fusables& fusables,
              const std::vector<FusionGroup>& groups)
      : program_(program),
        flow_(flow),
        fusables_(fusables),
        group_of_(program.steps.size(), kNoStep),
        overwritten_at_(program.values.size(), kNoStep),
        is_repeated_(program.values.size()) {
    for (size_t group = 0; group < groups.size(); ++group) {
      for (const size_t member : groups[group].members) group_of_[member] = group;
    }
    for (const External& external : program.externals) {
      if (external.written) overwritten_at_[external.value] = flow.producer[external.written->value];
    }
    for (const FusionGroup& group : groups) weigh(group);
  }

  bool run() {
    if (std::ranges::count(is_repeated_, true) == 0) return false;
    for (size_t index = 0; index < program_.steps.size(); ++index) {
      Step step = program_.steps[index];
      for (ValueRef& input : step.inputs) {
        if (is_repeated_[input.value] && could_recompute(index, input.value))
          input.value = repeat(input.value, group_of_[index]);
      }
      steps_.push_back(std::move(step));
      described_.push_back(fusables_.steps[index]);
    }
    program_.steps = std::move(steps_);
    fusables_.steps = std::move(described_);
    return true;
  }

 private:
  /// Describes the values of one group that later groups could recompute.
  struct Demand {
    std::vector<ValueId> values;
    std::set<size_t> groups;
    size_t first_reader = kNoStep;
    size_t last_reader = 0;
    size_t bytes = 0;
    size_t traffic = 0;
  };

  [[nodiscard]] bool could_recompute(size_t reader, ValueId value) const {
    const size_t producer = flow_.producer[value];
    return group_of_[reader] != kNoStep && group_of_[reader] != group_of_[producer] &&
           fusables_.steps[reader]->domain.size() == program_.values[value].shape.size() &&
           program_.steps[reader].runs_with(program_.steps[producer]);
  }

  /// Returns whether the value is in memory at that step for some other reader.
  [[nodiscard]] bool is_stored_at(ValueId value, size_t step) const {
    return flow_.escapes[value] || std::ranges::any_of(flow_.readers[value], [&](size_t reader) {
             return reader >= step && group_of_[reader] != group_of_[flow_.producer[value]] &&
                    !could_recompute(reader, value);
           });
  }

  [[nodiscard]] Demand demand_on(const FusionGroup& group) const {
    Demand demand;
    for (const size_t member : group.members) {
      for (const ValueId value : program_.steps[member].outputs) {
        const std::span readers = flow_.readers[value];
        const auto first =
            std::ranges::find_if(readers, [&](size_t reader) { return could_recompute(reader, value); });
        if (first == readers.end() || fusables_.steps[member]->kept || is_stored_at(value, *first)) continue;
        demand.values.push_back(value);
        for (const size_t reader : std::span(first, readers.end())) demand.groups.insert(group_of_[reader]);
        demand.first_reader = std::min(demand.first_reader, *first);
        demand.last_reader = std::max(demand.last_reader, readers.back());
        demand.bytes += program_.values[value].bytes();
        demand.traffic += program_.values[value].bytes() * (is_stored_at(value, 0) ? 1 : 2);
      }
    }
    return demand;
  }

  /// Chooses between saving all the values in demand and saving what they are computed from.
  void weigh(const FusionGroup& group) {
    const Demand demand = demand_on(group);
    if (demand.values.empty()) return;
    std::vector<ValueId> cone = demand.values;
    std::vector<ValueId> leaves;
    int terms = 0;
    for (size_t next = 0; next < cone.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
      const Step& step = program_.steps[flow_.producer[cone[next]]];
      terms += terms_of(program_, step);
      for (const auto& [value, shape, view] : step.inputs) {
        const bool is_inner = std::ranges::binary_search(group.members, flow_.producer[value]) &&
                              !is_stored_at(value, demand.first_reader);
        std::vector<ValueId>& list = is_inner ? cone : leaves;
        if (!fusables_.numbers[value] && std::ranges::count(list, value) == 0) list.push_back(value);
      }
    }
    size_t bytes = 0;
    size_t traffic = 0;
    for (const ValueId leaf : leaves) {
      if (overwritten_at_[leaf] <= demand.last_reader) return;
      const std::span readers = flow_.readers[leaf];
      const bool lasts =
          flow_.producer[leaf] == kNoStep || flow_.escapes[leaf] || readers.back() >= demand.first_reader;
      const bool is_read = std::ranges::any_of(readers, [&](size_t reader) {
        return group_of_[reader] != kNoStep && demand.groups.contains(group_of_[reader]);
      });
      bytes += lasts ? 0 : program_.values[leaf].bytes();
      traffic += is_read ? 0 : program_.values[leaf].bytes();
    }
    // The slack is for operands that are broadcast, such as a bias.
    if (terms > kMostTerms / 3 || bytes > demand.bytes + (demand.bytes / 8) || traffic >= demand.traffic)
      return;
    for (const ValueId value : cone) is_repeated_[value] = true;
  }

  /// Returns the value as a group recomputes it.
  ValueId repeat(ValueId value, size_t group) {  // NOLINT(misc-no-recursion): a cone is small
    if (const auto known = repeats_.find({value, group}); known != repeats_.end()) return known->second;
    const size_t producer = flow_.producer[value];
    Step step = program_.steps[producer];
    for (ValueRef& input : step.inputs) {
      if (is_repeated_[input.value] && group_of_[flow_.producer[input.value]] == group_of_[producer])
        input.value = repeat(input.value, group);
    }
    for (ValueId& output : step.outputs) {
      fusables_.numbers.emplace_back();
      fusables_.is_rounded.push_back(fusables_.is_rounded[output] || is_stored_at(output, 0));
      const ValueId fresh = program_.add_value(TensorType(program_.values[output]));
      repeats_[{std::exchange(output, fresh), group}] = fresh;
    }
    steps_.push_back(std::move(step));
    described_.push_back(fusables_.steps[producer]);
    return repeats_.at({value, group});
  }

  Program& program_;
  const Dataflow& flow_;
  Fusables& fusables_;
  std::vector<size_t> group_of_;
  std::vector<size_t> overwritten_at_;
  std::vector<bool> is_repeated_;
  std::map<std::pair<ValueId, size_t>, ValueId> repeats_;
  std::vector<Step> steps_;
  std::vector<std::optional<Fusable>> described_;
};

}  // namespace

bool recompute_cheap_values(Program& program, const Dataflow& flow, Fusables& fusables,
                            const std::vector<FusionGroup>& groups) {
  return Recomputing(program, flow, fusables, groups).run();
}

}  // namespace sluice::detail
