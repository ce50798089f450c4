#include "io/mxnet/attributes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "ops/core/checks.h"

namespace sluice::detail::mxnet {
namespace {

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

template <typename Number>
std::optional<Number> parsed(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  if (text.ends_with('L')) text.remove_suffix(1);  // Python 2's long
  return number_from<Number>(text);
}

using enum DType;
/// Lists MXNet's dtypes in the order of their codes.
constexpr std::array<std::pair<std::string_view, DType>, 13> kTypes{{{"float32", float32},
                                                                     {"float64", float64},
                                                                     {"float16", float16},
                                                                     {"uint8", uint8},
                                                                     {"int32", int32},
                                                                     {"int8", int32},
                                                                     {"int64", int64},
                                                                     {"bool", boolean},
                                                                     {"int16", int32},
                                                                     {"uint16", int32},
                                                                     {"uint32", int64},
                                                                     {"uint64", int64},
                                                                     {"bfloat16", bfloat16}}};

}  // namespace

int code_of(DType dtype) {
  const std::string name = dtype == boolean ? "bool" : to_string(dtype);
  return static_cast<int>(std::ranges::find(kTypes, name, &decltype(kTypes)::value_type::first) -
                          kTypes.begin());
}

std::optional<std::string_view> NodeAttributes::text(std::string_view key) const {
  const auto found = attributes_->find(key);
  if (found == attributes_->end() || trimmed(found->second) == "None") return {};
  return trimmed(found->second);
}

std::string_view NodeAttributes::required(std::string_view key) const {
  require(has(key), "it needs the attribute {}", key);
  return *text(key);
}

void NodeAttributes::expect(bool holds, std::string_view key, std::string_view what) const {
  constexpr std::size_t kMostShown = 80;
  if (!holds)
    throw Error(fmt::format("{} must be {}, but is {:?}", key, what, required(key).substr(0, kMostShown)));
}

bool NodeAttributes::flag(std::string_view key, bool otherwise) const {
  if (!has(key)) return otherwise;
  const std::string_view word = required(key);
  const bool value = word == "1" || is_word(word, "true");
  expect(value || word == "0" || is_word(word, "false"), key, "True or False");
  return value;
}

double NodeAttributes::number(std::string_view key, std::optional<double> otherwise) const {
  if (!has(key) && otherwise.has_value()) return *otherwise;
  const std::optional<double> value = parsed<double>(required(key));
  expect(value.has_value(), key, "a number");
  return *value;
}

int NodeAttributes::integer(std::string_view key, std::optional<int> otherwise) const {
  if (!has(key) && otherwise.has_value()) return *otherwise;
  const std::optional<int> value = parsed<int>(required(key));
  expect(value.has_value(), key, "an integer of 32 bits");
  return *value;
}

int NodeAttributes::count(std::string_view key, std::optional<int> otherwise, std::int64_t most) const {
  const int value = integer(key, otherwise);
  expect(value >= 1 && value <= most, key, fmt::format("from 1 to {}", most));
  return value;
}

std::string NodeAttributes::choice(std::string_view key, std::initializer_list<std::string_view> allowed,
                                   bool is_optional) const {
  const std::string_view word = is_optional && !has(key) ? *allowed.begin() : required(key);
  expect(std::ranges::find(allowed, word) != allowed.end(), key,
         fmt::format("one of {}", fmt::join(allowed.begin(), allowed.end(), ", ")));
  return std::string(word);
}

std::optional<DType> NodeAttributes::dtype(std::string_view key) const {
  if (!has(key) || required(key) == "-1") return {};
  for (std::size_t code = 0; code < kTypes.size(); ++code) {
    if (required(key) == kTypes[code].first || required(key) == std::to_string(code))
      return kTypes[code].second;
  }
  expect(false, key, "an element type");
  return {};
}

std::vector<std::string_view> NodeAttributes::elements(std::string_view key) const {
  // Reshape can use up to three codes for one axis.
  constexpr std::size_t kMostElements = std::size_t{4} * Shape::kMaxRank;
  std::string_view rest = text(key).value_or("");
  if ((rest.starts_with('(') && rest.ends_with(')')) || (rest.starts_with('[') && rest.ends_with(']')))
    rest = trimmed(rest.substr(1, rest.size() - 2));
  std::vector<std::string_view> values;
  while (!rest.empty()) {
    const std::size_t comma = std::min(rest.find(','), rest.size());
    values.push_back(trimmed(rest.substr(0, comma)));
    expect(values.size() <= kMostElements, key, "a shorter tuple");
    rest = trimmed(rest.substr(std::min(comma + 1, rest.size())));
  }
  return values;
}

std::vector<std::optional<std::int64_t>> NodeAttributes::bounds(std::string_view key) const {
  std::vector<std::optional<std::int64_t>> values;
  for (const std::string_view element : elements(key)) {
    values.push_back(parsed<std::int64_t>(element));
    expect(values.back().has_value() || element == "None", key, "a tuple of integers");
  }
  return values;
}

std::vector<double> NodeAttributes::numbers(std::string_view key, std::vector<double> otherwise,
                                            std::size_t count) const {
  if (!has(key)) return otherwise;
  std::vector<double> values;
  for (const std::string_view element : elements(key)) {
    const std::optional<double> value = parsed<double>(element);
    expect(value.has_value(), key, "a tuple of numbers");
    values.push_back(*value);
  }
  expect(count == 0 ? !values.empty() : values.size() == count, key,
         count == 0 ? "at least one number" : fmt::format("{} numbers", count));
  return values;
}

std::vector<int> NodeAttributes::integers(std::string_view key) const {
  std::vector<int> values;
  for (const std::optional<std::int64_t>& value : bounds(key)) {
    expect(value.has_value() && std::in_range<int>(*value), key, "a tuple of integers of 32 bits");
    values.push_back(static_cast<int>(*value));
  }
  return values;
}

Shape NodeAttributes::shape(std::string_view key) const {
  const std::vector<int> values = integers(key);
  expect(values.size() <= Shape::kMaxRank, key, fmt::format("a shape of at most {} axes", Shape::kMaxRank));
  Shape result;
  for (const int size : values) result.push_back(size);
  return result;
}

Shape NodeAttributes::sizes(std::string_view key, int axes, int least) const {
  Shape result = shape(key);
  if (result.rank() == 0) {
    while (result.rank() < axes) result.push_back(least);
  }
  const auto fits = [&](std::int64_t size) { return size >= least && size <= kMostSize; };
  expect(result.rank() == axes && std::ranges::all_of(result, fits), key,
         fmt::format("{} sizes from {} to {}", axes, least, kMostSize));
  return result;
}

}  // namespace sluice::detail::mxnet
