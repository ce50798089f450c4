// Stores with a model how its images are preprocessed and what its classes are called, and applies that.
//
//   io::save_onnx("net.onnx", net, example, {.metadata = io::image_metadata(validation_options, classes)});
//   Array pixels = io::preprocess(io::load_image("photo.jpg"), io::load_model("net.onnx").metadata());
#pragma once

#include <sluice/io/loader.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sluice::io {

/// Holds the text that ONNX files, MXNet symbols, safetensors files and checkpoints store beside the weights.
///
/// Five keys describe an image model. "image_shape" is the centre crop, as in "3,224,224". An image is first
/// scaled to "shorter_side"; if that is missing or 0, it is scaled to the crop only if it is smaller, or over
/// 1.5 times as large. A pixel from 0 to 255 then becomes (pixel - "mean") / "stddev", each of which is one
/// number or three. "classes" is a JSON list of names.
using Metadata = std::map<std::string, std::string>;

/// Returns the metadata of a model that takes the images of a loader with these options, and whose scores
/// stand for `classes`. Only `image_shape`, `shorter_side`, `mean` and `stddev` are stored, so give the
/// validation loader's options. With no `image_shape`, only the classes are stored. Throws if a value is out
/// of range.
Metadata image_metadata(const LoaderOptions& options, const std::vector<std::string>& classes = {});

/// Returns loader options with the metadata's `image_shape`, `shorter_side`, `mean` and `stddev`. Throws if
/// it has no "image_shape", or if a value is malformed.
LoaderOptions loader_options_of(const Metadata& metadata);

/// Returns the (channels, height, width) that the metadata gives, if any. Throws if the value is malformed.
std::optional<Shape> image_shape_of(const Metadata& metadata);

/// Returns the names of the classes, or none if the metadata has none. Throws if the value is malformed.
std::vector<std::string> classes_of(const Metadata& metadata);

/// Scales, crops and normalises an image of any size as the metadata says, converting it to grey or RGB.
/// Returns float32 of shape (channels, height, width). Throws as `loader_options_of` does.
Array preprocess(const Image& image, const Metadata& metadata, Device device = default_device());

}  // namespace sluice::io
