#pragma once

#include "ops/cpu/runs.h"
#include "ops/matmul/blocked_gemm_cpu.h"

namespace sluice::detail {

/// Shares a batch of GEMMs among the threads, as rectangles of their results.
class ParallelGemm {
 public:
  struct Task {
    std::int64_t matrix;
    std::int64_t row;
    std::int64_t column;
  };

  /// The example's pointers are not used.
  explicit ParallelGemm(const GemmCall& example, std::int64_t batch = 1);

  /// Calls `visit(task)` for each task, on all threads.
  template <typename Visit>
  void for_each_task(const Visit& visit) const {
    const std::int64_t in_matrix = down_ * across_;
    parallel_for(batch_ * in_matrix, grain_, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t task = begin; task < end; ++task)
        visit(Task{task / in_matrix, task % in_matrix / across_ * rows_, task % across_ * columns_});
    });
  }

  /// Computes the task's part of `call`, which is the GEMM of the task's matrix.
  void run(const GemmCall& call, const Task& task, GemmReceiver* receiver = nullptr) const;

  /// Computes a batch of one.
  void run(const GemmCall& call) const {
    for_each_task([&](const Task& task) { run(call, task); });
  }

 private:
  void split(const GemmCall& example, std::int64_t threads);

  BlockedGemm gemm_;
  std::int64_t batch_;
  /// A task has at most these rows and columns, and a matrix has `down_` by `across_` tasks.
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t down_ = 1;
  std::int64_t across_ = 1;
  std::int64_t grain_ = 1;
};

/// Packs b (depth, columns) for calls that set `is_packed`, on all threads.
void pack_in_parallel(const Matrix& b, std::int64_t depth, std::int64_t columns, void* to);

}  // namespace sluice::detail
