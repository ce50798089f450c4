#include "ops/convolution/convolution.h"

#include <sluice/ops/arrangement.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/reduction.h>

#include <array>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/movement/regions.h"
#include "ops/pooling/per_axis.h"

namespace sluice::detail {

std::string_view Convolution::name() const {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"conv2d", "conv2d_backward_data", "conv2d_backward_weight"});
  return kNames.at(static_cast<std::size_t>(pass));
}

void Convolution::describe(Attributes& attributes) const {
  attributes.add("stride_height", options.stride.height);
  attributes.add("stride_width", options.stride.width);
  attributes.add("padding_height", options.padding.height);
  attributes.add("padding_width", options.padding.width);
  if (options.dilation != 1) {
    attributes.add("dilation_height", options.dilation.height);
    attributes.add("dilation_width", options.dilation.width);
  }
  if (options.groups != 1) attributes.add("groups", options.groups);
  epilogue.describe(attributes);
}

OpPtr Convolution::with_epilogue(const Epilogue& wanted) const {
  const bool takes =
      pass == ConvPass::forward || (pass == ConvPass::backward_data && !wanted.bias && !wanted.relu);
  return takes ? copy_with(*this, wanted) : nullptr;
}

double Convolution::flops(std::span<const TensorType> /*inputs*/) const {
  return 2 * static_cast<double>(shapes.y.size()) * static_cast<double>(shapes.weight.size()) /
         static_cast<double>(shapes.weight[0]);
}

std::vector<TensorType> Convolution::infer(std::span<const TensorType> inputs) const {
  require_floats(inputs);
  if (pass == ConvPass::forward) return {inputs[0].with(shapes.y)};
  if (pass == ConvPass::backward_data) return {inputs[0].with(shapes.x)};
  return {inputs[0].with(shapes.weight).with(float32_result ? DType::float32 : inputs[0].dtype)};
}

Saved Convolution::saves(Slots wanted) const {
  return {.inputs = (contains(wanted, 0) ? slots(1) : 0) | (contains(wanted, 1) ? slots(0) : 0)};
}

std::vector<Array> Convolution::gradient(const Backward& backward) const {
  using enum ConvPass;
  const Array& g = backward.gradient();
  const Array& first = backward.inputs[0];
  const Array& second = backward.inputs[1];
  const auto run = [&](ConvPass other, const Array& a, const Array& b) {
    return apply(Convolution(other, shapes, options), {a, b});
  };
  // The weight gradient comes first, so that the input gradient is still cached for the previous layer.
  std::vector<Array> gradients(2);
  if (backward.wants(1)) {
    gradients[1] = pass == backward_data ? run(backward_weight, g, first)
                                         : run(pass == forward ? backward_weight : forward, first, g);
  }
  if (backward.wants(0)) {
    gradients[0] = pass == backward_weight ? run(backward_data, second, g)
                                           : run(pass == forward ? backward_data : forward, g, second);
  }
  return gradients;
}

}  // namespace sluice::detail

namespace sluice {
namespace {

// All public convolutions lower to the 2-D operator. A 1-D input becomes an image one pixel high. For a 3-D
// input, the depth is folded into the batch and the window's depth is folded into the channels.

using detail::ConvPass;
using detail::require;
using std::int64_t;

/// Holds the options for a convolution of any rank, with one value for each spatial axis.
struct Geometry {
  Shape stride;
  Shape padding;
  Shape dilation;
  int groups;
  Shape output_padding{};

  [[nodiscard]] int64_t reach(const Shape& weight, int axis) const {
    return (dilation[axis] * (weight[axis + 2] - 1)) + 1;
  }

  /// Returns the options of the last two axes.
  [[nodiscard]] Conv2dOptions planar() const {
    const auto pair = [](const Shape& sizes, int otherwise) {
      return Size2(sizes.rank() > 1 ? static_cast<int>(sizes[-2]) : otherwise, static_cast<int>(sizes[-1]));
    };
    return {pair(stride, 1), pair(padding, 0), pair(dilation, 1), groups};
  }
};

void check_call(const Shape& x, const Shape& weight, const Geometry& geometry, bool transposed) {
  const int axes = geometry.stride.rank();
  constexpr std::array kAxes = {"L", "H, W", "D, H, W"};
  require(x.rank() == axes + 2 && weight.rank() == axes + 2,
          "needs an input (N, C, {0}) and a weight ({1}, {0}), but got {2} and {3}", kAxes.at(axes - 1),
          transposed ? "C, filters" : "filters, C", x, weight);
  require(geometry.groups > 0 && weight[0] % geometry.groups == 0,
          "the weight {} does not divide into {} groups", weight, geometry.groups);
  const int64_t channels = transposed ? weight[0] : weight[1] * geometry.groups;
  require(x[1] == channels, "the weight {} takes {} channels, but the input {} has {}", weight, channels, x,
          x[1]);
  for (int axis = 0; axis < axes; ++axis) {
    require(geometry.stride[axis] > 0, "the stride {} must be positive", geometry.stride);
    require(geometry.dilation[axis] > 0, "the dilation {} must be positive", geometry.dilation);
    require(geometry.padding[axis] >= 0, "the padding {} is negative", geometry.padding);
    require(weight[axis + 2] > 0, "the weight {} has an empty window", weight);
  }
}

Shape convolved_shape(const Shape& x, const Shape& weight, const Geometry& geometry) {
  Shape y{x[0], weight[0]};
  for (int axis = 0; axis < geometry.stride.rank(); ++axis) {
    const int64_t spare = x[axis + 2] + (2 * geometry.padding[axis]) - geometry.reach(weight, axis);
    require(spare >= 0, "the window of the weight {} is larger than the input {} with padding {}", weight, x,
            geometry.padding);
    y.push_back((spare / geometry.stride[axis]) + 1);
  }
  return y;
}

Shape transposed_shape(const Shape& x, const Shape& weight, const Geometry& geometry) {
  Shape y{x[0], weight[1] * geometry.groups};
  for (int axis = 0; axis < geometry.stride.rank(); ++axis) {
    const int64_t extra = geometry.output_padding[axis];
    require(extra >= 0 && extra < geometry.stride[axis],
            "the output padding {} must be from 0 to less than the stride {}", geometry.output_padding,
            geometry.stride);
    y.push_back(((x[axis + 2] - 1) * geometry.stride[axis]) - (2 * geometry.padding[axis]) +
                geometry.reach(weight, axis) + extra);
    require(x[axis + 2] > 0 && y[-1] > 0,
            "the input {} and the weight {} leave nothing inside the padding {}", x, weight,
            geometry.padding);
  }
  return y;
}

Array planar(const Array& x, const Array& weight, const Shape& y, const Geometry& geometry, bool transposed) {
  const detail::ConvShapes shapes{transposed ? y : x.shape(), weight.shape(), transposed ? x.shape() : y};
  return detail::apply(detail::Convolution(transposed ? ConvPass::backward_data : ConvPass::forward, shapes,
                                           geometry.planar()),
                       {x, weight});
}

Array linear_form(const Array& x, const Array& weight, const Shape& y, const Geometry& geometry,
                  bool transposed) {
  return squeeze(
      planar(expand_dims(x, 2), expand_dims(weight, 2), {y[0], y[1], 1, y[2]}, geometry, transposed), 2);
}

/// Returns the planes of a padded volume (N, D, C, H, W) that one depth tap of the window reads.
detail::Region planes_of(const Shape& volume, int64_t tap, int64_t count, const Geometry& geometry) {
  return detail::Region(volume).cut(1, tap * geometry.dilation[0], count, geometry.stride[0]);
}

Array merged_depth(const Array& weight) {
  const Shape& shape = weight.shape();
  return reshape(weight, {shape[0], -1, shape[3], shape[4]});
}

Array volume_form(const Array& x, const Array& weight, const Shape& y, const Geometry& geometry) {
  const Shape& in = x.shape();
  const Array padded = pad(swapaxes(x, 1, 2), {{geometry.padding[0], geometry.padding[0]}, {}, {}, {}});
  std::vector<Array> taps;
  for (int64_t tap = 0; tap < weight.shape()[2]; ++tap)
    taps.push_back(detail::extract("slice", padded, {planes_of(padded.shape(), tap, y[2], geometry)})[0]);
  const Array images = reshape(stack(taps, 3), {y[0] * y[2], -1, in[3], in[4]});
  const Array planes = planar(images, merged_depth(weight), {y[0] * y[2], y[1], y[3], y[4]}, geometry, false);
  return swapaxes(reshape(planes, {y[0], y[2], y[1], y[3], y[4]}), 1, 2);
}

Array transposed_volume_form(const Array& x, const Array& weight, const Shape& y, const Geometry& geometry) {
  const Shape& in = x.shape();
  const int64_t window = weight.shape()[2];
  const Array images = reshape(swapaxes(x, 1, 2), {-1, in[1], in[3], in[4]});
  const Array planes =
      planar(images, merged_depth(weight), {in[0] * in[2], y[1] * window, y[3], y[4]}, geometry, true);
  const std::vector<Array> taps = unstack(reshape(planes, {in[0], in[2], y[1], window, y[3], y[4]}), 3);
  const Shape padded{y[0], y[2] + (2 * geometry.padding[0]), y[1], y[3], y[4]};
  Array total;
  for (int64_t tap = 0; tap < window; ++tap) {
    const Array spread =
        detail::assemble("assemble", padded, {planes_of(padded, tap, in[2], geometry)}, {&taps[tap], 1});
    total = tap == 0 ? spread : total + spread;
  }
  return swapaxes(slice(total, 1, {geometry.padding[0], geometry.padding[0] + y[2]}), 1, 2);
}

Array convolve(std::string_view name, const Array& x, const Array& weight, const Geometry& geometry,
               Where where) {
  return detail::composed(name, {x, weight}, where, [&] {
    const bool transposed = geometry.output_padding.rank() > 0;
    check_call(x.shape(), weight.shape(), geometry, transposed);
    detail::require_floats({x, weight});
    const Shape y = (transposed ? transposed_shape : convolved_shape)(x.shape(), weight.shape(), geometry);
    // An empty sum is zero, and unlike `zeros` it keeps both operands on the autograd tape.
    if (x.size() == 0 || weight.size() == 0)
      return broadcast_to(sum(reshape(x, {x.size(), 1}) * reshape(weight, {weight.size()})), y);
    return detail::composite(
        transposed ? "conv_transpose" : "conv", {x, weight},
        {{"stride", geometry.stride},
         {"padding", geometry.padding},
         {"dilation", geometry.dilation},
         {"groups", geometry.groups},
         {"output_padding", geometry.output_padding}},
        [&] {
          return x.rank() < 5 ? (x.rank() == 3 ? linear_form : planar)(x, weight, y, geometry, transposed)
                              : (transposed ? transposed_volume_form : volume_form)(x, weight, y, geometry);
        });
  });
}

template <typename Options>
Geometry geometry_of(const Options& options) {
  Geometry geometry{detail::per_axis(options.stride), detail::per_axis(options.padding),
                    detail::per_axis(options.dilation), options.groups};
  if constexpr (requires { options.output_padding; })
    geometry.output_padding = detail::per_axis(options.output_padding);
  return geometry;
}

}  // namespace

Array conv1d(const Array& x, const Array& weight, const Conv1dOptions& options, Where where) {
  return convolve("conv1d", x, weight, geometry_of(options), where);
}

Array conv2d(const Array& x, const Array& weight, const Conv2dOptions& options, Where where) {
  return convolve("conv2d", x, weight, geometry_of(options), where);
}

Array conv3d(const Array& x, const Array& weight, const Conv3dOptions& options, Where where) {
  return convolve("conv3d", x, weight, geometry_of(options), where);
}

Array conv_transpose1d(const Array& x, const Array& weight, const ConvTranspose1dOptions& options,
                       Where where) {
  return convolve("conv_transpose1d", x, weight, geometry_of(options), where);
}

Array conv_transpose2d(const Array& x, const Array& weight, const ConvTranspose2dOptions& options,
                       Where where) {
  return convolve("conv_transpose2d", x, weight, geometry_of(options), where);
}

Array conv_transpose3d(const Array& x, const Array& weight, const ConvTranspose3dOptions& options,
                       Where where) {
  return convolve("conv_transpose3d", x, weight, geometry_of(options), where);
}

}  // namespace sluice
