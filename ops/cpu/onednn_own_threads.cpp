// This file serves builds of oneDNN that bring their own threads, such as OpenMP builds.
#include "ops/cpu/onednn.h"

namespace sluice::detail {

dnnl::stream onednn_stream(const dnnl::engine& engine) { return dnnl::stream(engine); }

void set_onednn_threads(int /*threads*/) {}

}  // namespace sluice::detail
