#include <sluice/engine.h>

#include <atomic>
#include <cstring>

#include "ops/cpu/on_cpu.h"
#include "ops/cpu/strided_copy.h"
#include "ops/indexing/kernels.h"

namespace sluice::detail {
namespace {

using std::int64_t;

/// Returns the place of an index that is in range.
int64_t place_of(int64_t index, int64_t wrap) { return index + (index < 0 ? wrap : 0); }

class CpuIndexKernel : public IndexKernel<OnCpu> {
 protected:
  CpuIndexKernel(const GatherShape& picking, const KernelRequest& request)
      : IndexKernel(picking, request), wrap_(picking.wraps ? picking.size : 0) {}

  [[nodiscard]] bool are_in_range(const KernelCall& call) const {
    if (picking_.is_checked) return true;
    std::atomic<bool> has_bad{false};
    parallel_for(indices_, 4 * kElementsPerTask, [&](int64_t begin, int64_t end) {
      // An index is bad if one of its two distances from the ends of the range is negative.
      const auto* indices = call.input<std::uint64_t>(1);
      const auto lowest = static_cast<std::uint64_t>(-wrap_);
      const auto highest = static_cast<std::uint64_t>(picking_.size - 1);
      std::uint64_t signs = 0;
      for (int64_t i = begin; i < end; ++i) signs |= (indices[i] - lowest) | (highest - indices[i]);
      if (static_cast<int64_t>(signs) < 0) has_bad = true;
    });
    return !has_bad || check(call);
  }

  int64_t wrap_;
};

class CpuTakeKernel final : public CpuIndexKernel {
 public:
  CpuTakeKernel(const Take& op, const KernelRequest& request) : CpuIndexKernel(op.picking, request) {}

  void run(const KernelCall& call) const override {
    if (!are_in_range(call)) return;
    const GatherShape sizes = picking_;
    parallel_for(sizes.outer * sizes.count, grain_for(sizes.inner), [&](int64_t begin, int64_t end) {
      with_word_type(size_of(dtype_), [&]<typename Word>(Word /*zero*/) {
        for (int64_t outer = begin / sizes.count; outer * sizes.count < end; ++outer) {
          const int64_t first = outer * sizes.count;
          take_rows<Word>(call, outer, std::max<int64_t>(begin - first, 0),
                          std::min(end - first, sizes.count));
        }
      });
    });
  }

 private:
  template <typename Word>
  void take_rows(const KernelCall& call, int64_t outer, int64_t begin, int64_t end) const {
    const int64_t inner = picking_.inner;
    const int64_t wrap = wrap_;
    const Word* table = call.input<Word>(0) + (outer * picking_.size * inner);
    const int64_t* indices =
        call.input<int64_t>(1) + (picking_.per_element ? outer * picking_.count * inner : 0);
    Word* result = call.output<Word>(0) + (outer * picking_.count * inner);
    if (inner == 1) {
      for (int64_t nth = begin; nth < end; ++nth) result[nth] = table[place_of(indices[nth], wrap)];
      return;
    }
    for (int64_t nth = begin; nth < end; ++nth) {
      Word* row = result + (nth * inner);
      if (!picking_.per_element) {
        std::memcpy(row, table + (place_of(indices[nth], wrap) * inner), inner * sizeof(Word));
        continue;
      }
      for (int64_t column = 0; column < inner; ++column)
        row[column] = table[(place_of(indices[(nth * inner) + column], wrap) * inner) + column];
    }
  }
};

/// Each task owns a block of the table, and goes through the indices in order, so the result is
/// deterministic.
class CpuScatterKernel final : public CpuIndexKernel {
 public:
  template <typename ScatterOp>
  CpuScatterKernel(const ScatterOp& op, const KernelRequest& request)
      : CpuIndexKernel(op.picking, request),
        passes_(passes_of(op)),
        copy_(strided_walk({request.inputs[0].shape.size()}, {1}), size_of(dtype_),
              StridedCopy::Direction::gather) {
    const GatherShape& sizes = picking_;
    const int64_t wanted = std::min<int64_t>(divide_up(default_engine().threads(), sizes.outer),
                                             divide_up(sizes.count * sizes.inner, 2 * kElementsPerTask));
    constexpr int64_t kNarrowest = 16;
    // Whole rows are shared out by their places, since the work of a row is worth reading its index again.
    if (!sizes.per_element && sizes.inner >= kNarrowest) down_ = std::max<int64_t>(wanted, 1);
    if (sizes.per_element) across_ = std::max<int64_t>(std::min(wanted, sizes.inner / kNarrowest), 1);
  }

  void run(const KernelCall& call) const override {
    if (!are_in_range(call)) return;
    if (call.inputs[0] != call.outputs[0]) copy_.run(call.inputs[0], call.outputs[0]);
    const int64_t blocks = down_ * across_;
    parallel_for(picking_.outer * blocks, grain_for(picking_.count * picking_.inner / blocks),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     for (const ScatterPass pass : passes_)
                       run_block(call, pass, task / blocks, task % blocks);
                   }
                 });
  }

 private:
  void run_block(const KernelCall& call, ScatterPass pass, int64_t outer, int64_t block) const {
    const auto with = [&]<typename T>(T /*zero*/) {
      scatter<T>(call, outer, block, [](T& target, T value) { target = static_cast<T>(target + value); });
    };
    const auto extreme_with = [&]<typename T>(T /*zero*/) {
      scatter<T>(call, outer, block, [is_maximum = pass == ScatterPass::max](T& target, T value) {
        target = extreme_of(is_maximum, target, value);
      });
    };
    if (pass == ScatterPass::max || pass == ScatterPass::min) {
      dtype_ == DType::int64     ? extreme_with(int64_t{})
      : dtype_ == DType::float32 ? extreme_with(0.0F)
                                 : extreme_with(0.0);
    } else if (pass == ScatterPass::replace) {
      with_word_type(size_of(dtype_), [&]<typename Word>(Word /*zero*/) {
        scatter<Word>(call, outer, block, [](Word& target, Word value) { target = value; });
      });
    } else if (is_floating(dtype_) || dtype_ == DType::boolean) {
      dtype_ == DType::boolean ? with(false) : dtype_ == DType::float32 ? with(0.0F) : with(0.0);
    } else {
      with_word_type(size_of(dtype_), with);
    }
  }

  template <typename T, typename Update>
  void scatter(const KernelCall& call, int64_t outer, int64_t block, Update update) const {
    const auto [all, size, count, inner, per_element, wraps, is_checked] = picking_;
    const int64_t wrap = wrap_;
    T* table = call.output<T>(0) + (outer * size * inner);
    const int64_t* indices = call.input<int64_t>(1) + (per_element ? outer * count * inner : 0);
    const T* values = call.input<T>(2) + (outer * count * inner);
    if (inner == 1) {
      for (int64_t nth = 0; nth < count; ++nth) update(table[place_of(indices[nth], wrap)], values[nth]);
    } else if (per_element) {
      const int64_t left = inner * block / across_;
      const int64_t right = inner * (block + 1) / across_;
      for (int64_t row = 0; row < count * inner; row += inner) {
        for (int64_t column = left; column < right; ++column)
          update(table[(place_of(indices[row + column], wrap) * inner) + column], values[row + column]);
      }
    } else {
      const int64_t top = size * block / down_;
      const int64_t bottom = size * (block + 1) / down_;
      for (int64_t nth = 0; nth < count; ++nth) {
        const int64_t place = place_of(indices[nth], wrap);
        if (place < top || place >= bottom) continue;
        const int64_t width = inner;  // clang's OpenMP takes no structured binding
#pragma omp simd
        for (int64_t column = 0; column < width; ++column)
          update(table[(place * width) + column], values[(nth * width) + column]);
      }
    }
  }

  std::vector<ScatterPass> passes_;
  StridedCopy copy_;
  /// The table is cut into this many blocks along the indexed axis, or else along the inner one.
  int64_t down_ = 1;
  int64_t across_ = 1;
};

const bool indexing_registered = register_indexing_kernels<OnCpu, CpuTakeKernel, CpuScatterKernel>();

}  // namespace
}  // namespace sluice::detail
