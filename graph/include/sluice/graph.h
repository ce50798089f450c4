// Declares explicitly built symbolic graphs. See `compile.h` for graphs that are traced from a function.
#pragma once

#include <sluice/array.h>
#include <sluice/memory.h>
#include <sluice/ops/creation.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace sluice {

namespace detail {
class Executable;
class Trace;
}  // namespace detail

struct CompileOptions {
  /// Enables common-subexpression elimination and operator fusion, such as of batch norm and ReLU. A 16-bit
  /// intermediate may then stay in float32, so results can round differently from eager ones.
  bool fuse = true;
  /// Submits each sequence of operators as a single engine node, with a sequence for each branch where that
  /// saves time. Otherwise each operator is a node, which costs more time and memory.
  bool merge_nodes = true;
  /// On a GPU, captures sequences of kernels as CUDA graphs, and replays the graphs from then on.
  bool replay = true;
  /// Limits `MemoryPlan::arena`, unless it is 0. Values are rematerialized until the plan fits, with the same
  /// results. If the plan cannot fit, planning throws and reports the smallest budget that can be met.
  ///
  /// The choice of what to drop is greedy, and gives up once the schedule is eleven times as long, so a
  /// better method might need less. A step that spans several devices counts them all. On a GPU, a step that
  /// does not fit first limits each library workspace to an eighth of the budget, and as a last resort to the
  /// least possible. Deterministic mode keeps its algorithms, since others would round differently.
  std::size_t memory_budget = 0;
  /// Avoids tracing at every call, which matters for very small steps. `compile` then traces only when the
  /// arguments' types, a training mode, the frozen parameters, `NoGrad` or the numerics differ from the
  /// previous call. Until then it reuses the numbers, handles and layers that it saw, so keep what changes in
  /// arrays. An array that escapes through a captured handle, and a gradient through the call, are errors. So
  /// are arguments that share memory, if one is written. Results are always copies. Each value of a number
  /// that is passed gets its own plan, so pass a position as an index array.
  bool trace_once = false;
};

/// Selects what `dump` returns.
enum class DumpFormat : std::uint8_t {
  /// Lists the schedule, with one line for each kernel.
  text,
  /// Draws the schedule as a graph, for Graphviz. A module's arrays are labelled with their paths. An ellipse
  /// marked "captured" is any other array that the step uses without being passed it, such as an optimiser's
  /// state.
  dot,
  /// Draws the memory plan, showing each value's offset against the steps during which it is live.
  memory_svg,
};

/// Holds a graph that is ready to run. Copies share one plan, and any number of threads may call it.
class CompiledGraph {
 public:
  /// Queues a run and returns its outputs, which later runs leave alone. `inputs` come in the
  /// order in which they were declared. Throws unless they have the declared shapes, types and devices, and
  /// inside a compiled function. Asking for a gradient through a run is an error.
  std::vector<Array> operator()(const std::vector<Array>& inputs, Where where = Where::current()) const;

  /// Returns the sizes of the arena.
  [[nodiscard]] MemoryPlan memory_plan() const;
  /// Describes the plan: each kernel, each fused expression, and the lane of each step that runs beside
  /// others.
  [[nodiscard]] std::string dump(DumpFormat format = DumpFormat::text) const;

 private:
  friend class Graph;
  explicit CompiledGraph(std::shared_ptr<detail::Executable> executable);
  std::shared_ptr<detail::Executable> executable_;
};

/// Records each operator that has one of its symbolic arrays as an operand. Concrete operands are
/// captured by reference: every run sees the values that they have then. One thread builds a graph.
class Graph {
 public:
  Graph();

  /// Declares the next argument of the compiled graph.
  Array input(const std::string& name, const Shape& shape, const ArrayOptions& options = {},
              Where where = Where::current());
  /// Returns a symbolic array that stands for a concrete array, so that what is computed from that array
  /// alone, such as a penalty on a weight, is recorded too.
  Array capture(const Array& array, Where where = Where::current());

  /// Plans the work that `outputs` need, and the recorded writes into captured arrays. A graph may
  /// be compiled any number of times.
  [[nodiscard]] CompiledGraph compile(const std::vector<Array>& outputs, const CompileOptions& options = {},
                                      Where where = Where::current()) const;

 private:
  std::shared_ptr<detail::Trace> trace_;
};

}  // namespace sluice
