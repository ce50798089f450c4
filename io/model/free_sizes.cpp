#include "io/model/free_sizes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <span>

#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

using std::int64_t;
using Axis = SizeFormula::Axis;
using Found = std::optional<SizeFormula>;

// Each kind of formula has fewer unknowns than there are traces, so that a size which follows none of them is
// not fitted by chance.

/// Fits the size as an integer multiple of `chosen` times `count` more axes. Later axes are tried first,
/// since a reshape is more likely to merge its operand's axes than an input's.
Found as_multiple(Size size, std::span<const Axis> axes, int count,
                  SizeFormula& chosen) {  // NOLINT(misc-no-recursion): three deep
  if (count == 0) {
    if (size.is_fixed()) chosen.factor = size.example;
    return size.is_fixed() ? Found(chosen) : std::nullopt;
  }
  for (std::size_t last = axes.size(); last > 0; --last) {
    const Size axis = axes[last - 1].size;
    if (Size::of([&](std::size_t t) { return axis[t] != 0 && size[t] % axis[t] == 0 ? 1 : 0; }) != Size(1))
      continue;
    const Size rest = Size::of([&](std::size_t t) { return size[t] / axis[t]; });
    chosen.axes.push_back(axes[last - 1]);
    if (Found found = as_multiple(rest, axes.first(last), count - 1, chosen)) return found;
    chosen.axes.pop_back();
  }
  return std::nullopt;
}

/// Fits the size as factor · axis + offset. The smallest offset wins.
Found as_line(Size size, std::span<const Axis> axes) {
  Found best;
  for (const Axis& axis : axes) {
    const int64_t run = axis.size[1] - axis.size[0];
    if (run == 0) continue;
    const int64_t factor = (size[1] - size[0]) / run;
    const Size offset = Size::of([&](std::size_t t) { return size[t] - (factor * axis.size[t]); });
    if (offset.is_fixed() && (!best || std::abs(offset.example) < std::abs(best->offset)))
      best = {.axes = {axis}, .factor = factor, .offset = offset.example};
  }
  return best;
}

Found as_sum_or_difference(Size size, std::span<const Axis> axes) {
  for (const Axis& a : axes) {
    for (const Axis& b : axes) {
      if (size == Size::of([&](std::size_t t) { return a.size[t] - b.size[t]; }))
        return SizeFormula{.axes = {a}, .other = b, .subtracts = true};
      if (size == Size::of([&](std::size_t t) { return a.size[t] + b.size[t]; }))
        return SizeFormula{.axes = {a}, .other = b};
    }
  }
  return std::nullopt;
}

/// Fits the size as an axis divided by a number, rounded down or up, plus 0 or 1. The last is where an index
/// ends.
Found as_quotient(Size size, std::span<const Axis> axes) {
  constexpr int64_t kLargestDivisor = 64;
  for (const Axis& axis : axes) {
    for (int64_t divisor = 2; divisor <= kLargestDivisor; ++divisor) {
      for (const int64_t offset : {int64_t{0}, divisor - 1, divisor, (2 * divisor) - 1}) {
        if (size == Size::of([&](std::size_t t) { return (axis.size[t] + offset) / divisor; }))
          return SizeFormula{.axes = {axis}, .offset = offset, .divisor = divisor};
      }
    }
  }
  return std::nullopt;
}

Found find_formula(Size size, std::span<const Axis> axes) {
  if (const auto same = std::ranges::find(axes, size, &Axis::size); same != axes.end())
    return SizeFormula{.axes = {*same}};
  for (int count = 1; count <= 3; ++count) {
    SizeFormula chosen;
    if (Found found = as_multiple(size, axes, count, chosen)) return found;
  }
  for (const auto form : {as_sum_or_difference, as_line, as_quotient}) {
    if (Found found = form(size, axes)) return found;
  }
  return std::nullopt;
}

}  // namespace

FreeSizes::FreeSizes(const ModelGraph& graph) : graph_(graph) {
  for (const ValueIndex input : graph.inputs) add(input);
  input_axes_ = axes_.size();
}

void FreeSizes::add(ValueIndex value) {
  for (int axis = 0; const Size& size : graph_[value].shape) {
    if (!size.is_fixed() && std::ranges::count(axes_, size, &Axis::size) == 0)
      axes_.push_back({value, axis, size});
    ++axis;
  }
}

SizeFormula FreeSizes::formula_for(Size size) const {
  Found found = find_formula(size, axes_);
  if (found) return std::move(*found);
  std::size_t probe = 1;
  while (size[probe] == size.example) ++probe;
  std::vector<std::string> changes;
  for (const auto& [free, name] : graph_.axis_names)
    changes.push_back(fmt::format("{} from {} to {}", name, free.example, free[probe]));
  throw Error(fmt::format("one of its sizes goes from {} to {} with {}, by no formula that can be told",
                          size.example, size[probe], fmt::join(changes, " and ")));
}

std::string FreeSizes::name_of(Size size) const {
  const Found found = find_formula(size, std::span(axes_).first(input_axes_));
  if (!found || found->other || found->divisor != 1) return {};
  std::vector<std::string> factors;
  if (found->factor != 1) factors.push_back(std::to_string(found->factor));
  for (const Axis& axis : std::views::reverse(found->axes))
    factors.push_back(graph_.axis_names.at(axis.size));
  return fmt::format("{}{}", fmt::join(factors, "*"),
                     found->offset == 0 ? "" : fmt::format("{:+}", found->offset));
}

}  // namespace sluice::detail
