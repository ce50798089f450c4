// Declares the stages of `load_onnx`. Their errors say where the fault is, and the caller adds the file name.
#pragma once

#include <sluice/io/model.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "io/model/graph.h"
#include "io/onnx/conventions.h"
#include "io/onnx/document.h"

namespace sluice::detail::onnx {

/// Returns a node's name for error messages: its own name, or else that of its first output.
std::string name_of(const Node& node);

/// Sorts the nodes. Checks that each value is written once, before it is read, and that all the operators are
/// implemented. Those that are not are reported together.
void validate(Document& document);

/// Turns the constants in attributes into initialisers, and returns their names.
std::set<std::string> lift_constants(Document& document);

/// Lifts the constants of each subgraph and validates it. The outer values that it reads become further
/// inputs, of the subgraph and of its node. So do its own weights, which move to the outer graph.
void close_subgraphs(Document& document, std::set<std::string>& constants);

/// Gives each layer its own copy of the weights that PyTorch deduplicated because their values were equal. A
/// copy of a constant is added to `constants`.
void separate_weights(Document& document, std::set<std::string>& constants);

/// Returns a generator that knows the graph's names.
UniqueNames names_in(const Document& document);

/// Marks the nodes whose results have an integer type that Sluice lacks, and makes those results wrap around.
void follow_narrow_types(Document& document);

/// Stores int8 weights, and their zero points, as uint8 with 128 added. Otherwise each would take an int32.
void store_int8_as_bytes(Document& document);

/// Replaces each pattern of nodes that matches a single Sluice operator.
void fuse_patterns(Document& document, const Conventions& conventions);

/// Replaces the operators of ONNX Runtime's own domain that its quantizer and optimiser write by standard
/// ones.
/// Returns the inputs of the quantized layers, which are not to be trained.
std::set<std::string> expand_contrib_operators(Document& document);

/// Finds the roles of a foreign file's initialisers. Where the file does not tell, floats of rank 1 or more
/// count as parameters, except for batch norm's statistics, an operator's settings, and masks.
Conventions guess_conventions(const Document& document, const std::set<std::string>& constants,
                              const std::filesystem::path& path);

/// Loads a tensor. `model` is the path of the ONNX file, whose folder must contain any external data.
Array load_tensor(const Tensor& tensor, const std::filesystem::path& model, Device device);

inline bool has_subgraph(const Node& node) {
  return std::ranges::any_of(node.attributes,
                             [](const auto& each) { return std::holds_alternative<Subgraph>(each.second); });
}
inline bool is_random(const Node& node) { return node.op.starts_with("Random") || node.op == "Dropout"; }
inline bool reads_only_a_shape(const Node& node) { return node.op == "Shape" || node.op == "Size"; }

/// Returns, for each node, whether it is shape arithmetic, which runs on the host even during tracing.
/// `weights` names the initialisers that may change.
std::vector<bool> find_host_nodes(const Document& document, const std::set<std::string>& weights);

/// Returns the limit on the total size of tensors that share `stored` bytes, once each has its own copy.
constexpr std::uint64_t most_copied(std::uint64_t stored) {
  return (4 * stored) + (std::uint64_t{256} << 20U);
}
/// Throws if the tensors read more than `most_copied` allows from a file of external data.
void check_external_totals(const Document& document, const std::filesystem::path& model);

}  // namespace sluice::detail::onnx
