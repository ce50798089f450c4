// Linear algebra and Fourier transforms by name. See science.py.
#include <sluice/sluice.h>

#include "tests/torch/operator_table.h"

namespace sluice {
namespace {

template <typename Number>
std::optional<Number> if_given(With value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<Number>());
}

Operator along_one(Array (*function)(const Array&, const fft::FftOptions&, Where)) {
  return [=](In x, With o) -> Arrays {
    return {function(x[0], {if_given<std::int64_t>(o["n"]), o["axis"], o["norm"]}, Where::current())};
  };
}

Operator along_several(Array (*function)(const Array&, const fft::FftnOptions&, Where)) {
  return [=](In x, With o) -> Arrays {
    return {function(x[0], {o["s"], o["axes"], o["norm"]}, Where::current())};
  };
}

Operator short_time(Array (*function)(const Array&, std::int64_t, const fft::StftOptions&, Where)) {
  return [=](In x, With o) -> Arrays {
    const fft::StftOptions options{.hop_length = if_given<std::int64_t>(o["hop_length"]),
                                   .window = x[1],
                                   .center = o["center"],
                                   .normalized = o["normalized"],
                                   .length = if_given<std::int64_t>(o["length"])};
    return {function(x[0], o["n_fft"], options, Where::current())};
  };
}

}  // namespace

std::map<std::string, Operator> science_operators() {
  // The signs of singular vectors and eigenvectors are arbitrary, so those are compared as squares.
  // clang-format off
  return {
      {"solve", [](In x, With) -> Arrays { return {linalg::solve(x[0], x[1])}; }},
      {"solve_triangular", [](In x, With o) -> Arrays { return {linalg::solve_triangular(x[0], x[1], {o["upper"], o["left"], o["unitriangular"]})}; }},
      {"cholesky_solve", [](In x, With o) -> Arrays { return {linalg::cholesky_solve(x[1], x[0], {o["upper"]})}; }},
      {"inv", [](In x, With) -> Arrays { return {linalg::inv(x[0])}; }},
      {"det", [](In x, With) -> Arrays { return {linalg::det(x[0])}; }},
      {"slogdet", [](In x, With) -> Arrays { const auto y = linalg::slogdet(x[0]); return {y.sign, y.logabsdet}; }},
      {"cholesky", [](In x, With o) -> Arrays { return {linalg::cholesky(x[0], {o["upper"]})}; }},
      {"cholesky_ex", [](In x, With o) -> Arrays { return {linalg::cholesky_ex(x[0], {o["upper"]}).factor}; }},
      {"eigh", [](In x, With o) -> Arrays { const auto y = linalg::eigh(x[0], {o["upper"]}); return {y.eigenvalues, square(y.eigenvectors)}; }},
      {"eigvalsh", [](In x, With o) -> Arrays { return {linalg::eigvalsh(x[0], {o["upper"]})}; }},
      {"qr", [](In x, With) -> Arrays { const auto y = linalg::qr(x[0]); return {y.q, y.r}; }},
      {"svd", [](In x, With) -> Arrays { const auto y = linalg::svd(x[0], {false}); return {y.s, square(y.u), square(y.vh)}; }},
      {"svdvals", [](In x, With) -> Arrays { return {linalg::svdvals(x[0])}; }},
      {"pinv", [](In x, With) -> Arrays { return {linalg::pinv(x[0])}; }},
      {"lstsq", [](In x, With) -> Arrays { return {linalg::lstsq(x[0], x[1]).solution}; }},
      {"linalg_norm", [](In x, With o) -> Arrays { return {linalg::norm(x[0], {std::stod(o["ord"].get<std::string>()), false, o["axes"], o["keepdims"]})}; }},
      {"stft", short_time(fft::stft)}, {"istft", short_time(fft::istft)},
      {"hann_window", [](In x, With) -> Arrays { return {x[0] * fft::hann_window(x[0].size(), {x[0].dtype()})}; }},
      {"fft", along_one(fft::fft)}, {"ifft", along_one(fft::ifft)},
      {"rfft", along_one(fft::rfft)}, {"irfft", along_one(fft::irfft)},
      {"fft2", along_several(fft::fft2)}, {"ifft2", along_several(fft::ifft2)},
      {"rfft2", along_several(fft::rfft2)}, {"irfft2", along_several(fft::irfft2)},
      {"fftn", along_several(fft::fftn)}, {"ifftn", along_several(fft::ifftn)},
      {"rfftn", along_several(fft::rfftn)}, {"irfftn", along_several(fft::irfftn)},
  };
  // clang-format on
}

}  // namespace sluice
