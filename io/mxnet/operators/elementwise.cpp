// Imports element-wise operators and reductions. As in MXNet, a result has the dtype of its operands.

#include <cmath>

#include "io/model/precision.h"
#include "io/mxnet/operator.h"

namespace sluice::detail::mxnet {
namespace {

using Function = Array (*)(const Array& x);
using Arithmetic = Array (*)(const Operand& a, const Operand& b);

// These name the arithmetic operators of `Array`, so that they can be passed as function pointers.
constexpr Arithmetic kAdd = sluice::operator+;
constexpr Arithmetic kSubtract = sluice::operator-;
constexpr Arithmetic kMultiply = sluice::operator*;
constexpr Arithmetic kDivide = sluice::operator/;
constexpr Arithmetic kEqual = sluice::operator==;
constexpr Arithmetic kUnequal = sluice::operator!=;
constexpr Arithmetic kGreater = sluice::operator>;
constexpr Arithmetic kAtLeast = sluice::operator>=;
constexpr Arithmetic kLess = sluice::operator<;
constexpr Arithmetic kAtMost = sluice::operator<=;

void require_alike(const Array& a, const Array& b, bool broadcasts) {
  require(broadcasts || a.shape() == b.shape(), "the shapes {} and {} must be equal", a.shape(), b.shape());
}

Operator combining(Arithmetic function, bool broadcasts) {
  return binary([=](const Array& a, const Array& b) {
    require_alike(a, b, broadcasts);
    return astype(function(function == kDivide ? as_floats(a) : a, b), promote_types(a.dtype(), b.dtype()));
  });
}

OperatorMaker alike(Arithmetic function) {
  return [=](const Node& node) { return combining(function, node.has_open_sizes); };
}

OperatorMaker broadcasting(Arithmetic function) {
  return [=](const Node&) { return combining(function, true); };
}

OperatorMaker with_scalar(Arithmetic function, bool scalar_is_left = false) {
  return [=](const Node& node) {
    const double scalar = node.number("scalar", 1);
    return unary([=](const Array& x) {
      const Array values = as_floats(x);
      return astype(scalar_is_left ? function(scalar, values) : function(values, scalar), x.dtype());
    });
  };
}

OperatorMaker applying(Function function) {
  return [=](const Node&) { return unary(function); };
}

OperatorMaker applying(Array (*function)(const Array& x, Where where)) {
  return [=](const Node&) { return unary([=](const Array& x) { return function(x, Where::current()); }); };
}

Operator add_all(const Node& node) {
  return variadic(node, [broadcasts = node.has_open_sizes](const std::vector<Array>& terms) {
    Array total = terms[0];
    for (std::size_t i = 1; i < terms.size(); ++i) {
      require_alike(total, terms[i], broadcasts);
      total = total + terms[i];
    }
    return total;
  });
}

Operator clipping(const Node& node) {
  const double low = node.number("a_min");
  const double high = node.number("a_max");
  return unary([=](const Array& x) { return astype(clip(as_floats(x), low, high), x.dtype()); });
}

Operator converting(std::optional<DType> dtype) {
  Operator made = unary([=](const Array& x) { return astype(x, dtype.value_or(x.dtype())); });
  made.carries_weights = true;
  return made;
}

Operator cast(const Node& node) {
  node.expect(node.dtype("dtype").has_value(), "dtype", "an element type");
  return converting(node.dtype("dtype"));
}

Operator choosing(const Node& /*node*/) {
  return {.inputs = {{"condition"}, {"x"}, {"y"}}, .run = [](const LayerCall& call) {
            const Array& condition = call.inputs[0];
            const int rank = call.inputs[1].rank();
            // A 1-D condition selects whole rows.
            const bool by_row = condition.rank() == 1 && rank > 1;
            return std::vector{
                where(by_row ? reshape(condition, along_axis(condition.size(), 0, rank)) : condition,
                      call.inputs[1], call.inputs[2])};
          }};
}

OperatorMaker reducing(Array (*function)(const Array& x, const ReduceOptions& options, Where where)) {
  return [=](const Node& node) {
    const std::vector<int> listed = node.integers("axis");
    const bool keepdims = node.flag("keepdims", false);
    const bool excludes = node.flag("exclude", false) && !listed.empty();
    return unary([=](const Array& x) {
      std::vector<bool> is_listed(x.rank(), listed.empty());
      for (const int axis : listed) is_listed[checked_axis(x.shape(), axis)] = true;
      ReduceOptions options{.keepdims = keepdims};
      for (int axis = 0; axis < x.rank(); ++axis) {
        if (is_listed[axis] != excludes) options.axes.push_back(axis);
      }
      return options.axes.empty() ? x : astype(function(x, options, Where::current()), x.dtype());
    });
  };
}

Array average(const Array& x, const ReduceOptions& options, Where where) {
  return mean(as_floats(x), options, where);
}

OperatorMaker locating(Array (*function)(const Array& x, int axis, Where where)) {
  return [=](const Node& node) {
    const bool is_flat = !node.has("axis");
    const int axis = node.integer("axis", 0);
    const bool keepdims = node.flag("keepdims", false);
    return unary([=](const Array& x) {
      Array places =
          astype(function(is_flat ? reshape(x, {x.size()}) : x, axis, Where::current()), x.dtype());
      if (!keepdims) return places;
      return is_flat ? reshape(places, along_axis(1, 0, x.rank())) : expand_dims(places, axis);
    });
  };
}

const Registration kArithmetic{
    {{"elemwise_add", "_plus", "_Plus", "_add", "_grad_add"}, alike(kAdd)},
    {{"elemwise_sub", "_minus", "_Minus", "_sub"}, alike(kSubtract)},
    {{"elemwise_mul", "_mul", "_Mul"}, alike(kMultiply)},
    {{"elemwise_div", "_div", "_Div"}, alike(kDivide)},
    {{"_maximum", "_Maximum"}, alike(maximum)},
    {{"_minimum", "_Minimum"}, alike(minimum)},
    {{"_power", "_Power"}, alike(power)},
    {{"broadcast_add", "broadcast_plus"}, broadcasting(kAdd)},
    {{"broadcast_sub", "broadcast_minus"}, broadcasting(kSubtract)},
    {{"broadcast_mul"}, broadcasting(kMultiply)},
    {{"broadcast_div"}, broadcasting(kDivide)},
    {{"broadcast_maximum"}, broadcasting(maximum)},
    {{"broadcast_minimum"}, broadcasting(minimum)},
    {{"broadcast_power"}, broadcasting(power)},
    {{"_plus_scalar", "_PlusScalar"}, with_scalar(kAdd)},
    {{"_minus_scalar", "_MinusScalar"}, with_scalar(kSubtract)},
    {{"_rminus_scalar", "_RMinusScalar"}, with_scalar(kSubtract, true)},
    {{"_mul_scalar", "_MulScalar"}, with_scalar(kMultiply)},
    {{"_div_scalar", "_DivScalar"}, with_scalar(kDivide)},
    {{"_rdiv_scalar", "_RDivScalar"}, with_scalar(kDivide, true)},
    {{"_power_scalar", "_PowerScalar"}, with_scalar(power)},
    {{"_rpower_scalar", "_RPowerScalar"}, with_scalar(power, true)},
    {{"_maximum_scalar", "_MaximumScalar"}, with_scalar(maximum)},
    {{"_minimum_scalar", "_MinimumScalar"}, with_scalar(minimum)},
    {{"_mod"}, alike(sluice::remainder)},
    {{"broadcast_mod"}, broadcasting(sluice::remainder)},
    {{"_mod_scalar"}, with_scalar(sluice::remainder)},
    {{"_rmod_scalar"}, with_scalar(sluice::remainder, true)},
    {{"add_n", "ElementWiseSum"}, add_all},
    {{"clip"}, clipping},
};

const Registration kComparisons{
    {{"_equal", "broadcast_equal"}, broadcasting(kEqual)},
    {{"_not_equal", "broadcast_not_equal"}, broadcasting(kUnequal)},
    {{"_greater", "broadcast_greater"}, broadcasting(kGreater)},
    {{"_greater_equal", "broadcast_greater_equal"}, broadcasting(kAtLeast)},
    {{"_lesser", "broadcast_lesser"}, broadcasting(kLess)},
    {{"_lesser_equal", "broadcast_lesser_equal"}, broadcasting(kAtMost)},
    {{"_equal_scalar"}, with_scalar(kEqual)},
    {{"_not_equal_scalar"}, with_scalar(kUnequal)},
    {{"_greater_scalar"}, with_scalar(kGreater)},
    {{"_greater_equal_scalar"}, with_scalar(kAtLeast)},
    {{"_lesser_scalar"}, with_scalar(kLess)},
    {{"_lesser_equal_scalar"}, with_scalar(kAtMost)},
    {{"where"}, choosing},
};

const Registration kFunctions{
    {{"_copy", "identity"}, [](const Node&) { return converting({}); }},
    {{"Cast", "cast", "amp_cast"}, cast},
    {{"negative"}, applying([](const Array& x) { return -x; })},
    {{"reciprocal"}, applying([](const Array& x) { return 1 / x; })},
    {{"rsqrt"}, applying([](const Array& x) { return 1 / sqrt(x); })},
    {{"abs"}, applying(sluice::abs)},
    {{"sign"}, applying(sign)},
    {{"floor"}, applying(sluice::floor)},
    {{"ceil"}, applying(sluice::ceil)},
    {{"square"}, applying(square)},
    {{"sqrt"}, applying(sluice::sqrt)},
    {{"exp"}, applying(sluice::exp)},
    {{"expm1"}, applying(sluice::expm1)},
    {{"log"}, applying(sluice::log)},
    {{"log2"}, applying(sluice::log2)},
    {{"log10"}, applying(sluice::log10)},
    {{"log1p"}, applying(sluice::log1p)},
    {{"sin"}, applying(sluice::sin)},
    {{"cos"}, applying(sluice::cos)},
    {{"tan"}, applying(sluice::tan)},
    {{"arcsin"}, applying(sluice::arcsin)},
    {{"arccos"}, applying(sluice::arccos)},
    {{"arctan"}, applying(sluice::arctan)},
    {{"sinh"}, applying(sluice::sinh)},
    {{"cosh"}, applying(sluice::cosh)},
    {{"erf"}, applying(sluice::erf)},

};

const Registration kReductions{
    {{"sum", "sum_axis"}, reducing(sum)}, {{"mean"}, reducing(average)},
    {{"prod"}, reducing(prod)},           {{"max", "max_axis"}, reducing(max)},
    {{"min", "min_axis"}, reducing(min)}, {{"argmax"}, locating(argmax)},
    {{"argmin"}, locating(argmin)},
};

}  // namespace
}  // namespace sluice::detail::mxnet
