#pragma once

#include <sluice/shape.h>

#include <functional>
#include <optional>
#include <string>

#include "training/feed.h"
#include "training/options.h"
#include "training/schedule.h"

namespace sluice::training {

/// One rank's part.
struct Job {
  /// (channels, height, width).
  Shape image_shape;
  Feed training{};
  std::optional<Feed> validation{};
  Schedule schedule;
  /// For the log's first line; see `Flags::describe`.
  std::string arguments;
};

/// Starts the ranks that `options` asks for. Each builds the network and trains it on its job, and
/// rank 0 writes MXNet's log lines. Under `Options::test_io` they only load. Throws if the loss stops
/// being finite.
void fit(const Options& options, const std::function<Job(const parallel::Communicator&)>& make_job);

}  // namespace sluice::training
