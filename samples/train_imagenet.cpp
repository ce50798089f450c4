// Trains an image classifier on photographs of any size, from records or from a folder for each class.
// With no --data-train, it shows the same pipeline at work on the bundled images. See docs/training.md.
#include "train/flags/image_flags.h"

int main(int argc, char** argv) {
  using namespace sluice::training;
  Program program("train_imagenet", "Trains an image classifier on records, or on a folder for each class.",
                  {.num_epochs = 80, .lr = 0.1, .lr_step_epochs = {30, 60}});
  ClassifierOptions classifier{.num_layers = 50, .num_classes = 1000};
  ImageOptions images{.rgb_std = {58.393F, 57.12F, 57.375F},
                      .resize = 256,
                      .augment = {.random_mirror = true},
                      .random_resized_crop = true,
                      .random_area = {.min = 0.08, .max = 1},
                      .max_random_aspect_ratio = 0.25};
  add_flags(program.flags, classifier);
  add_flags(program.flags, images);

  const auto uses_bundled = [&] { return images.data_train.empty() && !images.benchmark; };
  program.after_flags = [&] {
    if (!uses_bundled()) return;
    if (!images.data_val.empty()) throw sluice::Error("--data-val needs --data-train");
    program.flags.change_defaults({{"num-layers", "8"},
                                   {"num-classes", "10"},
                                   {"image-shape", "3,32,32"},
                                   {"resize", "34"},
                                   {"min-random-area", "0.6"},
                                   {"batch-size", "64"},
                                   {"num-epochs", "4"},
                                   {"lr-schedule", "one-cycle"}});
  };
  return program.run(argc, argv, [&](const Run& run) {
    if (!uses_bundled()) return fit_image_files(run, classifier, images);
    ClassifierData data = image_pipelines(images);
    data.training.dataset = open_mnist(sluice::io::sample_data("fashion-mnist"), "train");
    data.validation.dataset = open_mnist(sluice::io::sample_data("fashion-mnist"), "t10k");
    fit_classifier(run, classifier, data);
  });
}
