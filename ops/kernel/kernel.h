// A kernel is an operator prepared for one device and one set of operand types.
//
// Kernels are cached up to 64 MiB of host memory, so Sluice cuts the process's cache of oneDNN primitives,
// which take up to 300 kB each, to 64. A kernel that knows only float32 serves 16-bit operands through
// widened copies in its workspace.
//
// On the CPU:
//
// - Matmuls of every type use our blocked GEMM, with AVX512-BF16 for bfloat16. oneDNN takes large bfloat16
//   ones where there is AMX. Attention runs that GEMM over blocks of scores, and a recurrent layer multiplies
//   the inputs of all its steps at once.
// - Winograd's convolution needs AVX2 or AVX-512, and leaves very few tiles to oneDNN. A tile is convolved
//   directly if it or a filter is not finite, or if its norm is over 64 times that of some result's window. A
//   window of zeros gives exactly 0.
// - Our own loops also take the gradient of images with up to 4 channels, and the weights' gradient of a
//   depthwise convolution that is wider than 3 or dilated. float64 convolutions use im2col and the GEMM.
// - oneDNN takes the other convolutions. With AVX512-BF16 or AMX, it takes those in bfloat16 that have 8 or
//   more channels in a group. Its ReLU differs from ours at NaN and −∞, so ours follows as a loop in place.
// - In a predictor, convolutions with one group use our GEMM over packed panels, or Winograd with filters
//   transformed once. Panels do not depend on the images' size or number. oneDNN takes int8 matmuls and
//   grouped convolutions, with weights packed once.
// - The matmuls of a quantized ONNX file use our GEMM of bytes, with VNNI or in 16 bits.
// - Convolution and pooling in one and three dimensions run as two-dimensional ones, and resizing picks rows
//   with `take`. Batch norm is divided by pixels and channels, and pooling by rows, so that a batch of one is
//   shared among the workers too.
#pragma once

#include <sluice/numerics.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <typeindex>
#include <vector>

#include "engine/gpu/stream.h"
#include "ops/core/op.h"

namespace sluice::detail {

class Channel;

/// A kernel reports a bad input value through a fault, since a GPU cannot throw. The fault starts zeroed, in
/// host memory that the device can write.
struct Fault {
  std::int32_t raised;
  double value;
};

/// Holds the memory of one kernel run. Every pointer is aligned to 64 bytes on the CPU and 256 on a GPU.
struct KernelCall {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  void* workspace = nullptr;
  /// The stream is null on the CPU.
  Stream* stream = nullptr;
  /// The fault is null unless the kernel sets `checks_values`.
  Fault* fault = nullptr;

  template <typename T = float>
  [[nodiscard]] const T* input(std::size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <typename T = float>
  [[nodiscard]] T* output(std::size_t index) const {
    return static_cast<T*>(outputs[index]);
  }
};

/// Describes the call that a kernel is prepared for. The inputs have their current layouts.
struct KernelRequest {
  std::span<const TensorType> inputs;
  std::span<const TensorType> outputs;
  /// The kernel will run on this device. A copy between the CPU and a GPU runs on the GPU, and a copy between
  /// two GPUs runs on the destination.
  Device device;
  Numerics numerics = sluice::numerics();
  /// A kernel that has a choice of algorithms keeps its workspace within this many bytes, or else as small as
  /// it can. Deterministic mode ignores the limit, so that a memory budget never changes the results.
  std::size_t workspace_limit = SIZE_MAX;
  /// An input that has a region here is offered as a strided view. See `KernelNeeds::strided_inputs`.
  std::span<const std::optional<Region>> views{};

  /// Returns null unless the input is offered as a view.
  [[nodiscard]] const Region* view(std::size_t input) const {
    const std::optional<Region>* offered = input < views.size() ? &views[input] : nullptr;
    return offered != nullptr && offered->has_value() ? &**offered : nullptr;
  }
  /// Returns whether a view's first element is aligned as a whole array would be.
  [[nodiscard]] bool is_aligned(std::size_t input) const {
    return view(input) == nullptr || static_cast<std::size_t>(view(input)->offset) *
                                             size_of(inputs[input].dtype) % (device.is_gpu() ? 256 : 64) ==
                                         0;
  }
};

/// Lists what a kernel requires of its caller.
struct KernelNeeds {
  /// These give each operand's layout. Unlisted operands are row-major. The caller converts the inputs.
  std::vector<Layout> input_layouts{};
  std::vector<Layout> output_layouts{};
  /// These operators prepack input 1, a constant weight, into the form that the kernel reads. The caller
  /// applies them in order, and appends the intermediate results to the inputs.
  std::vector<OpPtr> packing{};
  /// The kernel needs this many bytes of scratch memory, whose contents do not persist between runs.
  std::size_t workspace = 0;
  StreamRole stream = StreamRole::compute;
  /// The kernel may raise `KernelCall::fault`.
  bool checks_values = false;
  /// The channel is set if the kernel communicates with other ranks. On the host, such a kernel runs on the
  /// channel's thread, and is the only kind of kernel that may block.
  std::shared_ptr<Channel> channel{};
  /// The kernel can join a launch group: `run_together` takes fewer launches than separate runs.
  bool groups = false;
  /// The kernel reads these inputs with the strides that it was offered, from a pointer to their first
  /// element, which need not be aligned. The caller copies any other view.
  Slots strided_inputs = 0;
  /// This estimates the cycles that one core spends on arithmetic, if the operator has no `flops`.
  double cycles = 0;
  /// Its sizes say nothing about its run time, as with a user's kernel. See `Kernel::is_quick`.
  bool has_unknown_cost = false;
};

class Kernel;
struct KernelRun {
  const Kernel* kernel;
  KernelCall call;
};

/// A kernel never allocates, waits or sees the engine. Its constructor does the planning, on any
/// thread; `run` may be called by several threads at once, and on a GPU only queues work on the
/// stream. No kernel is made for a call whose outputs are all empty.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void run(const KernelCall& call) const = 0;
  /// Runs several kernels of this class on one stream. None of them may touch what another writes.
  virtual void run_together(std::span<const KernelRun> runs) const;
  /// Returns the error message for a fault that the kernel raised.
  [[nodiscard]] virtual std::string explain(const Fault& fault) const;

  /// Returns whether a kernel of unknown cost has been seen to take less time than handing it to a worker
  /// would.
  [[nodiscard]] virtual bool is_quick() const { return true; }
  /// A factory calls this if it has translated some views into a call that the kernel knows.
  void accept_views(Slots inputs) { needs_.strided_inputs |= inputs; }
  [[nodiscard]] const KernelNeeds& needs() const { return needs_; }
  [[nodiscard]] Layout input_layout(std::size_t index) const;
  [[nodiscard]] Layout output_layout(std::size_t index) const;

  /// Returns a label for errors, such as "matmul of float32 (2, 3) and float32 (3, 4)".
  [[nodiscard]] const std::string& label() const { return label_; }
  /// Returns an estimate of the host memory that the kernel holds, by which caches are bounded.
  [[nodiscard]] std::size_t footprint() const { return footprint_; }
  /// Returns the algorithm's name, which is empty for an operator's general kernel.
  [[nodiscard]] std::string_view algorithm() const { return algorithm_; }
  /// Returns the name of the kernel's operator.
  [[nodiscard]] std::string_view name() const { return std::string_view(label_).substr(0, name_length_); }

 protected:
  KernelNeeds needs_;

 private:
  friend std::shared_ptr<const Kernel> prepare_kernel(const Op& op, const KernelRequest& request);
  std::string label_;
  std::size_t name_length_ = 0;
  std::size_t footprint_ = 0;
  std::string_view algorithm_;
};

/// Adds to the footprint of the kernel that this thread is preparing. Wrappers of a library's plans call it.
void add_to_footprint(std::size_t bytes);

using KernelFactory = std::function<std::unique_ptr<Kernel>(const Op&, const KernelRequest&)>;

/// Says whether a kernel takes 16-bit floats. A kernel that does not is given float32 copies, and its results
/// are rounded back.
enum class Floats : std::uint8_t { float32, all };

using KernelFilter = bool (*)(const Op&, const KernelRequest&);
/// Returns whether the call's first operand is float64, an integer or a boolean.
bool is_float64_or_integral(const Op& op, const KernelRequest& request);

/// Says which calls a kernel serves.
struct KernelOptions {
  Floats floats = Floats::float32;
  /// If this filter is set, the kernel replaces the operator's general kernel for the calls that the filter
  /// accepts. The filters of one operator must not overlap.
  KernelFilter accepts = nullptr;
  /// Names the algorithm in dumps.
  std::string_view algorithm{};
};

struct KernelEntry {
  std::type_index op;
  Device::Kind device;
  KernelFactory make;
  KernelOptions options{};
};

/// Adds a kernel to the process-wide registry. Returns true, so that it can initialise a constant.
bool register_kernel(KernelEntry entry);
std::vector<KernelEntry> registered_kernels();

/// The factory of a kernel with the constructor `KernelType(const OpType&, const KernelRequest&)`.
template <typename OpType, typename KernelType>
std::unique_ptr<Kernel> construct_kernel(const Op& op, const KernelRequest& request) {
  return std::make_unique<KernelType>(static_cast<const OpType&>(op), request);
}

/// Registers `KernelType(const OpType&, const KernelRequest&)`. A kernel's own file does so:
///
///     const bool matmul_registered = register_kernel<Matmul, MatmulKernel>(Device::Kind::cpu);
template <typename OpType, typename KernelType>
bool register_kernel(Device::Kind device, const KernelOptions& options = {}) noexcept {
  return register_kernel({typeid(OpType), device, construct_kernel<OpType, KernelType>, options});
}

/// Returns the entry that serves a call, if any. Of two equal matches, the later registration wins.
std::optional<KernelEntry> find_kernel(const Op& op, const KernelRequest& request);

/// Returns the kernel for this call, from a bounded cache that all threads share.
std::shared_ptr<const Kernel> prepare_kernel(const Op& op, const KernelRequest& request);

/// Returns the kernel for a call whose inputs may be views, and clears those of `views` that must be copied
/// first. Any kernel can read a view that is contiguous and aligned.
std::shared_ptr<const Kernel> prepare_kernel(const Op& op, KernelRequest request,
                                             std::span<std::optional<Region>> views);

/// Background work on a GPU takes the side stream in place of the compute stream.
inline StreamRole stream_for(const KernelNeeds& needs, bool background) {
  return background && needs.stream == StreamRole::compute ? StreamRole::side : needs.stream;
}

/// Returns the device that runs an operator with these operands.
Device running_device(std::span<const TensorType> inputs, std::span<const TensorType> outputs);

/// Locates a piece of a kernel's workspace, which is reserved when the kernel is prepared.
class Scratch {
 public:
  Scratch() = default;
  /// Appends a piece to `workspace`, with the strictest alignment that any device gives its operands.
  Scratch(std::size_t& workspace, std::size_t bytes) {
    constexpr std::size_t kAlignment = 256;
    offset_ = (workspace + kAlignment - 1) / kAlignment * kAlignment;
    workspace = offset_ + bytes;
  }
  static Scratch floats(std::size_t& workspace, std::int64_t count) {
    return {workspace, static_cast<std::size_t>(count) * sizeof(float)};
  }

  template <typename T = float>
  [[nodiscard]] T* in(void* workspace) const {
    return static_cast<T*>(workspace) + (offset_ / sizeof(T));
  }

 private:
  std::size_t offset_ = 0;
};

bool has_16_bit_operand(const KernelRequest& request);

/// Serves 16-bit operands with a kernel for float32, through copies in the workspace.
std::unique_ptr<Kernel> make_widened(const KernelFactory& make, const Op& op, const KernelRequest& request);

}  // namespace sluice::detail
