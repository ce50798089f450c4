// A group is open until a step outside it reads one of its values. Open groups can sink to any later step, so
// merging two of them never makes a cycle.
#include <algorithm>

#include <bit>
#include <numeric>
#include <utility>
#include "graph/passes/fusion/fusion.h"
#include "ops/expression/fused.h"

namespace sluice::detail {
namespace {

using std::size_t;

/// Returns the shape with the fewest axes of which both shapes are mergers, if there is one.
std::optional<Shape> common_refinement(const Shape& a, const Shape& b) {
  std::vector<std::int64_t> cuts;
  for (const Shape& shape : {a, b}) {
    std::int64_t product = 1;
    for (const std::int64_t size : shape) cuts.push_back(product *= size);
  }
  std::ranges::sort(cuts);
  Shape refined;
  for (std::int64_t before = 1; const std::int64_t cut : cuts) {
    if (cut == before) continue;
    if (cut % before != 0 || refined.rank() == Shape::kMaxRank) return std::nullopt;
    refined.push_back(cut / std::exchange(before, cut));
  }
  return refined;
}

class Grouping {
 public:
  Grouping(const Program& program, const Dataflow& flow, const Fusables& fusables, bool any_size)
      : program_(program),
        flow_(flow),
        fusables_(fusables),
        any_size_(any_size),
        overwrites_(program.steps.size()) {
    for (const External& external : program.externals) {
      const size_t writer = external.written ? flow.producer[external.written->value] : kNoStep;
      if (writer != kNoStep) overwrites_[writer].push_back(external.value);
    }
  }

  std::vector<FusionGroup> run() {
    for (size_t index = 0; index < program_.steps.size(); ++index) {
      const Step& step = program_.steps[index];
      gates_.push_back(fusables_.steps[index] ? gate_of(step) : index + 1);
      if (fusables_.steps[index]) {
        add(index);
      } else {
        ++distance_;
        if (!open_.empty() && step.op->traits().updates_part)
          overwrites_[index].push_back(step.inputs[std::countr_zero(step.op->in_place(0))].value);
        close_if(
            [&](const Open& open) { return feeds(open.group, step) || distance_ - open.since > kFarthest; });
      }
      // Reading a value after it has been overwritten would cost a copy of it.
      for (const ValueId old : overwrites_[index])
        close_if([&](const Open& open) { return reads(open.group, old); });
    }
    close_if([](const Open& /*open*/) { return true; });
    if (!any_size_) merge_siblings();
    return std::move(closed_);
  }

 private:
  /// A group that sinks keeps its inputs alive, so it passes at most this many other steps at a time.
  static constexpr size_t kFarthest = 16;
  static constexpr size_t kMostOpen = 16;

  struct Open {
    FusionGroup group;
    size_t since;
  };

  template <typename Closes>
  void close_if(Closes closes) {
    std::erase_if(open_, [&](Open& open) {
      if (!closes(open)) return false;
      closed_.push_back(std::move(open.group));
      return true;
    });
  }

  [[nodiscard]] bool makes(const FusionGroup& group, ValueId value) const {
    return std::ranges::binary_search(group.members, flow_.producer[value]);
  }

  [[nodiscard]] bool feeds(const FusionGroup& group, const Step& step) const {
    return std::ranges::any_of(step.inputs, [&](const ValueRef& input) { return makes(group, input.value); });
  }

  [[nodiscard]] bool reads(const FusionGroup& group, ValueId value) const {
    return std::ranges::any_of(group.members, [&](size_t member) {
      return std::ranges::count(program_.steps[member].inputs, value, &ValueRef::value) > 0;
    });
  }

  [[nodiscard]] size_t gate_of(const Step& step) const {
    size_t gate = 0;
    for (const ValueRef& input : step.inputs) {
      if (const size_t producer = flow_.producer[input.value]; producer != kNoStep)
        gate = std::max(gate, gates_[producer]);
    }
    return gate;
  }

  [[nodiscard]] size_t gate_of(const FusionGroup& group) const {
    return gates_[std::ranges::max(group.members, {}, [&](size_t member) { return gates_[member]; })];
  }

  void add(size_t index) {
    const Step& step = program_.steps[index];
    const Fusable& own = *fusables_.steps[index];
    FusionGroup merged{.members = {index}, .domain = own.domain, .kept = own.kept, .place = index};
    close_if([&](const Open& open) {
      return feeds(open.group, step) &&
             (open.group.domain.size() != own.domain.size() || reads_sum_of(step, open.group));
    });
    std::erase_if(open_, [&](Open& open) {
      if (!feeds(open.group, step)) return false;
      if (!try_merging(merged, open.group)) closed_.push_back(std::move(open.group));
      return true;
    });
    open_.push_back({std::move(merged), distance_});
    if (open_.size() > kMostOpen) close_if([&](const Open& open) { return &open == open_.data(); });
  }

  [[nodiscard]] bool reads_sum_of(const Step& step, const FusionGroup& group) const {
    return std::ranges::any_of(step.inputs, [&](const ValueRef& input) {
      return makes(group, input.value) && fusables_.steps[flow_.producer[input.value]]->kept;
    });
  }

  /// Joins groups that read the same array. That comes last, since it saves a read where joining a producer
  /// also saves a write.
  void merge_siblings() {
    std::ranges::sort(closed_, {}, &FusionGroup::place);
    places_.resize(program_.steps.size());
    std::iota(places_.begin(), places_.end(), 0);
    const auto settle = [&](const FusionGroup& group) {
      for (const size_t member : group.members) places_[member] = group.place;
    };
    std::ranges::for_each(closed_, settle);
    for (auto later = closed_.begin(); later != closed_.end(); ++later) {
      for (auto earlier = later; earlier != closed_.begin() && later - earlier < std::ptrdiff_t{kMostOpen};) {
        --earlier;
        if (earlier->members.empty() || !are_siblings(*earlier, *later)) continue;
        const bool is_before = earlier->place < later->place;
        const std::optional<size_t> place =
            is_before ? meeting_place(*earlier, *later) : meeting_place(*later, *earlier);
        if (!place || !try_merging(*later, *earlier)) continue;
        earlier->members.clear();
        later->place = *place;
        settle(*later);
      }
    }
    std::erase_if(closed_, [](const FusionGroup& group) { return group.members.empty(); });
    std::ranges::sort(closed_, {}, &FusionGroup::place);
  }

  /// Siblings that wait for different steps would tie two branches together.
  [[nodiscard]] bool are_siblings(const FusionGroup& a, const FusionGroup& b) const {
    const auto is_shared = [&](const ValueRef& input) {
      return input.shape.size() == a.domain.size() && !fusables_.numbers[input.value] &&
             reads(a, input.value);
    };
    return a.domain.size() == b.domain.size() && gate_of(a) == gate_of(b) &&
           std::ranges::any_of(b.members, [&](size_t member) {
             return std::ranges::any_of(program_.steps[member].inputs, is_shared);
           });
  }

  /// The earlier group sinks if nothing needs it meanwhile. Otherwise the later one rises, if it writes only
  /// sums.
  [[nodiscard]] std::optional<size_t> meeting_place(const FusionGroup& earlier,
                                                    const FusionGroup& later) const {
    const auto all_steps = [&](const FusionGroup& group, auto holds) {
      return std::ranges::all_of(group.members,
                                 [&](size_t member) { return holds(program_.steps[member], member); });
    };
    const auto can_sink = [&](const Step& step, size_t /*index*/) {
      const auto can_wait = [&](size_t reader) {
        return places_[reader] == earlier.place || places_[reader] > later.place;
      };
      return std::ranges::all_of(
          step.outputs, [&](ValueId output) { return std::ranges::all_of(flow_.readers[output], can_wait); });
    };
    const auto can_rise = [&](const Step& step, size_t index) {
      const auto is_ready = [&](const ValueRef& input) {
        const size_t producer = flow_.producer[input.value];
        return producer == kNoStep || places_[producer] == later.place || places_[producer] < earlier.place;
      };
      const auto stays_inside = [&](ValueId output) {
        return !flow_.escapes[output] && std::ranges::all_of(flow_.readers[output], [&](size_t reader) {
          return places_[reader] == later.place;
        });
      };
      return std::ranges::all_of(step.inputs, is_ready) &&
             (fusables_.steps[index]->kept || std::ranges::all_of(step.outputs, stays_inside));
    };
    if (later.place - earlier.place > 4 * kFarthest) return std::nullopt;
    const auto is_needed = [&](const std::vector<ValueId>& values) {
      return std::ranges::any_of(values, [&](ValueId old) { return reads(earlier, old); });
    };
    if (std::ranges::none_of(std::span(overwrites_).subspan(earlier.place, later.place - earlier.place),
                             is_needed) &&
        all_steps(earlier, can_sink))
      return later.place;
    return all_steps(later, can_rise) ? std::optional(earlier.place) : std::nullopt;
  }

  bool try_merging(FusionGroup& into, const FusionGroup& other) const {
    const Step& first = program_.steps[other.members[0]];
    const Step& last = program_.steps[into.members.back()];
    const Device device = program_.values[last.outputs[0]].device;
    if (!first.runs_with(last) || program_.values[first.outputs[0]].device != device) return false;
    FusionGroup both{.members = {}, .domain = other.domain, .place = into.place};
    std::ranges::merge(into.members, other.members, std::back_inserter(both.members));
    if (!any_size_ && !fits_a_kernel(both, device)) return false;
    const auto takes = [&](const std::optional<Shape>& domain) {
      both.domain = domain.value_or(Shape());
      both.kept.reset();
      return domain && can_reshape(into, both) && can_reshape(other, both);
    };
    const bool is_finer = into.domain.rank() > other.domain.rank();
    if (!takes(is_finer ? into.domain : other.domain) && !takes(is_finer ? other.domain : into.domain) &&
        !takes(common_refinement(into.domain, other.domain)))
      return false;
    into = std::move(both);
    return true;
  }

  /// Returns whether the part can run over the domain of `whole`, to which it adds its reduced axes.
  bool can_reshape(const FusionGroup& part, FusionGroup& whole) const {
    if (part.kept) {
      const std::optional<Shape> kept = reshaped_operand(*part.kept, part.domain, whole.domain);
      if (!kept || (whole.kept && whole.kept != kept)) return false;
      whole.kept = kept;
    }
    return part.domain == whole.domain || std::ranges::all_of(part.members, [&](size_t member) {
             const Fusable& own = *fusables_.steps[member];
             const auto can = [&](const Shape& shape) {
               return reshaped_operand(shape, own.domain, whole.domain).has_value();
             };
             return std::ranges::all_of(program_.steps[member].inputs, can, &ValueRef::shape);
           });
  }

  [[nodiscard]] bool fits_a_kernel(const FusionGroup& group, Device device) const {
    std::vector<const ValueRef*> inputs;
    int terms = 0;
    int results = 0;
    int sums = 0;
    const auto is_outside = [&](size_t reader) { return !std::ranges::binary_search(group.members, reader); };
    for (const size_t member : group.members) {
      const Step& step = program_.steps[member];
      terms += terms_of(program_, step);
      sums += fusables_.steps[member]->kept ? 1 : 0;
      for (const ValueId output : step.outputs)
        results += flow_.escapes[output] || std::ranges::any_of(flow_.readers[output], is_outside) ? 1 : 0;
      for (const ValueRef& input : step.inputs) {
        // One value is one input if it is read whole, but may be broadcast in several ways.
        const auto is_same = [&](const ValueRef* other) {
          return other->value == input.value && input.shape.size() == group.domain.size();
        };
        if (!makes(group, input.value) && !fusables_.numbers[input.value] &&
            std::ranges::none_of(inputs, is_same))
          inputs.push_back(&input);
      }
    }
    // All the inputs are live at once, so many large ones would raise the smallest memory budget that can be
    // met.
    constexpr int kMostWholeInputs = 7;
    const auto is_whole = [&](const ValueRef* input) { return input->shape.size() == group.domain.size(); };
    return std::ranges::count_if(inputs, is_whole) <= kMostWholeInputs &&
           terms + std::ssize(inputs) <= kMostTerms && std::ssize(inputs) <= kMostFusedInputs &&
           results <= kMostFusedResults && (sums <= kMostFusedSums || !device.is_gpu());
  }

  const Program& program_;
  const Dataflow& flow_;
  const Fusables& fusables_;
  bool any_size_;
  /// Lists, for each step, the values whose memory it is meant to write.
  std::vector<std::vector<ValueId>> overwrites_;
  /// Holds, for each step, one more than the index of the last unfusable step that it is or depends on, or
  /// else 0.
  std::vector<size_t> gates_;
  /// Holds, for each step, the index at which it will run.
  std::vector<size_t> places_;
  /// Counts the steps so far that are not fusable.
  size_t distance_ = 0;
  std::vector<Open> open_;
  std::vector<FusionGroup> closed_;
};

}  // namespace

std::optional<Shape> reshaped_operand(const Shape& operand, const Shape& from, const Shape& to) {
  if (from == to) return operand;
  if (operand.size() == to.size()) return to;
  const std::optional<Region> region = Region::broadcast(operand, from).reshaped(to);
  if (!region) return std::nullopt;
  Shape shape = to;
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (region->strides[axis] == 0) shape[axis] = 1;
  }
  return shape;
}

int terms_of(const Program& program, const Step& step) {
  // Each operand may be a number, and may be rounded and widened. The result may be rounded.
  const auto is_narrow = [&](ValueId value) { return program.values[value].dtype != DType::float32; };
  int terms = step.as<Fused>() != nullptr ? static_cast<int>(step.as<Fused>()->expression().terms.size()) : 2;
  for (const ValueRef& input : step.inputs) terms += is_narrow(input.value) ? 2 : 1;
  return terms + static_cast<int>(std::ranges::count_if(step.outputs, is_narrow));
}

std::vector<FusionGroup> form_groups(const Program& program, const Dataflow& flow, const Fusables& fusables,
                                     bool any_size) {
  return Grouping(program, flow, fusables, any_size).run();
}

}  // namespace sluice::detail
