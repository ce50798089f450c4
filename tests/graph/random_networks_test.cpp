// Random networks on images, in every layout, must do the same eager and compiled. `equivalence_test.cpp` has
// programs of other shapes.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>

#include "ops/core/eager.h"
#include "ops/core/tape.h"
#include "tests/support/arrays.h"

namespace sluice::testing::random_networks_test {
namespace {

using Arrays = std::vector<Array>;

constexpr std::int64_t kChannels = 16;
const Shape kImages{2, kChannels, 3, 4};
const Shape kMatrix{2 * kChannels, 12};

/// What a program captures, and may write.
struct World {
  explicit World(Generator generator)
      : images(detail::in_layout(generator.array(kImages), detail::Layout::blocked8, Where::current())),
        matrix(generator.array(kMatrix)),
        view(reshape(matrix, {2, kChannels, 12})),
        weight(parameter(generator.array({kChannels, kChannels, 3, 3}) / 8)),
        norm{parameter(generator.array({kChannels})), parameter(generator.array({kChannels})),
             zeros({kChannels}), ones({kChannels})} {}

  Array images;
  Array matrix;
  Array view;
  Array zero = parameter(zeros({}));
  Array weight;
  BatchNormState norm;
};

/// One run of the program that a seed stands for. Its values stay small, and are either images or
/// matrices with as many elements.
class Program {
 public:
  Program(std::uint32_t seed, World& world, const Array& images, const Array& matrix)
      : choices_(seed),
        world_(world),
        images_{images, world.images},
        matrices_{matrix, world.matrix, reshape(world.view, kMatrix)} {}

  Arrays run() {
    for (std::int64_t steps = 1 + choices_.below(24); steps > 0; --steps) step();
    Arrays results;
    for (std::int64_t count = choices_.below(4); count > 0; --count) {
      const Array result = pick(choices_.below(2) == 0 ? images_ : matrices_);
      results.push_back(result);
    }
    return results;
  }

 private:
  /// Half the time the newest, so that chains form.
  Array pick(const Arrays& from) {
    return choices_.below(2) == 0 ? from.back() : from[choices_.below(std::ssize(from))];
  }

  void step() {
    const NoGrad off;
    Arrays& pool = choices_.below(2) == 0 ? images_ : matrices_;
    Array a = pick(pool);
    const Array b = pick(pool);
    const Array x = pick(images_);
    const Array y = pick(images_);
    // clang-format off
    switch (choices_.below(30)) {
      case 0: return pool.push_back(a + b);
      case 1: return pool.push_back(tanh(a * b));
      case 2: return pool.push_back(relu(a));
      case 3: return pool.push_back(copy(a));
      case 4: return pool.push_back(a - mean(b, {.axes = {1}, .keepdims = true}));
      case 5: return pool.push_back(choices_.below(2) == 0 ? rand(a.shape()) : randn(a.shape()));
      case 6: return pool.push_back(full(a.shape(), 0.5));
      case 7: return pool.push_back(to_device(to_device(a, cpu()) * 0.75, a.device()));
      case 8: return void(a -= b);
      case 9: return void(a *= -0.5);
      case 10: return void(a.assign(b));
      case 11: return void(a.assign(max(b, {.axes = {0}})));
      case 12: return matrices_.push_back(reshape(reshape(pick(matrices_), {-1}), kMatrix));
      // Whether a reshaped image is a view is left open, so none is kept.
      case 13: return matrices_.push_back(reshape(x, kMatrix) * 0.5);
      case 14: return images_.push_back(-reshape(pick(matrices_), kImages));
      case 15: return images_.push_back(convolve(x));
      case 16: return images_.push_back(convolve(x) + y);
      case 17: return images_.push_back(normalize(x));
      case 18: return images_.push_back(relu(normalize(x)));
      case 19: return images_.push_back(avg_pool2d(x, {.window = 3, .stride = 1, .padding = 1}));
      case 20: return pool.push_back(where(a > 0.3, gelu(a), clip(b, -1, 1) * 0.1) * relu(a - 0.3));
      case 21: return pool.push_back(concatenate({slice(a, 1, {5}), slice(flip(b, 1), 1, {0, 5})}, 1));
      case 22: return void(assign_slice(a, {{}, {1, 6, 2}}, slice(b, 1, {-3})));
      case 23: return pool.push_back(softmax(a, 1) + sigmoid(b));
      case 24: return pool.push_back(take(a, randint(0, 12, {a.shape()[1]}), 1));
      case 25: return pool.push_back(astype(tanh(astype(a, DType::float64) + b), DType::float32));
      case 26: return pool.push_back(dropout(sort(a), 0.25));
      case 27: return images_.push_back(group_norm(x, 4, world_.norm.gamma, world_.norm.beta, 0.1));
      case 28: return images_.push_back(relu(attention(x, y, x, {.causal = true}) + y));
      default: return learn(x, y);
    }
    // clang-format on
  }

  [[nodiscard]] Array convolve(const Array& x) const { return conv2d(x, world_.weight, {.padding = 1}); }
  Array normalize(const Array& x) {
    return batch_norm(x, world_.norm, {.training = choices_.below(3) > 0, .epsilon = 0.1});
  }

  /// A residual unit, its gradients, and an update.
  void learn(const Array& x, const Array& y) {
    const bool was_taping = detail::set_taping(true);
    const Array input = detach(x) + world_.zero;
    const Array unit = convolve(square(relu(normalize(input)))) + input;
    const Arrays slopes = grad(sum(tanh(unit) * detach(y)), {input, world_.weight});
    detail::set_taping(was_taping);
    images_.push_back(tanh(slopes[0]));
    world_.weight -= 0.001 * slopes[1];
  }

  Generator choices_;
  World& world_;
  Arrays images_;
  Arrays matrices_;
};

/// All that two calls return, and all that they could have written.
Arrays effects(std::uint32_t program, const CompileOptions* options) {
  World world{Generator(program)};
  std::function<Arrays(const Array&, const Array&)> function = [&](const Array& images, const Array& matrix) {
    return Program(program, world, images, matrix).run();
  };
  if (options != nullptr) function = compile(function, *options);
  seed(program);
  Arrays all;
  for (int call = 0; call < 2; ++call) {
    const Array images = rand(kImages);
    const Array matrix = rand(kMatrix);
    std::ranges::copy(function(images, matrix), std::back_inserter(all));
    all.insert(all.end(), {images, matrix});
  }
  all.insert(all.end(), {world.images, world.matrix, world.weight, world.norm.running_mean,
                         world.norm.running_variance});
  return all;
}

TEST_CASE("random networks have the same effects eager and compiled") {
  for (std::uint32_t program = 0; program < 200; ++program) {
    const Arrays eager = effects(program, nullptr);
    for (const CompileOptions options :
         {CompileOptions{true, true}, {true, false}, {false, true}, {false, false}}) {
      const Arrays compiled = effects(program, &options);
      REQUIRE(compiled.size() == eager.size());
      for (std::size_t i = 0; i < eager.size(); ++i) {
        CAPTURE(program, options.fuse, options.merge_nodes, i);
        REQUIRE(compiled[i].shape() == eager[i].shape());
        // Adding 1 keeps values that cancel to nothing from magnifying their rounding.
        REQUIRE(relative_error(compiled[i] + 1, eager[i] + 1) < 10 * convolution_tolerance());
      }
    }
  }
}

}  // namespace
}  // namespace sluice::testing::random_networks_test
