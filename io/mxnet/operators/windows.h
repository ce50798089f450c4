// Holds the helpers that convolutions and pooling share.
#pragma once

#include "io/mxnet/operator.h"

namespace sluice::detail::mxnet {

inline Size2 size2(const Shape& sizes) { return {static_cast<int>(sizes[0]), static_cast<int>(sizes[1])}; }
inline Size3 size3(const Shape& sizes) {
  return {static_cast<int>(sizes[0]), static_cast<int>(sizes[1]), static_cast<int>(sizes[2])};
}

/// Dispatches on the number of spatial axes. It passes `function` a converter from a `Shape` to an `int`, a
/// `Size2` or a `Size3`, and the matching one of the 1-D, 2-D and 3-D functions.
template <typename Function, typename One, typename Two, typename Three>
Array for_axes(int axes, One one, Two two, Three three, Function function) {
  if (axes == 1) return function([](const Shape& sizes) { return static_cast<int>(sizes[0]); }, one);
  return axes == 2 ? function(size2, two) : function(size3, three);
}

/// Returns the one to three sizes of the "kernel" attribute.
inline Shape kernel_of(const Node& node) {
  const int axes = node.shape("kernel").rank();
  node.expect(axes >= 1 && axes <= 3, "kernel", "one to three sizes");
  return node.sizes("kernel", axes, 1);
}

/// Records where the "layout" attribute puts the channel axis of images and weights.
class ChannelOrder {
 public:
  explicit ChannelOrder(const Node& node)
      : last_(node.choice("layout", {"NCHW", "NCW", "NCDHW", "NWC", "NHWC", "NDHWC"}).ends_with('C')) {}

  [[nodiscard]] std::int64_t channels(const Shape& x) const { return x[last_ ? -1 : 1]; }
  [[nodiscard]] Shape shape(std::int64_t first, std::int64_t channels, const Shape& window) const {
    return last_ ? joined(joined({first}, window), {channels}) : joined({first, channels}, window);
  }
  /// These transpose to Sluice's channels-first order, and back.
  [[nodiscard]] Array in(const Array& x) const { return moved(x, x.rank() - 1, 1); }
  [[nodiscard]] Array out(const Array& y) const { return moved(y, 1, y.rank() - 1); }

 private:
  [[nodiscard]] Array moved(const Array& x, int from, int to) const {
    if (!last_ || x.rank() < 3) return x;
    std::vector<int> axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != from) axes.push_back(axis);
    }
    axes.insert(axes.begin() + to, from);
    return transpose(x, axes);
  }

  bool last_;
};

}  // namespace sluice::detail::mxnet
