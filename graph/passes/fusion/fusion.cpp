#include "graph/passes/fusion/fusion.h"

#include <algorithm>

#include <utility>
#include "ops/core/primitives.h"
#include "ops/creation/fill.h"
#include "ops/matmul/fused_matmul.h"

namespace sluice::detail {
namespace {

using std::size_t;

std::optional<Fusable> describe(const Program& program, const Step& step) {
  const TensorType& result = program.values[step.outputs[0]];
  if (is_elementwise(*step.op))
    return result.bytes() > 0 ? std::optional(Fusable{result.shape}) : std::nullopt;
  if (step.as<Reduce>() == nullptr) return std::nullopt;
  const Reduce& reduce = *step.as<Reduce>();
  const bool is_sum = reduce.reduction == Reduction::sum || reduce.reduction == Reduction::mean;
  const Shape& domain = step.inputs[0].shape;
  if (domain.size() == 0 || (result.device.is_gpu() && !(is_sum && is_floating(result.dtype))))
    return std::nullopt;
  return Fusable{domain, reduced_shape(domain, reduce.axes, true)};
}

/// A kernel reduces one set of axes. So a total first sums the axes of a partial sum that soon follows, in
/// the hope of sharing its pass. A loss and the gradient of a broadcast are such a pair.
void stage_totals(Program& program) {
  constexpr std::int64_t kFewestElements = 1 << 16;
  constexpr size_t kFarthest = 16;
  std::vector<Step>& steps = program.steps;
  const auto is_sum = [](const Step& step) {
    const Reduce* op = step.as<Reduce>();
    return op != nullptr && (op->reduction == Reduction::sum || op->reduction == Reduction::mean);
  };
  for (size_t index = 0; index < steps.size(); ++index) {
    if (!is_sum(steps[index])) continue;
    const TensorType total = program.values[steps[index].outputs[0]];
    const Shape domain = steps[index].inputs[0].shape;
    if (total.shape.size() != 1 || total.dtype != DType::float32 || domain.size() < kFewestElements) continue;
    const auto following =
        std::span(steps).subspan(index + 1).first(std::min(kFarthest, steps.size() - index - 1));
    const auto partial = std::ranges::find_if(following, [&](const Step& step) {
      const std::int64_t sums = program.values[step.outputs[0]].shape.size();
      return is_sum(step) && step.inputs[0].shape == domain && sums > 1 && sums * 64 <= domain.size();
    });
    if (partial == following.end()) continue;
    const Slots axes = partial->as<Reduce>()->axes;
    Step first = steps[index];
    first.op = std::make_shared<Reduce>(first.as<Reduce>()->reduction, axes, true);
    const Shape kept = reduced_shape(domain, axes, true);
    first.outputs = {program.add_value(total.with(kept))};
    steps[index].inputs = {{first.outputs[0], kept}};
    // The second stage waits, so that the first can sink.
    Step second = std::exchange(steps[index], std::move(first));
    size_t place = index + 1;
    while (place < std::min(steps.size(), index + (4 * kFarthest)) &&
           std::ranges::count(steps[place].inputs, second.outputs[0], &ValueRef::value) == 0)
      ++place;
    steps.insert(steps.begin() + static_cast<std::ptrdiff_t>(place), std::move(second));
  }
}

/// Finds the fusable steps, and makes them read the sources of broadcasts.
Fusables find_fusables(Program& program, const std::vector<bool>& constants) {
  const Dataflow flow(program);
  Fusables fusables{.steps = {},
                    .numbers = std::vector<std::optional<double>>(program.values.size()),
                    .is_rounded = flow.escapes};
  fusables.steps.reserve(program.steps.size());
  const auto broadcast_behind = [&](const ValueRef& ref) -> const Step* {
    const Step* step =
        flow.producer[ref.value] == kNoStep ? nullptr : &program.steps[flow.producer[ref.value]];
    return step != nullptr && step->as<Copy>() != nullptr && step->inputs[0].shape.size() < ref.shape.size()
               ? step
               : nullptr;
  };
  for (Step& step : program.steps) {
    if (step.as<Fill>() != nullptr) fusables.numbers[step.outputs[0]] = step.as<Fill>()->value;
    const bool is_folded = !constants.empty() && constants[step.outputs[0]];
    std::optional<Fusable>& own =
        fusables.steps.emplace_back(is_folded ? std::nullopt : describe(program, step));
    if (!own) continue;
    for (ValueRef& input : step.inputs) {
      if (const Step* broadcast = broadcast_behind(input)) {
        const ValueRef& source = broadcast->inputs[0];
        const std::optional<Shape> shape =
            reshaped_operand(source.shape, program.values[input.value].shape, input.shape);
        if (shape) input = {source.value, *shape};
        own->is_rewritten |= shape.has_value();
      }
      if (!fusables.numbers[input.value]) continue;
      input.shape = {};
      own->is_rewritten = true;
    }
    for (const ValueId output : step.outputs) {
      const std::span readers = flow.readers[output];
      if (!readers.empty() && readers.front() != readers.back()) fusables.is_rounded[output] = true;
    }
  }
  return fusables;
}

/// Removes the steps that recomputation has left without readers, which would count as readers themselves.
void drop_unread(Program& program, Fusables& fusables) {
  std::vector<bool> is_read = Dataflow(program).escapes;
  for (size_t index = program.steps.size(); index-- > 0;) {
    Step& step = program.steps[index];
    if (fusables.steps[index] &&
        std::ranges::none_of(step.outputs, [&](ValueId output) { return is_read[output]; })) {
      step.inputs.clear();
      fusables.steps[index].reset();
    }
    for (const ValueRef& input : step.inputs) is_read[input.value] = true;
  }
}

/// Moves the members of each group to its place, so that the order of the steps shows what precedes what.
void gather_members(Program& program, Fusables& fusables, std::vector<FusionGroup>& groups) {
  std::vector<Step> steps;
  std::vector<std::optional<Fusable>> described;
  const auto take = [&](size_t index) {
    steps.push_back(std::move(program.steps[index]));
    described.push_back(fusables.steps[index]);
    return steps.size() - 1;
  };
  auto group = groups.begin();
  for (size_t index = 0; index < program.steps.size(); ++index) {
    if (!fusables.steps[index]) take(index);
    if (group == groups.end() || group->place != index) continue;
    for (size_t& member : group->members) group->place = member = take(member);
    ++group;
  }
  program.steps = std::move(steps);
  fusables.steps = std::move(described);
}

/// Replaces the members of one group by a single step.
class Emission {
 public:
  Emission(Program& program, const Dataflow& flow, const Fusables& fusables, const FusionGroup& group)
      : program_(program), flow_(flow), fusables_(fusables), group_(group), place_(group.place) {}

  void run(bool into_matmul) {
    Step* matmul = into_matmul ? matmul_before() : nullptr;
    if (matmul == nullptr && group_.members.size() == 1 && !fusables_.steps[place_]->is_rewritten) return;
    if (matmul != nullptr) {
      const ValueId product = matmul->outputs[0];
      const ExpressionBuilder::Value value = operand({product, group_.domain}, group_.domain);
      if (is_read_outside(product)) add_result(product, value);
    }
    for (const size_t member : group_.members) add(member);

    Step& step = program_.steps[place_];
    std::vector<size_t> used;
    Expression expression = builder_.finish(&used);
    const bool has_tail = matmul != nullptr && !used.empty() && used[0] == 0;
    const TensorType domain{.shape = group_.domain, .device = program_.values[outputs_[0]].device};
    const auto fused = std::make_shared<Fused>(std::move(expression), domain, reduced_axes());
    step.inputs = has_tail ? matmul->inputs : std::vector<ValueRef>();
    for (const size_t input : std::span(used).subspan(has_tail ? 1 : 0))
      step.inputs.push_back(inputs_[input]);
    step.op = has_tail ? with_tail(*matmul, fused) : fused;
    for (const size_t member : group_.members) program_.steps[member].outputs.clear();
    if (has_tail) matmul->outputs.clear();
    step.outputs = outputs_;
  }

 private:
  [[nodiscard]] bool is_member(size_t index) const {
    return std::ranges::binary_search(group_.members, index);
  }

  [[nodiscard]] bool is_read_outside(ValueId value) const {
    return flow_.escapes[value] ||
           !std::ranges::all_of(flow_.readers[value], [&](size_t reader) { return is_member(reader); });
  }

  /// Returns the latest matmul on the CPU that can sink into the group, if any.
  [[nodiscard]] Step* matmul_before() const {
    constexpr size_t kFarthest = 16;
    if (group_.kept) return nullptr;
    Step* latest = nullptr;
    int results = 1;
    for (const size_t member : group_.members) {
      const Step& step = program_.steps[member];
      results += static_cast<int>(
          std::ranges::count_if(step.outputs, [&](ValueId value) { return is_read_outside(value); }));
      for (const ValueRef& input : step.inputs) {
        const size_t index = flow_.producer[input.value];
        if (index == kNoStep || index + kFarthest < member || input.shape.size() != group_.domain.size())
          continue;
        Step& maker = program_.steps[index];
        const auto can_wait = [&](size_t reader) { return reader > place_ || is_member(reader); };
        if (takes_tail(maker) && maker.runs_with(step) &&
            std::ranges::all_of(flow_.readers[input.value], can_wait))
          latest = std::max(latest, &maker);
      }
    }
    return results <= kMostFusedResults ? latest : nullptr;
  }

  [[nodiscard]] bool takes_tail(const Step& step) const {
    if (step.outputs.empty()) return false;
    if (step.as<FusedMatmul>() != nullptr) return step.as<FusedMatmul>()->tail == nullptr;
    const TensorType& product = program_.values[step.outputs[0]];
    return step.as<Matmul>() != nullptr && !step.as<Matmul>()->batched && !product.device.is_gpu() &&
           !suits_amx(product.dtype, step.op->flops(program_.input_types(step)));
  }

  [[nodiscard]] OpPtr with_tail(const Step& matmul, std::shared_ptr<const Fused> tail) const {
    const auto* packed = matmul.as<FusedMatmul>();
    auto op = packed != nullptr
                  ? std::make_shared<FusedMatmul>(*packed)
                  : std::make_shared<FusedMatmul>(*matmul.as<Matmul>(), program_.input_types(matmul));
    op->tail = std::move(tail);
    return op;
  }

  [[nodiscard]] Slots reduced_axes() const {
    Slots axes = 0;
    for (int axis = 0; group_.kept && axis < group_.domain.rank(); ++axis)
      axes |= (*group_.kept)[axis] != group_.domain[axis] ? slot(axis) : 0;
    return axes;
  }

  ExpressionBuilder::Value operand(const ValueRef& ref, const Shape& domain) {
    const DType dtype = program_.values[ref.value].dtype;
    if (const std::optional<double>& number = fusables_.numbers[ref.value])
      return builder_.number(*number, dtype);
    const auto made = std::ranges::find(made_, ref.value, &Made::first);
    if (made != made_.end()) return made->second;
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the group was formed on that condition
    const Shape shape = ref.shape.size() == domain.size()
                            ? group_.domain
                            : *reshaped_operand(ref.shape, domain, group_.domain);
    const auto known = std::ranges::find_if(
        inputs_, [&](const ValueRef& input) { return input.value == ref.value && input.shape == shape; });
    const auto index = static_cast<size_t>(known - inputs_.begin());
    if (known == inputs_.end()) inputs_.push_back({ref.value, shape});
    return builder_.input(index, dtype);
  }

  void add(size_t member) {
    const Step& step = program_.steps[member];
    const Fusable& own = *fusables_.steps[member];
    std::vector<ExpressionBuilder::Value> operands;
    for (const ValueRef& input : step.inputs) operands.push_back(operand(input, own.domain));
    const DType dtype = program_.values[step.outputs[0]].dtype;
    if (own.kept) {
      builder_.add_result(operands[0], step.as<Reduce>()->reduction, dtype);
      return outputs_.push_back(step.outputs[0]);
    }
    for (size_t output = 0;
         const ExpressionBuilder::Value value : builder_.apply(*step.op, operands, dtype)) {
      const ValueId id = step.outputs[output++];
      made_.emplace_back(id, fusables_.is_rounded[id] ? builder_.rounded(value) : value);
      if (is_read_outside(id)) add_result(id, value);
    }
  }

  void add_result(ValueId id, ExpressionBuilder::Value value) {
    builder_.add_result(value);
    outputs_.push_back(id);
  }

  using Made = std::pair<ValueId, ExpressionBuilder::Value>;

  Program& program_;
  const Dataflow& flow_;
  const Fusables& fusables_;
  const FusionGroup& group_;
  size_t place_;
  ExpressionBuilder builder_;
  std::vector<ValueRef> inputs_;
  std::vector<Made> made_;
  std::vector<ValueId> outputs_;
};

}  // namespace

void fuse_elementwise(Program& program, const FusionOptions& options) {
  if (options.constants.empty()) stage_totals(program);
  Fusables fusables = find_fusables(program, options.constants);
  Dataflow flow(program);
  if (recompute_cheap_values(program, flow, fusables, form_groups(program, flow, fusables, true))) {
    drop_unread(program, fusables);
    flow = Dataflow(program);
  }
  std::vector<FusionGroup> groups = form_groups(program, flow, fusables, false);
  if (std::ranges::any_of(groups,
                          [](const FusionGroup& group) { return group.place != group.members.back(); })) {
    gather_members(program, fusables, groups);
    flow = Dataflow(program);
  }
  for (const FusionGroup& group : groups) Emission(program, flow, fusables, group).run(options.into_matmuls);
}

}  // namespace sluice::detail
