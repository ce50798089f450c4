#include "ops/attention/tiled_cuda.h"

#include <fmt/format.h>
#include <sluice/error.h>

#include <algorithm>
#include <utility>

#include <atomic>
#include <cmath>
#include "ops/attention/attention_cuda.h"
#include "ops/cuda/trial/trial.h"

namespace sluice::detail::cuda {
namespace {

using std::int64_t;

Region by_head(Region region) {
  std::swap(region.shape[1], region.shape[2]);
  std::swap(region.strides[1], region.strides[2]);
  return region;
}

Region as_column(const Shape& shape) { return Region(Shape{shape[0], shape[1], shape[2], 1}); }

/// cuDNN needs rows that start at multiples of 16 bytes.
bool has_aligned_rows(const Region& view, DType dtype) {
  const auto is_aligned = [&](int64_t count) {
    return count * static_cast<int64_t>(size_of(dtype)) % 16 == 0;
  };
  for (int axis = 0; axis < 3; ++axis) {
    if (view.shape[axis] > 1 && (view.strides[axis] <= 0 || !is_aligned(view.strides[axis]))) return false;
  }
  return view.strides[3] == 1 && is_aligned(view.offset);
}

class TiledKernel final : public Kernel {
 public:
  explicit TiledKernel(AttentionCall call)
      : call_(std::move(call)),
        all_queries_(call_.inputs[0].shape.size() / call_.inputs[0].shape[3]),
        // A lone query reads no key that it cannot see.
        is_masked_(call_.bias_input > 0 ||
                   (call_.rule.causal_offset && (call_.inputs[0].shape[2] > 1 || call_.is_backward))),
        all_keys_(is_masked_ ? call_.inputs[1].shape.size() / call_.inputs[1].shape[3] : 0),
        dropped_keys_(needs_.workspace, all_keys_),
        dropped_queries_(needs_.workspace, call_.is_backward ? all_queries_ : 0),
        alongs_(Scratch::floats(needs_.workspace, call_.is_backward ? all_queries_ : 0)) {
    needs_.strided_inputs = call_.strided_inputs;
  }

  void run(const KernelCall& call) const override {
    Scoring in = scoring(call);
    if (!call_.is_backward) {
      for_each(*call.stream, all_keys_, InspectTokens{in, all_keys_, {}, {}, nullptr, nullptr});
      const Heads result = heads_of(call.outputs[0], call_.outputs[0]);
      return Launcher<Attend>::launch(
          *call.stream, tiles_of(result),
          {in, is_masked_, result, call.outputs.size() > 1 ? call.output(1) : nullptr});
    }
    AttendBackward program{
        in, heads_of(call.inputs[3], call_.inputs[3]), call.input(5), alongs_.in(call.workspace), {}, {}};
    program.in.query.dropped = program.gradient.dropped = dropped_queries_.in<bool>(call.workspace);
    for_each(*call.stream, all_keys_ + all_queries_,
             InspectTokens{program.in, all_keys_, heads_of(call.inputs[4], call_.inputs[4]), program.gradient,
                           call.input(5), alongs_.in(call.workspace)});
    int64_t blocks = 0;
    for (int i = 0; i < 3; ++i) {
      program.results[i] = heads_of(call.outputs[i], call_.outputs[i]);
      blocks += program.tiles[i] = tiles_of(program.results[i]);
    }
    Launcher<AttendBackward>::launch(*call.stream, blocks, program);
  }

 private:
  /// An axis of size 1 broadcasts.
  [[nodiscard]] Heads heads_of(const void* data, const Region& region) const {
    const auto stride = [&](int axis) { return region.shape[axis] > 1 ? region.strides[axis] : 0; };
    return {{data, call_.dtype}, {stride(0), stride(1), stride(2)},
            region.shape[1],     region.shape[2],
            region.shape[3],     nullptr};
  }

  [[nodiscard]] int64_t tiles_of(const Heads& result) const {
    return call_.inputs[0].shape[0] * result.heads * OwnTile::in_head(result);
  }

  [[nodiscard]] Scoring scoring(const KernelCall& call) const {
    const auto input = [&](std::size_t i) { return heads_of(call.inputs[i], call_.inputs[i]); };
    const int64_t keys = call_.inputs[1].shape[2];
    Scoring in{input(0),
               input(1),
               input(2),
               call_.bias_input > 0 ? input(call_.bias_input) : Heads{},
               static_cast<float>(call_.rule.scale),
               call_.rule.causal_offset.value_or(keys),
               std::min(call_.rule.window.value_or(INT64_MAX), 2 * (keys + call_.inputs[0].shape[2])),
               call_.rule.has_key_length ? call.input<int64_t>(call.inputs.size() - 1) : nullptr};
    in.bias.heads = in.query.heads;
    if (is_masked_) in.key.dropped = in.value.dropped = dropped_keys_.in<bool>(call.workspace);
    return in;
  }

  AttentionCall call_;
  int64_t all_queries_;
  bool is_masked_;
  /// This is 0 unless keys must be inspected.
  int64_t all_keys_;
  Scratch dropped_keys_;
  Scratch dropped_queries_;
  Scratch alongs_;
};

bool register_both(const KernelFactory& make, const KernelOptions& options) noexcept {
  return register_kernel({typeid(BlockedAttention), Device::Kind::gpu, make, options}) &&
         register_kernel({typeid(BlockedAttentionBackward), Device::Kind::gpu, make, options});
}

const bool tiled_registered = register_both(
    [](const Op& op, const KernelRequest& request) {
      return std::make_unique<TiledKernel>(AttentionCall(op, request));
    },
    {.floats = Floats::all});

}  // namespace

AttentionCall::AttentionCall(const Op& op, const KernelRequest& request)
    : is_backward(typeid(op) == typeid(BlockedAttentionBackward)),
      is_deterministic(request.numerics.deterministic),
      dtype(request.inputs[0].dtype) {
  rule = is_backward ? static_cast<const BlockedAttentionBackward&>(op).rule
                     : static_cast<const BlockedAttention&>(op).rule;
  const std::size_t unbiased = is_backward ? 6 : 3;
  const std::size_t count = request.inputs.size() - (rule.has_key_length ? 1 : 0);
  if (count > unbiased) bias_input = unbiased;
  for (std::size_t i = 0; i < count; ++i) {
    const Shape& shape = request.inputs[i].shape;
    Region region = shape.rank() == 3 ? as_column(shape) : Region(shape);
    const Region* view = shape.rank() == 4 ? request.view(i) : nullptr;
    if (view != nullptr && (i == unbiased ? view->strides[3] == 1 : has_aligned_rows(*view, dtype))) {
      for (int axis = 0; axis < 3; ++axis) {
        if (shape[axis] > 1) region.strides[axis] = view->strides[axis];
      }
      strided_inputs |= slot(i);
    }
    inputs.push_back(is_backward && (i == 3 || i == 4) ? by_head(region) : region);
  }
  for (const TensorType& output : request.outputs)
    outputs.push_back(output.shape.rank() == 3 ? as_column(output.shape) : by_head(Region(output.shape)));
}

// cuDNN spreads a NaN to the queries that cannot see it, so it only gets calls in which some query sees each
// key. Its backward pass takes no single key.
bool AttentionCall::suits_library() const {
  const Shape& query = inputs[0].shape;
  const int64_t keys = inputs[1].shape[2];
  return size_of(dtype) == 2 && bias_input == 0 && !rule.has_key_length && std::min(query[2], keys) > 1 &&
         (!rule.causal_offset || query[2] == keys) && query[3] % 8 == 0 && query[3] == inputs[2].shape[3];
}

bool register_attention_library(const AttentionLibrary& library) noexcept {
  const auto choose = [library](const Op& op, const KernelRequest& request) {
    const AttentionCall call(op, request);
    bool is_left = is_enabled(FastPath::cudnn_attention);
    const auto next = [&]() -> Candidate {
      if (!std::exchange(is_left, false)) return {};
      try {
        return {library(call, request.device), FastPath::cudnn_attention,
                call.is_deterministic ? "deterministic" : "fastest"};
      } catch (const Error& error) {  // what it supports depends on the GPU and on its version
        static constinit std::atomic<bool> has_warned{false};
        if (!has_warned.exchange(true))
          fmt::print(stderr, "sluice: warning: attention uses a slower kernel: {}\n", error.what());
        return {};
      }
    };
    const auto plain = [&](int64_t /*stride*/) { return std::make_unique<TiledKernel>(call); };
    // Random log-totals do not normalise the weights, which would overflow float16 if the scores were large.
    const double spread = std::abs(call.rule.scale) * std::sqrt(call.inputs[0].shape[3]);
    const double bound = 1 / std::sqrt(std::max(spread, 1.0));
    // The log-totals are float32, but come from approximate exponentials.
    return choose_kernel(
        op, request,
        {.next = next, .plain = plain, .lowest_input = -bound, .highest_input = bound, .slack = 10});
  };
  const auto suits = [](const Op& op, const KernelRequest& request) {
    return AttentionCall(op, request).suits_library();
  };
  return register_both(choose, {.floats = Floats::all, .accepts = suits, .algorithm = "cudnn"});
}

}  // namespace sluice::detail::cuda
