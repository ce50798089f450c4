#include <sluice/engine.h>

#include <bit>
#include <numeric>

#include "ops/cpu/runs.h"
#include "ops/ordering/kernels.h"
#include "ops/ordering/ranks_cpu.h"

namespace sluice::detail {
namespace {

using std::int64_t;

/// Returns an unsigned number with the order of `precedes`: zeros are equal, and NaN is the greatest.
template <typename T>
auto sort_key(T x) {
  using Key = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr Key kSign = ~(~Key{0} >> 1U);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Key>(x) ^ kSign;
  } else {
    const auto bits = std::bit_cast<Key>(x + 0);
    return is_nan(x) ? ~Key{0} : bits ^ ((bits & kSign) != 0 ? ~Key{0} : kSign);
  }
}

template <typename Key>
struct Item {
  Key key;
  /// A row of float32 that is too long for this is sorted by 64-bit keys.
  Key index;

  friend bool operator<(const Item& a, const Item& b) {
    return a.key != b.key ? a.key < b.key : a.index < b.index;
  }
};

/// Sorts by one byte at a time, skipping those in which all keys agree. Returns whichever buffer has the
/// result.
template <typename Key>
Item<Key>* radix_sort(Item<Key>* items, Item<Key>* spare, int64_t count) {
  Key differing = 0;
  for (int64_t i = 0; i < count; ++i) differing |= items[i].key ^ items[0].key;
  for (unsigned shift = 0; shift < 8 * sizeof(Key); shift += 8) {
    const auto digit = [shift](Key key) { return static_cast<std::uint8_t>(key >> shift); };
    if (digit(differing) == 0) continue;
    std::array<Key, 256> starts{};
    for (int64_t i = 0; i < count; ++i) ++starts[digit(items[i].key)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Key{0});
    for (int64_t i = 0; i < count; ++i) spare[starts[digit(items[i].key)]++] = items[i];
    std::swap(items, spare);
  }
  return items;
}

class ArgsortKernel final : public Kernel {
 public:
  ArgsortKernel(Argsort op, const KernelRequest& request)
      : op_(std::move(op)),
        dtype_(request.inputs[0].dtype),
        length_(request.inputs[0].shape[-1]),
        rows_(request.inputs[0].shape.size() / length_),
        selects_(op_.count * kSelectingBelow <= length_),
        has_short_keys_(dtype_ == DType::float32 && length_ < UINT32_MAX),
        row_bytes_(round_up((selects_ ? op_.count : 2 * length_) * (has_short_keys_ ? 8 : 16), 64)),
        by_worker_(rows_ > default_engine().threads()) {
    needs_.workspace = row_bytes_ * (by_worker_ ? default_engine().threads() : rows_);
    needs_.cycles = static_cast<double>(rows_ * length_ * cost());
  }

  void run(const KernelCall& call) const override {
    parallel_for(rows_, grain_for(cost() * length_), [&](int64_t begin, int64_t end) {
      void* memory = static_cast<std::byte*>(call.workspace) +
                     ((by_worker_ ? thread_role().worker : begin) * row_bytes_);
      for (int64_t row = begin; row < end; ++row) {
        if (dtype_ == DType::float32) {
          has_short_keys_ ? sort_row<float, std::uint32_t>(call, row, memory)
                          : sort_row<float, std::uint64_t>(call, row, memory);
        } else {
          dtype_ == DType::float64 ? sort_row<double, std::uint64_t>(call, row, memory)
                                   : sort_row<int64_t, std::uint64_t>(call, row, memory);
        }
      }
    });
  }

 private:
  static constexpr int64_t kSelectingBelow = 8;

  [[nodiscard]] int64_t cost() const { return selects_ ? 4 : 32; }

  template <typename T, typename Key>
  void sort_row(const KernelCall& call, int64_t row, void* memory) const {
    const T* values = call.input<T>(0) + (row * length_);
    const Key flip = op_.descending ? ~Key{0} : 0;
    const auto item = [&](int64_t i) { return Item<Key>{sort_key(values[i]) ^ flip, static_cast<Key>(i)}; };
    int64_t* result = call.output<int64_t>(0) + (row * op_.count);
    if (length_ <= kMostRanked) {
      std::array<Key, kMostRanked> keys;  // NOLINT(cppcoreguidelines-pro-type-member-init)
      std::array<std::uint8_t, kMostRanked> order{};
      for (int64_t i = 0; i < length_; ++i) keys[i] = item(i).key;
      order_by_counting(keys.data(), length_, order.data());
      std::copy_n(order.begin(), op_.count, result);
      return;
    }
    auto* items = static_cast<Item<Key>*>(memory);
    const int64_t held = selects_ ? op_.count : length_;
    for (int64_t i = 0; i < held; ++i) items[i] = item(i);
    if (selects_) select(values, items, item);
    if (selects_) {
      std::sort(items, items + held);
    } else {
      items = radix_sort(items, items + held, held);
    }
    for (int64_t i = 0; i < op_.count; ++i) result[i] = static_cast<int64_t>(items[i].index);
  }

  /// Keeps the first items in a heap. Most values lose to the last of those, which one plain comparison
  /// shows.
  template <typename T, typename Key, typename MakeItem>
  void select(const T* values, Item<Key>* heap, MakeItem item) const {
    Item<Key>* end = heap + op_.count;
    std::make_heap(heap, end);
    const T* stop = values + length_;
    for (const T* next = values + op_.count;; ++next) {
      const T last = values[heap->index];
      next = op_.descending ? std::find_if_not(next, stop, [last](T x) { return x <= last; })
                            : std::find_if_not(next, stop, [last](T x) { return x >= last; });
      if (next == stop) return;
      if (!(item(next - values) < *heap)) continue;
      std::pop_heap(heap, end);
      end[-1] = item(next - values);
      std::push_heap(heap, end);
    }
  }

  Argsort op_;
  DType dtype_;
  int64_t length_;
  int64_t rows_;
  bool selects_;
  bool has_short_keys_;
  int64_t row_bytes_;
  /// The workspace has a part for each worker, or else for each row.
  bool by_worker_;
};

/// Scans adjacent lines together, so that it reads memory in order.
class CpuCumsumKernel final : public Kernel {
 public:
  CpuCumsumKernel(const Cumsum& op, const KernelRequest& request)
      : dtype_(request.inputs[0].dtype),
        backwards_(op.backwards),
        length_(request.inputs[0].shape[op.axis]),
        inner_(size_inside(request.inputs[0].shape, op.axis)),
        outer_(request.inputs[0].shape.size() / (length_ * inner_)) {}

  void run(const KernelCall& call) const override {
    const int64_t across = divide_up(inner_, kColumns);
    parallel_for(outer_ * across, grain_for(length_ * std::min(inner_, kColumns)),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     const int64_t column = task % across * kColumns;
                     const int64_t first =
                         (((task / across * length_) + (backwards_ ? length_ - 1 : 0)) * inner_) + column;
                     const int64_t width = std::min(kColumns, inner_ - column);
                     if (dtype_ == DType::int64) scan<std::uint64_t, std::uint64_t>(call, first, width);
                     if (dtype_ == DType::float64) scan<double, double>(call, first, width);
                     if (dtype_ == DType::float32) scan<float, double>(call, first, width);
                   }
                 });
  }

 private:
  static constexpr int64_t kColumns = 256;

  template <typename T, typename Total>
  void scan(const KernelCall& call, int64_t first, int64_t width) const {
    const T* x = call.input<T>(0) + first;
    T* result = call.output<T>(0) + first;
    const int64_t step = backwards_ ? -inner_ : inner_;
    const int64_t end = length_ * step;
    if (width == 1) {
      Total total = 0;
      for (int64_t at = 0; at != end; at += step) result[at] = convert<T>(total += convert<Total>(x[at]));
      return;
    }
    std::array<Total, kColumns> totals;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::fill_n(totals.begin(), width, 0);
    for (int64_t at = 0; at != end; at += step) {
      for (int64_t i = 0; i < width; ++i) result[at + i] = convert<T>(totals[i] += convert<Total>(x[at + i]));
    }
  }

  DType dtype_;
  bool backwards_;
  int64_t length_;
  int64_t inner_;
  int64_t outer_;
};

const bool ordering_registered = register_kernel<Cumsum, CpuCumsumKernel>(Device::Kind::cpu) &&
                                 register_kernel<Argsort, ArgsortKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
