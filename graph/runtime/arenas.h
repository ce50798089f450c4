// Manages the working memory that all the plans of one compiled function share.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "graph/plan/plan.h"
#include "memory/storage.h"

namespace sluice::detail {

/// One thread's runs take turns in the same arenas, whatever their plans, and the arenas return to their
/// pools after the last run. An arena has the largest size that any plan has needed, so the pool keeps one
/// size, and CUDA graphs usually see the same addresses again. The class is thread-safe.
class SharedArenas : public std::enable_shared_from_this<SharedArenas> {
  struct ThreadSlot;

 public:
  /// Holds the arenas and side buffers for one run.
  class Lease {
   public:
    /// Allocates the arenas' memory, when it is the run's turn. If there is too little memory for the shared
    /// size, the run takes only what its own plan needs.
    void allocate(const Plan& plan);
    [[nodiscard]] Block& arena(std::size_t index) const { return *arenas_[index]; }
    [[nodiscard]] const std::vector<StoragePtr>& side_buffers() const { return side_buffers_; }
    /// Returns whether later runs will be given these side buffers for as long as anything holds them.
    [[nodiscard]] bool side_buffers_last() const;

    /// Returns the engine variable that a segment writes. Every foreground segment reads the first one's
    /// variable, which is the same in all plans, so a run starts only when the previous run has left the
    /// arenas. Only the thread that took the lease may call this method.
    [[nodiscard]] const VariablePtr& token(const Plan& plan, std::size_t segment) const;

   private:
    friend SharedArenas;
    std::shared_ptr<SharedArenas> owner_;
    std::shared_ptr<ThreadSlot> slot_;
    std::vector<std::shared_ptr<Block>> arenas_;
    std::vector<StoragePtr> side_buffers_;
  };

  Lease lease(const Plan& plan);
  /// Forgets how large the arenas have been.
  void shrink();

 private:
  /// Identifies an arena by its pool, and by its index among a plan's arenas from that pool.
  using ArenaKey = std::pair<BlockPool*, std::size_t>;
  /// The key is the pool, the size and an index among equals. Most buffers hold gradients and suit any plan.
  using SideBuffers = std::map<std::tuple<BlockPool*, std::size_t, std::size_t>, std::weak_ptr<Storage>>;

  /// Holds the state that one thread's unfinished runs share.
  struct ThreadSlot {
    std::map<ArenaKey, std::shared_ptr<Block>> arenas{};
    std::shared_ptr<SideBuffers> side_buffers;
    VariablePtr turn;
    std::vector<VariablePtr> tokens{};
  };

  std::shared_ptr<ThreadSlot> slot_of_this_thread();
  void lease_arenas(const Plan& plan, Lease& lease);
  static void lease_side_buffers(const Plan& plan, Lease& lease);

  std::mutex mutex_;
  std::map<std::thread::id, std::weak_ptr<ThreadSlot>> slots_;
  std::map<ArenaKey, std::size_t> largest_;
  /// These side buffers serve a thread that starts when no other thread has a run.
  const std::shared_ptr<SideBuffers> lasting_ = std::make_shared<SideBuffers>();
};

}  // namespace sluice::detail
