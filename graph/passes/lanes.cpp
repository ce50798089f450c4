// Steps that are too small to fill their device gain from running side by side. The steps that do fill it cut
// the program into windows, and each window is scheduled by simulating work stealing with estimated costs. A
// lane follows its own branch for as long as it can, so lanes seldom wait for each other.
#include <sluice/engine.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "graph/passes/passes.h"
#include "graph/plan/plan.h"

namespace sluice::detail {
namespace {

using std::size_t;

/// All times are in microseconds.
struct DeviceModel {
  double flops_in_a_microsecond;
  double bytes_in_a_microsecond;
  /// Every step takes this long beyond its work.
  double launch;
  /// A lane takes this long to wait for another.
  double handover;
  /// A window must save this much time, and its average step must take this long.
  double least_gain;
  double least_step;
  /// Saving a microsecond is worth this many bytes of memory.
  double price;
};

/// The rates are those of one core. A step of under two microseconds takes the caller as long to trace.
constexpr DeviceModel kCpu{170e3, 60e3, 0.15, 3, 20, 2, 20e3};
constexpr DeviceModel kGpu{200e6, 2.5e6, 3, 1, 3, 0, 200e3};

struct Cost {
  /// The step takes this long in a lane, and this long with the whole device.
  double in_lane = 0;
  double alone = 0;
  /// This is its share of the device's capacity.
  double load = 0;
  /// The step fills the device, or must keep its place.
  bool ends_window = true;
};

Cost cost_of(const Program& program, const Step& step, int threads) {
  if (step.kernel == nullptr) return {.ends_window = false};
  const KernelNeeds& needs = step.kernel->needs();
  const DeviceModel& model = step.device.is_gpu() ? kGpu : kCpu;
  size_t bytes = 0;
  for (const ValueRef& input : step.inputs) bytes += program.type_of(input).bytes();
  for (const ValueId output : step.outputs) bytes += program.values[output].bytes();
  double work = (step.op->flops(program.input_types(step)) / model.flops_in_a_microsecond) +
                (static_cast<double>(bytes) / model.bytes_in_a_microsecond);
  const bool is_fixed = step.background || needs.checks_values || needs.stream != StreamRole::compute;
  if (step.device.is_gpu()) {
    constexpr double kFilling = 100;
    // Weight gradients have a stream of their own already.
    const double taken = step.op->traits().weight_gradient || step.on_branch_stream ? 0 : model.launch + work;
    return {taken, taken, std::min(work, taken), is_fixed || work > kFilling};
  }
  constexpr double kUnknownCost = 200;
  if (needs.has_unknown_cost) return {kUnknownCost, kUnknownCost, 0, is_fixed};
  constexpr double kCyclesInMicrosecond = 4e3;
  constexpr double kLeastShare = 5;
  constexpr double kFillingShare = 25;
  work += model.launch + (needs.cycles / kCyclesInMicrosecond);
  const double sharers = std::clamp<double>(work / kLeastShare, 1, threads);
  return {work, std::min(work, (work / sharers) + model.handover), work / threads,
          is_fixed || work > kFillingShare * threads};
}

/// Schedules consecutive steps of one device.
class Window {
 public:
  Window(std::span<const Cost> costs, std::vector<std::vector<size_t>> before, const DeviceModel& model,
         int lanes)
      : costs_(costs), before_(std::move(before)), model_(model), tasks_(costs.size()), lanes_(lanes) {
    for (size_t index = tasks_.size(); index-- > 0;) {
      Task& task = tasks_[index];
      task.rank += costs[index].in_lane;
      task.blockers = before_[index].size();
      for (const size_t earlier : before_[index]) {
        tasks_[earlier].rank = std::max(tasks_[earlier].rank, task.rank);
        tasks_[earlier].after.push_back(index);
      }
    }
  }

  /// Returns the time that the lanes save, or 0 if they are not worth their trouble.
  double schedule() {
    constexpr double kLeastShareOfGain = 0.15;
    double serial = 0;
    double load = 0;
    for (const Cost& cost : costs_) {
      serial += cost.alone;
      load += cost.load;
    }
    const auto gain_at = [&](double end) {
      const double gain = serial - std::max(end, load);
      return gain >= std::max(model_.least_gain, kLeastShareOfGain * serial) ? gain : 0;
    };
    if (serial < model_.least_step * static_cast<double>(tasks_.size()) ||
        gain_at(std::ranges::max(tasks_, {}, &Task::rank).rank) == 0)
      return 0;
    for (size_t index = 0; index < tasks_.size(); ++index) {
      if (tasks_[index].blockers == 0) released_.push_back(index);
    }
    while (!released_.empty()) advance();
    return gain_at(std::ranges::max(lanes_, {}, &Lane::free_at).free_at);
  }

  /// Marks the steps and puts them in order. With `in_nodes`, the steps between two handovers stay together.
  void apply(std::span<Step> steps, bool in_nodes) const {
    std::vector<size_t> order = sequence_;
    std::vector<std::pair<double, size_t>> keys(tasks_.size());
    std::vector<std::pair<double, size_t>> latest(lanes_.size());
    for (size_t position = 0; position < order.size(); ++position) {
      const Task& task = tasks_[order[position]];
      if (task.starts_node || !in_nodes) latest[task.lane] = {task.start, position};
      keys[order[position]] = latest[task.lane];
    }
    std::ranges::stable_sort(order, {}, [&](size_t index) { return keys[index]; });
    std::vector<Step> given(std::make_move_iterator(steps.begin()), std::make_move_iterator(steps.end()));
    for (size_t position = 0; const size_t index : order) {
      Step& step = steps[position++] = std::move(given[index]);
      step.lane = static_cast<int>(tasks_[index].lane) + 1;
      step.starts_node = in_nodes && tasks_[index].starts_node;
    }
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  struct Task {
    std::vector<size_t> after;
    size_t blockers = 0;
    /// This is the length of the longest path from here to the window's end.
    double rank = 0;
    /// Its inputs are ready at this time, the last of them in the lane `home`.
    double ready_at = 0;
    size_t home = kNone;
    size_t lane = kNone;
    double start = 0;
    /// This is its position among the steps of its lane, from 1.
    size_t place = 0;
    bool starts_node = false;
    bool is_awaited = false;
  };

  struct Lane {
    double free_at = 0;
    std::vector<size_t> tasks;
    /// Holds, for each other lane, how many of its steps this one has waited for.
    std::vector<size_t> seen;
  };

  /// Starts a step in the first lane to be free that has one to take.
  void advance() {
    order_.resize(lanes_.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(order_, {}, [&](size_t lane) { return std::pair(lanes_[lane].free_at, lane); });
    bool has_tried_unused = false;
    for (const size_t lane : order_) {
      if (lanes_[lane].tasks.empty() && std::exchange(has_tried_unused, true)) continue;
      if (const size_t index = pick(lane); index != kNone) return start(index, lane);
    }
  }

  /// A lane takes its own steps in the program's order. With none, it steals the longest path that it can
  /// start sooner.
  [[nodiscard]] size_t pick(size_t lane) const {
    constexpr size_t kMostSeen = 64;
    constexpr double kLeastTheft = 4;
    size_t best = kNone;
    std::vector<double> backlog(lanes_.size());
    for (const size_t index : std::span(released_).first(std::min(released_.size(), kMostSeen))) {
      const Task& task = tasks_[index];
      if (task.home == lane) return index;
      if (task.home != kNone) {
        const double at_home = lanes_[task.home].free_at + backlog[task.home];
        backlog[task.home] += costs_[index].in_lane;
        const double here = std::max(lanes_[lane].free_at, task.ready_at) + model_.handover;
        if (here > at_home || task.rank < kLeastTheft * model_.handover) continue;
      }
      if (best == kNone || task.rank > tasks_[best].rank) best = index;
    }
    return best;
  }

  void start(size_t index, size_t number) {
    Task& task = tasks_[index];
    Lane& lane = lanes_[number];
    lane.seen.resize(lanes_.size());
    task.starts_node = lane.tasks.empty() || tasks_[lane.tasks.back()].is_awaited;
    for (const size_t earlier : before_[index]) {
      Task& other = tasks_[earlier];
      if (other.lane == number || lane.seen[other.lane] >= other.place) continue;
      lane.seen[other.lane] = other.place;
      task.starts_node = other.is_awaited = true;
      const std::vector<size_t>& others = lanes_[other.lane].tasks;
      if (other.place < others.size()) tasks_[others[other.place]].starts_node = true;
    }
    task.start = std::max(lane.free_at, task.ready_at) + (task.starts_node ? model_.handover : 0);
    task.lane = number;
    lane.tasks.push_back(index);
    task.place = lane.tasks.size();
    lane.free_at = task.start + costs_[index].in_lane;
    sequence_.push_back(index);
    released_.erase(std::ranges::lower_bound(released_, index));
    for (const size_t later : task.after) {
      Task& next = tasks_[later];
      if (lane.free_at >= next.ready_at) std::tie(next.ready_at, next.home) = std::pair(lane.free_at, number);
      if (--next.blockers == 0) released_.insert(std::ranges::lower_bound(released_, later), later);
    }
  }

  std::span<const Cost> costs_;
  std::vector<std::vector<size_t>> before_;
  const DeviceModel& model_;
  std::vector<Task> tasks_;
  std::vector<Lane> lanes_;
  /// Lists, in ascending order, the steps that wait for no step that is yet to start.
  std::vector<size_t> released_;
  std::vector<size_t> sequence_;
  std::vector<size_t> order_;
};

/// Lists, for each step of a window, the steps there that must precede it, by their positions in the window.
/// That includes the readers of what it overwrites.
std::vector<std::vector<size_t>> precedences(const Program& program, const Dataflow& flow, size_t begin,
                                             size_t end) {
  std::vector<std::vector<size_t>> before(end - begin);
  const auto follow = [&](size_t index, size_t earlier) {
    if (index < end && earlier >= begin && earlier < index) before[index - begin].push_back(earlier - begin);
  };
  const auto overwrite = [&](size_t index, ValueId old) {
    for (const size_t reader : flow.readers[old]) follow(index, reader);
  };
  for (size_t index = begin; index < end; ++index) {
    const Step& step = program.steps[index];
    for (const ValueRef& input : step.inputs) follow(index, flow.producer[input.value]);
    if (step.op->traits().updates_part)
      overwrite(index, step.inputs[std::countr_zero(step.op->in_place(0))].value);
  }
  for (const External& external : program.externals) {
    if (external.written) overwrite(flow.producer[external.written->value], external.value);
  }
  return before;
}

}  // namespace

size_t assign_lanes(Program& program) {
  constexpr int kMostCpuLanes = 32;
  constexpr int kGpuLanes = 4;
  constexpr double kLeastShareOfGain = 0.08;
  const int threads = default_engine().threads();
  std::vector<Step>& steps = program.steps;
  std::vector<Cost> costs;
  double serial = 0;
  for (size_t index = 0; index < steps.size(); ++index) {
    serial += costs.emplace_back(cost_of(program, steps[index], threads)).alone;
    if (index > 0 && can_share_launch(steps[index - 1], steps[index]))
      costs[index - 1].ends_window = costs[index].ends_window = true;
  }

  const Dataflow flow(program);
  std::vector<std::pair<std::span<Step>, Window>> chosen;
  double gain = 0;
  double allowance = 0;
  for (size_t begin = 0, end = 0; begin < steps.size(); begin = end + 1) {
    const Step& first = steps[begin];
    const auto continues = [&](size_t index) {
      return !costs[index].ends_window && steps[index].device == first.device &&
             steps[index].runs_with(first);
    };
    for (end = begin; end < steps.size() && continues(end);) ++end;
    const int lanes = first.device.is_gpu() ? kGpuLanes : std::min(threads, kMostCpuLanes);
    if (end - begin < 2 || lanes < 2) continue;
    const DeviceModel& model = first.device.is_gpu() ? kGpu : kCpu;
    Window window(std::span<const Cost>(costs).subspan(begin, end - begin),
                  precedences(program, flow, begin, end), model, lanes);
    const double saved = window.schedule();
    if (saved == 0) continue;
    gain += saved;
    allowance += saved * model.price;
    chosen.emplace_back(std::span(steps).subspan(begin, end - begin), std::move(window));
  }
  if (gain < kLeastShareOfGain * serial) return 0;
  for (const auto& [range, window] : chosen) window.apply(range, !range[0].device.is_gpu());
  return static_cast<size_t>(allowance);
}

}  // namespace sluice::detail
