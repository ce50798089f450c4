// Checks Fourier transforms against the sum that defines them, by identities, and by finite differences.
#include <cmath>
#include <complex>
#include <numbers>

#include "tests/ops/science/support.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::fft_test {
namespace {

using std::int64_t;

/// Returns every `step`-th term of the unscaled DFT of complex rows (count, n, 2).
Array plain_dft(const Array& rows, double sign, int64_t step = 1) {
  const std::vector<double> x = rows.to_vector<double>();
  const int64_t n = rows.shape()[1];
  std::vector<double> y;
  for (int64_t first = 0; first < std::ssize(x); first += 2 * n) {
    for (int64_t k = 0; k < n; k += step) {
      std::complex<double> total;
      for (int64_t j = 0; j < n; ++j) {
        const double turns = static_cast<double>(j * k % n) / static_cast<double>(n);
        total += std::complex(x[first + (2 * j)], x[first + (2 * j) + 1]) *
                 std::polar(1.0, sign * 2 * std::numbers::pi * turns);
      }
      y.insert(y.end(), {total.real(), total.imag()});
    }
  }
  return reshape(array(y), {rows.shape()[0], -1, 2});
}

TEST_CASE_METHOD(Science, "each transform is the sum that defines it, for any length") {
  for (const int64_t n : {1, 2, 3, 4, 6, 7, 8, 12, 15, 31, 37, 64, 74, 77, 100, 148}) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      CAPTURE(n, dtype);
      const double tolerance = tolerance_of(dtype) / 50;
      const Array z = draw({3, n, 2}, dtype);
      CHECK(fft::fft(z).dtype() == dtype);
      CHECK(gap(fft::fft(z), plain_dft(z, -1)) < tolerance);
      CHECK(gap(fft::ifft(z), plain_dft(z, 1) / n) < tolerance);
      const Array x = draw({3, n}, dtype);
      const Array half = fft::rfft(x);
      CHECK(gap(half, slice(plain_dft(fft::to_complex(x), -1), 1, {.stop = (n / 2) + 1})) < tolerance);
      // The imaginary parts that must be 0 are ignored.
      const Array is_real = expand_dims(arange((n / 2) + 1) * 2 % n == 0, 1);
      CHECK(gap(fft::irfft(half + (is_real * array({0, 5})), {.n = n}), x) < tolerance);
    }
  }
}

TEST_CASE_METHOD(Science, "a large prime length is accurate") {
  const Array z = draw({1, 30011, 2});
  const Array expected = plain_dft(z, -1, 7001);
  CHECK(gap(slice(fft::fft(z), 1, {.step = 7001}), expected) < 1e-12);
  CHECK(gap(slice(fft::fft(astype(z, DType::float32)), 1, {.step = 7001}), expected) < 3e-6);
}

TEST_CASE_METHOD(Science, "rows that several workers share keep their own spectra") {
  for (const int64_t n : {70, 74}) {
    const Array x = draw({200, n});
    CHECK(gap(fft::irfft(fft::rfft(x)), x) < 1e-13);
  }
}

TEST_CASE_METHOD(Science, "the length, the axis and the norm are NumPy's") {
  const Array z = draw({3, 5, 2});
  CHECK(gap(fft::fft(z, {.n = 3}), plain_dft(slice(z, 1, {.stop = 3}), -1)) < 1e-13);
  CHECK(gap(fft::fft(z, {.n = 8}), plain_dft(pad(z, {{0, 3}, {}}), -1)) < 1e-13);
  CHECK(gap(fft::fft(swapaxes(z, 0, 1), {.axis = -2}), swapaxes(plain_dft(z, -1), 0, 1)) < 1e-13);
  CHECK(gap(fft::fft(z, {.norm = fft::Norm::forward}), plain_dft(z, -1) / 5) < 1e-13);
  CHECK(gap(fft::ifft(z, {.norm = fft::Norm::forward}), plain_dft(z, 1)) < 1e-13);
  CHECK(gap(norm(fft::fft2(z, {.norm = fft::Norm::ortho})), norm(z)) < 1e-13);
  CHECK(fft::irfft(z).shape() == Shape{3, 8});
  CHECK(fft::rfft(zeros({0, 6})).shape() == Shape{0, 4, 2});
  CHECK(gap(fft::rfft(zeros({2, 0}), {.n = 2}), zeros({2, 2, 2})) == 0);
  CHECK(values(fft::rfft(arange(4) + 1)) == Floats{10, 0, -2, 2, -2, 0});
}

TEST_CASE_METHOD(Science, "transforms of several axes are those of each in turn") {
  const Array x = draw({2, 4, 3, 5});
  const Array z = fft::to_complex(x);
  const Array spectrum = fft::fft(fft::fft(z), {.axis = 2});
  CHECK(gap(fft::fft2(z), spectrum) < 1e-13);
  CHECK(gap(fft::ifft2(spectrum), z) < 1e-13);
  CHECK(gap(fft::rfft2(x), slice(spectrum, 3, {.stop = 3})) < 1e-13);
  CHECK(gap(fft::irfft2(fft::rfft2(x), {.s = {3, 5}}), x) < 1e-13);
  CHECK(gap(fft::fftn(z), fft::fft2(spectrum, {.axes = {0, 1}})) < 1e-13);
  CHECK(gap(fft::ifftn(fft::fftn(z)), z) < 1e-13);
  CHECK(fft::rfftn(x, {.axes = {3, 1}}).shape() == Shape{2, 3, 3, 5, 2});
  CHECK(gap(fft::irfftn(fft::rfftn(x, {.axes = {3, 1}}), {.axes = {3, 1}}), x) < 1e-13);
}

TEST_CASE_METHOD(Science, "a product of spectra is a convolution, and with a conjugate a correlation") {
  const Array x = fft::rfft(array({1, 2, 3, 4}));
  const Array delay = fft::rfft(array({0, 1, 0, 0}));
  CHECK(gap(fft::irfft(fft::multiply(x, delay)), array({4, 1, 2, 3})) < 1e-6);
  CHECK(gap(fft::irfft(fft::multiply(x, fft::conj(delay))), array({2, 3, 4, 1})) < 1e-6);
  CHECK(values(fft::to_complex(array({1, 2}), full({}, 7))) == Floats{1, 7, 2, 7});
}

TEST_CASE("frequencies and shifts are NumPy's, and a shift keeps the parts of a complex value together") {
  CHECK(values(fft::fftfreq(5, 0.2)) == Floats{0, 1, 2, -2, -1});
  CHECK(values(fft::fftfreq(4)) == Floats{0, 0.25, -0.5, -0.25});
  CHECK(values(fft::rfftfreq(4)) == Floats{0, 0.25, 0.5});
  CHECK(values(fft::fftshift(fft::fftfreq(5, 0.2))) == Floats{-2, -1, 0, 1, 2});
  CHECK(values(fft::ifftshift(array({-2, -1, 0, 1, 2}))) == Floats{0, 1, 2, -2, -1});
  CHECK(values(fft::fftshift(reshape(arange(6), {2, 3}))) == Floats{5, 3, 4, 2, 0, 1});
  CHECK(values(fft::fftshift(reshape(arange(6), {3, 2}), {-1})) == Floats{4, 5, 0, 1, 2, 3});
}

TEST_CASE_METHOD(Science, "the derivatives of transforms match finite differences") {
  for (const int64_t n : {1, 2, 5, 6}) {
    CAPTURE(n);
    const Array z = draw({2, 4, 2});
    check_derivatives([=](const Arrays& x) { return square(fft::fft(x[0], {.n = n})); }, {z});
    check_derivatives([=](const Arrays& x) { return square(fft::rfft(x[0], {.n = n, .axis = 1})); }, {z});
    check_derivatives([=](const Arrays& x) { return square(fft::irfft2(x[0], {.s = {3, n}})); }, {z});
  }
}

TEST_CASE_METHOD(Science, "NaN spoils only its own signal") {
  const Array spoiled = any(isnan(fft::rfft(array({1, 2, 3, 4, NAN, 6}, {2, 3}))), {{1, 2}});
  CHECK(values(spoiled) == Floats{0, 1});
}

TEST_CASE_METHOD(Science, "istft undoes stft, unless the windows leave a gap") {
  const Array x = Generator(5).array({2, 3, 100});
  fft::StftOptions options{.hop_length = 8, .window = fft::hann_window(32), .length = 100};
  const Array spectra = fft::stft(x, 32, options);
  CHECK(spectra.shape() == Shape{2, 3, 17, 13, 2});
  CHECK(gap(fft::istft(spectra, 32, options), x) < 1e-5);
  options.length = 150;
  CHECK(gap(slice(fft::istft(spectra, 32, options), -1, {.start = 112}), zeros({2, 3, 38})) == 0);
  options.hop_length = 32;
  const std::string gap_error = error_of([&] { fft::istft(spectra, 32, options).wait(); });
  CHECK(gap_error.find("use a shorter hop_length") != std::string::npos);
}

TEST_CASE("mistakes in transforms name the function, the shape and the line") {
  check_throws([] { fft::fft(ones({8})); }, {"fft: needs complex values", "(8)", "to_complex"});
  check_throws([] { fft::ifft(ones({8, 2}), {.axis = 1}); }, {"ifft: ", "no axis 1", "not counted"});
  check_throws([] { fft::rfft(ones({8}), {.n = 0}); }, {"rfft: the length", "is 0"});
  check_throws([] { fft::irfft(ones({1, 2})); }, {"irfft: the length", "is 0"});
  check_throws([] { fft::rfft2(ones({8})); }, {"rfft2: ", "no axis -2"});
  check_throws([] { fft::rfft2(ones({8, 8}), {.s = {4}}); }, {"1 lengths for 2 axes"});
  check_throws([] { fft::rfftn(ones({8, 8}), {.axes = {1, -1}}); }, {"the axis 1 is given twice"});
  check_throws([] { fft::fftfreq(4, 0); }, {"fftfreq: ", "0 apart"});
  check_throws([] { fft::stft(ones({8}), 16, {.center = false}); }, {"stft: ", "(8) are too short"});
  check_throws([] { fft::stft(ones({8}), 4, {.hop_length = 0}); }, {"stft: hop_length", "is 0"});
  check_throws([] { fft::stft(ones({8}), 4, {.window = ones({5})}); }, {"stft: the window", "(5)"});
  check_throws([] { fft::istft(ones({4, 6, 2}), 4); }, {"istft: ", "(..., 3, frames, 2)", "(4, 6, 2)"});
  check_throws([] { unfold(ones({8}), 0, 9, 1); }, {"unfold: ", "no window of size 9"});
}

}  // namespace
}  // namespace sluice::testing::fft_test
