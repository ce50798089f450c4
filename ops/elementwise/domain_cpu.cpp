#include "ops/cpu/on_cpu.h"
#include "ops/elementwise/domain.h"

namespace sluice::detail {
namespace {

const bool registered = register_kernel<CheckDomain, DomainKernel<OnCpu>>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
