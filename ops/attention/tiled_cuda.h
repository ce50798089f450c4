// These programs compute attention in float32, a tile of scores at a time, and never store the scores. They
// serve the calls that cuDNN cannot, and are the reference for its trial. Each block of threads owns a tile
// of one result, so there are no atomics, and the backward pass recomputes the weights for each gradient.
#pragma once

#include <cmath>
#include <cstdint>

#include "ops/cuda/grid.h"
#include "ops/cuda/pack.h"
#include "ops/kernel/elements.h"

namespace sluice::detail::cuda {

/// A tile is a square of this side, and each thread holds a square patch of it.
inline constexpr int kTile = 64;
inline constexpr int kPatch = 4;
using Patch = Fixed<Fixed<float, kPatch>, kPatch>;

/// Locates an operand of shape (N, heads, tokens, width) whose last axis is contiguous.
struct HeadStrides {
  std::int64_t batch;
  std::int64_t head;
  std::int64_t token;
};

/// Refers to consecutive tokens of one head. Elements beyond its size read as 0.
struct TokenRows {
  Elements elements;
  std::int64_t first;
  std::int64_t pitch;
  std::int64_t count;
  std::int64_t width;
  /// Unless this is null, the rows that it marks read as 0 too.
  const bool* dropped;

  [[nodiscard]] SLUICE_HOST_DEVICE bool has(std::int64_t row, std::int64_t column) const {
    return row < count && column < width && (dropped == nullptr || !dropped[row]);
  }
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t at(std::int64_t row, std::int64_t column) const {
    return first + (row * pitch) + column;
  }
  [[nodiscard]] SLUICE_HOST_DEVICE float read(std::int64_t row, std::int64_t column) const {
    return elements.visit([&](const auto* typed) { return widen(typed[at(row, column)]); });
  }
};

struct Heads {
  Elements elements;
  HeadStrides strides;
  std::int64_t heads;
  std::int64_t tokens;
  std::int64_t width;
  /// Has an entry for each token of each head, or is null. See `TokenRows`.
  bool* dropped;

  /// Returns the rows from `begin` to `end`. `head` counts the heads of the whole batch.
  [[nodiscard]] SLUICE_HOST_DEVICE TokenRows rows(std::int64_t head, std::int64_t begin,
                                                  std::int64_t end) const {
    return {elements,
            (head / heads * strides.batch) + (head % heads * strides.head) + (begin * strides.token),
            strides.token,
            end - begin,
            width,
            dropped == nullptr ? nullptr : dropped + (head * tokens) + begin};
  }
};

/// Holds the inputs, and the rule by which queries see keys. See `ScoreRule`.
struct Scoring {
  Heads query;
  Heads key;
  Heads value;
  /// Its data is null if there is no bias.
  Heads bias;
  float scale;
  std::int64_t causal_offset;
  std::int64_t window;
  const std::int64_t* key_length;

  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t group() const { return query.heads / key.heads; }
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t among_keys(std::int64_t position) const {
    if (position < 0) return 0;
    return position < key.tokens ? position : key.tokens;
  }
  /// Returns the position after the last key that a query sees. It is not clamped.
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t horizon(std::int64_t token) const {
    return token + 1 + (key_length == nullptr ? causal_offset : among_keys(*key_length) - query.tokens);
  }
};

/// Holds the tiles that a block multiplies. The first index of each is the one that a product sums over.
struct AttentionTiles {
  static constexpr int kDepth = 32;
  /// The spare pack spreads a column over the banks of shared memory.
  using Line = Fixed<Pack<kPatch>, (kTile / kPatch) + 1>;

  Fixed<Line, kDepth> left;
  Fixed<Line, kDepth> right;
  Fixed<Line, kTile> weights;
  Fixed<float, kTile> factors;
  Fixed<bool, kTile> sees_dropped;

  static SLUICE_HOST_DEVICE float& cell(Line& line, int index) {
    return line[index / kPatch][index % kPatch];
  }

  /// Calls `visit(row, column, element)` for each element of a thread's patch.
  template <typename Visit>
  static SLUICE_HOST_DEVICE void each_cell(int thread, Patch& patch, const Visit& visit) {
    SLUICE_UNROLL
    for (int i = 0; i < kPatch; ++i) {
      SLUICE_UNROLL
      for (int j = 0; j < kPatch; ++j)
        visit((thread / kAcross * kPatch) + i, (thread % kAcross * kPatch) + j, patch[i][j]);
    }
  }

  /// Returns the dot products of a's first rows with b's.
  template <typename Block>
  SLUICE_HOST_DEVICE auto dots(Block& block, const TokenRows& a, const TokenRows& b) {
    auto sums = block.template local<Patch>();
    for (std::int64_t first = 0; first < a.width; first += kDepth) {
      block.each([&](int thread) {
        stage<true>(thread, a, 0, first, left);
        stage<true>(thread, b, 0, first, right);
      });
      block.each([&](int thread) { accumulate(thread, &left[0], sums[thread]); });
    }
    return sums;
  }

  /// Adds the weighted rows to `sums`, for the columns from `column` on.
  template <typename Block, typename Sums>
  SLUICE_HOST_DEVICE void add_weighted(Block& block, const TokenRows& rows, std::int64_t column, Sums& sums) {
    for (int first = 0; first < kTile && first < rows.count; first += kDepth) {
      block.each([&](int thread) { stage<false>(thread, rows, first, column, right); });
      block.each([&](int thread) { accumulate(thread, &weights[first], sums[thread]); });
    }
  }

 private:
  static constexpr int kAcross = kTile / kPatch;
  static_assert(kAcross * kAcross == kThreads);

  /// Adjacent threads read adjacent elements.
  template <bool Transposes>
  static SLUICE_HOST_DEVICE void stage(int thread, const TokenRows& rows, std::int64_t first_row,
                                       std::int64_t first_column, Fixed<Line, kDepth>& tile) {
    constexpr int kColumns = Transposes ? kDepth : kTile;
    rows.elements.visit([&](const auto* typed) {
      SLUICE_UNROLL
      for (int pass = 0; pass < kDepth * kTile / kThreads; ++pass) {
        const int row = ((pass * kThreads) + thread) / kColumns;
        const int column = thread % kColumns;
        (Transposes ? cell(tile[column], row) : cell(tile[row], column)) =
            rows.has(first_row + row, first_column + column)
                ? widen(typed[rows.at(first_row + row, first_column + column)])
                : 0.0F;
      }
    });
  }

  SLUICE_HOST_DEVICE void accumulate(int thread, const Line* lines, Patch& sums) const {
    for (int depth = 0; depth < kDepth; ++depth) {
      const Pack<kPatch> down = lines[depth][thread / kAcross];
      const Pack<kPatch> across = right[depth][thread % kAcross];
      SLUICE_UNROLL
      for (int i = 0; i < kPatch; ++i) {
        SLUICE_UNROLL
        for (int j = 0; j < kPatch; ++j) sums[i][j] += down[i] * across[j];
      }
    }
  }
};

/// Locates the tile of a result that one block computes.
struct OwnTile {
  std::int64_t head;
  std::int64_t token;
  std::int64_t column;

  static SLUICE_HOST_DEVICE std::int64_t in_head(const Heads& result) {
    return divide_up(result.tokens, kTile) * divide_up(result.width, kTile);
  }
  static SLUICE_HOST_DEVICE OwnTile of(const Heads& result, std::int64_t index) {
    const std::int64_t columns = divide_up(result.width, kTile);
    const std::int64_t place = index % in_head(result);
    return {index / in_head(result), place / columns * kTile, place % columns * kTile};
  }

  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t end(const Heads& result) const {
    return token + kTile < result.tokens ? token + kTile : result.tokens;
  }
  SLUICE_HOST_DEVICE void write(const Heads& result, int row, int offset, float value) const {
    const TokenRows rows = result.rows(head, token, result.tokens);
    if (rows.has(row, column + offset)) rows.elements.set(rows.at(row, column + offset), value);
  }
};

/// Describes the scores of the queries from `query` on, with the keys from `key` to `keys_end`.
struct ScoreTile {
  TokenRows queries;
  TokenRows keys;
  TokenRows values;
  TokenRows bias;
  std::int64_t horizon;

  static SLUICE_HOST_DEVICE ScoreTile at(const Scoring& in, std::int64_t head, std::int64_t query,
                                         std::int64_t key, std::int64_t keys_end) {
    ScoreTile tile{in.query.rows(head, query, in.query.tokens), in.key.rows(head / in.group(), key, keys_end),
                   in.value.rows(head / in.group(), key, keys_end),
                   in.bias.rows(head, query, in.query.tokens), in.horizon(query) - key};
    tile.bias.first += key;
    return tile;
  }

  /// Returns what to add to a score, which is −∞ if the key is hidden.
  [[nodiscard]] SLUICE_HOST_DEVICE float bias_of(const Scoring& in, int query, int key) const {
    const std::int64_t behind = horizon + query - key;
    if (query >= queries.count || key >= keys.count || behind <= 0 || behind > in.window) return -INFINITY;
    return bias.elements.data == nullptr ? 0 : bias.read(query, key);
  }
};

/// A product would spread a NaN through a weight of 0. So this marks the keys whose key or value is not
/// finite. For the backward pass it also marks the queries that saw no key, and takes the dot product of each
/// result with its gradient.
struct InspectTokens {
  Scoring in;
  std::int64_t all_keys;
  Heads result;
  Heads gradient;
  const float* log_totals;
  float* alongs;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    item < all_keys ? inspect_key(item) : inspect_query(item - all_keys);
  }

 private:
  static SLUICE_HOST_DEVICE TokenRows row_of(const Heads& heads, std::int64_t item) {
    return heads.rows(item / heads.tokens, item % heads.tokens, heads.tokens);
  }

  SLUICE_HOST_DEVICE void inspect_key(std::int64_t item) const {
    const auto is_finite = [](const TokenRows& row) {
      bool all = true;
      for (std::int64_t i = 0; i < row.width; ++i) all = all && std::isfinite(row.read(0, i));
      return all;
    };
    in.key.dropped[item] = !is_finite(row_of(in.key, item)) || !is_finite(row_of(in.value, item));
  }

  SLUICE_HOST_DEVICE void inspect_query(std::int64_t item) const {
    const TokenRows slopes = row_of(gradient, item);
    const TokenRows values = row_of(result, item);
    float along = 0;
    for (std::int64_t i = 0; i < slopes.width; ++i) {
      if (const float slope = slopes.read(0, i); slope != 0) along += slope * values.read(0, i);
    }
    alongs[item] = along;
    in.query.dropped[item] = log_totals[item] == INFINITY;
  }
};

/// Takes a tile of queries through the keys, with an online softmax.
struct Attend {
  using Shared = AttentionTiles;

  Scoring in;
  /// Under a mask, a query whose weights are all 0 gives zeros.
  bool is_masked;
  Heads result;
  /// This may be null.
  float* log_totals;

  template <typename Block>
  SLUICE_HOST_DEVICE void run(Block& block, Shared& shared) const {
    const OwnTile own = OwnTile::of(result, block.index);
    const std::int64_t begin = in.among_keys(in.horizon(own.token) - in.window);
    const std::int64_t end = in.among_keys(in.horizon(own.end(result) - 1));
    auto sums = block.template local<Patch>();
    auto running = block.template local<Running>();
    block.each([&](int thread) {
      running[thread].peak = -INFINITY;
      if (thread < kTile) shared.sees_dropped[thread] = false;
    });
    for (std::int64_t key = begin; key < end; key += kTile) {
      const ScoreTile tile = ScoreTile::at(in, own.head, own.token, key, end);
      auto scores = shared.dots(block, tile.queries, tile.keys);
      block.each([&](int thread) {
        Shared::each_cell(thread, scores[thread], [&](int row, int column, float score) {
          const float bias = tile.bias_of(in, row, column);
          const bool is_hidden = bias == -INFINITY;
          if (!is_hidden && !tile.keys.has(column, 0)) shared.sees_dropped[row] = true;
          Shared::cell(shared.weights[column], row) = is_hidden ? bias : (score * in.scale) + bias;
        });
      });
      block.each([&](int thread) {
        if (thread < kTile) weigh(shared, thread, running[thread]);
      });
      block.each([&](int thread) {
        Shared::each_cell(thread, sums[thread],
                          [&](int row, int /*column*/, float& sum) { sum *= shared.factors[row]; });
      });
      shared.add_weighted(block, tile.values, own.column, sums);
    }
    block.each([&](int thread) {
      if (thread >= kTile) return;
      const auto [peak, total] = running[thread];
      const bool sees_nothing = (is_masked || end <= begin) && total == 0;
      shared.factors[thread] = (shared.sees_dropped[thread] ? NAN : 1) / (sees_nothing ? 1 : total);
      if (log_totals != nullptr && own.column == 0 && own.token + thread < result.tokens)
        log_totals[(own.head * result.tokens) + own.token + thread] =
            sees_nothing ? INFINITY : peak + logf(total);
    });
    block.each([&](int thread) {
      Shared::each_cell(thread, sums[thread], [&](int row, int column, float sum) {
        own.write(result, row, column, sum * shared.factors[row]);
      });
    });
  }

 private:
  struct Running {
    float peak;
    float total;
  };

  /// Turns a query's scores into weights, and leaves the factor by which its earlier sums shrink.
  static SLUICE_HOST_DEVICE void weigh(Shared& shared, int row, Running& running) {
    float peak = running.peak;
    for (int key = 0; key < kTile; ++key) peak = fmaxf(peak, Shared::cell(shared.weights[key], row));
    const float base = peak == -INFINITY ? 0 : peak;
    shared.factors[row] = expf(running.peak - base);
    running = {peak, running.total * shared.factors[row]};
    for (int key = 0; key < kTile; ++key) {
      float& weight = Shared::cell(shared.weights[key], row);
      weight = expf(weight - base);
      running.total += weight;
    }
  }
};

/// The first blocks compute the query's gradient, the next the key's, and the last the value's.
struct AttendBackward {
  using Shared = AttentionTiles;

  Scoring in;
  Heads gradient;
  const float* log_totals;
  const float* alongs;
  Fixed<Heads, 3> results;
  /// Counts the blocks of each result.
  Fixed<std::int64_t, 3> tiles;

  template <typename Block>
  SLUICE_HOST_DEVICE void run(Block& block, Shared& shared) const {
    int operand = 0;
    std::int64_t index = block.index;
    while (index >= tiles[operand]) index -= tiles[operand++];
    const Heads& result = results[operand];
    const OwnTile own = OwnTile::of(result, index);
    auto sums = block.template local<Patch>();
    const bool of_queries = operand == 0;
    // These bound the tokens on the other side that meet the tile's own.
    const std::int64_t reach = own.token - in.horizon(0) + 1;
    const std::int64_t last_reach = own.end(result) - in.horizon(0) + in.window;
    const std::int64_t begin =
        of_queries ? in.among_keys(in.horizon(own.token) - in.window) : (reach > 0 ? reach : 0);
    const std::int64_t end = of_queries ? in.among_keys(in.horizon(own.end(result) - 1))
                                        : (last_reach < in.query.tokens ? last_reach : in.query.tokens);
    for (std::int64_t member = 0; member < (of_queries ? 1 : in.group()); ++member) {
      const std::int64_t head = of_queries ? own.head : (own.head * in.group()) + member;
      for (std::int64_t other = begin; other < end; other += kTile) {
        const std::int64_t query = of_queries ? own.token : other;
        const ScoreTile tile =
            ScoreTile::at(in, head, query, of_queries ? other : own.token, of_queries ? end : result.tokens);
        const TokenRows slopes = gradient.rows(head, query, gradient.tokens);
        weigh(block, shared, tile, slopes, (head * gradient.tokens) + query, operand);
        shared.add_weighted(block, of_queries ? tile.keys : (operand == 1 ? tile.queries : slopes),
                            own.column, sums);
      }
    }
    block.each([&](int thread) {
      Shared::each_cell(thread, sums[thread],
                        [&](int row, int column, float sum) { own.write(result, row, column, sum); });
    });
  }

 private:
  /// Leaves the weights for the value's gradient, or else the gradients of the dot products.
  template <typename Block>
  SLUICE_HOST_DEVICE void weigh(Block& block, Shared& shared, const ScoreTile& tile, const TokenRows& slopes,
                                std::int64_t first_query, int operand) const {
    const auto weight_at = [&](int row, int column) -> float& {
      return operand == 0 ? Shared::cell(shared.weights[column], row)
                          : Shared::cell(shared.weights[row], column);
    };
    auto scores = shared.dots(block, tile.queries, tile.keys);
    block.each([&](int thread) {
      Shared::each_cell(thread, scores[thread], [&](int row, int column, float score) {
        const float bias = tile.bias_of(in, row, column);
        weight_at(row, column) =
            bias == -INFINITY ? 0 : expf((score * in.scale) + bias - log_totals[first_query + row]);
      });
    });
    if (operand == 2) return;
    auto of_weights = shared.dots(block, slopes, tile.values);
    block.each([&](int thread) {
      Shared::each_cell(thread, of_weights[thread], [&](int row, int column, float slope) {
        if (float& weight = weight_at(row, column); weight != 0)
          weight *= (slope - alongs[first_query + row]) * in.scale;
      });
    });
  }
};

}  // namespace sluice::detail::cuda
