// Imports MXNet's convolutions and matmuls.
#include <algorithm>
#include <array>

#include "io/model/precision.h"
#include "io/mxnet/operators/windows.h"

namespace sluice::detail::mxnet {
namespace {

using std::int64_t;

/// Limits a layer's output width, which the shapes of its weights limit further.
constexpr int64_t kMostWidth = kMostElements - 1;

std::vector<Slot> weight_and_bias(bool biased) {
  std::vector<Slot> slots{{"data"}, {"weight", Slot::Role::weight}};
  if (biased) slots.push_back({"bias", Slot::Role::bias, nn::init::constant(0)});
  return slots;
}

Array with_bias(const Array& y, const Array& bias) {
  return bias.defined() ? y + reshape(bias, along_axis(bias.size(), 1, y.rank())) : y;
}

struct Convolution {
  explicit Convolution(const Node& node)
      : kernel(kernel_of(node)),
        stride(node.sizes("stride", kernel.rank(), 1)),
        dilation(node.sizes("dilate", kernel.rank(), 1)),
        padding(node.sizes("pad", kernel.rank(), 0)),
        filters(node.count("num_filter", {}, kMostWidth)),
        groups(node.count("num_group", 1)),
        order(node) {
    node.expect(filters % groups == 0, "num_filter", "a multiple of num_group");
  }

  [[nodiscard]] int64_t channels(const Shape& x) const {
    require(x.rank() == kernel.rank() + 2, "a kernel of {} needs an input of {} axes, but got {}", kernel,
            kernel.rank() + 2, x);
    require(order.channels(x) % groups == 0, "the channels of {} do not divide into {} groups", x, groups);
    return order.channels(x);
  }

  [[nodiscard]] Array forward(const Array& x, const Array& weight) const {
    return for_axes(kernel.rank(), conv1d, conv2d, conv3d, [&](auto size, auto convolve) {
      return convolve(x, weight, {size(stride), size(padding), size(dilation), groups}, Where::current());
    });
  }

  [[nodiscard]] Array transposed(const Array& x, const Array& weight, const Shape& cut,
                                 const Shape& added) const {
    return for_axes(
        kernel.rank(), conv_transpose1d, conv_transpose2d, conv_transpose3d, [&](auto size, auto convolve) {
          return convolve(x, weight, {size(stride), size(cut), size(added), size(dilation), groups},
                          Where::current());
        });
  }

  Shape kernel;
  Shape stride;
  Shape dilation;
  Shape padding;
  int filters;
  int groups;
  ChannelOrder order;
};

Operator convolution(const Node& node) {
  const Convolution conv(node);
  return {.inputs = weight_and_bias(!node.flag("no_bias", false)),
          .run =
              [conv](const LayerCall& call) {
                const Array y = conv.forward(conv.order.in(call.inputs[0]), conv.order.in(call.inputs[1]));
                return std::vector{conv.order.out(with_bias(y, call.input(2)))};
              },
          .weight_shapes =
              [conv](const Shape& x) {
                return std::vector<Shape>{
                    conv.order.shape(conv.filters, conv.channels(x) / conv.groups, conv.kernel),
                    {conv.filters}};
              }};
}

/// Samples `x` bilinearly where each tap of each window lies once it is moved by its offset, and scales it by
/// the mask. Returns (N, C·taps, H, W). Without a mask it is the first version, in which a sample is 0 before
/// the first pixel, and does not fade after the last one.
Array deformed_windows(const Convolution& conv, int64_t groups, const Array& x, const Array& offsets,
                       const Array& mask) {
  const Shape from = x.shape();
  Shape windows;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t spare =
        from[axis + 2] + (2 * conv.padding[axis]) - (conv.dilation[axis] * (conv.kernel[axis] - 1)) - 1;
    windows.push_back(spare < 0 ? 0 : (spare / conv.stride[axis]) + 1);
  }
  const int64_t taps = conv.kernel.size();
  require(from[1] % groups == 0 && offsets.shape() == joined({from[0], groups * taps * 2}, windows) &&
              (!mask.defined() || mask.shape() == joined({from[0], groups * taps}, windows)),
          "the offsets {} or the mask do not fit {} groups of {} with the kernel {}", offsets.shape(), groups,
          from, conv.kernel);
  const Shape grid = joined(joined({from[0] * groups}, conv.kernel), windows);
  const Array moves = reshape(to_compute_dtype(offsets), {grid[0] * taps, 2, windows.size()});
  // Each axis has two neighbours, which are pairs of a place and a weight.
  const auto neighbours = [&](int axis) {
    const Array move = reshape(take(moves, axis, 1), grid);
    const int64_t size = from[axis + 2];
    Array at = move + astype((positions_along(move, axis + 1) * conv.dilation[axis]) +
                                 (positions_along(move, axis + 3) * conv.stride[axis]) - conv.padding[axis],
                             move.dtype());
    if (!mask.defined()) at = where(logical_and(at >= 0, at < size), minimum(at, size - 1), -2);
    const Array below = floor(at);
    const auto neighbour = [&](const Array& place, const Array& weight) {
      return std::pair(clip(indices_of(place), 0, size - 1),
                       where(logical_and(place >= 0, place < size), weight, 0));
    };
    return std::array{neighbour(below, 1 - (at - below)), neighbour(below + 1, at - below)};
  };
  const Array pixels =
      reshape(transpose(reshape(x, {grid[0], -1, from[2], from[3]}), {0, 2, 3, 1}), {-1, from[1] / groups});
  const auto columns = neighbours(1);
  Array total;
  for (const auto& [row, row_weight] : neighbours(0)) {
    for (const auto& [column, column_weight] : columns) {
      const Array weight =
          row_weight * (mask.defined() ? column_weight * reshape(mask, grid) : column_weight);
      const Array part = take(pixels, (((positions_along(row, 0) * from[2]) + row) * from[3]) + column) *
                         expand_dims(weight, -1);
      total = total.defined() ? total + part : part;
    }
  }
  return astype(reshape(transpose(total, {0, 5, 1, 2, 3, 4}), joined({from[0], from[1] * taps}, windows)),
                x.dtype());
}

Operator deformable_convolution(const Node& node, bool has_mask) {
  const Convolution conv(node);
  node.expect(conv.kernel.rank() == 2, "kernel", "two sizes");
  node.expect(node.text("layout").value_or("NCHW") == "NCHW", "layout", "NCHW");
  Operator made = convolution(node);
  const int weight = has_mask ? 3 : 2;
  made.inputs.insert(made.inputs.begin() + 1, weight - 1, {"offset"});
  made.run = [=, groups = node.count("num_deformable_group", 1)](const LayerCall& call) {
    const Array windows =
        deformed_windows(conv, groups, call.inputs[0], call.inputs[1], has_mask ? call.inputs[2] : Array());
    const Array y =
        conv2d(windows, reshape(call.inputs[weight], {conv.filters, -1, 1, 1}), {.groups = conv.groups});
    return std::vector{with_bias(y, call.input(weight + 1))};
  };
  return made;
}

Array deconvolve(const Convolution& conv, const Array& x, const Array& weight, Shape added,
                 const Shape& target) {
  Shape cut = conv.padding;
  for (int axis = 0; axis < target.rank(); ++axis) {
    const int64_t spare = (conv.stride[axis] * (x.shape()[axis + 2] - 1)) +
                          (conv.dilation[axis] * (conv.kernel[axis] - 1)) + 1 - target[axis];
    require(spare >= 0, "the input {} is too small for the target_shape {}", x.shape(), target);
    cut[axis] = (spare + 1) / 2;
    added[axis] = spare % 2;
  }
  return conv.transposed(x, weight, cut, added);
}

Operator deconvolution(const Node& node) {
  const Convolution conv(node);
  const Shape added = node.sizes("adj", conv.kernel.rank(), 0);
  // Old files write the default explicitly, as two zeros.
  const bool has_target =
      std::ranges::any_of(node.integers("target_shape"), [](int size) { return size != 0; });
  const Shape target = has_target ? node.sizes("target_shape", conv.kernel.rank(), 0) : Shape();
  return {
      .inputs = weight_and_bias(!node.flag("no_bias", true)),
      .run =
          [=](const LayerCall& call) {
            const Array y =
                deconvolve(conv, conv.order.in(call.inputs[0]), conv.order.in(call.inputs[1]), added, target);
            return std::vector{conv.order.out(with_bias(y, call.input(2)))};
          },
      .weight_shapes =
          [conv](const Shape& x) {
            return std::vector<Shape>{
                conv.order.shape(conv.channels(x), conv.filters / conv.groups, conv.kernel), {conv.filters}};
          }};
}

Operator fully_connected(const Node& node) {
  const int64_t width = node.count("num_hidden", {}, kMostWidth);
  const bool flattens = node.flag("flatten", true);
  return {.inputs = weight_and_bias(!node.flag("no_bias", false)),
          .run =
              [=](const LayerCall& call) {
                const Array& x = call.inputs[0];
                return std::vector{
                    linear(flattens && x.rank() != 2 ? flatten(x) : x, call.inputs[1], call.input(2))};
              },
          .weight_shapes =
              [=](const Shape& x) {
                require(x.rank() > 0, "its input is a scalar");
                return std::vector<Shape>{{width, flattens ? axes_of(x, 1, x.rank()).size() : x[-1]},
                                          {width}};
              }};
}

/// Holds an operand of `dot` reshaped to a matrix, and the axes that it contributes to the result.
struct Factor {
  /// The first or last axis of `x` is contracted. `wants_first` says where that axis goes in the matrix.
  Factor(const Array& x, bool sums_first, bool wants_first) {
    const Shape& shape = x.shape();
    const int64_t summed = shape[sums_first ? 0 : -1];
    kept = sums_first ? axes_of(shape, 1, x.rank()) : axes_of(shape, 0, x.rank() - 1);
    matrix = reshape(x, sums_first ? Shape{summed, kept.size()} : Shape{kept.size(), summed});
    if (sums_first != wants_first) matrix = transpose(matrix);
  }

  Array matrix;
  Shape kept;
};

Operator dot(const Node& node) {
  const bool transpose_a = node.flag("transpose_a", false);
  const bool transpose_b = node.flag("transpose_b", false);
  return binary([=](const Array& a, const Array& b) {
    const Factor left(a, transpose_a, false);
    const Factor right(b, !transpose_b, true);
    return reshape(matmul(left.matrix, right.matrix), joined(left.kept, right.kept));
  });
}

Operator batch_dot(const Node& node) {
  const bool transpose_a = node.flag("transpose_a", false);
  const bool transpose_b = node.flag("transpose_b", false);
  return binary([=](const Array& a, const Array& b) {
    require(a.rank() >= 3 && a.rank() == b.rank(), "needs two batches of matrices, but got {} and {}",
            a.shape(), b.shape());
    return matmul(transpose_a ? swapaxes(a, -1, -2) : a, transpose_b ? swapaxes(b, -1, -2) : b);
  });
}

const Registration kProducts{
    {{"Convolution", "Convolution_v1"}, convolution},
    {{"_contrib_DeformableConvolution"},
     [](const Node& node) { return deformable_convolution(node, false); }},
    {{"_contrib_ModulatedDeformableConvolution"},
     [](const Node& node) { return deformable_convolution(node, true); }},
    {{"Deconvolution"}, deconvolution},
    {{"FullyConnected"}, fully_connected},
    {{"dot"}, dot},
    {{"batch_dot"}, batch_dot},
};

}  // namespace
}  // namespace sluice::detail::mxnet
