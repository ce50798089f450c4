#include "engine/scheduler/checking.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

namespace sluice::detail {
namespace {

constinit std::atomic<bool> checking{false};
thread_local Declared* declared = nullptr;

}  // namespace

bool is_checking() { return checking.load(std::memory_order_relaxed); }
void start_checking() { checking = true; }

OrderFuzzer::Demand::Demand(OrderFuzzer& shuffler, std::function<bool()> is_met)
    : shuffler_(shuffler), place_(shuffler.demands_.insert(shuffler.demands_.end(), std::move(is_met))) {
  shuffler.demanded_.notify_all();
}

void OrderFuzzer::enrol(Node& node) {
  ++pushes_;
  node.priority = static_cast<int>(random_() >> 33U);
  node.cheap = false;
}

void OrderFuzzer::hold_back(Lock& lock) {
  constexpr std::chrono::milliseconds kPause(200);
  const auto is_demanded = [this] {
    return std::ranges::any_of(demands_, [](const auto& is_met) { return !is_met(); });
  };
  while (paused_at_ != pushes_) {
    const std::uint64_t before = pushes_;
    if (demanded_.wait_for(lock, kPause, is_demanded)) return;
    paused_at_ = before;
  }
}

Declared::Declared(const Uses& uses) : before_(std::exchange(declared, this)) {
  for (const Use& use : uses) uses_.push_back({use.variable, use.access});
}

Declared::~Declared() { declared = before_; }

void Declared::add(const VariablePtr& made) {
  if (declared != nullptr) declared->uses_.push_back({made, Access::update});
}

void Declared::check(const Node& node) {
  if (declared == nullptr || node.is_function) return;
  for (const Use& use : node.uses) {
    const auto covers = [&](const Use& own) {
      return own.variable == use.variable && (use.access == Access::read || own.access != Access::read);
    };
    if (std::ranges::any_of(declared->uses_, covers)) continue;
    throw Error(node.label() + (use.access == Access::read ? " reads" : " writes") +
                " an array that the running node or kernel has not declared");
  }
}

}  // namespace sluice::detail
