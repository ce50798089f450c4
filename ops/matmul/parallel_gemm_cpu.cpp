#include "ops/matmul/parallel_gemm_cpu.h"

#include <sluice/engine.h>

#include <limits>

namespace sluice::detail {

using std::int64_t;

ParallelGemm::ParallelGemm(const GemmCall& example, int64_t batch)
    : gemm_(example.a.dtype), batch_(batch), rows_(example.shape.rows), columns_(example.shape.columns) {
  // A task should take several microseconds. Even a thin or shallow GEMM has to read b and write its result.
  constexpr double kLeastWork = 0x1p19;
  constexpr double kThinnest = 12;
  const double work = std::max(static_cast<double>(rows_), kThinnest) *
                      static_cast<double>(round_up(columns_, gemm_.panel_width() / 4)) *
                      std::max(static_cast<double>(example.shape.depth), kThinnest);
  const auto threads = static_cast<int64_t>(
      std::clamp<double>(work * static_cast<double>(batch) / kLeastWork, 1, default_engine().threads()));
  if (threads > 1 && batch < 4 * threads) split(example, threads);
  grain_ = threads == 1 ? batch : std::max<int64_t>(static_cast<int64_t>(kLeastWork / work), 1);
}

/// Picks the grid whose busiest thread has the least to multiply and to pack.
void ParallelGemm::split(const GemmCall& example, int64_t threads) {
  const auto [rows, columns, depth] = example.shape;
  // These are the costs of fetching an element, in multiplications.
  const double cost_of_a = example.a.column_stride == 1 ? 6 : 16;
  const double cost_of_b = example.is_packed ? 8 : 16;
  // Each block of columns reads all of a anyway, so making it a task is free, and helps a thread that falls
  // behind.
  const int64_t fewest_across = divide_up(columns, gemm_.block_columns(example));
  double least = std::numeric_limits<double>::infinity();
  for (int64_t down = 1; down <= 2 * threads; ++down) {
    const int64_t even = divide_up(round_up(batch_ * down * fewest_across, threads), batch_ * down);
    for (const int64_t across : {fewest_across, even}) {
      const int64_t height = round_up(divide_up(rows, down), kStripRows);
      const int64_t width = round_up(divide_up(columns, across), gemm_.panel_width());
      const int64_t tasks = batch_ * divide_up(rows, height) * divide_up(columns, width);
      const auto tall = static_cast<double>(std::min(height, rows));
      const auto wide = static_cast<double>(std::min(width, columns));
      const double cost = static_cast<double>(divide_up(tasks, threads)) *
                          ((tall * wide) + (cost_of_a * tall) + (cost_of_b * wide));
      if (cost >= least) continue;
      least = cost;
      rows_ = height;
      columns_ = width;
    }
  }
  down_ = divide_up(rows, rows_);
  across_ = divide_up(columns, columns_);
}

void ParallelGemm::run(const GemmCall& call, const Task& task, GemmReceiver* receiver) const {
  const auto [matrix, row, column] = task;
  GemmCall part = call;
  part.shape.rows = std::min(rows_, call.shape.rows - row);
  part.shape.columns = std::min(columns_, call.shape.columns - column);
  part.a = call.a.from(row, 0);
  part.b.data = call.is_packed ? call.b.as<std::byte>() + gemm_.packed_bytes(call.shape.depth, column)
                               : call.b.from(0, column).data;
  part.result = call.result.from(row, column);
  part.bias = call.bias.from(0, column);
  part.addend = call.addend.from(row, column);
  gemm_.run(part, receiver);
}

void pack_in_parallel(const Matrix& b, int64_t depth, int64_t columns, void* to) {
  const BlockedGemm gemm(b.dtype);
  const int64_t panel = gemm.panel_width();
  parallel_for(divide_up(columns, panel), grain_for(panel * depth), [&](int64_t begin, int64_t end) {
    const int64_t first = begin * panel;
    gemm.pack(b.from(0, first), depth, std::min(end * panel, columns) - first,
              static_cast<std::byte*>(to) + gemm.packed_bytes(depth, first));
  });
}

}  // namespace sluice::detail
