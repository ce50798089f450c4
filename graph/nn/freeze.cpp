#include <sluice/nn/freeze.h>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice::nn {
namespace {

using detail::require;
using NodePtr = std::shared_ptr<detail::TapeNode>;

/// A frozen parameter has a null autograd edge, so the tape skips it. Its node is kept in that pointer's
/// deleter, since tapes and plans identify the parameter by its node, and unfreezing must restore it.
struct Parked {
  NodePtr node;
  void operator()(detail::TapeNode* /*null*/) const {}
};

void set_frozen(const char* name, const Array& parameter, bool frozen, Where where) {
  detail::checked_call(name, where, [&] {
    require(detail::active_recorder() == nullptr, "call it outside the compiled function");
    require(parameter.defined(), "the Array is undefined");
    detail::ArrayData& data = detail::data_of(parameter);
    require(data.is_parameter && data.view == nullptr && !parameter.is_symbolic(),
            "the array {} was not made with parameter()", parameter.shape());
    if (is_frozen(parameter) == frozen) return;
    NodePtr& node = data.edge.node;
    node = frozen ? NodePtr(nullptr, Parked{node}) : NodePtr(std::get_deleter<Parked>(node)->node);
  });
}

}  // namespace

void freeze(const Array& parameter, Where where) { set_frozen("freeze", parameter, true, where); }
void unfreeze(const Array& parameter, Where where) { set_frozen("unfreeze", parameter, false, where); }

bool is_frozen(const Array& parameter) {
  if (!parameter.defined() || !detail::data_of(parameter).is_parameter) return false;
  // The query also records that a graph that is traced once depends on whether the parameter is frozen.
  return detail::data_of(detail::as_recorded(parameter)).edge.node == nullptr;
}

}  // namespace sluice::nn
