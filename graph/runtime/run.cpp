#include "graph/runtime/run.h"

#include <algorithm>
#include <deque>
#include <list>

#include "engine/profile/node_trace.h"
#include "ops/core/call_settings.h"
#include "ops/kernel/launch.h"

namespace sluice::detail {
namespace {

class SegmentNode final : public Node {
 public:
  SegmentNode(std::shared_ptr<Run> run, std::size_t index, Where called_at)
      : run_(std::move(run)),
        plan_(&run_->shared->plan),
        segment_(plan_->segments[index]),
        called_at_(called_at) {
    device = segment_.device;
    role = segment_.role;
    channel = segment_.channel;
    cheap = run_->is_cheap;
    priority = segment_.priority + call_settings().priority;
    where = called_at;
    updates_survive = true;  // a step fails before it writes, or not at all
    const auto token = [&](std::size_t segment) { return run_->lease.token(*plan_, segment); };
    uses.reserve(segment_.uses.size() + segment_.after.size() + 2);
    uses.push_back({token(index), Access::write});
    if (!segment_.background && index > plan_->first_foreground) {
      uses.push_back({token(plan_->first_foreground), Access::read});
    }
    for (const std::size_t earlier : segment_.after) uses.push_back({token(earlier), Access::read});
    for (const auto& [base, access] : segment_.uses) {
      uses.push_back({run_->storage[base]->variable, access});
      bytes += run_->storage[base]->charge();
    }
  }

  void run(Stream* stream) override {
    // Allocate all the memory first, so that running out of it leaves nothing half done.
    if (!segment_.background) run_->lease.allocate(*plan_);
    for (const auto& [base, access] : segment_.uses) run_->storage[base]->block.data();
    times_steps_ = trace != nullptr && (stream == nullptr || trace->timeline()->options.gpu_operators);
    for (const LaunchGroup& group : segment_.launch_groups) {
      if (stream == nullptr) {
        for (const Launch& each : group.launches) launch(each, nullptr);
      } else if (!group.capture.has_value() || times_steps_) {
        queue(group, *stream);
      } else {
        replay(group, run_->shared->replays[*group.capture], *stream);
      }
    }
  }

  void verify() override {
    for (const auto& [step, check] : checks_) {
      blame(*step);
      check.verify(*step->kernel);
    }
  }

  void discard() noexcept override {
    run_ = nullptr;
    plan_ = nullptr;
    blamed_ = nullptr;
    checks_.clear();
  }

  [[nodiscard]] std::string label() const override {
    return blamed_ == nullptr ? "a compiled graph" : blamed_->kernel->label();
  }
  [[nodiscard]] std::string name() const override {
    return segment_.end - segment_.begin == 1 ? std::string(plan_->program.steps[segment_.begin].op->name())
                                              : "compiled steps";
  }
  [[nodiscard]] std::string outline() const override { return Error("a compiled graph", called_at_).what(); }

 private:
  struct PendingCheck {
    const Step* step = nullptr;
    FaultCheck check;
  };

  void blame(const Step& step) {
    blamed_ = &step;
    where = step.where;
  }

  void replay(const LaunchGroup& group, Replay& captures, Stream& stream) {
    std::vector<void*> addresses;
    addresses.reserve(group.bases.size());
    for (const std::size_t base : group.bases) addresses.push_back(run_->at({.base = base}));
    blamed_ = nullptr;
    const StreamRange named(&stream, "compiled steps");
    captures.run(stream, addresses, [&] { queue(group, stream); });
  }

  void queue(const LaunchGroup& group, Stream& stream) {
    std::vector<std::unique_ptr<Event>> ends(group.launches.size());
    const bool forks = std::ranges::any_of(group.launches, &Launch::stream);
    const std::unique_ptr<Event> fork = forks ? stream.record() : nullptr;
    std::vector<Stream*> branches;
    const auto stream_for = [&](const Launch& next) -> Stream& {
      if (next.stream == 0) return stream;
      Stream& branch = stream.branch(next.stream - 1);
      if (std::ranges::count(branches, &branch) > 0) return branch;
      branch.wait(*fork);
      return *branches.emplace_back(&branch);
    };
    const auto join = [&] {
      for (Stream* branch : branches) stream.wait(*branch->record());
    };
    try {
      for (std::size_t place = 0; place < group.launches.size(); ++place) {
        const Launch& next = group.launches[place];
        Stream& own = stream_for(next);
        for (const std::size_t awaited : next.waits) own.wait(*ends[awaited]);
        launch(next, &own);
        if (next.is_awaited) ends[place] = own.record();
      }
    } catch (...) {
      join();  // the node's ticket must cover the work on the branches
      throw;
    }
    join();
  }

  void launch(const Launch& steps, Stream* stream) {
    const Step& first = plan_->program.steps[steps.begin];
    blame(first);
    const StreamRange named(stream, first.kernel->label());
    if (times_steps_) trace->begin_part(first.op->name(), first.kernel->label(), first.where, stream);
    if (steps.end - steps.begin == 1) {
      OperandPointers pointers(first.inputs.size() + first.outputs.size());
      first.kernel->run(call_of(steps.begin, pointers, stream));
      if (first.kernel->needs().checks_values && stream == nullptr)
        checks_.back().check.verify(*first.kernel);
    } else {
      std::deque<OperandPointers> pointers;
      std::vector<KernelRun> runs;
      for (std::size_t index = steps.begin; index < steps.end; ++index) {
        const Step& step = plan_->program.steps[index];
        runs.push_back(
            {step.kernel.get(),
             call_of(index, pointers.emplace_back(step.inputs.size() + step.outputs.size()), stream)});
      }
      first.kernel->run_together(runs);
    }
    if (times_steps_) trace->end_part(stream);
  }

  KernelCall call_of(std::size_t index, OperandPointers& pointers, Stream* stream) {
    const Step& step = plan_->program.steps[index];
    const std::span<void*> all = pointers.all();
    std::size_t count = 0;
    for (const ValueRef& input : step.inputs) {
      Address address = plan_->values[input.value];
      if (input.view != nullptr)
        address.offset += input.view->offset * size_of(plan_->program.values[input.value].dtype);
      all[count++] = run_->at(address);
    }
    for (const ValueId output : step.outputs) all[count++] = run_->at(plan_->values[output]);

    const KernelNeeds& needs = step.kernel->needs();
    if (needs.checks_values) checks_.emplace_back().step = &step;
    return {.inputs = all.first(step.inputs.size()),
            .outputs = all.subspan(step.inputs.size()),
            .workspace = needs.workspace > 0 ? run_->at(plan_->workspaces[index]) : nullptr,
            .stream = stream,
            .fault = needs.checks_values ? checks_.back().check.arm(device) : nullptr};
  }

  std::shared_ptr<Run> run_;
  const Plan* plan_;
  const Segment& segment_;
  /// Keeps the caller's source line, because `where` follows the step that is running.
  const Where called_at_;
  bool times_steps_ = false;
  const Step* blamed_ = nullptr;
  std::list<PendingCheck> checks_;
};

}  // namespace

std::unique_ptr<Node> make_segment_node(std::shared_ptr<Run> run, std::size_t segment, Where where) {
  return std::make_unique<SegmentNode>(std::move(run), segment, where);
}

void Replay::run(Stream& stream, const std::vector<void*>& addresses, const std::function<void()>& work) {
  // An arena returns to its pool between runs, and usually comes back as one of a few blocks.
  constexpr std::size_t kMostEntries = 8;
  if (gave_up_) return work();
  const auto found = std::ranges::find(entries_, addresses, &Entry::addresses);
  if (found == entries_.end()) {
    entries_.push_front({.addresses = addresses, .capture = nullptr});
    if (entries_.size() > kMostEntries) entries_.pop_back();
    return work();
  }
  entries_.splice(entries_.begin(), entries_, found);
  if (found->capture == nullptr) found->capture = stream.capture(work);
  gave_up_ = found->capture == nullptr;
  gave_up_ ? work() : stream.replay(*found->capture);
}

}  // namespace sluice::detail
