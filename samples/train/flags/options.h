// Defines the settings that all training programs share.
#pragma once

#include <sluice/graph.h>
#include <sluice/numerics.h>
#include <sluice/parallel/communicator.h>
#include <sluice/parallel/distribute.h>
#include <sluice/train.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "train/flags/flags.h"

namespace sluice::training {

/// Each member holds the flag of the same name. `add_flags` says what they mean.
struct Options {
  int num_epochs = 1;
  int max_steps = 0;
  int batch_size = 128;
  std::string initializer = "default";
  std::string optimizer = "sgd";
  double lr = 0.05;
  std::string lr_schedule = "step";
  double lr_factor = 0.1;
  std::vector<int> lr_step_epochs{};
  int warmup_steps = 0;
  double mom = 0.9;
  double wd = 0.0001;
  double clip_norm = 0;
  double muon_lr_factor = 0.4;
  double muon_mom = 0.95;
  int muon_iterations = 5;
  bool muon_normalize = false;
  std::uint64_t seed = 0;
  std::string model_prefix{};
  std::optional<int> load_epoch{};
  bool resume = false;
  bool overwrite = false;
  int save_period = 1;
  int save_steps = 0;
  int disp_batches = 20;
  int val_period = 1;
  bool log_elapsed = false;
  bool summary = false;
  int monitor = 0;
  std::string metrics{};
  std::string report{};
  bool test_io = false;
  bool eager = false;
  std::string dtype = "float32";
  std::string tf32 = "convolutions";
  bool deterministic = false;
  std::optional<int> check_seed{};
  bool detect_nans = false;
  std::string memory_budget{};
  bool replay = true;
  std::string profile{};
  int profile_steps = 20;
  std::string graph_dot{};
  std::string memory_svg{};
  std::string gpus{};
  std::string devices{};
  std::string kv_store = "device";
  int num_servers = 0;
  std::string gc_type = "none";
  double gc_threshold = 0.5;
  bool overlap = true;
  bool shard = false;
  double timeout = parallel::LaunchOptions().timeout_seconds;
  double patience = parallel::LaunchOptions().patience_seconds;
  /// This has no flag. It splits the layers over the devices (model parallelism) instead of replicating them.
  bool spread_layers = false;
  /// This has no flag either. It validates the model before the first step too.
  bool validate_first = false;
  /// A program whose steps accumulate gradients adds this flag.
  int micro_batches = 1;

  /// Returns the number of steps in the whole run.
  [[nodiscard]] std::int64_t total_steps(std::int64_t batches_per_epoch) const;
  /// Returns whether the optimiser normalises gradients, and so needs a far lower learning rate than SGD.
  [[nodiscard]] bool is_adaptive() const { return optimizer.starts_with("adam") || optimizer == "rmsprop"; }
};

/// A program that is `eager` by default gets no flags for a compiled step.
void add_flags(Flags& flags, Options& options);

/// These throw if the flags conflict. `fit_options` leaves out the schedule and the rank.
void check_outputs(const Options& options, const Flags& flags);
FitOptions fit_options(const Options& options, const Flags& flags);
DType precision_of(const Options& options);
Numerics numerics_of(const Options& options);
parallel::LaunchOptions launch_options(const Options& options);
parallel::DistributeOptions distribute_options(const Options& options);
/// Returns the devices for a rank's layers: only the rank's own device, unless `spread_layers` is set.
std::vector<Device> layer_devices(const Options& options, const parallel::Communicator& world);
/// Returns a rank's share of its process's `--batch-size`.
int batch_of_rank(const Options& options, const parallel::Communicator& world);

}  // namespace sluice::training
