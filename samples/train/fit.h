#pragma once

#include "train/program.h"
#include "train/report/history.h"
#include "train/task.h"
#include "train/trainer.h"

namespace sluice::training {

/// Trains the task's model as the flags say, and validates it after each epoch. Every rank calls it. Under
/// `--test-io` it only loads data, and returns no records. Throws if the loss stops being finite or every
/// step is skipped. If a signal asks for a stop, it saves a checkpoint and throws `Stopped`.
History fit(const Run& run, const Task& task);

}  // namespace sluice::training
