// Imports Attention. It becomes Sluice's own operator, unless the node caps or returns its scores.
#include <cmath>

#include "io/onnx/read/operators.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

enum Input { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

/// Returns (batch, heads, tokens, width). An input of three axes has its heads side by side.
Array in_heads(const Call& x, Input input, std::string_view count) {
  const Shape shape = x[input].shape();
  require(shape.rank() == x[kQuery].rank() && (shape.rank() == 3 || shape.rank() == 4),
          "its query, key and value must all have 3 axes, or all 4");
  if (shape.rank() == 4) return x[input];
  const int heads = x.integer(count);
  require(heads > 0 && shape[2] % heads == 0, "{} does not split into {} heads", shape, heads);
  return swapaxes(reshape(x[input], {shape[0], shape[1], heads, shape[2] / heads}), 1, 2);
}

Array after_past(const Array& past, const Array& now) {
  return past.defined() ? concatenate({past, now}, 2) : now;
}

/// Limits the keys that a query sees, by their distance from it. A negative bound is none.
struct Reach {
  explicit Reach(const NodeView& node)
      : before(node.integer("left_window_size", -1)),
        after(node.flag("is_causal") ? 0 : node.integer("right_window_size", -1)) {}
  int before;
  int after;
};

/// Returns all that hides or weighs a key, as numbers to add to the scores, or an undefined array for
/// nothing.
Array bias_of(const Call& x, const Array& query, int64_t keys) {
  Array bias;
  const auto keep = [&](const Array& seen) {
    bias = where(seen, bias.defined() ? bias : zeros({}, {query.dtype(), query.device()}), -INFINITY);
  };
  if (x.has_input(kMask)) {
    if (x[kMask].dtype() == DType::boolean) {
      keep(x[kMask]);
    } else {
      bias = astype(x[kMask], query.dtype());
    }
    require(bias.rank() > 0 && bias.shape()[-1] <= keys, "its mask {} does not fit {} keys", bias.shape(),
            keys);
    Shape rest = bias.shape();
    rest[rest.rank() - 1] = keys - rest[-1];
    if (rest[-1] > 0) bias = concatenate({bias, full(rest, -INFINITY, {bias.dtype(), bias.device()})}, -1);
  }
  const int64_t queries = query.shape()[2];
  const Array key_places = arange(keys, {.device = query.device()});
  Array query_places = reshape(arange(queries, {.device = query.device()}), {queries, 1});
  if (x.has_input(kPastKey)) {
    query_places = query_places + x[kPastKey].shape()[2];
  } else if (x.has_input(kKeyCounts)) {
    const Array counts = reshape(x[kKeyCounts], {query.shape()[0], 1, 1, 1});
    query_places = query_places + (counts - queries);
    keep(key_places < counts);
  }
  const Reach reach(x);
  if (reach.before >= 0) keep(key_places >= query_places - reach.before);
  if (reach.after >= 0) keep(key_places <= query_places + reach.after);
  return bias;
}

/// Returns the result, and the stage of the scores that the node asks for.
std::pair<Array, Array> through_scores(const Call& x, const Array& query, const Array& key,
                                       const Array& value, double scale) {
  const DType wide = query.dtype() == DType::float64 ? DType::float64 : DType::float32;
  require(key.shape()[1] > 0 && query.shape()[1] % key.shape()[1] == 0,
          "{} heads of keys cannot serve {} of queries", key.shape()[1], query.shape()[1]);
  const auto for_each_head = [&](const Array& a) {
    return repeat(astype(a, wide), query.shape()[1] / key.shape()[1], 1);
  };
  const Array scores = matmul(astype(query, wide), swapaxes(for_each_head(key), 2, 3)) * scale;
  const double cap = x.number("softcap", 0);
  const Array capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Array bias = bias_of(x, query, key.shape()[2]);
  const Array biased = bias.defined() ? capped + astype(bias, wide) : capped;
  const Array is_blind = max(biased, {.axes = {-1}, .keepdims = true}) == -INFINITY;
  const Array weights = where(is_blind, 0, softmax(where(is_blind, 0, biased)));
  const Arrays stages{scores, capped, biased, weights};
  const int stage = x.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "its qk_matmul_output_mode is {}", stage);
  return {astype(matmul(weights, for_each_head(value)), query.dtype()), astype(stages[stage], query.dtype())};
}

Arrays attended(const Call& x) {
  require(
      x.has_input(kPastKey) == x.has_input(kPastValue) && !(x.has_input(kPastKey) && x.has_input(kKeyCounts)),
      "it needs past keys and values together, and takes no counts of keys with them");
  const Array query = in_heads(x, kQuery, "q_num_heads");
  const Array key = after_past(x[kPastKey], in_heads(x, kKey, "kv_num_heads"));
  const Array value = after_past(x[kPastValue], in_heads(x, kValue, "kv_num_heads"));
  const double scale =
      x.has("scale") ? x.number("scale", 1) : 1 / std::sqrt(static_cast<double>(query.shape()[3]));
  Arrays results{{}, key, value};
  if (x.outputs() > results.size() || x.number("softcap", 0) > 0) {
    const auto [result, scores] = through_scores(x, query, key, value, scale);
    results = {result, key, value, scores};
  } else {
    const Reach reach(x);
    AttentionOptions options{.scale = scale, .alignment = CausalAlignment::top_left};
    options.causal = reach.after == 0 && reach.before < 0 && !x.has_input(kMask) && !x.has_input(kPastKey) &&
                     !x.has_input(kKeyCounts);
    if (!options.causal) options = {.mask = bias_of(x, query, key.shape()[2]), .scale = scale};
    results[0] = attention(query, key, astype(value, query.dtype()), options);
  }
  const Shape shape = results[0].shape();
  if (x[kQuery].rank() == 3)
    results[0] = reshape(swapaxes(results[0], 1, 2), {shape[0], shape[2], shape[1] * shape[3]});
  return results;
}

}  // namespace

void add_attention(Operators& table) { table["Attention"] = {.run = attended, .inputs = 3, .outputs = 4}; }

}  // namespace sluice::detail::onnx
