// Defines how a flat buffer reaches the other ranks, which depends on the store's type and compression.
#pragma once

#include <sluice/parallel/communicator.h>
#include <sluice/parallel/store.h>

#include <cstddef>
#include <memory>
#include <vector>

#include "ops/comm/rank.h"
#include "ops/comm/server/server.h"

namespace sluice::detail {

/// Holds the settings that all the buffers of one store share.
struct Store {
  /// Throws if the type and the compression do not suit the job.
  Store(parallel::StoreType store_type, const parallel::Communicator& job,
        const parallel::Compression& compression);

  [[nodiscard]] bool is_async() const { return type == parallel::StoreType::dist_async; }
  [[nodiscard]] bool uses_servers() const;
  /// Returns whether there is another rank or a server to send to.
  [[nodiscard]] bool communicates() const { return world.size() > 1 || uses_servers(); }
  [[nodiscard]] bool sums_on_host() const;
  /// Returns the group of ranks whose gradients make one update.
  [[nodiscard]] RankScope among() const { return is_async() ? RankScope::process : RankScope::all; }
  [[nodiscard]] int ranks_per_update() const { return world.size() / (is_async() ? world.processes() : 1); }

  parallel::StoreType type;
  parallel::Communicator world;
  std::shared_ptr<Rank> rank;
  Codec codec;
};

/// Holds what an asynchronous push sends to the servers besides the gradient.
struct ServerUpdate {
  SgdRule rule{};
  Array rate{};
  Array gate{};
};

/// Transfers one flat buffer. Create it outside a graph, in the same order on every rank. Each step calls
/// `depart`, then `sum` or `ask` for every part, and reads the result from the array that `depart` returned.
class Route {
 public:
  Route(Store store, Device device, const std::vector<Range>& parts);

  [[nodiscard]] std::size_t parts() const { return parts_.size(); }
  [[nodiscard]] const Array& residual(std::size_t part) const { return parts_[part].residual; }

  /// Returns the buffer itself, or a copy on the host if the transfer has to pass through the host.
  [[nodiscard]] Array depart(const Array& flat) const;
  /// Replaces a part by its sum over the ranks.
  void sum(const Array& travelling, std::size_t part) const;
  /// Sends the servers any other request for a part.
  void ask(Request::Verb verb, const Array& travelling, std::size_t part,
           const ServerUpdate& update = {}) const;

 private:
  struct Part {
    Range range;
    std::int64_t key;
    /// The residual is defined only if the gradients are compressed.
    Array residual;
  };

  Store store_;
  /// If this is set, a process's ranks all-reduce on their GPUs before sending to the servers.
  bool sums_first_;
  bool through_host_;
  std::vector<Part> parts_;
};

}  // namespace sluice::detail
