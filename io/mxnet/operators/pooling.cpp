// Imports MXNet's pooling and resizing operators.
#include <algorithm>
#include <cmath>
#include <limits>

#include "io/model/precision.h"
#include "io/mxnet/operators/windows.h"
#include "ops/kernel/rounding.h"

namespace sluice::detail::mxnet {
namespace {

using std::int64_t;

struct Windows {
  Shape kernel;
  Shape stride;
  Shape padding;
  bool rounds_up = false;
  bool counts_padding = true;

  [[nodiscard]] Array pooled(const Array& x, bool takes_maximum) const {
    return for_axes(kernel.rank(), takes_maximum ? max_pool1d : avg_pool1d,
                    takes_maximum ? max_pool2d : avg_pool2d, takes_maximum ? max_pool3d : avg_pool3d,
                    [&](auto size, auto pool) {
                      return pool(x, {size(kernel), size(stride), size(padding), rounds_up, counts_padding},
                                  Where::current());
                    });
  }

  [[nodiscard]] Windows unpadded() const {
    Windows plain{.kernel = kernel, .stride = stride, .padding = {}};
    while (plain.padding.rank() < kernel.rank()) plain.padding.push_back(0);
    return plain;
  }
};

class Pooling {
 public:
  /// The first version of the operator pads with zeros, and counts all of each window.
  Pooling(const Node& node, bool is_first_version)
      : type_(node.choice("pool_type", {"max", "avg", "sum", "lp"})),
        convention_(node.choice("pooling_convention", {"valid", "full", "same"})),
        is_global_(node.flag("global_pool", false)),
        is_first_version_(is_first_version),
        power_(type_ == "lp" ? node.count("p_value", {}, 3) : 1),
        order_(node) {
    if (is_global_) return;
    const Shape kernel = kernel_of(node);
    windows_ = {.kernel = kernel,
                .stride = node.sizes("stride", kernel.rank(), 1),
                .padding = node.sizes("pad", kernel.rank(), 0),
                .rounds_up = convention_ != "valid",
                .counts_padding = node.flag("count_include_pad", true)};
  }

  Array operator()(const Array& input) const {
    const Array x = order_.in(input);
    require(x.rank() >= 3 && x.rank() <= 5 && (is_global_ || x.rank() == windows_.kernel.rank() + 2),
            "the input {} must have a batch, channels, and the one to three axes of the kernel",
            input.shape());
    if (type_ != "lp" || power_ == 1) return order_.out(pool(x));
    const Array total = pool(power(to_compute_dtype(x), power_));
    const Array root = power_ == 2 ? sqrt(total) : sign(total) * power(abs(total), 1.0 / power_);
    return order_.out(astype(root, x.dtype()));
  }

 private:
  [[nodiscard]] Array pool(const Array& x) const {
    if (!is_global_) return pool_windows(x);
    if (type_ == "avg" && x.rank() == 4) return global_avg_pool2d(x);
    const Shape whole = axes_of(x.shape(), 2, x.rank());
    return plainly(x, Windows{.kernel = whole, .stride = whole, .padding = {}}.unpadded());
  }

  /// Pools without padding, so every window must lie within `x`.
  [[nodiscard]] Array plainly(const Array& x, const Windows& windows) const {
    const Array y = windows.pooled(x, type_ == "max");
    return type_ == "max" || type_ == "avg" ? y : y * windows.kernel.size();
  }

  [[nodiscard]] int64_t output_size(const Shape& x, int axis) const {
    const int64_t stride = windows_.stride[axis];
    const int64_t padded = x[axis + 2] + (2 * windows_.padding[axis]);
    if (convention_ == "same") return divide_up(padded, stride);
    require(windows_.kernel[axis] <= padded, "the kernel {} is larger than the input {} with the padding {}",
            windows_.kernel, x, windows_.padding);
    return ((padded - windows_.kernel[axis] + (windows_.rounds_up ? stride - 1 : 0)) / stride) + 1;
  }

  [[nodiscard]] Array pool_windows(const Array& x) const {
    // Sluice's pooling applies directly unless a window holds only padding, which PyTorch's rule would drop.
    bool is_native = (type_ == "max" || type_ == "avg") && convention_ != "same";
    bool is_padded = false;
    std::vector<PadWidth> padding;
    std::vector<PadWidth> overhang;
    for (int axis = 0; axis < windows_.kernel.rank(); ++axis) {
      const int64_t size = x.shape()[axis + 2];
      const int64_t before = windows_.padding[axis];
      const int64_t last_start = ((output_size(x.shape(), axis) - 1) * windows_.stride[axis]) - before;
      is_native = is_native && before < windows_.kernel[axis] && last_start < size;
      padding.push_back({before, before});
      overhang.push_back({.after = std::max<int64_t>(last_start + windows_.kernel[axis] - size - before, 0)});
      is_padded = is_padded || before > 0 || overhang.back().after > 0;
    }
    if (is_native && !(is_first_version_ && is_padded)) return windows_.pooled(x, type_ == "max");

    const Windows plain = windows_.unpadded();
    if (!is_padded) return plainly(x, plain);
    const PadOptions fill{.value = type_ == "max" && !is_first_version_ ? std::numeric_limits<float>::lowest()
                                                                        : 0};
    Array y = plainly(pad(pad(x, padding, fill), overhang, fill), plain);
    if (type_ != "avg" || is_first_version_) return y;
    const Array real = ones(joined({1, 1}, axes_of(x.shape(), 2, x.rank())), {x.dtype(), x.device()});
    return y / plain.pooled(pad(pad(real, padding, {.value = windows_.counts_padding ? 1.0 : 0.0}), overhang),
                            false);
  }

  std::string type_;
  std::string convention_;
  bool is_global_;
  bool is_first_version_;
  int power_;
  ChannelOrder order_;
  Windows windows_;
};

Operator adaptive_pooling(const Node& node) {
  const int axes = node.shape("output_size").rank() == 1 ? 1 : 2;
  const Shape sizes = node.sizes("output_size", axes, 1);
  return unary([=](const Array& x) { return adaptive_avg_pool(x, {sizes[0], sizes[-1]}); });
}

Shape image_size(const Shape& x) {
  require(x.rank() == 4 && x[2] > 0 && x[3] > 0, "needs images (N, C, H, W), but got {}", x);
  return {x[2], x[3]};
}

Array resized(const Array& x, const Shape& size, const ResizeOptions& options) {
  require(std::ranges::max(size) <= Node::kMostSize, "the size {} is over the limit of {}", size,
          Node::kMostSize);
  return size == image_size(x.shape()) ? x : resize(x, size, options);
}

Operator nearest_upsampling(const Node& node, int64_t scale) {
  const bool adds = node.choice("multi_input_mode", {"concat", "sum"}) == "sum";
  return variadic(node, [=](const std::vector<Array>& inputs) {
    const Shape first = image_size(inputs[0].shape());
    std::vector<Array> enlarged;
    for (const Array& x : inputs) {
      const Array y = resized(x, {first[0] * scale, first[1] * scale}, {.mode = Interpolation::nearest});
      if (adds && !enlarged.empty()) {
        enlarged[0] = enlarged[0] + y;
      } else {
        enlarged.push_back(y);
      }
    }
    return enlarged.size() == 1 ? enlarged[0] : concatenate(enlarged, 1);
  });
}

/// Returns the weights with which a transposed convolution interpolates bilinearly.
Array bilinear_weight(const Shape& shape) {
  const double scale = std::ceil(static_cast<double>(shape[-1]) / 2);
  const double centre = ((2 * scale) - 1 - std::fmod(scale, 2)) / (2 * scale);
  const Array line = 1 - abs((arange(shape[-1], {.dtype = DType::float32}) / scale) - centre);
  return broadcast_to(expand_dims(line, 1) * line, shape);
}

Operator upsampling(const Node& node) {
  const int scale = node.count("scale");
  if (node.choice("sample_type", {"nearest", "bilinear"}, false) == "nearest")
    return nearest_upsampling(node, scale);
  const int64_t kernel = (2 * scale) - (scale % 2);
  return {.inputs = {{"data"}, {"weight", Slot::Role::weight, bilinear_weight}},
          .run =
              [=](const LayerCall& call) {
                const Array& x = call.inputs[0];
                return std::vector{conv_transpose2d(
                    x, call.inputs[1],
                    {.stride = scale, .padding = scale / 2, .groups = static_cast<int>(x.shape()[1])})};
              },
          .weight_shapes =
              [=](const Shape& x) {
                image_size(x);
                return std::vector<Shape>{{x[1], 1, kernel, kernel}};
              }};
}

/// Describes one axis of a bilinear resize.
struct Resizing {
  Resizing(const Node& node, std::string given_mode, const std::string& axis)
      : mode(std::move(given_mode)), size(node.count(axis, 1)) {
    if (!node.has("scale_" + axis) && mode != "odd_scale") return;
    const double factor = node.number("scale_" + axis);
    node.expect(factor > 0 && factor <= Node::kMostSize, "scale_" + axis, "positive and modest");
    scale = static_cast<float>(factor);
  }

  int64_t operator()(int64_t from) const {
    // MXNet multiplies in float32, which affects how the scaled size is truncated.
    const auto scaled = [&](int64_t value) {
      return static_cast<int64_t>(static_cast<float>(value) * *scale);
    };
    if (mode == "size") return scale.has_value() ? scaled(from) : size;
    if (mode == "odd_scale") return from % 2 == 0 ? scaled(from) : scaled(from - 1) + 1;
    if ((from % 2 == 0) == mode.starts_with("to_even")) return from;
    return mode.ends_with("up") ? from + 1 : from - 1;
  }

  std::string mode;
  int64_t size;
  std::optional<float> scale;
};

Operator bilinear_resize(const Node& node) {
  const std::string mode = node.choice(
      "mode", {"size", "like", "odd_scale", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"});
  const ResizeOptions options{.align_corners = node.flag("align_corners", true)};
  if (mode == "like")
    return binary(
        [=](const Array& x, const Array& like) { return resized(x, image_size(like.shape()), options); });
  const Resizing height(node, mode, "height");
  const Resizing width(node, mode, "width");
  return unary([=](const Array& x) {
    const Shape from = image_size(x.shape());
    return resized(x, {height(from[0]), width(from[1])}, options);
  });
}

const Registration kPooling{
    {{"Pooling"}, [](const Node& node) { return unary(Pooling(node, false)); }},
    {{"Pooling_v1"}, [](const Node& node) { return unary(Pooling(node, true)); }},
    {{"_contrib_AdaptiveAvgPooling2D"}, adaptive_pooling},
    {{"UpSampling"}, upsampling},
    {{"_contrib_BilinearResize2D"}, bilinear_resize},
};

}  // namespace
}  // namespace sluice::detail::mxnet
