#include "train/program.h"

#include <fmt/format.h>
#include <sluice/debug.h>
#include <sluice/ops/random.h>

#include <atomic>
#include <cstdio>
#include <utility>

#include "train/outputs.h"

namespace sluice::training {

Program::Program(std::string name, const std::string& description, Options defaults)
    : options(std::move(defaults)), flags(name, description), name_(std::move(name)) {
  add_flags(flags, options);
  flags.heading("Model and data");
}

int Program::run(int argc, const char* const* argv, const std::function<void(const Run&)>& body) try {
  const Stopwatch since_start;
  survive_file_size_limit();
  const auto adapt = [this, was_adaptive = options.is_adaptive()] {
    if (options.is_adaptive() && !was_adaptive) flags.change_defaults({{"lr", "0.001"}});
    if (adapt_defaults) adapt_defaults();
  };
  if (!flags.parse(argc, argv, adapt)) {
    finish_printing();
    return 0;
  }
  if (after_flags) after_flags();
  check_options(fit_options(options, flags));
  if (options.check_seed.has_value()) configure_default_engine({.check_seed = *options.check_seed});
  seed(options.seed);
  set_numerics(numerics_of(options));
  if (options.detect_nans) set_detect_nans(true);
  std::atomic<int> status = 0;
  const auto rank = [&](const parallel::Communicator& world) {
    check_outputs(options, flags);
    Console console(world.rank() == 0);
    try {
      body({.program = name_,
            .flags = flags,
            .options = options,
            .world = world,
            .console = console,
            .since_start = since_start});
    } catch (const Stopped& stopped) {
      status = 128 + stopped.signal;  // as a shell reports it
    }
  };
  parallel::launch(rank, launch_options(options));
  finish_printing();
  return status;
} catch (const std::exception& error) {
  std::fputs(fmt::format("{}: {}\n", flags.program(), without_line(error.what())).c_str(),
             stderr);  // cannot throw
  return 1;
}

}  // namespace sluice::training
