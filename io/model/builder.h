#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "io/model/graph.h"

namespace sluice::detail {

/// Builds an `io::Model` for an importer. Names are kept as the file spells them, including any dots.
class ModelBuilder {
 public:
  /// The model takes its inputs in the order in which they are added, with the required ones first.
  ValueIndex add_input(io::ModelInput input);
  /// These two copy the array on its own device, and throw if a parameter or buffer already has the name.
  ValueIndex add_parameter(const std::string& name, const Array& value,
                           const nn::ParameterOptions& options = {});
  ValueIndex add_buffer(const std::string& name, const Array& value);
  /// Adds an array that the module lists neither as a parameter nor as a buffer.
  ValueIndex add_constant(const std::string& name, const Array& value);

  /// Returns a value for each of `output_names`. A layer whose name is taken gets a suffix: "_2", "_3"...
  std::vector<ValueIndex> add_layer(const io::ModelLayer& layer, std::vector<ValueIndex> inputs,
                                    const std::vector<std::string>& output_names, LayerFunction function);

  /// These mark the last layer. See `ModelValue::is_static` and `ModelNode::reads_values`.
  void mark_static();
  void mark_reads_values() { graph_.nodes.back().reads_values = true; }

  /// Returns the value's array, which is undefined for an input or a layer's result.
  [[nodiscard]] const Array& array_of(ValueIndex value) const { return graph_.values.at(value).array; }

  /// Builds the model, naming each output after its value. Unneeded layers and weights are dropped.
  [[nodiscard]] io::Model finish(const std::vector<ValueIndex>& outputs,
                                 std::map<std::string, std::string> metadata = {}) const;

 private:
  ValueIndex add_weight(ModelValue value);

  ModelGraph graph_;
  std::set<std::string> weight_names_;
  UniqueNames layer_names_;
};

}  // namespace sluice::detail
