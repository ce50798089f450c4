// This is the general GEMM, for any element type and for operands that are stored either way round. It
// generates no code, so a new shape costs next to nothing.
//
// A block of b is packed into panels that stay in the L2 cache. Strips of six rows of a, which stay in L1,
// then pass over it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/matmul/blocked_loops_cpu.h"

namespace sluice::detail {

struct GemmShape {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

/// Describes result = relu(a·b + bias + addend), where the addend may be the result. The result's rows are
/// contiguous.
struct GemmCall {
  GemmShape shape;
  Matrix a;
  Matrix b;
  Matrix result;
  /// These two have the result's type, or null data.
  Matrix bias{};
  Matrix addend{};
  bool relu = false;
  /// If set, b is what `pack` has made of a matrix with `shape.depth` rows, from a panel's first column on.
  bool is_packed = false;
};

/// Takes finished parts of a result in place of `GemmCall::result`, which then gives only their type.
class GemmReceiver {
 public:
  virtual ~GemmReceiver() = default;
  /// `values` are dense, and in the L1 cache.
  virtual void receive(std::int64_t row, std::int64_t column, std::int64_t rows, std::int64_t columns,
                       const void* values) = 0;
};

/// Multiplies on the calling thread, with up to about 1.5 MB of its stack.
class BlockedGemm {
 public:
  /// `dtype` is that of a and b. The result may also have the type of the sums.
  explicit BlockedGemm(DType dtype);

  void run(const GemmCall& call, GemmReceiver* receiver = nullptr) const;

  /// Returns the number of columns that a call multiplies with one reading of a.
  [[nodiscard]] std::int64_t block_columns(const GemmCall& call) const;
  [[nodiscard]] std::int64_t panel_width() const { return loops_.panel_width; }

  [[nodiscard]] std::size_t packed_bytes(std::int64_t depth, std::int64_t columns) const;
  void pack(const Matrix& b, std::int64_t depth, std::int64_t columns, void* to) const {
    loops_.pack(b, depth, columns, loops_.panel_width, to);
  }

 private:
  class Run;

  BlockedLoops loops_;
};

}  // namespace sluice::detail
