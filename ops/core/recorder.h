// A recorder is the interface through which operators reach the graph that traces them.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ops/core/array_data.h"
#include "ops/core/op.h"

namespace sluice::detail {

/// A switch is a flag of the host program, such as a layer's mode, that decides which operators are called.
using Switch = std::atomic<bool>;

using Decomposition = std::function<std::vector<Array>()>;

/// Holds what NaN detection may report about a call or a graph. See ops/debug/findings.h.
struct NanReports {
  std::vector<std::string> texts;
  Array earliest;
};

class Recorder : public std::enable_shared_from_this<Recorder> {
 public:
  struct Draw {
    Array key;
    std::int64_t offset;
  };

  using Labels = std::vector<std::pair<Array, std::string>>;
  using Hook = std::function<void(Where)>;

  enum class Purpose : std::uint8_t {
    /// The graph will be planned for its devices.
    run,
    /// It keeps composites, and has no operator that only some device knows.
    export_model,
    /// It becomes one kernel. See ops/expression/formula.h.
    formula,
  };

  Recorder(Purpose use, bool at_once);
  virtual ~Recorder() = default;

  /// Returns the symbolic array that stands for a concrete array. The same array always gives the same one.
  virtual const Array& capture(const Array& array) = 0;
  /// Returns the array that an operator should read in place of `array`. A trace that runs immediately can
  /// use a concrete array directly, until that array has been captured.
  virtual const Array& operand(const Array& array) = 0;
  /// Returns whether a concrete array is an argument or has been written, so its values must not be read.
  [[nodiscard]] virtual bool hides(const Storage& storage) const = 0;
  /// Adds a node, and returns its outputs. Output i is written into `targets[i]` if that is defined.
  virtual std::vector<Array> record(const OpPtr& op, std::span<const Array> inputs,
                                    std::span<const TensorType> outputs, std::span<const Array> targets,
                                    Where where) = 0;
  /// Records a composite call around the operators that `decompose` calls, and returns its results.
  virtual std::vector<Array> record_composite(const OpPtr& op, std::span<const Array> inputs,
                                              const Decomposition& decompose) = 0;
  /// Returns a new host array as a constant on `device`. The result may be shared, so nothing may write it.
  virtual Array constant(const Array& host, Device device, Where where) = 0;
  /// Returns the key and the offset of the graph's next random draw, which is made on each run.
  virtual Draw next_draw(Device device) = 0;
  /// Adds a guard: the graph is valid only while `flag` keeps its current value.
  virtual void depend_on(const std::shared_ptr<const Switch>& flag) = 0;
  /// Names concrete arrays for drawings of the graph. An array keeps the first name that it is given.
  virtual void label(std::function<Labels()> labels) = 0;
  /// Registers host code to be called before each run is queued.
  virtual void before_each_run(Hook hook, Where where) = 0;

  const Purpose purpose;
  /// If set, the graph stands for one call, which is queued as soon as it has been traced. It then shares the
  /// tape and the versions of the arrays that it captures, as eager code would. Otherwise the graph is run
  /// later, any number of times.
  const bool executes_immediately;
  /// The tape nodes from this sequence number on belong to this graph.
  const std::uint64_t first_sequence;
  /// The graph contains a backward pass.
  bool differentiates = false;
  /// Unless the graph runs immediately, this lists the parameters that its optimisers take gradients for.
  std::vector<TapeEdge> trained;
  /// An in-place write has hidden a dependence on an argument. Only a `grad` for an argument is affected.
  bool lost_argument_gradients = false;
  /// Whoever runs the graph reads its reports. NaN detection leaves any other graph alone.
  bool reports_nans = false;
  NanReports nan_reports;
  /// Tracks the graph's symbolic arrays.
  std::vector<std::weak_ptr<ArrayData>> arrays;
};

/// Returns the graph that records every operator that this thread calls, or null.
Recorder* active_recorder();

/// Returns the graph that records an operator on these operands, or null if the operator runs eagerly. Throws
/// if an operand belongs to another graph or to a destroyed graph. Undefined operands are skipped.
std::shared_ptr<Recorder> recorder_for(std::span<const Array> operands);

/// Returns the array as the active graph knows it, or unchanged if no graph is active.
Array as_recorded(const Array& array);

/// Sets the active recorder while in scope. With a null recorder, operators run eagerly.
class RecordingScope {
 public:
  explicit RecordingScope(std::shared_ptr<Recorder> recorder);
  ~RecordingScope();
  RecordingScope(const RecordingScope&) = delete;
  RecordingScope& operator=(const RecordingScope&) = delete;

 private:
  std::shared_ptr<Recorder> recorder_;
  Recorder* before_;
};

}  // namespace sluice::detail
