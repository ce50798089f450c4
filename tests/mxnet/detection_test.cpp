// The detection operators on every device, in a predictor, and on values that MXNet itself does not survive.
#include <limits>

#include "tests/mxnet/support.h"

namespace sluice::io::testing::detection_test {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

TEST_CASE("a detector's head runs eagerly and in a predictor") {
  SymbolFile file;
  const int features = file.variable("data0");
  const int kept = file.op("_contrib_box_nms", "nms", {file.variable("data1")});
  const int regions = file.op("slice_axis", "regions", {kept}, {{"axis", "1"}, {"begin", "1"}, {"end", "6"}});
  file.op("ROIPooling", "pool", {features, regions}, {{"pooled_size", "(1, 2)"}, {"spatial_scale", "1"}});
  Model model = file.load();
  // The score doubles as the image's index. The first box is suppressed by the last.
  const std::vector inputs{reshape(arange(0, 32, 1), {2, 1, 4, 4}),
                           array({0, 1.25, 0, 0, 3, 2, 0, 0.5, 2, 2, 3, 3, 0, 1.5, 0, 0, 3, 3}, {3, 6})};
  const Floats expected{29, 31, 14, 15, 0, 0};
  CHECK(values(model(inputs)[0]) == expected);
  CHECK(values(Predictor(model, inputs)(inputs)[0]) == expected);
}

TEST_CASE("no region makes pooling read outside its image, or run for long") {
  const Array features = ones({1, 1, 4, 4});
  for (const char* kind : {"_contrib_ROIAlign", "ROIPooling", "_contrib_PSROIPooling"}) {
    const char* size = kind == std::string_view("_contrib_PSROIPooling") ? "1" : "(2, 2)";
    Model pool = single(kind, 2, {{"pooled_size", size}, {"spatial_scale", "1"}, {"output_dim", "1"}});
    for (const float odd : {kNan, kInfinity, -kInfinity, 1e30F, -1e30F, 1e9F}) {
      CAPTURE(kind, odd);
      const Array x = parameter(features);
      const Array bins = pool(
          {x, array({odd, 0, 0, 3, 3, 0, odd, odd, 3, 3, 0, 0, 0, odd, odd, 0, -odd, 0, odd, 3}, {4, 5})})[0];
      CHECK(all(bins(0) == 0).item<bool>());
      CHECK(all(logical_and(bins >= 0, bins <= 1.001)).item<bool>());
      CHECK(all(isfinite(grad(sum(bins), {x})[0])).item<bool>());
    }
  }
}

TEST_CASE("box_nms drops a score that is NaN, and takes no boxes") {
  Model nms = single("_contrib_box_nms", 1, {{"coord_start", "1"}, {"score_index", "0"}});
  CHECK(values(nms(array({kNan, 0, 0, 1, 1, 2, 0, 0, 1, 1}, {2, 5}))) ==
        Floats{2, 0, 0, 1, 1, -1, -1, -1, -1, -1});
  CHECK(nms(zeros({2, 0, 5})).shape() == Shape{2, 0, 5});
  CHECK_THROWS_WITH(nms(zeros({2, 4})), Says("_contrib_box_nms", "(2, 4)", "a box at 1"));
}

TEST_CASE("a detection operator with a bad or huge attribute is refused") {
  CHECK_THROWS_WITH(single("_arange", 0, {{"start", "1e18"}}), Says("_arange", "2147483648 elements"));
  CHECK_THROWS_WITH(single("_arange", 0, {{"stop", "3"}, {"step", "0"}}), Says("by 0"));
  CHECK_THROWS_WITH(single("_arange", 0, {{"start", "0"}, {"infer_range", "True"}}), Says("infer_range"));
  CHECK_THROWS_WITH(single("_contrib_MultiBoxPrior", 1, {{"sizes", "()"}}), Says("sizes", "at least one"));
  CHECK_THROWS_WITH(single("_contrib_MultiBoxDetection", 3, {{"variances", "(1, 2)"}}), Says("4 numbers"));
  const auto align = [](const char* size, const char* samples) {
    return single("_contrib_ROIAlign", 2,
                  {{"pooled_size", size}, {"sample_ratio", samples}, {"spatial_scale", "1"}});
  };
  CHECK_THROWS_WITH(align("(7, 7)", "100000"), Says("sample_ratio", "from 1 to 64"));
  CHECK_THROWS_WITH(align("(100000, 100000)", "2"), Says("over the limit"));
  CHECK_THROWS_WITH(align("(10000, 10000)", "2")({zeros({1, 9, 2, 2}), zeros({9, 5})}),
                    Says("over the limit"));
}

TEST_CASE("a Gluon constant is not trained") {
  SymbolFile file;
  const int anchors = file.variable("anchors", {{"__init__", "Constant_anchors_1"}, {"__shape__", "(2,)"}});
  file.op("broadcast_add", "moved", {file.variable("data"), anchors});
  const Model model = file.load({.arrays = {{"arg:anchors", ones({2})}}});
  CHECK(model.parameters().empty());
  CHECK(names_of(model.buffers()) == Names{"anchors"});
}

}  // namespace
}  // namespace sluice::io::testing::detection_test
