#include "graph/passes/views.h"

#include <algorithm>
#include <bit>

#include "ops/movement/regions.h"

namespace sluice::detail {

StridedViews::StridedViews(const Program& program, std::vector<bool> stays_dense)
    : is_offered_(program.values.size()), overwritten_at_(program.values.size(), kNoStep) {
  if (std::ranges::none_of(program.steps,
                           [](const Step& step) { return step.op->copied_region(0) != nullptr; }))
    return;
  const Dataflow flow(program);
  stays_dense.resize(program.values.size());
  for (const External& external : program.externals) {
    if (external.written.has_value())
      overwritten_at_[external.value] = flow.producer[external.written->value];
  }
  for (std::size_t index = program.steps.size(); index-- > 0;) {
    const Step& step = program.steps[index];
    if (step.op->traits().updates_part)
      overwritten_at_[step.inputs[std::countr_zero(step.op->in_place(0))].value] = index;
  }
  const auto takes_view = [&](const Step& reader, ValueId value) {
    const Slots strided =
        reader.op->copied_region(0) != nullptr ? slots(0) : reader.op->traits().strided_inputs;
    for (std::size_t i = 0; i < reader.inputs.size(); ++i) {
      if (reader.inputs[i].value == value && !contains(strided, i)) return false;
    }
    return !reader.background;
  };
  for (std::size_t index = 0; index < program.steps.size(); ++index) {
    const Step& step = program.steps[index];
    if (step.op->copied_region(0) == nullptr || stays_dense[step.inputs[0].value]) continue;
    std::size_t last = index;
    std::size_t bytes = 0;
    bool is_needed = false;
    for (const ValueId output : step.outputs) {
      is_needed |= flow.escapes[output];
      bytes += program.values[output].bytes();
      for (const std::size_t reader : flow.readers[output]) {
        is_needed |= !takes_view(program.steps[reader], output);
        last = std::max(last, reader);
      }
    }
    // A small slice that is kept for the backward pass must not keep all of its source alive until then.
    constexpr std::size_t kSoon = 16;
    const ValueId source = step.inputs[0].value;
    const bool is_cheap = flow.producer[source] == kNoStep || flow.readers[source].back() >= last ||
                          last - index <= kSoon || 2 * bytes >= program.values[source].bytes();
    for (const ValueId output : step.outputs) is_offered_[output] = is_cheap && !is_needed;
  }
}

ValueRef StridedViews::view_of(const ValueRef& ref, std::size_t position) const {
  const auto found = views_.find(ref.value);
  if (found == views_.end() || is_overwritten(found->second.value, position)) return ref;
  const std::optional<Region> region = found->second.view->reshaped(ref.shape);
  return region ? ValueRef{found->second.value, ref.shape, std::make_shared<Region>(*region)} : ref;
}

void StridedViews::read_source(const Program& program, Step& step, std::size_t position) const {
  const ValueRef source = view_of(step.inputs[0], position);
  if (source.view == nullptr) return;
  auto merged = std::make_shared<Extract>(*step.as<Extract>());
  for (Region& region : merged->regions) {
    const std::optional<Region> composed = source.view->composed_with(region);
    if (!composed) return;
    region = *composed;
  }
  step.op = std::move(merged);
  step.inputs[0] = program.whole(source.value);
}

void StridedViews::add(const Step& step) {
  for (std::size_t i = 0; i < step.outputs.size() && step.kernel != nullptr; ++i) {
    const Region& region = *step.op->copied_region(i);
    if (is_offered_[step.outputs[i]] && region.shape.size() > 0)
      views_[step.outputs[i]] = {step.inputs[0].value, region.shape, std::make_shared<Region>(region)};
  }
}

}  // namespace sluice::detail
