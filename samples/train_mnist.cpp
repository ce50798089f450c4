// Trains an image classifier on IDX files, as MNIST and Fashion-MNIST come. See docs/training.md.
#include "train/classifier.h"
#include "train/files.h"

int main(int argc, char** argv) {
  using namespace sluice::training;
  Program program("train_mnist", "Trains an image classifier on IDX files.",
                  {.num_epochs = 20, .batch_size = 64, .lr_step_epochs = {10}, .disp_batches = 100});
  ClassifierOptions classifier{.network = "mlp", .num_layers = 20};
  std::string folder = bundled("fashion-mnist");
  add_flags(program.flags, classifier);
  program.flags.add_text("data-dir", folder,
                         "Holds MNIST's four files under their usual names, plain or gzipped");
  return program.run(argc, argv, [&](const Run& run) {
    const auto training = open_mnist(folder, "train");
    const sluice::io::Image first = training->get(0).image;
    const sluice::io::LoaderOptions loader{.image_shape = {first.channels, first.height, first.width},
                                           .stddev = {255.0F}};
    fit_classifier(run, classifier,
                   {.training = {.dataset = training, .loader = loader},
                    .validation = {.dataset = open_mnist(folder, "t10k"), .loader = loader}});
  });
}
