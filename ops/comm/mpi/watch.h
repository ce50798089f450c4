#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "ops/comm/mpi/library.h"
#include "ops/comm/network.h"

namespace sluice::detail::mpi {

/// Runs a watchdog thread that exchanges heartbeats between process 0 and each of the others, and ends the
/// job when a process falls silent or keeps the rest waiting.
class Watch {
 public:
  using Clock = std::chrono::steady_clock;

  Watch(Library& mpi, const Deadlines& deadlines);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() = default;

  /// Sets the processes' locations, which appear in error messages.
  void set_places(const std::vector<std::string>& places);
  /// Counts a collective. Every worker enters each one, so the worker with the lowest count is late.
  void count_collective() { ++collectives_; }
  void set_waiting(bool waiting) { waiting_since_ = waiting ? Clock::now() : Clock::time_point::max(); }
  /// Returns when every process has called it.
  void leave();

 private:
  struct Beat {
    std::int64_t collectives = 0;
    double waited = 0;
    /// Marks the sender's last heartbeat: the sender has finished or, if it is process 0, all have.
    bool last = false;
  };
  struct Peer {
    int rank;
    Beat heard{};
    bool met = false;
    double silence = 0;
    Beat sent{};
    MPI_Request sending = MPI_REQUEST_NULL;
  };

  void run();
  [[nodiscard]] Beat own_beat() const;
  void listen();
  void send(bool is_due);
  void judge();
  [[nodiscard]] bool is_over() const;
  std::string name(int rank);

  Library& mpi_;
  const Deadlines deadlines_;
  /// This many seconds are allowed before a peer's first heartbeat.
  const double first_silence_;
  std::atomic<std::int64_t> collectives_{0};
  std::atomic<Clock::time_point> waiting_since_{Clock::time_point::max()};
  std::atomic<bool> leaving_{false};
  std::vector<Peer> peers_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::string> places_;
  std::thread thread_;
};

}  // namespace sluice::detail::mpi
