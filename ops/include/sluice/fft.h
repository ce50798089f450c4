// Discrete Fourier transforms, with the names and conventions of `numpy.fft`.
//
// A complex array has one more axis, of size 2, for the real and the imaginary part. That last axis is never
// counted, so axis −1 of a complex array (B, N, 2) is the one of size N. Results are float64 if the operand
// is, and otherwise float32. Any length up to 2^27 takes O(n log n) time. Gradients can be differentiated
// again.
#pragma once

#include <sluice/array.h>
#include <sluice/ops/arrangement.h>
#include <sluice/ops/creation.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace sluice::fft {

/// Says which direction is divided by the length n.
enum class Norm : std::uint8_t {
  /// The inverse transform is.
  backward,
  /// Both are divided by √n, so that they keep the Euclidean norm.
  ortho,
  /// The forward transform is.
  forward,
};

/// Holds the options of a transform along one axis.
struct FftOptions {
  /// Gives the signal's length. The input is cut or padded with zeros to fit.
  std::optional<std::int64_t> n{};
  int axis = -1;
  Norm norm = Norm::backward;
};

/// Returns the spectrum of a complex signal. For a real one, use `rfft` or `to_complex`.
Array fft(const Array& x, const FftOptions& options = {}, Where where = Where::current());
/// Returns the complex signal that has this spectrum.
Array ifft(const Array& x, const FftOptions& options = {}, Where where = Where::current());
/// Returns the n / 2 + 1 complex terms of a real signal's spectrum that have no negative frequency.
Array rfft(const Array& x, const FftOptions& options = {}, Where where = Where::current());
/// Undoes `rfft`. From m terms it makes 2·(m − 1) real values by default, so an odd length needs `n`.
Array irfft(const Array& x, const FftOptions& options = {}, Where where = Where::current());

/// Holds the options of a transform along several axes.
struct FftnOptions {
  /// Gives the signal's length along each of the axes, as `FftOptions::n` does.
  std::vector<std::int64_t> s{};
  /// By default these are the last two for `fft2` and its kin. For `fftn` and its kin, they are the last that
  /// `s` has lengths for, or else all.
  std::vector<int> axes{};
  Norm norm = Norm::backward;
};

/// Returns the spectrum of complex images (..., H, W, 2).
Array fft2(const Array& x, const FftnOptions& options = {}, Where where = Where::current());
/// Undoes `fft2`.
Array ifft2(const Array& x, const FftnOptions& options = {}, Where where = Where::current());
/// Returns the half spectrum (..., H, W / 2 + 1, 2) of real images (..., H, W).
Array rfft2(const Array& x, const FftnOptions& options = {}, Where where = Where::current());
/// Undoes `rfft2`. An odd width needs `s`.
Array irfft2(const Array& x, const FftnOptions& options = {}, Where where = Where::current());

/// Returns the spectrum of a complex signal along any number of axes.
Array fftn(const Array& x, const FftnOptions& options = {}, Where where = Where::current());
/// Undoes `fftn`.
Array ifftn(const Array& x, const FftnOptions& options = {}, Where where = Where::current());
/// Returns the spectrum of a real signal along any number of axes, of which the last is halved.
Array rfftn(const Array& x, const FftnOptions& options = {}, Where where = Where::current());
/// Undoes `rfftn`. An odd length along the last of the axes needs `s`.
Array irfftn(const Array& x, const FftnOptions& options = {}, Where where = Where::current());

/// Holds the options of `stft` and `istft`, with PyTorch's defaults.
struct StftOptions {
  /// Sets the samples from one frame to the next. The default is n_fft / 4.
  std::optional<std::int64_t> hop_length{};
  /// Multiplies each frame. One that is shorter than n_fft is padded with zeros on both sides.
  Array window{};
  /// Pads the signal by n_fft / 2 at each end, so that frame t has its middle at sample t · hop_length.
  bool center = true;
  PadMode pad_mode = PadMode::reflect;
  /// Divides the spectra by √n_fft.
  bool normalized = false;
  /// Makes `istft` cut its result to this length, or pad it with zeros. `stft` ignores it.
  std::optional<std::int64_t> length{};
};

/// Returns the short-time Fourier transform (..., n_fft / 2 + 1, frames, 2) of real signals (..., samples).
Array stft(const Array& x, std::int64_t n_fft, const StftOptions& options = {},
           Where where = Where::current());
/// Undoes `stft`, by overlap-add. If no window covers some sample, that is an error when the result is read.
Array istft(const Array& x, std::int64_t n_fft, const StftOptions& options = {},
            Where where = Where::current());
/// Returns the periodic Hann window, sin²(π·i / n), as `torch.hann_window` does. The type must be a float.
Array hann_window(std::int64_t n, const ArrayOptions& options = {}, Where where = Where::current());

/// Returns the frequency of each term of `fft`, for `n` samples that lie `d` apart. The type must be a float.
Array fftfreq(std::int64_t n, double d = 1, const ArrayOptions& options = {}, Where where = Where::current());
/// Returns the frequency of each term of `rfft`.
Array rfftfreq(std::int64_t n, double d = 1, const ArrayOptions& options = {},
               Where where = Where::current());

/// Moves the term of frequency 0 to the middle of these axes, or of all. The array counts as complex if it
/// has two or more axes and the last has size 2; to shift a real array of such a shape, use `roll`.
Array fftshift(const Array& x, const std::vector<int>& axes = {}, Where where = Where::current());
/// Undoes `fftshift`.
Array ifftshift(const Array& x, const std::vector<int>& axes = {}, Where where = Where::current());

/// Returns the complex array that has these parts, which broadcast. The imaginary one is 0 by default.
Array to_complex(const Array& real, const Array& imaginary = {}, Where where = Where::current());
/// Returns the element-wise product of two complex arrays, which broadcast. `*` would multiply part by part.
Array multiply(const Array& a, const Array& b, Where where = Where::current());
/// Returns the complex conjugate.
Array conj(const Array& x, Where where = Where::current());

}  // namespace sluice::fft
