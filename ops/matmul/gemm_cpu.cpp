#include "ops/matmul/gemm_cpu.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/matmul/gemm_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// This header must be included after the two Highway headers above.
#include "ops/matmul/micro_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

template <int Rows, int Vectors>
HWY_INLINE void multiply_block(const StridedGemm& gemm, const float* a, const float* b, int64_t b_stride,
                               float* c) {
  MicroKernel<Rows, Vectors> block;
  int64_t left = gemm.depth;
  do {
    block.accumulate([&](int r) SLUICE_INLINE_LAMBDA { return a[r * gemm.a_row_stride]; }, b);
    a += gemm.a_depth_stride;
    b += b_stride;
  } while (--left > 0);
  block.each([&](int r, int v, Vec sum) SLUICE_INLINE_LAMBDA {
    float* to = c + (r * gemm.columns) + (v * kLanes);
    store(gemm.accumulates ? sum + load(to) : sum, to);
  });
}

/// Twelve accumulators are enough to keep the FMA units busy, and they fit AVX2's sixteen registers.
template <int Vectors>
HWY_INLINE void multiply_panel(const StridedGemm& gemm, const float* a, const float* b, int64_t b_stride,
                               float* c) {
  constexpr int kRows = 12 / Vectors;
  int64_t row = 0;
  for (; row < gemm.rows / 12 * 12; row += kRows) {
    multiply_block<kRows, Vectors>(gemm, a + (row * gemm.a_row_stride), b, b_stride,
                                   c + (row * gemm.columns));
  }
  for (; row < gemm.rows; row += 4) {
    multiply_block<4, Vectors>(gemm, a + (row * gemm.a_row_stride), b, b_stride, c + (row * gemm.columns));
  }
}

/// The rows of a wide b map to the same few cache sets, so each panel is first packed contiguously.
HWY_NOINLINE void multiply_wide(const StridedGemm& sizes, const float* a, const float* b, float* c) {
  constexpr int64_t kDepth = 128;
  constexpr int64_t kWidth = 2 * kLanes;
  HWY_ALIGN std::array<float, kDepth * kWidth> panel;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (int64_t done = 0; done < sizes.depth; done += kDepth) {
    StridedGemm part = sizes;
    part.depth = std::min(kDepth, sizes.depth - done);
    part.accumulates = sizes.accumulates || done > 0;
    for (int64_t column = 0; column < part.columns; column += kWidth) {
      for (int64_t row = 0; row < part.depth; ++row) {
        const float* from = b + ((done + row) * part.columns) + column;
        for (int64_t lane = 0; lane < kWidth; lane += kLanes)
          store(load(from + lane), panel.data() + (row * kWidth) + lane);
      }
      multiply_panel<2>(part, a + (done * part.a_depth_stride), panel.data(), kWidth, c + column);
    }
  }
}

void strided_gemm(const StridedGemm& sizes, const float* a, const float* b, float* c) {
  if (sizes.columns % 128 == 0 && sizes.rows >= 24) return multiply_wide(sizes, a, b, c);
  const StridedGemm gemm = sizes;
  int64_t column = 0;
  for (; column + (2 * kLanes) <= gemm.columns; column += 2 * kLanes)
    multiply_panel<2>(gemm, a, b + column, gemm.columns, c + column);
  if (column < gemm.columns) multiply_panel<1>(gemm, a, b + column, gemm.columns, c + column);
}

/// Prefetches the next panel, at a pace that reaches its end as the current GEMM finishes.
struct Lookahead {
  const char* at;
  int64_t step;
};

template <bool Whole>
HWY_INLINE void finish(const PackedGemm& work, Vec sum, int64_t at, int64_t column) {
  const auto count = static_cast<std::size_t>(work.columns - column);
  const auto read = [&](const float* from) HWY_ATTR {
    return Whole ? hn::LoadU(Floats(), from) : hn::LoadN(Floats(), from, count);
  };
  const auto [addend, bias, relu] = work.epilogue;
  if (bias != nullptr) sum += read(bias + column);
  if (addend != nullptr) sum += read(addend + at + column);
  if (relu) sum = rectified(sum);
  if constexpr (Whole) {
    hn::StoreU(sum, Floats(), work.result + at + column);
  } else {
    hn::StoreN(sum, Floats(), work.result + at + column, count);
  }
}

template <int Rows, int Vectors>
HWY_NOINLINE void multiply_rows(const PackedGemm& given, int64_t first, Lookahead& lookahead) {
  const PackedGemm work = given;  // Stores cannot alias this local copy.
  MicroKernel<Rows, Vectors> block;
  // The rows are too far apart for the hardware prefetcher to predict.
  block.each([&](int r, int v, Vec /*sum*/) SLUICE_INLINE_LAMBDA {
    const int64_t at = ((first + r) * work.result_stride) + (v * kLanes);
    __builtin_prefetch(work.result + at, 0, 2);
    if (work.epilogue.addend != nullptr) __builtin_prefetch(work.epilogue.addend + at, 0, 2);
  });
  const float* weights = work.panel;
  auto [ahead, step] = lookahead;
  const int64_t* run = work.runs.data();
  do {
    const float* a[Rows];  // NOLINT(modernize-avoid-c-arrays)
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) a[r] = work.rows[first + r] + *run;
    int64_t k = 0;
    do {
      __builtin_prefetch(ahead, 0, 2);
      ahead += step;
      block.accumulate([&](int r) SLUICE_INLINE_LAMBDA { return a[r][k]; },
                       weights);  // NOLINT(modernize-avoid-c-arrays)
      weights += Vectors * kLanes;
    } while (++k < work.run_length);
  } while (++run != work.runs.data() + work.runs.size());
  lookahead.at = ahead;

  const bool is_whole = work.columns == Vectors * kLanes;
  block.each([&](int r, int v, Vec sum) SLUICE_INLINE_LAMBDA {
    const int64_t at = (first + r) * work.result_stride;
    v + 1 < Vectors || is_whole ? finish<true>(work, sum, at, v * kLanes)
                                : finish<false>(work, sum, at, v * kLanes);
  });
}

template <int Rows, int Vectors>
HWY_INLINE void multiply_some(int64_t rows, int64_t vectors, const PackedGemm& work, int64_t first,
                              Lookahead& lookahead) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return multiply_some<Rows, Vectors - 1>(rows, vectors, work, first, lookahead);
  }
  if constexpr (Rows > 1) {
    if (rows < Rows) return multiply_some<Rows - 1, Vectors>(rows, vectors, work, first, lookahead);
  }
  multiply_rows<Rows, Vectors>(work, first, lookahead);
}

void packed_gemm(const PackedGemm& work) {
  const auto rows = static_cast<int64_t>(work.rows.size());
  const int64_t vectors = (work.columns + kLanes - 1) / kLanes;
  int64_t blocks = (rows + kMostRows - 1) / kMostRows;
  const int64_t row_bytes = vectors * kLanes * int64_t{sizeof(float)};
  Lookahead lookahead{.at = reinterpret_cast<const char*>(work.coming),
                      .step = std::min<int64_t>((row_bytes + blocks - 1) / blocks, 128)};
  // The blocks are nearly equal in size, since a block of one or two rows would stall on FMA latency.
  for (int64_t first = 0; blocks > 0; --blocks) {
    const int64_t count = (rows - first + blocks - 1) / blocks;
    multiply_some<kMostRows, kMostVectors>(count, vectors, work, first, lookahead);
    first += count;
  }
}

}  // namespace

const GemmLoops* pick_gemm_loops() {
  static constexpr GemmLoops kLoops{
      .lanes = kLanes, .panel_width = kMostVectors * kLanes, .strided = strided_gemm, .packed = packed_gemm};
  return &kLoops;
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_gemm_loops);

const GemmLoops& gemm_loops() { return *HWY_DYNAMIC_DISPATCH(pick_gemm_loops)(); }

}  // namespace sluice::detail
#endif
