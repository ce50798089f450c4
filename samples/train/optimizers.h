// Builds the optimiser and the schedule that the flags choose from <sluice/optim.h>.
#pragma once

#include <sluice/optim.h>
#include <sluice/optim/schedule.h>

#include <cstdint>

#include "train/flags/options.h"

namespace sluice::training {

/// Applies `--initializer` to the module, gives all ranks the weights of rank 0, and returns an optimiser for
/// them. Every rank calls it.
optim::Optimizer start_optimizer(const nn::Module& module, const Options& options,
                                 const parallel::Communicator& world);

optim::Schedule make_schedule(const Options& options, std::int64_t steps_per_epoch, std::int64_t steps);

}  // namespace sluice::training
