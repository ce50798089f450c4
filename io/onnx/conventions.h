// Describes what Sluice adds to an ONNX file, in metadata that other readers ignore. See docs/onnx.md.
#pragma once

#include <sluice/nn/module.h>

#include <map>
#include <optional>
#include <string>

namespace sluice::detail::onnx {

struct Conventions {
  /// Maps each parameter to its options, and each buffer to nullopt. All other initialisers are constants.
  std::map<std::string, std::optional<nn::ParameterOptions>> weights;
  /// Maps a layer's name to its output value, for the layers that no value is named after.
  std::map<std::string, std::string> aliases;
};

/// Throws if `metadata` has one of the reserved keys already.
void add_conventions(std::map<std::string, std::string>& metadata, const Conventions& conventions);
/// Removes and parses the reserved keys. Returns nullopt for a foreign file, and throws for a later version.
std::optional<Conventions> take_conventions(std::map<std::string, std::string>& metadata);

}  // namespace sluice::detail::onnx
