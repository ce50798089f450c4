// A generative adversarial network, run eagerly: one network draws images, and another tells them from real
// ones. Each has its own optimiser. See docs/training.md.
#include <sluice/sluice.h>

#include <cerrno>
#include <fstream>
#include <limits>
#include <system_error>

#include "train/fit.h"
#include "train/flags/words.h"
#include "train/images.h"
#include "train/optimizers.h"
#include "train/outputs.h"

namespace {

using namespace sluice;
using namespace sluice::training;

constexpr int kNoise = 64;
constexpr int kSide = 28;
constexpr int kGrid = 10;

struct Gan : nn::Module {
  /// From noise to pixels between -1 and 1.
  nn::Module& generator = add(
      "generator", nn::Sequential(nn::Linear(kNoise, 64 * 7 * 7, {.bias = false}),
                                  nn::Function([](const Array& x) { return reshape(x, {-1, 64, 7, 7}); }),
                                  nn::BatchNorm(64), nn::Relu(),
                                  nn::ConvTranspose2d(64, 32, 4, {.stride = 2, .padding = 1, .bias = false}),
                                  nn::BatchNorm(32), nn::Relu(),
                                  nn::ConvTranspose2d(32, 1, 4, {.stride = 2, .padding = 1}), nn::Tanh()));
  /// From pixels to the log-odds that they are real.
  nn::Module& discriminator =
      add("discriminator",
          nn::Sequential(nn::Conv2d(1, 32, 4, {.stride = 2, .padding = 1}), nn::LeakyRelu(0.2),
                         nn::Conv2d(32, 64, 4, {.stride = 2, .padding = 1, .bias = false}), nn::BatchNorm(64),
                         nn::LeakyRelu(0.2), nn::Flatten(), nn::Linear(64 * 7 * 7, 1)));

  /// The discriminator's loss, if the right answer is `real`.
  Array loss(const Array& images, bool real) {
    const Array odds = astype(discriminator(images), DType::float32);
    return binary_cross_entropy_with_logits(odds, full_like(odds, real ? 1 : 0));
  }
};

void write_picture(const std::string& path, const std::vector<std::uint8_t>& png, std::ios::openmode mode) {
  std::ofstream file(path, mode | std::ios::binary);
  file.write(reinterpret_cast<const char*>(png.data()), std::ssize(png));
  file.close();
  if (!file) throw Error("--picture: cannot write " + path + ": " + std::generic_category().message(errno));
}

/// Throws unless the picture can be written, and changes no file.
void check_picture(const std::string& path) {
  std::error_code reported_by_write;
  const bool is_new = !std::filesystem::exists(std::filesystem::symlink_status(path, reported_by_write));
  write_picture(path, {}, std::ios::app);
  if (is_new) remove_file(path);
}

/// Writes a PNG file of the images side by side.
void save_grid(const Array& images, const std::string& path) {
  const Array rows = swapaxes(reshape(images, {kGrid, kGrid, kSide, kSide}), 1, 2);
  const std::vector<std::uint8_t> png =
      io::encode_png({.height = kGrid * kSide,
                      .width = kGrid * kSide,
                      .channels = 1,
                      .pixels = round((rows + 1) * 127.5).to_vector<std::uint8_t>()});
  write_picture(path, png, std::ios::trunc);
}

}  // namespace

int main(int argc, char** argv) {
  Program program("train_gan", "Trains a network to draw images like those of an IDX file.",
                  {.num_epochs = 10,
                   .batch_size = 64,
                   .optimizer = "adam",
                   .lr = 0.0005,
                   .mom = 0.5,
                   .wd = 0,
                   .disp_batches = 50,
                   .eager = true});
  std::string folder = io::sample_data("fashion-mnist");
  std::string picture_path = "gan_samples.png";
  program.flags.add_text("data-dir", folder, "Holds MNIST's training files under their usual names");
  program.flags.add_text("picture", picture_path,
                         "A PNG file of samples, rewritten after each epoch; empty for none");
  program.after_flags = [&] {
    if (!picture_path.empty() && !lower_case(picture_path).ends_with(".png"))
      throw Error("--picture writes a PNG file, so its name must end in .png, not '" + picture_path + "'");
  };
  return program.run(argc, argv, [&](const Run& run) {
    const Images real{
        .dataset = open_mnist(folder, "train"),
        .loader = {
            .image_shape = {1, kSide, kSide}, .shorter_side = kSide, .mean = {127.5F}, .stddev = {127.5F}}};
    const bool draws = !picture_path.empty() && run.world.rank() == 0 && !run.options.test_io;
    if (draws) check_picture(picture_path);
    Gan gan;
    nn::initialize(gan, nn::init::normal(0.02));
    optim::Optimizer generating = start_optimizer(gan.generator, run.options, run.world);
    optim::Optimizer discriminating = start_optimizer(gan.discriminator, run.options, run.world);
    metrics::Mean generator_loss;
    metrics::Mean discriminator_loss;

    const auto step = [&](const Batch& batch) {
      const Array fake = gan.generator(randn({batch[0].shape()[0], kNoise}));
      const Array fooled = gan.loss(batch[0], true) + gan.loss(detach(fake), false);
      discriminating.minimize(fooled);
      const Array caught = gan.loss(fake, true);
      generating.minimize(caught);
      discriminator_loss.add(fooled);
      generator_loss.add(caught);
      return detach(fooled) + detach(caught);
    };
    const Array shown = randn({kGrid * kGrid, kNoise});
    const auto show = [&](Progress& /*progress*/) {
      if (draws) save_grid(gan.generator(shown), picture_path);
    };
    const auto save_onnx = [&](const std::string& path, const auto& metadata) {
      io::save_onnx(path, gan.generator, shown, {.metadata = metadata});
    };
    // There is no validation, so only --summary calls the loss.
    fit(run, {.model = gan,
              .optimizers = {generating, discriminating},
              .training = training_feed(run, real, std::numeric_limits<std::int64_t>::max()),
              .loss = [&](const Batch& /*batch*/) { return gan.loss(gan.generator(shown), true); },
              .step = step,
              .metrics = {{"generator_loss", generator_loss}, {"discriminator_loss", discriminator_loss}},
              .after_epoch = show,
              .name = "gan",
              .save_onnx = save_onnx});
    if (draws) run.console.log("Saved samples to " + picture_path);
  });
}
