// Decides which initialisers of another program's file are parameters, buffers or constants.
#include <algorithm>
#include <cctype>
#include <sstream>
#include <unordered_set>

#include "io/onnx/conventions.h"
#include "io/onnx/read/operators.h"
#include "io/onnx/read/stages.h"

namespace sluice::detail::onnx {
namespace {

enum class Role : std::uint8_t { unknown, parameter, buffer, constant };

/// Reads what PyTorch's exporters leave in a file about the origin of its initialisers.
class TorchOrigins {
 public:
  explicit TorchOrigins(const Document& document)
      : is_torchscript_(document.producer == "pytorch" && document.torch_signature.empty()) {
    // A line reads: p_fc_weight: PARAMETER target='fc.weight'
    std::istringstream lines(document.torch_signature);
    for (std::string line; std::getline(lines, line);) {
      const auto says = [&](const char* kind) { return line.find(kind) != std::string::npos; };
      for (const std::string& name : quoted_in(line))
        roles_[name] = says(": PARAMETER ") ? Role::parameter
                       : says(": BUFFER ")  ? Role::buffer
                                            : Role::constant;
    }
  }

  [[nodiscard]] Role role_of(const Tensor& tensor) const {
    if (roles_.contains(tensor.name)) return roles_.at(tensor.name);
    if (is_torchscript_ && tensor.sizes.empty())
      return is_in_state_dict(tensor.name) ? Role::parameter : Role::constant;
    if (roles_.empty() || tensor.folded_from.empty()) return Role::unknown;
    const auto is_parameter = [&](const std::string& name) {
      return roles_.contains(name) && roles_.at(name) == Role::parameter;
    };
    return std::ranges::any_of(quoted_in(tensor.folded_from), is_parameter) ? Role::parameter
                                                                            : Role::constant;
  }

 private:
  static std::vector<std::string> quoted_in(const std::string& text) {
    std::vector<std::string> names;
    std::istringstream parts(text);
    for (std::string outside, name; std::getline(parts, outside, '\'') && std::getline(parts, name, '\'');)
      names.push_back(name);
    return names;
  }

  /// The older exporter numbers the values that it folds, or names them as in "onnx::Mul_7".
  static bool is_in_state_dict(const std::string& name) {
    return name.find_first_of(":/") == std::string::npos &&
           std::isdigit(static_cast<unsigned char>(name[0])) == 0;
  }

  bool is_torchscript_;
  std::map<std::string, Role> roles_;
};

bool is_floating(const Tensor& tensor) {
  return std::ranges::any_of(std::array{DType::float32, DType::float64, DType::float16, DType::bfloat16},
                             [&](DType dtype) { return tensor.type == code_of(dtype); });
}

constexpr std::array<std::string_view, 6> kMasking{"Add", "Clip", "Max", "Min", "Sub", "Where"};

/// A mask or a bound holds infinities, or numbers near the end of its type's range.
bool has_extremes(const Array& x) {
  return !all(abs(x) < (x.dtype() == DType::float16 ? 3e4 : 1e30)).item<bool>();
}

}  // namespace

Conventions guess_conventions(const Document& document, const std::set<std::string>& constants,
                              const std::filesystem::path& path) {
  std::unordered_set<std::string> statistics;
  std::unordered_set<std::string> settings;
  std::unordered_set<std::string> addends;
  std::unordered_set<std::string> measured_scales;
  for (const Node& node : document.nodes) {
    if (node.op == "DynamicQuantizeLinear" && node.outputs.size() > 1)
      measured_scales.insert(node.outputs[1]);
    if (node.op == "Mul" && measured_scales.contains(node.inputs[0])) settings.insert(node.inputs[1]);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.op == "BatchNormalization" && i >= 3) statistics.insert(node.inputs[i]);
      if (std::ranges::count(kMasking, node.op) > 0 || has_subgraph(node)) addends.insert(node.inputs[i]);
      const bool is_scale = node.op.starts_with("QLinear") || (node.op.ends_with("uantizeLinear") && i > 0);
      if (is_scale || contains(find_operator(node.op)->reads, i)) settings.insert(node.inputs[i]);
    }
  }
  const TorchOrigins origins(document);
  Conventions conventions;
  for (const Tensor& tensor : document.initializers) {
    Role role = is_floating(tensor) && !constants.contains(tensor.name) && !settings.contains(tensor.name)
                    ? origins.role_of(tensor)
                    : Role::constant;
    if (statistics.contains(tensor.name)) role = Role::buffer;
    if (role == Role::unknown) {
      const bool is_mask = addends.contains(tensor.name) && has_extremes(load_tensor(tensor, path, cpu()));
      role = tensor.sizes.empty() || is_mask ? Role::constant : Role::parameter;
    }
    if (role == Role::buffer) conventions.weights[tensor.name] = std::nullopt;
    if (role == Role::parameter)
      conventions.weights[tensor.name] = nn::ParameterOptions{.decay = tensor.sizes.size() > 1};
  }
  return conventions;
}

}  // namespace sluice::detail::onnx
