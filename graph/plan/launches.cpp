// This file decides what may run concurrently from the addresses themselves, so the decision is valid
// whatever memory the planner has reused.
#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "graph/plan/plan.h"

namespace sluice::detail {
namespace {

using std::size_t;

constexpr size_t kWeightGradients = 1;

struct Touch {
  size_t base;
  size_t begin;
  size_t end;
  bool writes;
};
using Footprint = std::vector<Touch>;

bool clash(const Footprint& first, const Footprint& second) {
  return std::ranges::any_of(first, [&](const Touch& a) {
    return std::ranges::any_of(second, [&](const Touch& b) {
      return a.base == b.base && (a.writes || b.writes) && a.begin < b.end && b.begin < a.end;
    });
  });
}

class LaunchPlanner {
 public:
  LaunchPlanner(Plan& plan, Segment& segment, bool replay)
      : plan_(plan), segment_(segment), steps_(plan.program.steps), replay_(replay) {}

  void run() {
    for (size_t index = segment_.begin; index < segment_.end; ++index) {
      if (steps_[index].kernel == nullptr) continue;
      if (segment_.device.is_gpu()) {
        add(index);
      } else {
        group_.launches.push_back({.begin = index, .end = index + 1});
      }
    }
    end_group();
  }

 private:
  [[nodiscard]] Footprint footprint_of(size_t index) const {
    Footprint touches;
    const auto touch = [&](const Address& address, size_t bytes, bool writes) {
      if (bytes > 0) touches.push_back({address.base, address.offset, address.offset + bytes, writes});
    };
    const Step& step = steps_[index];
    for (const ValueRef& input : step.inputs)
      touch(plan_.values[input.value], plan_.program.values[input.value].bytes(), false);
    for (const ValueId output : step.outputs)
      touch(plan_.values[output], plan_.program.values[output].bytes(), true);
    touch(plan_.workspaces[index], step.kernel->needs().workspace, true);
    return touches;
  }

  /// A collective is never captured: it needs the host, and NCCL cannot be shut down while a CUDA graph holds
  /// a collective. Nor is a step whose fault flag the host reads, since each run has its own flag.
  [[nodiscard]] bool may_be_captured(const Step& step, const Footprint& touches) const {
    const auto moves = [&](const Touch& touch) {
      return touch.base < plan_.first_result()
                 ? plan_.program.externals[touch.base].kind != External::Kind::captured
                 : touch.base < plan_.first_side_buffer();
    };
    return replay_ && (segment_.role == StreamRole::compute || segment_.role == StreamRole::side) &&
           !step.kernel->needs().checks_values && std::ranges::none_of(touches, moves);
  }

  /// The first lane stays on the main stream.
  [[nodiscard]] size_t stream_of(const Step& step) const {
    if (runs_on_branch_stream(segment_, step)) return kWeightGradients;
    return step.lane > 1 ? step.lane : 0;
  }

  [[nodiscard]] bool extends_last_launch(size_t index, const Footprint& touches) const {
    if (group_.launches.empty() || group_.launches.back().end != index) return false;
    return can_share_launch(steps_[index - 1], steps_[index]) &&
           group_.launches.back().stream == stream_of(steps_[index]) && !clash(footprints_.back(), touches);
  }

  void add(size_t index) {
    const Footprint touches = footprint_of(index);
    const bool steady = may_be_captured(steps_[index], touches);
    if (steady != is_steady_) end_group();
    is_steady_ = steady;
    if (!extends_last_launch(index, touches)) {
      group_.launches.push_back({.begin = index, .end = index, .stream = stream_of(steps_[index])});
      footprints_.emplace_back();
    }
    ++group_.launches.back().end;
    footprints_.back().insert(footprints_.back().end(), touches.begin(), touches.end());
  }

  void add_waits() {
    std::vector<Launch>& launches = group_.launches;
    const size_t streams = std::ranges::max(launches, {}, &Launch::stream).stream + 1;
    // For each pair of streams, this lists the launches of the second that the first has not waited for,
    // latest first.
    std::vector<std::deque<size_t>> unseen(streams * streams);
    for (size_t place = 0; place < launches.size(); ++place) {
      const size_t own = launches[place].stream;
      for (size_t other = 0; other < streams; ++other) {
        if (other == own) continue;
        unseen[(other * streams) + own].push_front(place);
        wait_for_some(place, unseen[(own * streams) + other], own == kWeightGradients && other == 0);
      }
    }
  }

  /// Makes a launch wait for the latest that it must follow among `unseen`, or with `all` for the latest
  /// there.
  void wait_for_some(size_t place, std::deque<size_t>& unseen, bool all) {
    constexpr size_t kMostBehind = 32;
    auto awaited = std::ranges::find_if(
        unseen, [&](size_t other) { return all || clash(footprints_[other], footprints_[place]); });
    if (awaited == unseen.end() && unseen.size() > kMostBehind) awaited = unseen.begin() + kMostBehind;
    if (awaited == unseen.end()) return;
    group_.launches[place].waits.push_back(*awaited);
    group_.launches[*awaited].is_awaited = true;
    unseen.erase(awaited, unseen.end());
  }

  void end_group() {
    if (group_.launches.empty()) return;
    if (segment_.device.is_gpu()) add_waits();
    if (is_steady_ && group_.launches.size() > 1) {
      group_.capture = plan_.captures++;
      std::set<size_t> bases;
      for (const Footprint& touches : footprints_) {
        for (const Touch& touch : touches) bases.insert(touch.base);
      }
      group_.bases.assign(bases.begin(), bases.end());
    }
    segment_.launch_groups.push_back(std::exchange(group_, {}));
    footprints_.clear();
  }

  Plan& plan_;
  Segment& segment_;
  const std::vector<Step>& steps_;
  bool replay_;

  LaunchGroup group_;
  bool is_steady_ = false;
  /// Holds one footprint for each launch of `group_`.
  std::vector<Footprint> footprints_;
};

}  // namespace

bool can_share_launch(const Step& first, const Step& second) {
  if (first.kernel == nullptr || second.kernel == nullptr) return false;
  const Kernel& a = *first.kernel;
  const Kernel& b = *second.kernel;
  return a.needs().groups && b.needs().groups && typeid(a) == typeid(b);
}

bool runs_on_branch_stream(const Segment& segment, const Step& step) {
  return segment.device.is_gpu() && segment.role == StreamRole::compute && segment.end - segment.begin > 1 &&
         (step.op->traits().weight_gradient || step.on_branch_stream);
}

void form_launches(Plan& plan, bool replay) {
  for (Segment& segment : plan.segments) LaunchPlanner(plan, segment, replay).run();
}

}  // namespace sluice::detail
