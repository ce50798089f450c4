// This operator and its kernels check that values lie in a function's domain.
#pragma once

#include <cmath>
#include <string>

#include "ops/kernel/kernel.h"
#include "ops/kernel/math.h"

namespace sluice::detail {

/// Describes the closed interval from `low` to `high`.
struct Interval {
  double low;
  double high;
  bool has_nan = false;
  bool only_whole = false;

  [[nodiscard]] SLUICE_HOST_DEVICE bool holds(double x) const {
    return is_nan(x) ? has_nan : x >= low && x <= high && (!only_whole || std::floor(x) == x);
  }
};

/// The strings must be literals. The error reads "the ROLE VALUE is not REQUIREMENT".
struct Domain {
  Interval interval;
  std::string_view role;
  std::string_view requirement;
};

/// (x) -> x, for floats. A value outside the domain raises the fault. The value also becomes NaN, because a
/// GPU cannot stop the work that is queued after it.
struct CheckDomain final : Op {
  CheckDomain(std::string_view called, const Domain& allowed) : function(called), domain(allowed) {}
  [[nodiscard]] std::string_view name() const override { return function; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(0); }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;
  [[nodiscard]] std::string explain(double value, DType dtype) const;

  std::string_view function;
  Domain domain;
};

/// Returns `x`, checked as an operand of `function`. An exported model cannot fail, so it omits the check.
Array checked_in(const Domain& domain, std::string_view function, const Array& x);

template <typename T>
struct CheckElement {
  Interval interval;
  const T* x;
  T* result;
  Fault* fault;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    const T value = x[element];
    const bool holds = interval.holds(value);
    result[element] = holds ? value : static_cast<T>(NAN);
    if (holds || fault->raised != 0) return;
    // GPU threads may race to report. Each store is atomic, so the value is one of the bad values.
    fault->value = value;
    fault->raised = 1;
  }
};

/// Each device's kernel adds `run`.
class DomainKernel : public Kernel {
 public:
  DomainKernel(CheckDomain op, const KernelRequest& request) : op_(std::move(op)), type_(request.inputs[0]) {
    needs_ = {.input_layouts = {type_.layout}, .output_layouts = {type_.layout}, .checks_values = true};
  }

  [[nodiscard]] std::string explain(const Fault& fault) const override {
    return op_.explain(fault.value, type_.dtype);
  }

 protected:
  /// Calls `visit` with the call's `CheckElement` and its number of elements.
  template <typename Visit>
  void with_check(const KernelCall& call, Visit visit) const {
    const auto in = [&]<typename T>(T /*zero*/) {
      visit(CheckElement<T>{op_.domain.interval, call.input<T>(0), call.output<T>(0), call.fault},
            type_.shape.size());
    };
    type_.dtype == DType::float64 ? in(0.0) : in(0.0F);
  }

 private:
  CheckDomain op_;
  TensorType type_;
};

}  // namespace sluice::detail
