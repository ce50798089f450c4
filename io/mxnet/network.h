// Holds a symbol together with its instantiated operators and what they imply about its variables.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/mxnet/operator.h"
#include "io/mxnet/symbol.h"

namespace sluice::detail::mxnet {

struct NetworkNode : SymbolNode {
  /// The operator is empty for a variable.
  Operator made{};
  /// Is set if some operator uses this node's result as a weight, perhaps after a cast or a reshape.
  std::optional<Slot> weight{};
  /// Is true if the node feeds nothing but the labels of loss layers.
  bool is_label = false;

  /// Returns whether the graph alone shows this variable to be a parameter or a running statistic.
  [[nodiscard]] bool is_weight() const;
  /// Holds the "__shape__" attribute, with -1 for unknown sizes.
  std::optional<Shape> declared_shape{};

  /// Returns the names that MXNet gives the outputs.
  [[nodiscard]] std::vector<std::string> output_names() const;
  /// Rethrows `error`, attributed to this node.
  [[noreturn]] void blame(const Error& error) const;
};

struct Network {
  /// Keeps the nodes needed by `outputs`, or by the heads if `outputs` is empty, and merges variables that
  /// share a name. Throws for all unknown operators at once, and for the first invalid node.
  Network(Symbol symbol, const std::vector<std::string>& outputs);

  /// Sorts the node indices of these variables into the order in which a model takes them as inputs.
  [[nodiscard]] std::vector<std::size_t> in_input_order(std::vector<std::size_t> variables) const;

  std::vector<NetworkNode> nodes;
  std::vector<Entry> heads;
  std::map<std::string, std::string> metadata;
};

/// Returns whether the name is "data", with or without a number after it, as Gluon names its inputs.
bool is_input_name(std::string_view name);

}  // namespace sluice::detail::mxnet
