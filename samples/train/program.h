// Provides the `main` of a training program:
//
//   Program program("train_it", "Trains it.", {.num_epochs = 3});
//   program.flags.add_number("width", width, {.min = 1}, "Units in a layer");
//   return program.run(argc, argv, [&](const Run& run) {
//     It model(width);
//     fit(run, {.model = model, .training = ..., .loss = ..., .name = "it"});
//   });
#pragma once

#include <sluice/parallel/communicator.h>

#include <functional>
#include <string>

#include "train/console.h"
#include "train/flags/flags.h"
#include "train/flags/options.h"

namespace sluice::training {

/// Holds what each rank receives.
struct Run {
  const std::string& program;
  const Flags& flags;
  const Options& options;
  const parallel::Communicator& world;
  /// Only rank 0's console prints.
  Console& console;
  Stopwatch since_start{};
};

/// `fit` throws this on every rank once it has saved a run that a signal stopped.
struct Stopped {
  int signal;
};

class Program {
 public:
  /// The program starts with the flags of `Options`.
  Program(std::string name, const std::string& description, Options defaults);

  /// Reads the flags, and calls `body` on each rank that they ask for. Returns the exit status, after
  /// printing one line if something was thrown.
  int run(int argc, const char* const* argv, const std::function<void(const Run&)>& body);

  Options options;
  Flags flags;
  /// Changes the defaults that depend on other flags. `--help` shows the result.
  std::function<void()> adapt_defaults;
  /// Is called after the flags are parsed, and before any rank starts.
  std::function<void()> after_flags;

 private:
  std::string name_;
};

}  // namespace sluice::training
