// Ends a run on SIGINT or SIGTERM, or at a callback's wish, at a step that all ranks agree on.
#pragma once

#include <sluice/parallel/communicator.h>

namespace sluice::training::detail {

/// While any of these exists, the two signals only request a stop. A SIGINT that comes a second or more after
/// the first signal still ends the process at once.
class StopSignals {
 public:
  StopSignals();
  /// The last one puts the program's own handlers back.
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  /// Returns the first signal that has come, or 0.
  [[nodiscard]] static int received();
  /// Delivers a signal that was held back to the program's handler, or else ends the process with it. Call it
  /// once all the ranks have let go of the signals.
  static void deliver(int signal);
};

/// This is a rank's vote if a callback wants to stop. A signal's number is higher, and so wins.
inline constexpr int kCallbackVote = 1;

class StopVote {
 public:
  explicit StopVote(const parallel::Communicator& world) : world_(world) {}

  /// Returns the highest vote of any rank, where 0 means to go on. Every rank calls it and gets the same
  /// answer. With several ranks the answer lags by one call, so that no rank waits for the step that was just
  /// queued.
  int poll(int vote);
  /// Returns the highest of these votes, and waits for it.
  [[nodiscard]] int decide(int vote) const;

 private:
  [[nodiscard]] Array highest(int vote) const;

  const parallel::Communicator& world_;
  Array votes_;
};

}  // namespace sluice::training::detail
