// This portable kernel serves the element-wise calls that have no tuned loop: rare functions, comparisons,
// and every type except floats of up to 32 bits. It computes in double or in int64.
#pragma once

#include "ops/elementwise/elementwise.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/walks.h"

namespace sluice::detail {

// clang-format off
SLUICE_HOST_DEVICE double evaluate_exactly(UnaryFunction function, double x) {
  using enum UnaryFunction;
  switch (function) {
    case floor: return std::floor(x);
    case ceil: return std::ceil(x);
    case round: return std::rint(x);
    case log1p: return std::log1p(x);
    case expm1: return std::expm1(x);
    case sin: return std::sin(x);
    case cos: return std::cos(x);
    case tan: return std::tan(x);
    case arcsin: return std::asin(x);
    case arccos: return std::acos(x);
    case arctan: return std::atan(x);
    case sinh: return std::sinh(x);
    case cosh: return std::cosh(x);
    case erf: return std::erf(x);
    default: return evaluate(function, x);
  }
}

template <typename T>
SLUICE_HOST_DEVICE bool compare(BinaryFunction function, T a, T b) {
  using enum BinaryFunction;
  switch (function) {
    case equal: return a == b;
    case not_equal: return a != b;
    case less: return a < b;
    case less_equal: return a <= b;
    case greater: return a > b;
    default: return a >= b;
  }
}

/// Converts a remainder with the sign of the dividend to a remainder with the sign of `b`.
template <typename T>
SLUICE_HOST_DEVICE T floored(T rest, T b) { return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest; }

SLUICE_HOST_DEVICE double evaluate_exactly(BinaryFunction function, double a, double b) {
  using enum BinaryFunction;
  if (function >= equal) return compare(function, a, b) ? 1 : 0;
  switch (function) {
    case power: return std::pow(a, b);
    case remainder: return floored(std::fmod(a, b), b);
    case floor_divide: return b == 0 ? a / b : std::rint((a - floored(std::fmod(a, b), b)) / b);
    case arctan2: return std::atan2(a, b);
    default: return evaluate(function, a, b);
  }
}

/// Computes with wraparound on overflow, which C++ guarantees only for unsigned integers.
SLUICE_HOST_DEVICE std::int64_t wrapped(BinaryFunction function, std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(evaluate(function, static_cast<std::uint64_t>(a), static_cast<std::uint64_t>(b)));
}

SLUICE_HOST_DEVICE std::int64_t evaluate_exactly(UnaryFunction function, std::int64_t x) {
  using enum UnaryFunction;
  switch (function) {
    case negative: return wrapped(BinaryFunction::subtract, 0, x);
    case square: return wrapped(BinaryFunction::multiply, x, x);
    case relu: return x < 0 ? 0 : x;
    case abs: return x < 0 ? wrapped(BinaryFunction::subtract, 0, x) : x;
    case sign: return x > 0 ? 1 : x < 0 ? -1 : 0;
    default: return x;  // floor, ceil and round
  }
}

/// A negative exponent gives the fraction rounded towards zero.
SLUICE_HOST_DEVICE std::int64_t whole_power(std::int64_t base, std::int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::int64_t result = 1;
  for (; exponent != 0; exponent /= 2, base = wrapped(BinaryFunction::multiply, base, base)) {
    if (exponent % 2 != 0) result = wrapped(BinaryFunction::multiply, result, base);
  }
  return result;
}

SLUICE_HOST_DEVICE std::int64_t evaluate_exactly(BinaryFunction function, std::int64_t a, std::int64_t b) {
  using enum BinaryFunction;
  if (function >= equal) return compare(function, a, b) ? 1 : 0;
  if (function <= multiply) return wrapped(function, a, b);
  const bool traps = b == 0 || b == -1;
  switch (function) {
    case power: return whole_power(a, b);
    case remainder: return traps ? 0 : floored(a % b, b);
    case floor_divide: return traps ? wrapped(multiply, a, b) : (a / b) - (floored(a % b, b) != a % b ? 1 : 0);
    default: return evaluate(function, a, b);
  }
}
// clang-format on

template <typename T>
struct MapExactly {
  Link link;
  T number;
  StridedWalk walk;
  Elements x;
  Elements other;
  Elements result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    const StridedWalk::Offsets at = walk.at(element);
    const T own = x.get<T>(at.first);
    if (link.kind == Link::Kind::unary) return result.set(element, evaluate_exactly(link.unary, own));
    const T second = link.kind == Link::Kind::with_input ? other.get<T>(at.second) : number;
    result.set(element,
               evaluate_exactly(link.binary, link.reversed ? second : own, link.reversed ? own : second));
  }
};

template <typename On>
class ExactKernel final : public Kernel {
 public:
  ExactKernel(const Op& op, const KernelRequest& request)
      : link_(links_of(op)[0]),
        first_(request.inputs.front().dtype),
        last_(request.inputs.back().dtype),
        result_(request.outputs[0].with(elementwise_layout(request.inputs, request.outputs[0].shape))),
        walk_(broadcast_walk(result_, {request.inputs.front(), request.view(0)},
                             {request.inputs.back(), request.view(request.inputs.size() - 1)})) {
    if (const auto* with_number = dynamic_cast<const BinaryWithNumber*>(&op)) number_ = with_number->number;
    needs_.input_layouts = {request.inputs.front().layout, request.inputs.back().layout};
    needs_.output_layouts = {result_.layout};
    needs_.strided_inputs = kAllSlots;
  }

  void run(const KernelCall& call) const override {
    is_floating(first_) ? run_in<double>(call) : run_in<std::int64_t>(call);
  }

 private:
  template <typename T>
  void run_in(const KernelCall& call) const {
    On::each(call, result_.shape.size(),
             MapExactly<T>{link_,
                           static_cast<T>(number_),
                           walk_,
                           {call.inputs.front(), first_},
                           {call.inputs.back(), last_},
                           {call.outputs[0], result_.dtype}});
  }

  Link link_;
  double number_ = 0;
  DType first_;
  DType last_;
  TensorType result_;
  StridedWalk walk_;
};

template <typename On>
bool register_exact_kernels() noexcept {
  const KernelFilter untuned = [](const Op& op, const KernelRequest& request) {
    return !is_fusable(op, request.inputs[0].dtype);
  };
  return register_kernel<Unary, ExactKernel<On>>(On::kKind, {.floats = Floats::all, .accepts = untuned}) &&
         register_kernel<Binary, ExactKernel<On>>(On::kKind, {.floats = Floats::all, .accepts = untuned}) &&
         register_kernel<BinaryWithNumber, ExactKernel<On>>(On::kKind,
                                                            {.floats = Floats::all, .accepts = untuned});
}

}  // namespace sluice::detail
