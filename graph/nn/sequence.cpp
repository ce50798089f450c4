#include <sluice/nn/sequence.h>
#include <sluice/ops.h>

#include <cmath>
#include <utility>

#include "graph/nn/weights.h"
#include "ops/attention/attention.h"
#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/elementwise/elementwise.h"

namespace sluice::nn {
namespace {

using detail::require;

/// Splits a state into one array for each layer and direction. All are undefined if `whole` is undefined.
std::vector<Array> states_of(const Array& whole, std::size_t count) {
  if (!whole.defined()) return std::vector<Array>(count);
  require(whole.rank() == 3 && std::cmp_equal(whole.shape()[0], count),
          "needs a state ({}, N, hidden), but got {}", count, whole.shape());
  return unstack(whole);
}

Linear projection(std::int64_t width, std::int64_t heads, const MultiHeadAttentionOptions& options,
                  Where where) {
  detail::checked_call("MultiHeadAttention", where, [&] {
    require(width > 0 && heads > 0 && width % heads == 0, "a width of {} does not divide into {} heads",
            width, heads);
  });
  Linear layer(width, width, {.bias = options.bias, .dtype = options.dtype}, where);
  const double bound = std::sqrt(1.5 / static_cast<double>(width));
  layer.parameters()[0].value.assign(uniform(-bound, bound, {width, width}, {options.dtype}));
  return layer;
}

struct Tokens {
  Array query;
  Array key;
  Array value;
};

/// Zeroes the tokens that no head uses, since a NaN in them would reach the projections' gradients.
Tokens without_hidden(const Tokens& given, std::int64_t heads, const AttentionOptions& options) {
  const Shape scores =
      detail::joined(detail::broadcast_shapes({given.query.shape()[0]}, {given.key.shape()[0]}),
                     {heads, given.query.shape()[1], given.key.shape()[1]});
  if (!detail::may_leave_out(scores, options)) return given;
  Array visible = detail::is_visible(detail::attention_bias(scores, given.query, given.key, options));
  while (visible.rank() < scores.rank()) visible = expand_dims(visible, 0);
  const Array sees_any = expand_dims(any(visible, {.axes = {1, 3}}), -1);
  const Array is_seen = expand_dims(any(visible, {.axes = {1, 2}}), -1);
  return {detail::masked(given.query, sees_any), detail::masked(given.key, is_seen),
          detail::masked(given.value, is_seen)};
}

}  // namespace

Recurrent::Recurrent(bool has_cell, std::int64_t inputs, std::int64_t hidden, const RecurrentOptions& options,
                     Where where)
    : has_cell_(has_cell), options_(options) {
  const std::string_view name = has_cell ? "Lstm" : "Gru";
  const std::int64_t rows = detail::parameter_shape(name, {(has_cell ? 4 : 3) * hidden, inputs}, where)[0];
  detail::check_dropout(name, options.dropout, where);
  detail::checked_call(name, where, [&] {
    require(options.layers > 0, "needs at least one layer, but got {}", options.layers);
  });
  const int directions = options.bidirectional ? 2 : 1;
  const double bound = 1 / std::sqrt(hidden);
  for (int index = 0; index < options.layers * directions; ++index) {
    const auto make = [&](std::string_view role, const Shape& shape) {
      return add_parameter(
          fmt::format("{}_l{}{}", role, index / directions, index % directions == 1 ? "_reverse" : ""),
          uniform(-bound, bound, shape, {options.dtype}),
          detail::options_in(options.dtype, {.decay = shape.rank() > 1}), where);
    };
    weights_.push_back({make("weight_ih", {rows, index < directions ? inputs : directions * hidden}),
                        make("weight_hh", {rows, hidden}), options.bias ? make("bias_ih", {rows}) : Array(),
                        options.bias ? make("bias_hh", {rows}) : Array()});
  }
}

RecurrentResult Recurrent::operator()(const Array& x, const RecurrentState& initial, const Array& lengths,
                                      Where where) {
  const Call call(*this, x, where);
  RecurrentResult result = run(call.input(), initial, lengths);
  result.output = call.output(result.output);
  return result;
}

Array Recurrent::forward(const Array& x) { return run(x, {}, {}).output; }

RecurrentResult Recurrent::run(const Array& x, const RecurrentState& initial, const Array& lengths) {
  return detail::composed(has_cell_ ? "Lstm" : "Gru", {x}, caller(), [&] {
    std::vector<Array> hidden = states_of(initial.hidden, weights_.size());
    std::vector<Array> cells = states_of(initial.cell, weights_.size());
    Array values = x;
    const auto run_one = [&](std::size_t index, bool reverse) {
      const RecurrentResult result = (has_cell_ ? lstm : gru)(
          values, weights_[index], {hidden[index], cells[index]}, {lengths, reverse}, caller());
      hidden[index] = result.state.hidden;
      cells[index] = result.state.cell;
      return result.output;
    };
    for (std::size_t index = 0; index < weights_.size(); ++index) {
      if (index > 0 && training()) values = dropout(values, options_.dropout);
      const Array onwards = run_one(index, false);
      values = options_.bidirectional ? concatenate({onwards, run_one(++index, true)}, 2) : onwards;
    }
    return RecurrentResult{values, {stack(hidden), has_cell_ ? stack(cells) : Array()}};
  });
}

MultiHeadAttention::MultiHeadAttention(std::int64_t width, std::int64_t heads,
                                       const MultiHeadAttentionOptions& options, Where where)
    : heads_(heads),
      options_(options),
      query_(&add("query", projection(width, heads, options, where))),
      key_(&add("key", projection(width, heads, options, where))),
      value_(&add("value", projection(width, heads, options, where))),
      output_(&add("output", projection(width, heads, options, where))) {
  detail::check_dropout("MultiHeadAttention", options.dropout, where);
}

Array MultiHeadAttention::operator()(const Array& query, const Array& key, const Array& value,
                                     const Array& mask, Where where) {
  const Call call(*this, query, where);
  return call.output(attend(call.input(), key, value, mask));
}

Array MultiHeadAttention::forward(const Array& x) { return attend(x, x, x, {}); }

Array MultiHeadAttention::attend(const Array& query, const Array& key, const Array& value,
                                 const Array& mask) {
  return detail::composed("MultiHeadAttention", {query, key, value}, caller(), [&] {
    for (const Array& x : {query, key, value})
      require(x.rank() == 3, "needs arrays (N, tokens, width), but got {}", x.shape());
    require(key.shape()[1] == value.shape()[1], "needs a value for each key, but got {} and {}",
            value.shape(), key.shape());
    const auto heads_of = [&](Linear& layer, const Array& x) {
      const Array projected = layer(x);
      return swapaxes(reshape(projected, {x.shape()[0], x.shape()[1], heads_, x.shape()[2] / heads_}), 1, 2);
    };
    const AttentionOptions options{.mask = mask,
                                   .causal = options_.causal,
                                   .dropout = training() ? options_.dropout : 0,
                                   .alignment = options_.alignment};
    const Tokens tokens = without_hidden({query, key, value}, heads_, options);
    const Array queries = heads_of(*query_, tokens.query);
    const Array keys = heads_of(*key_, tokens.key);
    const Array mixed = attention(queries, keys, heads_of(*value_, tokens.value), options);
    return (*output_)(reshape(swapaxes(mixed, 1, 2), query.shape()));
  });
}

}  // namespace sluice::nn
