#pragma once

#include <sluice/ops/creation.h>

#include <cstdint>

#include "ops/core/op.h"

namespace sluice::detail {

enum class Distribution : std::uint8_t { uniform, normal };

/// (key) -> random values. The key is int64 {seed, draw}, in memory on the same device so that one
/// plan serves every call. This node makes draw number `draw + offset`; see `random_block`.
struct Random final : Op {
  Random(Distribution kind, const Shape& size, std::int64_t place, DType type = DType::float32)
      : distribution(kind), shape(size), offset(place), dtype(type) {}
  [[nodiscard]] std::string_view name() const override;
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.keeps_devices = true}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  Distribution distribution;
  Shape shape;
  std::int64_t offset;
  /// The dtype is float32 or float64.
  DType dtype;
};

struct RandomSequence {
  std::uint64_t seed = 0;
  std::int64_t draws = 0;
  /// Each rank draws different numbers from the same seed. Rank 0 draws those of a single-rank program.
  int rank = 0;
};

/// Gives this thread its own random sequence while in scope. If `continued` is set, the process-wide sequence
/// resumes from where this sequence ends.
class OwnRandomSequence {
 public:
  OwnRandomSequence(RandomSequence start, bool continued);
  ~OwnRandomSequence();
  OwnRandomSequence(const OwnRandomSequence&) = delete;
  OwnRandomSequence& operator=(const OwnRandomSequence&) = delete;

 private:
  RandomSequence sequence_;
  bool continued_;
};

RandomSequence current_random_sequence();

/// Reserves the next `draws` positions in the sequence, and returns the key of the first.
Array reserve_draws(std::int64_t draws, Device device, Where where);

/// Makes one random draw, in float64 if `options` asks for float64, and otherwise in float32.
Array draw(Distribution distribution, const Shape& shape, const ArrayOptions& options, Where where);

}  // namespace sluice::detail
