// Products, windows, normalisation, losses and the layers for sequences.
#include "tests/ops/cases/cases.h"
#include "tests/support/arrays.h"

namespace sluice::testing {
namespace {

using std::int64_t;
using enum Input::Kind;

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

/// Scores, targets and both lengths. The last target has more states than a GPU's block has threads.
Calls transcribed() {
  return {{{{6, 3, 4}, -2, 2}, {{3, 2}, 1, 4, integer}, {{3}, 4, 7, integer}, {{3}, 0, 3, integer}},
          {{{5, 9, 3}, -2, 2}, {{9, 4}, 1, 3, integer}, {{9}, 0, 6, integer}, {{9}, 0, 5, integer}},
          {{{210, 2, 6}}, {{2, 140}, 1, 6, integer}, {{2}, 200, 211, integer}, {{2}, 130, 141, integer}}};
}

/// Makes boxes (..., 4) of a corner and a size each.
template <typename Values>
Values boxes_from(const Values& x) {
  const auto halves = split(x, 2, -1);
  return concatenate(std::vector{halves[0], halves[0] + abs(halves[1])}, -1);
}

/// Takes two opposite corners. It does no arithmetic, so 16-bit floats give the same boxes as wider ones.
template <typename Values>
Values boxes_between(const Values& x) {
  const auto corners = split(x, 2, -1);
  return concatenate(std::vector{minimum(corners[0], corners[1]), maximum(corners[0], corners[1])}, -1);
}

/// Features, the index of each region's image, and its corner and size, which may reach outside.
Calls regions() {
  return {{{{2, 3, 5, 6}}, {{4, 1}, 0, 2, whole}, {{4, 4}, -3, 9, constant}},
          {{{1, 2, 1, 3}}, {{0, 1}, 0, 1, whole}, {{0, 4}, 0, 1, constant}},
          {{{3, 16, 4, 3}}, {{5, 1}, 0, 3, whole}, {{5, 4}, -1, 5, constant}}};
}

template <typename Values>
Values regions_from(const std::vector<Values>& x) {
  return concatenate(std::vector{x[1], boxes_from(x[2])}, 1);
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

Calls stacks() {
  return {{{{3, 4, 5}}, {{3, 5, 2}}},
          {{{2, 1, 3, 5}}, {{4, 5, 1}}},
          {{{2, 16, 3, 5}}, {{5, 7}}},
          {{{3, 5}}, {{2, 5, 7}}},
          {{{5}}, {{5}}},
          {{{5}}, {{2, 5, 3}}},
          {{{2, 3, 5}}, {{5}}},
          {{{2, 3, 0}}, {{2, 0, 4}}},
          {{{0, 3, 2}}, {{1, 2, 4}}},
          {{{5, 33, 17}}, {{5, 17, 35}}},
          {{{2, 3, 4}, -9, 9, integer}, {{2, 4, 2}, -9, 9, integer}}};
}

/// Two operands of these shapes.
Calls twos(const std::vector<std::pair<Shape, Shape>>& shapes) {
  Calls calls;
  for (const auto& [first, second] : shapes) calls.push_back({{first}, {second}});
  return calls;
}

Calls lines() { return each({{2, 3, 9}, {1, 16, 4}}); }
Calls cubes() { return each({{2, 3, 4, 5, 6}, {1, 2, 3, 3, 3}}); }
Calls rows() { return each({{1, 1}, {3, 5}, {2, 16, 3, 7}, {70, 131}, {2, 20000}, {0, 3}}, -4, 4); }

/// The input, gamma and beta.
Calls scaled(const std::vector<std::pair<Shape, Shape>>& shapes, double centre = 0) {
  Calls calls;
  for (const auto& [x, each] : shapes) calls.push_back({{x, centre - 1, centre + 1}, {each, -2, 2}, {each}});
  return calls;
}

Calls predictions(double low = -3, double high = 3) {
  return {{{{37}, low, high}, {{37}, 0, 1}}, {{{2, 16, 3, 2}, low, high}, {{2, 16, 3, 2}, 0, 1}}};
}

/// Queries, keys, values and a mask.
Calls attended() {
  return {{{{4, 3}}, {{5, 3}}, {{5, 2}}, {{4, 5}}},
          {{{2, 3, 6, 8}}, {{2, 3, 2, 8}}, {{2, 3, 2, 8}}, {{2, 1, 1, 2}}},
          {{{2, 2, 19, 4}}, {{2, 1, 19, 4}}, {{2, 1, 19, 4}}, {{19, 19}}},
          {{{2, 6, 5, 4}}, {{2, 2, 7, 4}}, {{2, 2, 7, 3}}, {{6, 1, 7}}}};
}

/// The input, two weights, two biases, two states, and lengths. With sizes {steps, N, inputs, H}.
Calls sequences(int64_t blocks) {
  Calls calls;
  for (const Shape& size :
       std::vector<Shape>{{1, 1, 1, 1}, {4, 3, 2, 5}, {7, 5, 9, 33}, {0, 2, 3, 2}, {3, 0, 2, 2}}) {
    const int64_t gates = blocks * size[3];
    const Input state{{size[1], size[3]}};
    calls.push_back({{{size[0], size[1], size[2]}},
                     {{gates, size[2]}},
                     {{gates, size[3]}, -0.5, 0.5},
                     {{gates}},
                     {{gates}},
                     state,
                     state,
                     {{size[1]}, 0, static_cast<double>(size[0] + 1), integer}});
  }
  return calls;
}

}  // namespace

std::vector<Case> layer_cases() {
  const CaseOptions once{.order = 1};
  const CaseOptions convolved{.tolerance = convolution_tolerance()};
  // A mean of 1000 is known to 3e-5 in float32, beside a deviation of 0.6.
  const CaseOptions off_centre{.order = 1, .tolerance = 3e-4};
  // clang-format off
  return {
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
    {"cross_entropy, smoothed", labelled(real), [](auto& x) { return cross_entropy(x[0], x[1], {.smoothing = 0.1, .reduction = LossReduction::sum}); }},
    {"cross_entropy, ignoring a label", labelled(real), [](auto& x) { return cross_entropy(x[0], x[1] - 1, {.smoothing = 0.2, .ignored_label = -1}); }},
    {"cross_entropy of each token", {{{{2, 3, 5}}, {{2, 3}, 0, 5, integer}}, {{{11}}, {{}, 0, 11, integer}}}, [](auto& x) { return cross_entropy(x[0], x[1], {.ignored_label = 2, .reduction = LossReduction::none}); }},
    {"cross_entropy with class weights and a class axis", {{{{2, 5, 3, 4}}, {{2, 3, 4}, 0, 5, integer}, {{5}, 0.5, 2}}}, [](auto& x) { return cross_entropy(x[0], x[1], {.smoothing = 0.1, .ignored_label = 2, .class_weights = x[2], .axis = 1}); }},
    {"cross_entropy with soft labels", {{{{4, 5}}, {{4, 5}, 0, 0.4}, {{5}, 0.5, 2}}}, [](auto& x) { return cross_entropy(x[0], x[1]) + cross_entropy(x[0], x[1], {.smoothing = 0.2, .class_weights = x[2]}); }},
    {"ctc_loss", transcribed(), [](auto& x) { return ctc_loss(x[0], x[1], x[2], x[3], {.zero_infinity = true}); }, once},
    {"ctc_loss of each sequence, with the blank last", transcribed(), [](auto& x) { return ctc_loss(log_softmax(slice(x[0], 2, {0, 3})), x[1] % 2, x[2], x[3], {.blank = 2, .reduction = LossReduction::none}); }, once},
    {"box_iou", {{{{3, 4}, 0, 2}, {{5, 4}, 0, 2}}, {{{0, 4}}, {{2, 4}}}}, [](auto& x) { return box_iou(boxes_from(x[0]), boxes_from(x[1])); }},
    {"nms_mask", {{{{2, 70, 4}, 0, 3, constant}, {{2, 70}, 0, 9, whole}, {{2, 70}, 0, 3, integer}}}, [](auto& x) { return nms_mask(boxes_between(x[0]), x[1], 0.3) + (2 * nms_mask(boxes_between(x[0]), x[1], 0.2, {.classes = x[2]})); }, kFlat},
    {"roi_align", regions(), [](auto& x) { return roi_align(x[0], regions_from(x), {2, 3}); }},
    {"roi_align, aligned and scaled", regions(), [](auto& x) { return roi_align(x[0], regions_from(x), 2, {.spatial_scale = 0.5, .sampling_ratio = 2, .aligned = true}); }},
    {"binary_cross_entropy", predictions(0.05, 0.95), [](auto& x) { return binary_cross_entropy(x[0], x[1]); }},
    {"binary_cross_entropy_with_logits", predictions(), [](auto& x) { return binary_cross_entropy_with_logits(x[0], x[1], {.reduction = LossReduction::none}); }},
    {"l1_loss", predictions(), [](auto& x) { return l1_loss(x[0], x[1], {.reduction = LossReduction::sum}); }},
    {"mse_loss", predictions(), [](auto& x) { return mse_loss(x[0], x[1]); }},
    {"huber_loss", predictions(), [](auto& x) { return huber_loss(x[0], x[1], {.delta = 1.5}); }},

    {"matmul of stacks and vectors", stacks(), [](auto& x) { return matmul(x[0], x[1]); }},
    {"matmul of stacks, a sum and relu", twos({{{3, 4, 4}, {3, 4, 4}}}), [](auto& x) { return relu(matmul(x[0], x[1]) + x[1]); }},
    {"linear of any rank", {{{{2, 3, 5}}, {{4, 5}}, {{4}}}, {{{5}}, {{4, 5}}, {{4}}}}, [](auto& x) { return linear(x[0], x[1], x[2]); }},
    {"conv1d", twos({{{2, 4, 9}, {6, 2, 3}}, {{1, 32, 7}, {16, 16, 1}}}), [](auto& x) { return conv1d(x[0], x[1], {.stride = 2, .padding = 1, .dilation = 2, .groups = 2}); }, convolved},
    {"conv2d dilated", convolutions({2, 3}), [](auto& x) { return conv2d(x[0], x[1], {.padding = 1, .dilation = {3, 2}}); }, convolved},
    {"conv2d in groups", twos({{{2, 4, 5, 6}, {8, 1, 3, 3}}, {{2, 64, 5, 5}, {32, 16, 3, 3}}, {{1, 12, 4, 4}, {20, 3, 1, 2}}}), [](auto& x) { return relu(conv2d(x[0], x[1], {.padding = 1, .groups = 4})); }, convolved},
    {"conv2d depthwise", twos({{{2, 24, 7, 6}, {24, 1, 3, 3}}, {{3, 24, 9, 9}, {24, 1, 5, 5}}, {{1, 24, 4, 4}, {48, 1, 3, 3}}}), [](auto& x) { return conv2d(x[0], x[1], {.stride = 2, .padding = 1, .groups = 24}); }, convolved},
    {"conv2d depthwise, not strided", twos({{{2, 16, 7, 6}, {16, 1, 3, 3}}, {{3, 16, 14, 9}, {16, 1, 5, 5}}, {{1, 16, 1, 2}, {16, 1, 5, 5}}}), [](auto& x) { return conv2d(x[0], x[1], {.padding = 2, .groups = 16}); }, convolved},
    {"conv3d", twos({{{2, 4, 5, 4, 6}, {6, 2, 2, 3, 1}}}), [](auto& x) { return conv3d(x[0], x[1], {.stride = {2, 1, 3}, .padding = {1, 1, 0}, .dilation = {2, 1, 1}, .groups = 2}); }, convolved},
    {"conv_transpose1d", twos({{{2, 4, 5}, {4, 3, 3}}}), [](auto& x) { return conv_transpose1d(x[0], x[1], {.stride = 3, .padding = 1, .output_padding = 2, .groups = 2}); }, convolved},
    {"conv_transpose2d", twos({{{2, 4, 3, 4}, {4, 3, 4, 4}}, {{2, 32, 7, 7}, {32, 1, 4, 4}}, {{1, 16, 4, 4}, {16, 16, 3, 3}}}), [](auto& x) { return conv_transpose2d(x[0], x[1], {.stride = 2, .padding = 1, .output_padding = {1, 0}}); }, convolved},
    {"conv_transpose3d", twos({{{2, 4, 3, 2, 3}, {4, 3, 2, 3, 1}}}), [](auto& x) { return conv_transpose3d(x[0], x[1], {.stride = 2, .padding = {1, 1, 0}, .output_padding = {1, 0, 1}, .dilation = {2, 1, 1}, .groups = 2}); }, convolved},

    {"max_pool1d", lines(), [](auto& x) { return max_pool1d(x[0], {.window = 3, .stride = 2, .padding = 1}); }},
    {"avg_pool1d", lines(), [](auto& x) { return avg_pool1d(x[0], {.window = 3, .stride = 2, .padding = 1, .count_padding = false}); }},
    {"max_pool2d rounding up", images(), [](auto& x) { return max_pool2d(x[0], {.window = 3, .stride = 2, .ceil_mode = true}); }},
    {"avg_pool2d rounding up", images(), [](auto& x) { return avg_pool2d(x[0], {.window = 3, .stride = {{2, 3}}, .padding = 1, .ceil_mode = true}); }},
    {"max_pool3d", cubes(), [](auto& x) { return max_pool3d(x[0], {.window = {2, 3, 2}, .stride = 1, .padding = {1, 0, 0}}); }},
    {"avg_pool3d", cubes(), [](auto& x) { return avg_pool3d(x[0], {.window = {3, 2, 2}, .padding = 1, .count_padding = false}); }},
    {"adaptive_avg_pool", each({{2, 16, 6, 4}, {2, 3, 7, 5}, {2, 2, 9}}), [](auto& x) { return adaptive_avg_pool(x[0], {3, 2}); }},
    {"adaptive_max_pool", each({{2, 16, 6, 4}, {2, 3, 7, 5}, {2, 2, 9}}), [](auto& x) { return adaptive_max_pool(x[0], {3, 2}); }},
    {"resize", lines() + each({{2, 16, 5, 3}}), [](auto& x) { return resize(x[0], {4, 7}); }},
    {"resize, corner to corner", lines() + each({{2, 3, 1, 3}}), [](auto& x) { return resize(x[0], {4, 7}, {.align_corners = true}); }},
    {"resize to the nearest", cubes(), [](auto& x) { return resize(x[0], {2, 6, 7}, {.mode = Interpolation::nearest}); }},

    {"softmax", rows(), [](auto& x) { return softmax(x[0]); }},
    {"softmax of another axis", rows(), [](auto& x) { return softmax(x[0], 1); }},
    {"log_softmax", rows() + each({{3, 9}}, -900, 900, constant), [](auto& x) { return log_softmax(x[0]); }},
    {"layer_norm", scaled({{{3, 5}, {5}}, {{2, 16, 3, 7}, {3, 7}}, {{70, 131}, {131}}, {{2, 20000}, {20000}}, {{0, 3}, {3}}}), [](auto& x) { return layer_norm(x[0], x[1], x[2], 1e-3); }},
    {"rms_norm", scaled({{{3, 5}, {5}}, {{2, 35, 131}, {131}}, {{0, 3}, {3}}}), [](auto& x) { return rms_norm(x[0], x[1], 1e-3); }},
    {"layer_norm far from zero", scaled({{{3, 5000}, {5000}}}, 1000), [](auto& x) { return layer_norm(x[0], x[1], x[2], 1e-3); }, off_centre},
    {"group_norm", scaled({{{3, 8}, {8}}, {{2, 16, 3, 2}, {16}}, {{2, 2, 9}, {2}}}), [](auto& x) { return group_norm(x[0], 2, x[1], x[2], 1e-3); }},

    {"attention", attended(), [](auto& x) { return attention(x[0], x[1], x[2]); }},
    {"attention, causal and biased", attended(), [](auto& x) { return attention(x[0], x[1], x[2], {.mask = x[3], .causal = true, .alignment = CausalAlignment::top_left}); }},
    {"attention, causal from the last key", attended(), [](auto& x) { return attention(x[0], x[1], x[2], {.causal = true, .alignment = CausalAlignment::bottom_right}); }},
    {"attention in a window", attended(), [](auto& x) { return attention(x[0], x[1], x[2], {.causal = true, .alignment = CausalAlignment::bottom_right, .window = 3}); }},
    {"rotary", {{{{2, 5, 3, 8}}, {{5, 1}, 0, 20, integer}}, {{{2}}, {{}, 0, 9, integer}}}, [](auto& x) { return rotary(x[0], x[1], {.base = 100}); }},
    {"attention, with keys hidden", attended(), [](auto& x) { return attention(x[0], x[1], x[2], {.mask = log(astype(x[3] > 0.3, DType::float32))}); }},
    {"linear_cross_entropy", {{{{2, 3, 5}}, {{7, 5}}, {{2, 3}, 0, 7, integer}}}, [](auto& x) { return linear_cross_entropy(x[0], x[1], x[2]); }, once},
    {"linear_cross_entropy, ignoring a label", {{{{9, 4}}, {{3, 4}}, {{9}, 0, 4, integer}}}, [](auto& x) { return linear_cross_entropy(x[0], x[1], x[2] - 1, {.ignored_label = -1}); }, once},
    {"lstm", sequences(4), [](auto& x) { return lstm(x[0], {x[1], x[2]}).output; }, once},
    {"lstm with a state and lengths", sequences(4), [](auto& x) { const auto y = lstm(x[0], {x[1], x[2], x[3], x[4]}, {x[5], x[6]}, {.lengths = x[7]}); return y.output + y.state.hidden * y.state.cell; }, once},
    {"lstm in reverse, its cell alone", sequences(4), [](auto& x) { return lstm(x[0], {x[1], x[2], x[3], x[4]}, {x[5], x[6]}, {.lengths = x[7], .reverse = true}).state.cell; }, once},
    {"lstm in reverse, with a state", sequences(4), [](auto& x) { const auto y = lstm(x[0], {x[1], x[2], x[3], x[4]}, {x[5], x[6]}, {.reverse = true}); return y.output + y.state.hidden * y.state.cell; }, once},
    {"gru with a state, its last alone", sequences(3), [](auto& x) { return gru(x[0], {x[1], x[2], x[3], x[4]}, {x[5]}).state.hidden; }, once},
    {"gru", sequences(3), [](auto& x) { return gru(x[0], {x[1], x[2]}).output; }, once},
    {"gru in reverse, with a state and lengths", sequences(3), [](auto& x) { const auto y = gru(x[0], {x[1], x[2], x[3], x[4]}, {x[5]}, {.lengths = x[7], .reverse = true}); return y.output + y.state.hidden; }, once},
  };
  // clang-format on
}

}  // namespace sluice::testing
