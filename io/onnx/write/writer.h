// Translates the nodes of a traced network into ONNX nodes. Each family of operators has its own file.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "io/model/free_sizes.h"
#include "io/onnx/document.h"

namespace sluice::detail::onnx {

/// This is the first opset that has LayerNormalization. See also `Writer::use_opset_18`.
inline constexpr std::int64_t kWrittenOpset = 17;

/// Refers to a value of the ONNX graph. An omitted input has an empty name.
struct Ref {
  std::string name{};
  DType dtype = DType::float32;

  [[nodiscard]] bool is_given() const { return !name.empty(); }
};
using Refs = std::vector<Ref>;

/// Returns the dtype in which to compute `dtype`, as few ONNX operators take bfloat16, bytes or booleans.
DType working_type(DType dtype);

class Writer {
 public:
  /// Translates the graph. The initialisers for the network's arrays do not have their values yet.
  static Document translate(const ModelGraph& network);

  /// These return the node that is being translated, its inputs and its outputs.
  [[nodiscard]] const ModelNode& node() const { return *node_; }
  [[nodiscard]] const ModelValue& in(std::size_t index) const { return network_[node_->input(index)]; }
  [[nodiscard]] const ModelValue& out(std::size_t index = 0) const { return network_[node_->outputs[index]]; }
  [[nodiscard]] Ref input(std::size_t index) const;
  /// Returns an input, cast to the working dtype of the first output.
  Ref operand(std::size_t index) { return cast(input(index), working_type(out().dtype)); }

  /// Adds a node whose results have the dtype of its first input.
  Ref add(const std::string& op, const Refs& inputs, NodeAttributes attributes = {});
  Refs add_several(std::size_t outputs, const std::string& op, const Refs& inputs,
                   NodeAttributes attributes = {});
  /// Adds a node whose result has the given dtype.
  Ref add_as(DType dtype, const std::string& op, const Refs& inputs, NodeAttributes attributes = {});

  /// Raises the file's opset to the first that has bitwise operators, and scatters by maximum and minimum.
  void use_opset_18() { document_.opset = 18; }

  Ref scalar(double number, DType dtype);
  Ref integers(const Integers& list);
  /// Returns the sizes as a vector, which is computed from the free axes if necessary.
  Ref sizes(const Sizes& list);
  /// Returns one of the node's options as a scalar.
  Ref option(std::string_view name, DType dtype);

  Ref cast(const Ref& x, DType dtype);
  Ref reshape(const Ref& x, const Sizes& shape);
  Ref full(const Sizes& shape, const Ref& value) { return add("Expand", {value, sizes(shape)}); }
  Ref unsqueeze(const Ref& x, std::int64_t axis) { return add("Unsqueeze", {x, integers({axis})}); }
  Ref squeeze(const Ref& x, std::int64_t axis) { return add("Squeeze", {x, integers({axis})}); }

 private:
  explicit Writer(const ModelGraph& network);
  Ref constant(DType dtype, const Integers& shape, std::string bytes);
  Ref computed(Size size);
  [[nodiscard]] ValueInfo info_of(const ModelValue& value) const;
  /// From opset 18 on, every reduction takes its axes as an input.
  void move_axes_to_inputs();
  /// Gives `results` the dtypes and names of the node's outputs. The node's ONNX nodes start at `first`.
  void finish_node(const Refs& results, std::size_t first);

  const ModelGraph& network_;
  const ModelNode* node_ = nullptr;
  Document document_;
  UniqueNames names_;
  /// Caches constants by their dtype, rank and bytes.
  std::map<std::string, Ref> constants_;
  FreeSizes free_sizes_;
  /// Caches the value that computes each free size, as a vector of one element.
  std::map<Size, Ref> computed_sizes_;
};

/// Returns a value of any dtype for each output, or throws to say why ONNX cannot express the node.
using Translation = std::function<Refs(Writer&)>;
using Translations = std::map<std::string, Translation, std::less<>>;

bool has_translation(std::string_view op);

void add_arithmetic(Translations& table);
void add_arrangement(Translations& table);
void add_layers(Translations& table);

}  // namespace sluice::detail::onnx
