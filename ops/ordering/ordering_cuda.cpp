// CUB sorts and scans long lines. The plain fallbacks are a merge sort with one launch per pass, and a scan
// that gives each line to one thread.
#include "ops/ordering/ordering_cuda.h"

#include <bit>
#include <utility>

#include "ops/cuda/on_gpu.h"
#include "ops/cuda/trial/trial.h"
#include "ops/kernel/kernel.h"
#include "ops/ordering/kernels.h"

namespace sluice::detail::cuda {
namespace {

class CumsumKernel final : public Kernel {
 public:
  CumsumKernel(const Cumsum& op, const KernelRequest& request)
      : type_(request.inputs[0]),
        axis_(op.axis),
        backwards_(op.backwards),
        inner_(size_inside(type_.shape, axis_)) {}

  void run(const KernelCall& call) const override {
    const std::int64_t length = type_.shape[axis_];
    OnGpu::each(call, type_.shape.size() / length,
                ScanLine{length, inner_, backwards_, call.inputs[0], {call.outputs[0], type_.dtype}}, length);
  }

 private:
  TensorType type_;
  int axis_;
  bool backwards_;
  std::int64_t inner_;
};

class MergeSortKernel final : public Kernel {
 public:
  MergeSortKernel(Argsort op, const KernelRequest& request) : op_(std::move(op)), keys_(request.inputs[0]) {
    needs_.workspace = 2 * keys_.with(DType::int64).bytes();
  }

  void run(const KernelCall& call) const override {
    const std::int64_t length = keys_.shape[-1];
    const std::int64_t size = keys_.shape.size();
    const std::int64_t* from = nullptr;
    for (std::int64_t run = 1, half = 0; from == nullptr || run < length; run *= 2, half = 1 - half) {
      const bool is_last = 2 * run >= length;
      std::int64_t* to =
          is_last ? call.output<std::int64_t>(0) : static_cast<std::int64_t*>(call.workspace) + (half * size);
      OnGpu::each_cell(call, size / length, length,
                       MergeRuns{length,
                                 run,
                                 is_last ? op_.count : length,
                                 op_.descending,
                                 {call.inputs[0], keys_.dtype},
                                 from,
                                 to});
      from = to;
    }
  }

 private:
  Argsort op_;
  TensorType keys_;
};

class RadixSortKernel final : public Kernel {
 public:
  RadixSortKernel(Argsort op, const KernelRequest& request) : op_(std::move(op)), keys_(request.inputs[0]) {
    const auto count = static_cast<int>(keys_.shape.size());
    const auto row_bits =
        static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count / keys_.shape[-1]) - 1));
    const bool has_room_for_row = keys_.dtype == DType::float32;
    by_value_ = {count, has_room_for_row ? 32 + row_bits : 64};
    by_row_ = {count, has_room_for_row ? 0 : row_bits};
    scratch_ = {needs_.workspace, count,
                std::max(by_value_.workspace(request.device),
                         by_row_.bits > 0 ? by_row_.workspace(request.device) : 0)};
  }

  void run(const KernelCall& call) const override {
    const SortPairs first = scratch_.pairs(call);
    const auto length = static_cast<std::uint32_t>(keys_.shape[-1]);
    OnGpu::each(call, by_value_.count,
                MakeSortKeys{length, op_.descending, {call.inputs[0], keys_.dtype}, first});
    SortPairs pairs = scratch_.sort(call, by_value_, first);
    if (by_row_.bits > 0) {
      OnGpu::each(call, by_row_.count, KeyByRow{length, pairs});
      pairs = scratch_.sort(call, by_row_, pairs);
    }
    OnGpu::each_cell(call, by_value_.count / length, op_.count,
                     TakeSortedIndices{length, op_.count, pairs.values, call.output<std::int64_t>(0)});
  }

 private:
  Argsort op_;
  TensorType keys_;
  RadixSort by_value_{};
  /// This second sort has 0 bits, and is skipped, if the first sort has put the rows in order.
  RadixSort by_row_{};
  SortScratch scratch_;
};

class ScanKernel final : public Kernel {
 public:
  ScanKernel(const Cumsum& op, const KernelRequest& request) {
    const TensorType& x = request.inputs[0];
    scan_ = {.count = static_cast<std::uint32_t>(x.shape.size()),
             .length = static_cast<std::uint32_t>(x.shape[op.axis]),
             .inner = static_cast<std::uint32_t>(size_inside(x.shape, op.axis)),
             .backwards = op.backwards,
             .dtype = x.dtype};
    needs_.workspace = scan_.workspace(request.device);
  }

  void run(const KernelCall& call) const override {
    scan_.run(*call.stream, call.inputs[0], call.outputs[0], call.workspace, needs_.workspace);
  }

 private:
  LineScan scan_{};
};

/// Up to this line length, the plain kernels cost no more than CUB's several launches.
constexpr std::int64_t kLongestShortLine = 128;

bool suits_cub(const Argsort& /*op*/, const KernelRequest& request) {
  return request.inputs[0].shape[-1] > kLongestShortLine;
}

/// The plain scan suits many interleaved lines: one thread per line fills the GPU, with coalesced reads.
bool suits_cub(const Cumsum& op, const KernelRequest& request) {
  constexpr std::int64_t kEnoughLines = 16384;
  const TensorType& x = request.inputs[0];
  const std::int64_t length = x.shape[op.axis];
  const bool is_plain_fast =
      size_inside(x.shape, op.axis) >= kWarp && x.shape.size() / length >= kEnoughLines;
  return length > kLongestShortLine && !is_plain_fast &&
         !(request.numerics.deterministic && is_floating(x.dtype));
}

/// CUB runs the same code on any large array, where the plain kernels would be slow. So the `smaller`
/// functions shrink a call to these limits for the trial.
constexpr std::int64_t kLongestTriedLine = 65537;
constexpr std::int64_t kMostTriedLines = 33;

std::pair<Argsort, Shape> smaller(const Argsort& op, const Shape& x) {
  const std::int64_t length = std::min(x[-1], kLongestTriedLine);
  return {{length, op.descending}, {std::min(x.size() / x[-1], kMostTriedLines), length}};
}

std::pair<Cumsum, Shape> smaller(const Cumsum& op, const Shape& x) {
  const std::int64_t inner = size_inside(x, op.axis);
  return {{1, op.backwards},
          {std::min(x.size() / x[op.axis] / inner, kMostTriedLines), std::min(x[op.axis], kLongestTriedLine),
           std::min<std::int64_t>(inner, 3)}};
}

template <typename WithCub, typename Plain, typename OpType>
bool cub_passes_trial(const std::pair<OpType, Shape>& call, const KernelRequest& original) {
  const OpType& op = call.first;
  const std::vector inputs{original.inputs[0].with(call.second).with(Layout::row_major)};
  const std::vector<TensorType> outputs = op.infer(inputs);
  const KernelRequest request{inputs, outputs, original.device};
  const auto plain = [&](std::int64_t /*stride*/) { return std::make_unique<Plain>(op, request); };
  return passes_trial(op, request, {.next = {}, .plain = plain},
                      {std::make_unique<WithCub>(op, request), FastPath::cub, "CUB"});
}

template <typename OpType, typename WithCub, typename Plain>
bool register_with_cub() noexcept {
  const auto choose = [](const Op& any, const KernelRequest& request) -> std::unique_ptr<Kernel> {
    const auto& op = static_cast<const OpType&>(any);
    const Shape& x = request.inputs[0].shape;
    if (suits_cub(op, request) && x.size() <= INT32_MAX && is_enabled(FastPath::cub) &&
        cub_passes_trial<WithCub, Plain>(smaller(op, x), request))
      return std::make_unique<WithCub>(op, request);
    return std::make_unique<Plain>(op, request);
  };
  return register_kernel({typeid(OpType), Device::Kind::gpu, choose});
}

const bool ordering_registered = register_with_cub<Cumsum, ScanKernel, CumsumKernel>() &&
                                 register_with_cub<Argsort, RadixSortKernel, MergeSortKernel>();

}  // namespace

bool can_use_radix_sort(Device device) {
  // The trial's integers have many ties, so it shows whether the sort is stable. CUB splits so many into
  // tiles.
  const Shape shape{2, 8193};
  const std::vector<TensorType> keys{{shape, DType::int64, device}};
  return is_enabled(FastPath::cub) && cub_passes_trial<RadixSortKernel, MergeSortKernel>(
                                          std::pair{Argsort(shape[1], false), shape}, {keys, keys, device});
}

SortScratch::SortScratch(std::size_t& workspace, int count, std::size_t cub_bytes) : cub_bytes_(cub_bytes) {
  for (Buffers* buffers : {&first_, &second_})
    *buffers = {{workspace, count * sizeof(std::uint64_t)}, {workspace, count * sizeof(std::uint32_t)}};
  cub_ = Scratch(workspace, cub_bytes);
}

SortPairs SortScratch::sort(const KernelCall& call, const RadixSort& how, SortPairs given) const {
  const Buffers& spare = given.keys == pairs(call).keys ? second_ : first_;
  return how.run(*call.stream, given, spare.in(call.workspace), cub_.in(call.workspace), cub_bytes_);
}

}  // namespace sluice::detail::cuda
