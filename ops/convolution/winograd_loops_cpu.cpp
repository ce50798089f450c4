#include "ops/convolution/winograd_loops_cpu.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/convolution/winograd_loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/convolution/winograd_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

using namespace winograd;

// The next functions are the 1-D transforms for the interpolation points 0, 1, −1, 2, −2 and infinity.

HWY_INLINE Line<6> input_to_points(const Line<6>& d) {
  const Vec even_one = minus_times(d[4], 4, d[2]);
  const Vec odd_one = minus_times(d[3], 4, d[1]);
  const Vec even_two = d[4] - d[2];
  const Vec odd_two = d[3] - d[1];
  return {{plus_times(even_two, 4, d[0] - d[2]), even_one + odd_one, even_one - odd_one,
           plus_times(even_two, 2, odd_two), minus_times(even_two, 2, odd_two),
           minus_times(d[5] - d[3], 4, odd_two)}};
}

HWY_INLINE Line<4> points_to_result(const Line<6>& m) {
  const Vec even_one = m[1] + m[2];
  const Vec odd_one = m[1] - m[2];
  const Vec even_two = m[3] + m[4];
  const Vec odd_two = m[3] - m[4];
  return {{m[0] + even_one + even_two, plus_times(odd_one, 2, odd_two), plus_times(even_one, 4, even_two),
           plus_times(odd_one + m[5], 8, odd_two)}};
}

HWY_INLINE Line<6> result_to_points(const Line<4>& y) {
  const Vec even_one = y[0] + y[2];
  const Vec odd_one = y[1] + y[3];
  const Vec even_two = plus_times(y[0], 4, y[2]);
  const Vec odd_two = plus_times(y[1], 4, y[3]);
  return {{y[0], even_one + odd_one, even_one - odd_one, plus_times(even_two, 2, odd_two),
           minus_times(even_two, 2, odd_two), y[3]}};
}

HWY_INLINE Line<6> filter_to_points(const Line<3>& g) {
  const Vec even_one = g[0] + g[2];
  const Vec even_two = plus_times(g[0], 4, g[2]);
  return {{times(0.25F, g[0]), times(-1.0F / 6, even_one + g[1]), times(-1.0F / 6, even_one - g[1]),
           times(1.0F / 24, plus_times(even_two, 2, g[1])), times(1.0F / 24, minus_times(even_two, 2, g[1])),
           g[2]}};
}

HWY_INLINE Line<3> points_to_filter(const Line<6>& u) {
  const Vec even_one = times(-1.0F / 6, u[1] + u[2]);
  const Vec even_two = u[3] + u[4];
  return {{plus_times(plus_times(even_one, 0.25F, u[0]), 1.0F / 24, even_two),
           plus_times(times(1.0F / 12, u[3] - u[4]), -1.0F / 6, u[1] - u[2]),
           plus_times(even_one + u[5], 1.0F / 6, even_two)}};
}

/// Transforms the columns that `read(j)` returns, then the rows, and passes each row to `write(i, row)`.
template <int In, int Out, Line<Out> (*Transform)(const Line<In>&), typename Read, typename Write>
HWY_INLINE void transform_tile(Read read, Write write) {
  Line<In> rows[Out];  // NOLINT(modernize-avoid-c-arrays)
  HWY_UNROLL(6)
  for (int j = 0; j < In; ++j) {
    const Line<Out> column = Transform(read(j));
    for (int i = 0; i < Out; ++i) rows[i][j] = column[i];
  }
  HWY_UNROLL(6)
  for (int i = 0; i < Out; ++i) write(i, Transform(rows[i]));
}

/// Stops the compiler from precomputing the addresses of all 36 points, which it would spill to the stack.
template <typename T>
HWY_INLINE void keep_in_register(T*& pointer) {
  asm("" : "+r"(pointer));
}

HWY_INLINE Line<6> read_points(const float* points, int64_t stride, int64_t column) {
  Line<6> line;
  points += column * stride;
  for (int i = 0; i < 6; ++i) {
    keep_in_register(points);
    line[i] = load(points);
    if (i < 5) points += 6 * stride;
  }
  return line;
}

/// Stores a row of points, and advances `points` to the next row.
HWY_INLINE void write_points(const Line<6>& line, PointMatrices& points) {
  for (int j = 0; j < 6; ++j) {
    store(line[j], points.data);
    points.data += points.stride;
    keep_in_register(points.data);
  }
}

/// A tile's energy, the sum of the squares of its pixels, may be at most this many times that of a result's
/// window. The result's error is then within a few times the usual rounding error.
constexpr float kMostEnergyRatio = 4096;

HWY_INLINE Vec plus_energy(Vec energy, const Line<6>& pixels) {
  Vec sum = pixels[0] * pixels[0];
  for (int i = 1; i < 6; ++i) sum = hn::MulAdd(pixels[i], pixels[i], sum);
  return energy + sum;
}

/// Every window contains one of the tile's four central pixels, so checking those pixels is nearly always
/// enough. `patch` is the tile's first patch.
template <bool Interleaved>
HWY_INLINE TileCheck check_tile(const TiledImages& shape, const float* images, const Patch& patch,
                                float energy) {
  const float least = energy * (1 / kMostEnergyRatio);
  if (HWY_UNLIKELY(!(least <= std::numeric_limits<float>::max()))) return {.is_direct = true, .blank = 0};
  const int64_t stride = block_stride<Interleaved>(shape);
  const int64_t pixel = Interleaved ? shape.stored_channels : kLanes;
  const int64_t row = std::min(patch.top + 1, shape.height - 1);
  const int64_t column = std::min(patch.left + 1, shape.width - 1);
  const int64_t down = row + 1 < shape.height ? shape.width * pixel : 0;
  const int64_t right = column + 1 < shape.width ? pixel : 0;
  const float* at = images + patch.plane + (((row * shape.width) + column) * pixel);
  Line<4> middle{{hn::Zero(Floats()), hn::Zero(Floats()), hn::Zero(Floats()), hn::Zero(Floats())}};
  for (int64_t channel = 0; channel < shape.channels; channel += kLanes, at += stride) {
    const Line<4> values{{load(at), load(at + right), load(at + down), load(at + down + right)}};
    for (int i = 0; i < 4; ++i) middle[i] = hn::MulAdd(values[i], values[i], middle[i]);
  }
  // A single lane usually reaches the bound, which avoids the horizontal sum.
  const Vec bound = hn::Set(Floats(), least);
  for (int i = 0; i < 4; ++i) {
    if (HWY_UNLIKELY(hn::AllFalse(Floats(), middle[i] >= bound) &&
                     hn::ReduceSum(Floats(), middle[i]) < least))
      return check_windows<Interleaved>(shape, images, patch, least);
  }
  return {};
}

/// Transforms the pixels around a patch, and passes each column of pixels to `look`.
template <int Size, Line<6> (*Transform)(const Line<Size>&), bool Interleaved, typename Look>
HWY_INLINE void from_patch(const TiledImages& shape, const float* images, const Patch& patch,
                           PointMatrices points, Look look) {
  const Pixels<Size, Interleaved> pixels(shape, images, patch);
  points.data += patch.point;
  transform_tile<Size, 6, Transform>(
      [&](int64_t j) HWY_ATTR {
        const Line<Size> line = pixels.column(j);
        look(line);
        return line;
      },
      [&](int64_t /*i*/, const Line<6>& row) HWY_ATTR { write_points(row, points); });
}

template <int Size, Line<6> (*Transform)(const Line<Size>&), bool Interleaved = false>
void from_pixels(const TiledImages& images_shape, const float* images, TileRange tiles,
                 PointMatrices points) {
  const TiledImages shape = images_shape;  // Stores cannot alias this local copy.
  for_each_patch<Interleaved>(shape, tiles, [&](const Patch& patch) SLUICE_INLINE_LAMBDA {
    from_patch<Size, Transform, Interleaved>(shape, images, patch, points,
                                             [](const Line<Size>& /*line*/) HWY_ATTR {});
  });
}

/// Checks each tile. `measure(patch, energy)` must add the patch's sum of squares to the tile's energy.
template <bool Interleaved, typename Measure>
HWY_INLINE void check_tiles(const TiledImages& shape, const float* images, TileRange tiles, TileCheck* checks,
                            Measure measure) {
  for_each_patch<Interleaved>(
      shape.some_channels(kLanes), tiles, [&](const Patch& first) SLUICE_INLINE_LAMBDA {
        Vec energy = hn::Zero(Floats());
        Patch patch = first;
        for (patch.point = first.tile * shape.channels; patch.channel < shape.channels;
             patch.channel += kLanes) {
          measure(patch, energy);
          patch.plane += block_stride<Interleaved>(shape);
          patch.point += kLanes;
        }
        checks[first.tile] = check_tile<Interleaved>(shape, images, first, hn::ReduceSum(Floats(), energy));
      });
}

void from_inputs(const TiledImages& images_shape, const float* images, TileRange tiles, PointMatrices points,
                 TileCheck* checks) {
  const TiledImages shape = images_shape;
  check_tiles<false>(shape, images, tiles, checks, [&](const Patch& patch, Vec& energy) SLUICE_INLINE_LAMBDA {
    from_patch<6, input_to_points, false>(shape, images, patch, points, [&](const Line<6>& line) HWY_ATTR {
      energy = plus_energy(energy, line);
    });
  });
}

void check_interleaved(const TiledImages& images_shape, const float* images, TileRange tiles,
                       TileCheck* checks) {
  const TiledImages shape = images_shape;
  check_tiles<true>(shape, images, tiles, checks, [&](const Patch& patch, Vec& energy) SLUICE_INLINE_LAMBDA {
    const Pixels<6, true> pixels(shape, images, patch);
    HWY_UNROLL(6)
    for (int j = 0; j < 6; ++j) energy = plus_energy(energy, pixels.column(j));
  });
}

/// Computes the results of a tile that is direct or has all-zero windows.
HWY_NOINLINE void checked_results(const float* points, int64_t stride, TileCheck check, Line<4>* rows) {
  transform_tile<6, 4, points_to_result>([&](int64_t j) HWY_ATTR { return read_points(points, stride, j); },
                                         [&](int64_t i, const Line<4>& row) HWY_ATTR { rows[i] = row; });
  for (unsigned result = 0; result < 16; ++result) {
    Vec& value = rows[result / 4][result % 4];
    if (check.is_direct) {
      value = load(points + (result * stride));
    } else if ((check.blank & (1U << result)) != 0) {
      value = hn::Zero(Floats());
    }
  }
}

template <bool Interleaved>
void to_results(const TiledImages& images_shape, PointMatrices points, TileRange tiles,
                const TileCheck* checks, BoundEpilogue epilogue, float* images) {
  const TiledImages shape = images_shape;
  const int64_t pixel = Interleaved ? shape.stored_channels : kLanes;
  for_each_patch<Interleaved>(shape, tiles, [&](const Patch& patch) SLUICE_INLINE_LAMBDA {
    const Vec bias = epilogue.bias == nullptr ? hn::Zero(Floats()) : load(epilogue.bias + patch.channel);
    const auto finish = [&](int64_t i, const Line<4>& row) SLUICE_INLINE_LAMBDA {
      if (patch.top + i >= shape.height) return;
      int64_t at = patch.plane + ((((patch.top + i) * shape.width) + patch.left) * pixel);
      for (int j = 0; j < 4; ++j, at += pixel) {
        if (patch.left + j >= shape.width) continue;
        const Vec sum = row[j] + (epilogue.addend == nullptr ? bias : bias + load(epilogue.addend + at));
        store(epilogue.relu ? rectified(sum) : sum, images + at);
      }
    };
    const float* first = points.data + patch.point;
    const TileCheck check = checks[patch.tile];
    if (HWY_LIKELY(!check.is_direct && check.blank == 0)) {
      return transform_tile<6, 4, points_to_result>(
          [&](int64_t j) HWY_ATTR { return read_points(first, points.stride, j); }, finish);
    }
    Line<4> rows[4];  // NOLINT(modernize-avoid-c-arrays)
    checked_results(first, points.stride, check, rows);
    for (int i = 0; i < 4; ++i) finish(i, rows[i]);
  });
}

void from_filters(const FilterMatrix& shape, const float* filters, int64_t input, PointMatrices points) {
  for (int64_t output = 0; output < shape.outputs; output += kLanes) {
    std::array<float, 9 * kLanes> storage;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    float* taps = storage.data();
    gather_taps(shape, filters, input, output, taps);
    PointMatrices to{.data = points.data + (input * shape.outputs) + output, .stride = points.stride};
    transform_tile<3, 6, filter_to_points>(
        [&](int64_t j) HWY_ATTR {
          return Line<3>{
              {load(taps + (j * kLanes)), load(taps + ((3 + j) * kLanes)), load(taps + ((6 + j) * kLanes))}};
        },
        [&](int64_t /*i*/, const Line<6>& row) HWY_ATTR { write_points(row, to); });
  }
}

void to_filters(const FilterMatrix& shape, PointMatrices points, int64_t input, float* filters) {
  for (int64_t output = 0; output < shape.outputs; output += kLanes) {
    std::array<float, 9 * kLanes> storage;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    float* taps = storage.data();
    const float* first = points.data + (input * shape.outputs) + output;
    transform_tile<6, 3, points_to_filter>([&](int64_t j)
                                               HWY_ATTR { return read_points(first, points.stride, j); },
                                           [&](int64_t i, const Line<3>& row) HWY_ATTR {
                                             for (int j = 0; j < 3; ++j)
                                               store(row[j], taps + (((3 * i) + j) * kLanes));
                                           });
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      float* filter = filters + (input * shape.input_stride) + ((output + lane) * shape.output_stride);
      for (int64_t tap = 0; tap < 9; ++tap) filter[tap] = taps[(tap * kLanes) + lane];
    }
  }
}

}  // namespace

const WinogradLoops* pick_winograd_loops() {
  static constexpr WinogradLoops kLoops{.lanes = kLanes,
                                        .from_inputs = from_inputs,
                                        .convolve_directly = convolve_directly<false>,
                                        .to_results = to_results<false>,
                                        .from_interleaved_inputs = from_pixels<6, input_to_points, true>,
                                        .check_interleaved = check_interleaved,
                                        .convolve_interleaved_directly = convolve_directly<true>,
                                        .to_interleaved_results = to_results<true>,
                                        .from_results = from_pixels<4, result_to_points>,
                                        .from_filters = from_filters,
                                        .to_filters = to_filters,
                                        .add_gradient_directly = add_gradient_directly};
  return &kLoops;
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_winograd_loops);

bool check_gemm_results(PointMatrices products, std::int64_t columns, std::span<TileCheck> checks) {
  constexpr std::int64_t kSumOfAllTaps = 7;
  const auto sound = std::ranges::find(checks, false, &TileCheck::is_direct);
  if (sound == checks.end()) return true;
  const float* row = products.data + (kSumOfAllTaps * products.stride) + ((sound - checks.begin()) * columns);
  if (!std::all_of(row, row + columns, [](float product) { return std::isfinite(product); }))
    std::ranges::fill(checks, TileCheck{.is_direct = true, .blank = 0});
  return std::ranges::any_of(checks, &TileCheck::is_direct);
}

bool fits_winograd(const Convolution& op) {
  const auto& [x, weight, y] = op.shapes;
  if (weight[2] != 3 || weight[3] != 3 || op.options.stride != 1 || op.options.padding != 1) return false;
  if (op.options.groups != 1 || op.options.dilation != 1) return false;
  const auto fits = [](int64_t channels) { return channels % 16 == 0 && channels <= kMostWinogradChannels; };
  const bool mostly_inside = 2 * x[0] * x[2] * x[3] >= count_tiles(x) * kWinogradTile * kWinogradTile;
  return winograd_loops().lanes >= 8 && fits(x[1]) && fits(y[1]) && mostly_inside;
}

const WinogradLoops& winograd_loops() { return *HWY_DYNAMIC_DISPATCH(pick_winograd_loops)(); }

}  // namespace sluice::detail
#endif
