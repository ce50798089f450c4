// Imports DFT and STFT. The last axis holds a real part, or that and an imaginary one.
#include <sluice/fft.h>

#include "io/onnx/read/operators.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

/// Transforms an axis, which is cut or filled with zeros to fit `length`. A one-sided inverse reads half a
/// spectrum, and gives real numbers.
Array transformed(const Array& x, int axis, int64_t length, bool is_inverse, bool is_one_sided) {
  require(x.shape()[-1] == 1 || x.shape()[-1] == 2,
          "the last axis of {} holds neither real nor complex numbers", x.shape());
  const fft::FftOptions options{.n = length, .axis = axis};
  const bool is_real = x.shape()[-1] == 1;
  if (is_real && is_one_sided && !is_inverse) return astype(fft::rfft(squeeze(x, -1), options), x.dtype());
  const Array z = is_real ? fft::to_complex(squeeze(x, -1)) : x;
  if (is_inverse)
    return astype(is_one_sided ? expand_dims(fft::irfft(z, options), -1) : fft::ifft(z, options), x.dtype());
  const Array spectrum = astype(fft::fft(z, options), x.dtype());
  return is_one_sided ? slice(spectrum, axis, {.stop = (length / 2) + 1}) : spectrum;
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
  return transformed(x[0], axis, x.has_input(1) ? x.integer_input(1) : natural, is_inverse, is_one_sided);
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
  Array frames = swapaxes(unfold(signal, 1, length, step), 2, 3);
  if (x.has_input(2)) frames = frames * reshape(x[2], {length, 1});
  return transformed(frames, 2, length, false, x.flag("onesided", true));
}

}  // namespace

void add_fourier(Operators& table) {
  table["DFT"] = {.run = single(of_signal), .reads = slots(1, 2), .creates = true};
  table["STFT"] = {.run = single(of_frames), .inputs = 2, .reads = slots(1, 3), .creates = true};
}

}  // namespace sluice::detail::onnx
