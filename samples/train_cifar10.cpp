// Trains an image classifier with the flags, defaults and log lines of MXNet 0.11's train_cifar10.py.
// `--recipe fast` changes the defaults to ones that give a good model in minutes. See docs/training.md.
#include "train/flags/image_flags.h"

namespace {

/// tests/bench/torch_cifar_fast.py has the same settings.
void use_fast_recipe(sluice::training::Program& program, const std::string& network) {
  sluice::training::Flags& flags = program.flags;
  flags.change_defaults({{"network", "fastnet"},
                         {"image-shape", "3,32,32"},
                         {"rgb-std", "64,64,64"},
                         {"label-smoothing", "0.2"},
                         {"num-epochs", "12"},
                         {"batch-size", "1024"},
                         {"optimizer", "muon"},
                         {"lr-schedule", "linear"},
                         {"pad-size", "2"},
                         {"reflect-padding", "1"},
                         {"mirror-alternately", "1"},
                         {"max-random-h", "0"},
                         {"max-random-s", "0"},
                         {"max-random-l", "0"},
                         {"val-period", "4"},
                         {"log-elapsed", "1"}});
  if (program.options.is_adaptive()) return;
  flags.change_defaults({{"lr", "1.25"},
                         {"mom", "0.85"},
                         {"wd", "0.0016"},
                         {"muon-lr-factor", "0.1"},
                         {"muon-mom", "0.7"},
                         {"muon-iterations", "3"},
                         {"muon-normalize", "1"}});
  // Only fastnet's small activations allow so high a rate for the biases and the last layer.
  if (network != "fastnet") flags.change_defaults({{"lr", "0.125"}, {"muon-lr-factor", "1"}});
}

}  // namespace

int main(int argc, char** argv) {
  using namespace sluice::training;
  Program program("train_cifar10", "Trains an image classifier, as MXNet 0.11's example does.",
                  {.num_epochs = 300, .lr_step_epochs = {200, 250}});
  ClassifierOptions classifier;
  ImageOptions images{.data_train = "data/cifar10_train.rec",
                      .data_val = "data/cifar10_val.rec",
                      .num_examples = 50000,
                      .image_shape = {3, 28, 28},
                      .augment = {.pad = 4,
                                  .random_crop = true,
                                  .max_hue = 36,
                                  .max_saturation = 50,
                                  .max_lightness = 50,
                                  .random_mirror = true}};
  std::string recipe = "mxnet";
  program.flags.add_choice("recipe", recipe, {"mxnet", "fast"},
                           "The defaults of the flags that are not given");
  add_flags(program.flags, classifier);
  add_flags(program.flags, images);
  program.adapt_defaults = [&] {
    if (recipe == "fast") use_fast_recipe(program, classifier.network);
  };
  return program.run(argc, argv, [&](const Run& run) { fit_image_files(run, classifier, images); });
}
