// Defines the IR that the passes work on: a list of steps in which every value is written once (SSA form).
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/core/array_data.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {

/// Refers to a value under some shape. A reshape is only a reference with another shape.
struct ValueRef {
  ValueId value;
  Shape shape;
  /// The layout pass sets this where a kernel reads a slice or a transpose of the value in place.
  std::shared_ptr<const Region> view{};
};

struct Step {
  OpPtr op;
  std::vector<ValueRef> inputs;
  std::vector<ValueId> outputs;
  Where where;
  /// A background step runs beside the foreground steps, which wait for it only to read its outputs.
  bool background = false;
  int priority = 0;
  /// `assign_layouts` sets the kernel, unless the outputs are all empty.
  std::shared_ptr<const Kernel> kernel{};
  Device device{};
  /// Marks a step that converts the result of an operator with the `weight_gradient` trait, and runs on the
  /// same stream as that operator.
  bool on_branch_stream = false;
  /// Adjacent steps whose lanes are not 0 may run beside those of other lanes. See graph/passes/lanes.cpp.
  int lane = 0;
  /// On the CPU, the step starts an engine node, so that lanes can wait for each other.
  bool starts_node = false;

  /// Returns the step's operator if it is an `OpType`, and otherwise null.
  template <typename OpType>
  [[nodiscard]] const OpType* as() const {
    const Op* given = op.get();
    // A `dynamic_cast` that fails is slow, and most of these fail.
    if (std::is_final_v<OpType> && (given == nullptr || typeid(*given) != typeid(OpType))) return nullptr;
    return dynamic_cast<const OpType*>(given);
  }
  [[nodiscard]] bool runs_with(const Step& other) const {
    return background == other.background && priority == other.priority;
  }
};

/// Records a composite call in a graph that is being exported. Its decomposition is among the steps.
struct CompositeCall {
  /// This step has no outputs.
  Step call;
  /// The decomposition leaves its results in these values.
  std::vector<ValueRef> results;
  /// Counts the steps up to the end of the decomposition.
  std::size_t position;
};

/// Describes storage that exists before a run and outlasts it.
struct External {
  enum class Kind : std::uint8_t { argument, captured, random_key };

  Kind kind;
  /// The storage holds this value when the run starts.
  ValueId value;
  /// Names an argument in errors, or a module's parameter or buffer in graph dumps.
  std::string name{};
  /// Holds a captured array's storage. In a trace that runs at once, it is set for an argument too.
  StoragePtr storage{};
  /// If set, the storage must hold this new value when the run ends.
  std::optional<ValueRef> written{};
};

struct Program {
  std::vector<TensorType> values;
  /// The steps are in topological order.
  std::vector<Step> steps;
  /// The calls are in the order in which they ended, so a nested call precedes its parent.
  std::vector<CompositeCall> composites;
  std::vector<External> externals;
  std::vector<ValueRef> results;
  /// Counts the positions that each run consumes in the sequence of random draws.
  std::int64_t draws = 0;
  /// These host callbacks are called before each run is queued.
  std::vector<std::function<void(Where)>> hooks;
  /// Unless this is empty, the last result is a finding of NaN detection, which picks one of these texts.
  std::vector<std::string> nan_reports;
  /// The program reads these folded constants, which stay alive while any program holds them.
  std::vector<std::shared_ptr<struct Constant>> constants;

  ValueId add_value(const TensorType& type);
  /// Returns a step with new outputs and the scheduling and source line of `model`. The step is not added.
  [[nodiscard]] Step new_step(OpPtr op, std::vector<ValueRef> inputs, const Step& model);
  /// Sorts the steps by `rank`, which has an entry for each step. The sort is stable.
  void sort_steps(const std::vector<std::size_t>& rank);
  [[nodiscard]] ValueRef whole(ValueId value) const { return {.value = value, .shape = values[value].shape}; }
  [[nodiscard]] bool is_whole(const ValueRef& ref) const {
    return ref.view == nullptr && ref.shape == values[ref.value].shape;
  }
  /// Returns the type that `ref` reads. A reshaped value can only be read row-major.
  [[nodiscard]] TensorType type_of(const ValueRef& ref) const;
  [[nodiscard]] std::vector<TensorType> input_types(const Step& step) const;
};

inline constexpr std::size_t kNoStep = SIZE_MAX;

/// Lists the steps that read each value. The lists share one array, since most passes rebuild them.
class Readers {
 public:
  explicit Readers(const Program& program);

  /// Returns the readers in ascending order. A step appears once for each operand that reads the value.
  [[nodiscard]] std::span<const std::size_t> operator[](ValueId value) const {
    return std::span(steps_).subspan(starts_[value], starts_[value + 1] - starts_[value]);
  }

 private:
  std::vector<std::size_t> starts_;
  std::vector<std::size_t> steps_;
};

/// Records where each value is written and read.
struct Dataflow {
  explicit Dataflow(const Program& program);

  /// Returns the step whose first output is `ref`, without a reshape, or else `kNoStep`.
  [[nodiscard]] std::size_t producer_of(const Program& program, const ValueRef& ref) const;
  /// Returns `producer_of(ref)` if the value is read once and does not escape, or else `kNoStep`.
  [[nodiscard]] std::size_t sole_use_producer_of(const Program& program, const ValueRef& ref) const;

  /// Holds the step that produces each value, or `kNoStep` for an external's initial value.
  std::vector<std::size_t> producer;
  Readers readers;
  /// A value escapes if it is a result, or is written back to an external.
  std::vector<bool> escapes;
};

/// Formats the program, with one line for each external and step, and one for the results.
std::string to_string(const Program& program);

}  // namespace sluice::detail
