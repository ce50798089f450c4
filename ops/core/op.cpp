#include "ops/core/op.h"

#include <fmt/format.h>

namespace sluice::detail {

std::vector<Array> Op::gradient(const Backward& /*backward*/) const {
  throw Error(fmt::format("{} has no gradient", name()));
}

std::string to_string(const Op& op) {
  struct Text final : Attributes {
    void add(std::string_view name, double value) override {
      text += fmt::format("{}{}={:g}", text.empty() ? "" : ", ", name, value);
    }
    std::string text;
  } attributes;
  op.describe(attributes);
  return attributes.text.empty() ? std::string(op.name())
                                 : fmt::format("{}{{{}}}", op.name(), attributes.text);
}

}  // namespace sluice::detail
