// This file defines the data that an `Array` handle points to.
#pragma once

#include <sluice/array.h>
#include <sluice/operand.h>

#include <cstdint>
#include <memory>

#include "engine/support/recycling.h"
#include "memory/storage.h"
#include "ops/core/tensor_type.h"

namespace sluice::detail {

class Recorder;
struct TapeNode;

/// Identifies a value within its graph.
using ValueId = std::uint32_t;

/// Rematerializes values that a compiled call saved for backward but dropped, as few calls need a gradient.
class DeferredValues {
 public:
  virtual ~DeferredValues() = default;
  /// Makes the values' arrays concrete, except any whose operands have been overwritten since.
  virtual void compute() = 0;
};

/// Acts as the storage of a symbolic array: views share it, and an in-place write gives it a new value.
struct Symbol {
  Symbol(Recorder& graph, ValueId first);

  [[nodiscard]] bool belongs_to(const Recorder* graph) const { return owner == graph && !recorder.expired(); }
  [[nodiscard]] Versions& versions() { return origin != nullptr ? origin->versions : own_versions; }

  std::weak_ptr<Recorder> recorder;
  /// This raw pointer to the recorder allows comparison without taking a reference.
  const Recorder* owner;
  ValueId value;
  /// In a trace that runs immediately, this is the storage that the symbol stands for.
  StoragePtr origin{};
  Versions own_versions;
  /// This is set if the symbol has outlived its trace and only the tape holds it.
  std::shared_ptr<DeferredValues> deferred{};
};

/// Says where an array's gradient flows: to one output of an operator on the tape, or nowhere.
struct TapeEdge {
  std::shared_ptr<TapeNode> node;
  std::uint32_t output = 0;
  friend bool operator==(const TapeEdge&, const TapeEdge&) = default;
};

/// Says which elements of its base an indexed view has. The indexing family implements it.
class Slicing {
 public:
  virtual ~Slicing() = default;
  /// Returns a copy of those elements, in some shape.
  [[nodiscard]] virtual Array read(const Array& base) const = 0;
  virtual void write(Array base, const Array& values) const = 0;
};

/// Ties a reshaped or an indexed array to the one that it is a view of. See ops/core/view.h.
struct View {
  Array base;
  /// The view's own edge holds for as long as the base has this one.
  TapeEdge base_edge;
  /// It is null for a reshape of all of the base.
  std::shared_ptr<const Slicing> slicing{};
};

struct ArrayData {
  /// A symbolic array is row-major here. Its layout is chosen when its graph is compiled.
  TensorType type;
  /// One of `storage` and `symbol` is set, or neither for a view that is read and written through its base.
  StoragePtr storage{};
  std::shared_ptr<Symbol> symbol{};

  TapeEdge edge{};
  /// This is the version of the data that `edge` describes.
  std::uint64_t edge_version = 0;
  /// The array is a parameter, or a view of a parameter.
  bool is_parameter = false;
  /// The array is saved for backward, and only the tape holds it.
  bool is_saved = false;
  std::shared_ptr<View> view{};
  /// Its deleter lets go of the memory that lazy copies of this array would keep alive.
  std::shared_ptr<void> on_drop{};

  [[nodiscard]] bool is_indirect() const { return storage == nullptr && symbol == nullptr; }
  /// Returns the array that has this one's storage or symbol: itself, or an indirect view's base.
  [[nodiscard]] const ArrayData& holder() const;
  [[nodiscard]] Versions& versions() const {
    if (storage != nullptr) return storage->versions;
    return symbol != nullptr ? symbol->versions() : holder().versions();
  }
  [[nodiscard]] bool shares_data_with(const ArrayData& other) const {
    return &versions() == &other.versions();
  }
};

/// Registers a symbolic array with its graph, which may need to know which arrays still have handles.
void track_symbolic(const std::shared_ptr<ArrayData>& data);

struct ArrayAccess {
  /// `array` must be defined.
  static ArrayData& data(const Array& array) { return *array.data_; }
  static long handles(const Array& array) { return array.data_.use_count(); }
  static bool is_only_handle(const Array& array) { return handles(array) == 1; }
  static Array wrap(ArrayData data) {
    Array array;
    array.data_ = make_recycled<ArrayData>(std::move(data));
    if (array.data_->storage == nullptr) track_symbolic(array.data_);
    return array;
  }

  /// Returns the operand's array, or null if the operand is a number.
  static const Array* array(const Operand& operand) { return operand.array_; }
  static double number(const Operand& operand) { return operand.number_; }
  static std::int64_t whole(const Operand& operand) { return operand.whole_; }
  /// Returns the dtype of a scalar operand: float32, int64 or boolean.
  static DType kind(const Operand& operand) { return operand.kind_; }
  static Where where(const Operand& operand) { return operand.where_; }
};

inline ArrayData& data_of(const Array& array) { return ArrayAccess::data(array); }

/// Returns the array's type. Throws if the array is undefined.
const TensorType& type_of(const Array& array);

/// Returns a detached array: it shares the data but carries no gradient.
Array alias_of(const Array& array);

/// Returns an uninitialised concrete array for work on the device `writer` to fill. A CPU array uses pinned
/// memory if `writer` is a GPU.
Array new_array(const TensorType& type, Device writer);

// Host arrays get their values from code outside the operators, such as the data loader.

/// Holds a row-major CPU array that is allocated but uninitialised. Fill `data` in a node of the default
/// engine that writes `variable` and holds `array`, or directly before the array is first used.
struct HostArray {
  Array array;
  void* data;
  Variable variable;
};

/// The memory is pinned if `destination`, the device that it will be copied to, is a GPU.
HostArray make_host_array(const Shape& shape, DType dtype, Device destination = cpu());

}  // namespace sluice::detail
