// Imports DFT and STFT, as matmuls in float64. The last axis holds a real part, or that and an imaginary one.
#include <algorithm>
#include <numbers>

#include "io/onnx/read/operators.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

/// Transforms the axis before the last, which is cut or filled with zeros to fit `length`. A one-sided
/// inverse reads half a spectrum, and gives real numbers.
Array transformed(const Array& x, int64_t length, bool is_inverse, bool is_one_sided) {
  constexpr int64_t kLongest = 4096;
  require(length > 0 && length <= kLongest, "its length is {}, and Sluice takes 1 to {}", length, kLongest);
  require(x.shape()[-1] == 1 || x.shape()[-1] == 2,
          "the last axis of {} holds neither real nor complex numbers", x.shape());
  const bool reads_half = is_one_sided && is_inverse;
  const int64_t half = (length / 2) + 1;
  const int64_t used = std::min(x.shape()[-2], reads_half ? half : length);
  const int64_t bins = is_one_sided && !is_inverse ? half : length;
  const auto count_to = [&](int64_t end) {
    return astype(arange(end, {.device = x.device()}), DType::float64);
  };
  const Array rows = expand_dims(count_to(used), 1);
  const Array angles = remainder(rows * count_to(bins), length) *
                       ((is_inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length));
  Array values = astype(slice(x, -2, {.stop = used}), DType::float64);
  if (reads_half) values = where(remainder(rows * 2, length) == 0, values, values * 2);
  const Array first = take(values, 0, -1);
  const Array cosines = cos(angles);
  const Array sines = sin(angles);
  Array real = matmul(first, cosines);
  Array imaginary = matmul(first, sines);
  if (x.shape()[-1] == 2) {
    real = real - matmul(take(values, 1, -1), sines);
    imaginary = imaginary + matmul(take(values, 1, -1), cosines);
  }
  const Array y = reads_half ? expand_dims(real, -1) : stack({real, imaginary}, -1);
  return astype(is_inverse ? y / length : y, x.dtype());
}

Array of_signal(const Call& x) {
  const int given =
      x.has_input(2) ? narrowed(x.integer_input(2)) : x.integer("axis", x.opset() < 20 ? 1 : -2);
  const int axis = checked_axis(x[0].shape(), given);
  require(axis < x[0].rank() - 1, "cannot transform the last axis of {}", x[0].shape());
  const bool is_inverse = x.flag("inverse");
  const bool is_one_sided = x.flag("onesided");
  const int64_t size = x[0].shape()[axis];
  const int64_t natural = is_inverse && is_one_sided ? 2 * (size - 1) : size;
  const Array y = transformed(swapaxes(x[0], axis, -2), x.has_input(1) ? x.integer_input(1) : natural,
                              is_inverse, is_one_sided);
  return swapaxes(y, axis, -2);
}

Array of_frames(const Call& x) {
  const Array signal = x[0].rank() == 2 ? expand_dims(x[0], 2) : x[0];
  require(signal.rank() == 3, "needs a signal (batch, samples) or (batch, samples, 1 or 2), but got {}",
          x[0].shape());
  require(x.has_input(2) || x.has_input(3), "needs a window or a frame length");
  const int64_t step = x.integer_input(1);
  const int64_t length = x.has_input(3) ? x.integer_input(3) : x[2].size();
  const int64_t samples = x[0].shape()[1];
  require(step > 0 && length > 0 && length <= samples, "{} samples have no frames of {}, {} apart", samples,
          length, step);
  const IntegerOptions near{.device = x[0].device()};
  Array frames =
      take(signal,
           (expand_dims(arange(((samples - length) / step) + 1, near), 1) * step) + arange(length, near), 1);
  if (x.has_input(2)) frames = frames * reshape(x[2], {length, 1});
  return transformed(frames, length, false, x.flag("onesided", true));
}

}  // namespace

void add_fourier(Operators& table) {
  table["DFT"] = {.run = single(of_signal), .reads = slots(1, 2), .creates = true};
  table["STFT"] = {.run = single(of_frames), .inputs = 2, .reads = slots(1, 3), .creates = true};
}

}  // namespace sluice::detail::onnx
