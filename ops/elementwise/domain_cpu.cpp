#include <atomic>

#include "ops/cpu/runs.h"
#include "ops/elementwise/domain.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/elementwise/domain_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

/// Copies the values, and returns whether all of them are in the interval.
template <typename T>
bool copy_checking(const CheckElement<T>& check, int64_t begin, int64_t end) {
  const Interval allowed = check.interval;
  const T* from = check.x;
  T* to = check.result;
  int outside = 0;
#pragma omp simd reduction(| : outside)
  for (int64_t i = begin; i < end; ++i) {
    const double x = to[i] = from[i];
    outside |= static_cast<int>(x < allowed.low) | static_cast<int>(x > allowed.high);
    outside |= static_cast<int>(is_nan(x)) & static_cast<int>(!allowed.has_nan);
    outside |= static_cast<int>(std::floor(x) < x) & static_cast<int>(allowed.only_whole);
  }
  return outside == 0;
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {
namespace {

using std::int64_t;

struct CpuDomainKernel final : DomainKernel {
  using DomainKernel::DomainKernel;

  void run(const KernelCall& call) const override {
    with_check(call, []<typename T>(const CheckElement<T>& check, int64_t size) {
      std::atomic<bool> holds = true;
      parallel_for(size, kElementsPerTask, [&](int64_t begin, int64_t end) {
        HWY_EXPORT_T(table, copy_checking<T>);
        if (!HWY_DYNAMIC_DISPATCH_T(table)(check, begin, end)) holds = false;
      });
      // One thread finds the first bad value.
      for (int64_t i = 0; !holds && i < size; ++i) check(i);
    });
  }
};

const bool domain_registered = register_kernel<CheckDomain, CpuDomainKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
#endif
