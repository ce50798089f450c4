#include "ops/convolution/onednn_cpu.h"

namespace sluice::detail {
namespace {

std::unique_ptr<Kernel> make_convolution(const Op& op, const KernelRequest& request) {
  return make_onednn_convolution(static_cast<const Convolution&>(op), request);
}

const bool registered = register_kernel({typeid(Convolution), Device::Kind::cpu, make_convolution});

}  // namespace
}  // namespace sluice::detail
