#include "ops/core/op.h"

#include <fmt/format.h>

#include <array>
#include <bit>

namespace sluice::detail {
namespace {

template <typename T>
void append(std::string& bytes, T value) {
  const auto raw = std::bit_cast<std::array<char, sizeof(T)>>(value);  // NOLINT(bugprone-sizeof-expression)
  bytes.append(raw.data(), raw.size());
}

}  // namespace

void append_identity(std::string& bytes, const Op& op) {
  struct Options final : Attributes {
    explicit Options(std::string& text) : out(text) {}
    void add(std::string_view name, double value) override { append(out += name, value); }
    std::string& out;
  } options(bytes);
  append(bytes, typeid(op).name());
  bytes += op.name();
  op.describe(options);
  bytes += '\0';
}

void append_identity(std::string& bytes, const TensorType& type) {
  append(bytes, std::array{static_cast<char>(type.shape.rank()), static_cast<char>(type.dtype),
                           static_cast<char>(type.layout), static_cast<char>(type.device.kind)});
  append(bytes, type.device.index);
  for (const std::int64_t size : type.shape) append(bytes, size);
}

std::vector<Array> Op::gradient(const Backward& /*backward*/) const {
  throw Error(fmt::format("{} has no gradient", name()));
}

std::string to_string(const Op& op) {
  struct Text final : Attributes {
    void add(std::string_view name, double value) override {
      text += fmt::format("{}{}={:g}", text.empty() ? "" : ", ", name, value);
    }
    void add_text(std::string_view more) override { text.append(text.empty() ? "" : ", ").append(more); }
    std::string text;
  } attributes;
  op.describe(attributes);
  return attributes.text.empty() ? std::string(op.name())
                                 : fmt::format("{}{{{}}}", op.name(), attributes.text);
}

}  // namespace sluice::detail
