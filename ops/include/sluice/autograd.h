// Declares reverse-mode automatic differentiation, for both eager and symbolic code.
#pragma once

#include <sluice/array.h>

#include <vector>

namespace sluice {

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

}  // namespace sluice
