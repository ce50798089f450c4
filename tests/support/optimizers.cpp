#include "tests/support/optimizers.h"

#include <sluice/sluice.h>

#include <algorithm>
#include <map>

#include "tests/support/arrays.h"

namespace sluice::testing {
namespace {

struct PlainParameter {
  std::vector<PlainWeight> weights;
  double rate_factor;
  double decay;
};

/// The loss is the sum over all weights of (weight − target)² / 2.
void plain_step(const Formula& formula, std::span<PlainParameter> parameters, double target, double rate,
                double clip_norm) {
  double squares = 0;
  for (const PlainParameter& each : parameters) {
    for (const PlainWeight& weight : each.weights) squares += std::pow(weight.value - target, 2);
  }
  const double factor = clip_norm == 0 ? 1 : std::min(1.0, clip_norm / std::sqrt(squares));
  for (PlainParameter& each : parameters) {
    for (PlainWeight& weight : each.weights) {
      formula.step(weight, factor * (weight.value - target), rate * each.rate_factor, each.decay);
    }
  }
}

/// Returns the largest difference over the largest expected value, or infinity for a NaN.
double error_between(const Array& actual, std::span<const PlainWeight> expected) {
  const std::vector<double> found = actual.to_vector<double>();
  double error = 0;
  double largest = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (std::isnan(found[i])) return INFINITY;
    error = std::max(error, std::abs(found[i] - expected[i].value));
    largest = std::max(largest, std::abs(expected[i].value));
  }
  return error / largest;
}

/// Repeats the training of `error_of_sparse_training`. The last row stands for the bias.
class PlainTable {
 public:
  static constexpr std::int64_t kRows = 40;
  static constexpr std::int64_t kWidth = 7;

  explicit PlainTable(const Array& table) {
    for (const double value : table.to_vector<double>())
      weights.push_back({.value = value, .is_sparse = true});
    weights.resize((kRows + 1) * kWidth, {.value = 1});
  }

  /// Adds a share of the gradient of (row − target)² / 2.
  void pull(std::int64_t row, double target, double share) {
    std::vector<double>& gradient = gradients_.try_emplace(row, kWidth).first->second;
    for (std::int64_t i = 0; i < kWidth; ++i)
      gradient[i] += share * (weights[(row * kWidth) + i].value - target);
  }

  /// Returns the gradients' norm.
  double step(const Formula& formula, double rate, double clip_norm) {
    double squares = 0;
    for (const auto& [row, gradient] : gradients_) {
      for (const double each : gradient) squares += each * each;
    }
    if (std::isnan(squares)) gradients_.clear();
    const double factor = clip_norm == 0 ? 1 : std::min(1.0, clip_norm / std::sqrt(squares));
    for (const auto& [row, gradient] : gradients_) {
      for (std::int64_t i = 0; i < kWidth; ++i) {
        PlainWeight& weight = weights[(row * kWidth) + i];
        if (row < kRows) weight.steps = table_steps_;
        formula.step(weight, factor * gradient[i], rate, Formula::kDecay);
      }
    }
    if (gradients_.size() > 1) ++table_steps_;
    gradients_.clear();
    return std::sqrt(squares);
  }

  std::vector<PlainWeight> weights;

 private:
  std::map<std::int64_t, std::vector<double>> gradients_;
  int table_steps_ = 0;
};

}  // namespace

double error_of_training(const Formula& formula, const optim::StepOptions& options, bool compiled,
                         std::int64_t largest_size, DType dtype) {
  Generator random(7);
  const auto weights = [&](const Shape& shape) { return parameter(astype(random.array(shape), dtype)); };
  const std::vector<nn::Parameter> all = {{"late", weights({3})},
                                          {"large", weights({largest_size})},
                                          {"slow", weights({2, 16, 3, 3})},
                                          {"spared", weights({}), {.decay = false}}};
  optim::Optimizer optimizer =
      formula.make({{.parameters = {all[0], all[1]}},
                    {.parameters = {all[2], all[3]}, .rate_factor = 0.25, .weight_decay = 0.5}},
                   options);
  std::vector<PlainParameter> plain = {
      {{}, 1, Formula::kDecay}, {{}, 1, Formula::kDecay}, {{}, 0.25, 0.5}, {{}, 0.25, 0}};
  for (std::size_t i = 0; i < all.size(); ++i) {
    for (const float value : values(all[i].value)) plain[i].weights.push_back({value});
  }

  const auto loss = [&](const Array& target) {
    Array total = zeros({});
    for (const nn::Parameter& each : all) total = total + (sum(square(each.value - target)) / 2);
    return total;
  };
  std::function<void(const Array&)> step = [&](const Array& target) {
    for (int part = 1; part < options.micro_batches; ++part) optimizer.accumulate(loss(target - 1));
    optimizer.minimize(loss(target + (options.micro_batches - 1)));
  };
  if (compiled) step = compile(step);

  nn::freeze(all[0].value);
  for (int number = 0; number < 12; ++number) {
    if (number == 3) nn::unfreeze(all[0].value);
    const double rate = 0.05 / (1 + (number % 3));
    const auto target = static_cast<float>(number == 6 ? NAN : random.uniform(-2, 2));
    optimizer.set_learning_rate(rate);
    step(full({}, target, {dtype}));
    if (number != 6)
      plain_step(formula, std::span(plain).subspan(number < 3 ? 1 : 0), target, rate, options.clip_norm);
  }

  double error = 0;
  for (std::size_t i = 0; i < all.size(); ++i)
    error = std::max(error, error_between(all[i].value, plain[i].weights));
  return error;
}

double error_of_sparse_training(const Formula& formula, const optim::StepOptions& options, bool compiled,
                                DType dtype) {
  constexpr std::int64_t kRows = PlainTable::kRows;
  Generator random(11);
  const Array table = parameter(astype(random.array({kRows, PlainTable::kWidth}), dtype));
  const Array bias = parameter(ones({PlainTable::kWidth}, {dtype}));
  optim::Optimizer optimizer =
      formula.make({{.parameters = {{"table", table, {.sparse = true}}, {"bias", bias}}}}, options);
  optimizer.set_learning_rate(0.05);
  PlainTable plain(table);

  bool looks_up = false;
  bool uses_all = false;
  bool is_last = false;
  std::function<void(const Array&, const Array&)> learn = [&](const Array& ids, const Array& target) {
    Array loss = sum(square(bias - target));
    if (looks_up) {
      loss = loss + sum(square(embedding(ids, table) - target)) +
             sum(square(take(table, take(ids, 0) - kRows) + target));
    }
    if (uses_all) loss = loss + sum(square(table));
    is_last ? optimizer.minimize(loss / 2) : optimizer.accumulate(loss / 2);
  };
  if (compiled) learn = compile(learn);

  double error = 0;
  for (int number = 0; number < 8; ++number) {
    for (int part = 0; part < options.micro_batches; ++part) {
      is_last = part + 1 == options.micro_batches;
      looks_up = number != 2 && (number != 3 || part == 0);
      uses_all = number == 5 && part == 0;
      const double target = number == 4 ? NAN : random.uniform(-2, 2);
      const double share = 1.0 / options.micro_batches;
      std::vector<std::int64_t> ids(6);
      for (std::int64_t& id : ids) id = 4 * random.below(kRows / 4);
      learn(array(ids, {2, 3}), full({}, target, {dtype}));
      plain.pull(kRows, target, share);
      for (std::size_t i = 0; looks_up && i < ids.size(); ++i) {
        plain.pull(ids[i], target, share);
        if (i < 3) plain.pull(ids[i], -target, share);
      }
      for (std::int64_t row = 0; uses_all && row < kRows; ++row) plain.pull(row, 0, share);
    }
    const PlainWeight norm{plain.step(formula, 0.05, options.clip_norm)};
    if (number != 4) error = std::max(error, error_between(optimizer.gradient_norm(), {&norm, 1}));
  }
  return std::max(error, error_between(concatenate({table, expand_dims(bias, 0)}), plain.weights));
}

}  // namespace sluice::testing
