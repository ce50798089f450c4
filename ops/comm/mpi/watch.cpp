#include "ops/comm/mpi/watch.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace sluice::detail::mpi {

using Seconds = std::chrono::duration<double>;

// Starting MPI synchronizes the processes. Before a later job, a process may be busy for a long time.
Watch::Watch(Library& mpi, const Deadlines& deadlines)
    : mpi_(mpi),
      deadlines_(deadlines),
      first_silence_(mpi.jobs_begun++ == 0 ? deadlines.timeout : deadlines.patience) {
  for (int rank = 0; rank < mpi.size; ++rank) {
    if ((rank == 0) != (mpi.rank == 0)) peers_.push_back({.rank = rank});
  }
  thread_ = std::thread([this] { run(); });
}

void Watch::set_places(const std::vector<std::string>& places) {
  const std::scoped_lock lock(mutex_);
  places_ = places;
}

void Watch::leave() {
  {
    const std::scoped_lock lock(mutex_);
    leaving_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

std::string Watch::name(int rank) {
  const std::scoped_lock lock(mutex_);
  return places_.empty() ? fmt::format("MPI rank {}", rank)
                         : fmt::format("MPI rank {} ({})", rank, places_[rank]);
}

void Watch::run() {
  const Seconds period(std::min({deadlines_.timeout / 8, deadlines_.patience / 8, 1.0}));
  Clock::time_point last_round = Clock::now();
  Clock::time_point last_beat{};
  while (!is_over()) {
    // Time for which this process was itself suspended, as with the whole job, is not held against others.
    const Clock::time_point now = Clock::now();
    const Seconds passed = std::min<Seconds>(now - std::exchange(last_round, now), 3 * period);
    for (Peer& peer : peers_) peer.silence += passed.count();

    if (const std::unique_lock lock(mpi_.mutex, period); lock.owns_lock()) {
      const bool is_due = now - last_beat >= period;
      if (is_due) last_beat = now;
      listen();
      send(is_due);
    }
    judge();
    std::unique_lock lock(mutex_);
    const bool leaving = leaving_;
    wake_.wait_for(lock, leaving ? Seconds(0.001) : period, [&] { return leaving_ != leaving; });
  }
}

Watch::Beat Watch::own_beat() const {
  const Clock::time_point now = Clock::now();
  const bool others_are_done =
      mpi_.rank != 0 || std::ranges::all_of(peers_, [](const Peer& peer) { return peer.heard.last; });
  return {.collectives = collectives_,
          .waited = Seconds(now - std::min(now, waiting_since_.load())).count(),
          .last = leaving_ && others_are_done};
}

// Receives heartbeats. A failed call needs no handling here, since its peer will be found silent.
void Watch::listen() {
  for (Peer& peer : peers_) {
    int found = 0;
    while (!peer.heard.last &&
           MPI_Iprobe(peer.rank, heartbeat_tag, mpi_.everyone, &found, MPI_STATUS_IGNORE) == MPI_SUCCESS &&
           found != 0 &&
           MPI_Recv(&peer.heard, sizeof(Beat), MPI_BYTE, peer.rank, heartbeat_tag, mpi_.everyone,
                    MPI_STATUS_IGNORE) == MPI_SUCCESS) {
      peer.met = true;
      peer.silence = 0;
    }
  }
}

void Watch::send(bool is_due) {
  const Beat beat = own_beat();
  for (Peer& peer : peers_) {
    int is_free = 0;
    MPI_Test(&peer.sending, &is_free, MPI_STATUS_IGNORE);
    if (is_free == 0 || peer.sent.last || !(is_due || beat.last)) continue;
    peer.sent = beat;
    MPI_Isend(&peer.sent, sizeof(Beat), MPI_BYTE, peer.rank, heartbeat_tag, mpi_.everyone, &peer.sending);
  }
}

void Watch::judge() {
  for (const Peer& peer : peers_) {
    const double allowed = peer.met ? deadlines_.timeout : first_silence_;
    const bool owes_nothing = peer.heard.last && (!peer.sent.last || peer.sending == MPI_REQUEST_NULL);
    if (owes_nothing || peer.silence <= allowed) continue;
    end_job(mpi_, fmt::format("{} has been silent for {:g} s: {}", name(peer.rank), allowed,
                              peer.met ? "it is stopped, dead or cut off"
                                       : "it has not called launch, or is stopped or dead"));
  }
  if (mpi_.rank != 0) return;

  std::vector<Beat> beats{own_beat()};
  for (const Peer& peer : peers_) beats.push_back(peer.heard);
  const auto waiter = std::ranges::max_element(beats, {}, &Beat::waited);
  if (waiter->waited <= deadlines_.patience) return;
  const auto late = std::ranges::find_if(beats, [&](const Beat& beat) {
    return beat.collectives > 0 && beat.collectives < waiter->collectives;  // a server enters none
  });
  end_job(mpi_, fmt::format("{} has kept {} waiting for {:g} s",
                            late == beats.end() ? "a transfer" : name(static_cast<int>(late - beats.begin())),
                            name(static_cast<int>(waiter - beats.begin())), deadlines_.patience));
}

bool Watch::is_over() const {
  return leaving_ && std::ranges::all_of(peers_, [](const Peer& peer) {
           return peer.heard.last && peer.sent.last && peer.sending == MPI_REQUEST_NULL;
         });
}

}  // namespace sluice::detail::mpi
