// Implements ONNX's operators in terms of Sluice's. Each family of operators has its own file.
#pragma once

#include <sluice/ops.h>

#include <functional>
#include <limits>
#include <optional>

#include "io/model/graph.h"
#include "io/model/precision.h"
#include "io/onnx/document.h"
#include "ops/core/checks.h"
#include "ops/core/op.h"

namespace sluice::detail::onnx {

using Arrays = std::vector<Array>;

/// Reads a node's attributes, under the file's opset.
class NodeView {
 public:
  NodeView(const Node& node, std::int64_t opset) : node_(node), opset_(opset) {}

  [[nodiscard]] std::int64_t opset() const { return opset_; }
  [[nodiscard]] std::size_t outputs() const { return node_.outputs.size(); }
  [[nodiscard]] bool has_input(std::size_t index) const {
    return index < node_.inputs.size() && !node_.inputs[index].empty();
  }
  [[nodiscard]] bool has(std::string_view name) const { return node_.attributes.contains(name); }

  /// Throws if the attribute has another type, or if it is missing and there is no `otherwise`.
  template <typename T>
  [[nodiscard]] T get(std::string_view name, const std::optional<T>& otherwise = {}) const {
    const auto found = node_.attributes.find(name);
    if (found == node_.attributes.end()) {
      require(otherwise.has_value(), "it lacks the attribute {}", name);
      return *otherwise;
    }
    require(std::holds_alternative<T>(found->second), "its attribute {} has the wrong type", name);
    return std::get<T>(found->second);
  }
  [[nodiscard]] int integer(std::string_view name, std::optional<std::int64_t> otherwise = {}) const;
  [[nodiscard]] bool flag(std::string_view name, bool otherwise = false) const {
    return integer(name, otherwise ? 1 : 0) != 0;
  }
  [[nodiscard]] double number(std::string_view name, float otherwise) const {
    return get<float>(name, otherwise);
  }
  /// Returns the attribute, which must be one of `choices`. The first is the default.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> choices)
      const;  // NOLINT(modernize-use-nodiscard)

 private:
  const Node& node_;
  std::int64_t opset_;
};

/// Holds the arguments of one call to a node.
class Call : public NodeView {
 public:
  /// `numbers` holds the inputs that are constant scalars, for an operator that sets `takes_numbers`.
  Call(const NodeView& node, const LayerCall& layer, std::span<const std::optional<double>> numbers)
      : NodeView(node), layer_(layer), numbers_(numbers) {}

  /// Returns an undefined array if the input is omitted.
  Array operator[](std::size_t index) const { return layer_.input(index); }
  [[nodiscard]] const Arrays& inputs() const { return layer_.inputs; }
  /// Returns the input as a number if it is a constant scalar, and otherwise as an array.
  [[nodiscard]] Operand operand(std::size_t index) const;
  [[nodiscard]] Device device() const { return layer_.device; }
  [[nodiscard]] bool training() const { return layer_.training; }

  /// Returns an input listed in `Operator::reads`, and throws if a graph has no values for it.
  [[nodiscard]] Array concrete(std::size_t index) const;
  /// These return the values of an input listed in `Operator::reads`, or none if the input is omitted.
  [[nodiscard]] Integers integers(std::size_t index) const;
  [[nodiscard]] std::vector<double> numbers(std::size_t index) const;
  /// These two read an input that has one element.
  [[nodiscard]] std::int64_t integer_input(std::size_t index) const;
  [[nodiscard]] double scalar(std::size_t index, double otherwise) const;
  /// Reads a list from an input or, as in older opsets, from an attribute.
  [[nodiscard]] Integers list(std::size_t index, std::string_view attribute) const;

 private:
  const LayerCall& layer_;
  std::span<const std::optional<double>> numbers_;
};

struct Operator {
  std::function<Arrays(const Call&)> run;
  /// Counts the required inputs.
  std::size_t inputs = 1;
  /// Marks the inputs, such as a shape, whose values must be read before Sluice's operators can be called.
  Slots reads = 0;
  /// Gives the maximum number of outputs.
  std::size_t outputs = 1;
  /// Throws at load time for a variant that is not implemented.
  std::function<void(const NodeView&)> check{};
  bool takes_numbers = false;
  /// Is true if the result is random, or may be large even though the inputs are small.
  bool creates = false;
};
using Operators = std::map<std::string, Operator, std::less<>>;
inline constexpr std::size_t kAnyCount = std::numeric_limits<std::size_t>::max();

/// A loop or a recurrence is unrolled to at most this many steps.
inline constexpr std::int64_t kMostSteps = 1'000'000;

/// Adapts a function that returns one array to the signature of `Operator::run`.
template <typename Function>
std::function<Arrays(const Call&)> single(Function function) {
  return [=](const Call& call) { return Arrays{function(call)}; };
}

/// Converts to `int`, and throws if the number does not fit.
int narrowed(std::int64_t number);
std::vector<int> narrowed(const Integers& numbers);

/// Returns the ONNX type of a node's result, which Sluice may hold in a wider type.
StoredType result_type(const NodeView& node, DType held_as);

/// Holds the range of an integer type of up to 32 bits.
struct IntegerRange {
  explicit IntegerRange(StoredType type);
  std::int64_t lowest;
  std::int64_t highest;
};

/// Names the operator that `fuse_patterns` makes of an attention.
inline constexpr const char* kFusedAttention = "sluice.Attention";

/// Convolves as the attributes of a Conv node say, with no bias.
Array convolve(const NodeView& node, const Array& images, const Array& weight);

void add_arithmetic(Operators& table);
void add_arrangement(Operators& table);
void add_attention(Operators& table);
void add_control_flow(Operators& table);
void add_fourier(Operators& table);
void add_indexing(Operators& table);
void add_integers(Operators& table);
void add_layers(Operators& table);
void add_quantization(Operators& table);
void add_recurrent(Operators& table);
void add_regions(Operators& table);
void add_resize(Operators& table);
void add_running(Operators& table);
void add_selection(Operators& table);
void add_windows(Operators& table);
/// Returns null if there is no such operator.
const Operator* find_operator(std::string_view name);

}  // namespace sluice::detail::onnx
