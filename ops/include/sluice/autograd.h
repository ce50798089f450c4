// Declares reverse-mode automatic differentiation, for both eager and symbolic code.
#pragma once

#include <sluice/array.h>

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace sluice {

namespace detail {
struct GradientHook;
struct TapeNode;
}  // namespace detail

/// Returns a copy of `initial` that `grad` can differentiate with respect to. Eager results that depend on it
/// remember how they were computed. Writes into it are not differentiated, so in-place operators such as `+=`
/// throw if their operand depends on another parameter, except under `NoGrad`. Throws unless `initial` is
/// concrete and holds floats, and throws inside a compiled function.
Array parameter(const Array& initial, Where where = Where::current());

/// Returns an array that shares the storage of `x`, but through which no gradient flows.
Array detach(const Array& x, Where where = Where::current());

/// Disables gradient recording on this thread while it exists. Operators called meanwhile cannot be
/// differentiated, and save nothing for a backward pass.
class NoGrad {
 public:
  [[nodiscard]] NoGrad();
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  bool was_recording_;
};

struct GradOptions {
  /// Keeps the values saved for the gradient, so that `grad` can be called on them again.
  bool keep_tape = false;
  /// Lets the gradients be differentiated in turn. It implies `keep_tape`.
  bool differentiable = false;
};

/// Returns the gradient of `output`, which has one element, with respect to each of `inputs`: parameters,
/// arrays computed from them, or a graph's inputs. A parameter or graph input that `output` does not depend
/// on gets zeros; for any other array that is an error. Like any operator, `grad` does not block. Throws if a
/// value that it needs has been overwritten, or released by an earlier `grad`. Two threads may not
/// differentiate through one result at once.
std::vector<Array> grad(const Array& output, const std::vector<Array>& inputs,
                        const GradOptions& options = {}, Where where = Where::current());

/// Stands for a hook that `register_hook` has added. Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  /// Removes the hook from later backward passes. It does nothing if the hook is gone already.
  void remove() const;

 private:
  friend HookHandle register_hook(const Array& x, std::function<Array(const Array&)> hook, Where where);
  std::weak_ptr<detail::TapeNode> node_;
  std::weak_ptr<const detail::GradientHook> hook_;
};

/// Calls `hook` with the whole gradient by `x` in each backward pass that computes it: a `grad` whose inputs
/// are `x` or lie before it, or an optimiser's step on a loss that depends on `x`. What the hook returns, of
/// the same shape, replaces the gradient; an undefined array keeps it. Hooks run in the order of
/// registration.
///
/// `x` is a parameter or was computed from one; otherwise this throws, or does nothing under `NoGrad`. The
/// hook lasts as long as that parameter, or that result's tape, so one that captures `x` by value must be
/// removed. It is called on the thread of the backward pass, and a compiled step traces it like the rest:
/// there it may call operators and keep the gradient in a captured handle, but not read values.
///
/// In an optimiser's step the hook sees the gradient of the loss as it was passed, with no loss scale and no
/// division among ranks or micro-batches. A float16 gradient then comes as float32, and its elements that
/// have overflowed are not replaced, so that the loss scale still adapts.
HookHandle register_hook(const Array& x, std::function<Array(const Array&)> hook,
                         Where where = Where::current());

/// Registers a hook that returns nothing, and so only sees the gradient.
template <typename Hook>
  requires std::is_void_v<std::invoke_result_t<Hook&, const Array&>>
HookHandle register_hook(const Array& x, Hook hook, Where where = Where::current()) {
  std::function<Array(const Array&)> keeping = [seeing = std::move(hook)](const Array& gradient) mutable {
    seeing(gradient);
    return Array();
  };
  return register_hook(x, std::move(keeping), where);
}

}  // namespace sluice
