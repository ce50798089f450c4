// Recognises the float32 layers that exporters write as several nodes. The last node of a pattern becomes the
// whole layer, and the others stay for any further reader.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <unordered_map>

#include "io/onnx/read/operators.h"
#include "io/onnx/read/stages.h"

namespace sluice::detail::onnx {
namespace {

using Name = std::string;

class Patterns {
 public:
  Patterns(const Document& document, const Conventions& conventions)
      : opset_(document.opset), conventions_(conventions) {
    for (const Tensor& tensor : document.initializers) tensors_.emplace(tensor.name, &tensor);
    for (const Node& node : document.nodes) makers_.emplace(node.outputs[0], &node);
  }

  /// Returns the node that replaces this one, if any.
  [[nodiscard]] std::optional<Node> fused(const Node& node) const {
    for (const auto pattern : {&Patterns::attention, &Patterns::transposed_matmul, &Patterns::gelu,
                               &Patterns::layer_norm, &Patterns::rms_norm}) {
      std::optional<Node> found = (this->*pattern)(node);
      if (!found) continue;
      found->name = node.name;
      found->outputs = node.outputs;
      return found;
    }
    return std::nullopt;
  }

 private:
  /// A MatMul reads its second operand transposed at no cost.
  [[nodiscard]] std::optional<Node> transposed_matmul(const Node& node) const {
    const Node* transpose =
        node.op == "MatMul" && node.attributes.empty() ? maker(node.inputs[1], "Transpose") : nullptr;
    const Integers order = transpose != nullptr ? list(*transpose, "perm") : Integers();
    if (order.size() < 2) return {};
    Integers swapped(order.size());
    std::iota(swapped.begin(), swapped.end(), 0);
    std::swap(swapped[swapped.size() - 2], swapped.back());
    if (order != swapped) return {};
    return Node{
        .op = "MatMul", .inputs = {node.inputs[0], transpose->inputs[0]}, .attributes = {{"transB", 1}}};
  }

  /// Matches x·(erf(x / √2) + 1)·0.5, which is how opsets before 20 express GELU.
  [[nodiscard]] std::optional<Node> gelu(const Node& node) const {
    const auto with_number = [&](const Node* each, float value) {
      return each != nullptr && number(each->inputs[1]) == value;
    };
    const Node* product =
        node.op == "Mul" && with_number(&node, 0.5F) ? maker(node.inputs[0], "Mul") : nullptr;
    const Node* sum = product != nullptr ? maker(product->inputs[1], "Add") : nullptr;
    const Node* error = with_number(sum, 1) ? maker(sum->inputs[0], "Erf") : nullptr;
    const Node* quotient = error != nullptr ? maker(error->inputs[0], "Div") : nullptr;
    if (!with_number(quotient, std::numbers::sqrt2_v<float>) || quotient->inputs[0] != product->inputs[0])
      return {};
    return Node{.op = "Gelu", .inputs = {product->inputs[0]}};
  }

  /// Matches gamma·x / sqrt(mean(x²) + epsilon), over the last axis.
  [[nodiscard]] std::optional<Node> rms_norm(const Node& node) const {
    if (node.op != "Mul") return {};
    const std::size_t gamma = is_vector(node.inputs[0]) ? 0 : 1;
    const Name& scaled = node.inputs[1 - gamma];
    const Node* quotient = maker(scaled, "Div");
    const Node* product = maker(scaled, "Mul");
    if (!is_vector(node.inputs[gamma]) || (quotient == nullptr && product == nullptr)) return {};
    const Name& x = (quotient != nullptr ? quotient : product)->inputs[0];
    const Node* root =
        maker(quotient != nullptr ? quotient->inputs[1] : inverted(product->inputs[1]), "Sqrt");
    const Node* sum = root != nullptr ? maker(root->inputs[0], "Add") : nullptr;
    const std::optional<float> epsilon = sum != nullptr ? number(sum->inputs[1]) : std::nullopt;
    const Node* squares = epsilon >= 0 ? maker(averaged(sum->inputs[0]), "Pow") : nullptr;
    if (squares == nullptr || number(squares->inputs[1]) != 2 || squares->inputs[0] != x) return {};
    return Node{
        .op = "RMSNormalization", .inputs = {x, node.inputs[gamma]}, .attributes = {{"epsilon", *epsilon}}};
  }

  /// Matches an RMS norm of x − mean(x), plus beta.
  [[nodiscard]] std::optional<Node> layer_norm(const Node& node) const {
    const Node* scaled =
        node.op == "Add" && is_vector(node.inputs[1]) ? maker(node.inputs[0], "Mul") : nullptr;
    const std::optional<Node> norm = scaled != nullptr ? rms_norm(*scaled) : std::nullopt;
    const Node* centred = norm ? maker(norm->inputs[0], "Sub") : nullptr;
    if (centred == nullptr || averaged(centred->inputs[1]) != centred->inputs[0]) return {};
    return Node{.op = "LayerNormalization",
                .inputs = {centred->inputs[0], norm->inputs[1], node.inputs[1]},
                .attributes = norm->attributes};
  }

  /// Matches softmax(scale·query·keyᵀ + mask)·value. PyTorch sets the weights of a hidden row from NaN to 0.
  [[nodiscard]] std::optional<Node> attention(const Node& node) const {
    if (node.op != "MatMul" || !node.attributes.empty()) return {};
    const Node* choice = maker(node.inputs[0], "Where");
    const Node* test =
        choice != nullptr && number(choice->inputs[1]) == 0 ? maker(choice->inputs[0], "IsNaN") : nullptr;
    const bool drops_nan = test != nullptr && test->inputs[0] == choice->inputs[2];
    const Node* softmax = maker(drops_nan ? test->inputs[0] : node.inputs[0], "Softmax");
    if (softmax == nullptr) return {};
    const Node* sum = maker(softmax->inputs[0], "Add");
    float scale = 1;
    const Node* scores =
        maker(unscaled(sum != nullptr ? sum->inputs[0] : softmax->inputs[0], scale), "MatMul");
    if (scores == nullptr || !scores->attributes.empty()) return {};
    Node fused{
        .op = kFusedAttention,
        .inputs = {unscaled(scores->inputs[0], scale), unscaled(scores->inputs[1], scale), node.inputs[1]},
        .attributes = softmax->attributes};
    if (sum != nullptr) fused.inputs.push_back(sum->inputs[1]);
    fused.attributes["scale"] = scale;
    fused.attributes["drops_nan"] = drops_nan ? 1 : 0;
    return fused;
  }

  /// If the value is another times or over a number, this returns that other, and multiplies `scale` to
  /// match.
  [[nodiscard]] Name unscaled(const Name& value, float& scale) const {
    const Node* product = maker(value, "Mul");
    const Node* node = product != nullptr ? product : maker(value, "Div");
    const std::optional<float> factor = node != nullptr ? number(node->inputs[1]) : std::nullopt;
    if (!factor || !std::isnormal(*factor)) return value;
    scale = product != nullptr ? scale * *factor : scale / *factor;
    return node->inputs[0];
  }

  /// These two return the x of which the value is the reciprocal, or the mean over the last axis, or else "".
  [[nodiscard]] Name inverted(const Name& value) const {
    if (const Node* node = maker(value, "Reciprocal")) return node->inputs[0];
    const Node* node = maker(value, "Div");
    return node != nullptr && number(node->inputs[0]) == 1 ? node->inputs[1] : "";
  }
  [[nodiscard]] Name averaged(const Name& value) const {
    const Node* mean = maker(value, "ReduceMean");
    if (mean == nullptr || !NodeView(*mean, opset_).flag("keepdims", true)) return "";
    const bool is_last = mean->inputs.size() > 1 ? element<std::int64_t>(mean->inputs[1], 1) == -1
                                                 : list(*mean, "axes") == Integers{-1};
    return is_last ? mean->inputs[0] : "";
  }

  [[nodiscard]] const Node* maker(const Name& value, std::string_view op) const {
    const auto found = makers_.find(value);
    return !value.empty() && found != makers_.end() && found->second->op == op ? found->second : nullptr;
  }

  [[nodiscard]] Integers list(const Node& node, std::string_view attribute) const {
    return NodeView(node, opset_).get<Integers>(attribute, Integers());
  }

  [[nodiscard]] const Tensor* tensor(const Name& value, DType dtype, std::size_t rank) const {
    const auto found = tensors_.find(value);
    const bool fits = found != tensors_.end() && found->second->type == code_of(dtype) &&
                      found->second->sizes.size() == rank;
    return fits ? found->second : nullptr;
  }

  /// Returns the value if it is a constant of one element.
  template <Element T>
  [[nodiscard]] std::optional<T> element(const Name& value, std::size_t rank) const {
    const Tensor* found = tensor(value, dtype_of<T>, rank);
    if (found == nullptr || found->bytes.size() != sizeof(T) || conventions_.weights.contains(value))
      return std::nullopt;
    T result;
    std::memcpy(&result, found->bytes.data(), sizeof(T));
    return result;
  }
  [[nodiscard]] std::optional<float> number(const Name& value) const { return element<float>(value, 0); }
  [[nodiscard]] bool is_vector(const Name& value) const {
    return tensor(value, DType::float32, 1) != nullptr;
  }

  std::int64_t opset_;
  const Conventions& conventions_;
  std::unordered_map<Name, const Tensor*> tensors_;
  std::unordered_map<Name, const Node*> makers_;
};

}  // namespace

void fuse_patterns(Document& document, const Conventions& conventions) {
  const Patterns patterns(document, conventions);
  std::vector<std::pair<Node*, Node>> replacements;
  for (Node& node : document.nodes) {
    if (std::optional<Node> fused = patterns.fused(node)) replacements.emplace_back(&node, std::move(*fused));
  }
  for (auto& [node, fused] : replacements) *node = std::move(fused);
}

}  // namespace sluice::detail::onnx
