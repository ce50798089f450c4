// Imports the operators that generate anchors, decode boxes and select among them. A selection has a fixed
// number of rows, which it pads, so all of them can be compiled.
#include "io/mxnet/operators/boxes.h"

#include <cmath>

#include "ops/detection/detection.h"

namespace sluice::detail::mxnet {
namespace {

using std::int64_t;

bool is_centred(const Node& node, std::string_view key) {
  return node.choice(key, {"corner", "center"}) == "center";
}

/// Reads a threshold, which MXNet keeps in float32.
double threshold_of(const Node& node, std::string_view key, double otherwise) {
  return static_cast<float>(node.number(key, otherwise));
}

/// Returns the places of the `most` best valid scores of each row, or of all if that is not positive. Of
/// equal scores the first comes first, and the invalid ones come last.
Array best_first(const Array& scores, const Array& is_valid, int64_t most) {
  const Array keys = where(is_valid, detach(scores), -INFINITY);
  return most > 0 && most < keys.shape()[1] ? topk(keys, most).indices : argsort(keys, {.descending = true});
}

/// Moves anchors, given by centre and size, by predicted offsets. Returns corners.
Array decoded_boxes(const Array& offsets, const Halves& anchors, const std::vector<double>& deviations,
                    double most_growth = 0) {
  auto [shift, growth] = Halves::of(offsets * rows_like(offsets, deviations, 4));
  if (most_growth > 0) growth = minimum(growth, most_growth);
  return Halves{(shift * anchors.second) + anchors.first, exp(growth) * anchors.second}.as_corners().boxes();
}

Operator box_decode(const Node& node) {
  std::vector<double> deviations;
  for (const char* key : {"std0", "std1", "std2", "std3"}) deviations.push_back(node.number(key, 1));
  const double most_growth = node.number("clip", -1);
  const bool has_centres = node.choice("format", {"center", "corner"}) == "center";
  return binary([=](const Array& offsets, const Array& anchors) {
    require(offsets.rank() == 3 && anchors.shape() == Shape{1, offsets.shape()[1], 4},
            "the offsets {} do not fit the anchors {}", offsets.shape(), anchors.shape());
    const Halves given = Halves::of(coordinates_of(anchors));
    return astype(decoded_boxes(coordinates_of(offsets), has_centres ? given : given.as_centres(), deviations,
                                most_growth),
                  offsets.dtype());
  });
}

Operator overlaps(const Node& node) {
  return binary([has_centres = is_centred(node, "format")](const Array& lhs, const Array& rhs) {
    const auto corners_of = [&](const Array& boxes) {
      const Halves given = Halves::of(coordinates_of(boxes));
      return reshape((has_centres ? given.as_corners() : given).boxes(), {boxes.size() / 4, 4});
    };
    const Shape shape =
        joined(axes_of(lhs.shape(), 0, lhs.rank() - 1), axes_of(rhs.shape(), 0, rhs.rank() - 1));
    require_modest(shape);
    return astype(reshape(box_iou(corners_of(lhs), corners_of(rhs)), shape), lhs.dtype());
  });
}

/// Sorts rows by score, drops those that are suppressed, and pads with rows of -1.
class BoxNms {
 public:
  explicit BoxNms(const Node& node)
      : overlap_(threshold_of(node, "overlap_thresh", 0.5)),
        least_score_(threshold_of(node, "valid_thresh", 0)),
        most_(node.integer("topk", -1)),
        box_column_(node.integer("coord_start", 2)),
        score_column_(node.integer("score_index", 1)),
        class_column_(node.integer("id_index", -1)),
        background_(node.integer("background_id", -1)),
        ignores_classes_(node.flag("force_suppress", false) || class_column_ < 0),
        takes_centres_(is_centred(node, "in_format")),
        gives_centres_(is_centred(node, "out_format")) {
    require(overlap_ >= 0, "its overlap_thresh is negative");
  }

  Array operator()(const Array& x) const {
    const Shape shape = x.shape();
    require(shape.rank() >= 2 && box_column_ >= 0 && box_column_ + 4 <= shape[-1] && score_column_ >= 0 &&
                std::max(score_column_, class_column_) < shape[-1],
            "the rows of {} do not have a box at {}, a score at {} and a class at {}", shape, box_column_,
            score_column_, class_column_);
    if (most_ == 0 || x.size() == 0) return x;
    const Array all = reshape(x, {-1, shape[-2], shape[-1]});
    const Array best = rows_at(all, best_first(take(all, score_column_, -1), is_valid(all), most_));
    const Array given = coordinates_of(boxes_of(best));
    const Array survives =
        nms({overlap_, false}, takes_centres_ ? Halves::of(given).as_corners().boxes() : given,
            ignores_classes_ ? zeros_like(take(best, 0, -1)) : take(best, class_column_, -1), is_valid(best));
    const Array is_filled = positions_along(survives, 1) < count_of(survives);
    const Array kept =
        where(expand_dims(is_filled, -1), converted(rows_at(best, marked_first(survives))), -1);
    return reshape(pad(kept, {{.after = shape[-2] - kept.shape()[1]}, {}}, {.value = -1}), shape);
  }

 private:
  [[nodiscard]] Array boxes_of(const Array& rows) const {
    return slice(rows, -1, {box_column_, box_column_ + 4});
  }

  [[nodiscard]] Array is_valid(const Array& rows) const {
    const Array has_score = to_compute_dtype(take(rows, score_column_, -1)) > least_score_;
    return class_column_ < 0 ? has_score
                             : logical_and(has_score, take(rows, class_column_, -1) != background_);
  }

  /// MXNet tells padding by a negative first coordinate, so it leaves any such box as it is.
  [[nodiscard]] Array converted(const Array& rows) const {
    if (takes_centres_ == gives_centres_) return rows;
    const Array boxes = boxes_of(rows);
    const Halves given = Halves::of(boxes);
    const Array other = (gives_centres_ ? given.as_centres() : given.as_corners()).boxes();
    return concatenate({slice(rows, -1, {0, box_column_}), where(slice(boxes, -1, {0, 1}) < 0, boxes, other),
                        slice(rows, -1, {.start = box_column_ + 4})},
                       -1);
  }

  double overlap_;
  double least_score_;
  int64_t most_;
  int64_t box_column_;
  int64_t score_column_;
  int64_t class_column_;
  int background_;
  bool ignores_classes_;
  bool takes_centres_;
  bool gives_centres_;
};

/// Generates SSD's anchors: at each pixel, every size with the first ratio, then the first size with the
/// rest.
Operator multibox_prior(const Node& node) {
  const std::vector<double> sizes = node.numbers("sizes", {1});
  const std::vector<double> ratios = node.numbers("ratios", {1});
  const std::vector<double> steps = node.numbers("steps", {-1, -1}, 2);
  const std::vector<double> offsets = node.numbers("offsets", {0.5, 0.5}, 2);
  const bool clips = node.flag("clip", false);
  return unary([=](const Array& images) {
    require(images.rank() == 4, "needs images (N, C, H, W), but got {}", images.shape());
    const auto height = static_cast<double>(images.shape()[2]);
    const auto width = static_cast<double>(images.shape()[3]);
    std::vector<double> extents;
    const auto add = [&](double size, double ratio) {
      extents.insert(extents.end(), {size * height / width * std::sqrt(ratio), size / std::sqrt(ratio)});
    };
    for (const double size : sizes) add(size, ratios[0]);
    for (std::size_t i = 1; i < ratios.size(); ++i) add(sizes[0], ratios[i]);
    const Array pixels = pixels_of(images, promote_types(images.dtype(), DType::float32));
    const bool has_steps = steps[0] > 0 && steps[1] > 0;
    const Array centres =
        (pixels + rows_like(pixels, {offsets[1], offsets[0]}, 2)) *
        rows_like(pixels, {has_steps ? steps[1] : 1 / width, has_steps ? steps[0] : 1 / height}, 2);
    const Array boxes =
        reshape(Halves{centres, rows_like(pixels, extents, 2)}.as_corners().boxes(), {1, -1, 4});
    return astype(clips ? clip(boxes, 0, 1) : boxes, images.dtype());
  });
}

/// Gives SSD's rows of a class, a score and a box. A row that is dropped keeps its place, with the class -1.
Operator multibox_detection(const Node& node) {
  node.expect(node.integer("background_id", 0) == 0, "background_id", "0, which MXNet takes it to be");
  const std::vector<double> deviations = node.numbers("variances", {0.1, 0.1, 0.2, 0.2}, 4);
  const double least_score = threshold_of(node, "threshold", 0.01);
  const double overlap = threshold_of(node, "nms_threshold", 0.5);
  const int64_t most = node.integer("nms_topk", -1);
  const bool clips = node.flag("clip", true);
  const bool ignores_classes = node.flag("force_suppress", false);
  const auto detect = [=](const Array& probabilities, const Array& offsets, const Array& anchors) {
    const Shape shape = probabilities.shape();
    require(shape.rank() == 3 && shape[1] > 1 && offsets.shape() == Shape{shape[0], 4 * shape[2]} &&
                anchors.shape() == Shape{1, shape[2], 4},
            "the probabilities {}, the offsets {} and the anchors {} do not fit", shape, offsets.shape(),
            anchors.shape());
    const Array foreground = slice(probabilities, 1, {.start = 1});
    const Array scores = max(foreground, {.axes = {1}});
    const Array boxes = decoded_boxes(reshape(offsets, {shape[0], shape[2], 4}),
                                      Halves::of(anchors).as_centres(), deviations);
    const Array all = concatenate({stack({astype(argmax(foreground, 1), scores.dtype()), scores}, -1),
                                   clips ? clip(boxes, 0, 1) : boxes},
                                  -1);
    const Array is_valid = scores >= least_score;
    const Array is_filled = positions_along(scores, 1) < count_of(is_valid);
    Array unsorted = where(expand_dims(is_filled, -1), rows_at(all, marked_first(is_valid)), -1);
    if (overlap <= 0 || overlap > 1) return unsorted;

    const Array order = best_first(scores, is_valid, most);
    const Array is_candidate = take_along_axis(is_valid, order, 1);
    const Array best = where(expand_dims(is_candidate, -1), rows_at(all, order), -1);
    const Array classes = take(best, 0, -1);
    const Array survives = nms({overlap, true}, slice(best, -1, {.start = 2}),
                               ignores_classes ? zeros_like(classes) : classes, is_candidate);
    // Past the sorted rows, MXNet leaves those that were there before.
    const int64_t sorted = order.shape()[1];
    const Array rows = concatenate({best, slice(unsorted, 1, {.start = sorted})}, 1);
    const Array kept = pad(where(survives, classes, -1), {{.after = shape[2] - sorted}}, {.value = -1});
    return concatenate({expand_dims(kept, -1), slice(rows, -1, {.start = 1})}, -1);
  };
  return {.inputs = {{"cls_prob"}, {"loc_pred"}, {"anchor"}}, .run = [=](const LayerCall& call) {
            const std::vector<Array>& x = call.inputs;
            return std::vector{astype(
                detect(coordinates_of(x[0]), coordinates_of(x[1]), coordinates_of(x[2])), x[0].dtype())};
          }};
}

/// Gives Faster R-CNN's region proposals and their scores. Its boxes include their last row and column of
/// pixels.
class Proposal {
 public:
  explicit Proposal(const Node& node)
      : stride_(node.count("feature_stride", 16)),
        candidates_(node.integer("rpn_pre_nms_top_n", 6000)),
        proposals_(node.count("rpn_post_nms_top_n", 300)),
        least_size_(node.integer("rpn_min_size", 16)),
        overlap_(threshold_of(node, "threshold", 0.7)),
        moves_corners_(node.flag("iou_loss", false)) {
    const std::vector<double> scales = node.numbers("scales", {4, 8, 16, 32});
    for (const double ratio : node.numbers("ratios", {0.5, 1, 2})) {
      const double width = std::round(std::sqrt(std::floor(stride_ * stride_ / ratio)));
      for (const double scale : scales)
        extents_.insert(extents_.end(), {width * scale, std::round(width * ratio) * scale});
    }
  }

  std::vector<Array> operator()(const LayerCall& call) const {
    const Array probabilities = coordinates_of(call.inputs[0]);
    const Shape shape = probabilities.shape();
    const int64_t anchors = std::ssize(extents_) / 2;
    require(shape.rank() == 4 && shape[1] == 2 * anchors && shape.size() > 0 &&
                call.inputs[1].shape() == Shape{shape[0], 4 * anchors, shape[2], shape[3]} &&
                call.inputs[2].shape() == Shape{shape[0], 3},
            "the probabilities {}, the offsets {} and the images' sizes {} do not fit {} anchors", shape,
            call.inputs[1].shape(), call.inputs[2].shape(), anchors);
    require_modest({shape[0], proposals_, 5});
    const Array all =
        scored_boxes(probabilities, coordinates_of(call.inputs[1]), coordinates_of(call.inputs[2]));
    const Array scores = take(all, 4, -1);
    const Array best = rows_at(all, best_first(scores, logical_not(isnan(scores)), candidates_));
    const Array same = ones_like(take(best, 4, -1));
    const Array survives =
        nms({overlap_, false}, slice(best, -1, {0, 4}) + rows_like(best, {0, 0, 1, 1}, 4), same, same);
    // If there are too few survivors, they are repeated.
    const Array turns = remainder(arange(proposals_, {.device = best.device()}), count_of(survives));
    const Array chosen = rows_at(best, take_along_axis(marked_first(survives), turns, 1));
    const Array images =
        broadcast_to(astype(positions_along(chosen, 0), chosen.dtype()), {shape[0], proposals_, 1});
    const DType dtype = call.inputs[0].dtype();
    return {astype(reshape(concatenate({images, slice(chosen, -1, {0, 4})}, -1), {-1, 5}), dtype),
            astype(reshape(take(chosen, 4, -1), {-1, 1}), dtype)};
  }

 private:
  /// Returns a row of corners and a score for each anchor. An image's info is its height, width and scale.
  [[nodiscard]] Array scored_boxes(const Array& probabilities, const Array& offsets,
                                   const Array& info) const {
    const int64_t batch = offsets.shape()[0];
    const auto by_anchor = [&](const Array& maps, int64_t width) {
      return reshape(transpose(maps, {0, 2, 3, 1}), {batch, -1, std::ssize(extents_) / 2, width});
    };
    const auto column = [&](int64_t index) { return reshape(take(info, index, 1), {batch, 1, 1, 1}); };
    const Array image_size = concatenate({column(1), column(0)}, -1);
    const Array pixels = pixels_of(offsets, offsets.dtype());
    const Array centres = (pixels * stride_) + ((stride_ - 1) / 2);
    const Array extents = rows_like(offsets, extents_, 2);
    const Halves moves = Halves::of(by_anchor(offsets, 4));
    const Halves start = moves_corners_
                             ? Halves{centres, extents - 1}
                             : Halves{(moves.first * extents) + centres, (exp(moves.second) * extents) - 1};
    auto [low, high] = start.as_corners();
    low = relu(minimum(moves_corners_ ? low + moves.first : low, image_size - 1));
    high = relu(minimum(moves_corners_ ? high + moves.second : high, image_size - 1));

    // A box in the images' padding is ranked last. So is a small one, which is also enlarged.
    const ReduceOptions either{.axes = {-1}, .keepdims = true};
    const Array least = column(2) * least_size_;
    const Array is_small = any(high - low + 1 < least, either);
    const Array is_dropped = logical_or(is_small, any(pixels >= floor(image_size / stride_), either));
    const Array margin = where(is_small, least / 2, 0);
    const Array scores = by_anchor(slice(probabilities, 1, {.start = std::ssize(extents_) / 2}), 1);
    return reshape(concatenate({low - margin, high + margin, where(is_dropped, -1, scores)}, -1),
                   {batch, -1, 5});
  }

  double stride_;
  int64_t candidates_;
  int64_t proposals_;
  int least_size_;
  double overlap_;
  bool moves_corners_;
  /// Holds the width and the height of each anchor.
  std::vector<double> extents_;
};

Operator proposal(const Node& node) {
  return {.inputs = {{"cls_prob"}, {"bbox_pred"}, {"im_info"}},
          .run = Proposal(node),
          .outputs = node.flag("output_score", false) ? 2U : 1U};
}

const Registration kBoxes{
    {{"_contrib_box_decode"}, box_decode},
    {{"_contrib_box_iou"}, overlaps},
    {{"_contrib_box_nms", "_contrib_box_non_maximum_suppression"},
     [](const Node& node) { return unary(BoxNms(node)); }},
    {{"_contrib_MultiBoxPrior"}, multibox_prior},
    {{"_contrib_MultiBoxDetection"}, multibox_detection},
    {{"_contrib_Proposal", "_contrib_MultiProposal"}, proposal},
};

}  // namespace
}  // namespace sluice::detail::mxnet
