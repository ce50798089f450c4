// The sums are exact on every CPU. With VNNI, one instruction multiplies four pairs of bytes. Without it the
// bytes are widened to 16 bits, since x86's older instruction for bytes saturates.
#include <algorithm>
#include <cstring>

#include "ops/cpu/instructions.h"
#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/quantization/integer_matmul.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quantization/integer_matmul_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// This header must be included after the two Highway headers above.
#include "ops/matmul/micro_kernel-inl.h"

#ifndef SLUICE_INTEGER_BLOCK
#define SLUICE_INTEGER_BLOCK
namespace sluice::detail {

/// Describes the product of up to six rows of a with one panel of b.
struct IntegerBlock {
  std::int64_t rows;
  std::int64_t columns;
  /// A quad is four elements along the depth.
  std::int64_t quads;
  /// Each row holds the sum of its elements less their zero point, and then the words of each element less
  /// 128.
  const std::int32_t* a;
  std::int64_t a_stride;
  const std::int32_t* panel;
  std::int32_t a_zero;
  const std::int32_t* b_zero;
  std::int32_t* result;
  std::int64_t result_stride;
};

struct IntegerLoops {
  std::int64_t panel_width;
  /// A quad of a is one word of four bytes, or else a word for its even elements and one for its odd ones.
  bool takes_bytes;
  void (*multiply)(const IntegerBlock& block);
};

constexpr std::int32_t kMiddle = 128;

}  // namespace sluice::detail
#endif

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

using Words = hn::ScalableTag<std::int32_t>;
using Sums = hn::Vec<Words>;
using Block = MicroKernel<kMostRows, kMostVectors, MultiplyAdd<std::int32_t>>;
constexpr int64_t kPanel = kMostVectors * kLanes;

/// Each `add(sums, a, quad, b)` multiplies a part of one quad, in a pass of its own over the depth. A missing
/// row repeats the last, and is not stored.
template <typename... Add>
HWY_INLINE void multiply_with(const IntegerBlock& work, Add... parts) {
  const std::int32_t* a[kMostRows];  // NOLINT(modernize-avoid-c-arrays)
  for (int r = 0; r < kMostRows; ++r)
    a[r] = work.a + (std::min<int64_t>(r, work.rows - 1) * work.a_stride) + 1;
  Block sums;
  const auto pass = [&](auto add) SLUICE_INLINE_LAMBDA {  // NOLINT(modernize-avoid-c-arrays)
    const int64_t quads = work.quads;
    const std::int32_t* b = work.panel + kPanel;
    int64_t quad = 0;
    do {
      __builtin_prefetch(b + (quads * kPanel), 0, 2);
      add(sums, a, quad, b);
      b += kPanel;
    } while (++quad < quads);
  };
  (pass(parts), ...);
  sums.each([&](int r, int v, Sums sum) SLUICE_INLINE_LAMBDA {  // NOLINT(modernize-avoid-c-arrays)
    const int64_t first = v * kLanes;
    if (r >= work.rows || first >= work.columns) return;
    const int64_t count = std::min(work.columns - first, kLanes);
    sum += hn::Set(Words(), kMiddle - work.a_zero) * hn::LoadU(Words(), work.panel + first);
    sum -= hn::Set(Words(), a[r][-1]) * load_as(Words(), work.b_zero + first, count);
    store_as(Words(), sum, work.result + (r * work.result_stride) + first, count);
  });
}

/// Multiplies the even or the odd elements of a quad. Both in one loop would not fit the registers of AVX2.
template <int Odd>
struct AddHalves {
  HWY_INLINE void operator()(Block& sums, const std::int32_t* const* a, int64_t quad,
                             const std::int32_t* b) const {
    constexpr hn::ScalableTag<std::int16_t> kHalves;
    Line<kMostVectors, hn::Vec<decltype(kHalves)>> weights;
    HWY_UNROLL(4)
    for (int v = 0; v < kMostVectors; ++v) {
      const auto pairs = hn::BitCast(hn::ScalableTag<std::uint16_t>(), hn::LoadU(Words(), b + (v * kLanes)));
      weights[v] = hn::BitCast(kHalves, hn::ShiftRight<8>(Odd == 0 ? hn::ShiftLeft<8>(pairs) : pairs));
    }
    sums.each([&](int r, int v, Sums& sum) SLUICE_INLINE_LAMBDA {
      sum += hn::WidenMulPairwiseAdd(Words(), hn::BitCast(kHalves, hn::Set(Words(), a[r][(2 * quad) + Odd])),
                                     weights[v]);
    });
  }
};

void multiply_halves(const IntegerBlock& work) { multiply_with(work, AddHalves<0>(), AddHalves<1>()); }

// As for bfloat16, an attribute spares the instruction a Highway target of its own.
#if HWY_TARGET == HWY_AVX3
#define SLUICE_VNNI gnu::target(HWY_TARGET_STR ",avx512vnni")
[[SLUICE_VNNI]] Sums dot_bytes(Sums sum, Sums b, Sums a) {
  return Sums{_mm512_dpbusd_epi32(sum.raw, b.raw, a.raw)};
}
#elif HWY_TARGET == HWY_AVX2
#define SLUICE_VNNI gnu::target(HWY_TARGET_STR ",avxvnni")
[[SLUICE_VNNI]] Sums dot_bytes(Sums sum, Sums b, Sums a) {
  return Sums{_mm256_dpbusd_avx_epi32(sum.raw, b.raw, a.raw)};
}
#endif

#ifdef SLUICE_VNNI
HWY_INLINE void multiply_quads(const IntegerBlock& work) {
  multiply_with(work, [](Block& sums, const std::int32_t* const* a, int64_t quad,
                         const std::int32_t* b) SLUICE_INLINE_LAMBDA {
    sums.each([&](int r, int v, Sums& sum) SLUICE_INLINE_LAMBDA {
      sum = dot_bytes(sum, hn::LoadU(Words(), b + (v * kLanes)), hn::Set(Words(), a[r][quad]));
    });
  });
}

[[SLUICE_VNNI, gnu::flatten]] void multiply_bytes(const IntegerBlock& work) { multiply_quads(work); }
#endif

}  // namespace

IntegerLoops pick_integer_loops() {
#ifdef SLUICE_VNNI
  if (has_vnni(kLanes * sizeof(float))) return {kPanel, true, multiply_bytes};
#undef SLUICE_VNNI
#endif
  return {kPanel, false, multiply_halves};
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {
namespace {

using std::int32_t;
using std::int64_t;
using std::uint8_t;

HWY_EXPORT(pick_integer_loops);

IntegerLoops integer_loops() { return HWY_DYNAMIC_DISPATCH(pick_integer_loops)(); }

/// Returns the number of words in a panel.
int64_t panel_words(int64_t depth) { return (1 + divide_up(depth, 4)) * integer_loops().panel_width; }

class PackKernel final : public Kernel {
 public:
  PackKernel(const PackIntegerMatrix& /*op*/, const KernelRequest& request)
      : depth_(request.inputs[0].shape[0]), columns_(request.inputs[0].shape[1]) {}

  void run(const KernelCall& call) const override {
    parallel_for(divide_up(columns_, width_), grain_for(words_), [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel)
        pack(call.input<uint8_t>(0) + (panel * width_), std::min(width_, columns_ - (panel * width_)),
             call.output<int32_t>(0) + (panel * words_));
    });
  }

 private:
  void pack(const uint8_t* b, int64_t columns, int32_t* sums) const {
    std::fill_n(sums, words_, 0);
    for (int64_t k = 0; k < depth_; ++k, b += columns_) {
      int32_t* words = sums + ((1 + (k / 4)) * width_);
      for (int64_t column = 0; column < columns; ++column) {
        sums[column] += b[column];
        words[column] |= b[column] << (8 * (k % 4));
      }
    }
  }

  int64_t depth_;
  int64_t columns_;
  int64_t width_ = integer_loops().panel_width;
  int64_t words_ = panel_words(depth_);
};

class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const IntegerMatmul& /*op*/, const KernelRequest& request)
      : rows_(request.inputs[0].shape[0]),
        depth_(request.inputs[0].shape[1]),
        columns_(request.outputs[0].shape[1]) {
    needs_.workspace = rows_ * stride_ * sizeof(int32_t);
  }

  void run(const KernelCall& call) const override {
    constexpr int64_t kStrip = 6;
    constexpr int64_t kBytesOfRows = 128 << 10;
    auto* a = static_cast<int32_t*>(call.workspace);
    const int32_t a_zero = *call.input<int32_t>(2);
    parallel_for(rows_, grain_for(depth_), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        pack_row(call.input<uint8_t>(0) + (row * depth_), a_zero, a + (row * stride_));
    });
    // A panel stays in the L1 cache while a block of rows passes over it from L2.
    const int64_t blocks = divide_up(rows_ * stride_ * 4, kBytesOfRows);
    const int64_t height = round_up(divide_up(rows_, blocks), kStrip);
    const int64_t panels = divide_up(columns_, loops_.panel_width);
    parallel_for(blocks * panels, grain_for(height * depth_ / 2), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % panels * loops_.panel_width;
        const int64_t last = std::min(((task / panels) + 1) * height, rows_);
        for (int64_t row = task / panels * height; row < last; row += kStrip) {
          loops_.multiply({std::min(kStrip, last - row), columns_ - column, divide_up(depth_, 4),
                           a + (row * stride_), stride_,
                           call.input<int32_t>(1) + (task % panels * panel_words_), a_zero,
                           call.input<int32_t>(3) + column,
                           call.output<int32_t>(0) + (row * columns_) + column, columns_});
        }
      }
    });
  }

 private:
  /// What pads the last quad does not matter, as b has zeros there.
  void pack_row(const uint8_t* from, int32_t zero, int32_t* to) const {
    const int64_t depth = depth_;
    std::uint32_t sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += from[k];
    *to++ = static_cast<int32_t>(sum - (depth * zero));
    const int64_t whole = depth / 4;
    pack_quads(from, whole, to);
    if (depth % 4 == 0) return;
    std::array<uint8_t, 4> rest{};
    std::copy(from + (4 * whole), from + depth, rest.begin());
    pack_quads(rest.data(), 1, to + (loops_.takes_bytes ? whole : 2 * whole));
  }

  void pack_quads(const uint8_t* __restrict from, int64_t quads, int32_t* __restrict to) const {
    constexpr std::uint32_t kEven = 0x00FF00FF;
    constexpr std::uint32_t kSigns = 0x80808080;
    const auto quad_at = [&](int64_t quad) {
      std::uint32_t bytes = 0;
      std::memcpy(&bytes, from + (4 * quad), sizeof bytes);
      return bytes ^ kSigns;
    };
    const auto sign_extended = [](std::uint32_t pair) {
      return static_cast<int32_t>(pair | ((pair & kSigns) * 0x1FE));
    };
    if (loops_.takes_bytes) {
      for (int64_t quad = 0; quad < quads; ++quad) to[quad] = static_cast<int32_t>(quad_at(quad));
      return;
    }
    for (int64_t quad = 0; quad < quads; ++quad) {
      to[2 * quad] = sign_extended(quad_at(quad) & kEven);
      to[(2 * quad) + 1] = sign_extended((quad_at(quad) >> 8U) & kEven);
    }
  }

  IntegerLoops loops_ = integer_loops();
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  int64_t stride_ = 1 + (divide_up(depth_, 4) * (loops_.takes_bytes ? 1 : 2));
  int64_t panel_words_ = panel_words(depth_);
};

const bool integer_matmul_registered = register_kernel<PackIntegerMatrix, PackKernel>(Device::Kind::cpu) &&
                                       register_kernel<IntegerMatmul, MatmulKernel>(Device::Kind::cpu);

}  // namespace

PackIntegerMatrix::PackIntegerMatrix(const TensorType& b)
    : Packing(
          b.with(Shape{divide_up(b.shape[1], integer_loops().panel_width) * panel_words(b.shape[0]) * 4})) {}

}  // namespace sluice::detail
#endif
