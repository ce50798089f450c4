#include "ops/matmul/blocked_gemm_cpu.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "ops/cpu/instructions.h"
#include "ops/cpu/runs.h"

namespace sluice::detail {
namespace {

using std::int64_t;

constexpr int64_t kLeastBlock = 128 << 10;

/// A packed block of b takes half of the L2 cache.
int64_t block_bytes() {
  constexpr int64_t kMost = 512 << 10;
  static const int64_t bytes = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 2, kLeastBlock, kMost);
  return bytes;
}

/// Returns the size of the fewest equal pieces of at most `most` that cover `count`, as a multiple of `unit`.
int64_t even_piece(int64_t count, int64_t most, int64_t unit) {
  return round_up(divide_up(count, divide_up(count, std::max(most / unit, int64_t{1}) * unit)), unit);
}

int64_t bytes_of(DType dtype) { return static_cast<int64_t>(size_of(dtype)); }

}  // namespace

/// Holds the choices and the scratch memory of one call.
class BlockedGemm::Run {
 public:
  Run(const BlockedLoops& loops, const GemmCall& call, GemmReceiver* receiver)
      : loops_(loops),
        call_(call),
        shape_(call.shape),
        receiver_(receiver),
        word_(bytes_of(loops.sum_type)),
        words_(divide_up(shape_.depth, loops.word_elements)) {
    const bool is_native = loops.word_elements == 2 || call.a.dtype == loops.sum_type;
    const auto [rows, columns, depth] = shape_;
    uses_dots_ = !call.is_packed && loops.dot != nullptr && call.a.column_stride == 1 &&
                 call.b.row_stride == 1 && depth >= 2 * loops.lanes &&
                 std::min(rows, columns) <= (depth >= 512 ? 8 : 4);
    packs_a_ = !is_native || depth % loops.word_elements != 0 || call.a.column_stride != 1;
    // A small a is in the cache whichever way it is read.
    if (is_native && loops.word_elements == 1 && rows * depth <= kSmall) packs_a_ = false;
    packs_b_ =
        !call.is_packed && (call.b.dtype != loops.sum_type || call.b.column_stride != 1 ||
                            columns % loops.lanes != 0 || (rows > kStripRows && columns * depth > kSmall));
    choose_blocks();
    has_own_sums_ =
        receiver != nullptr || call.result.dtype != loops.sum_type || call.addend.data == call.result.data;
    // Sums that wait for another block of the depth must fit the stack.
    pass_rows_ = has_own_sums_ && block_words_ < words_
                     ? even_piece(rows, block_bytes() / (block_columns_ * word_), kStripRows)
                     : rows;
  }

  [[nodiscard]] int64_t block_columns() const { return block_columns_; }

  void run() {
    const bool is_plain = uses_dots_ || words_ == 0;
    const int64_t b_bytes =
        packs_b_ && !is_plain ? block_words_ * round_up(block_columns_, loops_.lanes) * word_ : 0;
    const int64_t a_bytes = packs_a_ && !is_plain ? round_up(block_words_, loops_.lanes) *
                                                        round_up(chunk_rows(), kPanelRows) * word_
                                                  : 0;
    const int64_t kept_rows = block_words_ < words_ ? pass_rows_ : kStripRows;
    const int64_t sum_bytes = has_own_sums_ ? round_up(kept_rows * block_columns_ * word_, 64) : 0;
    const int64_t part_bytes = receiver_ != nullptr ? kStripRows * block_columns_ * word_ : 0;
    with_stack_scratch(b_bytes + a_bytes + sum_bytes + part_bytes, [&](std::byte* scratch) {
      b_ = scratch;
      a_ = b_ + b_bytes;
      sums_ = a_ + a_bytes;
      part_ = sums_ + sum_bytes;
      for (column_ = 0; column_ < shape_.columns; column_ += block_columns_) {
        columns_ = std::min(block_columns_, shape_.columns - column_);
        for (first_row_ = 0; first_row_ < shape_.rows; first_row_ += pass_rows_)
          is_plain ? run_without_panels() : run_pass(std::min(first_row_ + pass_rows_, shape_.rows));
      }
    });
  }

 private:
  static constexpr int64_t kSmall = 8192;
  /// A transposed a is packed into panels of this many rows, which is a multiple of a strip and of a vector.
  static constexpr int64_t kPanelRows = 48;

  void choose_blocks() {
    int64_t bytes = block_bytes();
    int64_t most_words = 4096 / word_;  // a strip of a then fills half of L1
    if (uses_dots_ || words_ == 0) {
      most_words = std::max<int64_t>(words_, 1);
    } else if (call_.is_packed) {
      most_words *= 2;
      // A smaller block leaves room to prefetch the next. But an a that does not stay in L2 is fetched again
      // for each.
      if (shape_.rows * words_ * word_ <= bytes) bytes = std::max(bytes / 4, kLeastBlock);
    } else if (packs_a_ || words_ > most_words) {
      most_words /= packs_a_ ? 4 : 2;  // wider blocks read a less often
    }
    // Reading b in place follows one stream of memory for each row of a block.
    constexpr int64_t kMostStreams = 16;
    if (!uses_dots_ && !packs_b_ && !call_.is_packed && shape_.columns * shape_.depth > kSmall)
      most_words = kMostStreams;
    block_words_ = words_ <= most_words ? words_ : even_piece(words_, most_words, loops_.lanes);
    constexpr int64_t kMostColumns = 1024;
    const int64_t fitting = bytes / (std::max<int64_t>(block_words_, 1) * word_);
    block_columns_ = std::min(
        shape_.columns, even_piece(shape_.columns, std::min(fitting, kMostColumns), loops_.panel_width));
  }

  /// Returns the number of rows of a that are packed together.
  [[nodiscard]] int64_t chunk_rows() const {
    return std::min(shape_.rows, call_.a.column_stride == 1 || call_.is_packed ? kPanelRows : 4 * kPanelRows);
  }

  [[nodiscard]] Matrix sums_of(int64_t row) const {
    if (!has_own_sums_) return call_.result.from(row, column_);
    return Matrix{sums_, loops_.sum_type, columns_}.from(block_words_ < words_ ? row - first_row_ : 0, 0);
  }

  void run_without_panels() {
    for (int64_t row = 0; row < shape_.rows; row += kStripRows) {
      const int64_t rows = std::min(kStripRows, shape_.rows - row);
      const Matrix sums = sums_of(row);
      if (uses_dots_) {
        loops_.dot(call_.a.from(row, 0), call_.b.from(0, column_), rows, columns_, shape_.depth, sums);
      } else {
        for (int64_t r = 0; r < rows; ++r) std::memset(sums.from(r, 0).as<void>(), 0, columns_ * word_);
      }
      finish(row, rows);
    }
  }

  void run_pass(int64_t end) {
    for (int64_t word = 0; word < words_; word += block_words_) {
      const int64_t k = word * loops_.word_elements;
      const int64_t depth = std::min(block_words_ * loops_.word_elements, shape_.depth - k);
      GemmStrip strip = start_block(word, k, depth, end - first_row_);
      const int64_t chunk = packs_a_ ? chunk_rows() : end - first_row_;
      for (int64_t first = first_row_; first < end; first += chunk) {
        const int64_t count = std::min(chunk, end - first);
        if (packs_a_) pack_a(call_.a.from(first, k), count, depth);
        for (int64_t row = first; row < first + count; row += kStripRows) {
          strip.rows = std::min(kStripRows, first + count - row);
          packs_a_ ? find_packed_rows(strip, row - first, count) : find_rows(strip, row, k);
          multiply(strip, row, word + block_words_ >= words_);
        }
      }
    }
  }

  /// Packs a block of b if that is needed, and returns what the strips that pass over it have in common.
  GemmStrip start_block(int64_t word, int64_t k, int64_t depth, int64_t rows) {
    GemmStrip strip{};
    strip.columns = columns_;
    strip.words = strip.panel_words = divide_up(depth, loops_.word_elements);
    strip.accumulates = word > 0;
    strip.b = strip.ahead = b_;
    if (call_.is_packed) {
      strip.b = call_.b.as<std::byte>() + (column_ * words_ * word_);
      strip.panel_words = words_;
      strip.first_word = word;
      // Packed weights come from memory, so the next block is fetched at a pace that ends with this one.
      strip.ahead = strip.b + ((word + strip.words) * columns_ * word_);
      strip.ahead_step =
          std::min<int64_t>(divide_up(loops_.panel_width * word_, divide_up(rows, kStripRows)), 64);
    } else if (packs_b_) {
      loops_.pack(call_.b.from(k, column_), depth, columns_, loops_.panel_width, b_);
    } else {
      strip.b = call_.b.from(k, column_).as<std::byte>();
      strip.b_word_stride = std::max<int64_t>(call_.b.row_stride, 1) * word_;
    }
    return strip;
  }

  /// Rows that are contiguous stay rows, and others become panels.
  void pack_a(const Matrix& a, int64_t rows, int64_t depth) const {
    if (a.column_stride != 1) return loops_.pack(a.transposed(), depth, rows, kPanelRows, a_);
    const int64_t pitch = round_up(divide_up(depth, loops_.word_elements), loops_.lanes);
    if (loops_.word_elements == 1) return loops_.pack(a, rows, depth, pitch, a_);
    std::memset(a_, 0, rows * pitch * word_);
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(a_ + (row * pitch * word_), a.from(row, 0).data, depth * bytes_of(a.dtype));
  }

  void find_packed_rows(GemmStrip& strip, int64_t row, int64_t packed_rows) const {
    if (call_.a.column_stride == 1) {
      strip.a_row_stride = round_up(strip.words, loops_.lanes) * word_;
      strip.a_word_stride = word_;
      strip.a = a_ + (row * strip.a_row_stride);
      return;
    }
    const int64_t panel = row / kPanelRows * kPanelRows;
    strip.a_row_stride = word_;
    strip.a_word_stride = std::min(kPanelRows, round_up(packed_rows - panel, loops_.lanes)) * word_;
    strip.a = a_ + (((panel * strip.words) + row - panel) * word_);
  }

  void find_rows(GemmStrip& strip, int64_t row, int64_t k) const {
    const Matrix& a = call_.a;
    strip.a = a.from(row, k).as<std::byte>();
    strip.a_row_stride = a.row_stride * bytes_of(a.dtype);
    strip.a_word_stride = a.column_stride * word_;
    if (call_.is_packed || a.column_stride != 1) return;
    // The next strip is fetched during this one, if it is contiguous. Otherwise the start of each of its rows
    // is.
    const std::byte* next = strip.a + (kStripRows * strip.a_row_stride);
    if (strip.a_row_stride == strip.words * word_) {
      strip.ahead = next;
      strip.ahead_step = divide_up(kStripRows * word_, divide_up(columns_, loops_.panel_width));
      return;
    }
    for (int64_t r = 0; r < kStripRows; ++r) {
      for (int64_t at = 0; at < std::min<int64_t>(strip.words * word_, 256); at += 64)
        __builtin_prefetch(next + (r * strip.a_row_stride) + at, 0, 2);
    }
  }

  void multiply(GemmStrip& strip, int64_t row, bool is_last) const {
    strip.sums = sums_of(row);
    strip.result = is_last && receiver_ == nullptr ? call_.result.from(row, column_) : strip.sums;
    loops_.multiply(strip);
    strip.ahead += strip.ahead_step * strip.words * divide_up(columns_, loops_.panel_width);
    if (is_last) finish(row, strip.rows);
  }

  void finish(int64_t row, int64_t rows) const {
    GemmFinish work{.rows = rows,
                    .columns = columns_,
                    .sums = sums_of(row),
                    .bias = call_.bias.from(0, column_),
                    .addend = call_.addend.from(row, column_),
                    .result = call_.result.from(row, column_),
                    .relu = call_.relu};
    const bool has_sum_type = call_.result.dtype == loops_.sum_type;
    if (receiver_ != nullptr)
      work.result = has_sum_type ? work.sums : Matrix{part_, call_.result.dtype, columns_};
    if (work.result.data != work.sums.data || work.bias.data != nullptr || work.addend.data != nullptr ||
        work.relu)
      loops_.finish(work);
    if (receiver_ != nullptr) receiver_->receive(row, column_, rows, columns_, work.result.data);
  }

  const BlockedLoops& loops_;
  const GemmCall& call_;
  const GemmShape shape_;
  GemmReceiver* receiver_;
  /// These are the bytes of a word, and the words of the whole depth.
  int64_t word_;
  int64_t words_;

  bool uses_dots_;
  bool packs_a_;
  bool packs_b_;
  /// The sums are kept apart from the result.
  bool has_own_sums_;
  int64_t block_words_ = 0;
  int64_t block_columns_ = 0;
  /// A pass takes this many rows through all the depth.
  int64_t pass_rows_;

  std::byte* b_ = nullptr;
  std::byte* a_ = nullptr;
  std::byte* sums_ = nullptr;
  std::byte* part_ = nullptr;
  // These locate the current pass.
  int64_t column_ = 0;
  int64_t columns_ = 0;
  int64_t first_row_ = 0;
};

BlockedGemm::BlockedGemm(DType dtype)
    : loops_(blocked_loops(dtype, dtype == DType::bfloat16 && has_bfloat16_dot())) {}

void BlockedGemm::run(const GemmCall& call, GemmReceiver* receiver) const {
  if (call.shape.rows > 0 && call.shape.columns > 0) Run(loops_, call, receiver).run();
}

int64_t BlockedGemm::block_columns(const GemmCall& call) const {
  return Run(loops_, call, nullptr).block_columns();
}

std::size_t BlockedGemm::packed_bytes(int64_t depth, int64_t columns) const {
  return divide_up(depth, loops_.word_elements) * round_up(columns, loops_.lanes) * size_of(loops_.sum_type);
}

}  // namespace sluice::detail
