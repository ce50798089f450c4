// A composite is a call such as `attention` or `layer_norm`, together with its decomposition into simpler
// operators. A graph that is being exported records both. An exporter that has the whole operator takes it,
// and any other gets the decomposition.
#pragma once

#include <initializer_list>
#include <variant>

#include "ops/core/apply.h"

namespace sluice::detail {

/// Holds a named option of a composite call: a number or a list of integers.
struct CallOption {
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  CallOption(std::string_view called, Number number) : name(called), value(static_cast<double>(number)) {}
  CallOption(std::string_view called, const Shape& list) : name(called), value(list) {}

  std::string_view name;
  std::variant<double, Shape> value;
};
using CallOptions = std::initializer_list<CallOption>;

struct Composite final : Op {
  Composite(std::string_view called, CallOptions listed) : function(called), options(listed) {}
  [[nodiscard]] std::string_view name() const override { return function; }
  void describe(Attributes& attributes) const override;
  /// Throws, since the results have the types that the decomposition gave them.
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  std::string_view function;
  std::vector<CallOption> options;
  /// Marks the optional operands that were left out. Only the others are inputs of the graph step.
  Slots absent = 0;
};

/// Returns the results of `decompose`, which must compute `function` of the operands. Some operands may be
/// undefined.
std::vector<Array> composite_of_several(std::string_view function, std::span<const Array> operands,
                                        CallOptions options, const Decomposition& decompose);

inline bool records_composites() {
  return active_recorder() != nullptr && active_recorder()->purpose == Recorder::Purpose::export_model;
}

/// Returns whether a call on `x` may use an operator that only the CPU has a kernel for, in place of its
/// decomposition.
bool may_use_cpu_operator(const Array& x);

/// Works like `composite_of_several`, for a call with one result.
template <typename Decompose>
Array composite(std::string_view function, std::initializer_list<Array> operands, CallOptions options,
                Decompose decompose) {
  if (!records_composites()) return decompose();
  return composite_of_several(function, {operands.begin(), operands.size()}, options,
                              [&] { return std::vector{decompose()}; })[0];
}

/// Runs a public function whose entire body is one composite. See `composed`.
template <typename Decompose>
Array composite_call(std::string_view function, std::initializer_list<Array> operands, CallOptions options,
                     Where where, Decompose decompose) {
  return composed(function, operands, where,
                  [&] { return composite(function, operands, options, decompose); });
}

}  // namespace sluice::detail
