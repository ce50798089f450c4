#include "ops/attention/attention.h"

#include <sluice/ops.h>

#include <cmath>
#include <limits>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/elementwise/elementwise.h"
#include "ops/matmul/matmul.h"

namespace sluice {
namespace {

using detail::masked;
using detail::require;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

ReduceOptions along(int axis) { return {.axes = {axis}, .keepdims = true}; }

/// Returns a float32 1 for each finite row, and 0 for the others. It avoids comparisons, which do not fuse.
Array finite_rows(const Array& x) {
  if (x.shape()[-1] == 0) return ones({x.shape()[-2], 1}, {.device = x.device()});
  const Array one_or_nan = astype((mean(detail::alias_of(x), along(-1)) * 0) + 1, DType::float32);
  return masked(one_or_nan, one_or_nan);
}

Array rows_kept(const Array& x, const Array& keeps) { return masked(x, astype(keeps, x.dtype())); }

/// Returns, for each query of a square causal mask, a positive number if it sees a marked key, and else 0.
Array sees_marked_past(const Array& marks) {
  const auto tokens = static_cast<double>(marks.shape()[-2]);
  const Array remaining = expand_dims(arange(tokens, 0, -1, {.device = marks.device()}), 1);
  return relu(max(marks * remaining, along(-2)) + 1 - remaining);
}

double scale_of(const Array& query, const AttentionOptions& options) {
  return options.scale.value_or(1 / std::sqrt(query.shape()[-1]));
}

Array weighted_values(const Array& query, const Array& key, const Array& value, const Array& bias,
                      const AttentionOptions& options) {
  Array scores = detail::matmul_nd(query * scale_of(query, options), key, true);
  if (bias.defined()) scores = scores + bias;
  return detail::matmul_nd(dropout(softmax(scores), options.dropout), value, false);
}

/// A matmul would propagate a NaN through a weight of 0. So keys and values that are not finite are zeroed,
/// and the NaN is restored only for the queries that see such a key or value.
Array masked_attention(const Array& query, const Array& key, const Array& value, const Array& bias,
                       bool may_leave_out, const AttentionOptions& options) {
  const Array finite_keys = finite_rows(key);
  const Array finite_values = finite_rows(value);
  const Array spoilt = 1 - (finite_keys * finite_values);
  const auto with_nan = [](const Array& result, const Array& counts) {
    return result + astype(sqrt(-counts), result.dtype());
  };
  if (!may_leave_out) {
    return with_nan(
        weighted_values(query, rows_kept(key, finite_keys), rows_kept(value, finite_values), bias, options),
        sees_marked_past(spoilt));
  }
  const Array visible = astype(detail::is_visible(bias), DType::float32);
  const Array sees_any = max(visible, along(-1));
  const Array is_seen = swapaxes(max(visible, along(-2)), -1, -2);
  // The softmax of a fully masked row would be NaN, so the row is unmasked and its result is zeroed.
  const Array result =
      weighted_values(rows_kept(query, sees_any), rows_kept(key, finite_keys * is_seen),
                      rows_kept(value, finite_values * is_seen), rows_kept(bias, sees_any), options);
  return with_nan(rows_kept(result, sees_any), sum(visible * swapaxes(spoilt, -1, -2), along(-1)));
}

}  // namespace

Array detail::attention_bias(const Shape& scores, const Array& query, const Array& key,
                             const AttentionOptions& options) {
  // Use the scores' own dtype, in which a very negative bias may round to −∞.
  DType dtype = promote_types(query.dtype(), key.dtype());
  if (dtype != DType::float64 && call_settings().precision != DType::float32)
    dtype = call_settings().precision;
  const Device device = query.device();
  const Array nothing = zeros({}, {dtype, device});
  Array bias;
  if (options.mask.defined()) {
    const Array& mask = options.mask;
    require(is_floating(mask.dtype()) || mask.dtype() == DType::boolean,
            "the mask must be booleans or floats, but is {}", to_string(mask.dtype()));
    require(broadcasts_to(mask.shape(), scores), "the mask {} does not broadcast to the scores {}",
            mask.shape(), scores);
    bias = is_floating(mask.dtype()) ? astype(mask, dtype) : where(mask, nothing, kHidden);
    while (bias.rank() < 2) bias = expand_dims(bias, 0);
  }
  if (!options.causal) return bias;
  const std::int64_t queries = scores[-2];
  const std::int64_t keys = scores[-1];
  require(queries == keys || options.alignment.has_value(),
          "a causal mask of {} queries and {} keys needs an alignment: CausalAlignment::bottom_right if the "
          "queries are the last tokens, or top_left if they are the first",
          queries, keys);
  const IntegerOptions indices{.device = device};
  Array last_seen = expand_dims(arange(queries, indices), 1);
  if (options.alignment == CausalAlignment::bottom_right) last_seen = last_seen + (keys - queries);
  return where(arange(keys, indices) <= last_seen, bias.defined() ? bias : nothing, kHidden);
}

Array detail::is_visible(const Array& bias) { return bias != kHidden; }

Array attention(const Array& query, const Array& key, const Array& value, const AttentionOptions& options,
                Where where) {
  return detail::composed("attention", {query, key, value}, where, [&] {
    detail::require_floats({query, key, value});
    require(query.rank() >= 2 && key.rank() >= 2 && value.rank() >= 2 &&
                query.shape()[-1] == key.shape()[-1] && key.shape()[-2] == value.shape()[-2],
            "needs a query (..., queries, width), a key (..., keys, width) and a value (..., keys, any), but "
            "got {}, {} and {}",
            query.shape(), key.shape(), value.shape());
    const auto batch_of = [](const Array& x) { return detail::axes_of(x.shape(), 0, x.rank() - 2); };
    const Shape scores = detail::joined(detail::broadcast_shapes(batch_of(query), batch_of(key)),
                                        {query.shape()[-2], key.shape()[-2]});
    return detail::composite("attention", {query, key, value, options.mask},
                             {{"scale", scale_of(query, options)},
                              {"dropout", options.dropout},
                              {"causal", options.causal},
                              {"bottom_right", options.alignment == CausalAlignment::bottom_right}},
                             [&] {
                               const Array bias = detail::attention_bias(scores, query, key, options);
                               if (!bias.defined() || scores.size() == 0)
                                 return weighted_values(query, key, value, {}, options);
                               return masked_attention(query, key, value, bias,
                                                       detail::may_leave_out(scores, options), options);
                             });
  });
}

}  // namespace sluice
