#include "training/options.h"

#include <fmt/format.h>
#include <sluice/error.h>

#include <algorithm>
#include <charconv>

namespace sluice::training {

std::int64_t Options::total_steps(std::int64_t batches_per_epoch) const {
  const std::int64_t all = batches_per_epoch * num_epochs;
  return max_steps > 0 ? std::min<std::int64_t>(all, max_steps) : all;
}

void add_flags(Flags& flags, Options& options) {
  flags.add_choice("network", options.network, {"resnet", "lenet", "mlp"}, "The network");
  flags.add_number("num-layers", options.num_layers, {.min = 0}, "The depth of resnet");
  flags.add_number("num-classes", options.num_classes, {.min = 1}, "The number of classes");
  flags.add_text("gpus", options.gpus, "A GPU's number, or auto for GPU 0 if there is one; else the CPU");
  flags.add_number("num-epochs", options.num_epochs, {.min = 1}, "Passes over the training data");
  flags.add_number("batch-size", options.batch_size, {.min = 1}, "Samples in each step");
  flags.add_number("lr", options.lr, {.min = 0}, "The learning rate");
  flags.add_number("lr-factor", options.lr_factor, {.min = 0}, "Multiplies the rate at each drop");
  flags.add_list("lr-step-epochs", options.lr_step_epochs, {.min = 0}, "The epochs at which the rate drops");
  flags.add_choice("optimizer", options.optimizer, {"sgd", "nag"}, "Plain or Nesterov momentum");
  flags.add_number("mom", options.mom, {.min = 0, .max = 1}, "Momentum");
  flags.add_number("wd", options.wd, {.min = 0}, "Weight decay");
  flags.add_number("disp-batches", options.disp_batches, {.min = 1}, "Batches between log lines");
  flags.add_number("top-k", options.top_k, {.min = 0}, "Also report top-k accuracy; 0 for none");
  flags.add_number("test-io", options.test_io, {.min = 0, .max = 1}, "1: only time one epoch's loading");
  flags.add_number("data-nthreads", options.data_nthreads, {.min = 1, .max = 1024}, "Threads that load data");
  flags.add_number("max-steps", options.max_steps, {.min = 0}, "Stop after this many steps; 0 for no limit");
  flags.add_number("seed", options.seed, {}, "Decides the first weights, the order and the augmentation");
  flags.add_switch("eager", options.eager, "Run each operator as it is called, instead of a compiled step");

  flags.add_unsupported("kv-store", {"device", "local"}, "other key-value stores");
  flags.add_unsupported("dtype", {"float32"}, "training in other types");
  flags.add_unsupported("model-prefix", {""}, "checkpoints");
  flags.add_unsupported("load-epoch", {""}, "checkpoints");
  flags.add_unsupported("monitor", {"0"}, "logging of array statistics");
}

Device choose_device(const std::string& gpus) {
  if (gpus.empty()) return cpu();
  if (gpus == "auto") return gpu_count() > 0 ? gpu(0) : cpu();
  int index = 0;
  const char* const last = gpus.data() + gpus.size();
  const auto [end, error] = std::from_chars(gpus.data(), last, index);
  if (error == std::errc() && end == last) return gpu(index);
  if (error == std::errc() && *end == ',') {
    throw Error(fmt::format("--gpus {}: Sluice does not support training on several GPUs", gpus));
  }
  throw Error(fmt::format("--gpus takes a GPU's number or auto, not '{}'", gpus));
}

}  // namespace sluice::training
