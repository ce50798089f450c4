#include "ops/debug/backward_watch.h"

#include <fmt/format.h>
#include <sluice/ops/creation.h>

namespace sluice::detail {
namespace {

std::string call_of(const TapeNode& node) {
  return node.call_name != nullptr ? *node.call_name : std::string(node.op->name());
}

std::string located(const std::string& text, const Where& where) { return Error(text, where).what(); }

/// Returns whether a derivative of the node is not finite, as that of sqrt is at 0. A rule is linear, so it
/// then turns gradients of 0 into NaN, whereas one that has merely overflowed gives 0.
Array is_singular(const TapeNode& node, const BackwardWatch::Rule& rule, std::span<const Array> gradients) {
  if (node.op->traits().communicates) return {};
  std::vector<Array> nothing;
  for (const Array& gradient : gradients)
    nothing.push_back(gradient.defined() ? zeros_like(gradient) : Array());
  return NonFinite(rule(nothing)).nan;
}

}  // namespace

BackwardWatch::Blame BackwardWatch::blame_for_sum(const TapeNode& node, const NonFinite& holds) {
  if (!holds.nan.defined()) return {};
  const Blame terms = blames_[&node];
  Array nan = terms.nan;
  if (!may_overflow_) {
    const std::string text =
        node.op != nullptr
            ? located(fmt::format("the sum of the gradients by the result of {} made a NaN", call_of(node)),
                      node.where)
            : located("the sum of a parameter's gradients made a NaN", where_);
    nan = earliest_finding(nan,
                           Findings::with_cause(findings_.report(text, holds.nan.device()), terms.infinity));
  }
  return {.nan = finding_if(holds.nan, nan), .infinity = finding_if(holds.infinity, terms.infinity)};
}

std::vector<Array> BackwardWatch::run_rule(const TapeNode& node, const Rule& rule,
                                           std::span<const Array> gradients, std::span<const Array> inputs,
                                           std::span<const Array> outputs) {
  const std::string name = "the gradient of " + call_of(node);
  std::vector<Array> results;
  {
    const NanWatch naming(std::make_shared<const std::string>(name));  // for a second derivative
    results = rule(gradients);
  }

  const Unwatched unwatched(node.where);
  const NonFinite given(gradients);
  if (!given.nan.defined()) return results;
  const Device device = given.nan.device();
  const Blame upstream = blame_for_sum(node, given);
  const auto report = [&](const char* what) {
    return findings_.report(located(name + what, node.where), device);
  };
  NonFinite saved(inputs);
  saved.add(outputs);
  const Array made = Findings::with_cause(report(" made a NaN"), upstream.infinity);
  Blame own{
      .nan = finding_if(saved.nan, report(" read a NaN that came in with the data or a parameter"), made),
      .infinity = findings_.cause(located(name + " made an infinity", node.where) + ", from which ", device)};
  if (may_overflow_) {
    const Array singular = is_singular(node, rule, gradients);
    own = {.nan = finding_if(given.infinity, finding_if(is_found(upstream.infinity), own.nan),
                             finding_if(singular, own.nan)),
           .infinity = finding_if(singular, own.infinity)};
  }
  const Blame passed{.nan = finding_if(given.nan, upstream.nan, own.nan),
                     .infinity = finding_if(given.infinity, upstream.infinity, own.infinity)};
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) continue;
    const NonFinite holds({&results[i], 1});
    Blame& blame = blames_[node.inputs[i].node.get()];
    blame.nan = earliest_finding(blame.nan, finding_if(holds.nan, passed.nan));
    blame.infinity = earliest_finding(blame.infinity, finding_if(holds.infinity, passed.infinity));
  }
  return results;
}

void BackwardWatch::hook_replaced(const TapeNode& node, const Array& before, const Array& after,
                                  const Where& where) {
  const Unwatched unwatched(where);
  const NonFinite given({&before, 1});
  const NonFinite holds({&after, 1});
  if (!holds.nan.defined()) return;
  const Array own = findings_.report(located("a gradient hook made a NaN", where), after.device());
  // A hook that divides by the gradient's norm spreads an overflow, but is not its cause.
  const Array unless_overflowed = may_overflow_ ? finding_if(given.infinity, {}, own) : own;
  Array& blame = blames_[&node].nan;
  blame = finding_if(given.nan, blame, finding_if(holds.nan, unless_overflowed, blame));
}

void BackwardWatch::deliver(const TapeNode& node, const Array& gradient) {
  const Unwatched unwatched(where_);
  findings_.raise(blame_for_sum(node, NonFinite({&gradient, 1})).nan);
}

}  // namespace sluice::detail
