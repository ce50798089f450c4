// Imports ONNX's convolutions and pooling.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "io/onnx/read/operators.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;
using Sizes = std::vector<int>;

std::string auto_pad_of(const NodeView& node) {
  return node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Sizes list_for(const NodeView& node, std::string_view name, std::size_t count, int otherwise) {
  Sizes list = narrowed(node.get<Integers>(name, Integers(count, otherwise)));
  require(list.size() == count && std::ranges::min(list) >= otherwise,
          "its {} must be {} numbers of at least {}", name, count, otherwise);
  return list;
}

/// Describes the sliding window along each spatial axis.
struct Windows {
  explicit Windows(const Call& x) : Windows(x, x[0].shape(), Shape(x.get<Integers>("kernel_shape"))) {}
  Windows(const NodeView& x, const Shape& images, const Shape& sizes)
      : window(narrowed(Integers(sizes.begin(), sizes.end()))) {
    const std::size_t axes = window.size();
    require(axes >= 1 && axes <= 3 && images.rank() == sizes.rank() + 2, "cannot lay the window {} over {}",
            sizes, images);
    stride = list_for(x, "strides", axes, 1);
    dilation = list_for(x, "dilations", axes, 1);
    const Sizes pads = list_for(x, "pads", 2 * axes, 0);
    before.assign(pads.begin(), pads.begin() + std::ssize(window));
    after.assign(pads.begin() + std::ssize(window), pads.end());
  }

  [[nodiscard]] int rank() const { return static_cast<int>(window.size()); }
  [[nodiscard]] int64_t reach(int axis) const { return (int64_t{dilation[axis]} * (window[axis] - 1)) + 1; }

  void share_padding(int axis, int64_t total, bool more_after) {
    const int half = narrowed(total >> 1);  // rounded down, even if it is negative
    (more_after ? before : after)[axis] = half;
    (more_after ? after : before)[axis] = narrowed(total - half);
  }

  /// Applies `auto_pad`. It does not handle transposed convolutions.
  void pad_for(const NodeView& x, const Shape& images) {
    const std::string mode = auto_pad_of(x);
    for (int axis = 0; axis < rank() && mode.starts_with("SAME"); ++axis) {
      const int64_t size = images[axis + 2];
      const int64_t last_start = (size - 1) / stride[axis] * stride[axis];
      share_padding(axis, std::max<int64_t>(last_start + reach(axis) - size, 0), mode == "SAME_UPPER");
    }
  }

  /// Pads `x` explicitly, for the paddings that Sluice's operators do not support.
  [[nodiscard]] Array padded(const Array& x, double value) const {
    std::vector<PadWidth> widths;
    for (int axis = 0; axis < rank(); ++axis) widths.push_back({before[axis], after[axis]});
    return pad(x, widths, {.value = value});
  }

  Sizes window;
  Sizes stride;
  Sizes dilation;
  Sizes before;
  Sizes after;
};

Size2 two(const Sizes& list) { return {list[0], list[1]}; }
Size3 three(const Sizes& list) { return {list[0], list[1], list[2]}; }

Windows windows_of_weight(const NodeView& node, const Array& images, const Array& weight) {
  require(weight.rank() > 2, "the weight {} has no window", weight.shape());
  return {node, images.shape(), axes_of(weight.shape(), 2, weight.rank())};
}

Array with_bias(const Array& y, const Call& x) {
  return x.has_input(2) ? y + reshape(astype(x[2], y.dtype()), along_axis(y.shape()[1], 1, y.rank())) : y;
}

Array spread(const Call& x, const Windows& w, const Sizes& padding, const Sizes& extra) {
  const int groups = x.integer("group", 1);
  if (w.rank() == 1)
    return conv_transpose1d(x[0], x[1], {w.stride[0], padding[0], extra[0], w.dilation[0], groups});
  if (w.rank() == 2)
    return conv_transpose2d(x[0], x[1], {two(w.stride), two(padding), two(extra), two(w.dilation), groups});
  return conv_transpose3d(x[0], x[1],
                          {three(w.stride), three(padding), three(extra), three(w.dilation), groups});
}

Array convolved_back(const Call& x) {
  Windows w = windows_of_weight(x, x[0], x[1]);
  const Sizes extra = list_for(x, "output_padding", w.rank(), 0);
  const std::string mode = auto_pad_of(x);
  bool is_ours = true;
  for (int axis = 0; axis < w.rank(); ++axis) {
    const int64_t size = x[0].shape()[axis + 2];
    if (x.has("output_shape") || mode.starts_with("SAME")) {
      const int64_t wanted =
          x.has("output_shape") ? list_for(x, "output_shape", w.rank(), 0)[axis] : size * w.stride[axis];
      w.share_padding(axis, ((size - 1) * w.stride[axis]) + extra[axis] + w.reach(axis) - wanted,
                      mode == "SAME_UPPER");
      // ONNX Runtime and ONNX's reference put all of a surplus at the end.
      if (x.has("output_shape") && mode == "NOTSET" && w.before[axis] + w.after[axis] < 0)
        w.after[axis] += std::exchange(w.before[axis], 0);
    }
    is_ours =
        is_ours && w.before[axis] == w.after[axis] && w.before[axis] >= 0 && extra[axis] < w.stride[axis];
  }
  if (is_ours) return with_bias(spread(x, w, w.before, extra), x);
  const Array whole = spread(x, w, Sizes(w.rank()), Sizes(w.rank()));
  std::vector<PadWidth> widths;
  std::vector<Slice> inside(2);
  for (int axis = 0; axis < w.rank(); ++axis) {
    const int64_t front = std::max(-w.before[axis], 0);
    widths.push_back({front, std::max(extra[axis] - w.after[axis], 0)});
    inside.push_back({front + w.before[axis], front + whole.shape()[axis + 2] + extra[axis] - w.after[axis]});
  }
  return with_bias(slice(pad(whole, widths), inside), x);
}

Array pool(bool averages, const Array& x, const Windows& w, const Sizes& padding, bool ceil_mode,
           bool count_padding) {
  const Where where = Where::current();
  if (w.rank() == 1)
    return (averages ? avg_pool1d : max_pool1d)(
        x, {w.window[0], w.stride[0], padding[0], ceil_mode, count_padding}, where);
  if (w.rank() == 2)
    return (averages ? avg_pool2d : max_pool2d)(
        x, {two(w.window), two(w.stride), two(padding), ceil_mode, count_padding}, where);
  return (averages ? avg_pool3d : max_pool3d)(
      x, {three(w.window), three(w.stride), three(padding), ceil_mode, count_padding}, where);
}

using Reducer = Array (*)(const Array&, const ReduceOptions&, Where);

/// Gathers and reduces the windows one axis at a time, for the pools that Sluice has no operator for. The
/// padding holds `border`, and the overhang of `ceil_mode` holds `neutral`.
Array reduce_windows(Array x, const Windows& w, bool ceil_mode, Reducer reduce, double border,
                     double neutral) {
  const Shape shape = x.shape();
  const IntegerOptions near{.device = x.device()};
  x = w.padded(x, border);
  for (int axis = 0; axis < w.rank(); ++axis) {
    const int64_t stride = w.stride[axis];
    const int64_t slack = x.shape()[axis + 2] - w.reach(axis);
    require(slack >= 0 && w.window[axis] > 0, "its window does not fit the input {}", shape);
    int64_t last = (slack + (ceil_mode ? stride - 1 : 0)) / stride;
    if (ceil_mode && last * stride >= shape[axis + 2] + w.before[axis]) --last;
    std::vector<PadWidth> overhang(w.rank() - axis);
    overhang[0].after = std::max<int64_t>((last * stride) - slack, 0);
    const Array places =
        (expand_dims(arange(last + 1, near), 1) * stride) + (arange(w.window[axis], near) * w.dilation[axis]);
    x = reduce(take(pad(x, overhang, {.value = neutral}), places, axis + 2), {.axes = {axis + 3}},
               Where::current());
  }
  return x;
}

Array pooled_with_gaps(const Call& x, const Windows& w, bool averages) {
  const Array images = to_compute_dtype(x[0]);
  const bool ceil_mode = x.flag("ceil_mode");
  if (!averages) return reduce_windows(images, w, ceil_mode, max, -INFINITY, -INFINITY);
  const Array pixels = ones(axes_of(images.shape(), 2, images.rank()), {images.dtype(), images.device()});
  return reduce_windows(images, w, ceil_mode, sum, 0, 0) /
         reduce_windows(reshape(pixels, joined({1, 1}, pixels.shape())), w, ceil_mode, sum,
                        x.flag("count_include_pad") ? 1 : 0, 0);
}

/// Returns the p-norms of the parts that `total` sums over.
template <typename Total>
Array p_norms(const Call& x, Total total) {
  const int order = x.integer("p", 2);
  require(order > 0, "its p is {}", order);
  return astype(power(total(power(abs(astype(x[0], DType::float64)), order)), 1.0 / order), x[0].dtype());
}

Array norm_pooled(const Call& x) {
  Windows w(x);
  w.pad_for(x, x[0].shape());
  return p_norms(
      x, [&](const Array& powers) { return reduce_windows(powers, w, x.flag("ceil_mode"), sum, 0, 0); });
}

Array pooled(const Call& x, bool averages) {
  Windows w(x);
  w.pad_for(x, x[0].shape());
  if (std::ranges::max(w.dilation) > 1) return astype(pooled_with_gaps(x, w, averages), x[0].dtype());
  const bool ceil_mode = x.flag("ceil_mode");
  const bool count_padding = x.flag("count_include_pad");
  const Array images = is_floating(x[0].dtype()) ? x[0] : astype(x[0], DType::float32);
  if (w.before == w.after && std::ranges::equal(w.before, w.window, std::less()))
    return astype(pool(averages, images, w, w.before, ceil_mode, count_padding), x[0].dtype());

  std::vector<Slice> starting_inside(2);
  for (int axis = 0; axis < w.rank(); ++axis) {
    starting_inside.emplace_back();
    if (ceil_mode)
      starting_inside.back().stop = ((images.shape()[axis + 2] + w.before[axis] - 1) / w.stride[axis]) + 1;
  }
  const auto pool_padded = [&](const Array& values) {
    const double neutral = averages ? 0 : -std::numeric_limits<double>::infinity();
    const Array y = pool(averages, w.padded(values, neutral), w, Sizes(w.rank()), ceil_mode, true);
    return ceil_mode ? slice(y, starting_inside) : y;
  };
  const Array y = pool_padded(images);
  if (!averages || count_padding) return astype(y, x[0].dtype());
  return y / pool_padded(ones(joined({1, 1}, axes_of(images.shape(), 2, images.rank())),
                              {images.dtype(), images.device()}));
}

void check_average(const NodeView& node) {
  auto_pad_of(node);
  const bool is_dilated =
      std::ranges::any_of(node.get<Integers>("dilations", Integers()), [](int64_t gap) { return gap > 1; });
  require(!is_dilated || !node.flag("ceil_mode") || !node.flag("count_include_pad"),
          "it is dilated and has both ceil_mode and count_include_pad, for which ONNX and ONNX Runtime "
          "divide differently");
}

/// Returns the maxima, and the position of the first of each in the whole input.
Arrays max_pooled(const Call& x) {
  if (x.outputs() == 1) return {pooled(x, false)};
  Windows w(x);
  w.pad_for(x, x[0].shape());
  const Shape shape = x[0].shape();
  const Array maxima = pooled(x, false);
  Array values =
      w.padded(maximum(astype(x[0], DType::float64), -DBL_MAX), -INFINITY);  // the padding never wins
  Array places = reshape(arange(shape.size(), {.device = x.device()}), shape);
  if (x.flag("storage_order")) {
    std::vector<int> order(shape.rank());
    std::iota(order.begin(), order.end(), 0);
    std::reverse(order.begin() + 2, order.end());
    places = transpose(reshape(places, transpose(places, order).shape()), order);
  }
  places = w.padded(places, -1);
  const IntegerOptions near{.device = x.device()};
  for (int axis = w.rank() - 1; axis >= 0; --axis) {
    const Array taps = minimum((expand_dims(arange(maxima.shape()[axis + 2], near), 1) * w.stride[axis]) +
                                   (arange(w.window[axis], near) * w.dilation[axis]),
                               values.shape()[axis + 2]);
    std::vector<PadWidth> overhang(w.rank() - axis);
    overhang[0].after = 1;
    const Array seen = take(pad(values, overhang, {.value = -INFINITY}), taps, axis + 2);
    const Array best = expand_dims(argmax(seen, axis + 3), axis + 3);
    values = max(seen, {.axes = {axis + 3}});
    places =
        squeeze(take_along_axis(take(pad(places, overhang, {.value = -1}), taps, axis + 2), best, axis + 3),
                axis + 3);
  }
  return {maxima, places};
}

/// The indices count through the whole result, as PyTorch's exporter and ONNX Runtime take them.
Array unpooled(const Call& x) {
  const Windows w(x);
  Shape shape = x[0].shape();
  for (int axis = 0; axis < w.rank(); ++axis)
    shape[axis + 2] =
        ((shape[axis + 2] - 1) * w.stride[axis]) + w.window[axis] - w.before[axis] - w.after[axis];
  require(!x.has_input(2) || Shape(x.integers(2)) == shape,
          "its output_shape is not {}, and runtimes differ on what that means", shape);
  check_shape(shape);
  return reshape(put_along_axis(zeros({shape.size()}, {x[0].dtype(), x.device()}), reshape(x[1], {-1}),
                                reshape(x[0], {-1}), 0),
                 shape);
}

/// Implements Col2Im, which adds each element of each window to its pixel.
Array folded(const Call& x) {
  require(x[0].rank() == 3, "needs an input (N, C·window, windows), but got {}", x[0].shape());
  const Shape window(x.integers(2));
  check_shape(window);
  const Shape image(x.integers(1));
  check_shape(image);
  require(window.size() > 0, "its window {} is empty", window);
  const Shape shape = joined({x[0].shape()[0], x[0].shape()[1] / window.size()}, image);
  const Windows w(x, shape, window);
  const IntegerOptions near{.device = x.device()};
  Array places = zeros({}, {DType::int64, x.device()});
  Array is_inside = places == 0;
  for (int axis = 0; axis < w.rank(); ++axis) {
    const int64_t count =
        ((image[axis] + w.before[axis] + w.after[axis] - w.reach(axis)) / w.stride[axis]) + 1;
    const auto line = [&](int64_t size, int at) {
      return reshape(arange(size, near), along_axis(size, at, 2 * w.rank()));
    };
    const Array pixel = (line(window[axis], axis) * w.dilation[axis]) +
                        (line(count, w.rank() + axis) * w.stride[axis]) - w.before[axis];
    places = (places * image[axis]) + pixel;
    is_inside = logical_and(is_inside, logical_and(pixel >= 0, pixel < image[axis]));
  }
  // The padding goes to one more pixel.
  const Array sums = add_along_axis(zeros({shape[0], shape[1], image.size() + 1}, {x[0].dtype(), x.device()}),
                                    reshape(where(is_inside, places, image.size()), {1, 1, -1}),
                                    reshape(x[0], {shape[0], shape[1], places.size()}), 2);
  return reshape(slice(sums, 2, {.stop = image.size()}), shape);
}

ReduceOptions over_pixels(const Array& x) {
  require(x.rank() > 2, "needs an input (N, C, ...), but got {}", x.shape());
  ReduceOptions options{Sizes(x.rank() - 2), true};
  std::iota(options.axes.begin(), options.axes.end(), 2);
  return options;
}

Array locally_normalized(const Call& x) {
  const Array values = to_compute_dtype(x[0]);
  const Shape shape = values.shape();
  const int size = x.integer("size");
  require(size > 0 && shape.rank() > 2, "cannot normalise {} over {} channels", shape, size);
  const Array squares =
      reshape(square(values), {shape[0], 1, shape[1], axes_of(shape, 2, shape.rank()).size()});
  const Array means =
      avg_pool2d(pad(squares, {{(size - 1) / 2, size / 2}, {}}), {.window = {size, 1}, .stride = 1});
  const Array sums = x.number("bias", 1) + (x.number("alpha", 1e-4F) * reshape(means, shape));
  return astype(values * power(sums, -x.number("beta", 0.75F)), x[0].dtype());
}

}  // namespace

Array convolve(const NodeView& node, const Array& images, const Array& weight) {
  Windows w = windows_of_weight(node, images, weight);
  w.pad_for(node, images.shape());
  const bool is_even = w.before == w.after;
  const Array x = is_even ? images : w.padded(images, 0);
  const Sizes padding = is_even ? w.before : Sizes(w.rank());
  const int groups = node.integer("group", 1);
  if (w.rank() == 1) return conv1d(x, weight, {w.stride[0], padding[0], w.dilation[0], groups});
  if (w.rank() == 2) return conv2d(x, weight, {two(w.stride), two(padding), two(w.dilation), groups});
  return conv3d(x, weight, {three(w.stride), three(padding), three(w.dilation), groups});
}

void add_windows(Operators& table) {
  table["Conv"] = {.run = single([](const Call& x) { return with_bias(convolve(x, x[0], x[1]), x); }),
                   .inputs = 2,
                   .check = auto_pad_of};
  table["ConvTranspose"] = {.run = single(convolved_back), .inputs = 2, .check = auto_pad_of};
  table["MaxPool"] = {.run = max_pooled, .outputs = 2, .check = auto_pad_of};
  table["MaxUnpool"] = {.run = single(unpooled), .inputs = 2, .reads = slots(2), .creates = true};
  table["Col2Im"] = {.run = single(folded), .inputs = 3, .reads = slots(1, 2), .creates = true};
  table["AveragePool"] = {.run = single([](const Call& x) { return pooled(x, true); }),
                          .check = check_average};
  table["GlobalMaxPool"] = {single([](const Call& x) { return max(x[0], over_pixels(x[0])); })};
  table["GlobalAveragePool"] = {single([](const Call& x) {
    return x[0].rank() == 4 ? global_avg_pool2d(x[0]) : mean(x[0], over_pixels(x[0]));
  })};
  table["LpPool"] = {.run = single(norm_pooled), .check = auto_pad_of};
  table["GlobalLpPool"] = {single([](const Call& x) {
    return p_norms(x, [](const Array& powers) { return sum(powers, over_pixels(powers)); });
  })};
  table["LRN"] = {single(locally_normalized)};
}

}  // namespace sluice::detail::onnx
