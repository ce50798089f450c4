// The kernels in which threads share a reduction, against plain loops.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <vector>

#include "ops/cuda/tiling.h"
#include "ops/loss/labels.h"
#include "ops/loss/loss.h"
#include "ops/reduction/reduction.h"
#include "tests/cuda/simulate.h"

namespace sluice::detail::cuda::fold_test {
namespace {

/// Whether every thread has a term, and every term of every output has one thread.
bool covers_once(const Tiling& tiling) {
  std::vector<int> visits(static_cast<std::size_t>(tiling.outputs * tiling.terms));
  for (std::int64_t block = 0; block < tiling.tiles * tiling.parts; ++block) {
    for (int thread = 0; thread < kThreads; ++thread) {
      const ThreadCoord seat = tiling.seat(block, thread);
      if (seat.output >= tiling.outputs) continue;
      const Terms terms = tiling.terms_of(seat);
      if (terms.first >= terms.end) return false;
      terms.visit(
          [&](std::int64_t term) { return static_cast<std::size_t>((seat.output * tiling.terms) + term); },
          [&](std::int64_t /*term*/, std::size_t place) { ++visits.at(place); });
    }
  }
  return std::ranges::all_of(visits, [](int count) { return count == 1; });
}

TEST_CASE("a tiling gives each term to one thread") {
  for (const std::int64_t outputs : {1, 2, 3, 5, 16, 33, 300}) {
    for (const std::int64_t terms : {1, 2, 7, 8, 49, 255, 1025, 4351, 4352, 20011}) {
      for (const bool across : {false, true}) {
        for (const int lanes : {1, 4}) {
          CAPTURE(outputs, terms, across, lanes);
          const FoldMethod method = lanes == 1 && terms % 2 == 0 ? FoldMethod::serial : FoldMethod::shuffles;
          CHECK(covers_once(plan_tiling({.outputs = outputs,
                                         .terms = terms,
                                         .across_outputs = across,
                                         .lanes = lanes,
                                         .method = method})));
        }
      }
    }
  }
}

TEST_CASE("a long reduction is spread over many blocks, and a short one takes one launch") {
  CHECK(plan_tiling({.outputs = 1, .terms = std::int64_t{1} << 33U, .across_outputs = false}).parts == 1024);
  CHECK(plan_tiling({.outputs = 1, .terms = 4096, .across_outputs = false}).parts == 1);
  CHECK(plan_tiling({.outputs = 1 << 20, .terms = 100000, .across_outputs = true}).parts == 1);
}

/// The terms of each output, in row-major order.
std::vector<Values> terms_by_output(const Tensor& x, Slots axes) {
  Shape kept = x.type.shape;
  for (int axis = 0; axis < kept.rank(); ++axis) {
    if (contains(axes, static_cast<std::size_t>(axis))) kept[axis] = 1;
  }
  std::vector<Values> terms(static_cast<std::size_t>(kept.size()));
  for (std::int64_t i = 0; i < x.size(); ++i) {
    terms[static_cast<std::size_t>(element_at(indices_of(i, x.type.shape), kept))].push_back(x[i]);
  }
  return terms;
}

template <typename Function>
Tensor for_each_output(const std::vector<Values>& terms, const Function& function) {
  Values results;
  for (const Values& values : terms) results.push_back(static_cast<double>(function(values)));
  return tensor({std::ssize(results)}, results);
}

double sum_of(const Values& values) {
  double sum = 0;
  for (const double value : values) sum += value;
  return sum;
}

std::size_t first_maximum_of(const Values& values) {
  const auto nan = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
  return static_cast<std::size_t>((nan != values.end() ? nan : std::ranges::max_element(values)) -
                                  values.begin());
}

std::vector<Tensor> reduced_arrays() {
  return {noise({1}),
          noise({70001}),
          noise({3, 9000}),
          noise({9000, 3}),
          noise({300, 70}),
          noise({5, 1, 700, 2}),
          noise({6, 5, 33, 31}),
          noise({6, 5, 33, 31}).in(Layout::channels_last),
          noise({2, 16, 3, 3}).in(Layout::blocked8)};
}

TEST_CASE("sum, mean and max over every set of axes") {
  for (const Tensor& x : reduced_arrays()) {
    for (Slots axes = 1; axes < slots(x.type.shape.rank()); ++axes) {
      CAPTURE(to_string(x.type), axes);
      const std::vector<Values> terms = terms_by_output(x, axes);
      const auto reduced = [&](Reduction reduction) {
        return simulate(Reduce(reduction, axes, axes % 2 == 0), {x}).outputs[0];
      };
      check_close(reduced(Reduction::sum), for_each_output(terms, sum_of), 1e-4);
      check_close(reduced(Reduction::mean), for_each_output(terms, [](const Values& v) {
                    return sum_of(v) / static_cast<double>(v.size());
                  }));
      check_close(reduced(Reduction::max),
                  for_each_output(terms, [](const Values& v) { return std::ranges::max(v); }), 0);
    }
  }
}

TEST_CASE("a sum for each channel reads channels-last images as they are") {
  CHECK(
      simulate(Reduce(Reduction::sum, slots(0, 2, 3), false), {noise({2, 3, 4, 5}).in(Layout::channels_last)})
          .conversions == 0);
}

TEST_CASE("an empty sum is 0, an empty mean is NaN, and a scalar is its own sum") {
  check_close(simulate(Reduce(Reduction::sum, slots(0), false), {filled({0, 3})}).outputs[0], filled({3}, 0),
              0);
  check_close(simulate(Reduce(Reduction::mean, slots(1), false), {filled({3, 0})}).outputs[0],
              filled({3}, NAN), 0);
  check_close(simulate(Reduce(Reduction::sum, 0, false), {filled({}, 3)}).outputs[0], filled({}, 3), 0);
}

TEST_CASE("argmax and max find the first NaN, else the first of equal maxima") {
  for (Tensor x : reduced_arrays()) {
    x.values = whole_noise(x.type.shape, 200).values;
    for (const bool with_nan : {false, true}) {
      for (std::int64_t i = x.size() / 3; with_nan && i < x.size(); i += 997) x[i] = NAN;
      for (int axis = 0; axis < x.type.shape.rank(); ++axis) {
        CAPTURE(to_string(x.type), axis, with_nan);
        const std::vector<Values> terms = terms_by_output(x, slots(axis));
        check_close(simulate(Argmax(axis), {x}).outputs[0], for_each_output(terms, first_maximum_of), 0);
        check_close(simulate(Reduce(Reduction::max, slots(axis), false), {x}).outputs[0],
                    for_each_output(terms, [](const Values& v) { return v[first_maximum_of(v)]; }), 0);
      }
    }
  }
}

/// The losses and the gradient.
std::vector<Tensor> plain_cross_entropy(const Tensor& logits, const Tensor& labels) {
  const std::int64_t classes = logits.type.shape[1];
  Tensor losses = filled(labels.type.shape, NAN);
  Tensor gradient = filled(logits.type.shape);
  for (std::int64_t row = 0; row < labels.size(); ++row) {
    const std::int64_t label = class_of(labels[row], classes);
    if (label < 0) continue;
    const std::int64_t start = row * classes;
    double sum = 0;
    for (std::int64_t c = 0; c < classes; ++c) sum += std::exp(logits[start + c]);
    for (std::int64_t c = 0; c < classes; ++c) gradient[start + c] = std::exp(logits[start + c]) / sum;
    gradient[start + label] -= 1;
    losses[row] = std::log(sum) - logits[start + label];
  }
  return {losses, gradient};
}

std::string check_cross_entropy(const Tensor& logits, const Tensor& labels) {
  const Outcome outcome = simulate(CrossEntropy(), {logits, labels});
  const std::vector<Tensor> expected = plain_cross_entropy(logits, labels);
  check_close(outcome.outputs[0], expected[0]);
  check_close(outcome.outputs[1], expected[1], 1e-6);
  return outcome.fault;
}

TEST_CASE("cross-entropy, of logits whose exponentials overflow float32") {
  for (const Shape& shape : {Shape{1, 1}, Shape{128, 10}, Shape{300, 3}, Shape{5, 1000}, Shape{2, 30011}}) {
    for (const DType dtype : {DType::int64, DType::float32}) {
      const Tensor labels = whole_noise({shape[0]}, static_cast<int>(shape[1]), dtype);
      CHECK(check_cross_entropy(noise(shape, 95, 105), labels).empty());
    }
  }
}

TEST_CASE("cross-entropy ignores classes at minus infinity") {
  Tensor logits = filled({1, 1000}, -INFINITY);
  logits[3] = 1;
  logits[900] = 2;
  CHECK(check_cross_entropy(logits, filled({1}, 3)).empty());
}

TEST_CASE("a label that is not a class raises the fault and spoils only its own row") {
  for (const double label : {10.0, -1.0, 2.5}) {
    CHECK(check_cross_entropy(noise({3, 10}), tensor({3}, {1, label, 9})) == bad_label_message(label, 10));
  }
}

TEST_CASE("in_top_k ranks as the CPU does") {
  for (const Shape& shape : {Shape{300, 10}, Shape{40, 1000}, Shape{9, 6000}}) {
    const std::int64_t classes = shape[1];
    Tensor scores = whole_noise(shape, 5);
    Tensor labels = whole_noise({shape[0]}, static_cast<int>(classes), DType::int64);
    labels[0] = static_cast<double>(classes);
    scores[classes + static_cast<std::int64_t>(labels[1])] = NAN;
    const std::vector<float> floats(scores.values.begin(), scores.values.end());
    for (const std::int64_t k : {std::int64_t{1}, classes / 2, classes}) {
      Tensor expected = filled({shape[0]});
      for (std::int64_t row = 0; row < shape[0]; ++row) {
        expected[row] =
            row_in_top_k(floats.data() + (row * classes), classes, labels[row], static_cast<int>(k));
      }
      check_close(simulate(InTopK(static_cast<int>(k)), {scores, labels}).outputs[0], expected, 0);
    }
  }
}

}  // namespace
}  // namespace sluice::detail::cuda::fold_test
