// Convolution, pooling and resizing, over any number of axes.
#include <algorithm>
#include <cmath>

#include "tests/ops/reference/indices.h"

namespace sluice::reference {
namespace {

using std::int64_t;

Shape listed(int size) { return {size}; }
Shape listed(Size2 size) { return {size.height, size.width}; }
Shape listed(Size3 size) { return {size.depth, size.height, size.width}; }

Shape spatial(const Tensor& x) { return part_of(x.shape, 2, x.shape.rank()); }

/// For each tap of the window, the places in the fine array and in the strided one that it ties together.
using Ties = std::vector<std::vector<std::pair<std::size_t, std::size_t>>>;

template <typename Options>
Ties ties_of(const Shape& fine, const Shape& strided, const Shape& window, const Options& options) {
  const Shape stride = listed(options.stride);
  const Shape padding = listed(options.padding);
  const Shape dilation = listed(options.dilation);
  Ties ties;
  for_each_index(window, [&](const Index& tap) {
    auto& pairs = ties.emplace_back();
    for_each_index(strided, [&](const Index& index) {
      Index source = index;
      for (int axis = 0; axis < fine.rank(); ++axis) {
        source[axis] = (index[axis] * stride[axis]) - padding[axis] + (tap[axis] * dilation[axis]);
        if (source[axis] < 0 || source[axis] >= fine[axis]) return;
      }
      pairs.emplace_back(place_of(source, fine), place_of(index, strided));
    });
  });
  return ties;
}

template <typename Options>
Tensor convolve(const Tensor& x, const Tensor& weight, const Options& options) {
  constexpr bool kTransposed = requires { options.output_padding; };
  const Shape in = spatial(x);
  Shape out = in;
  for (int axis = 0; axis < in.rank(); ++axis) {
    const int64_t stride = listed(options.stride)[axis];
    const int64_t lost =
        (listed(options.dilation)[axis] * (weight.shape[axis + 2] - 1)) - (2 * listed(options.padding)[axis]);
    if constexpr (kTransposed) {
      out[axis] = ((in[axis] - 1) * stride) + lost + 1 + listed(options.output_padding)[axis];
    } else {
      out[axis] = ((in[axis] - lost - 1) / stride) + 1;
    }
  }
  const Ties ties = ties_of(kTransposed ? out : in, kTransposed ? in : out, spatial(weight), options);
  Tensor y(Shape{x.shape[0], kTransposed ? weight.shape[1] * options.groups : weight.shape[0]} + out);
  const int64_t in_size = in.size();
  const int64_t out_size = out.size();
  for_each_index({x.shape[0], weight.shape[0], weight.shape[1]}, [&](const Index& index) {
    const int64_t grouped = (index[1] / (weight.shape[0] / options.groups) * weight.shape[1]) + index[2];
    const double* from = &x.values[((index[0] * x.shape[1]) + (kTransposed ? index[1] : grouped)) * in_size];
    double* to = &y.values[((index[0] * y.shape[1]) + (kTransposed ? grouped : index[1])) * out_size];
    const double* factor = &weight.values[((index[1] * weight.shape[1]) + index[2]) * ties.size()];
    for (const auto& pairs : ties) {
      const double tap = *factor++;
      for (const auto& [fine, strided] : pairs)
        to[kTransposed ? fine : strided] += tap * from[kTransposed ? strided : fine];
    }
  });
  return y;
}

/// A window along one axis, which may reach into the padding, and what an average divides by.
struct Span {
  int64_t begin;
  int64_t end;
  int64_t divisor;
};

Tensor pool_axis(const Tensor& x, int axis, const std::vector<Span>& spans, bool averages) {
  return generate(with(x.shape, axis, std::ssize(spans)), [&](Index index) {
    const Span span = spans[index[axis]];
    double result = averages ? 0 : -HUGE_VAL;
    for (index[axis] = std::max<int64_t>(span.begin, 0); index[axis] < std::min(span.end, x.shape[axis]);
         ++index[axis]) {
      const double value = at(x, index);
      if (averages)
        result += value / static_cast<double>(span.divisor);
      else if (value > result || std::isnan(value))
        result = value;
    }
    return result;
  });
}

template <typename Size>
Tensor pool(Tensor x, const PoolOptions<Size>& options, bool averages) {
  for (int axis = 2; axis < x.shape.rank(); ++axis) {
    const int64_t size = x.shape[axis];
    const int64_t window = listed(options.window)[axis - 2];
    const int64_t stride = listed(options.stride.value_or(options.window))[axis - 2];
    const int64_t padding = listed(options.padding)[axis - 2];
    std::vector<Span> spans;
    for (int64_t begin = -padding;
         begin < size && begin + window < size + padding + (options.ceil_mode ? stride : 1);
         begin += stride) {
      const int64_t counted = options.count_padding ? padding : 0;
      spans.push_back(
          {begin, begin + window, std::min(begin + window, size + counted) - std::max(begin, -counted)});
    }
    x = pool_axis(x, axis, spans, averages);
  }
  return x;
}

Tensor adaptive_pool(Tensor x, const Shape& sizes, bool averages) {
  for (int axis = -sizes.rank(); axis < 0; ++axis) {
    std::vector<Span> spans;
    for (int64_t i = 0; i < sizes[axis]; ++i) {
      const auto edge = [&](int64_t n) {
        return static_cast<double>(n * x.shape[axis]) / static_cast<double>(sizes[axis]);
      };
      const int64_t begin = std::llround(std::floor(edge(i)));
      const int64_t end = std::llround(std::ceil(edge(i + 1)));
      spans.push_back({begin, end, end - begin});
    }
    x = pool_axis(x, axis, spans, averages);
  }
  return x;
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Conv1dOptions& options) {
  return convolve(x, weight, options);
}
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions<int>& options) {
  return convolve(x, weight, options);
}
Tensor conv2d(const Tensor& x, const Tensor& weight, const Conv2dOptions& options) {
  return convolve(x, weight, options);
}
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions<Size2>& options) {
  return convolve(x, weight, options);
}
Tensor conv3d(const Tensor& x, const Tensor& weight, const Conv3dOptions& options) {
  return convolve(x, weight, options);
}
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions<Size3>& options) {
  return convolve(x, weight, options);
}

Tensor max_pool1d(const Tensor& x, const Pool1dOptions& options) { return pool(x, options, false); }
Tensor max_pool2d(const Tensor& x, const Pool2dOptions& options) { return pool(x, options, false); }
Tensor max_pool3d(const Tensor& x, const Pool3dOptions& options) { return pool(x, options, false); }
Tensor avg_pool1d(const Tensor& x, const Pool1dOptions& options) { return pool(x, options, true); }
Tensor avg_pool2d(const Tensor& x, const Pool2dOptions& options) { return pool(x, options, true); }
Tensor avg_pool3d(const Tensor& x, const Pool3dOptions& options) { return pool(x, options, true); }
Tensor global_avg_pool2d(const Tensor& x) { return mean(x, {.axes = {2, 3}, .keepdims = true}); }
Tensor adaptive_avg_pool(const Tensor& x, const Shape& sizes) { return adaptive_pool(x, sizes, true); }
Tensor adaptive_max_pool(const Tensor& x, const Shape& sizes) { return adaptive_pool(x, sizes, false); }

Tensor resize(const Tensor& x, const Shape& sizes, const ResizeOptions& options) {
  Tensor y = x;
  for (int axis = -sizes.rank(); axis < 0; ++axis) {
    const auto in = static_cast<double>(x.shape[axis]);
    const auto out = static_cast<double>(sizes[axis]);
    y = generate(with(y.shape, axis, sizes[axis]), [&](Index index) {
      const auto i = static_cast<double>(index[axis]);
      double place =
          options.align_corners ? i * (in - 1) / std::max(out - 1, 1.0) : ((i + 0.5) * in / out) - 0.5;
      place =
          options.mode == Interpolation::nearest ? std::floor(i * in / out) : std::clamp(place, 0.0, in - 1);
      double total = 0;
      for (index[axis] = 0; index[axis] < x.shape[axis]; ++index[axis])
        total += at(y, index) * std::max(0.0, 1 - std::abs(place - static_cast<double>(index[axis])));
      return total;
    });
  }
  return y;
}

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  return generate({x.shape[0], x.shape[1], grid.shape[1], grid.shape[2]}, [&](const Index& out) {
    const auto nearness = [&](int axis, std::int64_t pixel) {
      const auto size = static_cast<double>(x.shape[axis]);
      const double share = (at(grid, {out[0], out[2], out[3], 3 - axis}) + 1) / 2;
      double place = options.align_corners ? share * (size - 1) : (share * size) - 0.5;
      if (options.padding == GridSampleOptions::Padding::border) place = std::clamp(place, 0.0, size - 1);
      return std::max(1 - std::abs(place - static_cast<double>(pixel)), 0.0);
    };
    double total = 0;
    for_each_index(part_of(x.shape, 2, 4), [&](const Index& pixel) {
      total += at(x, {out[0], out[1], pixel[0], pixel[1]}) * nearness(2, pixel[0]) * nearness(3, pixel[1]);
    });
    return total;
  });
}

}  // namespace sluice::reference
