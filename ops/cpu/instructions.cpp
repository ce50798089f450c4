#include "ops/cpu/instructions.h"

#include <hwy/targets.h>

#include "ops/cpu/onednn.h"

namespace sluice::detail {
namespace {

bool limit_vector_loops() noexcept {
#if HWY_ARCH_X86
  // A better target has a lower bit.
  if (!onednn_has(dnnl::cpu_isa::avx512_core))
    hwy::DisableTargets(onednn_has(dnnl::cpu_isa::avx2) ? HWY_AVX2 - 1 : (2 * HWY_AVX2) - 1);
#endif
  return true;
}

const bool is_limited = limit_vector_loops();

}  // namespace

bool has_bfloat16_dot() {
  static const bool has = onednn_has(dnnl::cpu_isa::avx512_core_bf16);
  return has;
}

bool has_vnni(int vector_bytes) {
  return onednn_has(vector_bytes == 64 ? dnnl::cpu_isa::avx512_core_vnni : dnnl::cpu_isa::avx2_vnni);
}

bool has_amx() {
  static const bool has = onednn_has(dnnl::cpu_isa::avx512_core_amx);
  return has;
}

}  // namespace sluice::detail
