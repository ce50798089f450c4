// This is the operator dispatcher: the only place where eager and symbolic calls diverge.
#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ops/core/op.h"
#include "ops/core/recorder.h"

namespace sluice::detail {

/// Checks the call, then records it or pushes it to the engine. Output i is written into
/// `targets[i]` if that is defined, and is otherwise a new array.
std::vector<Array> apply_into(const OpPtr& op, std::span<const Array> inputs, std::span<const Array> targets,
                              Where where);

template <std::derived_from<Op> OpType>
std::vector<Array> apply_into(OpType op, std::initializer_list<Array> inputs,
                              std::initializer_list<Array> targets, Where where = Where::current()) {
  return apply_into(make_recycled<OpType>(std::move(op)), {inputs.begin(), inputs.size()},
                    {targets.begin(), targets.size()}, where);
}

/// Applies the operator and returns its first output.
template <std::derived_from<Op> OpType>
Array apply(OpType op, std::initializer_list<Array> inputs, Where where = Where::current()) {
  return std::move(apply_into(std::move(op), inputs, {}, where)[0]);
}

/// Attributes this thread's operators to the source line `where` while in scope, whichever line calls them.
class Attribution {
 public:
  explicit Attribution(const Where& where);
  ~Attribution();
  Attribution(const Attribution&) = delete;
  Attribution& operator=(const Attribution&) = delete;

 private:
  Where where_;
  const Where* before_;
};

/// Returns the source line of the active `Attribution`, or `where` if there is none.
Where attributed(Where where);

/// Rethrows the current exception as an error in the user's call of `name`. An error that already names a
/// call keeps that name, unless `renames` is set.
[[noreturn]] void rethrow_for_call(std::string_view name, Where where, bool renames = false);

/// Runs the checks that a public function makes before it applies an operator. Any error that they throw is
/// labelled with the function's name and the user's source line.
template <typename Checks>
decltype(auto) checked_call(std::string_view name, Where where, Checks checks) {
  try {
    return checks();
  } catch (const Error&) {
    rethrow_for_call(name, where);
  }
}

/// Is what NaN detection throws. It names its own call and line, so `rethrow_for_call` leaves it as it is.
struct NanError final : Error {
  using Error::Error;
};

/// Sees the operators that this thread calls while it exists, and gives their tape nodes its name, if any.
class NanWatch {
 public:
  explicit NanWatch(std::shared_ptr<const std::string> name);
  virtual ~NanWatch();
  NanWatch(const NanWatch&) = delete;
  NanWatch& operator=(const NanWatch&) = delete;

  static bool is_active();
  [[nodiscard]] const std::shared_ptr<const std::string>& name() const { return name_; }
  virtual void before(const Op& /*op*/, std::span<const Array> /*inputs*/) {}
  virtual void after(const Op& /*op*/, std::span<const Array> /*inputs*/,
                     std::span<const Array> /*outputs*/) {}
  /// Checks the outputs that anything else still holds.
  virtual void finish() {}

 private:
  std::shared_ptr<const std::string> name_;
  NanWatch* before_;
};

/// Holds a watch over a public call. It holds none if detection is off, or if the call is a part of another.
class WatchedCall {
 public:
  WatchedCall(std::string_view name, const Where& where);
  ~WatchedCall();
  WatchedCall(const WatchedCall&) = delete;
  WatchedCall& operator=(const WatchedCall&) = delete;

  void finish() const;

 private:
  std::unique_ptr<NanWatch> watch_;
};

/// Lets each call in its scope be watched by itself. It serves a `composed` body that is a whole model, whose
/// name alone would say too little.
class WatchEachCall {
 public:
  WatchEachCall();
  ~WatchEachCall();
  WatchEachCall(const WatchEachCall&) = delete;
  WatchEachCall& operator=(const WatchEachCall&) = delete;

 private:
  NanWatch* before_;
};

/// Returns a watch over a public call, or null. It is defined in ops/debug/, since it calls operators.
std::unique_ptr<NanWatch> watch_call(std::string_view name, const Where& where);

/// Holds the attribution and the recording scope in which `composed` runs its body.
class Composition {
 public:
  Composition(std::span<const Array> operands, const Where& where);

 private:
  Attribution attribution_;
  RecordingScope scope_;
};

/// Runs the body of a public function that is built from other operators. The operands must be defined. Each
/// operator is attributed to the user's line and joins the operands' graph, and each error gets `name`.
template <typename Body>
decltype(auto) composed(std::string_view name, std::span<const Array> operands, Where where, Body body) {
  try {
    const Composition scope(operands, where);
    const WatchedCall watched(name, where);
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      watched.finish();
    } else {
      decltype(auto) result = body();
      watched.finish();
      return result;
    }
  } catch (const Error&) {
    rethrow_for_call(name, where, true);
  }
}

template <typename Body>
decltype(auto) composed(std::string_view name, std::initializer_list<Array> operands, Where where,
                        Body body) {
  return composed(name, std::span(operands.begin(), operands.size()), where, body);
}

}  // namespace sluice::detail
