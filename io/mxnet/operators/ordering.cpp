// Imports the operators that sort. Sorting is stable, whereas MXNet leaves the order of equal elements open.
#include "io/mxnet/operator.h"

namespace sluice::detail::mxnet {
namespace {

/// Takes the first `count` elements in order, or all if that is not positive. `result` is topk's "ret_typ".
Operator ordering(const Node& node, int count, bool ascends_by_default, const std::string& result) {
  const bool is_flat = node.is_none("axis");
  const int axis = node.integer("axis", -1);
  const bool ascends = node.flag("is_ascend", ascends_by_default);
  const DType index_type = node.dtype("dtype").value_or(DType::float32);
  const auto run = [=](const LayerCall& call) -> std::vector<Array> {
    const Array& given = call.inputs[0];
    const Array x = is_flat ? reshape(given, {given.size()}) : given;
    const auto [values, indices] = topk(x, count > 0 ? count : x.shape()[axis], {axis, !ascends});
    if (result == "mask")
      return {reshape(put_along_axis(zeros_like(x), indices, ones_like(values), axis), given.shape())};
    if (result == "indices") return {astype(indices, index_type)};
    if (result == "value") return {values};
    return {values, astype(indices, index_type)};
  };
  return {.inputs = {{"data"}}, .run = run, .outputs = result == "both" ? 2U : 1U};
}

Operator top(const Node& node) {
  return ordering(node, node.integer("k", 1), false,
                  node.choice("ret_typ", {"indices", "value", "mask", "both"}));
}

const Registration kOrdering{
    {{"topk"}, top},
    {{"sort"}, [](const Node& node) { return ordering(node, 0, true, "value"); }},
    {{"argsort"}, [](const Node& node) { return ordering(node, 0, true, "indices"); }},
};

}  // namespace
}  // namespace sluice::detail::mxnet
