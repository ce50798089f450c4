#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <future>

#include "engine/scheduler/scheduler.h"
#include "ops/core/array_data.h"
#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::metrics_test {
namespace {

TEST_CASE("metrics add up batches of any size, in both modes") {
  const bool compiled = GENERATE(false, true);
  metrics::Mean loss;
  metrics::Accuracy accuracy;
  metrics::Accuracy top_3(3);
  metrics::Perplexity perplexity;
  CHECK(std::isnan(loss.value()));
  std::function<void(const Array&, const Array&)> add = [&](const Array& scores, const Array& labels) {
    const Array mean_loss = cross_entropy(scores, labels);
    loss.add(mean_loss, static_cast<double>(labels.size()));
    perplexity.add(mean_loss, full({}, static_cast<double>(labels.size())));
    accuracy.add(scores, labels);
    top_3.add(scores, labels);
  };
  if (compiled) add = compile(add);

  Generator random(1);
  double losses = 0;
  std::array<double, 5> at_rank{};
  for (const std::int64_t rows : {20, 20, 7}) {
    const Array scores = random.array({rows, 5});
    const Array labels = random.labels(rows, 5);
    add(scores, labels);
    const Floats all = values(scores);
    for (std::int64_t row = 0; row < rows; ++row) {
      const float right = all[(row * 5) + labels.to_vector<std::int64_t>()[row]];
      double exponentials = 0;
      int higher = 0;
      for (const float score : std::span(all).subspan(row * 5, 5)) {
        exponentials += std::exp(score - right);
        higher += score > right ? 1 : 0;
      }
      losses += std::log(exponentials);
      ++at_rank.at(higher);
    }
  }
  CHECK(std::abs(loss.value() - (losses / 47)) < 1e-5);
  CHECK(std::abs(perplexity.value() - std::exp(losses / 47)) < 1e-4);
  CHECK(accuracy.value() == at_rank[0] / 47);
  CHECK(top_3.total() == at_rank[0] + at_rank[1] + at_rank[2]);

  accuracy.reset();
  add(ones({20, 5}), astype(zeros({20}), DType::int64));
  CHECK(accuracy.count() == 20);
  CHECK(top_3.count() == 67);
}

TEST_CASE("metrics take sequences and masks") {
  metrics::Accuracy accuracy;
  accuracy.add(array({1, 0, 0, 1, 1, 0, 1, 0}, {2, 2, 2}), array({0, 0, 0, -1}, {2, 2}),
               array({1, 1, 1, 0}, {2, 2}));
  CHECK(accuracy.total() == 2);
  CHECK(accuracy.count() == 3);
  metrics::Mean mean;
  mean.add(astype(array({1, 2, 3, 4}, {2, 2}, cpu()), DType::float16), array({3, 1}, {2}));
  CHECK(mean.value() == 18.0 / 8);
}

TEST_CASE("a metric keeps counting past float32's whole numbers, and holds no gradient") {
  const bool compiled = GENERATE(false, true);
  metrics::Mean mean;
  const Array one = parameter(ones({}));
  mean.add(one, 0x1p25);
  std::function<void()> add = [&] { mean.add(one * 1); };
  if (compiled) add = compile(add);
  for (int number = 0; number < 101; ++number) add();
  CHECK(mean.count() == 0x1p25 + 101);
  CHECK(mean.value() == 1);
  mean.add(full({}, INFINITY));
  mean.add(one);
  CHECK(std::isinf(mean.value()));
}

TEST_CASE("adding to a metric does not wait") {
  const Array late = ones({3}, {.device = cpu()});
  const Variable variable = detail::EngineAccess::wrap(detail::data_of(late).storage->variable);
  std::promise<void> release;
  default_engine().push([released = release.get_future().share()] { released.wait(); },
                        {.writes = {variable}});
  metrics::Mean mean;
  mean.add(late);
  release.set_value();
  CHECK(mean.total() == 3);
}

TEST_CASE("a metric's mistakes are shown") {
  metrics::Accuracy accuracy;
  check_throws([&] { accuracy.add(ones({4, 3}), ones({5})); }, {"(4, 3)", "(5)"});
  check_throws([&] { accuracy.add(ones({4, 3}), ones({4}), ones({3})); }, {"(3)", "(4)"});
  check_throws([&] { metrics::Mean().add(ones({}), -1); }, {"-1"});
  check_throws([&] { metrics::Accuracy(0); }, {"at least 1"});
  check_throws([&] { compile([] { metrics::Mean(); })(); }, {"outside the compiled function"});
  check_throws([&] { compile([&] { (void)accuracy.value(); })(); }, {"cannot be read"});
}

}  // namespace
}  // namespace sluice::testing::metrics_test
