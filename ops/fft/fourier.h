#pragma once

#include "ops/core/op.h"

namespace sluice::detail {

enum class FourierKind : std::uint8_t {
  /// (..., n, 2) -> (..., n, 2).
  forward,
  inverse,
  /// (..., n) -> (..., n / 2 + 1, 2), which is the start of the forward transform.
  from_real,
  /// (..., n / 2 + 1, 2) -> (..., n), which is the inverse transform of the Hermitian extension. It ignores
  /// the
  /// imaginary parts that this makes 0.
  to_real,
};

/// Computes the unscaled DFT of length n along the last axis, apart from that of the two parts. It takes
/// float32 or float64.
struct Fourier final : Op {
  static constexpr std::int64_t kLongest = 1 << 27;

  Fourier(FourierKind direction, std::int64_t n) : kind(direction), length(n) {}
  [[nodiscard]] std::string_view name() const override;
  void describe(Attributes& attributes) const override { attributes.add("n", static_cast<double>(length)); }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] double flops(std::span<const TensorType> inputs) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  [[nodiscard]] bool is_inverse() const {
    return kind == FourierKind::inverse || kind == FourierKind::to_real;
  }
  /// Returns the number of terms in half a spectrum.
  [[nodiscard]] std::int64_t half() const { return (length / 2) + 1; }
  /// These return the number of reals in one input and in one output.
  [[nodiscard]] std::int64_t input_size() const {
    return kind == FourierKind::from_real ? length : 2 * (kind == FourierKind::to_real ? half() : length);
  }
  [[nodiscard]] std::int64_t output_size() const {
    return kind == FourierKind::to_real ? length : 2 * (kind == FourierKind::from_real ? half() : length);
  }

  FourierKind kind;
  std::int64_t length;
};

}  // namespace sluice::detail
