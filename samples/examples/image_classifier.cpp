// Trains a small residual network to name the clothes in the Fashion-MNIST images that come with Sluice.
// It shows modules, a loader that augments images, and `training::fit`.
//
//   c++ -O2 image_classifier.cpp $(pkg-config --cflags --libs sluice) -o image_classifier
//   ./image_classifier [EPOCHS]
#include <sluice/sluice.h>

#include <cstdlib>
#include <iostream>

namespace sl = sluice;
namespace nn = sl::nn;
using sl::Array;

nn::Sequential conv_bn(int inputs, int outputs, int stride = 1) {
  return nn::Sequential{nn::Conv2d(inputs, outputs, 3, {.stride = stride, .padding = 1, .bias = false}),
                        nn::BatchNorm(outputs)};
}

// `add` is libtorch's `register_module`. The module owns its child, and the member refers to it.
struct Residual : nn::Module {
  nn::Module& first;
  nn::Module& second;

  explicit Residual(int channels)
      : first(add("first", conv_bn(channels, channels))),
        second(add("second", conv_bn(channels, channels))) {}

  Array forward(const Array& x) override { return relu(x + second(relu(first(x)))); }
};

// Maps images (N, 1, 28, 28) to the scores of ten classes.
nn::Sequential make_network() {
  nn::Sequential net;
  net.append("stem", nn::Sequential{conv_bn(1, 16), nn::Relu()});
  net.append("stage1", nn::Sequential{conv_bn(16, 16, 2), nn::Relu(), Residual(16)});  // 14 x 14
  net.append("stage2", nn::Sequential{conv_bn(16, 32, 2), nn::Relu(), Residual(32)});  // 7 x 7
  net.append("head", nn::Sequential{nn::Flatten(), nn::Dropout(0.2), nn::Linear(32 * 7 * 7, 10)});
  return net;
}

// A loader is PyTorch's `DataLoader` with its transforms. It works on background threads, and its batches
// arrive on the default device.
sl::io::Loader open_loader(const std::string& split, bool for_training) {
  const std::filesystem::path folder = sl::io::sample_data("fashion-mnist");
  const auto images = sl::io::open_idx_dataset(folder / (split + "-images-idx3-ubyte.gz"),
                                               folder / (split + "-labels-idx1-ubyte.gz"));
  return {images,
          {.batch_size = 64,
           .image_shape = {1, 28, 28},
           .shuffle = for_training,
           .augment = {.random_mirror = for_training},
           .mean = {73},  // of pixels from 0 to 255
           .stddev = {90}}};
}

// Returns the accuracy of always answering with the commonest label.
double majority_accuracy(sl::io::Loader& loader) {
  Array counts = sl::zeros({10});
  for (const sl::io::Batch& batch : loader.epoch(0)) counts += sum(one_hot(batch.labels, 10), 0);
  return (max(counts) / sum(counts)).item<double>();
}

int main(int argc, char** argv) {
  const std::int64_t epochs = argc > 1 ? std::strtoll(argv[1], nullptr, 10) : 8;
  if (epochs < 1) {
    std::cerr << "usage: image_classifier [EPOCHS]\n";
    return 2;
  }
  // Arrays, layers and loaders are made on the default device, so nothing needs `.to(device)`.
  if (sl::gpu_count() > 0) sl::set_default_device(sl::gpu(0));

  sl::io::Loader train = open_loader("train", true);
  sl::io::Loader test = open_loader("t10k", false);
  nn::Sequential net = make_network();
  sl::optim::AdamW adam(net.parameters(), {.weight_decay = 0.05});
  sl::metrics::Accuracy accuracy;

  // `fit` compiles this function, with its gradients and the update, into one graph. It also calls it to
  // validate, in evaluation mode.
  const auto loss = [&](const sl::training::Batch& batch) {
    const Array scores = net(batch[0]);
    accuracy.add(scores, batch[1]);
    return cross_entropy(scores, batch[1]);
  };
  const sl::training::History history = sl::training::fit(
      {.model = net,
       .optimizers = {adam},
       .training = train,
       .validation = test,
       .loss = loss,
       .metrics = {{"accuracy", accuracy}}},
      {.epochs = epochs, .schedule = sl::optim::one_cycle(0.01, epochs * train.batches_per_epoch())});

  std::cout << "Held-out accuracy: " << history.validation("accuracy") << ", against "
            << majority_accuracy(test) << " for the commonest class\n";
}
