// Replicas on different CPUs must stay bit-identical, so this file is built with no fused multiply-adds.
#include "ops/cpu/on_cpu.h"
#include "ops/optimizer/row_kernels.h"

namespace sluice::detail {
namespace {

struct AllColumns {
  template <typename Function>
  SLUICE_HOST_DEVICE void operator()(std::int64_t count, Function function) const {
#pragma omp simd
    for (std::int64_t column = 0; column < count; ++column) function(column);
  }
};

/// The rows are scattered over arrays that are far larger than the caches, and no hardware prefetcher can
/// guess them.
template <typename T>
SLUICE_HOST_DEVICE void prefetch_row(const RowUpdateArgs<T>& args, std::int64_t entry) {
  constexpr std::int64_t kLine = 64 / sizeof(T);
  const std::int64_t first = args.start(entry);
  for (const T* array : {args.weight, args.mean, args.square, args.velocity}) {
    if (array == nullptr || first < 0) continue;
    for (std::int64_t i = 0; i < std::min(args.width, 4 * kLine); i += kLine)
      __builtin_prefetch(array + first + i, 1);
  }
}

struct RowsOnCpu : OnCpu {
  template <typename Body>
  static void each_row(const KernelCall& /*call*/, std::int64_t entries, std::int64_t width,
                       const Body& body) {
    parallel_for(entries, grain_for(width), [&](std::int64_t begin, std::int64_t end) {
      constexpr std::int64_t kAhead = 4;
      const Body own = body;  // a local copy, which no store can alias
      for (std::int64_t entry = begin; entry < end; ++entry) {
        if constexpr (requires { own.args; }) {
          if (own.args.rows != nullptr && entry + kAhead < end) prefetch_row(own.args, entry + kAhead);
        }
        own(entry, AllColumns());
      }
    });
  }
};

const bool rows_registered = register_row_kernels<RowsOnCpu>();

}  // namespace
}  // namespace sluice::detail
