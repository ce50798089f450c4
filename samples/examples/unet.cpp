// Trains a U-Net to label each pixel of a noisy picture as background, disc or square. The program draws the
// pictures itself. It shows skip connections, batches made by a function, and a metric of your own.
//
//   c++ -O2 unet.cpp $(pkg-config --cflags --libs sluice) -o unet
//   ./unet [EPOCHS]
#include <sluice/sluice.h>

#include <cstdlib>
#include <iostream>

namespace sl = sluice;
namespace nn = sl::nn;
using sl::Array;
using sl::training::Batch;

constexpr int kSize = 32;
constexpr int kClasses = 3;

nn::Sequential double_conv(int inputs, int outputs) {
  const nn::Conv2dOptions same{.padding = 1, .bias = false};
  return nn::Sequential{nn::Conv2d(inputs, outputs, 3, same),  nn::BatchNorm(outputs), nn::Relu(),
                        nn::Conv2d(outputs, outputs, 3, same), nn::BatchNorm(outputs), nn::Relu()};
}

// Maps pictures (N, 1, H, W) to scores (N, classes, H, W). `add` is libtorch's `register_module`.
struct UNet : nn::Module {
  nn::Module& encode1 = add("encode1", double_conv(1, 8));
  nn::Module& encode2 = add("encode2", double_conv(8, 16));
  nn::Module& bottom = add("bottom", double_conv(16, 32));
  nn::Module& up2 = add("up2", nn::ConvTranspose2d(32, 16, 2, {.stride = 2}));
  nn::Module& decode2 = add("decode2", double_conv(16 + 16, 16));
  nn::Module& up1 = add("up1", nn::ConvTranspose2d(16, 8, 2, {.stride = 2}));
  nn::Module& decode1 = add("decode1", double_conv(8 + 8, 8));
  nn::Module& head = add("head", nn::Conv2d(8, kClasses, 1));

  Array forward(const Array& x) override {
    const Array full = encode1(x);
    const Array half = encode2(max_pool2d(full));
    Array y = bottom(max_pool2d(half));
    y = decode2(sl::concatenate({up2(y), half}, 1));
    y = decode1(sl::concatenate({up1(y), full}, 1));
    return head(y);
  }
};

// Returns pictures (N, 1, H, W) of three shapes each, and their labels (N, H, W). Discs and squares are
// equally bright, so only the outline tells them apart.
Batch draw_pictures(int count) {
  const sl::Shape per_picture{count, 1, 1};
  const Array columns = sl::arange(kSize);
  const Array rows = columns(sl::ellipsis, sl::newaxis);  // columns[..., None]
  Array labels = sl::zeros({count, kSize, kSize}, {.dtype = sl::DType::int64});
  for (int shape = 0; shape < 3; ++shape) {
    const Array dx = abs(columns - sl::uniform(4, kSize - 4, per_picture));
    const Array dy = abs(rows - sl::uniform(4, kSize - 4, per_picture));
    const Array kind = sl::randint(1, kClasses, per_picture);
    const Array distance = where(kind == 1, sqrt(dx * dx + dy * dy), maximum(dx, dy));
    labels = where(distance < sl::uniform(3, 6, per_picture), kind, labels);
  }
  return {expand_dims((labels > 0) + 0.25 * sl::randn(labels.shape()), 1), labels};
}

// Returns the intersection over union of the predicted and the true pixels, averaged over the classes.
double mean_iou(const Array& predicted, const Array& labels) {
  Array total = sl::zeros({});
  for (int label = 0; label < kClasses; ++label)
    total += sum((predicted == label) & (labels == label)) / sum((predicted == label) | (labels == label));
  return total.item<double>() / kClasses;
}

int main(int argc, char** argv) {
  const std::int64_t epochs = argc > 1 ? std::strtoll(argv[1], nullptr, 10) : 6;
  if (epochs < 1) {
    std::cerr << "usage: unet [EPOCHS]\n";
    return 2;
  }
  if (sl::gpu_count() > 0) sl::set_default_device(sl::gpu(0));

  // A feed gives `fit` its batches. This one draws new pictures for each of an epoch's 100 steps.
  const sl::training::Feed pictures(100, [](auto /*epoch*/, auto /*index*/) { return draw_pictures(16); });
  const Batch test = draw_pictures(256);
  UNet net;
  sl::optim::Adam adam(net.parameters());

  // The classes are on the last axis unless you say otherwise.
  const auto loss = [&](const Batch& batch) { return cross_entropy(net(batch[0]), batch[1], {.axis = 1}); };
  // IoU is no mean over batches, so it is measured on the whole test set after each epoch.
  const auto measure = [&]() -> std::vector<sl::training::Reading> {
    return {{"IoU", mean_iou(argmax(net(test[0]), 1), test[1])}};
  };
  const sl::training::History history = sl::training::fit(
      {.model = net, .optimizers = {adam}, .training = pictures, .loss = loss, .measure = measure},
      {.epochs = epochs, .schedule = sl::optim::one_cycle(0.01, epochs * pictures.batches_per_epoch())});

  std::cout << "Held-out mean IoU: " << history.validation("IoU") << ", against "
            << mean_iou(squeeze(test[0], 1) > 0.5, test[1]) << " for calling every bright pixel a disc\n";
}
