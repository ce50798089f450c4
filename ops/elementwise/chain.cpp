#include <string>

#include "ops/elementwise/elementwise.h"
#include "ops/kernel/elements.h"

namespace sluice::detail {

void Chain::describe(Attributes& attributes) const {
  for (const Link& link : links) {
    if (link.kind == Link::Kind::unary) {
      attributes.add(Unary(link.unary).name(), 1);
      continue;
    }
    const bool has_number = link.kind == Link::Kind::with_number;
    const std::string name = std::string(link.reversed ? "reversed_" : "").append(Binary(link.binary).name());
    attributes.add(has_number ? name + "_number" : name, has_number ? link.number : 1);
  }
}

std::vector<Link> links_of(const Op& op) {
  if (const auto* chain = dynamic_cast<const Chain*>(&op)) return chain->links;
  if (const auto* unary = dynamic_cast<const Unary*>(&op)) return {{.unary = unary->function}};
  if (const auto* both = dynamic_cast<const Binary*>(&op))
    return {{.kind = Link::Kind::with_input, .binary = both->function}};
  const auto* one = dynamic_cast<const BinaryWithNumber*>(&op);
  if (one == nullptr) return {};
  return {{.kind = Link::Kind::with_number,
           .binary = one->function,
           .reversed = one->number_first,
           .number = static_cast<float>(one->number)}};
}

bool is_fusable(const Op& op, DType dtype) {
  const std::vector<Link> links = links_of(op);
  return fits_float(dtype) && !links.empty() && links[0].unary <= kLastFused<UnaryFunction> &&
         links[0].binary <= kLastFused<BinaryFunction>;
}

}  // namespace sluice::detail
