// Declares the zoo of image classifiers. Each takes images (N, channels, height, width) and returns logits
// (N, classes). docs/training.md says which reference implementation each follows.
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
nn::Sequential lenet(const ModelOptions& options);
nn::Sequential alexnet(const ModelOptions& options);
nn::Sequential vgg(const ModelOptions& options);
/// Builds the pre-activation ResNet, choosing its stages from the depth and the image height by MXNet's
/// rules. A depth of 6n+2 that those rules reject gets three stages of n basic units; any other rejected
/// depth throws. Parameters have MXNet's names, with dots for some underscores: "stage1_unit1.conv1.weight".
nn::Sequential resnet(const ModelOptions& options);
/// Builds the post-activation ResNet of torchvision and timm, with their names: "layer1.0.conv1.weight".
nn::Sequential resnet_v1(const ModelOptions& options);
nn::Sequential resnext(const ModelOptions& options);
nn::Sequential inception_bn(const ModelOptions& options);
nn::Sequential mobilenet(const ModelOptions& options);
nn::Sequential mobilenet_v2(const ModelOptions& options);
nn::Sequential mobilenet_v3_small(const ModelOptions& options);
/// Builds the network of `train_cifar10 --recipe fast`. In evaluation mode it averages the logits of each
/// image and of its mirror image.
nn::Sequential fastnet(const ModelOptions& options);

/// Returns the names that `--network` and `make` accept.
std::vector<std::string> names();
nn::Sequential make(const std::string& name, const ModelOptions& options);

/// Returns the name of the network's last layer, which produces the logits.
std::string head_of(const std::string& name);

/// Counts non-trainable parameters too, as MXNet does.
std::int64_t count_parameters(const nn::Module& model);

}  // namespace sluice::models
