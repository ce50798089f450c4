// Imports Resize and GridSample. Resize's sizes and coordinates are computed in float32, as in ONNX Runtime.
// A scale such as 0.7 or 1/3 is stored rounded, so in double the scaled sizes would fall just short of the
// intended integers.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "io/onnx/read/operators.h"
#include "ops/core/composite.h"
#include "ops/pooling/resample.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

/// Describes an axis that is resized, counted from the end.
struct Axis {
  int axis;
  double scale;
  /// Holds the input coordinate of each element of the result.
  std::vector<double> places{};
  /// When cropping, this has a 1 for each place that lies inside the input, and otherwise a 0.
  Integers is_inside{};
};

/// Holds the resize modes. Before opset 11, there was no choice of coordinate transform or rounding.
struct Resampling {
  explicit Resampling(const NodeView& node)
      : is_cubic(node.choice("mode", {"nearest", "linear", "cubic"}) == "cubic"),
        interpolates(node.get<std::string>("mode", "nearest") != "nearest"),
        antialiases(interpolates && node.flag("antialias")),
        aspect(node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})),
        coordinates(node.opset() < 11 ? "asymmetric"
                                      : node.choice("coordinate_transformation_mode",
                                                    {"half_pixel", "pytorch_half_pixel", "align_corners",
                                                     "asymmetric", "half_pixel_symmetric",
                                                     "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding(node.opset() < 11 ? ""
                                   : node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil",
                                                                  "floor", "ceil"})) {}

  /// Returns the input coordinate of an output index. `scale` is `to / from` before `to` was rounded.
  template <typename Real>
  [[nodiscard]] double source_of(int64_t index, int64_t from, int64_t to, Real scale) const {
    constexpr Real kHalf = 0.5;
    const auto place = static_cast<Real>(index);
    if (to == 1 && (coordinates == "align_corners" || coordinates == "pytorch_half_pixel")) return 0;
    if (coordinates == "align_corners")
      return place * static_cast<Real>(from - 1) / static_cast<Real>(to - 1);
    if (coordinates == "half_pixel_symmetric")
      return ((place + kHalf - (static_cast<Real>(to) / 2)) / scale) + (static_cast<Real>(from) / 2) - kHalf;
    if (coordinates == "tf_half_pixel_for_nn") return (place + kHalf) / scale;
    return coordinates == "asymmetric" ? place / scale : ((place + kHalf) / scale) - kHalf;
  }

  [[nodiscard]] double nearest(double place, bool shrinks) const {
    constexpr double kTie = 1e-6;  // a coordinate this near the midpoint is a tie with rounding error
    if (rounding == "round_prefer_floor") return std::ceil(place - 0.5 - kTie);
    if (rounding == "round_prefer_ceil") return std::floor(place + 0.5 + kTie);
    return rounding == "ceil" || (rounding.empty() && shrinks) ? std::ceil(place) : std::floor(place);
  }

  /// A filter reads more than the two nearest elements.
  [[nodiscard]] bool filters() const { return is_cubic || antialiases; }

  bool is_cubic;
  bool interpolates;
  bool antialiases;
  std::string aspect;
  std::string coordinates;
  /// If this is empty, coordinates round up when downsampling and down otherwise.
  std::string rounding;
};

/// Returns the input coordinate of an output index, for a crop between two fractions of the input.
double cropped_source(int64_t index, int64_t from, int64_t to, double start, double end) {
  const auto span = static_cast<float>(from - 1);
  const auto first = static_cast<float>(start);
  const auto last = static_cast<float>(end);
  if (to == 1) return (first + last) * span / 2;
  return (first * span) + (static_cast<float>(index) * (last - first) * span / static_cast<float>(to - 1));
}

/// Returns the axes that are resized, last axis first.
std::vector<Axis> changed_axes(const Call& x, const Resampling& resampling) {
  constexpr double kLongest = 1 << 24;
  const Shape shape = x[0].shape();
  std::vector<double> sizes = x.numbers(3);
  std::vector<double> scales = x.numbers(x.opset() < 11 ? 1 : 2);
  for (const float scale : x.get<std::vector<float>>("scales", std::vector<float>())) scales.push_back(scale);
  const bool crops = resampling.coordinates == "tf_crop_and_resize";
  const std::vector<double> region = crops ? x.numbers(1) : std::vector<double>();
  Integers axes(shape.rank());
  std::iota(axes.begin(), axes.end(), 0);
  axes = x.get<Integers>("axes", axes);
  require((sizes.empty() ? scales : sizes).size() == axes.size(), "it needs {} sizes or scales", axes.size());
  require(!crops || region.size() == 2 * axes.size(), "its region needs {} numbers", 2 * axes.size());
  std::vector<double> ratios;
  const auto size_of_axis = [&](std::size_t i) {
    return static_cast<double>(shape[checked_axis(shape, narrowed(axes[i]))]);
  };
  for (std::size_t i = 0; i < sizes.size(); ++i) ratios.push_back(sizes[i] / size_of_axis(i));
  if (resampling.aspect != "stretch" && !ratios.empty()) {
    ratios.assign(ratios.size(),
                  resampling.aspect == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios));
    for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i] = std::round(ratios[i] * size_of_axis(i));
  }
  std::vector<Axis> changed;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = checked_axis(shape, narrowed(axes[i])) - shape.rank();
    const int64_t from = shape[axis];
    const bool is_cropped = crops && (region[i] != 0 || region[axes.size() + i] != 1);
    if (!is_cropped &&
        (sizes.empty() ? scales[i] == 1
                       : sizes[i] == static_cast<double>(from) && (from == 0 || ratios[i] == 1)))
      continue;
    const double scale = sizes.empty() ? scales[i] : ratios[i];
    const auto narrow = static_cast<float>(scale);
    const double size = sizes.empty() ? std::floor(static_cast<float>(from) * narrow) : sizes[i];
    require(from > 0 && size > 0 && size <= kLongest, "cannot turn an axis of {} into {}", shape, size);
    const auto to = static_cast<int64_t>(size);
    const bool is_precise = resampling.interpolates && x[0].dtype() == DType::float64;
    Axis& each = changed.emplace_back(Axis{axis, scale});
    for (int64_t index = 0; index < to; ++index) {
      double place = is_precise ? resampling.source_of(index, from, to, scale)
                                : resampling.source_of(index, from, to, narrow);
      if (crops) {
        place = cropped_source(index, from, to, region[i], region[axes.size() + i]);
        each.is_inside.push_back(place >= 0 && place <= static_cast<double>(from - 1) ? 1 : 0);
        if (each.is_inside.back() == 0) place = 0;
      }
      if (!resampling.interpolates) place = resampling.nearest(place, scale < 1);
      each.places.push_back(resampling.filters() ? place
                                                 : std::clamp(place, 0.0, static_cast<double>(from - 1)));
    }
  }
  std::ranges::sort(changed, std::greater(), &Axis::axis);
  require(std::ranges::adjacent_find(changed, {}, &Axis::axis) == changed.end(), "it names an axis twice");
  return changed;
}

/// Gathers the elements at the floor of each coordinate or, with a `step` of 1, the next elements.
Array neighbours(const Array& x, const Axis& along, int64_t step = 0) {
  Integers indices;
  for (const double place : along.places)
    indices.push_back(std::min(static_cast<int64_t>(place) + step, x.shape()[along.axis] - 1));
  return take(x, array(indices, {std::ssize(indices)}, x.device()), along.axis);
}

/// The result is truncated, so a last-bit error can change it by 1. The corners are therefore weighted and
/// summed in the same order as in ONNX Runtime, which uses fixed-point weights for channels-last uint8.
Array interpolated_integers(const Array& x, const std::vector<Axis>& axes) {
  const bool is_fixed_point = x.dtype() == DType::uint8 && x.rank() == 4 && axes.back().axis == -3;
  const DType dtype = x.dtype() == DType::int64 || is_fixed_point ? DType::float64 : DType::float32;
  struct Corner {
    Array values;
    Array weight;
  };
  std::vector<Corner> corners{{astype(x, dtype), ones({}, {dtype, x.device()})}};
  for (const Axis& along : axes) {
    std::vector<Corner> doubled;
    for (const int64_t step : {0, 1}) {
      std::vector<double> shares;
      for (const double place : along.places) {
        double share = place - std::floor(place);
        if (is_fixed_point) share = std::floor(share * 1024) / 1024;
        if (place == static_cast<double>(x.shape()[along.axis] - 1)) share = 0.5;
        shares.push_back(step == 0 ? 1 - share : share);
      }
      for (const auto& [values, weight] : corners)
        doubled.push_back({neighbours(values, along, step), scaled(weight, along.axis, shares)});
    }
    corners = std::move(doubled);
  }
  Array total = corners[0].values * corners[0].weight;
  for (const auto& [values, weight] : std::span(corners).subspan(1)) total = total + (values * weight);
  return astype(total, x.dtype());
}

/// Weighs the elements around each place by a triangle or by Keys's cubic, which antialiasing widens.
Array filtered(const Call& x, const Resampling& resampling, const Array& values, const Axis& along) {
  const double slope = x.number("cubic_coeff_a", -0.75F);
  const auto weigh = [&](double d) {
    if (!resampling.is_cubic) return std::max(1 - d, 0.0);
    if (d <= 1) return ((((slope + 2) * d) - (slope + 3)) * d * d) + 1;
    return d < 2 ? slope * (d - 1) * (d - 2) * (d - 2) : 0;
  };
  const double shrink = resampling.antialiases ? std::min(along.scale, 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((resampling.is_cubic ? 2 : 1) / shrink));
  const int64_t last = values.shape()[along.axis] - 1;
  const bool keeps_outside = !x.flag("exclude_outside");
  Integers indices;
  std::vector<double> weights;
  for (const double place : along.places) {
    const auto below = static_cast<int64_t>(std::floor(place));
    for (int64_t i = below - reach + 1; i <= below + reach; ++i) {
      indices.push_back(std::clamp<int64_t>(i, 0, last));
      weights.push_back(keeps_outside || indices.back() == i
                            ? weigh(std::abs(static_cast<double>(i) - place) * shrink)
                            : 0);
    }
    const auto taps = std::span(weights).last(2 * reach);
    const double total = std::reduce(taps.begin(), taps.end());
    for (double& weight : taps) weight /= total;
  }
  const Array weighted = scaled(
      take(values, array(indices, {std::ssize(indices)}, values.device()), along.axis), along.axis, weights);
  const Shape shape = values.shape();
  const int axis = shape.rank() + along.axis;
  Shape result = shape;
  result[axis] = std::ssize(along.places);
  const Shape in_taps{axes_of(result, 0, axis + 1).size(), 2 * reach,
                      axes_of(shape, axis + 1, shape.rank()).size()};
  return reshape(sum(reshape(weighted, in_taps), {.axes = {1}}), result);
}

Array resampled(const Call& x, const Resampling& resampling, const std::vector<Axis>& axes) {
  const DType dtype = x[0].dtype();
  if (resampling.interpolates && !resampling.filters() && !is_floating(dtype))
    return interpolated_integers(x[0], axes);
  Array y = resampling.interpolates ? to_compute_dtype(x[0]) : x[0];
  for (const Axis& along : axes) {
    y = resampling.filters()      ? filtered(x, resampling, y, along)
        : resampling.interpolates ? interpolated_at(y, along.axis, along.places)
                                  : neighbours(y, along);
  }
  if (!resampling.filters() || is_floating(dtype)) return astype(y, dtype);
  // A filter may overshoot.
  const IntegerRange range(result_type(x, dtype));
  return astype(clip(round(y), range.lowest, range.highest), dtype);
}

/// Returns Sluice's own `resize` if that means the same, and else an undefined array. Only it can be exported
/// with free axes.
Array as_exportable(const Array& x, const Resampling& resampling, const std::vector<Axis>& axes) {
  const std::string& coordinates = resampling.coordinates;
  const bool is_known =
      resampling.interpolates
          ? !resampling.filters() && (coordinates.ends_with("half_pixel") || coordinates == "align_corners")
          : coordinates == "asymmetric" && resampling.rounding == "floor";
  if (!is_known || !is_floating(x.dtype()) || x.rank() < 3 || x.rank() > 5) return {};
  Shape sizes = axes_of(x.shape(), 2, x.rank());
  for (const Axis& along : axes) {
    const double size = along.scale * static_cast<double>(x.shape()[along.axis]);
    const int64_t rounded = std::ssize(along.places);
    if (along.axis < -sizes.rank() || rounded == 1 || std::abs(size - static_cast<double>(rounded)) > 1e-6)
      return {};
    sizes[along.axis] = rounded;
  }
  return resize(x, sizes,
                {resampling.interpolates ? Interpolation::linear : Interpolation::nearest,
                 coordinates == "align_corners"});
}

Array resized(const Call& x) {
  const Resampling resampling(x);
  const std::vector<Axis> axes = changed_axes(x, resampling);
  if (Array y = records_composites() ? as_exportable(x[0], resampling, axes) : Array(); y.defined()) return y;
  if (axes.empty()) return x[0];
  Array y = resampled(x, resampling, axes);
  for (const auto& [axis, scale, places, is_inside] : axes) {
    if (std::ranges::count(is_inside, 0) == 0) continue;
    const Array marks =
        array(is_inside, along_axis(std::ssize(places), y.rank() + axis, y.rank()), y.device());
    y = where(marks, y, full({}, x.number("extrapolation_value", 0), {y.dtype(), y.device()}));
  }
  return y;
}

GridSampleOptions sampling_of(const NodeView& node) {
  using enum GridSampleOptions::Mode;
  using Padding = GridSampleOptions::Padding;
  const std::string mode = node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  return {mode == "nearest"          ? nearest
          : mode.ends_with("linear") ? linear
                                     : cubic,
          padding == "zeros"    ? Padding::zeros
          : padding == "border" ? Padding::border
                                : Padding::reflection,
          node.flag("align_corners")};
}

Array sampled(const Call& x) {
  return astype(grid_sample(to_compute_dtype(x[0]), x[1], sampling_of(x)), x[0].dtype());
}

}  // namespace

void add_resize(Operators& table) {
  table["GridSample"] = {.run = single(sampled), .inputs = 2, .check = sampling_of};
  table["Resize"] = {.run = single(resized),
                     .reads = slots(1, 2, 3),
                     .check = [](const NodeView& node) { return Resampling(node); },
                     .creates = true};
  table["Upsample"] = table["Resize"];
}

}  // namespace sluice::detail::onnx
