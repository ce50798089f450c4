// Implements MXNet's operators in terms of Sluice's. Each file in `operators/` registers one family.
#pragma once

#include <sluice/nn/init.h>
#include <sluice/ops.h>

#include <functional>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "io/model/graph.h"
#include "io/mxnet/attributes.h"
#include "ops/core/checks.h"

namespace sluice::detail::mxnet {

/// Limits the number of elements that a file may request by giving sizes alone.
inline constexpr std::int64_t kMostElements = std::int64_t{1} << 31;

/// Describes how an operator uses one of its inputs. Nothing else in a file says what role a variable has.
struct Slot {
  enum class Role : std::uint8_t {
    data,
    /// Only the backward pass reads a label, so it may be an undefined array.
    label,
    weight,
    /// A bias is a weight without weight decay.
    bias,
    /// A fixed weight is stored but never trained.
    fixed,
    /// The operator updates a running statistic in place.
    statistic,
  };

  /// This is MXNet's name for the input.
  std::string_view name;
  Role role = Role::data;
  /// Initialises the input for a symbol that has no weights. If it is empty, He initialisation is used.
  nn::Initializer initial{};

  [[nodiscard]] bool is_weight() const { return role >= Role::weight; }
};

/// Represents an operator bound to the attributes of one node.
struct Operator {
  std::vector<Slot> inputs;
  LayerFunction run;
  /// Returns the shapes of the weights, in order, given the shape of the first input.
  std::function<std::vector<Shape>(const Shape& data)> weight_shapes{};
  /// Is true if weights of other shapes may also be valid, which `run` checks.
  bool broadcasts_weights = false;
  /// Counts the outputs that a graph may read.
  std::size_t outputs = 1;
  /// Is true if it only casts, reshapes or concatenates its inputs, which are weights if its output is one.
  bool carries_weights = false;
  /// Is true if the result has size 1 ("open") where MXNet would infer the size from later operators.
  bool leaves_sizes_open = false;
};

/// Holds the attributes and the context from which an operator is built.
struct Node : NodeAttributes {
  std::size_t inputs = 0;
  /// See `Symbol::numpy_shapes`.
  bool numpy_shapes = false;
  /// Is true if an input comes from an operator with `leaves_sizes_open`. That input must then broadcast
  /// where shapes would otherwise have to be equal.
  bool has_open_sizes = false;
};

/// Throws `Error` if the attributes are wrong. The operator keeps no reference to the node.
using OperatorMaker = std::function<Operator(const Node& node)>;

/// A static `Registration` adds its rows to the operator table.
struct Registration {
  struct Row {
    /// Lists the operator's name and its aliases.
    std::vector<std::string_view> names;
    OperatorMaker make;
  };
  Registration(std::initializer_list<Row> rows);
};

/// Returns null if there is no such operator.
const OperatorMaker* find_operator(std::string_view name);
/// Returns all the names and aliases, sorted.
std::vector<std::string_view> operator_names();

/// These build operators that have one output and only data inputs.
Operator unary(std::function<Array(const Array& x)> function);
Operator binary(std::function<Array(const Array& a, const Array& b)> function);
Operator variadic(const Node& node, std::function<Array(const std::vector<Array>& inputs)> function);

/// Throws if a size is negative, or if the shape has more than `kMostElements` elements.
void require_modest(const Shape& shape);
/// Converts indices to int64, truncating floats toward 0.
inline Array indices_of(const Array& values) { return astype(values, DType::int64); }
/// Returns the indices 0, 1, ... along one axis of `x`, shaped to broadcast over `x`.
Array positions_along(const Array& x, int axis);

}  // namespace sluice::detail::mxnet
