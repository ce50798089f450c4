// Turns a traced network into a symbol, one node at a time.
#pragma once

#include <fmt/ranges.h>
#include <sluice/io/arrays.h>

#include <functional>
#include <map>
#include <vector>

#include "io/model/free_sizes.h"
#include "io/mxnet/symbol.h"
#include "ops/core/checks.h"

namespace sluice::detail::mxnet {

/// These format attribute values as Python writes them.
template <typename Range>
std::string tuple_of(const Range& values) {
  return fmt::format("({}{})", fmt::join(values, ", "), std::size(values) == 1 ? "," : "");
}
inline std::string text_of(bool flag) { return flag ? "True" : "False"; }
inline std::string text_of(const std::vector<std::int64_t>& values) { return tuple_of(values); }
template <typename Number>
  requires std::is_arithmetic_v<Number>
std::string text_of(Number number) {
  return fmt::to_string(number);
}

/// Returns the dtype to store. MXNet 1's operators take neither bool nor bfloat16, so both become float32.
DType stored_type(DType dtype);

class SymbolWriter {
 public:
  /// Set `keeps_output_names` if the user chose the names. Otherwise an output is named after its layer.
  SymbolWriter(const ModelGraph& network, bool keeps_output_names);

  const ModelValue& operator[](ValueIndex id) const { return network_[id]; }
  /// Returns the node that produces a value, or null.
  [[nodiscard]] const ModelNode* maker_of(ValueIndex id) const { return makers_[id]; }

  /// These return the entry for a value of the network, in its own dtype or cast to `dtype`.
  Entry operand(ValueIndex id);
  Entry operand(ValueIndex id, DType dtype) { return converted(operand(id), network_[id].dtype, dtype); }
  /// Adds a variable that is named after the node being written.
  Entry constant(const std::string& suffix, const Array& value);
  Entry emit(std::string op, std::vector<Entry> inputs, AttributeMap attributes = {});

  /// These throw if MXNet cannot make the sizes follow the batch.
  Entry converted(Entry x, DType from, DType to);
  Entry reshaped(Entry x, const Sizes& from, const Sizes& to);
  Entry broadcast(Entry x, Sizes from, const Sizes& to);
  Entry filled(const Sizes& shape, double value, DType dtype);

  /// Writes every node. Throws one error that lists all the nodes that MXNet cannot express.
  [[nodiscard]] std::pair<Symbol, io::ArrayFile> finish() &&;

 private:
  Entry add_variable(const std::string& name, const Array& value, const nn::ParameterOptions& options);
  [[nodiscard]] std::string name_of(ValueIndex id) const;
  void write(const ModelNode& node);

  const ModelGraph& network_;
  bool keeps_output_names_;
  std::vector<const ModelNode*> makers_;
  std::vector<std::optional<Entry>> entries_;
  UniqueNames names_;
  FreeSizes free_sizes_;
  /// Holds the name of the node being written.
  std::string current_;
  Symbol symbol_;
  std::map<std::string, Array> arrays_;
};

/// Holds the entries of a node's outputs.
struct Written {
  Written(Entry only) : entries{only} {}                        // NOLINT(google-explicit-constructor)
  Written(std::vector<Entry> all) : entries(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  std::vector<Entry> entries;
};

/// Translates a Sluice operator into MXNet's operators, or throws an error that says why it cannot.
using Translation = std::function<Written(SymbolWriter& out, const ModelNode& node)>;
using Translations = std::map<std::string_view, Translation>;

bool has_translation(std::string_view op);

Translations layer_translations();
Translations array_translations();

}  // namespace sluice::detail::mxnet
