#include "io/onnx/document.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ops/core/checks.h"

namespace sluice::detail::onnx {
namespace {

using enum StoredType;
using TypePair = std::pair<TypeCode, StoredType>;
// clang-format off
constexpr std::array<TypePair, 13> kTypes{{
    {1, float32}, {2, uint8}, {3, int8}, {4, uint16}, {5, int16}, {6, int32}, {7, int64}, {9, boolean},
    {10, float16}, {11, float64}, {12, uint32}, {13, uint64}, {16, bfloat16}}};
// clang-format on

}  // namespace

TypeCode code_of(StoredType type) { return std::ranges::find(kTypes, type, &TypePair::second)->first; }

StoredType stored_type_for(TypeCode code) {
  const auto* found = std::ranges::find(kTypes, code, &TypePair::first);
  require(found != kTypes.end(), "ONNX's data type {} is not one that Sluice has", code);
  return found->second;
}

}  // namespace sluice::detail::onnx
