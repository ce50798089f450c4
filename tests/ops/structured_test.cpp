// What neither the table nor PyTorch can check of CTC, the scatters that reduce, the operators on boxes and
// those on bits.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "tests/support/arrays.h"

namespace sluice::testing::structured_test {
namespace {

using Whole = std::vector<std::int64_t>;

Array whole(const Whole& numbers) { return array(numbers); }
Whole whole_values(const Array& x) { return x.to_vector<std::int64_t>(); }

/// Returns whether making and reading the array fails with these words.
bool fails_with(std::string_view words, const std::function<Array()>& make) {
  const std::string error = error_of([&] { values(make()); });
  error_of([] { wait_all(); });
  UNSCOPED_INFO(error);
  return error.find(words) != std::string::npos;
}

TEST_CASE("CTC counts the paths that spell a target, and has no gradient where there is none") {
  // Three frames of three classes have 27 paths. 6 spell "a", 5 "ab", 1 "aa", 1 nothing and none "aab".
  const Array scores = parameter(zeros({3, 5, 3}));
  const Array targets = whole({1, 1, 2, 1, 1, 1, 1, 2});
  const Array frames = whole({3, 3, 3, 3, 3});
  const Array lengths = whole({1, 2, 2, 0, 3});
  const Array losses = ctc_loss(scores, targets, frames, lengths, {.reduction = LossReduction::none});
  CHECK(relative_error(values(27 * exp(-losses)), {6, 5, 1, 1, 0}) < 1e-6);
  const Array slopes = grad(sum(losses), {scores})[0];
  CHECK(all(isfinite(slopes)).item<bool>());
  CHECK(values(take(slopes, 4, 1)) == Floats(9, 0));
  const NoGrad no_grad;
  CHECK(values(ctc_loss(scores, targets, frames, lengths, {.reduction = LossReduction::none})) ==
        values(losses));
  CHECK(values(ctc_loss(zeros({0, 2, 3}), whole({1}), whole({0, 0}), whole({0, 1}),
                        {.reduction = LossReduction::none})) == Floats{0, INFINITY});
}

TEST_CASE("CTC ignores its padding, and allows classes that are ruled out") {
  const Array scores = parameter(array({0, 0, -INFINITY, -INFINITY, 0, -INFINITY, NAN, INFINITY, 0}, {3, 3}));
  const Array loss = ctc_loss(scores, whole({1, -100}), whole({2}), whole({1}));
  CHECK(std::abs(loss.item<float>()) < 1e-6);
  CHECK(max(abs(grad(loss, {scores})[0])).item<float>() < 1e-6);
}

TEST_CASE("CTC keeps float32's precision over thousands of frames") {
  Generator generator(1);
  const Array scores = 3 * generator.array({2000, 1, 5});
  const Array targets = astype(generator.labels(30, 4), DType::int64) + 1;
  const auto slopes_in = [&](DType dtype) {
    const Array x = parameter(astype(scores, dtype));
    return grad(ctc_loss(x, targets, whole({2000}), whole({30})), {x})[0];
  };
  CHECK(relative_error(slopes_in(DType::float32), slopes_in(DType::float64)) < 2e-5);
}

TEST_CASE("CTC names a bad length or label") {
  const auto call = [](const Array& targets, const Whole& frames, const Whole& lengths) {
    return [=] { return ctc_loss(zeros({4, 2, 3}), targets, whole(frames), whole(lengths)); };
  };
  const Array padded = reshape(whole({1, 2, 1, 0}), {2, 2});
  CHECK(fails_with("the input length 5 is not from 0 to 4", call(padded, {4, 5}, {2, 1})));
  CHECK(fails_with("the target length -1 is not from 0 to 2", call(padded, {4, 4}, {-1, 1})));
  CHECK(fails_with("the target length 3 is not from 0 to 2", call(padded, {4, 4}, {1, 3})));
  CHECK(fails_with("the label 0 must be from 0 to 2, and not the blank 0", call(padded, {4, 4}, {2, 2})));
  CHECK(fails_with("the label 3 must", call(padded + 1, {4, 4}, {2, 2})));
  CHECK(fails_with("do not add up to the 3 labels", call(whole({1, 2, 1}), {4, 4}, {2, 2})));
  CHECK(fails_with("do not add up to the 3 labels", call(whole({1, 2, 1}), {4, 4}, {1, 1})));
  CHECK(fails_with("the scores (4, 2, 3) are (T, N, C)", call(padded, {4}, {2})));
}

TEST_CASE("an empty segment is 0, only a segment's own values tie, and NaN wins") {
  const Array x = parameter(array({0, -3, 0, -2, -5, -INFINITY}));
  const Array segments = whole({3, 0, 3, 0, 3, 2});
  const Array highest = segment_max(x, segments, 5);
  CHECK(values(highest) == Floats{-2, 0, -INFINITY, 0, 0});
  CHECK(values(grad(sum(highest), {x})[0]) == Floats{0.5, 0, 0.5, 1, 0, 1});
  CHECK(values(segment_mean(whole({1, 2, 7}), whole({0, 0, 2}), 3)) == Floats{1.5, 0, 7});
  CHECK(values(isnan(segment_min(array({NAN, 1, 1, NAN, 1}), whole({0, 0, 1, 1, 2}), 3))) == Floats{1, 1, 0});
  CHECK(whole_values(segment_min(whole({INT64_MAX, INT64_MIN, -1}), whole({0, 1, 1}), 2)) ==
        Whole{INT64_MAX, INT64_MIN});
  CHECK(values(segment_max(zeros({0, 2}), whole({}), 2)) == Floats(4, 0));
  // The sum alone is beyond float16.
  CHECK(values(segment_mean(full({4}, 40'000, {DType::float16}), whole({0, 0, 0, 0}), 1)) == Floats{40'000});
}

TEST_CASE("a segment that is out of range is named") {
  CHECK(fails_with("the index -1 is outside the range from 0 to 1",
                   [] { return segment_max(ones({2, 3}), whole({0, -1}), 2); }));
  CHECK(fails_with("cannot put 2 rows into 0 segments",
                   [] { return segment_sum(ones({2}), whole({0, 0}), 0); }));
}

TEST_CASE("NMS keeps a box at the threshold, prefers the earlier of equals, and takes no boxes") {
  const Array boxes = array({0, 0, 2, 2, 0, 0, 2, 1, 0, 0, 2, 2, 1, 1, 1, 1}, {4, 4});
  const Array scores = array({1, 2, 1, 3});
  CHECK(whole_values(nms(boxes, scores, 0.5)) == Whole{3, 1, 0});
  CHECK(whole_values(batched_nms(boxes, scores, whole({0, 0, std::int64_t{1} << 32, 0}), 0.4)) ==
        Whole{3, 1, 2});
  CHECK(nms(zeros({0, 4}), zeros({0}), 0.5).shape() == Shape{0});
  CHECK(fails_with("use nms_mask",
                   [&] { return compile([&](const Array& x) { return nms(x, scores, 0.5); })(boxes); }));
}

TEST_CASE("boxes without area have the IoU 0 and a finite gradient, and large ones fit float16") {
  const Array point = parameter(ones({1, 4}));
  const Array iou = box_iou(point, point);
  CHECK(values(iou) == Floats{0});
  CHECK(values(grad(iou, {point})[0]) == Floats(4, 0));
  const Array large = astype(array({0, 0, 800, 800, 0, 0, 400, 800}, {2, 4}), DType::float16);
  CHECK(values(box_iou(large, large)) == Floats{1, 0.5, 0.5, 1});
}

TEST_CASE("ROI align takes boxes by image, and names an image that is not in the batch") {
  const Array features = Generator(1).array({3, 2, 5, 5});
  const Array box = array({0, 1, 3, 4}, {1, 4});
  const Array bins = roi_align(features, array({0, 0, 1, 3, 4, 2, 1, 2, 4, 5}, {2, 5}), 2);
  CHECK(values(roi_align(features, {box, zeros({0, 4}), box + 1}, 2)) == values(bins));
  CHECK(values(roi_align(slice(features, 0, {0, 1}), box, 2)) == values(take(bins, 0)));
  CHECK(fails_with("the image index 3 is not in the batch",
                   [&] { return roi_align(features, array({3, 0, 1, 3, 4}, {1, 5}), 2); }));
}

TEST_CASE("the operators on bits take numbers of any size, and work in place") {
  CHECK(whole_values(whole({-1, 6}) & (INT64_MAX - 2)) == Whole{INT64_MAX - 2, 4});
  CHECK(whole_values(astype(whole({-1, 6}), DType::int32) ^ 0xFFFFFFFF) == Whole{0, -7});
  Array bytes = astype(whole({255, 6}), DType::uint8);
  bytes &= ~2;
  bytes |= 16;
  bytes ^= whole({1, 1});
  bytes %= 100;
  CHECK(whole_values(bytes) == Whole{52, 21});
  Array mask = bytes > 0;
  mask &= bytes > 30;
  CHECK(values(mask) == Floats{1, 0});
  CHECK(error_of([] { return ~ones({1}); }).starts_with("~: needs booleans or integers, but got float32"));
}

TEST_CASE("cross-entropy names its option for logits in PyTorch's order") {
  CHECK(fails_with("pass {.axis = 1}",
                   [] { return cross_entropy(zeros({2, 3, 4}), zeros({2, 4}, {DType::int64})); }));
}

TEST_CASE("a class of weight 0 adds nothing to cross-entropy, even if it is ruled out") {
  const Array logits = parameter(array({0, -INFINITY, 0, 0}, {2, 2}));
  const Array loss = cross_entropy(logits, whole({1, 0}), {.class_weights = array({2, 0})});
  CHECK(relative_error(values(loss), {std::log(2.0)}) < 1e-6);
  CHECK(relative_error(values(grad(loss, {logits})[0]), {0, 0, -0.5, 0.5}) < 1e-6);
}

}  // namespace
}  // namespace sluice::testing::structured_test
