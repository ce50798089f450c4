// Traces what a module does in evaluation into the graph that the exporters read. A composite stays whole if
// the format has a translation for it, and is otherwise lowered.
//
// A node is named after its public function, and has these inputs and options. [Inputs] may be absent.
//
//     conv, conv_transpose   x, weight, [bias]       stride, padding, dilation, groups, output_padding
//     max_pool, avg_pool     x                       window, stride, padding, ceil_mode, count_padding
//     global_avg_pool        x
//     resize                 x                       sizes, linear, align_corners
//     linear                 x, weight, [bias]
//     matmul                 a, b                    transpose_b; both have at least two axes
//     batch_norm             x, gamma, beta, running mean, running variance      epsilon, momentum
//     layer_norm             x, gamma, beta          epsilon
//     group_norm             x, gamma, beta          groups, epsilon
//     softmax, log_softmax   x                       axis, which may be negative
//     lstm, gru              x, input weight, hidden weight, [input bias], [hidden bias], [hidden], [cell],
//                            [lengths] -> output, hidden, an LSTM's cell         reverse
//     relu, exp, ...         x                       see `UnaryFunction`
//     add, less, ...         a, b                    see `BinaryFunction`; or x, with number and number_first
//     leaky_relu (slope), elu (alpha), clip (low, high), softplus, hard_sigmoid      x
//     prelu                  x, slopes
//     where                  condition, [a], [b]     the numbers a and b stand for the absent ones
//     sum, mean, max, prod   x                       axis_bits; the result's rank tells keepdims
//     argmax, cumsum         x                       axis
//     argsort                x                       descending; of the last axis, perhaps only the first few
//     reshape, broadcast_to, astype    x             the result's shape or type says the rest
//     transpose              x                       axes
//     slice                  x                       axes, starts, stops, steps; an open stop is ±INT64_MAX
//     assign_slice           x, values               the same
//     concatenate, split                             axis
//     pad                    x                       before, after (of the last axes), mode, value
//     take, embedding, take_along_axis   x, indices  axis
//     put_along_axis, add_along_axis     x, indices, values       axis
//     full (value), arange (start, stop, step), rand, randn
//
// Other operators keep the name that a dump gives them. Operands may differ in type from the result.
#pragma once

#include <span>
#include "graph/ir/program.h"
#include "io/model/graph.h"

namespace sluice::detail {

struct ExportOptions {
  /// These four fields mean the same as in `io::SaveOnnxOptions`.
  std::vector<std::string> input_names{};
  std::vector<std::string> output_names{};
  std::vector<std::optional<int>> batch_axes{};
  std::vector<std::map<int, std::string>> free_axes{};
  /// Returns whether the format has a translation for the operator.
  bool (*has_operator)(std::string_view name) = nullptr;
};

using ExportedFunction = std::function<std::vector<Array>(const std::vector<Array>&)>;

/// Traces `function`, which calls `module`, on arrays like `examples`. Nothing is computed. Every used value
/// gets a unique name, and every output its own node. Throws if the operators or constants change with a free
/// (dynamic) axis, or if the function writes into an array that outlives the call.
ModelGraph trace_for_export(nn::Module& module, const ExportedFunction& function,
                            const std::vector<Array>& examples, const ExportOptions& options);

// The declarations below are the stages of `trace_for_export`.

/// Holds one trace, lowered to the operators that the format supports.
struct Recording {
  Program program;
  /// Holds the name and the result of each submodule that was called, in order.
  std::vector<std::pair<std::string, ValueRef>> returned;
};

/// Builds the graph by walking the traces in step. It names the weights, and adds module names as aliases.
ModelGraph graph_of(std::span<const Recording, kTraces> traces, const nn::Module& module);

}  // namespace sluice::detail
