#include <sluice/io/arrays.h>
#include <sluice/io/weights.h>
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>

#include "tests/support/arrays.h"

namespace sluice::testing::float64_test {
namespace {

constexpr DType kDouble = DType::float64;
using Doubles = std::vector<double>;

struct LayerCase {
  std::string name;
  std::shared_ptr<nn::Module> layer;
  Shape input;
};

/// tests/torch/layers.py has PyTorch's version of each, under the same name.
std::vector<LayerCase> layer_cases(DType dtype) {
  std::vector<LayerCase> cases;
  const auto add = [&](const char* name, nn::Module* layer, const Shape& input) {
    cases.push_back({name, std::shared_ptr<nn::Module>(layer), input});
  };
  const Shape rows{3, 2, 4};
  const Shape images{2, 4, 6, 6};
  const Shape volumes{2, 2, 4, 3, 4};
  add("Linear", new nn::Linear(4, 3, {.dtype = dtype}), rows);
  add("Conv1d", new nn::Conv1d(2, 3, 2, {.dtype = dtype}), rows);
  add("Conv2d", new nn::Conv2d(4, 4, 3, {.padding = 1, .groups = 2, .dtype = dtype}), images);
  add("Conv3d", new nn::Conv3d(2, 3, 2, {.dtype = dtype}), volumes);
  add("ConvTranspose1d", new nn::ConvTranspose1d(2, 3, 2, {.dtype = dtype}), rows);
  add("ConvTranspose2d", new nn::ConvTranspose2d(4, 2, 3, {.stride = 2, .dtype = dtype}), images);
  add("ConvTranspose3d", new nn::ConvTranspose3d(2, 3, 2, {.dtype = dtype}), volumes);
  add("Embedding", new nn::Embedding(5, 3, {.dtype = dtype}), rows);
  add("BatchNorm", new nn::BatchNorm(4, {.dtype = dtype}), images);
  add("BatchNorm.eval", new nn::BatchNorm(4, {.dtype = dtype}), images);
  cases.back().layer->eval();
  add("LayerNorm", new nn::LayerNorm(4, {.dtype = dtype}), rows);
  add("RmsNorm", new nn::RmsNorm(4, {.dtype = dtype}), rows);
  add("GroupNorm", new nn::GroupNorm(2, 4, {.dtype = dtype}), images);
  add("GatedMlp", new nn::GatedMlp(4, 5, {.bias = false, .dtype = dtype}), rows);
  add("Prelu", new nn::Prelu(4, {.dtype = dtype}), images);
  add("Lstm", new nn::Lstm(4, 3, {.layers = 2, .bidirectional = true, .dtype = dtype}), rows);
  add("Gru", new nn::Gru(4, 3, {.dtype = dtype}), rows);
  add("MultiHeadAttention", new nn::MultiHeadAttention(6, 2, {.causal = true, .dtype = dtype}), {2, 3, 6});
  add("Dropout", new nn::Dropout(0.3), rows);
  add("MaxPool1d", new nn::MaxPool1d(), rows);
  add("MaxPool2d", new nn::MaxPool2d(), images);
  add("MaxPool3d", new nn::MaxPool3d(), volumes);
  add("AvgPool1d", new nn::AvgPool1d({.window = 3}), rows);
  add("AvgPool2d", new nn::AvgPool2d({.window = 3}), images);
  add("AvgPool3d", new nn::AvgPool3d({.window = 3}), volumes);
  add("AdaptiveAvgPool", new nn::AdaptiveAvgPool({4, 5}), images);
  add("AdaptiveMaxPool", new nn::AdaptiveMaxPool({4, 5}), images);
  add("GlobalAvgPool2d", new nn::GlobalAvgPool2d(), images);
  add("Resize", new nn::Resize({7, 11}), images);
  add("Softmax", new nn::Softmax(), rows);
  add("LeakyRelu", new nn::LeakyRelu(), rows);
  add("Relu", new nn::Relu(), rows);
  add("Gelu", new nn::Gelu(), rows);
  add("GeluTanh", new nn::GeluTanh(), rows);
  add("Silu", new nn::Silu(), rows);
  add("HardSwish", new nn::HardSwish(), rows);
  add("HardSigmoid", new nn::HardSigmoid(), rows);
  add("Sigmoid", new nn::Sigmoid(), rows);
  add("Tanh", new nn::Tanh(), rows);
  return cases;
}

/// Lists a layer's state and input, its output, the gradients of sum(sin(output)), and those of their
/// squares.
void describe_run(const LayerCase& each, bool compiled, io::ArrayFile& file) {
  const auto keep = [&](const std::string& name, const Array& value) {
    file.arrays.push_back(
        {(compiled ? "compiled/" : "eager/") + each.name + "/" + name, copy(detach(value))});
  };
  std::vector<std::string> names;
  std::vector<Array> by;
  for (nn::Parameter& parameter : each.layer->parameters()) {
    parameter.value.assign(randn(parameter.value.shape(), {kDouble}) * 0.5);
    keep("state/" + parameter.name, parameter.value);
    names.push_back(parameter.name);
    by.push_back(parameter.value);
  }
  for (nn::Buffer& buffer : each.layer->buffers()) {
    buffer.value.assign(rand(buffer.value.shape(), {kDouble}) + 0.5);
    keep("state/" + buffer.name, buffer.value);
  }
  const Array x =
      each.name == "Embedding" ? randint(0, 5, each.input) : parameter(randn(each.input, {kDouble}));
  if (x.dtype() == kDouble) {
    names.emplace_back("x");
    by.push_back(x);
  }
  const bool is_recurrent = each.name == "Lstm" || each.name == "Gru";
  const std::function<std::vector<Array>()> run = [&] {
    const Array y = (*each.layer)(x);
    std::vector<Array> results = grad(sum(sin(y)), by, {.keep_tape = true});
    if (!is_recurrent) {
      const Array slope = grad(sum(sin(y)), {by.back()}, {.differentiable = true})[0];
      for (const Array& second : grad(sum(square(slope)), by)) results.push_back(second);
    }
    results.push_back(y);
    return results;
  };
  const std::vector<Array> results = compiled ? compile(run)() : run();
  keep("x", x);
  keep("y", results.back());
  for (std::size_t i = 0; i + 1 < results.size(); ++i)
    keep((i < by.size() ? "first/" : "second/") + names[i % by.size()], results[i]);
  for (const nn::Buffer& buffer : each.layer->buffers()) keep("after/" + buffer.name, buffer.value);
}

TEST_CASE("float64 layers, for PyTorch to repeat", "[.for PyTorch]") {
  const char* path = std::getenv("SLUICE_LAYERS_FILE");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  REQUIRE(path != nullptr);
  io::ArrayFile file;
  for (const LayerCase& each : layer_cases(kDouble)) describe_run(each, false, file);
  for (const LayerCase& each : layer_cases(DType::float32)) {
    each.layer->to(kDouble);
    describe_run(each, true, file);
  }
  io::save_arrays(path, file);
}

bool has_double_precision(const Array& x) {
  return x.dtype() == kDouble && any(astype(x, DType::float32) != x).item<bool>();
}

TEST_CASE("a layer made in float64 is trainable, and promotes a float32 input") {
  for (const LayerCase& each : layer_cases(kDouble)) {
    CAPTURE(each.name);
    for (const nn::Parameter& parameter : each.layer->parameters()) {
      CHECK(parameter.options.trainable);
      CHECK((parameter.value.rank() < 2 ? parameter.value.dtype() == kDouble
                                        : has_double_precision(parameter.value)));
    }
    if (each.layer->parameters().empty() || each.name == "Embedding") continue;
    CHECK((*each.layer)(randn(each.input)).dtype() == kDouble);
  }
}

TEST_CASE("the initialisers give a float64 weight all its digits") {
  const nn::Linear layer(6, 4, {.dtype = kDouble});
  const Array weight = layer.parameters()[0].value;
  for (const nn::Initializer& each : {nn::init::constant(0.1), nn::init::uniform(), nn::init::normal(),
                                      nn::init::xavier(), nn::init::kaiming(), nn::init::orthogonal()}) {
    nn::initialize(layer, each);
    CHECK(has_double_precision(weight));
    CHECK(each({2, 2}).dtype() == DType::float32);
  }
  CHECK(max(abs(matmul(weight, transpose(weight)) - eye(4))).item<double>() < 1e-13);
}

struct Tied : nn::Module {
  nn::Linear& inner = add("inner", nn::Linear(2, 2));
  Array again = add_parameter("again", inner.parameters()[0].value);
  Array count = add_buffer("count", zeros({}, {DType::int64}));
  Array forward(const Array& x) override { return inner(x) + matmul(x, again); }
};

TEST_CASE("converting a module keeps its values, ties, hooks and frozen state") {
  Tied model;
  model.freeze("inner.bias");
  int calls = 0;
  register_hook(model.again, [&](const Array&) { ++calls; });
  const auto once = compile([&](const Array& x) { return model(x); }, {.trace_once = true});
  const Array x = array({1, 2}, {1, 2});
  const Array before = once(x);
  const Doubles weights = model.again.to_vector<double>();

  model.to(kDouble);
  CHECK(model.again.dtype() == kDouble);
  CHECK(model.again.to_vector<double>() == weights);
  CHECK(model.count.dtype() == DType::int64);
  CHECK(nn::is_frozen(model.parameters("inner.bias")[0].value));
  CHECK(once(x).dtype() == kDouble);
  CHECK(relative_error(once(x), before) < 1e-6);
  CHECK(grad(sum(model(x)), {model.again})[0].to_vector<double>() == Doubles{2, 3, 3, 4});
  CHECK(calls == 1);

  model.again.assign(full({}, 0.1, {kDouble}));
  Tied other;
  other.to(kDouble);
  io::load_weights(other, io::weights_of(model));
  CHECK(other.again.to_vector<double>() == Doubles(4, 0.1));
  other.to(DType::float32);
  CHECK(other.again.to_vector<double>() == Doubles(4, 0.1F));
  CHECK(error_of([&] { model.to(DType::float16); }).find("use MixedPrecision") != std::string::npos);
}

}  // namespace
}  // namespace sluice::testing::float64_test
