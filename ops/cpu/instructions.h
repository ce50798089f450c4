// oneDNN decides which instruction sets Sluice uses, so that ONEDNN_MAX_CPU_ISA limits all the kernels.
#pragma once

namespace sluice::detail {

/// Returns whether bfloat16 is multiplied by instructions of its own, AVX512-BF16 or AMX, and not widened
/// first.
bool has_bfloat16_dot();
bool has_amx();
/// Returns whether vectors of this many bytes have an instruction for dot products of bytes.
bool has_vnni(int vector_bytes);

}  // namespace sluice::detail
