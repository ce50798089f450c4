#pragma once

#include <sluice/shape.h>

#include <string>

#include "training/feed.h"
#include "training/options.h"
#include "training/schedule.h"

namespace sluice::training {

struct Job {
  /// (channels, height, width).
  Shape image_shape;
  Feed training{};
  Feed validation{};
  Schedule schedule;
  /// For the log's first line; see `Flags::describe`.
  std::string arguments;
};

/// Builds the network that `options` names on the default device and trains it, with MXNet's log
/// lines. Under `Options::test_io` it only loads. Throws if the loss stops being finite.
void fit(const Job& job, const Options& options);

}  // namespace sluice::training
