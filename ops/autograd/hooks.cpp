#include "ops/autograd/hooks.h"

#include <sluice/autograd.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>

#include <mutex>
#include <utility>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/view.h"

namespace sluice {
namespace detail {
namespace {

/// Guards every node's list of hooks, and the switch.
constinit std::mutex hooks_mutex;
constinit std::weak_ptr<Switch> hooks_switch;

void note_changed_hooks(TapeNode& node) {
  node.has_hooks = !node.hooks.empty();
  if (node.op != nullptr || node.is_graph_input) return;
  if (const std::shared_ptr<Switch> flag = std::exchange(hooks_switch, {}).lock()) *flag = true;
}

TapeEdge edge_to_hook(const Array& x) {
  require(x.defined(), "the Array is undefined");
  const RecordingScope scope(recorder_for({&x, 1}));
  require(data_of(x).view == nullptr || data_of(read_view(x)).edge == data_of(x).edge,
          "the base of the view {} has been written since it was made, so no gradient would reach the hook; "
          "index or reshape the base again",
          x.shape());
  TapeEdge edge = data_of(as_recorded(x)).edge;
  if (edge.node == nullptr && !is_taping()) return edge;
  require(edge.node != nullptr,
          "the array {} gets no gradient, as it is frozen, or is not a parameter or computed from one",
          x.shape());
  if (edge.node->blocks_gradient) static_cast<void>(edge.node->op->saves(0));  // throws the reason
  return edge;
}

}  // namespace

Array GradientHook::apply_to(const Array& gradient, const Array& scale, bool keeps_overflow) const {
  // Several arrays may share one gradient, so the function gets an array of its own, to keep or to write.
  // Without its scale, a float16 gradient could underflow.
  const bool widens = scale.defined() && gradient.dtype() == DType::float16;
  const Array factor = scale.defined() ? to_device(scale, gradient.device(), where) : Array();
  const Array given = composed("gradient hook", {gradient}, where, [&] {
    return factor.defined() ? astype(gradient / factor, widens ? DType::float32 : gradient.dtype())
                            : copy(gradient);
  });
  const std::uint64_t version = data_of(given).versions().current;
  Array replacement = function(given);
  if (!replacement.defined() && data_of(given).versions().current == version) return gradient;
  if (!replacement.defined()) replacement = given;

  require(replacement.shape() == gradient.shape() && is_floating(replacement.dtype()),
          "the gradient hook from {}:{} must return floats of the shape {}, but returned {} {}",
          where.file_name(), where.line(), gradient.shape(), to_string(replacement.dtype()),
          replacement.shape());
  return composed("gradient hook", {replacement}, where, [&] {
    // Either way this is a new array, as the caller of `grad` may write into it.
    const Array near = to_device(replacement, gradient.device());
    const Array scaled = astype(factor.defined() ? near * factor : copy(near), gradient.dtype());
    return keeps_overflow ? sluice::where(isfinite(gradient), scaled, gradient) : scaled;
  });
}

std::vector<std::shared_ptr<const GradientHook>> hooks_of(const TapeNode& node) {
  const std::scoped_lock lock(hooks_mutex);
  return node.hooks;
}

std::shared_ptr<const Switch> parameter_hooks_switch() {
  const std::scoped_lock lock(hooks_mutex);
  std::shared_ptr<Switch> flag = hooks_switch.lock();
  if (flag == nullptr) hooks_switch = flag = std::make_shared<Switch>(false);
  return flag;
}

}  // namespace detail

HookHandle register_hook(const Array& x, std::function<Array(const Array&)> hook, Where where) {
  return detail::checked_call("register_hook", where, [&] {
    detail::require(hook != nullptr, "the hook is empty");
    const detail::TapeEdge edge = detail::edge_to_hook(x);
    if (edge.node == nullptr) return HookHandle();  // under NoGrad, as when a model is validated
    auto added = std::make_shared<const detail::GradientHook>(
        detail::GradientHook{.output = edge.output, .function = std::move(hook), .where = where});
    HookHandle handle;
    handle.node_ = edge.node;
    handle.hook_ = added;
    const std::scoped_lock lock(detail::hooks_mutex);
    edge.node->hooks.push_back(std::move(added));
    detail::note_changed_hooks(*edge.node);
    return handle;
  });
}

void HookHandle::remove() const {
  // These outlive the lock, since destroying what a hook has captured may remove other hooks.
  const std::shared_ptr<detail::TapeNode> node = node_.lock();
  const std::shared_ptr<const detail::GradientHook> hook = hook_.lock();
  if (node == nullptr || hook == nullptr) return;
  const std::scoped_lock lock(detail::hooks_mutex);
  if (std::erase(node->hooks, hook) > 0) detail::note_changed_hooks(*node);
}

}  // namespace sluice
