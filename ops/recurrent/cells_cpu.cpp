#include "ops/recurrent/cells_cpu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/recurrent/cells_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

template <typename Step>
HWY_FLATTEN void run_rows(const Step& step, std::int64_t begin, std::int64_t end) {
  const Step own = step;  // a local copy, which no store can alias
  for (std::int64_t sequence = begin; sequence < end; ++sequence) {
    // The branch is hoisted, as the compiler does not vectorise a select on a type wider than float.
    if (own.at.runs(sequence)) {
#pragma omp simd
      for (std::int64_t unit = 0; unit < own.at.units; ++unit) own.update(sequence, unit, true);
    } else {
      for (std::int64_t unit = 0; unit < own.at.units; ++unit) own.update(sequence, unit, false);
    }
  }
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

template <typename Step>
void run_cells(const Step& step, std::int64_t begin, std::int64_t end) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(run_rows<Step>)(step, begin, end);
}

template void run_cells(const StepForward<float, Cell::lstm>&, std::int64_t, std::int64_t);
template void run_cells(const StepForward<float, Cell::gru>&, std::int64_t, std::int64_t);
template void run_cells(const StepBackward<float, Cell::lstm>&, std::int64_t, std::int64_t);
template void run_cells(const StepBackward<float, Cell::gru>&, std::int64_t, std::int64_t);

}  // namespace sluice::detail
#endif
