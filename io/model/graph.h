// Defines the graph of a model file. An importer builds a graph for an `io::Model` to run, and an exporter
// gets one by tracing.
#pragma once

#include <sluice/io/model.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>

namespace sluice::detail {

/// Indexes `ModelGraph::values`.
using ValueIndex = std::size_t;
/// Stands for an optional operand that is left out.
inline constexpr ValueIndex kNoValue = std::numeric_limits<ValueIndex>::max();

/// An exporter traces the example and then four probes. See io/model/free_sizes.h.
inline constexpr std::size_t kTraces = 5;

/// Holds a size as it was in each trace.
struct Size {
  // NOLINTNEXTLINE(google-explicit-constructor)
  Size(std::int64_t fixed = 0) : example(fixed) { probes.fill(fixed); }
  template <typename InTrace>
  static Size of(const InTrace& in_trace) {
    Size size(in_trace(0));
    for (std::size_t trace = 1; trace < kTraces; ++trace) size.probes[trace - 1] = in_trace(trace);
    return size;
  }

  std::int64_t operator[](std::size_t trace) const { return trace == 0 ? example : probes[trace - 1]; }
  [[nodiscard]] bool is_fixed() const { return *this == Size(example); }
  friend auto operator<=>(const Size&, const Size&) = default;

  std::int64_t example;
  std::array<std::int64_t, kTraces - 1> probes{};
};
using Sizes = std::vector<Size>;

struct ModelValue {
  enum class Role : std::uint8_t { input, parameter, buffer, constant, result };

  Role role = Role::result;
  /// The dtype and the shape are known only in a traced graph.
  DType dtype = DType::float32;
  Sizes shape{};
  std::string name{};
  /// Lists the names of the other modules that returned this value.
  std::vector<std::string> aliases{};
  /// The array is undefined for an input or a result.
  Array array{};
  nn::ParameterOptions options{};
  /// An imported result follows from shapes and constants alone, and is computed even while tracing.
  bool is_static = false;

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
};

/// Holds the arguments of one call to a layer.
struct LayerCall {
  std::vector<Array> inputs;
  bool training = false;
  /// The layer creates new arrays on this device, which is that of the model's first input.
  Device device;

  /// Returns an undefined array if `index` is past the last input.
  [[nodiscard]] Array input(std::size_t index) const {
    return index < inputs.size() ? inputs[index] : Array();
  }
};

/// Returns at least as many arrays as the layer has outputs. It may write only into inputs that are buffers,
/// and several threads may run it at once. The layer's name and kind are added to any `Error` it throws.
using LayerFunction = std::function<std::vector<Array>(const LayerCall& call)>;

struct ModelNode {
  /// Holds either a number, which is the same in every trace, or a list of sizes.
  struct Option {
    std::optional<double> number{};
    Sizes sizes{};
  };

  /// Names the operator as the file does or, in a traced graph, as Sluice does.
  std::string op;
  std::vector<ValueIndex> inputs{};
  std::vector<ValueIndex> outputs{};
  /// A traced node has its call's options and source line.
  std::map<std::string, Option, std::less<>> options{};
  Where where{};
  /// An imported node has its layer's name, and the function that computes it.
  std::string name{};
  LayerFunction function{};
  /// The function may read the values of inputs that are not static, which no trace can give it.
  bool reads_values = false;
  /// Lists the values that no later node reads.
  std::vector<ValueIndex> last_uses{};

  /// Returns `kNoValue` if `index` is past the last input.
  [[nodiscard]] ValueIndex input(std::size_t index) const {
    return index < inputs.size() ? inputs[index] : kNoValue;
  }
  [[nodiscard]] bool has(std::string_view option) const { return options.contains(option); }
  [[nodiscard]] bool flag(std::string_view option) const { return has(option) && number(option) != 0; }
  /// These three throw if the option depends on a free axis.
  [[nodiscard]] double number(std::string_view option) const;
  [[nodiscard]] std::int64_t integer(std::string_view option) const;
  [[nodiscard]] std::vector<std::int64_t> list(std::string_view option) const;
  [[nodiscard]] const Option& option(std::string_view key) const;
};

struct ModelGraph {
  const ModelValue& operator[](ValueIndex index) const { return values.at(index); }
  ValueIndex add(ModelValue value);
  /// Returns how often each value is an operand or an output.
  [[nodiscard]] std::vector<int> uses() const;
  /// Drops the nodes and the weights that no output needs, and marks the last uses. Values keep their
  /// positions. Returns which of them are needed.
  std::vector<bool> eliminate_dead_nodes();

  std::vector<ModelValue> values;
  /// The nodes are in topological order.
  std::vector<ModelNode> nodes;
  std::vector<ValueIndex> inputs;
  std::vector<ValueIndex> outputs;
  /// Holds what an imported file declares about each input.
  std::vector<io::ModelInput> input_specs;
  /// Holds the name of each free axis of a traced graph.
  std::map<Size, std::string> axis_names;
  std::map<std::string, std::string> metadata;
  /// Holds an imported graph with its dead nodes, such as the parts of a fused layer, for `Model::up_to`.
  std::shared_ptr<const ModelGraph> unpruned;
};

/// Generates unique names.
class UniqueNames {
 public:
  /// Returns `wanted` if it is unused, and otherwise appends "_2", "_3" and so on.
  std::string claim(const std::string& wanted);

 private:
  std::map<std::string, int> last_suffixes_;
};

/// Gathers the nodes that a format cannot express, to report them all at once.
class UnsupportedNodes {
 public:
  /// `reason` is empty if the format has no such operator.
  void add(const ModelGraph& network, const ModelNode& node, const std::string& reason = {});
  void throw_if_any(std::string_view format) const;

  /// Records an unsupported node of a file that is being imported.
  void add(const std::string& op, const std::string& node, const std::string& reason = {});
  [[nodiscard]] bool empty() const { return nodes_.empty(); }
  [[nodiscard]] std::string text() const;

 private:
  /// Maps each operator and reason to the names of the affected nodes.
  std::map<std::string, std::vector<std::string>> nodes_;
};

}  // namespace sluice::detail
