// This file serves builds of oneDNN that bring their own threads, such as OpenMP builds.
#include "ops/cpu/onednn.h"

namespace sluice::detail {

dnnl::stream onednn_stream(const dnnl::engine& engine) { return dnnl::stream(engine); }

void set_onednn_threads(int /*threads*/) {}

dnnl::status onednn_gemm(const Gemm& gemm, const float* a, const float* b, float* c) {
  return gemm.call(dnnl::sgemm, a, b, c);
}

}  // namespace sluice::detail
