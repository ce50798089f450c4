#include "tests/cuda/stand_ins.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "ops/convolution/convolution_cuda.h"
#include "ops/core/primitives.h"
#include "ops/matmul/matmul_kernel_cuda.h"
#include "tests/cuda/simulated_grid.h"

namespace sluice::detail::cuda {
namespace {

using std::int64_t;
using Values = std::vector<float>;

Values read(const void* data, const TensorType& type) {
  Values values(type.shape.size());
  Elements{data, type.dtype}.visit([&](const auto* from) {
    std::transform(from, from + values.size(), values.begin(), [](auto x) { return widen(x); });
  });
  return values;
}

void write(const Values& values, const void* data, DType dtype) {
  Elements{data, dtype}.visit([&]<typename T>(T* to) { std::ranges::transform(values, to, narrow<T>); });
}

/// Calls `visit` with the places in x, the weight and y of the first channel of each product.
template <typename Visit>
void for_each_tap(const Convolution& op, Visit visit) {
  const auto& [x, weight, y] = op.shapes;
  const auto [stride, padding, dilation, groups] = op.options;
  for (int64_t result = 0; result < y.size(); ++result) {
    const int64_t pixel = result / y[1];
    for (int64_t tap = 0; tap < weight[2] * weight[3]; ++tap) {
      const int64_t row =
          (pixel / y[3] % y[2] * stride.height) - padding.height + (tap / weight[3] * dilation.height);
      const int64_t column =
          (pixel % y[3] * stride.width) - padding.width + (tap % weight[3] * dilation.width);
      if (row < 0 || row >= x[2] || column < 0 || column >= x[3]) continue;
      const int64_t group = result % y[1] / (y[1] / groups);
      visit((((((pixel / (y[2] * y[3]) * x[2]) + row) * x[3]) + column) * x[1]) + (group * weight[1]),
            ((result % y[1] * weight[2] * weight[3]) + tap) * weight[1], result);
    }
  }
}

/// What the stand-ins for cuDNN and cuBLASLt have in common.
class NumberedAlgorithm {
 public:
  NumberedAlgorithm(const KernelRequest& request, const std::vector<int64_t>& refused)
      : algorithm_(std::ssize(refused)),
        is_wrong_(algorithm_ < simulated_libraries.wrong_algorithms),
        workspace_(std::min(simulated_libraries.workspace, request.workspace_limit)) {}

  [[nodiscard]] int64_t algorithm() const { return algorithm_; }
  [[nodiscard]] std::string variant() const { return "algorithm " + std::to_string(algorithm_); }
  [[nodiscard]] static bool uses_tf32() { return false; }
  [[nodiscard]] std::size_t workspace() const { return workspace_; }

 protected:
  /// A wrong algorithm misses the last element, as a kernel with a bad tail would.
  void deliver(Values values, const void* result, DType dtype, void* scratch) const {
    if (workspace_ > 0) std::memset(scratch, kPoison, workspace_);
    if (is_wrong_) values.back() = 0;
    write(values, result, dtype);
  }

 private:
  int64_t algorithm_;
  bool is_wrong_;
  std::size_t workspace_;
};

class CudnnStandIn : public NumberedAlgorithm {
 public:
  CudnnStandIn(const Convolution& op, const KernelRequest& request, const std::vector<int64_t>& refused)
      : NumberedAlgorithm(request, refused),
        op_(op),
        adds_(op.epilogue.addend.has_value()),
        types_{request.inputs[0], request.inputs[1], request.outputs[0]} {}

  void run(Stream& stream, const std::array<const void*, 3>& addresses, void* scratch) const {
    testing::enqueue(stream, [=, this] {
      if (!skips_work) deliver(convolve(addresses), addresses[2], types_[2].dtype, scratch);
    });
  }

 private:
  [[nodiscard]] Values convolve(const std::array<const void*, 3>& addresses) const {
    const Values a = read(addresses[0], types_[0]);
    const Values b = read(addresses[1], types_[1]);
    Values out = adds_ ? read(addresses[2], types_[2]) : Values(types_[2].shape.size());
    const int64_t channels = op_.shapes.weight[1];
    for_each_tap(op_, [&](int64_t x, int64_t weight, int64_t y) {
      for (int64_t c = 0; c < channels; ++c) {
        if (op_.pass == ConvPass::forward) out[y] += a[x + c] * b[weight + c];
        if (op_.pass == ConvPass::backward_data) out[x + c] += a[y] * b[weight + c];
        if (op_.pass == ConvPass::backward_weight) out[weight + c] += a[x + c] * b[y];
      }
    });
    return out;
  }

  Convolution op_;
  bool adds_;
  std::array<TensorType, 3> types_;
};

class CublasStandIn : public NumberedAlgorithm {
 public:
  CublasStandIn(Matmul op, const KernelRequest& request, const std::vector<int64_t>& refused)
      : NumberedAlgorithm(request, refused),
        op_(std::move(op)),
        inputs_(request.inputs.begin(), request.inputs.end()),
        result_(request.outputs[0]) {}

  /// cuBLASLt too refuses a bias for some shapes.
  [[nodiscard]] bool adds_bias() const { return result_.shape[-1] > 1; }

  void run(const KernelCall& call, const void* addend) const {
    testing::enqueue(*call.stream,
                     [this, addend, inputs = std::vector(call.inputs.begin(), call.inputs.end()),
                      result = call.outputs[0], scratch = call.workspace] {
                       if (!skips_work) deliver(multiply(inputs, addend), result, result_.dtype, scratch);
                     });
  }

 private:
  [[nodiscard]] Values multiply(const std::vector<const void*>& inputs, const void* addend) const {
    const int64_t rows = result_.shape[-2];
    const int64_t columns = result_.shape[-1];
    const int64_t all_rows = result_.shape.size() / columns;
    const Values a = read(inputs[0], inputs_[0]);
    const Values b = read(inputs[1], inputs_[1]);
    const Values bias = op_.epilogue.bias && adds_bias()
                            ? read(inputs[*op_.epilogue.bias], inputs_[*op_.epilogue.bias])
                            : Values(columns);
    Values out = addend != nullptr ? read(addend, result_) : Values(all_rows * columns);
    const int64_t depth = std::ssize(a) / all_rows;
    for (int64_t row = 0; row < all_rows; ++row) {
      const float* left = a.data() + (row / rows * rows * depth);
      const float* right = b.data() + (row / rows * depth * columns);
      const int64_t i = row % rows;
      for (int64_t j = 0; j < columns; ++j) {
        float& total = out[(row * columns) + j] += bias[j];
        for (int64_t k = 0; k < depth; ++k) {
          total += left[op_.transpose_a ? (k * rows) + i : (i * depth) + k] *
                   right[op_.transpose_b ? (j * depth) + k : (k * columns) + j];
        }
      }
    }
    return out;
  }

  Matmul op_;
  std::vector<TensorType> inputs_;
  TensorType result_;
};

class PlainTransfer final : public Kernel {
 public:
  PlainTransfer(const Transfer& op, const KernelRequest& request) : bytes_(request.inputs[0].bytes()) {
    needs_.stream = op.device.is_gpu() ? StreamRole::copy_in : StreamRole::copy_out;
  }

  void run(const KernelCall& call) const override {
    testing::enqueue(*call.stream, [to = call.outputs[0], from = call.inputs[0], bytes = bytes_] {
      std::memcpy(to, from, bytes);
    });
  }

 private:
  std::size_t bytes_;
};

/// The plain path would hide a wrong fast path from every test, so a failed trial fails the program.
void check_trials() {
  if (failed_trials() == 0 || simulated_libraries.may_fail_trials) return;
  static_cast<void>(std::fputs("a fast path failed its trial\n", stderr));
  std::_Exit(1);
}

}  // namespace

std::shared_ptr<Stream> borrow_stream(Device device) {
  return testing::simulated_gpu().create_stream(device.index, StreamRole::compute);
}

GpuIdentity identify_gpu(Device /*device*/) { return simulated_libraries.identity; }

std::shared_ptr<const CompiledProgram> compile_program(Device /*device*/, const std::string& source) {
  return simulated_libraries.compile ? simulated_libraries.compile(source) : nullptr;
}

void use_simulated_grid() {
  [[maybe_unused]] static const bool registered =
      std::atexit(check_trials) == 0 && register_convolution_library<CudnnStandIn>() &&
      register_matmul_library<CublasStandIn>() &&
      register_kernel<Transfer, PlainTransfer>(Device::Kind::gpu, {.floats = Floats::all}) &&
      register_layer_stand_in() && register_attention_stand_in();
  testing::simulated_gpu().set_delays(1, std::chrono::microseconds(200));
}

}  // namespace sluice::detail::cuda
