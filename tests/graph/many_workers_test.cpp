// Kernels cut their work by the number of workers, so this is run with several numbers. The sizes are those
// at which each kind of cut appears, and the oracle is float64, which runs as plain loops.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "ops/core/apply.h"
#include "ops/core/primitives.h"
#include "tests/support/arrays.h"

namespace sluice::testing {
namespace {

using Arrays = std::vector<Array>;
using Function = std::function<Array(const Arrays&)>;
using detail::Layout;

/// The result, and the gradients of its product with the last operand by all the others.
Arrays differentiate(const Function& function, const Arrays& operands) {
  const Array result = function(operands);
  Arrays all = grad(sum(result * operands.back()), Arrays(operands.begin(), operands.end() - 1));
  all.push_back(result);
  return all;
}

Arrays parameters(const Arrays& values, DType dtype) {
  Arrays all;
  for (const Array& value : values) all.push_back(parameter(astype(value, dtype)));
  return all;
}

/// Images are tried in each of these layouts.
void check(const Function& function, const std::vector<Shape>& shapes,
           const std::vector<Layout>& layouts = {Layout::row_major}) {
  Generator random(1);
  Arrays inputs;
  for (const Shape& shape : shapes) inputs.push_back(random.array(shape));
  inputs.push_back(random.array(function(inputs).shape()));
  const Arrays expected = differentiate(function, parameters(inputs, DType::float64));
  for (const Layout layout : layouts) {
    if (layout != Layout::row_major && layout != Layout::channels_last && shapes[0][1] % 16 != 0) continue;
    Arrays operands = parameters(inputs, DType::float32);
    operands[0] = detail::apply(detail::Copy(shapes[0], layout), {operands[0]});
    const Arrays actual = differentiate(function, operands);
    const Arrays again = differentiate(function, operands);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      CAPTURE(shapes[0], layout, i);
      CHECK(relative_error(actual[i], expected[i]) < 5e-5);
      CHECK((values(actual[i]) == values(again[i])));
    }
  }
}

const std::vector kLayouts{Layout::row_major, Layout::channels_last, Layout::blocked8, Layout::blocked16};

Array normalized(const Array& x, const Array& gamma, const Array& beta, bool training = true) {
  const ArrayOptions type{.dtype = x.dtype()};
  return batch_norm(x, {gamma, beta, zeros(gamma.shape(), type), ones(gamma.shape(), type)},
                    {.training = training});
}

TEST_CASE("Winograd's three passes are right however tiles and channels are divided") {
  const auto [x, filters] = GENERATE(table<Shape, std::int64_t>({{{1, 16, 28, 28}, 16},
                                                                 {{13, 16, 27, 30}, 16},
                                                                 {{1, 64, 25, 28}, 64},
                                                                 {{3, 48, 11, 14}, 96},
                                                                 {{3, 128, 8, 8}, 128}}));
  check([](const Arrays& in) { return conv2d(in[0], in[1], {.padding = 1}) + in[2] + in[3]; },
        {x, {filters, x[1], 3, 3}, {filters, 1, 1}, {x[0], filters, x[2], x[3]}});
}

TEST_CASE("the gradient of a few thin images is right in bands of rows") {
  check([](const Arrays& in) { return conv2d(in[0], in[1], {.stride = 2, .padding = 3}); },
        {{1, 3, 75, 38}, {16, 3, 7, 7}});
  check([](const Arrays& in) { return conv2d(in[0], in[1], {.padding = 1}); },
        {{3, 3, 28, 27}, {16, 3, 3, 3}});
  // Some rows lie under no window.
  check([](const Arrays& in) { return conv2d(in[0], in[1], {.stride = 5}); }, {{1, 2, 44, 7}, {8, 2, 1, 2}});
}

TEST_CASE("oneDNN's convolutions are right on these workers") {
  check([](const Arrays& in) { return conv2d(in[0], in[1], {.stride = 2, .padding = 1}); },
        {{9, 32, 14, 14}, {64, 32, 3, 3}});
  check([](const Arrays& in) { return conv2d(in[0], in[1]); }, {{1, 256, 14, 14}, {128, 256, 1, 1}});
}

TEST_CASE("batch norm is right in parts of the rows and in bands of the channels") {
  const Shape x = GENERATE(Shape{1, 1040, 7, 7}, Shape{1, 64, 45, 41}, Shape{21, 16, 28, 28},
                           Shape{3, 200, 9, 9}, Shape{17, 3, 33, 35});
  check([](const Arrays& in) { return normalized(in[0], in[1], in[2]); }, {x, {x[1]}, {x[1]}}, kLayouts);
}

TEST_CASE("pooling is right in bands of an image's rows") {
  const Shape x = GENERATE(Shape{1, 32, 57, 30}, Shape{3, 5, 41, 40});
  for (const Pool2dOptions& options :
       {Pool2dOptions{.window = 3, .stride = 2, .padding = 1}, Pool2dOptions{.window = 2, .stride = 3}}) {
    check([&](const Arrays& in) { return max_pool2d(in[0], options); }, {x}, kLayouts);
    check([&](const Arrays& in) { return avg_pool2d(in[0], options); }, {x}, kLayouts);
  }
  check([](const Arrays& in) { return global_avg_pool2d(in[0]); }, {{1, 1040, 7, 7}}, kLayouts);
}

/// ResNet-50's stem, a basic unit, a bottleneck that halves the images, and the head.
class SmallResnet {
 public:
  explicit SmallResnet(DType dtype) : dtype_(dtype) {
    (*this)(zeros({2, 3, 32, 32}, {.dtype = dtype}), true);
  }

  Array operator()(const Array& images, bool training) {
    next_ = 0;
    const auto norm = [&](const Array& x) {
      const Array gamma = weight({x.shape()[1]}, 0.5) + 1;
      return normalized(x, gamma, weight({x.shape()[1]}, 0.5), training);
    };
    const auto conv = [&](const Array& x, std::int64_t filters, int window, int stride = 1) {
      const double gain = std::sqrt(3.0 / static_cast<double>(x.shape()[1] * window * window));
      return conv2d(x, weight({filters, x.shape()[1], window, window}, gain),
                    {.stride = stride, .padding = window / 2});
    };
    Array x = max_pool2d(relu(norm(conv(norm(images), 32, 7, 2))), {.window = 3, .stride = 2, .padding = 1});
    x = conv(relu(norm(conv(relu(norm(x)), 32, 3))), 32, 3) + x;
    const Array active = relu(norm(x));
    const Array shortcut = conv(active, 128, 1, 2);
    x = conv(relu(norm(conv(relu(norm(conv(active, 32, 1))), 32, 3, 2))), 128, 1) + shortcut;
    const Array features = reshape(global_avg_pool2d(relu(norm(x))), {images.shape()[0], 128});
    return matmul(features, weight({128, 10}, 0.2));
  }

  Arrays weights;

 private:
  Array weight(const Shape& shape, double gain) {
    if (next_ == weights.size()) weights.push_back(parameter(astype(random_.array(shape) * gain, dtype_)));
    return weights[next_++];
  }

  DType dtype_;
  Generator random_{2};
  std::size_t next_ = 0;
};

TEST_CASE("a whole training step and a predictor's run are right, and repeat their bits") {
  const Shape shape = GENERATE(Shape{1, 3, 112, 112}, Shape{12, 3, 32, 32});
  Generator random(3);
  const Array images = random.array(shape);
  const Array wide_images = astype(images, DType::float64);
  const Array labels = random.labels(shape[0], 10);
  SmallResnet plain(DType::float64);
  SmallResnet net(DType::float32);

  const Predictor predictor([&](const Arrays& in) { return Arrays{net(in[0], false)}; }, {images});
  const Array scores = predictor(images);
  CHECK(relative_error(scores, plain(wide_images, false)) < 5e-5);
  CHECK(values(predictor(images)) == values(scores));

  const Arrays expected = grad(cross_entropy(plain(wide_images, true), labels), plain.weights);
  const auto step = [&](const Array& x) { return grad(cross_entropy(net(x, true), labels), net.weights); };
  const auto compiled = compile(step);
  const Arrays eager = step(images);
  const Arrays first = compiled(images);
  const Arrays second = compiled(images);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(shape, i);
    // Rounding may flip a ReLU, which moves all the gradients behind it a little.
    CHECK(relative_error(eager[i], expected[i]) < 1e-2);
    CHECK(relative_error(first[i], expected[i]) < 1e-2);
    CHECK((values(first[i]) == values(second[i])));
  }
}

TEST_CASE("a large update reaches every weight once") {
  Generator random(4);
  nn::Linear layer(301, 997, {.bias = false});
  const Array weight = layer.parameters()[0].value;
  const Array slope = random.array(weight.shape());
  const Array expected = astype(detach(weight), DType::float64) - (0.5 * astype(slope, DType::float64));
  optim::Sgd sgd(layer.parameters(), {.learning_rate = 0.5});
  sgd.minimize(sum(weight * slope));
  CHECK(relative_error(weight, expected) < 1e-6);
}

}  // namespace
}  // namespace sluice::testing
