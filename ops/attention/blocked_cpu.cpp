// The forward pass takes a block of queries through the keys with an online softmax. The backward pass
// recomputes each block of weights from the saved denominators. Both skip the blocks that a causal mask
// or a window hides.
//
// A GEMM would spread a NaN through a weight of 0. So under a mask, the rows that must have no effect are
// zeroed first.
#include <sluice/engine.h>

#include <cmath>
#include <cstring>

#include "ops/attention/blocked.h"
#include "ops/attention/score_loops_cpu.h"
#include "ops/cpu/runs.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"
#include "ops/matmul/blocked_gemm_cpu.h"

namespace sluice::detail {
namespace {

using std::int64_t;

constexpr int64_t kMostQueries = 96;
constexpr int64_t kMostKeys = 256;
constexpr int64_t kPitch = ScoreBlock::kPitch;
static_assert(kMostKeys <= kPitch);

/// Hands out the pieces of one worker's scratch memory. Without memory, it only counts them.
class Pieces {
 public:
  explicit Pieces(std::byte* memory = nullptr) : memory_(memory) {}

  float* floats(int64_t count) {
    const int64_t start = std::exchange(bytes_, bytes_ + round_up(count * int64_t{sizeof(float)}, 64));
    return memory_ == nullptr ? nullptr : reinterpret_cast<float*>(memory_ + start);
  }
  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  std::byte* memory_;
  int64_t bytes_ = 0;
};

class AttentionKernel : public Kernel {
 protected:
  /// These are the strides of an operand's batch, heads and tokens.
  using Strides = std::array<int64_t, 3>;

  AttentionKernel(const ScoreRule& rule, const KernelRequest& request, std::size_t bias_input)
      : dtype_(request.inputs[0].dtype),
        gemm_(dtype_),
        loops_(score_loops(dtype_)),
        heads_(request.inputs[0].shape[1]),
        all_heads_(request.inputs[0].shape[0] * heads_),
        queries_(request.inputs[0].shape[2]),
        keys_(request.inputs[1].shape[2]),
        width_(request.inputs[0].shape[3]),
        value_width_(request.inputs[2].shape[3]),
        scale_(static_cast<float>(rule.scale)),
        offset_(rule.causal_offset.value_or(keys_)),
        window_(std::min(rule.window.value_or(INT64_MAX), 2 * (keys_ + queries_))),
        group_(heads_ / request.inputs[1].shape[1]),
        bias_input_(bias_input + (rule.has_key_length ? 1 : 0) < request.inputs.size() ? bias_input : 0),
        // A lone query reads no key that it cannot see.
        is_masked_((rule.causal_offset && (queries_ > 1 || bias_input > 3)) || bias_input_ > 0) {
    for (std::size_t i = 0; i < 3; ++i) strides_.at(i) = strides_of(request, i);
    if (bias_input_ > 0) bias_strides_ = strides_of(request, bias_input_);
    // Smaller blocks follow a causal mask more closely.
    const int64_t most = rule.causal_offset && queries_ <= kMostKeys ? kMostQueries / 2 : kMostQueries;
    block_queries_ = std::min(most, queries_);
    block_keys_ = std::min(kMostKeys, keys_);
  }

  Strides strides_of(const KernelRequest& request, std::size_t input) {
    const Shape& shape = request.inputs[input].shape;
    const Region* view = request.view(input);
    const bool is_bias = input > 0 && input == bias_input_;
    const bool has_rows = view != nullptr && (shape[3] == 1 || view->strides[3] == 1) &&
                          (is_bias || std::min(view->strides[1], view->strides[2]) > 0);
    if (has_rows) needs_.strided_inputs |= slot(input);
    const Shape strides = has_rows ? view->strides : Region(shape).strides;
    const auto stride = [&](int axis) { return shape[axis] == 1 && is_bias ? 0 : strides[axis]; };
    return {stride(0), stride(1), stride(2)};
  }

  [[nodiscard]] Strides by_token(int64_t tokens, int64_t width) const {
    return {tokens * heads_ * width, width, heads_ * width};
  }

  /// Returns the rows of one head, from `token` on.
  [[nodiscard]] Matrix rows_of(const void* data, const Strides& strides, int64_t head, int64_t token) const {
    return Matrix{data, dtype_, strides[2]}.from(token,
                                                 (head / heads_ * strides[0]) + (head % heads_ * strides[1]));
  }

  [[nodiscard]] Matrix input_rows(const KernelCall& call, std::size_t input, int64_t head,
                                  int64_t token) const {
    if (input > 0) head += (head % heads_ / group_) - (head % heads_);
    return rows_of(call.inputs[input], strides_.at(input), head, token);
  }

  /// Returns the number of keys that the queries before `end` may see.
  [[nodiscard]] int64_t keys_seen(int64_t end) const { return std::clamp<int64_t>(end + offset_, 0, keys_); }

  /// Returns the first key that the queries from `begin` on may see.
  [[nodiscard]] int64_t first_seen(int64_t begin) const {
    return std::clamp<int64_t>(begin + offset_ + 1 - window_, 0, keys_);
  }

  [[nodiscard]] ScoreBlock block_at(const KernelCall& call, int64_t head, int64_t query, int64_t key,
                                    float* scores) const {
    const int64_t queries = std::min(block_queries_, queries_ - query);
    return {.queries = queries,
            .keys = std::min(block_keys_, keys_seen(query + queries) - key),
            .scores = scores,
            .scale = scale_,
            .bias = rows_of(bias_input_ > 0 ? call.inputs[bias_input_] : nullptr, bias_strides_, head, query)
                        .from(0, key),
            .first = query + offset_ + 1 - window_ - key,
            .seen = query + offset_ + 1 - key};
  }

  /// Returns a copy of the rows in which those that are `dropped` are 0.
  template <typename Dropped>
  [[nodiscard]] Matrix without_rows(const Matrix& given, int64_t rows, int64_t width, float* memory,
                                    Dropped dropped) const {
    const Matrix copy{memory, dtype_, width};
    const std::size_t bytes = width * size_of(dtype_);
    for (int64_t row = 0; row < rows; ++row) {
      void* to = copy.from(row, 0).as<void>();
      dropped(row) ? std::memset(to, 0, bytes) : std::memcpy(to, given.from(row, 0).data, bytes);
    }
    return copy;
  }

  /// Under a mask, zeroes the rows that are not finite, and calls `note(row)` for each.
  template <typename Note>
  [[nodiscard]] Matrix finite_rows(const Matrix& given, int64_t rows, int64_t width, float* memory,
                                   Note note) const {
    if (!is_masked_ || loops_.is_finite(given, rows, width)) return given;
    return without_rows(given, rows, width, memory, [&](int64_t row) {
      const bool is_spoilt = !loops_.is_finite(given.from(row, 0), 1, width);
      if (is_spoilt) note(row);
      return is_spoilt;
    });
  }

  /// Computes `sums` = a·b, or adds that to them.
  void multiply(const GemmShape& shape, const Matrix& a, const Matrix& b, float* sums, int64_t pitch,
                bool adds) const {
    const Matrix result{sums, DType::float32, pitch};
    gemm_.run({.shape = shape, .a = a, .b = b, .result = result, .addend = adds ? result : Matrix{}});
  }

  template <typename Memory>
  void reserve_memory() {
    Pieces counted;
    const Memory unused(*this, counted);
    worker_bytes_ = counted.bytes();
    needs_.workspace = worker_bytes_ * default_engine().threads();
  }

  /// Calls `visit(memory, task)` for each task, on all threads.
  template <typename Memory, typename Visit>
  void for_each_task(const KernelCall& call, int64_t tasks, const Visit& visit) const {
    constexpr int64_t kLeastWork = 1 << 18;
    const int64_t work =
        all_heads_ * std::max(queries_, kStripRows) * keys_ / tasks * (width_ + value_width_);
    parallel_for(tasks, std::max<int64_t>(kLeastWork / work, 1), [&](int64_t begin, int64_t end) {
      Pieces pieces(static_cast<std::byte*>(call.workspace) + (thread_role().worker * worker_bytes_));
      const Memory memory(*this, pieces);
      for (int64_t task = begin; task < end; ++task) visit(memory, task);
    });
  }

  /// Holds what both passes need for a block.
  struct BlockMemory {
    BlockMemory(const AttentionKernel& kernel, Pieces& pieces)
        : scores(pieces.floats(kernel.block_queries_ * kPitch)),
          weights(kernel.dtype_ == DType::float32 ? scores
                                                  : pieces.floats(kernel.block_queries_ * kPitch / 2)),
          keys(pieces.floats(kernel.is_masked_ ? kernel.block_keys_ * kernel.width_ : 0)),
          values(pieces.floats(kernel.is_masked_ ? kernel.block_keys_ * kernel.value_width_ : 0)) {}

    float* scores;
    float* weights;
    float* keys;
    float* values;
  };

  struct ForwardMemory : BlockMemory {
    ForwardMemory(const AttentionKernel& kernel, Pieces& pieces)
        : BlockMemory(kernel, pieces), sums(pieces.floats(kernel.block_queries_ * kernel.value_width_)) {}

    float* sums;
  };

  struct BackwardMemory : BlockMemory {
    BackwardMemory(const AttentionKernel& kernel, Pieces& pieces)
        : BlockMemory(kernel, pieces),
          slopes(pieces.floats(kernel.block_queries_ * kPitch)),
          score_slopes(kernel.dtype_ == DType::float32 ? slopes
                                                       : pieces.floats(kernel.block_queries_ * kPitch / 2)),
          queries(pieces.floats(kernel.block_queries_ * kernel.width_)),
          gradients(pieces.floats(kernel.block_queries_ * kernel.value_width_)),
          alongs(pieces.floats(kernel.queries_)),
          of_queries(pieces.floats(kernel.queries_ * kernel.width_)),
          of_keys(pieces.floats(kernel.block_keys_ * kernel.width_)),
          of_values(pieces.floats(kernel.block_keys_ * kernel.value_width_)) {}

    float* slopes;
    float* score_slopes;
    float* queries;
    float* gradients;
    /// Holds each query's dot product of its result and that result's gradient.
    float* alongs;
    float* of_queries;
    float* of_keys;
    float* of_values;
  };

  DType dtype_;
  BlockedGemm gemm_;
  const ScoreLoops& loops_;
  int64_t heads_;
  int64_t all_heads_;
  int64_t queries_;
  int64_t keys_;
  int64_t width_;
  int64_t value_width_;
  float scale_;
  int64_t offset_;
  int64_t window_;
  /// This many of the query's heads share a head of the keys.
  int64_t group_;
  /// This is 0 if there is no bias.
  std::size_t bias_input_;
  bool is_masked_;
  std::array<Strides, 3> strides_{};
  Strides bias_strides_{};
  int64_t block_queries_;
  int64_t block_keys_;
  int64_t worker_bytes_ = 0;
};

class ForwardKernel final : public AttentionKernel {
 public:
  ForwardKernel(const BlockedAttention& op, const KernelRequest& request)
      : AttentionKernel(op.rule, request, 3), has_key_length_(op.rule.has_key_length) {
    reserve_memory<ForwardMemory>();
  }

  void run(const KernelCall& call) const override {
    if (!has_key_length_) return run_blocks(call);
    ForwardKernel filled = *this;
    filled.offset_ = std::clamp<int64_t>(*call.input<int64_t>(call.inputs.size() - 1), 0, keys_) - queries_;
    filled.run_blocks(call);
  }

 private:
  void run_blocks(const KernelCall& call) const {
    const int64_t blocks = divide_up(queries_, block_queries_);
    for_each_task<ForwardMemory>(call, all_heads_ * blocks, [&](const ForwardMemory& memory, int64_t task) {
      attend(call, memory, task / blocks, task % blocks * block_queries_);
    });
  }

  using PerQuery = std::array<float, kMostQueries>;

  void attend(const KernelCall& call, const ForwardMemory& memory, int64_t head, int64_t query) const {
    const int64_t queries = std::min(block_queries_, queries_ - query);
    PerQuery peaks;
    PerQuery totals{};
    // A query that sees a key or a value that is not finite has a NaN here.
    PerQuery factors;
    peaks.fill(-INFINITY);
    factors.fill(1);
    const int64_t end = keys_seen(query + queries);
    const int64_t begin = first_seen(query);
    if (end <= begin) std::fill_n(memory.sums, queries * value_width_, 0.0F);
    for (int64_t key = begin; key < end; key += block_keys_) {
      const ScoreBlock block = block_at(call, head, query, key, memory.scores);
      const auto spoil = [&](int64_t column) {
        for (int64_t row = std::max<int64_t>(column + 1 - block.seen, 0);
             row < std::min(queries, column + 1 - block.first); ++row) {
          const Elements bias{block.bias.from(row, column).data, dtype_};
          if (bias.data == nullptr || bias.get<float>(0) != -INFINITY) factors.at(row) = NAN;
        }
      };
      const Matrix keys = finite_rows(input_rows(call, 1, head, key), block.keys, width_, memory.keys, spoil);
      const Matrix values =
          finite_rows(input_rows(call, 2, head, key), block.keys, value_width_, memory.values, spoil);
      multiply({queries, block.keys, width_}, input_rows(call, 0, head, query), keys.transposed(),
               block.scores, kPitch, false);
      loops_.weigh(block, {peaks.data(), totals.data(), key > begin ? memory.sums : nullptr, value_width_},
                   memory.weights);
      multiply({queries, value_width_, block.keys}, {memory.weights, dtype_, kPitch}, values, memory.sums,
               value_width_, key > begin);
    }
    for (int64_t row = 0; row < queries; ++row) {
      const bool sees_nothing = (is_masked_ || end <= begin) && totals.at(row) == 0;
      if (!sees_nothing) factors.at(row) /= totals.at(row);
      if (call.outputs.size() > 1)
        call.output(1)[(head * queries_) + query + row] =
            sees_nothing ? INFINITY : peaks.at(row) + std::log(totals.at(row));
    }
    loops_.store(memory.sums, factors.data(), queries, value_width_,
                 rows_of(call.outputs[0], by_token(queries_, value_width_), head, query));
  }

  bool has_key_length_;
};

class AttentionBackwardKernel final : public AttentionKernel {
 public:
  AttentionBackwardKernel(const BlockedAttentionBackward& op, const KernelRequest& request)
      : AttentionKernel(op.rule, request, 6), gradient_strides_(strides_of(request, 3)) {
    std::swap(gradient_strides_[1], gradient_strides_[2]);
    reserve_memory<BackwardMemory>();
  }

  void run(const KernelCall& call) const override {
    for_each_task<BackwardMemory>(call, all_heads_, [&](const BackwardMemory& memory, int64_t head) {
      loops_.dot_rows(rows_of(call.inputs[3], gradient_strides_, head, 0),
                      rows_of(call.inputs[4], by_token(queries_, value_width_), head, 0), queries_,
                      value_width_, memory.alongs);
      std::fill_n(memory.of_queries, queries_ * width_, 0.0F);
      for (int64_t key = 0; key < keys_; key += block_keys_) run_keys(call, memory, head, key);
      loops_.store(memory.of_queries, nullptr, queries_, width_,
                   rows_of(call.outputs[0], by_token(queries_, width_), head, 0));
    });
  }

 private:
  void run_keys(const KernelCall& call, const BackwardMemory& memory, int64_t head, int64_t key) const {
    const int64_t count = std::min(block_keys_, keys_ - key);
    const auto ignore = [](int64_t /*row*/) {};
    const Matrix keys = finite_rows(input_rows(call, 1, head, key), count, width_, memory.keys, ignore);
    const Matrix values =
        finite_rows(input_rows(call, 2, head, key), count, value_width_, memory.values, ignore);
    std::fill_n(memory.of_keys, count * width_, 0.0F);
    std::fill_n(memory.of_values, count * value_width_, 0.0F);
    for (int64_t query = 0; query < queries_ && first_seen(query) < key + count; query += block_queries_) {
      const ScoreBlock block = block_at(call, head, query, key, memory.scores);
      if (block.keys <= 0) continue;
      const float* log_totals = call.input(5) + (head * queries_) + query;
      Matrix queries = input_rows(call, 0, head, query);
      Matrix gradients = rows_of(call.inputs[3], gradient_strides_, head, query);
      if (std::count(log_totals, log_totals + block.queries, INFINITY) > 0) {
        const auto sees_nothing = [&](int64_t row) { return log_totals[row] == INFINITY; };
        queries = without_rows(queries, block.queries, width_, memory.queries, sees_nothing);
        gradients = without_rows(gradients, block.queries, value_width_, memory.gradients, sees_nothing);
      }
      multiply({block.queries, block.keys, width_}, queries, keys.transposed(), block.scores, kPitch, false);
      multiply({block.queries, block.keys, value_width_}, gradients, values.transposed(), memory.slopes,
               kPitch, false);
      loops_.differentiate(block, log_totals, memory.alongs + query, memory.slopes, memory.weights,
                           memory.score_slopes);
      const Matrix weights{memory.weights, dtype_, kPitch};
      const Matrix slopes{memory.score_slopes, dtype_, kPitch};
      multiply({block.keys, value_width_, block.queries}, weights.transposed(), gradients, memory.of_values,
               value_width_, true);
      multiply({block.keys, width_, block.queries}, slopes.transposed(), queries, memory.of_keys, width_,
               true);
      multiply({block.queries, width_, block.keys}, slopes, keys, memory.of_queries + (query * width_),
               width_, true);
    }
    loops_.store(memory.of_keys, nullptr, count, width_,
                 rows_of(call.outputs[1], by_token(keys_, width_), head, key));
    loops_.store(memory.of_values, nullptr, count, value_width_,
                 rows_of(call.outputs[2], by_token(keys_, value_width_), head, key));
  }

  Strides gradient_strides_;
};

const bool blocked_registered =
    register_kernel<BlockedAttention, ForwardKernel>(Device::Kind::cpu, {.floats = Floats::all}) &&
    register_kernel<BlockedAttentionBackward, AttentionBackwardKernel>(Device::Kind::cpu,
                                                                       {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail
