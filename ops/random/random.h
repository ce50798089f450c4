#pragma once

#include <cstdint>

#include "ops/core/op.h"

namespace sluice::detail {

enum class Distribution : std::uint8_t { uniform, normal };

/// (key) -> random values. The key is int64 {seed, draw}, in memory on the same device so that one
/// plan serves every call. This node makes draw number `draw + offset`; see `random_block`.
struct Random final : Op {
  Random(Distribution kind, const Shape& size, std::int64_t place)
      : distribution(kind), shape(size), offset(place) {}
  [[nodiscard]] std::string_view name() const override;
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  Distribution distribution;
  Shape shape;
  std::int64_t offset;
};

/// Takes the next `draws` places in the process's sequence, and returns the key of the first.
Array reserve_draws(std::int64_t draws, Device device, Where where);

}  // namespace sluice::detail
