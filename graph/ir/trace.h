#pragma once

#include <sluice/array.h>

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/ir/program.h"
#include "ops/core/recorder.h"

namespace sluice::detail {

/// Caches the small arrays that a function makes from host values, as `array` and `arange` do. A later trace
/// with the same values gets the same array, which avoids another copy to the GPU and keeps the address.
class HostConstants {
 public:
  /// Returns the values of `host` on `device`. `host` must be row-major, and must never be written.
  Array place(const Array& host, Device device, Where where);

 private:
  struct Entry {
    std::size_t hash;
    Array host;
    Array placed;
  };

  /// The most recently used entry comes first.
  std::list<Entry> entries_;
  std::size_t bytes_ = 0;
};

/// Records the host state that a trace saw, and that its operators depend on.
struct Guards {
  std::map<std::shared_ptr<const Switch>, bool> flags;
  struct Parameter {
    Array array;
    bool is_frozen;
    DType dtype;
  };
  std::vector<Parameter> parameters;

  [[nodiscard]] bool hold() const;
};

struct TraceOptions {
  Recorder::Purpose purpose = Recorder::Purpose::run;
  /// See `Recorder::executes_immediately`.
  bool executes_immediately = false;
  /// See `Recorder::reports_nans`.
  bool reports_nans = false;
  /// Points to the constants of the function's earlier traces, which must outlive the recording.
  HostConstants* constants = nullptr;
  /// The trace overwrites this earlier program. Reusing its memory saves a third of the allocations.
  Program recycled{};
};

/// Records operators as a `Program`. A write in place gives its array a new value, and whatever
/// value an external has at the end is written back.
class Trace final : public Recorder {
 public:
  /// Pairs a concrete array with the symbolic array that stands for it.
  struct Twin {
    Array concrete;
    Array symbolic;
  };

  explicit Trace(TraceOptions options = {});

  /// Adds an argument to a trace that runs later. A floating-point argument is differentiable.
  Array add_argument(const TensorType& type, const std::string& name);
  /// Adds several arguments, which errors call "`kind` 1", "`kind` 2" and so on.
  std::vector<Array> add_arguments(std::span<const TensorType> types, std::string_view kind);
  /// Ends the trace, and returns whether anything outside it still refers to one of its symbolic arrays.
  bool has_named_arrays();
  /// Returns the graph recorded so far, with these results. Recording can continue afterwards.
  Program finish(std::span<const Array> results);
  [[nodiscard]] const Guards& guards() const { return guards_; }
  /// Returns the tape's leaf for each argument, or a null edge.
  [[nodiscard]] const std::vector<TapeEdge>& argument_leaves() const { return argument_leaves_; }

  /// Marks an array as a differentiable argument, which changes from call to call. Use it only on a trace
  /// that runs at once, before anything is recorded.
  /// Returns what the function is to be given, which differs only for a view.
  Array mark_argument(const Array& array);
  /// Returns the value of NaN detection's finding, if the trace has one. Call it before `take_program`.
  std::optional<ValueRef> take_nan_finding();
  /// These methods end a trace that runs at once. The program has no results or names yet.
  Program take_program();
  std::vector<Twin> take_twins();
  void name_externals(Program& program) const;
  /// Returns the type of a captured array's storage.
  [[nodiscard]] const TensorType& type_of(const Storage& storage, const Program& program) const;

  const Array& capture(const Array& array) override;
  const Array& operand(const Array& array) override;
  [[nodiscard]] bool hides(const Storage& storage) const override;
  std::vector<Array> record(const OpPtr& op, std::span<const Array> inputs,
                            std::span<const TensorType> outputs, std::span<const Array> targets,
                            Where where) override;
  std::vector<Array> record_composite(const OpPtr& op, std::span<const Array> inputs,
                                      const Decomposition& decompose) override;
  Array constant(const Array& host, Device device, Where where) override;
  Draw next_draw(Device device) override;
  void depend_on(const std::shared_ptr<const Switch>& flag) override;
  void label(std::function<Labels()> labels) override;
  void before_each_run(Hook hook, Where where) override;

 private:
  /// Tracks the value that an external currently holds.
  struct Current {
    ValueId value;
    /// The symbol is created when an array needs it, and holds the current value from then on.
    std::shared_ptr<Symbol> symbol{};

    ValueId& now() { return symbol != nullptr ? symbol->value : value; }
    [[nodiscard]] ValueId now() const { return symbol != nullptr ? symbol->value : value; }
  };

  std::size_t add_external(const TensorType& type, External external);
  /// Returns the index of the array's storage among the externals, adding the storage if it is new.
  std::size_t external_for(const ArrayData& data, External::Kind kind = External::Kind::captured);
  const std::shared_ptr<Symbol>& symbol_for(std::size_t external);
  ValueId& value_of(const Array& array);
  std::vector<ValueRef> refs_of(std::span<const Array> operands);
  void note_writes(Program& program) const;

  Program program_;
  /// Counts the recorded steps. Any further steps are left over from the recycled program.
  std::size_t steps_ = 0;
  /// Has one entry for each external.
  std::vector<Current> current_;
  std::pmr::monotonic_buffer_resource map_memory_;
  std::pmr::unordered_map<const Storage*, std::size_t> captured_{&map_memory_};
  /// A twin holds its concrete array, so that the address is not reused.
  std::pmr::unordered_map<const ArrayData*, Twin> twins_{&map_memory_};
  std::vector<TapeEdge> argument_leaves_;
  /// A trace that runs at once needs names only if it gets a new plan, so it asks for them lazily.
  std::vector<std::function<Labels()>> labelers_;
  std::unordered_map<const Storage*, std::string> labels_;
  HostConstants own_constants_;
  HostConstants* constants_;
  Array random_key_;
  Guards guards_;
};

}  // namespace sluice::detail
