#include "train/stop.h"

#include <sluice/ops/creation.h>

#include <atomic>
#include <csignal>
#include <ctime>

namespace sluice::training {
namespace {

std::atomic<int> first_signal;
std::atomic<std::int64_t> first_milliseconds;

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

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = take_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

int StopVote::poll() {
  if (world_.size() == 1) return first_signal;
  const int agreed = votes_.defined() ? votes_.item<std::int32_t>() : 0;
  votes_ = all_reduce(full({}, first_signal, {.device = cpu()}), world_, parallel::Reduce::max);
  return agreed;
}

}  // namespace sluice::training
