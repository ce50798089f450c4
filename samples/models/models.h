// Declares the zoo of image classifiers. Each takes images (N, channels, height, width) and returns logits
// (N, classes). docs/training.md says which implementation each follows.
//
// Except in fastnet, weights start normal with variance 2 / fan-in. Given the same weights, the networks that
// follow torchvision or MXNet's larger examples have their sources' parameter counts, and their scores within
// 1e-4 of the largest; tests/samples/zoo_golden.py lists the depths that are checked.
#pragma once

#include <sluice/nn.h>

#include <string>
#include <vector>

namespace sluice::models {

struct ModelOptions {
  /// The shape is (channels, height, width).
  Shape image_shape{3, 28, 28};
  int classes = 10;
  /// Sets the depth of a network that comes in several depths. 0 selects a common depth.
  int layers = 0;
};

nn::Sequential mlp(const ModelOptions& options);
/// Needs images of at least 16x16.
nn::Sequential lenet(const ModelOptions& options);
/// Needs images of at least 63x63. Here and in `vgg`, the first dense layer is sized for the image, in place
/// of torchvision's adaptive pooling.
nn::Sequential alexnet(const ModelOptions& options);
/// The usual depth is 11. A pooling is left out once a side is 1.
nn::Sequential vgg(const ModelOptions& options);
/// Builds the pre-activation ResNet, choosing its stages from the depth and the image height by MXNet's
/// rules. A depth of 6n+2 that those rules reject gets three stages of n basic units; any other rejected
/// depth throws. Parameters have MXNet's names, with dots for some underscores: "stage1_unit1.conv1.weight".
///
/// Above 28 pixels, depths 18 and 34 have four stages of basic units, 64 to 512 wide, and 50, 101, 152, 200
/// and 269 four of bottlenecks, 256 to 2048 wide. Up to 28 pixels, 9n+2 from 164 has three stages of n
/// bottlenecks. Images higher than 32 first pass a 7x7 convolution and a pooling, each of stride 2. ResNet-20
/// has 272,544 parameters, and ResNet-110 has 1,730,784.
nn::Sequential resnet(const ModelOptions& options);
/// Builds the post-activation ResNet of torchvision and timm, with their names: "layer1.0.conv1.weight". The
/// usual depth is 18.
nn::Sequential resnet_v1(const ModelOptions& options);
/// The usual depth is 50, or 29 in three stages for small images. Up to 32 pixels high, the stem is one 3x3
/// convolution.
nn::Sequential resnext(const ModelOptions& options);
/// Takes its smaller form for images up to 32 pixels high.
nn::Sequential inception_bn(const ModelOptions& options);
nn::Sequential mobilenet(const ModelOptions& options);
nn::Sequential mobilenet_v2(const ModelOptions& options);
nn::Sequential mobilenet_v3_small(const ModelOptions& options);
/// Builds the network of `train_cifar10 --recipe fast`. In evaluation mode it averages the logits of each
/// image and of its mirror image. A fixed convolution first whitens each 2x2 patch. Each of three stages then
/// has a 3x3 convolution, max pooling, batch norm and ReLU, and the same again without the pooling. The
/// convolutions start as identities, with random filters for the channels that they add.
nn::Sequential fastnet(const ModelOptions& options);

/// Returns the names that `--network` and `make` accept.
std::vector<std::string> names();
nn::Sequential make(const std::string& name, const ModelOptions& options);

/// Returns the name of the network's last layer, which produces the logits.
std::string head_of(const std::string& name);

/// Counts non-trainable parameters too, as MXNet does.
std::int64_t count_parameters(const nn::Module& model);

}  // namespace sluice::models
