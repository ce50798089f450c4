// These convolve x (N, C, ...) over its last one, two or three axes. As usual, they are cross-correlations.
#pragma once

#include <sluice/array.h>
#include <sluice/ops/sizes.h>

namespace sluice {

template <typename Size>
struct ConvOptions {
  Size stride = 1;
  /// This many zeros are added on each side.
  Size padding = 0;
  /// The dilation is the spacing between the window's elements.
  Size dilation = 1;
  /// The channels and filters are split into this many groups. Each filter sees only its group's channels.
  int groups = 1;
};
using Conv1dOptions = ConvOptions<int>;
using Conv2dOptions = ConvOptions<Size2>;
using Conv3dOptions = ConvOptions<Size3>;

/// These convolve x with a weight (filters, C / groups, window...), and return (N, filters, ...).
Array conv1d(const Array& x, const Array& weight, const Conv1dOptions& options = {},
             Where where = Where::current());
Array conv2d(const Array& x, const Array& weight, const Conv2dOptions& options = {},
             Where where = Where::current());
Array conv3d(const Array& x, const Array& weight, const Conv3dOptions& options = {},
             Where where = Where::current());

/// These are the options of the convolution whose gradient the transposed convolution computes.
template <typename Size>
struct ConvTransposeOptions {
  Size stride = 1;
  Size padding = 0;
  /// Extends the result's end, as several input sizes convolve to one size. It must be less than the stride.
  Size output_padding = 0;
  Size dilation = 1;
  int groups = 1;
};
using ConvTranspose1dOptions = ConvTransposeOptions<int>;
using ConvTranspose2dOptions = ConvTransposeOptions<Size2>;
using ConvTranspose3dOptions = ConvTransposeOptions<Size3>;

/// These compute the transposed convolution, with a weight (C, filters / groups, window...). An axis of size
/// n becomes (n − 1)·stride − 2·padding + dilation·(window − 1) + 1 + output_padding.
Array conv_transpose1d(const Array& x, const Array& weight, const ConvTranspose1dOptions& options = {},
                       Where where = Where::current());
Array conv_transpose2d(const Array& x, const Array& weight, const ConvTranspose2dOptions& options = {},
                       Where where = Where::current());
Array conv_transpose3d(const Array& x, const Array& weight, const ConvTranspose3dOptions& options = {},
                       Where where = Where::current());

}  // namespace sluice
