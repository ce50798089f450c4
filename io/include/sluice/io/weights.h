// Saves and loads a module's parameters and buffers by name. See docs/checkpoints.md.
#pragma once

#include <sluice/io/arrays.h>
#include <sluice/nn/module.h>

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

namespace sluice::io {

/// Returns copies of the module's parameters and then its buffers, with their dotted names and devices.
ArrayFile weights_of(const nn::Module& module);
/// Works like `save_arrays(path, weights_of(module))`, but makes no copies.
void save_weights(const std::filesystem::path& path, const nn::Module& module);

/// Returns the name that a file's array has as a weight, or nothing if it is other state of a checkpoint.
std::optional<std::string> weight_name(const std::string& stored,
                                       const std::map<std::string, std::string>& metadata);

struct LoadWeightsOptions {
  /// If true, loading throws and changes nothing unless the report is `complete`. If false, what fits loads.
  bool strict = true;
  /// Maps each name in the file, without MXNet's "arg:" or "aux:", to the name to look for in the module. An
  /// empty result skips the array and leaves it out of the report.
  std::function<std::string(const std::string& name)> rename{};
};

/// Says which arrays `load_weights` loaded, and which it could not.
struct LoadWeightsReport {
  /// Describes an array whose name matches, but whose shape differs or which is a float on only one side.
  struct Mismatch {
    std::string name;
    Shape in_module;
    Shape in_file;
    DType type_in_module;
    DType type_in_file;
  };

  /// These lists use the module's names. Missing and mismatched arrays keep their values.
  std::vector<std::string> loaded{};
  std::vector<std::string> missing{};
  std::vector<Mismatch> mismatched{};
  /// This list uses the file's names, after `rename`.
  std::vector<std::string> unused{};

  /// Returns whether every array of the file and of the module found its match.
  [[nodiscard]] bool complete() const { return missing.empty() && mismatched.empty() && unused.empty(); }
};

/// These format the report as one line, with the first few names of each list.
std::string to_string(const LoadWeightsReport& report);
std::ostream& operator<<(std::ostream& out, const LoadWeightsReport& report);

/// Overwrites the module's parameters and buffers with the arrays of the same names, in the module's dtypes
/// and on its devices. Optimisers and compiled functions see the new values. A name with no exact match is
/// tried as MXNet and PyTorch spell it, so "arg:unit1_bn_gamma" and "unit1.bn.weight" both load
/// "unit1.bn.gamma". From a checkpoint, only the weights are loaded.
///
/// Throws what `load_arrays` does, and if two arrays have the same name after `rename`.
///
/// Equal names pair first. The others are compared with dots taken for underscores, and then with these
/// spellings. One that fits several names loads none, and a tied weight needs only one of its names.
///
/// - The prefixes "arg:", "aux:", "module." and "_orig_mod." are dropped.
/// - "gamma" and "beta" may be "weight" and "bias", and a fixed gamma keeps its value.
/// - "running_mean" and "running_variance" may be "moving_mean", "moving_var" or "running_var", and
///   "num_batches_tracked" is ignored.
/// - "slope" may be "gamma", "alpha" or "weight".
/// - "weight_ih_l0" may be "l0_i2h_weight" or a cell's "weight_ih", and "bias_hh_l0_reverse" may be
///   "r0_h2h_bias".
/// - "query", "key" and "value" may be "in_proj_weight" and "in_proj_bias", cut in three, and "output" may be
///   "out_proj".
LoadWeightsReport load_weights(nn::Module& module, const std::filesystem::path& path,
                               const LoadWeightsOptions& options = {}, Where where = Where::current());
LoadWeightsReport load_weights(nn::Module& module, const ArrayFile& file,
                               const LoadWeightsOptions& options = {}, Where where = Where::current());

}  // namespace sluice::io
