#include <sluice/sluice.h>

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <thread>

#include "tests/graph/inference/predictor_networks.h"

namespace sluice::testing::predictor_test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Arrays = std::vector<Array>;

void train(nn::Module& model, optim::Optimizer& optimizer, const Array& images, const Array& labels) {
  optimizer.minimize(cross_entropy(model(images), labels));
}

std::size_t bytes_of(const nn::Module& model) {
  std::size_t bytes = 0;
  for (const nn::Parameter& each : model.parameters()) bytes += each.value.size() * sizeof(float);
  return bytes;
}

std::size_t memory_in_use() {
  wait_all();
  return memory_usage(default_device()).in_use;
}

TEST_CASE("a predictor gives what its module does in evaluation, at any size") {
  Generator random(1);
  nn::Sequential model = residual_network(random);
  const Predictor predictor(model, zeros({2, 3, 16, 16}));
  CHECK(model.training());
  for (const Shape& shape :
       {Shape{2, 3, 16, 16}, Shape{1, 3, 16, 16}, Shape{5, 3, 33, 29}, Shape{1, 3, 4, 4}}) {
    const Array x = random.array(shape);
    CHECK(relative_error(predictor(x), evaluated(model, x)) < convolution_tolerance());
  }
}

TEST_CASE("a predictor's plan computes nothing from the weights alone") {
  Generator random(2);
  nn::Sequential model = residual_network(random);
  const std::string plan = Predictor(model, zeros({2, 3, 16, 16})).dump();
  for (const char* step : {"sqrt", "multiply", "chain", "pack_"}) CHECK_THAT(plan, !ContainsSubstring(step));
}

TEST_CASE("training a module afterwards does not change its predictor, even at new sizes") {
  Generator random(3);
  nn::Sequential model = residual_network(random);
  const Arrays inputs{random.array({2, 3, 8, 8}), random.array({1, 3, 8, 8}), random.array({6, 3, 40, 40})};
  Arrays before;
  for (const Array& x : inputs) before.push_back(evaluated(model, x));
  const Predictor predictor(model, inputs[0]);

  optim::Sgd optimizer(model.parameters(), {.learning_rate = 0.1});
  train(model, optimizer, inputs[0], random.labels(2, 10));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    CHECK(relative_error(evaluated(model, inputs[i]), before[i]) > 0.05);
    CHECK(relative_error(predictor(inputs[i]), before[i]) < convolution_tolerance());
  }
  CHECK(predictor(zeros({0, 3, 8, 8})).shape() == Shape{0, 10});
}

TEST_CASE("a predictor takes a function of several arrays, whose constants may depend on the shapes") {
  Generator random(4);
  Array positions = random.array({50, 8});
  nn::Linear layer(8, 4);
  const auto function = [&](const Arrays& in) {
    const Array own = slice(positions, 0, {0, in[0].shape()[0]});
    return Arrays{layer(in[0] + own), in[1] * 2, own, in[0]};
  };
  const Predictor predictor(function, {zeros({3, 8}), zeros({2}, {.dtype = DType::int64})});
  std::vector<std::pair<Arrays, Arrays>> cases;
  for (std::int64_t rows = 40; rows > 0; --rows) {  // more than it keeps plans for
    const Arrays inputs{random.array({rows, 8}), astype(random.labels(rows, 9), DType::int64)};
    cases.emplace_back(inputs, function(inputs));
  }
  positions.assign(zeros({50, 8}));
  for (const auto& [inputs, expected] : cases) {
    const Arrays outputs = predictor(inputs);
    REQUIRE(outputs.size() == expected.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) CHECK(relative_error(outputs[i], expected[i]) < 1e-5);
  }
}

TEST_CASE("a predictor serves recurrent layers and attention") {
  Generator random(5);
  nn::Sequential model(nn::Embedding(20, 16), nn::Lstm(16, 16),
                       nn::MultiHeadAttention(16, 2, {.causal = true}), nn::LayerNorm(16), nn::Dropout(0.5),
                       nn::Linear(16, 20));
  const auto tokens = [&](std::int64_t rows, std::int64_t columns) {
    return reshape(random.labels(rows * columns, 20), {rows, columns});
  };
  const Predictor predictor(model, tokens(3, 4));
  for (const Array& x : {tokens(3, 4), tokens(7, 1), tokens(1, 9)})
    CHECK(relative_error(predictor(x), evaluated(model, x)) < convolution_tolerance());
}

TEST_CASE("a predictor has its own precision, and keeps 16-bit weights in place of the float32 ones") {
  Generator random(6);
  nn::Sequential model(nn::Linear(256, 256), nn::Relu(), nn::Linear(256, 256));
  const Array x = random.array({4, 256});
  const Predictor narrow(model, x, {.precision = DType::bfloat16});
  CHECK(narrow(x).dtype() == DType::bfloat16);
  CHECK(relative_error(narrow(x), evaluated(model, x)) < 0.03);
  CHECK(narrow.weight_bytes() < bytes_of(model) * 6 / 10);

  const Predictor wide(model, x);
  const MixedPrecision callers(DType::float16);
  CHECK(wide(random.array({3, 256})).dtype() == DType::float32);
}

TEST_CASE("a predictor fetches inputs from another device") {
  Generator random(7);
  nn::Linear model(5, 3);
  const Array x = random.array({2, 5});
  const Predictor predictor(model, x);
  CHECK(values(predictor(to_device(x, cpu()))) == values(predictor(x)));
}

TEST_CASE("16 threads share one set of weights and get the serial results, while another model trains") {
  constexpr int kThreads = 16;
  Generator random(8);
  nn::Sequential model(nn::Conv2d(3, 256, 1), nn::BatchNorm(256), nn::Relu(),
                       nn::Conv2d(256, 256, 3, {.stride = 2}), nn::BatchNorm(256), nn::Relu(), nn::Flatten(),
                       nn::Linear(256, 2048), nn::Relu(), nn::Linear(2048, 10));
  Arrays inputs;
  std::vector<Floats> serial;
  {
    const Predictor alone(model, zeros({1, 3, 3, 3}));
    for (int thread = 0; thread < kThreads; ++thread)
      serial.push_back(values(alone(inputs.emplace_back(random.array({1 + (thread % 4), 3, 3, 3})))));
  }
  nn::Sequential other = residual_network(random);
  optim::Sgd optimizer(other.parameters(), {.learning_rate = 0.01});
  const Array images = random.array({2, 3, 8, 8});
  const Array labels = random.labels(2, 10);
  // An optimiser takes memory for its count of skipped steps in the 16th.
  for (int step = 0; step < 16; ++step) train(other, optimizer, images, labels);

  const std::size_t before = memory_in_use();
  const Predictor predictor(model, inputs[0]);
  const std::size_t prepared = predictor.weight_bytes();
  const std::size_t held = memory_in_use() - before;
  trim_memory();  // the peak starts again
  std::atomic<int> wrong = 0;
  std::atomic<int> running = kThreads;
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        for (int round = 0; round < 8; ++round) {
          const int which = (thread + round) % kThreads;
          if (values(predictor(inputs[which])) != serial[which]) ++wrong;
        }
        --running;
      });
    }
    do {
      train(other, optimizer, images, labels);
      other.parameters()[0].value.wait();
    } while (running > 0);
  }
  CHECK(wrong == 0);

  const std::size_t weights = bytes_of(model);
  CHECK(prepared < weights * 21 / 20);
  CHECK(predictor.weight_bytes() == prepared);  // four batch sizes later
  CHECK(held >= weights);
  CHECK(held < weights * 13 / 10);  // the pool rounds sizes up
  CHECK(memory_in_use() - before == held);
  // A GPU's libraries ask for workspaces that dwarf this model.
  if (!default_device().is_gpu()) CHECK(memory_usage().peak - before < 2 * weights);
}

TEST_CASE("a predictor says what it cannot do") {
  nn::Linear model(4, 2);
  const Array x = zeros({3, 4});
  const Predictor predictor(model, x);
  CHECK(values(predictor({x}).at(0)) == values(predictor(x)));
  CHECK_THAT(error_of([&] { predictor({x, x}); }), ContainsSubstring("takes 1 inputs, but got 2" + here()));
  CHECK_THAT(error_of([&] { predictor(Array()); }), ContainsSubstring("input 1 has no values"));
  CHECK_THAT(error_of([&] { predictor(zeros({4})); }),
             ContainsSubstring("the type and the rank of its example"));
  CHECK_THAT(error_of([&] { predictor(zeros({3, 5})); }), ContainsSubstring("(3, 5)"));
  CHECK(predictor(x).shape() == Shape{3, 2});
  CHECK_THAT(error_of([&] { compile([&](const Array& y) { return predictor(y); })(x); }),
             ContainsSubstring("while a graph is being recorded"));

  Array total = zeros({3, 4});
  const auto accumulates = [&](const Arrays& in) { return Arrays{total += in[0]}; };
  CHECK_THAT(error_of([&] { Predictor(accumulates, {x}); }),
             ContainsSubstring("writes into the captured array"));
  CHECK_THAT(error_of([&] { Predictor([](const Arrays&) { return Arrays(); }, {x}); }),
             ContainsSubstring("returns nothing"));
  CHECK_THAT(error_of([&] { Predictor(model, x, {.precision = DType::int32}); }), ContainsSubstring("int32"));
}

TEST_CASE("a predictor never mixes in a weight that has changed") {
  Array weight = ones({4, 4});
  const auto function = [&](const Arrays& in) {
    return Arrays{matmul(in[0], weight * static_cast<double>(in[0].shape()[0]))};
  };
  const Predictor predictor(function, {zeros({2, 4})});
  CHECK(values(predictor(ones({3, 4}))) == Floats(12, 12));
  weight.assign(zeros({4, 4}));
  CHECK(values(predictor(ones({3, 4}))) == Floats(12, 12));
  CHECK_THAT(error_of([&] { predictor(ones({5, 4})); }), ContainsSubstring("has changed since"));
}

TEST_CASE("a predictor copies an empty batch") {
  const Predictor predictor([](const Arrays& in) { return Arrays{copy(in[0])}; }, {zeros({1, 4})});
  CHECK(predictor(zeros({0, 4})).shape() == Shape{0, 4});
}

TEST_CASE("a new shape is refused once a predictor's model has left") {
  auto model = std::make_unique<nn::Linear>(4, 2);
  const Predictor predictor(*model, zeros({1, 4}));
  const Predictor function([&](const Arrays& in) { return Arrays{nn::Relu()((*model)(in[0]))}; },
                           {zeros({1, 4})});
  const Floats expected = values(predictor(ones({1, 4})));
  const auto check_refused = [&] {
    for (const Predictor& each : {predictor, function})
      CHECK_THAT(error_of([&] { each(ones({3, 4})); }), ContainsSubstring("destroyed, moved or replaced"));
    CHECK(values(predictor(ones({1, 4}))) == expected);
  };

  nn::Linear elsewhere = std::move(*model);
  check_refused();
  CHECK_THAT(error_of([&] { (*model)(ones({1, 4})); }), ContainsSubstring("moved from"));
  *model = std::move(elsewhere);
  CHECK(function(ones({2, 4})).shape() == Shape{2, 2});
  *model = nn::Linear(4, 2);
  check_refused();
  model.reset();
  check_refused();
}

}  // namespace
}  // namespace sluice::testing::predictor_test
