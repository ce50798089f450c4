#include "ops/fft/fourier.h"

#include <sluice/fft.h>
#include <sluice/ops/arrangement.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice {
namespace detail {
namespace {

void require_complex(const Array& x) {
  require(x.rank() >= 1 && x.shape()[-1] == 2,
          "needs complex values, as a last axis of size 2, but got {}; for real ones, use rfft or to_complex",
          x.shape());
}

/// Returns the shape of `x` without the axis of the two parts.
Shape signal_shape(const Array& x, bool is_complex) {
  if (is_complex) require_complex(x);
  return axes_of(x.shape(), 0, x.rank() - (is_complex ? 1 : 0));
}

/// Checks axes of a signal, and returns them counted from 0. An empty list stands for the last `otherwise`.
std::vector<int> signal_axes(const Array& x, bool is_complex, std::vector<int> axes, int otherwise) {
  const int rank = signal_shape(x, is_complex).rank();
  if (axes.empty()) {
    for (int axis = -otherwise; axis < 0; ++axis) axes.push_back(axis);
  }
  Slots seen = 0;
  for (int& axis : axes) {
    require(axis >= -rank && axis < rank, "the {}array {} has no axis {}{}", is_complex ? "complex " : "",
            x.shape(), axis, is_complex ? ", as that of the two parts is not counted" : "");
    if (axis < 0) axis += rank;
    require(!contains(seen, axis), "the axis {} is given twice", axis);
    seen |= slot(axis);
  }
  return axes;
}

/// Cuts an axis to `size`, or pads it with zeros.
Array fitted(const Array& x, int axis, std::int64_t size) {
  if (x.shape()[axis] == size) return x;
  if (x.shape()[axis] > size) return slice(x, axis, {.stop = size});
  std::vector<PadWidth> widths(x.rank() - axis);
  widths[0].after = size - x.shape()[axis];
  return pad(x, widths);
}

Array transform_axis(const Fourier& op, const Array& x, int axis) {
  const int last = x.rank() - (op.kind == FourierKind::from_real ? 1 : 2);
  const auto swapped = [&](const Array& y) { return axis == last ? y : swapaxes(y, axis, last); };
  return swapped(
      apply(op, {swapped(fitted(x, axis, op.kind == FourierKind::to_real ? op.half() : op.length))}));
}

/// Transforms one axis after the other. A real transform halves the last of them. `dimensions` gives the
/// default number of axes, where 0 stands for that of the lengths, or else for all.
Array transform_axes(FourierKind kind, const Array& x, const fft::FftnOptions& options, int dimensions) {
  const bool is_complex = kind != FourierKind::from_real;
  if (dimensions == 0)
    dimensions = options.s.empty() ? std::max(1, signal_shape(x, is_complex).rank())
                                   : static_cast<int>(options.s.size());
  const std::vector<int> axes = signal_axes(x, is_complex, options.axes, dimensions);
  require(options.s.empty() || options.s.size() == axes.size(), "got {} lengths for {} axes",
          options.s.size(), axes.size());
  const bool is_inverse = kind == FourierKind::inverse || kind == FourierKind::to_real;
  std::vector<std::pair<int, Fourier>> steps;
  double points = 1;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const FourierKind own =
        i + 1 == axes.size() ? kind : (is_inverse ? FourierKind::inverse : FourierKind::forward);
    const std::int64_t size = x.shape()[axes[i]];
    const std::int64_t natural = own == FourierKind::to_real ? 2 * (size - 1) : size;
    const std::int64_t length = options.s.empty() ? natural : options.s[i];
    require(length >= 1 && length <= Fourier::kLongest,
            "the length must be from 1 to {}, but is {} for axis {} of {}", Fourier::kLongest, length,
            axes[i], x.shape());
    steps.emplace_back(axes[i], Fourier(own, length));
    points *= static_cast<double>(length);
  }
  if (!is_inverse) std::ranges::reverse(steps);
  Array y = astype(x, promote_types(x.dtype(), DType::float32));
  for (const auto& [axis, op] : steps) y = transform_axis(op, y, axis);
  if (options.norm == fft::Norm::ortho) return y / std::sqrt(points);
  return (options.norm == fft::Norm::backward) == is_inverse ? y / points : y;
}

Array transform_call(std::string_view name, FourierKind kind, const Array& x, const fft::FftnOptions& options,
                     int dimensions, Where where) {
  return composed(name, {x}, where, [&] { return transform_axes(kind, x, options, dimensions); });
}

fft::FftnOptions along_one_axis(const fft::FftOptions& options) {
  return {options.n ? std::vector{*options.n} : std::vector<std::int64_t>{}, {options.axis}, options.norm};
}

Array frequencies(std::int64_t n, double d, bool is_half, const ArrayOptions& options) {
  require(n >= 1, "the length must be at least 1, but is {}", n);
  require(d != 0 && std::isfinite(d), "the samples cannot lie {} apart", d);
  require(is_floating(options.dtype), "makes floats, but was asked for {}", to_string(options.dtype));
  const Array terms = arange(is_half ? (n / 2) + 1 : n, {DType::float64, options.device});
  const Array cycles = is_half ? terms : where(terms < (n + 1) / 2, terms, terms - n);
  return astype(cycles / (static_cast<double>(n) * d), options.dtype);
}

Array shifted_by_half(const Array& x, const std::vector<int>& axes, int direction) {
  const bool is_complex = x.rank() >= 2 && x.shape()[-1] == 2;
  if (x.rank() == 0 && axes.empty()) return copy(x);
  Array y = x;
  for (const int axis : signal_axes(x, is_complex, axes, x.rank() - (is_complex ? 1 : 0)))
    y = roll(y, direction * (x.shape()[axis] / 2), axis);
  return y;
}

}  // namespace

std::string_view Fourier::name() const {
  constexpr std::array<std::string_view, 4> kNames{"fft", "ifft", "rfft", "irfft"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::vector<TensorType> Fourier::infer(std::span<const TensorType> inputs) const {
  const Shape& x = inputs[0].shape;
  const Shape batch = axes_of(x, 0, x.rank() - (kind == FourierKind::from_real ? 1 : 2));
  return {inputs[0].with(
      joined(batch, kind == FourierKind::to_real ? Shape{length} : Shape{output_size() / 2, 2}))};
}

double Fourier::flops(std::span<const TensorType> inputs) const {
  return 2.5 * static_cast<double>(inputs[0].shape.size()) * std::log2(static_cast<double>(length));
}

std::vector<Array> Fourier::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  if (kind == FourierKind::forward) return {apply(Fourier(FourierKind::inverse, length), {g})};
  if (kind == FourierKind::inverse) return {apply(Fourier(FourierKind::forward, length), {g})};
  // Each term of half a spectrum also stands for its mirror image, unless it is its own.
  const Array terms = expand_dims(arange(half(), {.device = g.device()}), 1);
  const Array copies = astype(logical_and(terms > 0, terms * 2 < length), g.dtype()) + 1;
  if (kind == FourierKind::from_real) return {apply(Fourier(FourierKind::to_real, length), {g / copies})};
  return {apply(Fourier(FourierKind::from_real, length), {g}) * copies};
}

}  // namespace detail

namespace fft {

using detail::FourierKind;

Array fft(const Array& x, const FftOptions& options, Where where) {
  return detail::transform_call("fft", FourierKind::forward, x, detail::along_one_axis(options), 1, where);
}
Array ifft(const Array& x, const FftOptions& options, Where where) {
  return detail::transform_call("ifft", FourierKind::inverse, x, detail::along_one_axis(options), 1, where);
}
Array rfft(const Array& x, const FftOptions& options, Where where) {
  return detail::transform_call("rfft", FourierKind::from_real, x, detail::along_one_axis(options), 1, where);
}
Array irfft(const Array& x, const FftOptions& options, Where where) {
  return detail::transform_call("irfft", FourierKind::to_real, x, detail::along_one_axis(options), 1, where);
}

Array fft2(const Array& x, const FftnOptions& options, Where where) {
  return detail::transform_call("fft2", FourierKind::forward, x, options, 2, where);
}
Array ifft2(const Array& x, const FftnOptions& options, Where where) {
  return detail::transform_call("ifft2", FourierKind::inverse, x, options, 2, where);
}
Array rfft2(const Array& x, const FftnOptions& options, Where where) {
  return detail::transform_call("rfft2", FourierKind::from_real, x, options, 2, where);
}
Array irfft2(const Array& x, const FftnOptions& options, Where where) {
  return detail::transform_call("irfft2", FourierKind::to_real, x, options, 2, where);
}

Array fftn(const Array& x, const FftnOptions& options, Where where) {
  return detail::transform_call("fftn", FourierKind::forward, x, options, 0, where);
}
Array ifftn(const Array& x, const FftnOptions& options, Where where) {
  return detail::transform_call("ifftn", FourierKind::inverse, x, options, 0, where);
}
Array rfftn(const Array& x, const FftnOptions& options, Where where) {
  return detail::transform_call("rfftn", FourierKind::from_real, x, options, 0, where);
}
Array irfftn(const Array& x, const FftnOptions& options, Where where) {
  return detail::transform_call("irfftn", FourierKind::to_real, x, options, 0, where);
}

Array fftfreq(std::int64_t n, double d, const ArrayOptions& options, Where where) {
  return detail::composed("fftfreq", {}, where, [&] { return detail::frequencies(n, d, false, options); });
}
Array rfftfreq(std::int64_t n, double d, const ArrayOptions& options, Where where) {
  return detail::composed("rfftfreq", {}, where, [&] { return detail::frequencies(n, d, true, options); });
}

Array fftshift(const Array& x, const std::vector<int>& axes, Where where) {
  return detail::composed("fftshift", {x}, where, [&] { return detail::shifted_by_half(x, axes, 1); });
}
Array ifftshift(const Array& x, const std::vector<int>& axes, Where where) {
  return detail::composed("ifftshift", {x}, where, [&] { return detail::shifted_by_half(x, axes, -1); });
}

Array to_complex(const Array& real, const Array& imaginary, Where where) {
  return detail::composed("to_complex", {real, imaginary.defined() ? imaginary : real}, where, [&] {
    if (!imaginary.defined()) return pad(expand_dims(real, -1), {{.after = 1}});
    const Shape shape = detail::broadcast_shapes(real.shape(), imaginary.shape());
    const auto spread = [&](const Array& part) {
      return part.shape() == shape ? part : broadcast_to(part, shape);
    };
    return stack({spread(real), spread(imaginary)}, -1);
  });
}

Array multiply(const Array& a, const Array& b, Where where) {
  return detail::composed("multiply", {a, b}, where, [&] {
    detail::require_complex(a);
    detail::require_complex(b);
    const std::vector<Array> x = split(a, 2, -1);
    const std::vector<Array> y = split(b, 2, -1);
    return concatenate({(x[0] * y[0]) - (x[1] * y[1]), (x[0] * y[1]) + (x[1] * y[0])}, -1);
  });
}

Array conj(const Array& x, Where where) {
  return detail::composed("conj", {x}, where, [&] {
    detail::require_complex(x);
    return sluice::where(arange(2, {.device = x.device()}) == 0, x, -x);
  });
}

}  // namespace fft
}  // namespace sluice
