// Implements the short-time Fourier transform and its inverse as compositions.
#include <sluice/fft.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/indexing.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/elementwise/domain.h"
#include "ops/fft/fourier.h"

namespace sluice::fft {
namespace {

using detail::require;

/// Holds the checked options of a transform whose operand is `x`.
struct Framing {
  Framing(const Array& x, std::int64_t n_fft, const StftOptions& options)
      : hop(options.hop_length.value_or(std::max<std::int64_t>(n_fft / 4, 1))),
        margin(options.center ? n_fft / 2 : 0),
        norm(options.normalized ? Norm::ortho : Norm::backward),
        window(options.window) {
    require(n_fft >= 1 && n_fft <= detail::Fourier::kLongest, "n_fft must be from 1 to {}, but is {}",
            detail::Fourier::kLongest, n_fft);
    require(hop >= 1 && hop <= detail::Fourier::kLongest, "hop_length must be from 1 to {}, but is {}",
            detail::Fourier::kLongest, hop);
    if (!window.defined()) window = ones({n_fft}, {.device = x.device()});
    const std::int64_t spare = n_fft - window.size();
    require(window.rank() == 1 && spare >= 0,
            "the window must be a vector of at most n_fft = {} elements, but is {}", n_fft, window.shape());
    window = astype(window, promote_types(promote_types(x.dtype(), window.dtype()), DType::float32));
    if (spare > 0) window = pad(window, {{spare / 2, spare - (spare / 2)}});
  }

  std::int64_t hop;
  /// Counts the samples that are added at each end of the signal.
  std::int64_t margin;
  Norm norm;
  Array window;
};

/// Sums frames (..., count, size) that start `hop` apart.
Array overlap_add(const Array& frames, std::int64_t hop) {
  const std::int64_t count = frames.shape()[-2];
  const std::int64_t size = frames.shape()[-1];
  const IntegerOptions near{.device = frames.device()};
  const Array places = expand_dims(arange(count, near) * hop, 1) + arange(size, near);
  const Shape batch = detail::axes_of(frames.shape(), 0, frames.rank() - 2);
  const std::int64_t length = ((count - 1) * hop) + size;
  const Array sums =
      add_along_axis(zeros({batch.size(), length}, {frames.dtype(), frames.device()}),
                     reshape(places, {1, count * size}), reshape(frames, {batch.size(), count * size}), 1);
  return reshape(sums, detail::joined(batch, {length}));
}

}  // namespace

Array stft(const Array& x, std::int64_t n_fft, const StftOptions& options, Where where) {
  return detail::composed("stft", {x, options.window.defined() ? options.window : x}, where, [&] {
    const auto [hop, margin, norm, window] = Framing(x, n_fft, options);
    require(x.rank() >= 1 && x.shape()[-1] + (2 * margin) >= n_fft,
            "the signals {} are too short for a frame of {} samples", x.shape(), n_fft);
    const Array padded = margin == 0 ? x : pad(x, {{margin, margin}}, {.mode = options.pad_mode});
    return swapaxes(rfft(unfold(padded, -1, n_fft, hop) * window, {.norm = norm}), -3, -2);
  });
}

Array istft(const Array& x, std::int64_t n_fft, const StftOptions& options, Where where) {
  return detail::composed("istft", {x, options.window.defined() ? options.window : x}, where, [&] {
    const auto [hop, margin, norm, window] = Framing(x, n_fft, options);
    require(x.rank() >= 3 && x.shape()[-3] == (n_fft / 2) + 1 && x.shape()[-2] >= 1 && x.shape()[-1] == 2,
            "for n_fft = {} it needs spectra (..., {}, frames, 2), but got {}", n_fft, (n_fft / 2) + 1,
            x.shape());
    require(options.length.value_or(0) >= 0, "the length must not be negative, but is {}",
            options.length.value_or(0));
    const Array sums = overlap_add(irfft(swapaxes(x, -3, -2), {.n = n_fft, .norm = norm}) * window, hop);
    const Array envelope = overlap_add(broadcast_to(square(window), {x.shape()[-2], n_fft}), hop);
    const std::int64_t length = options.length.value_or(envelope.size() - (2 * margin));
    const Slice kept{margin, margin + std::min(length, envelope.size())};
    constexpr detail::Domain kCovered{
        .interval = {1e-11, INFINITY},
        .role = "sum of squared windows",
        .requirement = "above 1e-11 at some sample; use a shorter hop_length, or center"};
    const Array signal = slice(sums, -1, kept) / checked_in(kCovered, "istft", slice(envelope, 0, kept));
    return signal.shape()[-1] == length ? signal : pad(signal, {{.after = length - signal.shape()[-1]}});
  });
}

Array hann_window(std::int64_t n, const ArrayOptions& options, Where where) {
  return detail::composed("hann_window", {}, where, [&] {
    require(n >= 1, "the length must be at least 1, but is {}", n);
    require(is_floating(options.dtype), "makes floats, but was asked for {}", to_string(options.dtype));
    if (n == 1) return ones({1}, options);
    const Array places = arange(n, {DType::float64, options.device});
    return astype(square(sin(places * (std::numbers::pi / static_cast<double>(n)))), options.dtype);
  });
}

}  // namespace sluice::fft
