// The settings that all training programs share.
#pragma once

#include <sluice/device.h>

#include <cstdint>
#include <string>
#include <vector>

#include "training/flags.h"

namespace sluice::training {

/// One member for each flag; `add_flags` says what they mean. The defaults are those of MXNet's
/// CIFAR-10 example.
struct Options {
  std::string network = "resnet";
  int num_layers = 110;
  int num_classes = 10;
  std::string gpus{};
  int num_epochs = 300;
  int batch_size = 128;
  double lr = 0.05;
  double lr_factor = 0.1;
  std::vector<int> lr_step_epochs{200, 250};
  std::string optimizer = "sgd";
  double mom = 0.9;
  double wd = 0.0001;
  int disp_batches = 20;
  int top_k = 0;
  int test_io = 0;
  int data_nthreads = 4;
  int max_steps = 0;
  std::uint64_t seed = 0;
  bool eager = false;

  /// The length of the whole run.
  [[nodiscard]] std::int64_t total_steps(std::int64_t batches_per_epoch) const;
};

void add_flags(Flags& flags, Options& options);

/// The device that a value of `--gpus` names.
Device choose_device(const std::string& gpus);

}  // namespace sluice::training
