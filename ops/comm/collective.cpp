#include "ops/comm/collective.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "ops/kernel/half.h"

namespace sluice::detail {
namespace {

template <typename T, typename Function>
void fold(void* total, const void* values, std::int64_t count, Function function) {
  auto* into = static_cast<T*>(total);
  std::transform(into, into + count, static_cast<const T*>(values), into, function);
}

template <typename T>
void fold_numbers(Combine combine, void* total, const void* values, std::int64_t count) {
  switch (combine) {
    case Combine::sum:
      return fold<T>(total, values, count, std::plus());
    case Combine::max:
      return fold<T>(total, values, count,
                     [](T a, T b) { return std::isnan(a) || (a == b ? std::signbit(b) : a > b) ? a : b; });
    case Combine::min:
      return fold<T>(total, values, count,
                     [](T a, T b) { return std::isnan(a) || (a == b ? std::signbit(a) : a < b) ? a : b; });
  }
}

template <auto Encode, auto Decode>
void add_halves(void* total, const void* values, std::int64_t count) {
  fold<std::uint16_t>(total, values, count, [](std::uint16_t a, std::uint16_t b) {
    return static_cast<std::uint16_t>(Encode(Decode(a) + Decode(b)));
  });
}

template <typename Enum, std::size_t N>
const char* pick(Enum value, const std::array<const char*, N>& names) {
  return names.at(static_cast<std::size_t>(value));
}

}  // namespace

std::size_t Collective::bytes() const { return static_cast<std::size_t>(count) * size_of(dtype); }

const char* name_of(Collective::Kind kind) {
  return pick(kind,
              std::array{"all_reduce", "broadcast", "reduce_scatter", "all_gather", "barrier", "launch"});
}

std::string to_string(const Collective& collective) {
  using Kind = Collective::Kind;
  if (collective.kind == Kind::end) return "the end of its work";
  if (collective.kind == Kind::barrier) return "a barrier";
  std::string text = name_of(collective.kind);
  if (collective.key > 0) {
    text = fmt::format("exchange {} with the servers", collective.key);
  } else if (collective.kind == Kind::broadcast) {
    text += fmt::format(" from rank {}", collective.root);
  } else if (collective.kind != Kind::all_gather) {
    text += fmt::format(" ({})", pick(collective.combine, std::array{"sum", "max", "min"}));
  }
  if (collective.key < 0) text = fmt::format("a store's buffer {}, in {}", -collective.key, text);
  return fmt::format("{} of {} {}{}{}", text, collective.count,
                     pick(collective.dtype,
                          std::array{"float32", "float64", "float16", "bfloat16", "int32", "int64", "bytes"}),
                     collective.on_gpu ? " on its GPU" : "",
                     collective.among == RankScope::process ? " within its process" : "");
}

void combine_into(DType dtype, Combine combine, void* total, const void* values, std::int64_t count) {
  switch (dtype) {
    case DType::float32:
      return fold_numbers<float>(combine, total, values, count);
    case DType::float64:
      return fold_numbers<double>(combine, total, values, count);
    case DType::int64:
      return fold_numbers<std::int64_t>(combine, total, values, count);
    case DType::int32:
      return fold_numbers<std::int32_t>(combine, total, values, count);
    case DType::float16:
      return add_halves<to_float16, from_float16>(total, values, count);
    case DType::bfloat16:
      return add_halves<to_bfloat16, from_bfloat16>(total, values, count);
    case DType::uint8:
    case DType::boolean:
      return fold_numbers<std::uint8_t>(combine, total, values, count);
  }
}

}  // namespace sluice::detail
