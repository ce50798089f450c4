#include "ops/elementwise/domain.h"

#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice::detail {

void CheckDomain::describe(Attributes& attributes) const {
  attributes.add(domain.role, 1);
  attributes.add("low", domain.interval.low);
  attributes.add("high", domain.interval.high);
  if (domain.interval.has_nan) attributes.add("has_nan", 1);
  if (domain.interval.only_whole) attributes.add("only_whole", 1);
}

std::vector<TensorType> CheckDomain::infer(std::span<const TensorType> inputs) const {
  require_floats(inputs);
  return {inputs[0].with(Layout::row_major)};
}

std::vector<Array> CheckDomain::gradient(const Backward& backward) const { return {backward.gradient()}; }

std::string CheckDomain::explain(double value, DType dtype) const {
  const std::string digits =
      dtype == DType::float64 ? fmt::to_string(value) : fmt::to_string(static_cast<float>(value));
  return fmt::format("the {} {} is not {}", domain.role, std::isnan(value) ? "nan" : digits,
                     domain.requirement);
}

Array checked_in(const Domain& domain, std::string_view function, const Array& x) {
  return apply(CheckDomain(function, domain), {x});
}

}  // namespace sluice::detail
