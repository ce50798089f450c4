#include "tests/ops/cases.h"

#include "tests/support/arrays.h"

namespace sluice::testing {
namespace {

using std::int64_t;
using Calls = std::vector<Inputs>;
using enum Input::Kind;

Calls operator+(Calls first, const Calls& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// One call for each shape, of one operand.
Calls each(const std::vector<Shape>& shapes, double low = -1, double high = 1, Input::Kind kind = real) {
  Calls calls;
  for (const Shape& shape : shapes) calls.push_back({{shape, low, high, kind}});
  return calls;
}

/// A scalar, vector tails, every layout, no elements, and enough to be split over threads.
Calls sizes(double low = -1, double high = 1) {
  return each({{}, {1}, {37}, {3, 0}, {2, 32, 3, 3}, {70001}}, low, high) + each({{3, 67}}, -2, 2, extreme);
}

/// The second operand keeps clear of zero. It broadcasts to the first, whose shape the result has.
Calls onto_first() {
  const std::vector<std::pair<Shape, Shape>> pairs = {
      {{}, {}},
      {{37}, {37}},
      {{5, 19}, {}},
      {{5, 19}, {19}},
      {{5, 19}, {5, 1}},
      {{0, 3}, {3}},
      {{2, 32, 3, 3}, {2, 32, 3, 3}},
      {{2, 32, 3, 3}, {32, 1, 1}},
      {{2, 24, 3, 2}, {1, 24, 3, 2}},
      {{2, 16, 3, 2}, {2, 1, 3, 1}},
      {{3, 48, 17, 15}, {48, 1, 15}},
      {{2, 2, 2, 2, 2, 2, 2, 2}, {2, 1, 2, 1, 2, 1, 2}},
  };
  Calls calls{{{{67}, -2, 2, extreme}, {{67}, -2, 2, extreme}}};
  for (const auto& [first, second] : pairs) calls.push_back({{first}, {second, 0.5, 2}});
  return calls;
}

Calls broadcasts() {
  return onto_first() + Calls{{{{}}, {{19}, 0.5, 2}},
                              {{{4, 1}}, {{1, 19}, 0.5, 2}},
                              {{{1, 3}}, {{0, 1}, 0.5, 2}},
                              {{{16, 1, 1}}, {{2, 16, 3, 3}, 0.5, 2}},
                              {{{2, 16, 3, 3}}, {{2, 1, 1, 1, 1}, 0.5, 2}}};
}

Calls volumes() { return each({{3, 4, 5}, {1, 7, 1}, {2, 16, 3, 5}, {3, 5, 601}, {40, 50, 37}}); }
Calls with_nans() { return each({{3, 4, 5}, {3, 2, 9}}, -1, 1, extreme); }
Calls with_empty_axes() { return each({{0, 3, 2}, {3, 0, 2}, {3, 2, 0}}); }
Calls with_ties(const Shape& shape) { return each({shape}, -2, 2, whole); }

Calls images() {
  return each({{2, 1, 5, 7},
               {1, 3, 6, 6},
               {2, 8, 4, 5},
               {1, 20, 5, 4},
               {2, 32, 5, 5},
               {0, 3, 4, 4},
               {5, 16, 23, 21}});
}

/// With sizes {M, K, N}.
Calls products(bool is_linear) {
  Calls calls;
  for (const Shape& size : std::vector<Shape>{
           {1, 1, 1}, {3, 5, 7}, {1, 33, 17}, {19, 4, 1}, {0, 3, 2}, {3, 0, 2}, {3, 2, 0}, {70, 65, 67}}) {
    calls.push_back(is_linear ? Inputs{{{size[0], size[1]}}, {{size[2], size[1]}}, {{size[2]}}}
                              : Inputs{{{size[0], size[1]}}, {{size[1], size[2]}}});
  }
  return calls;
}

/// Images, a weight, and an addend that fits a result of the images' size.
Inputs filtered(const Shape& x, int64_t filters, Size2 window = 3) {
  return {{x}, {{filters, x[1], window.height, window.width}}, {{x[0], filters, x[2], x[3]}}};
}

Calls convolutions(Size2 window) {
  return {filtered({2, 1, 6, 7}, 3, window),   filtered({2, 3, 7, 6}, 16, window),
          filtered({1, 8, 5, 5}, 20, window),  filtered({2, 20, 5, 6}, 8, window),
          filtered({3, 16, 8, 8}, 32, window), filtered({1, 32, 6, 5}, 64, window),
          filtered({2, 64, 5, 5}, 1, window),  filtered({0, 3, 5, 5}, 2, window),
          filtered({2, 0, 5, 5}, 2, window),   filtered({2, 3, 5, 5}, 0, window)};
}

/// What Winograd's algorithm takes: whole tiles and cut ones, in batches that do and do not fill a block.
Calls tiled() {
  return {filtered({1, 16, 4, 4}, 16),   filtered({3, 16, 4, 4}, 32),   filtered({9, 32, 4, 4}, 16),
          filtered({1, 64, 7, 7}, 64),   filtered({3, 48, 7, 7}, 16),   filtered({9, 64, 7, 7}, 32),
          filtered({1, 16, 14, 14}, 48), filtered({3, 32, 14, 14}, 32), filtered({9, 16, 14, 14}, 16),
          filtered({1, 32, 28, 28}, 16), filtered({3, 16, 28, 28}, 16), filtered({9, 16, 28, 28}, 16),
          filtered({1, 16, 5, 9}, 16),   filtered({3, 16, 5, 9}, 64),   filtered({9, 32, 9, 5}, 32),
          filtered({2, 16, 1, 1}, 16),   filtered({2, 16, 2, 3}, 16),   filtered({25, 144, 7, 8}, 32),
          filtered({24, 256, 6, 6}, 128)};
}

/// The same, and a bias.
Calls biased() {
  Calls calls{filtered({2, 3, 7, 6}, 16), filtered({2, 20, 5, 6}, 8), filtered({2, 16, 5, 5}, 1),
              filtered({3, 16, 8, 7}, 32)};
  for (Inputs& inputs : calls) inputs.push_back({{inputs[1].shape[0], 1, 1}});
  return calls;
}

/// The images, gamma, beta, the running statistics and an addend.
Calls normalized(const std::vector<Shape>& shapes, double centre = 0) {
  Calls calls;
  for (const Shape& x : shapes) {
    const Shape channels{x[1]};
    calls.push_back({{x, centre - 1, centre + 1},
                     {channels, -2, 2},
                     {channels, -0.5, 0.5},
                     {channels, centre - 1, centre + 1, constant},
                     {channels, 0.5, 2, constant},
                     {x}});
  }
  return calls;
}

Calls batches() {
  return normalized({{7, 5},
                     {33, 20},
                     {1100, 64},
                     {4, 3, 19},
                     {1, 2, 4500},
                     {3, 1, 5, 5},
                     {2, 3, 7, 5},
                     {2, 8, 3, 3},
                     {9, 16, 1, 1},
                     {2, 20, 3, 5},
                     {3, 32, 3, 3},
                     {2, 64, 2, 3},
                     {7, 16, 25, 27},
                     {2, 3, 2, 3, 2}});
}

Calls labelled(Input::Kind scores, double range = 3) {
  Calls calls;
  for (const Shape& shape : std::vector<Shape>{{1, 3}, {7, 10}, {5, 37}, {600, 19}}) {
    for (const Input::Kind labels : {integer, whole}) {
      calls.push_back(
          {{shape, -range, range, scores}, {{shape[0]}, 0, static_cast<double>(shape[1]), labels}});
    }
  }
  return calls;
}

template <typename Values>
auto normalize(const Values& x, bool training = true) {
  return batch_norm(x[0], {x[1], x[2], x[3], x[4]}, {.training = training, .epsilon = 1e-3});
}

}  // namespace

std::vector<Case> operator_cases() {
  const CaseOptions flat{.order = 0};
  const CaseOptions convolved{.tolerance = convolution_tolerance()};
  // A mean of 1000 is known to 3e-5 in float32, beside a deviation of 0.6.
  const CaseOptions off_centre{.order = 1, .tolerance = 3e-4};
  // clang-format off
  return {
    {"negative", sizes(), [](auto& x) { return -x[0]; }},
    {"square", sizes(), [](auto& x) { return square(x[0]); }},
    {"sqrt", sizes(0.1, 9), [](auto& x) { return sqrt(x[0]); }},
    {"exp", sizes(-3, 3), [](auto& x) { return exp(x[0]); }},
    {"log", sizes(0.1, 9), [](auto& x) { return log(x[0]); }},
    {"tanh", sizes(-2, 2), [](auto& x) { return tanh(x[0]); }},
    {"relu", sizes(), [](auto& x) { return relu(x[0]); }},

    {"add", broadcasts(), [](auto& x) { return x[0] + x[1]; }},
    {"subtract", broadcasts(), [](auto& x) { return x[0] - x[1]; }},
    {"multiply", broadcasts(), [](auto& x) { return x[0] * x[1]; }},
    {"divide", broadcasts(), [](auto& x) { return x[0] / x[1]; }},
    {"one operand twice", sizes(), [](auto& x) { return x[0] * x[0] + x[0]; }},
    {"number on the right", sizes(), [](auto& x) { return ((x[0] + 2) * 3 - 0.5) / 4; }},
    {"number on the left", sizes(), [](auto& x) { return 5 / (12 - 3 * (1.5 + x[0])); }},
    {"a chain that broadcasts", broadcasts(), [](auto& x) { return x[1] / (2 + tanh(1 - x[0] * x[1])) - x[0]; }},
    {"a chain longer than one kernel's", sizes(), [](auto& x) { return -square(tanh(sqrt(exp(-(x[0] * 2 + 1) / 3) + 1) - x[0])) + 2; }},
    {"+=", onto_first(), [](auto& x) { auto y = copy(x[0]); return y += x[1]; }},
    {"-=", onto_first(), [](auto& x) { auto y = copy(x[0]); return y -= x[1]; }},
    {"*=", onto_first(), [](auto& x) { auto y = copy(x[0]); return y *= x[1]; }},
    {"/=", onto_first(), [](auto& x) { auto y = copy(x[0]); return y /= x[1]; }},
    {"*= itself", sizes(), [](auto& x) { auto y = x[0] + 1; y *= y; return y -= 2; }},

    {"reshape", each({{12}, {2, 3, 4}, {2, 48, 2, 3}}), [](auto& x) { return reshape(x[0], {2, -1, 3}); }},
    {"flatten", images(), [](auto& x) { return flatten(x[0]); }},
    {"broadcast_to", each({{}, {5}, {16, 1, 1}, {1, 16, 3, 5}, {2, 16, 3, 1}}), [](auto& x) { return broadcast_to(x[0], {3, 2, 16, 3, 5}); }},
    {"broadcast integers", each({{5}, {3, 1}}, -9, 9, integer), [](auto& x) { return broadcast_to(x[0], {3, 5}); }},
    {"copy", sizes() + images(), [](auto& x) { return copy(x[0]); }},
    {"to_device", sizes(), [](auto& x) { return to_device(square(to_device(x[0], cpu())), default_device()); }},
    {"astype int64", sizes(-9, 9), [](auto& x) { return astype(x[0], DType::int64); }, flat},
    {"astype float32", each({{37}, {2, 16, 3, 3}}, -99, 99, integer), [](auto& x) { return astype(x[0], DType::float32); }},

    {"sum", sizes() + volumes(), [](auto& x) { return sum(x[0]); }},
    {"sum of the first axis", volumes() + with_empty_axes(), [](auto& x) { return sum(x[0], {.axes = {0}}); }},
    {"sum of the last axis", volumes() + with_empty_axes(), [](auto& x) { return sum(x[0], {.axes = {-1}, .keepdims = true}); }},
    {"sum of two axes", volumes() + with_nans(), [](auto& x) { return sum(x[0], {.axes = {2, 0}}); }},
    {"mean", sizes(0, 1), [](auto& x) { return mean(x[0]); }},
    {"mean of a middle axis", volumes() + with_empty_axes(), [](auto& x) { return mean(x[0], {.axes = {1}}); }},
    {"max", volumes() + with_nans(), [](auto& x) { return max(x[0]); }},
    {"max of a middle axis", volumes() + with_nans(), [](auto& x) { return max(x[0], {.axes = {1}, .keepdims = true}); }},
    {"max of two axes", volumes() + with_nans(), [](auto& x) { return max(x[0], {.axes = {0, -1}}); }},
    {"argmax of a middle axis", volumes() + with_nans() + with_ties({4, 9, 5}), [](auto& x) { return argmax(x[0], 1); }, flat},
    {"argmax of the last axis", volumes() + with_nans() + with_ties({9, 70}), [](auto& x) { return argmax(x[0], -1); }, flat},

    {"matmul", products(false), [](auto& x) { return matmul(x[0], x[1]); }},
    {"linear", products(true), [](auto& x) { return linear(x[0], x[1], x[2]); }},
    {"linear and relu", products(true), [](auto& x) { return relu(linear(x[0], x[1], x[2])); }},
    {"linear, a bias, a sum and relu", products(true), [](auto& x) { const auto y = linear(x[0] * x[0], x[1]); return relu(y + (linear(x[0], x[1]) + x[2])); }},
    {"linear without bias", products(true), [](auto& x) { return linear(x[0], x[1]); }},

    {"conv2d 1x1", convolutions(1), [](auto& x) { return conv2d(x[0], x[1]); }, convolved},
    {"conv2d 1x1 strided", convolutions(1), [](auto& x) { return conv2d(x[0], x[1], {.stride = 2}); }, convolved},
    {"conv2d 5x5", convolutions(5), [](auto& x) { return conv2d(x[0], x[1]); }, convolved},
    {"conv2d 3x3", convolutions(3) + tiled(), [](auto& x) { return conv2d(x[0], x[1], {.padding = 1}); }, convolved},
    {"conv2d 3x3 strided", convolutions(3), [](auto& x) { return conv2d(x[0], x[1], {.stride = 2, .padding = 1}); }, convolved},
    {"conv2d lopsided", convolutions({2, 3}), [](auto& x) { return conv2d(x[0], x[1], {.stride = {3, 1}, .padding = {0, 2}}); }, convolved},
    {"conv2d strided, beside a shortcut", {{{{2, 16, 7, 6}}, {{32, 16, 3, 3}}, {{32, 16, 1, 1}}}},
     [](auto& x) { return conv2d(x[0], x[1], {.stride = 2, .padding = 1}) + conv2d(x[0], x[2], {.stride = 2}); }, convolved},
    {"conv2d strided, after a shortcut", {{{{2, 16, 7, 6}}, {{32, 16, 3, 3}}, {{32, 16, 1, 1}}}},
     [](auto& x) { const auto y = conv2d(x[0], x[2], {.stride = 2}); return y + conv2d(x[0], x[1], {.stride = 2, .padding = 1}); }, convolved},
    {"conv2d padded past its window", convolutions({1, 2}), [](auto& x) { return conv2d(x[0], x[1], {.padding = 2}); }, convolved},
    {"conv2d and a sum", convolutions(3) + tiled(), [](auto& x) { return conv2d(x[0], x[1], {.padding = 1}) + x[2]; }, convolved},
    {"conv2d, a bias, a sum and relu", biased(), [](auto& x) { return relu(conv2d(x[0], x[1], {.padding = 1}) + x[3] + x[2]); }, convolved},
    {"conv2d, a bias and relu", biased(), [](auto& x) { return relu(x[3] + conv2d(x[0], x[1], {.stride = 2})); }, convolved},
    {"conv2d and its own input", {filtered({2, 3, 5, 4}, 3), filtered({1, 16, 4, 4}, 16), filtered({3, 32, 5, 9}, 32), filtered({9, 16, 14, 14}, 16)},
     [](auto& x) { const auto y = x[0] + x[2]; return y + conv2d(y, x[1], {.padding = 1}); }, convolved},

    {"max_pool2d", images() + each({{2, 3, 6, 6}}, -1, 1, extreme), [](auto& x) { return max_pool2d(x[0]); }},
    {"max_pool2d overlapping", images() + each({{2, 8, 1, 1}}), [](auto& x) { return max_pool2d(x[0], {.window = 3, .stride = 2, .padding = 1}); }},
    {"max_pool2d lopsided", images(), [](auto& x) { return max_pool2d(x[0], {.window = {4, 2}, .stride = {{1, 3}}, .padding = {0, 1}}); }},
    {"avg_pool2d", images(), [](auto& x) { return avg_pool2d(x[0]); }},
    {"avg_pool2d overlapping", images() + each({{2, 8, 1, 1}}), [](auto& x) { return avg_pool2d(x[0], {.window = 3, .stride = 2, .padding = 1}); }},
    {"avg_pool2d lopsided", images(), [](auto& x) { return avg_pool2d(x[0], {.window = {4, 2}, .stride = {{1, 3}}, .padding = {0, 1}}); }},
    {"global_avg_pool2d", images() + each({{3, 64, 7, 7}, {2, 16, 1, 1}}), [](auto& x) { return global_avg_pool2d(x[0]); }},

    {"batch_norm", batches(), [](auto& x) { return normalize(x); }},
    {"batch_norm far from zero", normalized({{300, 5}, {9, 3, 37}, {8, 16, 25, 27}}, 1000), [](auto& x) { return normalize(x); }, off_centre},
    {"batch_norm and relu", batches(), [](auto& x) { return relu(normalize(x)); }},
    {"batch_norm, a sum and relu", batches(), [](auto& x) { return relu(normalize(x) + x[5]); }},
    {"batch_norm beside a shortcut", batches(), [](auto& x) { return relu(normalize(x)) + x[0] * x[5]; }},
    {"batch_norm evaluating", batches() + normalized({{1, 3}, {0, 3, 2, 2}}), [](auto& x) { return normalize(x, false); }},
    {"batch_norm evaluating and relu", batches(), [](auto& x) { return relu(normalize(x, false)); }},

    {"cross_entropy", labelled(real), [](auto& x) { return cross_entropy(x[0], x[1]); }},
    {"cross_entropy of huge logits", labelled(constant, 1e4), [](auto& x) { return cross_entropy(x[0], x[1]); }},
    {"in_top_k 1", labelled(constant) + labelled(whole), [](auto& x) { return in_top_k(x[0], x[1]); }},
    {"in_top_k 5", labelled(constant) + labelled(whole), [](auto& x) { return in_top_k(x[0], x[1], 5); }},
  };
  // clang-format on
}

}  // namespace sluice::testing
