#include "ops/attention/attention.h"

#include <sluice/ops.h>

#include <cmath>
#include <limits>

#include <array>
#include "ops/attention/blocked.h"
#include "ops/autograd/gradients.h"
#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/core/tape.h"
#include "ops/elementwise/elementwise.h"
#include "ops/matmul/matmul.h"

namespace sluice {
namespace {

using detail::masked;
using detail::require;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

ReduceOptions along(int axis) { return {.axes = {axis}, .keepdims = true}; }

/// Returns a float32 1 for each finite row, and 0 for the others.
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

/// Returns the number of the query's heads that share each head of x, or 1 if the heads are not grouped.
std::int64_t group_of(const Array& query, const Array& x) {
  if (query.rank() < 3 || x.rank() < 3 || x.shape()[-3] == 0 || query.shape()[-3] % x.shape()[-3] != 0)
    return 1;
  return std::max<std::int64_t>(query.shape()[-3] / x.shape()[-3], 1);
}

/// Returns the batch axes that x has once its heads are repeated for the query's.
Shape batch_for(const Array& query, const Array& x) {
  Shape batch = detail::axes_of(x.shape(), 0, x.rank() - 2);
  if (batch.rank() > 0) batch[-1] *= group_of(query, x);
  return batch;
}

Array with_repeated_heads(const Array& query, const Array& x) {
  return group_of(query, x) > 1 && x.shape()[-3] > 1 ? repeat(x, group_of(query, x), -3) : x;
}

Array decomposed(const Shape& scores, const Array& query, const Array& keys, const Array& values,
                 const AttentionOptions& options) {
  const Array key = with_repeated_heads(query, keys);
  const Array value = with_repeated_heads(query, values);
  const Array bias = detail::attention_bias(scores, query, key, options);
  if (!bias.defined() || scores.size() == 0) return weighted_values(query, key, value, {}, options);
  return masked_attention(query, key, value, bias, detail::may_leave_out(scores, options), options);
}

Shape batch_of(const Array& x) { return detail::axes_of(x.shape(), 0, x.rank() - 2); }

std::int64_t causal_offset(const Shape& scores, const AttentionOptions& options) {
  const std::int64_t queries = scores[-2];
  const std::int64_t keys = scores[-1];
  if (options.key_length.defined()) return 0;
  require(queries == keys || options.alignment.has_value(),
          "a causal mask of {} queries and {} keys needs an alignment: CausalAlignment::bottom_right if the "
          "queries are the last tokens, or top_left if they are the first",
          queries, keys);
  return options.alignment == CausalAlignment::bottom_right ? keys - queries : 0;
}

bool can_run_in_blocks(const Shape& scores, const Array& query, const Array& key, const Array& value,
                       const AttentionOptions& options) {
  const bool learns_mask = options.mask.defined() && detail::carries_gradient(options.mask);
  const bool learns_cache = options.key_length.defined() &&
                            std::ranges::any_of(std::array{query, key, value}, detail::carries_gradient);
  return !detail::records_composites() && !learns_cache && options.dropout == 0 && !learns_mask &&
         scores.rank() <= 4 && detail::require_floats({query, key, value}) != DType::float64 &&
         std::min({query.size(), key.size(), value.size()}) > 0 &&
         detail::broadcasts_to(batch_for(query, value), detail::axes_of(scores, 0, scores.rank() - 2));
}

Array in_blocks(const Shape& scores, const Array& query, const Array& key, const Array& value,
                const AttentionOptions& options) {
  const Shape batch = detail::axes_of(scores, 0, scores.rank() - 2);
  // A lone batch axis comes first, where it leaves the result in order.
  const auto with_heads = [&](const Array& x) {
    Shape shape{1, 1, x.shape()[-2], x.shape()[-1]};
    for (int axis = 1; axis <= x.rank() - 2; ++axis) shape[batch.rank() - axis] = x.shape()[-2 - axis];
    return x.shape() == shape ? x : reshape(x, shape);
  };
  const auto spread = [](const Array& x, const Shape& shape) {
    return x.shape() == shape ? x : broadcast_to(x, shape);
  };
  std::vector<Array> operands;
  const std::int64_t group =
      batch.rank() == 2 && group_of(query, key) == group_of(query, value) ? group_of(query, key) : 1;
  for (const Array& x : {query, key, value}) {
    Shape shape = detail::joined(batch, {x.shape()[-2], x.shape()[-1]});
    if (group > 1 && !operands.empty()) shape[1] /= group;
    operands.push_back(with_heads(spread(group > 1 ? x : with_repeated_heads(query, x), shape)));
  }
  if (options.mask.defined()) {
    const Array bias = detail::attention_bias(scores, query, key, {.mask = options.mask});
    operands.push_back(
        with_heads(spread(bias, detail::joined(batch_of(bias), {bias.shape()[-2], scores[-1]}))));
  }
  if (options.key_length.defined()) operands.push_back(astype(options.key_length, DType::int64));
  const detail::ScoreRule rule{scale_of(query, options),
                               options.causal ? std::optional(causal_offset(scores, options)) : std::nullopt,
                               options.window, options.key_length.defined()};
  const Array result =
      detail::apply_into(std::make_shared<detail::BlockedAttention>(rule), operands, {}, Where::current())[0];
  if (batch.rank() == 2) return swapaxes(result, 1, 2);
  return reshape(result, detail::joined(batch, {scores[-2], value.shape()[-1]}));
}

detail::TensorType by_token(const detail::TensorType& x) {
  return x.with(Shape{x.shape[0], x.shape[2], x.shape[1], x.shape[3]});
}

}  // namespace

namespace detail {

std::vector<TensorType> BlockedAttention::infer(std::span<const TensorType> inputs) const {
  TensorType result = by_token(inputs[0]);
  result.shape[3] = inputs[2].shape[3];
  return {result, inputs[0].with(axes_of(inputs[0].shape, 0, 3)).with(DType::float32)};
}

double BlockedAttention::flops(std::span<const TensorType> inputs) const {
  return 2 * static_cast<double>(axes_of(inputs[0].shape, 0, 3).size()) *
         static_cast<double>(inputs[1].shape[2] * (inputs[1].shape[3] + inputs[2].shape[3]));
}

std::vector<Array> BlockedAttention::gradient(const Backward& backward) const {
  const std::span<const Array> inputs = backward.inputs;
  if (is_taping()) {
    const AttentionOptions options{
        .mask = inputs.size() > 3 ? inputs[3] : Array(),
        .causal = rule.causal_offset.has_value(),
        .scale = rule.scale,
        .alignment = rule.causal_offset == 0 ? CausalAlignment::top_left : CausalAlignment::bottom_right,
        .window = rule.window};
    const Shape scores = joined(axes_of(inputs[0].shape(), 0, 3), {inputs[1].shape()[2]});
    const auto decomposition = [&](std::span<const Array> x) {
      return std::vector{swapaxes(decomposed(scores, x[0], x[1], x[2], options), 1, 2)};
    };
    return pull_back(decomposition, inputs, backward.wanted, backward.gradients);
  }
  std::vector operands{inputs[0],           inputs[1],           inputs[2],
                       backward.gradient(), backward.outputs[0], backward.outputs[1]};
  if (inputs.size() > 3) operands.push_back(inputs[3]);
  std::vector<Array> gradients =
      apply_into(std::make_shared<BlockedAttentionBackward>(rule), operands, {}, Where::current());
  for (std::size_t i = 0; Array& gradient : gradients) {
    const Shape& own = inputs[i++].shape();
    if (const std::int64_t group = gradient.shape()[2] / own[1]; group > 1)
      gradient = sum(reshape(gradient, {own[0], own[2], own[1], group, own[3]}), {.axes = {3}});
    gradient = swapaxes(gradient, 1, 2);
  }
  gradients.resize(inputs.size());
  return gradients;
}

std::vector<TensorType> BlockedAttentionBackward::infer(std::span<const TensorType> inputs) const {
  std::vector types{by_token(inputs[0]), by_token(inputs[1]), by_token(inputs[2])};
  if (inputs[0].device.is_gpu()) return types;
  for (TensorType& type : types) type.shape[2] = inputs[0].shape[1];
  return types;
}

}  // namespace detail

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
  const std::int64_t offset = causal_offset(scores, options);
  const IntegerOptions indices{.device = device};
  Array last_seen = expand_dims(arange(scores[-2], indices), 1);
  if (options.key_length.defined()) {
    last_seen = last_seen + (clip(astype(options.key_length, DType::int64), 0, scores[-1]) - scores[-2]);
  } else if (options.alignment == CausalAlignment::bottom_right) {
    last_seen = last_seen + offset;
  }
  const Array keys = arange(scores[-1], indices);
  Array is_seen = keys <= last_seen;
  if (options.window) is_seen = logical_and(is_seen, last_seen - keys < *options.window);
  return where(is_seen, bias.defined() ? bias : nothing, kHidden);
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
    require(options.causal || (!options.window && !options.key_length.defined()),
            "a window or a key length needs `causal`");
    require(options.window.value_or(1) > 0, "the window must be positive, but is {}",
            options.window.value_or(1));
    if (const Array& length = options.key_length; length.defined()) {
      require(length.rank() == 0 && !is_floating(length.dtype()),
              "the key length must be an integer scalar, but is {} {}", to_string(length.dtype()),
              length.shape());
    }
    const Shape scores = detail::joined(detail::broadcast_shapes(batch_of(query), batch_for(query, key)),
                                        {query.shape()[-2], key.shape()[-2]});
    return (can_run_in_blocks(scores, query, key, value, options) ? in_blocks : decomposed)(
        scores, query, key, value, options);
  });
}

}  // namespace sluice
