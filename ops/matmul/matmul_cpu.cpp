#include <algorithm>
#include <optional>

#include "ops/core/checks.h"
#include "ops/expression/tiles_cpu.h"
#include "ops/matmul/fused_matmul.h"
#include "ops/matmul/parallel_gemm_cpu.h"

namespace sluice::detail {
namespace {

using std::int64_t;

/// Describes how a batch of matrices is stored.
struct Stack {
  Stack(const Region& region, DType dtype, bool transposed)
      : first{nullptr, dtype, region.strides[transposed ? -1 : -2], region.strides[transposed ? -2 : -1]},
        batch(strided_walk(axes_of(region.shape, 0, region.shape.rank() - 2), region.strides)) {
    // An axis of size 1 may have any stride.
    if (region.shape[transposed ? -2 : -1] == 1) first.column_stride = 1;
    if (region.shape[transposed ? -1 : -2] == 1 && first.column_stride != 1) first.row_stride = 1;
  }

  static bool can_read(const Region& view) {
    const auto stride = [&](int axis) { return view.shape[axis] == 1 ? 1 : view.strides[axis]; };
    return std::min(stride(-1), stride(-2)) == 1;
  }

  [[nodiscard]] Matrix at(const void* data, int64_t index) const {
    Matrix matrix = first;
    matrix.data = Matrix{data, first.dtype, 1}.from(batch.at(index).first, 0).data;
    return matrix;
  }

  Matrix first;
  StridedWalk batch;
};

/// Runs a tail on the parts of a product that one task computes.
class TailRunner final : public GemmReceiver {
 public:
  TailRunner(TileRunner& tiles, int64_t first, int64_t width, DType dtype)
      : tiles_(tiles), first_(first), width_(width), dtype_(dtype) {}

  void receive(int64_t row, int64_t column, int64_t rows, int64_t columns, const void* values) override {
    const int64_t runs = columns == width_ ? 1 : rows;
    for (int64_t run = 0; run < runs; ++run) {
      const int64_t begin = first_ + ((row + run) * width_) + column;
      tiles_.feed(Matrix{values, dtype_, columns}.from(run, 0).data, begin);
      tiles_.run(begin, begin + (rows * columns / runs));
    }
  }

 private:
  TileRunner& tiles_;
  int64_t first_;
  int64_t width_;
  DType dtype_;
};

class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const Matmul& op, const KernelRequest& request)
      : MatmulKernel(op, request, request.outputs[0], false) {}

  MatmulKernel(const FusedMatmul& op, const KernelRequest& request)
      : MatmulKernel(op.matmul, request, op.product, op.packs_b) {
    if (op.packs_b) needs_.packing = {std::make_shared<PackMatrix>(request.inputs[1], op.matmul.transpose_b)};
    if (op.tail != nullptr) prepare_tail(op, request);
  }

  void run(const KernelCall& call) const override {
    gemm_.for_each_task([&](const ParallelGemm::Task& task) {
      if (!tail_) return gemm_.run(call_of(call, task.matrix), task);
      std::array<const void*, kMostFusedInputs> inputs{};
      std::ranges::copy(call.inputs.subspan(matmul_inputs_), inputs.begin() + 1);
      with_stack_scratch(tail_->scratch_bytes(), [&](std::byte* scratch) {
        TileRunner tiles(*tail_, inputs, call.outputs, scratch);
        TailRunner receiver(tiles, (task.row * shape_.columns) + task.column, shape_.columns, a_.first.dtype);
        gemm_.run(call_of(call, 0), task, &receiver);
      });
    });
  }

 private:
  MatmulKernel(const Matmul& op, const KernelRequest& request, const TensorType& product, bool is_packed)
      : epilogue_(op.epilogue),
        shape_{product.shape[-2], product.shape[-1], request.inputs[0].shape[op.transpose_a ? -2 : -1]},
        is_packed_(is_packed),
        a_(stack_of(request, 0, op.transpose_a)),
        b_(stack_of(request, 1, op.transpose_b)),
        gemm_(example(), product.shape.size() / (shape_.rows * shape_.columns)) {}

  Stack stack_of(const KernelRequest& request, std::size_t input, bool transposed) {
    const Region* view = request.view(input);
    const bool reads_view = view != nullptr && Stack::can_read(*view);
    if (reads_view) needs_.strided_inputs |= slot(input);
    return {reads_view ? *view : Region(request.inputs[input].shape), request.inputs[input].dtype,
            transposed};
  }

  void prepare_tail(const FusedMatmul& op, const KernelRequest& request) {
    matmul_inputs_ = op.matmul_inputs;
    // The product comes in row-major order, so all the other operands must too.
    std::vector inputs{op.product.with(op.tail->domain({}).shape)};
    std::vector<std::optional<Region>> views(1);
    for (std::size_t i = matmul_inputs_; i < request.inputs.size(); ++i) {
      inputs.push_back(request.inputs[i].with(Layout::row_major));
      views.push_back(request.view(i) != nullptr ? std::optional(*request.view(i)) : std::nullopt);
    }
    tail_.emplace(FusedLoops(
        *op.tail, {.inputs = inputs, .outputs = request.outputs, .device = request.device, .views = views}));
    needs_.strided_inputs |= kAllSlots << matmul_inputs_;
  }

  [[nodiscard]] GemmCall example() const {
    return {.shape = shape_,
            .a = a_.first,
            .b = b_.first,
            .result = {nullptr, a_.first.dtype, shape_.columns},
            .is_packed = is_packed_};
  }

  [[nodiscard]] GemmCall call_of(const KernelCall& call, int64_t matrix) const {
    const DType dtype = a_.first.dtype;
    GemmCall gemm = example();
    gemm.a = a_.at(call.inputs[0], matrix);
    gemm.b = b_.at(call.inputs[1], matrix);
    gemm.result =
        Matrix{tail_ ? nullptr : call.outputs[0], dtype, shape_.columns}.from(matrix * shape_.rows, 0);
    gemm.bias = {epilogue_.bias_in(call), dtype, 0};
    gemm.addend = {epilogue_.addend_in(call), dtype, shape_.columns};
    gemm.relu = epilogue_.relu;
    return gemm;
  }

  Epilogue epilogue_;
  GemmShape shape_;
  bool is_packed_;
  Stack a_;
  Stack b_;
  ParallelGemm gemm_;
  std::optional<TileProgram> tail_;
  std::size_t matmul_inputs_ = 0;
};

class PackKernel final : public Kernel {
 public:
  PackKernel(const PackMatrix& op, const KernelRequest& request)
      : b_(Region(request.inputs[0].shape), request.inputs[0].dtype, op.transposed),
        depth_(request.inputs[0].shape[op.transposed ? 1 : 0]),
        columns_(request.inputs[0].shape[op.transposed ? 0 : 1]) {}

  void run(const KernelCall& call) const override {
    pack_in_parallel(b_.at(call.inputs[0], 0), depth_, columns_, call.outputs[0]);
  }

 private:
  Stack b_;
  int64_t depth_;
  int64_t columns_;
};

const bool matmul_registered =
    register_kernel<Matmul, MatmulKernel>(Device::Kind::cpu, {.floats = Floats::all}) &&
    register_kernel<FusedMatmul, MatmulKernel>(Device::Kind::cpu, {.floats = Floats::all}) &&
    register_kernel<PackMatrix, PackKernel>(Device::Kind::cpu, {.floats = Floats::all});

}  // namespace

PackMatrix::PackMatrix(const TensorType& b, bool is_transposed)
    : Packing({.shape = {static_cast<int64_t>(BlockedGemm(b.dtype).packed_bytes(
                   b.shape[is_transposed ? 1 : 0], b.shape[is_transposed ? 0 : 1]))},
               .dtype = DType::uint8,
               .device = b.device}),
      transposed(is_transposed) {}

}  // namespace sluice::detail
