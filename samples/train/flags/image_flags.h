// Implements MXNet's flags for image files and their augmentation.
#pragma once

#include <string>
#include <vector>

#include "train/classifier.h"

namespace sluice::training {

/// Has one member for each flag that `augment` does not cover. The defaults leave images unchanged.
struct ImageOptions {
  std::string data_train{};
  std::string data_val{};
  std::string data_train_idx{};
  std::string data_val_idx{};
  int num_examples = 0;
  bool benchmark = false;
  bool skip_bad_images = false;
  std::vector<int> image_shape{3, 224, 224};
  std::vector<float> rgb_mean{123.68F, 116.779F, 103.939F};
  std::vector<float> rgb_std{1, 1, 1};
  int resize = 0;
  io::Augmentation augment{};
  bool random_resized_crop = false;
  io::Interval random_area{};
  double min_random_aspect_ratio = 0;
  double max_random_aspect_ratio = 0;
  int min_crop_size = -1;
  int max_crop_size = -1;
};

void add_flags(Flags& flags, ImageOptions& options);

/// Returns the loaders' options, without data sets. Throws if the flags conflict.
ClassifierData image_pipelines(const ImageOptions& options);

/// Gives `data` the data sets that the flags name, and the names of their classes if they have any.
void open_image_files(const Run& run, const ImageOptions& options, ClassifierData& data);

/// Opens the records or the folders that the flags name, and trains on them. A training folder sets the
/// number of classes, unless `--num-classes` was given.
void fit_image_files(const Run& run, ClassifierOptions classifier, const ImageOptions& options);

}  // namespace sluice::training
