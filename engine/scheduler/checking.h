// Implements the checking mode; see `EngineOptions::check_seed`.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <random>
#include <vector>

#include "engine/scheduler/node.h"
#include "engine/support/spin_mutex.h"

namespace sluice::detail {

/// Returns whether the default engine has started in the checking mode.
bool is_checking();
void start_checking();

/// Randomizes the order of an engine's nodes. Nodes run only while a thread waits, so all pushed nodes take
/// part in the shuffle, and a single-threaded program gets the same order from the same seed. The scheduler's
/// mutex guards the shuffler.
class OrderFuzzer {
 public:
  using Lock = std::unique_lock<SpinMutex>;

  /// While a `Demand` exists, nodes run until its `is_met` returns true.
  class Demand {
   public:
    Demand(OrderFuzzer& shuffler, std::function<bool()> is_met);
    ~Demand() { shuffler_.demands_.erase(place_); }
    Demand(const Demand&) = delete;
    Demand& operator=(const Demand&) = delete;

   private:
    OrderFuzzer& shuffler_;
    std::list<std::function<bool()>>::iterator place_;
  };

  explicit OrderFuzzer(std::uint64_t seed) : random_(seed) {}

  /// Gives a random priority to a node that is being pushed.
  void enrol(Node& node);
  /// Blocks the worker until there is a demand or the pushes pause. A pause may mean that the pushing thread
  /// is waiting for a node by some means of its own.
  void hold_back(Lock& lock);

 private:
  std::mt19937_64 random_;
  std::list<std::function<bool()>> demands_;
  std::condition_variable_any demanded_;
  std::uint64_t pushes_ = 0;
  /// Holds the value of `pushes_` at the last pause.
  std::uint64_t paused_at_ = 0;
};

/// While this scope lasts, this thread's operators may use only the given variables and newly made ones.
class Declared {
 public:
  explicit Declared(const Uses& uses);
  ~Declared();
  Declared(const Declared&) = delete;
  Declared& operator=(const Declared&) = delete;

  static void add(const VariablePtr& made);
  /// Throws if an operator's node uses an undeclared variable, or writes a variable declared read-only.
  static void check(const Node& node);

 private:
  Uses uses_;
  Declared* before_;
};

}  // namespace sluice::detail
