// Ends a run on SIGINT or SIGTERM, at a step that all ranks agree on.
#pragma once

#include <sluice/parallel/communicator.h>

namespace sluice::training {

/// Installs handlers so that the two signals only request a stop. A SIGINT that comes a second or more after
/// the first signal still ends the process at once.
void catch_stop_signals();

/// `fit` throws this on every rank once it has saved the run.
struct Stopped {
  int signal;
};

class StopVote {
 public:
  explicit StopVote(const parallel::Communicator& world) : world_(world) {}

  /// Returns the signal that any rank has received, or 0. Every rank calls it and gets the same answer. With
  /// several ranks the answer lags by one call, so that no rank waits for the step that was just queued.
  int poll();

 private:
  const parallel::Communicator& world_;
  Array votes_;
};

}  // namespace sluice::training
