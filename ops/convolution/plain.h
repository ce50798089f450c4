// On a GPU, this convolution handles float64, and is the reference that cuDNN is checked against.
#pragma once

#include "ops/convolution/convolution.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {

/// Holds the sizes and strides of a convolution's arrays, and the geometry of its windows.
struct ConvGeometry {
  struct Place {
    std::int64_t item;
    std::int64_t channel;
    std::int64_t row;
    std::int64_t column;
  };
  struct Array4 {
    Place sizes;
    Place strides;

    [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t element_at(const Place& place) const {
      return (place.item * strides.item) + (place.channel * strides.channel) + (place.row * strides.row) +
             (place.column * strides.column);
    }
    [[nodiscard]] SLUICE_HOST_DEVICE Place place_of(std::int64_t element) const {
      return {element / strides.item, element / strides.channel % sizes.channel,
              element / strides.row % sizes.row, element / strides.column % sizes.column};
    }
  };
  struct Axis {
    std::int64_t stride;
    std::int64_t padding;
    std::int64_t dilation;

    /// Maps a position in y through a tap to x, or the reverse. The result is negative if it is out of range.
    [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t tied(std::int64_t position, std::int64_t tap, bool to_x,
                                                       std::int64_t size) const {
      const std::int64_t shift = (tap * dilation) - padding;
      if (to_x) return (position * stride) + shift < size ? (position * stride) + shift : -1;
      const std::int64_t other = (position - shift) / stride;
      return (position - shift) % stride == 0 && other < size ? other : -1;
    }
  };

  ConvPass pass;
  Array4 x;
  Array4 weight;
  Array4 y;
  Axis rows;
  Axis columns;
  /// This is the number of filters in one group.
  std::int64_t filters;
};

/// Returns the geometry of `op` when all three arrays have `layout`, which is row-major or channels-last.
inline ConvGeometry conv_geometry(const Convolution& op, Layout layout) {
  const auto array = [layout](const Shape& shape) -> ConvGeometry::Array4 {
    const std::int64_t pixel = layout == Layout::channels_last ? shape[1] : 1;
    const std::int64_t plane = shape[2] * shape[3];
    return {{shape[0], shape[1], shape[2], shape[3]},
            {shape[1] * plane, layout == Layout::channels_last ? 1 : plane, shape[3] * pixel, pixel}};
  };
  const auto [stride, padding, dilation, groups] = op.options;
  return {op.pass,
          array(op.shapes.x),
          array(op.shapes.weight),
          array(op.shapes.y),
          {stride.height, padding.height, dilation.height},
          {stride.width, padding.width, dilation.width},
          op.shapes.weight[0] / groups};
}

/// Computes one element of the pass's result, accumulating in double precision.
template <typename T>
struct ConvolveElement : ConvGeometry {
  /// If set, the sum is added to the existing contents of the result.
  bool accumulates;
  const T* first;
  const T* second;
  T* result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    const double total = pass == ConvPass::backward_weight ? of_weight(weight.place_of(element))
                                                           : of_images(element, pass == ConvPass::forward);
    result[element] = convert<T>(accumulates ? total + convert<double>(result[element]) : total);
  }

 private:
  /// Returns the dot product of `count` elements of the two operands, given an offset and a stride for each.
  [[nodiscard]] SLUICE_HOST_DEVICE double dot(std::int64_t count, std::int64_t a, std::int64_t a_step,
                                              std::int64_t b, std::int64_t b_step) const {
    double total = 0;
    for (std::int64_t i = 0; i < count; ++i)
      total += convert<double>(first[a + (i * a_step)]) * convert<double>(second[b + (i * b_step)]);
    return total;
  }

  [[nodiscard]] SLUICE_HOST_DEVICE double of_images(std::int64_t element, bool forward) const {
    const Place own = (forward ? y : x).place_of(element);
    const Array4& source = forward ? x : y;
    const std::int64_t channels = weight.sizes.channel;
    const std::int64_t group = own.channel / (forward ? filters : channels);
    const std::int64_t terms = forward ? channels : filters;
    double total = 0;
    for (std::int64_t i = 0; i < weight.sizes.row; ++i) {
      const std::int64_t row = rows.tied(own.row, i, forward, source.sizes.row);
      for (std::int64_t j = 0; j < weight.sizes.column && row >= 0; ++j) {
        const std::int64_t column = columns.tied(own.column, j, forward, source.sizes.column);
        if (column < 0) continue;
        const Place tap =
            forward ? Place{own.channel, 0, i, j} : Place{group * filters, own.channel % channels, i, j};
        total += dot(terms, source.element_at({own.item, group * terms, row, column}), source.strides.channel,
                     weight.element_at(tap), forward ? weight.strides.channel : weight.strides.item);
      }
    }
    return total;
  }

  [[nodiscard]] SLUICE_HOST_DEVICE double of_weight(const Place& own) const {
    const std::int64_t channel = (own.item / filters * weight.sizes.channel) + own.channel;
    double total = 0;
    for (std::int64_t i = 0; i < y.sizes.row; ++i) {
      const std::int64_t row = rows.tied(i, own.row, true, x.sizes.row);
      for (std::int64_t j = 0; j < y.sizes.column && row >= 0; ++j) {
        const std::int64_t column = columns.tied(j, own.column, true, x.sizes.column);
        if (column < 0) continue;
        total += dot(x.sizes.item, x.element_at({0, channel, row, column}), x.strides.item,
                     y.element_at({0, own.item, i, j}), y.strides.item);
      }
    }
    return total;
  }
};

}  // namespace sluice::detail
