// Trains an image classifier on IDX files, as MNIST and Fashion-MNIST come. See docs/training.md.
#include <fmt/format.h>
#include <sluice/io.h>
#include <sluice/sluice.h>

#include <filesystem>

#include "training/fit.h"

namespace {

namespace fs = std::filesystem;
namespace sl = sluice;
using namespace sluice::training;

/// The build gives the way there from this program, so that the two can move together.
fs::path bundled_data() {
  return (fs::read_symlink("/proc/self/exe").parent_path() / SLUICE_BUNDLED_DATA).lexically_normal();
}

/// `part` is "train" or "t10k".
std::shared_ptr<sl::io::Dataset> open_part(const fs::path& folder, const std::string& part) {
  const auto find = [&](const std::string& name) {
    return fs::exists(folder / name) ? folder / name : folder / (name + ".gz");
  };
  return sl::io::open_idx_dataset(find(part + "-images-idx3-ubyte"), find(part + "-labels-idx1-ubyte"));
}

}  // namespace

int main(int argc, char** argv) try {
  Options options{.network = "mlp",
                  .num_layers = 20,
                  .num_epochs = 20,
                  .batch_size = 64,
                  .lr_step_epochs = {10},
                  .disp_batches = 100};
  std::string folder = bundled_data();
  std::string schedule = "step";
  Flags flags("train_mnist", "Trains an image classifier on IDX files.");
  add_flags(flags, options);
  flags.add_text("data-dir", folder, "Holds MNIST's four files under their usual names, plain or gzipped");
  flags.add_choice("lr-schedule", schedule, {"step", "one-cycle"},
                   "Drops, or a rise to --lr and a fall to 0");
  if (!flags.parse(argc, argv)) return 0;

  fit(options, [&](const sl::parallel::Communicator& world) {
    const auto training = open_part(folder, "train");
    const auto validation = open_part(folder, "t10k");
    const sl::io::Image first = training->get(0).image;
    const sl::io::LoaderOptions images{.image_shape = {first.channels, first.height, first.width},
                                       .stddev = {255.0F}};
    Job job{.image_shape = images.image_shape,
            .training = training_feed(training, images, options, world),
            .validation = validation_feed(validation, images, options, world),
            .schedule = step_schedule(options, std::ssize(*training) / world.processes()),
            .arguments = flags.describe()};
    if (schedule == "one-cycle") {
      job.schedule = one_cycle_schedule(options.lr, options.total_steps(job.training.batches_per_epoch));
    }
    return job;
  });
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "train_mnist: {}\n", error.what());
  return 1;
}
