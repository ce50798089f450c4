#include "ops/movement/regions.h"

#include <sluice/ops/creation.h>

#include <algorithm>

#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

void describe_regions(std::span<const Region> regions, Attributes& attributes) {
  for (const Region& region : regions) {
    attributes.add("offset", static_cast<double>(region.offset));
    for (const std::int64_t stride : region.strides) attributes.add("stride", static_cast<double>(stride));
  }
}

/// If `region` is a transpose of an array of the shape `whole`, returns the transpose that undoes it. Unlike
/// an `Assemble`, that can be read in place.
std::optional<Region> inverse_transpose(const Region& region, const Shape& whole) {
  if (region.shape.size() != whole.size() || whole.size() == 0) return std::nullopt;
  const Shape dense = Region(region.shape).strides;
  Region back(whole);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (whole[axis] == 1) continue;
    int from = 0;
    while (from < dense.rank() &&
           (region.shape[from] != whole[axis] || region.strides[from] != back.strides[axis]))
      ++from;
    if (from == dense.rank()) return std::nullopt;
    back.strides[axis] = dense[from];
  }
  return back;
}

}  // namespace

SliceBounds bounds_of(const Slice& range, int64_t size, int axis) {
  const int64_t step = range.step;
  require(step != 0, "the step of axis {} is 0", axis);
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = size + lowest;
  const auto bound = [&](std::optional<int64_t> given, int64_t otherwise) {
    return given ? std::clamp(*given < 0 ? *given + size : *given, lowest, highest) : otherwise;
  };
  const int64_t start = bound(range.start, step > 0 ? lowest : highest);
  const int64_t span = bound(range.stop, step > 0 ? highest : lowest) - start;
  const bool is_empty = step > 0 ? span <= 0 : span >= 0;
  return {start, is_empty ? 0 : ((span + (step > 0 ? -1 : 1)) / step) + 1, step};
}

void Extract::describe(Attributes& attributes) const { describe_regions(regions, attributes); }

std::vector<TensorType> Extract::infer(std::span<const TensorType> inputs) const {
  std::vector<TensorType> types;
  for (const Region& region : regions) types.push_back(inputs[0].with(region.shape));
  return types;
}

std::vector<Array> Extract::gradient(const Backward& backward) const {
  const Shape& whole = backward.input_types[0].shape;
  if (const std::optional<Region> back =
          regions.size() == 1 ? inverse_transpose(regions[0], whole) : std::nullopt)
    return extract("transpose", backward.gradient(), {*back});
  std::vector<Region> reached;
  std::vector<Array> parts;
  for (std::size_t i = 0; i < regions.size(); ++i) {
    if (!backward.gradients[i].defined()) continue;
    reached.push_back(regions[i]);
    parts.push_back(backward.gradients[i]);
  }
  return {assemble("assemble", backward.input_types[0].shape, std::move(reached), parts)};
}

void Assemble::describe(Attributes& attributes) const { describe_regions(regions, attributes); }

std::vector<TensorType> Assemble::infer(std::span<const TensorType> inputs) const {
  return {inputs[0].with(shape)};
}

bool Assemble::is_covered() const {
  std::int64_t total = 0;
  for (const Region& region : regions) total += region.shape.size();
  return total == shape.size();
}

std::vector<Array> Assemble::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  std::vector<Array> gradients = extract("extract", g, regions);
  if (!has_base || !backward.wants(regions.size())) {
    gradients.resize(backward.inputs.size());
    return gradients;
  }
  std::vector<Array> operands;
  for (const Region& region : regions) operands.push_back(zeros(region.shape, {g.dtype(), g.device()}));
  operands.push_back(g);
  gradients.push_back(assemble("assemble", shape, regions, operands));
  return gradients;
}

const Region* only_region(const Op& op) {
  const std::vector<Region>* regions = nullptr;
  if (typeid(op) == typeid(Extract)) regions = &static_cast<const Extract&>(op).regions;
  if (typeid(op) == typeid(Assemble)) regions = &static_cast<const Assemble&>(op).regions;
  return regions != nullptr && regions->size() == 1 ? regions->data() : nullptr;
}

std::vector<Array> extract(std::string_view name, const Array& x, std::vector<Region> regions) {
  return apply_into(Extract(name, std::move(regions)), {x}, {});
}

Array assemble(std::string_view name, const Shape& shape, std::vector<Region> regions,
               std::span<const Array> operands) {
  const bool has_base = operands.size() > regions.size();
  return apply_into(std::make_shared<Assemble>(name, shape, std::move(regions), has_base), operands, {},
                    Where::current())[0];
}

}  // namespace sluice::detail
