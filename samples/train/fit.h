// Calls the library's `fit` as a program's flags say.
#pragma once

#include <sluice/train.h>

#include <cstdint>

#include "train/program.h"

namespace sluice::training {

/// Trains the task. Every rank calls it. A task with no optimiser gets the one that the flags choose.
/// `--lr-step-epochs` counts epochs of `scheduled_batches`, or of the feed's batches if that is 0.
///
/// Under `--test-io` it only loads data, and returns no records. If a signal asks for a stop, it saves a
/// checkpoint and throws `Stopped`.
History fit(const Run& run, Task task, std::int64_t scheduled_batches = 0);

}  // namespace sluice::training
