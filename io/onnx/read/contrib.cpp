// ONNX Runtime's quantizer and optimiser write operators of its own domain. Each becomes the standard nodes
// that it stands for, so a quantized one is its float operator between a dequantization and a quantization.
#include "io/file.h"
#include "io/onnx/read/operators.h"
#include "io/onnx/read/stages.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;
using Name = std::string;

class Expansion : public NodeView {
 public:
  Expansion(const Node& node, int64_t opset, UniqueNames& names)
      : NodeView(node, opset), node_(node), names_(names) {}

  /// Returns no nodes for an operator that it does not know.
  std::vector<Node> nodes_for(std::string_view op) && {
    if (op == "QuantizeLinear" || op == "DequantizeLinear" || op == "Gelu")
      add(Name(op), node_.inputs, node_.attributes);
    if (op == "BiasGelu") add("Gelu", {biased(in(0), 1)});
    if (op == "FastGelu") add("Gelu", {biased(in(0), 1)}, {{"approximate", "tanh"}});
    if (op == "QuickGelu") add("Swish", {in(0)}, {{"alpha", get<float>("alpha", 1.702F)}});
    if (op == "QLinearAdd" || op == "QLinearMul") quantize(add(Name(op.substr(7)), {real(0), real(3)}), 6);
    if (op == "QLinearSigmoid" || op == "QLinearLeakyRelu" || op == "QLinearAveragePool" ||
        op == "QLinearGlobalAveragePool") {
      require(!flag("channels_last"), "it is channels-last");
      require(!flag("ceil_mode") || !flag("count_include_pad"),
              "it has both ceil_mode and count_include_pad");
      quantize(add(Name(op.substr(7)), {real(0)}, node_.attributes), 3);
    }
    if (op == "QLinearSoftmax") {
      require(integer("axis", -1) == -1 || (integer("opset", opset()) < 13) == (opset() < 13),
              "it follows another operator set");
      quantize(add("Softmax", {real(0)}, {{"axis", integer("axis", -1)}}), 3);
    }
    if (op == "QLinearWhere") quantize(add("Where", {in(0), real(1), real(4)}), 7);
    if (op == "QLinearConcat") concatenate();
    if (op == "QGemm") gemm();
    if (op == "SkipLayerNormalization") skip_layer_norm();
    if (op == "DynamicQuantizeLSTM") lstm();
    if (op == "FusedMatMul") matmul();
    if (nodes_.empty()) return {};
    nodes_.back().name = node_.name;
    nodes_.back().outputs = nodes_.back().op == "LSTM" ? node_.outputs : std::vector{node_.outputs[0]};
    return std::move(nodes_);
  }

 private:
  [[nodiscard]] Name in(std::size_t index) const { return has_input(index) ? node_.inputs[index] : ""; }

  Name add(const Name& op, std::vector<Name> inputs, NodeAttributes attributes = {}) {
    const Name result = names_.claim(fmt::format("{}/{}", name_of(node_), op));
    nodes_.push_back(
        {.op = op, .inputs = std::move(inputs), .outputs = {result}, .attributes = std::move(attributes)});
    return result;
  }

  /// A quantized operand is followed by its scale and its zero point.
  Name real(std::size_t index) { return add("DequantizeLinear", {in(index), in(index + 1), in(index + 2)}); }
  /// Without a zero point, the result has the type of the first operand.
  void quantize(const Name& x, std::size_t scale) {
    const Name zero = has_input(scale + 1)
                          ? in(scale + 1)
                          : add("CastLike", {add("Constant", {}, {{"value_int", 0}}), in(0)});
    add("QuantizeLinear", {x, in(scale), zero});
  }
  Name wide(const Name& x) { return x.empty() ? x : add("Cast", {x}, {{"to", code_of(DType::float32)}}); }

  Name biased(const Name& x, std::size_t bias) { return has_input(bias) ? add("Add", {x, in(bias)}) : x; }
  Name scale(const Name& x) {
    const auto alpha = get<float>("alpha", 1.0F);
    return alpha == 1 ? x
                      : add("Mul", {x, add("CastLike", {add("Constant", {}, {{"value_float", alpha}}), x})});
  }

  void concatenate() {
    std::vector<Name> parts;
    for (std::size_t index = 2; index < node_.inputs.size(); index += 3) parts.push_back(real(index));
    quantize(add("Concat", parts, node_.attributes), 0);
  }

  void gemm() {
    const auto matrix = [&](std::size_t index, const char* attribute) {
      return flag(attribute) ? add("Transpose", {in(index)}) : in(index);
    };
    const Name sums =
        biased(add("MatMulInteger", {matrix(0, "transA"), matrix(3, "transB"), in(2), in(5)}), 6);
    const Name y = scale(add("Mul", {wide(sums), add("Mul", {in(1), in(4)})}));
    if (has_input(7)) quantize(y, 7);
  }

  /// The weights are stored transposed, with a scale for each direction or each column. The states stay in
  /// floats.
  void lstm() {
    const Name by_column = add("Constant", {}, {{"value_ints", Integers{0, 1, -1}}});
    const auto weight = [&](std::size_t codes, std::size_t scale) {
      const Name steps = add("Sub", {wide(in(codes)), add("Reshape", {wide(in(scale + 1)), by_column})});
      return add("Transpose", {add("Mul", {steps, add("Reshape", {in(scale), by_column})})},
                 {{"perm", Integers{0, 2, 1}}});
    };
    add("LSTM", {in(0), weight(1, 8), weight(2, 10), in(3), in(4), in(5), in(6), in(7)}, node_.attributes);
  }

  void matmul() {
    require(!flag("transBatchA") && !flag("transBatchB"), "it transposes its batch");
    const auto matrix = [&](std::size_t index, const char* attribute) {
      return flag(attribute) ? add("Einsum", {in(index)}, {{"equation", "...ij->...ji"}}) : in(index);
    };
    scale(add("MatMul", {matrix(0, "transA"), matrix(1, "transB")}));
  }

  /// Its fourth output is the sum, which may overflow in 16 bits.
  void skip_layer_norm() {
    Name sum = add("Add", {wide(in(0)), wide(in(1))});
    if (has_input(4)) sum = add("Add", {sum, wide(in(4))});
    if (outputs() > 3 && !node_.outputs[3].empty())
      nodes_.push_back({.op = "CastLike", .inputs = {sum, in(0)}, .outputs = {node_.outputs[3]}});
    const Name y = add("LayerNormalization", {sum, wide(in(2)), wide(in(3))},
                       {{"epsilon", get<float>("epsilon", 1e-12F)}});
    add("CastLike", {y, in(0)});
  }

  const Node& node_;
  UniqueNames& names_;
  std::vector<Node> nodes_;
};

}  // namespace

std::set<std::string> expand_contrib_operators(Document& document) {
  std::set<std::string> quantized;
  constexpr std::string_view kDomain = "com.microsoft.";
  UniqueNames names = names_in(document);
  for (Node& node : std::exchange(document.nodes, {})) {
    std::vector<Node> parts;
    if (node.op.starts_with(kDomain) && !node.outputs.empty()) {
      parts = with_error_context(fmt::format("Sluice cannot run {} (at {:?})", node.op, name_of(node)), [&] {
        return Expansion(node, document.opset, names)
            .nodes_for(std::string_view(node.op).substr(kDomain.size()));
      });
    }
    if (!parts.empty() && (node.op.ends_with("QGemm") || node.op.ends_with("QuantizeLSTM")))
      quantized.insert(node.inputs.begin(), node.inputs.end());
    if (parts.empty()) parts.push_back(std::move(node));
    std::ranges::move(parts, std::back_inserter(document.nodes));
  }
  return quantized;
}

}  // namespace sluice::detail::onnx
