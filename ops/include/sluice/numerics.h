// These settings trade precision and reproducibility for speed. See docs/tuning.md.
#pragma once

#include <sluice/dtype.h>
#include <sluice/error.h>

#include <cstdint>

namespace sluice {

/// Within this scope, this thread's convolutions and matmuls cast their operands to `dtype` (float16 or
/// bfloat16), and most operators after them keep that type. Sums, means, `exp`, `log` and losses cast their
/// operands to float32. Weights, their gradients and statistics stay float32, and an optimiser automatically
/// applies loss scaling to a loss that came through float16. A `dtype` of float32 turns all this off, and any
/// other type throws.
///
/// Other operators keep their operands' type, or give float32 if those differ. On a CPU, only bfloat16 with
/// AVX512-BF16 or AMX multiplies in 16 bits.
class MixedPrecision {
 public:
  [[nodiscard]] explicit MixedPrecision(DType dtype, Where where = Where::current());
  ~MixedPrecision();
  MixedPrecision(const MixedPrecision&) = delete;
  MixedPrecision& operator=(const MixedPrecision&) = delete;

 private:
  DType before_;
};

/// Selects the operators for which a GPU may round float32 operands to TF32's 10 bits, to use tensor cores.
enum class Tf32 : std::uint8_t { off, convolutions, convolutions_and_products };

/// These settings are process-wide. They apply to the operators that are called, and the graphs that are
/// planned, after they are set. Any thread may read or set them.
struct Numerics {
  /// The same seed, thread count and hardware give bitwise identical results. Nothing is chosen by timing. A
  /// CPU does that anyway. On a GPU it rules out timed choices, and cuDNN's algorithms that use atomics.
  bool deterministic = false;
  Tf32 tf32 = Tf32::convolutions;

  friend bool operator==(const Numerics&, const Numerics&) = default;
};

/// These read and change the settings.
Numerics numerics();
void set_numerics(const Numerics& settings);

}  // namespace sluice
