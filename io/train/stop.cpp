#include "io/train/stop.h"

#include <sluice/ops/creation.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <mutex>

namespace sluice::training::detail {
namespace {

std::atomic<int> first_signal;
std::atomic<std::int64_t> first_milliseconds;

/// The mutex guards the number of `StopSignals`, and the actions that the first of them replaced.
std::mutex handlers_mutex;
int handlers_users = 0;
struct sigaction earlier_on_interrupt{};
struct sigaction earlier_on_terminate{};

// Launchers often send a signal twice, to a process and to its group, which must not cut the save short.
void take_signal(int number) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const std::int64_t milliseconds = (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
  if (first_signal == 0) {
    first_milliseconds = milliseconds;
    first_signal = number;
  } else if (number == SIGINT && milliseconds - first_milliseconds >= 1000) {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
}

}  // namespace

StopSignals::StopSignals() {
  const std::scoped_lock lock(handlers_mutex);
  if (handlers_users++ > 0) return;
  first_signal = 0;
  struct sigaction action{};
  action.sa_handler = take_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &earlier_on_interrupt);
  sigaction(SIGTERM, &action, &earlier_on_terminate);
}

StopSignals::~StopSignals() {
  const std::scoped_lock lock(handlers_mutex);
  if (--handlers_users > 0) return;
  sigaction(SIGINT, &earlier_on_interrupt, nullptr);
  sigaction(SIGTERM, &earlier_on_terminate, nullptr);
}

int StopSignals::received() { return first_signal; }

void StopSignals::deliver(int signal) {
  {
    const std::scoped_lock lock(handlers_mutex);
    // Another thread's run is still saving, and will deliver the signal when it has.
    if (handlers_users > 0) return;
    // A shell's background job ignores SIGINT, but must not go on as if its training had finished.
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) std::signal(signal, SIG_DFL);
  }
  std::fflush(nullptr);
  std::raise(signal);
}

Array StopVote::highest(int vote) const {
  return all_reduce(full({}, vote, {.device = cpu()}), world_, parallel::Reduce::max);
}

int StopVote::poll(int vote) {
  if (world_.size() == 1) return vote;
  const int agreed = votes_.defined() ? votes_.item<std::int32_t>() : 0;
  votes_ = highest(vote);
  return agreed;
}

int StopVote::decide(int vote) const {
  return world_.size() == 1 ? vote : highest(vote).item<std::int32_t>();
}

}  // namespace sluice::training::detail
