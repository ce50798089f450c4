// Measures predictors, and prints a line of JSON. The peer is onnxruntime_inference.py.
//
//   inference float32|int8 NETWORK BATCH   times a network of depth 50 on 224x224 images
//   inference export NETWORK FILE          saves the same network as ONNX
//   inference accuracy PREFIX FOLDER       scores an MXNet checkpoint on CIFAR-10, in float32 and in int8
#include <fmt/format.h>
#include <sluice/io.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <numeric>

#include "models/models.h"
#include "train/console.h"

namespace {

using namespace sluice;

Array random_images(std::int64_t count) { return randn({count, 3, 224, 224}); }

/// No two batch norms are alike, or an optimiser could merge them.
nn::Sequential make_network(const std::string& name) {
  nn::Sequential network = models::make(name, {.image_shape = {3, 224, 224}, .classes = 1000, .layers = 50});
  for (nn::Buffer& statistic : network.buffers())
    statistic.value.assign(statistic.value + (0.05 * randn(statistic.value.shape())));
  return network;
}

void time_runs(const Predictor& predictor, const Array& images) {
  constexpr int kWarmUpRuns = 2;
  constexpr double kSeconds = 2;
  for (int run = 0; run < kWarmUpRuns; ++run) predictor(images).wait();
  std::vector<double> seconds;
  std::vector<float> scores;
  while (seconds.size() < 3 || std::reduce(seconds.begin(), seconds.end()) < kSeconds) {
    const training::Stopwatch time;
    scores = predictor(images).to_vector<float>();
    seconds.push_back(time.seconds());
  }
  std::ranges::sort(seconds);
  fmt::print("{{\"samples_per_sec\": {}, \"weight_bytes\": {}}}\n",
             static_cast<double>(images.shape()[0]) / seconds[seconds.size() / 2], predictor.weight_bytes());
}

io::Loader cifar_loader(const std::filesystem::path& folder) {
  return {io::open_folder_dataset(folder),
          {.batch_size = 100,
           .image_shape = {3, 32, 32},
           .shuffle = true,
           .mean = {0.4914F * 255, 0.4822F * 255, 0.4465F * 255},
           .stddev = {0.2023F * 255, 0.1994F * 255, 0.2010F * 255}}};
}

double accuracy(const Predictor& predictor, io::Loader& loader) {
  std::int64_t right = 0;
  std::int64_t all = 0;
  for (const io::Batch& batch : loader.epoch(0)) {
    right += sum(argmax(predictor(batch.images), 1) == batch.labels).item<std::int64_t>();
    all += batch.labels.size();
  }
  return static_cast<double>(right) / static_cast<double>(all);
}

void compare_accuracy(const std::string& prefix, const std::filesystem::path& folder) {
  constexpr int kCalibrationBatches = 5;
  io::Model model = io::load_model(prefix + "-symbol.json", prefix + "-0000.params");
  io::Loader training = cifar_loader(folder / "train");
  io::Loader validation = cifar_loader(folder / "val");
  std::vector<Array> batches;
  batches.reserve(kCalibrationBatches);
  for (int index = 0; index < kCalibrationBatches; ++index)
    batches.push_back(training.batch(0, index).images);
  fmt::print("{{\"float32\": {}, \"int8\": {}}}\n", accuracy(Predictor(model, batches[0]), validation),
             accuracy(Predictor::quantized(model, batches), validation));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view what = argc == 4 ? argv[1] : "";
  if (what == "float32" || what == "int8") {
    nn::Sequential network = make_network(argv[2]);
    const Array images = random_images(std::stoi(argv[3]));
    time_runs(what == "int8" ? Predictor::quantized(network, {random_images(2)}) : Predictor(network, images),
              images);
  } else if (what == "export") {
    nn::Sequential network = make_network(argv[2]);
    io::save_onnx(argv[3], network, random_images(1));
  } else if (what == "accuracy") {
    compare_accuracy(argv[2], argv[3]);
  } else {
    throw Error("takes float32|int8 NETWORK BATCH, export NETWORK FILE, or accuracy PREFIX FOLDER");
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "inference: {}\n", error.what());
  return 1;
}
