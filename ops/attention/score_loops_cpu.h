// These loops work on one block of attention's scores. They are chosen at run time for the instruction set
// and the type of the operands, which is also that of the weights that they write.
#pragma once

#include "ops/matmul/blocked_loops_cpu.h"

namespace sluice::detail {

struct ScoreBlock {
  /// The rows of the scores and of the weights are this many elements apart.
  static constexpr std::int64_t kPitch = 272;

  std::int64_t queries;
  std::int64_t keys;
  /// These are the products of the queries and the keys, which the loops overwrite.
  float* scores;
  float scale;
  /// The bias may have null data.
  Matrix bias;
  /// Query i sees the keys from i + `first` to below i + `seen`.
  std::int64_t first;
  std::int64_t seen;
};

/// Holds the state of an online softmax, with an entry or a row for each query.
struct RunningSoftmax {
  float* peaks;
  float* totals;
  /// These are the weighted sums of the values so far, or null before the first block.
  float* sums;
  std::int64_t width;
};

struct ScoreLoops {
  /// Writes exp(score − peak), and rescales the totals and the sums to the new peaks. `weights` may be the
  /// scores.
  void (*weigh)(const ScoreBlock& block, const RunningSoftmax& state, void* weights);
  /// Writes the weights, and from their gradients `slopes` those of the scores. Each may be written in place.
  void (*differentiate)(const ScoreBlock& block, const float* log_totals, const float* alongs,
                        const float* slopes, void* weights, void* score_slopes);
  /// Writes each row of the dense `sums`, times its factor if there are any.
  void (*store)(const float* sums, const float* factors, std::int64_t rows, std::int64_t width,
                const Matrix& to);
  /// Writes the dot product of each pair of rows, to which an element of a that is 0 adds nothing.
  void (*dot_rows)(const Matrix& a, const Matrix& b, std::int64_t rows, std::int64_t width, float* out);
  bool (*is_finite)(const Matrix& matrix, std::int64_t rows, std::int64_t width);
};

const ScoreLoops& score_loops(DType dtype);

}  // namespace sluice::detail
