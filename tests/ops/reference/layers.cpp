// Products, normalisation, losses and the layers for sequences.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "tests/ops/reference/indices.h"

namespace sluice::reference {
namespace {

using std::int64_t;

Tensor reduced(const Tensor& terms, LossReduction reduction) {
  return reduction == LossReduction::none  ? terms
         : reduction == LossReduction::sum ? sum(terms)
                                           : mean(terms);
}

Tensor standardized(const Tensor& x, int64_t length, double epsilon) {
  const Tensor rows = reshape(x, {-1, length});
  const ReduceOptions each{{1}, true};
  return reshape((rows - mean(rows, each)) / sqrt(var(rows, {each.axes, each.keepdims}) + epsilon), x.shape);
}

template <typename Cell>
RecurrentResult recur(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& initial,
                      const RecurrentOptions& options, Cell cell) {
  const Tensor nothing(Shape{x.shape[1], weights.hidden.shape[1]});
  const int64_t blocks = weights.hidden.shape[0] / weights.hidden.shape[1];
  RecurrentState state{initial.hidden + nothing, initial.cell + nothing};
  Tensor output(Shape{x.shape[0]} + nothing.shape);
  for (int step = 0; step < x.shape[0]; ++step) {
    const int time = options.reverse ? static_cast<int>(x.shape[0]) - 1 - step : step;
    const RecurrentState next =
        cell(split(linear(take(x, time), weights.input, weights.input_bias), blocks, 1),
             split(linear(state.hidden, weights.hidden, weights.hidden_bias), blocks, 1), state);
    const Tensor runs = expand_dims(options.lengths > time, -1);
    assign_slice(output, {{time, time + 1}}, runs * next.hidden);
    state = {where(runs, next.hidden, state.hidden), where(runs, next.cell, state.cell)};
  }
  return {output, state};
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.shape.rank() == 1)
    return sum(expand_dims(a, 1) * (b.shape.rank() == 1 ? expand_dims(b, 1) : b),
               {b.shape.rank() == 1 ? std::vector{0, 1} : std::vector{-2}});
  if (b.shape.rank() == 1) return sum(a * b, {.axes = {-1}});
  return sum(expand_dims(a, -1) * expand_dims(b, -3), {.axes = {-2}});
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return sum(expand_dims(x, -2) * weight, {.axes = {-1}}) + bias;
}

Tensor batch_norm(const Tensor& x, const BatchNormState& state, const BatchNormOptions& options) {
  const Tensor rows =
      reshape(x, {x.shape[0], x.shape[1], Shape({x.shape.begin() + 2, x.shape.end()}).size()});
  const auto column = [](const Tensor& per_channel) { return reshape(per_channel, {-1, 1}); };
  const ReduceOptions batch{.axes = {0, 2}};
  const Tensor centred = rows - column(options.training ? mean(rows, batch) : state.running_mean);
  const Tensor variance = options.training ? mean(square(centred), batch) : state.running_variance;
  return reshape((centred * column(state.gamma / sqrt(variance + options.epsilon))) + column(state.beta),
                 x.shape);
}

Tensor layer_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon) {
  return (standardized(x, gamma.shape.size(), epsilon) * gamma) + beta;
}

Tensor rms_norm(const Tensor& x, const Tensor& gamma, double epsilon) {
  return x / sqrt(mean(x * x, {{-1}, true}) + epsilon) * gamma;
}

Tensor rotary(const Tensor& x, const Tensor& positions, const RotaryOptions& options) {
  const int64_t half = x.shape[-1] / 2;
  const Tensor places = expand_dims(positions, -1) + (0 * x);
  Tensor y = x;
  for (int64_t at = 0; at < x.shape.size(); ++at) {
    const bool is_first = at / half % 2 == 0;
    const double angle = places.values[at] *
                         std::pow(options.base, -static_cast<double>(at % half) / static_cast<double>(half));
    y.values[at] = (x.values[at] * std::cos(angle)) +
                   ((is_first ? -x.values[at + half] : x.values[at - half]) * std::sin(angle));
  }
  return y;
}

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& labels,
                            const LinearCrossEntropyOptions& options) {
  return cross_entropy(matmul(x, swapaxes(weight, 0, 1)), labels,
                       {.ignored_label = options.ignored_label, .reduction = options.reduction});
}

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& gamma, const Tensor& beta, double epsilon) {
  const Tensor standard = standardized(x, part_of(x.shape, 1, x.shape.rank()).size() / groups, epsilon);
  return swapaxes((swapaxes(standard, 1, -1) * gamma) + beta, 1, -1);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions& options) {
  const auto classes_last = [&](const Tensor& x) { return stack(unstack(x, options.axis), -1); };
  const int64_t classes = logits.shape[options.axis];
  const bool is_soft = labels.shape == logits.shape;
  const Tensor shares = is_soft ? classes_last(labels) : one_hot(labels, classes);
  const Tensor targets =
      (shares * (1 - options.smoothing)) + (options.smoothing / static_cast<double>(classes));
  const Tensor counts =
      is_soft ? 1 : labels != static_cast<double>(options.ignored_label.value_or(INT64_MIN));
  const Tensor losses =
      -sum(targets * options.class_weights * log_softmax(classes_last(logits)), {.axes = {-1}}) * counts;
  if (is_soft || options.reduction != LossReduction::mean) return reduced(losses, options.reduction);
  const Tensor weight = sum(sum(shares * options.class_weights, {.axes = {-1}}) * counts);
  return sum(losses) / where(weight == 0, 1, weight);
}

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcLossOptions& options) {
  const Tensor probabilities = softmax(log_probs);
  const Tensor losses = generate(input_lengths.shape, [&](const Index& n) {
    const auto label = [&](int64_t i) { return std::llround(at(targets, {n[0], i - 1})); };
    const int64_t length = std::llround(at(target_lengths, n));
    // These hold the chances of having spelled i labels, by paths that end in a blank and in a label.
    std::vector<double> in_blank(length + 1);
    std::vector<double> in_label(length + 1);
    in_blank[0] = 1;
    for (int64_t time = 0; time < std::llround(at(input_lengths, n)); ++time) {
      for (int64_t i = length; i >= 0; --i) {
        in_blank[i] = (in_blank[i] + in_label[i]) * at(probabilities, {time, n[0], options.blank});
        if (i == 0) continue;
        const double from_other_label = i > 1 && label(i - 1) != label(i) ? in_label[i - 1] : 0;
        in_label[i] =
            (in_label[i] + in_blank[i - 1] + from_other_label) * at(probabilities, {time, n[0], label(i)});
      }
    }
    const double chance = in_blank[length] + in_label[length];
    return chance == 0 && options.zero_infinity ? 0 : -std::log(chance);
  });
  return reduced(options.reduction == LossReduction::mean ? losses / maximum(target_lengths, 1) : losses,
                 options.reduction);
}

Tensor binary_cross_entropy(const Tensor& x, const Tensor& targets,
                            const BinaryCrossEntropyOptions& options) {
  return reduced(-(targets * log(x)) - ((1 - targets) * log(1 - x)), options.reduction);
}
Tensor binary_cross_entropy_with_logits(const Tensor& x, const Tensor& targets,
                                        const BinaryCrossEntropyOptions& options) {
  return binary_cross_entropy(sigmoid(x), targets, options);
}
Tensor l1_loss(const Tensor& x, const Tensor& targets, const LossOptions& options) {
  return reduced(abs(x - targets), options.reduction);
}
Tensor mse_loss(const Tensor& x, const Tensor& targets, const LossOptions& options) {
  return reduced(square(x - targets), options.reduction);
}
Tensor huber_loss(const Tensor& x, const Tensor& targets, const HuberLossOptions& options) {
  const double delta = options.delta;
  const Tensor error = abs(x - targets);
  return reduced(where(error < delta, square(error) / 2, delta * (error - (delta / 2))), options.reduction);
}

Tensor in_top_k(const Tensor& scores, const Tensor& labels, int k) {
  const int64_t classes = scores.shape[1];
  Tensor hits(labels.shape);
  for (int64_t row = 0; row < scores.shape[0]; ++row) {
    std::vector<int64_t> ranking(classes);
    std::iota(ranking.begin(), ranking.end(), 0);
    std::ranges::stable_sort(ranking, std::greater(),
                             [&](int64_t c) { return scores.values[(row * classes) + c]; });
    ranking.resize(std::min<int64_t>(k, classes));
    hits.values[row] = static_cast<double>(std::ranges::count(ranking, std::llround(labels.values[row])));
  }
  return hits;
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  const auto for_query = [&](const Tensor& x) {
    return x.shape.rank() < 3 ? x : repeat(x, query.shape[-3] / x.shape[-3], -3);
  };
  Tensor powers =
      exp((matmul(query, swapaxes(for_query(key), -1, -2)) / std::sqrt(query.shape[-1])) + options.mask);
  const bool ends_together = options.alignment == CausalAlignment::bottom_right;
  const int64_t last = ends_together ? key.shape[-2] - query.shape[-2] : 0;
  if (options.causal) powers = triu(tril(powers, last), last + 1 - options.window);
  const Tensor totals = sum(powers, {{-1}, true});
  return matmul(where(totals > 0, powers / totals, 0), for_query(value));
}

RecurrentResult lstm(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& initial,
                     const RecurrentOptions& options) {
  return recur(
      x, weights, initial, options, [](const Tensors& in, const Tensors& own, const RecurrentState& state) {
        const Tensor cell =
            (sigmoid(in[1] + own[1]) * state.cell) + (sigmoid(in[0] + own[0]) * tanh(in[2] + own[2]));
        return RecurrentState{sigmoid(in[3] + own[3]) * tanh(cell), cell};
      });
}

RecurrentResult gru(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& initial,
                    const RecurrentOptions& options) {
  return recur(x, weights, initial, options,
               [](const Tensors& in, const Tensors& own, const RecurrentState& state) {
                 const Tensor update = sigmoid(in[1] + own[1]);
                 return RecurrentState{((1 - update) * tanh(in[2] + (sigmoid(in[0] + own[0]) * own[2]))) +
                                       (update * state.hidden)};
               });
}

}  // namespace sluice::reference
