// Operators that move, pick and sort values.
#include "tests/ops/cases/cases.h"

namespace sluice::testing {
namespace {

using enum Input::Kind;
// A list in braces does not lead to its elements' namespace.
using reference::concatenate;
using reference::stack;
using sluice::concatenate;
using sluice::stack;

Calls blocks() { return each({{4, 6, 5}, {2, 16, 3, 5}, {40, 30, 37}}) + each({{2, 4, 3}}, -9, 9, integer); }
Calls tiny() { return each({{1, 2, 1}}); }

Calls joined() {
  return {{{{2, 3, 4}}, {{2, 1, 4}}},
          {{{2, 16, 3, 2}}, {{2, 8, 3, 2}}},
          {{{2, 0}}, {{2, 3}}},
          {{{2, 2}}, {{2, 3}, -9, 9, integer}}};
}

/// A table, indices into its axis 1, and values for them.
Calls indexed(const std::vector<std::pair<Shape, Shape>>& shapes) {
  Calls calls;
  for (const auto& [table, indices] : shapes) {
    const auto size = static_cast<double>(table[1]);
    calls.push_back({{table}, {indices, -size, size, integer}, {indices}});
  }
  return calls;
}

Calls gathered() {
  return indexed({{{3, 5}, {3, 7}},
                  {{2, 4, 70}, {2, 3, 70}},
                  {{2, 16, 2, 3}, {2, 5, 2, 3}},
                  {{3, 4, 2}, {1, 2, 1}},
                  {{3, 4}, {3, 0}},
                  {{2, 900}, {2, 700}}});
}

/// A table, a vector of indices into its axis 1, and a slice for each.
Calls sliced() {
  return {{{{3, 5}}, {{7}, -5, 5, integer}, {{3, 7}}},
          {{{2, 16, 2, 3}}, {{5}, 0, 9, integer}, {{2, 5, 2, 3}}}};
}

/// Rows, and segments for them that leave the last of 7 empty.
Calls segmented() {
  Calls calls;
  for (const Shape& rows : std::vector<Shape>{{9}, {0, 3}, {12, 3}, {8, 16, 2, 2}, {300, 130}})
    calls.push_back({{rows}, {{rows[0]}, 0, 6, integer}});
  return calls + Calls{{{{20, 9}, -1, 1, extreme}, {{20}, 0, 6, integer}}};
}

Calls sortable() {
  return each({{3, 4, 5}, {2, 3, 230}, {2, 16, 3, 2}}) + each({{2, 9, 33}}, -2, 2, whole) + with_nans() +
         each({{2, 5, 7}}, -3, 3, integer);
}

}  // namespace

std::vector<Case> arrangement_cases() {
  // clang-format off
  return {
    {"reshape", each({{12}, {2, 3, 4}, {2, 48, 2, 3}}), [](auto& x) { return reshape(x[0], {2, -1, 3}); }},
    {"flatten", images(), [](auto& x) { return flatten(x[0]); }},
    {"broadcast_to", each({{}, {5}, {16, 1, 1}, {1, 16, 3, 5}, {2, 16, 3, 1}}), [](auto& x) { return broadcast_to(x[0], {3, 2, 16, 3, 5}); }},
    {"broadcast integers", each({{5}, {3, 1}}, -9, 9, integer), [](auto& x) { return broadcast_to(x[0], {3, 5}); }},
    {"copy", sizes() + images(), [](auto& x) { return copy(x[0]); }},
    {"to_device", sizes(), [](auto& x) { return to_device(square(to_device(x[0], cpu())), default_device()); }},
    {"astype int64", sizes(-9, 9), [](auto& x) { return astype(x[0], DType::int64); }, kFlat},
    {"astype float32", each({{37}, {2, 16, 3, 3}}, -99, 99, integer), [](auto& x) { return astype(x[0], DType::float32); }},
    {"astype, through every type", each({{37}, {2, 16, 3, 3}}, 0, 200, whole), [](auto& x) { return astype(astype(astype(astype(astype(x[0], DType::float16), DType::int32), DType::uint8), DType::float64), DType::bfloat16) + astype(x[0], DType::boolean) * 0.5; }, kFlat},
    {"expand_dims and squeeze", blocks(), [](auto& x) { return squeeze(expand_dims(expand_dims(x[0], -1), 1), -1); }},

    {"transpose", blocks() + with_empty_axes() + each({{}, {3}}), [](auto& x) { return transpose(x[0]); }},
    {"transpose by axes", each({{2, 16, 3, 5}, {1, 2, 1, 3}}), [](auto& x) { return transpose(x[0], {2, 0, -1, 1}); }},
    {"swapaxes", blocks(), [](auto& x) { return swapaxes(x[0], 1, -1); }},
    {"flip", blocks() + with_empty_axes(), [](auto& x) { return flip(x[0], 1); }},
    {"slice", blocks() + tiny() + with_empty_axes(), [](auto& x) { return slice(x[0], {{1}, {.stop = -1, .step = 2}, {-3, 99}}); }},
    {"slice backwards", blocks() + tiny(), [](auto& x) { return slice(x[0], {{.step = -1}, {99, 0, -3}, {-2, -99, -1}}); }},
    {"slice of one axis", blocks(), [](auto& x) { return slice(x[0], -1, {1, 3}); }},
    {"assign_slice", {{{{4, 6, 5}}, {{3, 1}}}, {{{2, 6, 3, 5}}, {{1, 3, 3, 5}}}, {{{2, 6, 1}}, {{}}}}, [](auto& x) { auto y = x[0] * 2; return assign_slice(y, {{1}, {.step = -2}}, x[1]); }},
    {"assign_slice from itself", blocks(), [](auto& x) { auto y = copy(x[0]); return assign_slice(y, {{.step = -1}}, y); }},
    {"concatenate", joined(), [](auto& x) { return concatenate({x[0], x[1], x[0]}, 1); }},
    {"stack", blocks(), [](auto& x) { return stack({x[0], square(x[0])}, -2); }},
    {"split", blocks(), [](auto& x) { const auto parts = split(x[0], 2, 1); return parts[0] * parts[1]; }},
    {"split_sizes, with a part unused", each({{3, 6}, {2, 6, 2, 3}}), [](auto& x) { return split_sizes(x[0], {1, 0, 3, 2}, 1)[2]; }},
    {"unstack into many, and stack", each({{40, 3}}), [](auto& x) { auto parts = unstack(x[0]); parts[35] = full_like(parts[1], 2); parts[3] = parts[38]; return stack(parts, 1); }},
    {"tile", each({{3}, {2, 3}, {2, 1, 2, 2}}), [](auto& x) { return tile(x[0], {2, 1, 3}); }},
    {"repeat", blocks(), [](auto& x) { return repeat(x[0], 3, 1); }},
    {"unfold", blocks(), [](auto& x) { return unfold(x[0], 1, 3, 2); }},
    {"pad", blocks() + with_empty_axes(), [](auto& x) { return pad(x[0], {{1, 0}, {2, 3}}); }},
    {"pad with a value", blocks(), [](auto& x) { return pad(x[0], {{0, 2}}, {.value = 7}); }},
    {"pad with the edge", blocks() + tiny(), [](auto& x) { return pad(x[0], {{1, 0}, {2, 3}}, {.mode = PadMode::edge}); }},
    {"pad by reflection", blocks() + tiny(), [](auto& x) { return pad(x[0], {{1, 0}, {2, 7}}, {.mode = PadMode::reflect}); }},
    {"pad by wrapping", blocks() + tiny(), [](auto& x) { return pad(x[0], {{1, 0}, {2, 7}}, {.mode = PadMode::wrap}); }},
    {"roll", blocks() + with_empty_axes(), [](auto& x) { return roll(x[0], 9, 1) + (2 * roll(x[0], -1, 0)); }},
    {"diag", each({{4}, {3, 5}, {5, 3}}), [](auto& x) { return diag(x[0], 1); }},
    {"diag below", each({{4}, {3, 5}, {5, 3}}), [](auto& x) { return diag(x[0], -2); }},
    {"searchsorted", {{{{13}, -3, 3, whole}, {{4, 5}, -4, 4, whole}}, {{{1}}, {{7}}}}, [](auto& x) { return searchsorted(sort(x[0]), x[1]) + (100 * searchsorted(sort(x[0]), x[1], {.right = true})); }, kFlat},
    {"einsum", {{{{2, 3, 4}}, {{2, 5, 4}}, {{5}}}}, [](auto& x) { return einsum("bqd,bkd,k->kqb", std::vector{x[0], x[1], x[2]}); }},
    {"einsum without a matmul", {{{{3, 4}}, {{3, 4}}, {{5}}}}, [](auto& x) { return einsum("bd,bd,k->kb", std::vector{x[0], x[1], x[2]}); }},
    {"einsum of a diagonal", {{{{3, 2, 3}}}}, [](auto& x) { return einsum("iji->j", std::vector{x[0]}); }},
    {"grid_sample", {{{{2, 3, 4, 5}}, {{2, 2, 3, 2}, -1.3, 1.3}}}, [](auto& x) { return grid_sample(x[0], x[1]) + grid_sample(x[0], x[1], {.padding = GridSampleOptions::Padding::border, .align_corners = true}); }},
    {"tril and triu", blocks(), [](auto& x) { return tril(x[0], -1) + 2 * triu(x[0], 2); }},

    {"take", indexed({{{3, 5}, {}}, {{2, 4, 70}, {3, 2}}, {{2, 16, 2, 3}, {5}}, {{3, 4}, {0}}, {{0, 4}, {2}}}), [](auto& x) { return take(x[0], x[1], 1); }},
    {"take one index", blocks(), [](auto& x) { return take(x[0], -2, 1); }},
    {"take_along_axis", gathered() + indexed({{{1, 5}, {3, 2}}}), [](auto& x) { return take_along_axis(x[0], x[1], 1); }},
    {"put_along_axis", gathered(), [](auto& x) { return put_along_axis(x[0], x[1], x[2], 1); }, kFlat},
    {"put_along_axis at distinct places", each({{3, 5}, {2, 9, 4}}), [](auto& x) { const auto top = topk(x[0], 2, {.axis = 1}); return put_along_axis(x[0], top.indices, square(top.values), 1); }},
    {"add_along_axis", gathered(), [](auto& x) { return add_along_axis(x[0], x[1], x[2], 1); }},
    {"scatter_reduce by the maximum", gathered(), [](auto& x) { return scatter_reduce(x[0], x[1], x[2], 1, ScatterReduction::max); }},
    {"scatter_reduce by the minimum, without self", gathered(), [](auto& x) { return scatter_reduce(x[0], x[1], x[2], 1, ScatterReduction::min, {false}); }},
    {"scatter_reduce by the mean", gathered(), [](auto& x) { return scatter_reduce(x[0], x[1], x[2], 1, ScatterReduction::mean) + (2 * scatter_reduce(x[0], x[1], x[2], 1, ScatterReduction::mean, {false})); }},
    {"index_reduce", sliced(), [](auto& x) { return mean(index_reduce(x[0], x[1], x[2], 1, ScatterReduction::min), {{0}, true}) + index_reduce(x[0], x[1], x[2], 1, ScatterReduction::sum, {false}); }},
    {"segment_sum and segment_mean", segmented(), [](auto& x) { return segment_sum(x[0], x[1], 7) + (2 * segment_mean(x[0], x[1], 7)); }},
    {"segment_max and segment_min", segmented(), [](auto& x) { return segment_max(x[0], x[1], 7) + (2 * segment_min(x[0], x[1], 7)); }},
    {"embedding", {{{{7, 3}}, {{2, 5}, 0, 7, integer}}, {{{300, 130}}, {{500}, 0, 300, integer}}}, [](auto& x) { return embedding(x[1], x[0]); }},
    {"one_hot", each({{}, {7}, {2, 3}, {0}}, 0, 5, integer), [](auto& x) { return one_hot(x[0], 5); }},

    {"cumsum", blocks() + tiny() + with_empty_axes(), [](auto& x) { return cumsum(x[0], 1); }},
    {"sort", sortable() + tiny() + with_empty_axes(), [](auto& x) { return sort(x[0]); }},
    {"sort descending", sortable(), [](auto& x) { return sort(x[0], {.axis = 1, .descending = true}); }},
    {"argsort", sortable(), [](auto& x) { return argsort(x[0]) + 1000 * argsort(x[0], {.descending = true}); }, kFlat},
    {"topk", sortable(), [](auto& x) { return topk(x[0], 2).values; }},
    {"the indices of the smallest", sortable(), [](auto& x) { return topk(x[0], 2, {.axis = 1, .largest = false}).indices; }, kFlat},
  };
  // clang-format on
}

}  // namespace sluice::testing
