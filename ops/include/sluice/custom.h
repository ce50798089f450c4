// Custom operators and nodes are scheduled, planned and profiled like the built-in ones.
#pragma once

#include <sluice/array.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace sluice::detail {
class ArrayNode;
}  // namespace sluice::detail

namespace sluice::custom {

/// Holds an array's shape and element type.
struct ArrayType {
  Shape shape;
  DType dtype = DType::float32;
};
/// Lists the types of an operator's inputs or outputs.
using ArrayTypes = std::vector<ArrayType>;

/// Describes one run of a kernel. Every array is dense and row-major, in the memory of the device that runs
/// the kernel. The outputs and the workspace are uninitialised.
struct KernelCall {
  std::span<const ArrayType> input_types;
  std::span<const ArrayType> output_types;
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  /// The workspace is aligned to 64 bytes, or is null if none was requested.
  void* workspace = nullptr;
  /// On a GPU, all work must go to this `cudaStream_t`. The stream's device is the current device.
  void* stream = nullptr;

  /// These return the values of an input or an output. They throw unless there is such an array, with
  /// elements of type `T`.
  template <Element T = float>
  [[nodiscard]] const T* input(std::size_t index) const {
    check("input", input_types, index, dtype_of<T>);
    return static_cast<const T*>(inputs[index]);
  }
  template <Element T = float>
  [[nodiscard]] T* output(std::size_t index) const {
    check("output", output_types, index, dtype_of<T>);
    return static_cast<T*>(outputs[index]);
  }

 private:
  static void check(const char* role, std::span<const ArrayType> types, std::size_t index, DType dtype);
};

/// Calls `body(begin, end)` on ranges that cover [0, count), sharing them with the engine's idle workers.
/// A range of at most `grain` is not split. Throws if `grain` is below 1.
void parallel_for(std::int64_t count, std::int64_t grain,
                  const std::function<void(std::int64_t begin, std::int64_t end)>& body);

/// Holds the arguments of a gradient rule.
struct Backward {
  ArrayTypes input_types;
  /// The inputs and outputs that the definition does not save are undefined.
  std::vector<Array> inputs;
  std::vector<Array> outputs;
  /// There is one gradient for each output. It is undefined for auxiliary and non-float outputs.
  std::vector<Array> gradients;
  /// Says for each input whether its gradient is needed.
  std::vector<bool> wanted;
};

/// Holds everything that defines a custom operator.
struct Definition {
  /// The name appears in errors, dumps and profiles.
  std::string name;
  /// Checks the inputs and returns the outputs' types. An `Error` thrown here is labelled with the operator's
  /// name and the caller's line.
  std::function<ArrayTypes(const ArrayTypes& inputs)> infer;

  /// These are the kernels, of which at least one is required. A kernel's outputs must depend only on its
  /// inputs, since a run may be dropped, repeated or replayed. It must not call operators or wait, and
  /// several threads may run it at once. Its exceptions surface at the next wait. It is not run if all its
  /// outputs are empty.
  ///
  /// A CUDA kernel should check `cudaGetLastError` after its launches, since Sluice cannot see the errors of
  /// a runtime that is linked statically. A replayed CUDA graph runs none of its host code.
  std::function<void(const KernelCall& call)> cpu{};
  std::function<void(const KernelCall& call)> cuda{};
  /// Returns the number of bytes of scratch memory that a run needs.
  std::function<std::size_t(const ArrayTypes& inputs, Device device)> workspace{};
  /// Set this if the kernels work even when the first output aliases the first input.
  bool in_place = false;
  /// Unless this is set, float16 and bfloat16 inputs are first converted to float32.
  bool takes_16_bits = false;

  /// Returns a gradient for each input, computed with operators, which may be custom ones. An undefined array
  /// stands for zeros. Without a rule, `grad` throws.
  std::function<std::vector<Array>(const Backward& backward)> gradient{};
  /// These say which values the gradient rule reads, and so which must be saved.
  bool saves_inputs = true;
  bool saves_outputs = false;
  /// This many trailing outputs exist only for the gradient. They are always saved and are treated as
  /// constants, so a second-order gradient does not see how they depend on the inputs.
  std::size_t auxiliary_outputs = 0;
};

/// Runs a custom operator, in eager or compiled code. Create each one once, as its kernels are cached by its
/// identity; for fixed settings, capture them in the lambdas and keep one `Operator` for each. Any number of
/// threads may call it.
class Operator {
 public:
  /// Throws if the definition lacks its name, `infer` or a kernel.
  explicit Operator(Definition definition, Where where = Where::current());

  /// Takes 1 to 32 inputs, and returns all the outputs, up to 32, on the inputs' device. Throws if it has no
  /// kernel for that device.
  std::vector<Array> operator()(const std::vector<Array>& inputs, Where where = Where::current()) const;

 private:
  std::shared_ptr<const Definition> definition_;
  std::uint64_t identity_;
};

struct NodeOptions {
  std::vector<Array> reads{};
  /// The node overwrites these arrays entirely. An array that is also in `reads` is updated instead.
  std::vector<Array> writes{};
  /// The name appears in errors and profiles.
  std::string name{};
};

/// Gives a node its arrays, as row-major host values that are valid until the node returns. The methods throw
/// unless the node has declared the array and its elements are of type `T`.
class NodeCall {
 public:
  /// Returns the values of an array in `reads`.
  template <Element T = float>
  [[nodiscard]] std::span<const T> read(const Array& array) const {
    return {static_cast<const T*>(find(array, dtype_of<T>, false)), static_cast<std::size_t>(array.size())};
  }
  /// Returns the memory of an array in `writes`.
  template <Element T = float>
  [[nodiscard]] std::span<T> write(const Array& array) const {
    return {static_cast<T*>(find(array, dtype_of<T>, true)), static_cast<std::size_t>(array.size())};
  }

 private:
  friend class detail::ArrayNode;
  explicit NodeCall(detail::ArrayNode& node) : node_(&node) {}
  [[nodiscard]] void* find(const Array& array, DType dtype, bool writes) const;
  detail::ArrayNode* node_;
};

/// Queues C++ work on concrete arrays of any device, in order with the operators that use them. Unlike a
/// kernel, the work runs exactly once, so it may have side effects, such as logging a loss without waiting.
/// It is not differentiable and cannot be compiled. Its exceptions surface at the next wait for an array that
/// it writes, or at `wait_all`.
void push(std::function<void(const NodeCall& call)> work, const NodeOptions& options,
          Where where = Where::current());

}  // namespace sluice::custom
