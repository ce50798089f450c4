#include <sluice/optim/schedule.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "graph/optim/optimizer.h"
#include "ops/core/checks.h"

namespace sluice::optim {
namespace {

using detail::check_setting;
using detail::checked_call;
using detail::require;

/// Interpolates the learning rate at `step`, between `from` at step 0 and `to` at step `length`.
double between(double from, double to, double step, double length, bool linear) {
  if (step >= length) return to;
  const double done = std::max(step, 0.0) / length;
  return std::lerp(from, to, linear ? done : (1 - std::cos(std::numbers::pi * done)) / 2);
}

void check_steps(std::int64_t steps, std::int64_t least) {
  require(steps >= least, "the number of steps must be at least {}, but is {}", least, steps);
}

}  // namespace

Schedule step_decay(double rate, std::vector<std::int64_t> milestones, double factor, Where where) {
  checked_call("step_decay", where, [&] {
    check_setting("learning rate", rate);
    check_setting("factor", factor);
  });
  return [rate, milestones = std::move(milestones), factor](std::int64_t step) {
    return rate *
           std::pow(factor, std::ranges::count_if(milestones, [&](std::int64_t at) { return at <= step; }));
  };
}

Schedule cosine_decay(double rate, std::int64_t steps, double final_rate, Where where) {
  checked_call("cosine_decay", where, [&] {
    check_setting("learning rate", rate);
    check_setting("final rate", final_rate);
    check_steps(steps, 1);
  });
  return [=](std::int64_t step) {
    return between(rate, final_rate, static_cast<double>(step), static_cast<double>(steps), false);
  };
}

Schedule warm_up(std::int64_t steps, Schedule then, Where where) {
  checked_call("warm_up", where, [&] {
    check_steps(steps, 0);
    require(then != nullptr, "the schedule that follows is empty");
  });
  return [steps, then = std::move(then)](std::int64_t step) {
    if (step >= steps) return then(step - steps);
    return between(0, then(0), static_cast<double>(step + 1), static_cast<double>(steps), true);
  };
}

Schedule one_cycle(double peak, std::int64_t steps, const OneCycleOptions& options, Where where) {
  checked_call("one_cycle", where, [&] {
    check_setting("peak rate", peak);
    check_setting("first rate's multiple", options.first);
    check_setting("last rate's multiple", options.last);
    check_steps(steps, 1);
    require(options.rise >= 0 && options.rise <= 1, "the rise must be from 0 to 1, but is {}", options.rise);
  });
  const auto end = static_cast<double>(steps - 1);
  const double top = std::max((options.rise * static_cast<double>(steps)) - 1, 0.0);
  return [=](std::int64_t step) {
    const auto at = static_cast<double>(step);
    return peak * (at <= top ? between(options.first, 1, at, top, options.linear)
                             : between(1, options.last, at - top, end - top, options.linear));
  };
}

}  // namespace sluice::optim
