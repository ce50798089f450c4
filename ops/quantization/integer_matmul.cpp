#include "ops/quantization/integer_matmul.h"

#include <sluice/ops.h>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"

namespace sluice::detail {

Array integer_matmul(const Array& a, const Array& a_zero, const Array& b, const Array& b_zero) {
  const auto wide = [](const Array& x) { return astype(x, DType::int32); };
  const bool has_kernel = may_use_cpu_operator(a) && a.dtype() == DType::uint8 && b.dtype() == DType::uint8 &&
                          a.rank() > 0 && b.rank() == 2 && a.shape()[-1] == b.shape()[0] && a.size() > 0 &&
                          b.size() > 0 && a_zero.size() == 1 && b_zero.rank() <= 1;
  if (!has_kernel) return matmul(wide(a) - wide(a_zero), wide(b) - wide(b_zero));
  const std::int64_t columns = b.shape()[1];
  const Array sums =
      apply(IntegerMatmul(), {reshape(a, {-1, b.shape()[0]}), apply(PackIntegerMatrix(type_of(b)), {b}),
                              wide(a_zero), broadcast_to(wide(b_zero), {columns})});
  return reshape(sums, joined(axes_of(a.shape(), 0, a.rank() - 1), {columns}));
}

}  // namespace sluice::detail
