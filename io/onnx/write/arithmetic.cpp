// Exports element-wise operators and reductions to ONNX.
#include <array>
#include <cmath>
#include <numbers>

#include "io/onnx/write/writer.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;
using Pair = std::pair<const char*, const char*>;

// clang-format off
constexpr std::array<Pair, 19> kFunctions{{
    {"negative", "Neg"}, {"abs", "Abs"}, {"sign", "Sign"}, {"sqrt", "Sqrt"}, {"exp", "Exp"}, {"log", "Log"},
    {"tanh", "Tanh"}, {"sigmoid", "Sigmoid"}, {"hard_swish", "HardSwish"}, {"softplus", "Softplus"},
    {"sin", "Sin"}, {"cos", "Cos"}, {"tan", "Tan"}, {"arcsin", "Asin"}, {"arccos", "Acos"}, {"arctan", "Atan"},
    {"sinh", "Sinh"}, {"cosh", "Cosh"}, {"erf", "Erf"}}};
constexpr std::array<Pair, 3> kRoundings{{{"floor", "Floor"}, {"ceil", "Ceil"}, {"round", "Round"}}};
constexpr std::array<Pair, 5> kArithmetic{{
    {"add", "Add"}, {"subtract", "Sub"}, {"multiply", "Mul"}, {"divide", "Div"}, {"power", "Pow"}}};
constexpr std::array<Pair, 6> kComparisons{{
    {"equal", "Equal"}, {"less", "Less"}, {"less_equal", "LessOrEqual"}, {"greater", "Greater"},
    {"greater_equal", "GreaterOrEqual"}, {"at_least", "GreaterOrEqual"}}};
constexpr std::array<Pair, 3> kBitwise{{
    {"bitwise_and", "BitwiseAnd"}, {"bitwise_or", "BitwiseOr"}, {"bitwise_xor", "BitwiseXor"}}};
constexpr std::array<Pair, 3> kReductions{{{"mean", "ReduceMean"}, {"max", "ReduceMax"}, {"prod", "ReduceProd"}}};
// clang-format on

template <typename Formula>
Translation of_one(Formula formula) {
  return [=](Writer& w) { return Refs{formula(w, w.operand(0))}; };
}

/// Builds the translation of a binary operator, either of whose operands may be a scalar.
template <typename Formula>
Translation of_two(Formula formula) {
  return [=](Writer& w) {
    const bool has_number = w.node().has("number");
    DType dtype = working_type(has_number ? w.in(0).dtype : promote_types(w.in(0).dtype, w.in(1).dtype));
    if (has_number && dtype == DType::int32 &&
        std::abs(w.node().option("number").number.value_or(0)) > INT32_MAX)
      dtype = DType::int64;
    const Ref x = w.cast(w.input(0), dtype);
    const Ref other = has_number ? w.option("number", dtype) : w.cast(w.input(1), dtype);
    return Refs{w.node().flag("number_first") ? formula(w, other, x) : formula(w, x, other)};
  };
}

Ref compare(Writer& w, const char* op, const Ref& a, const Ref& b) {
  return w.add_as(DType::boolean, op, {a, b});
}
Ref choose(Writer& w, const Ref& condition, const Ref& a, const Ref& b) {
  return w.add_as(a.dtype, "Where", {condition, a, b});
}

Ref gelu(Writer& w, const Ref& x) {
  const Ref error = w.add("Erf", {w.add("Div", {x, w.scalar(std::numbers::sqrt2, x.dtype)})});
  return w.add("Mul",
               {w.add("Mul", {x, w.add("Add", {error, w.scalar(1, x.dtype)})}), w.scalar(0.5, x.dtype)});
}

Ref remainder(Writer& w, const Ref& a, const Ref& b) {
  if (!is_floating(a.dtype)) return w.add("Mod", {a, b});
  const Ref rest = w.add("Mod", {a, b}, {{"fmod", int64_t{1}}});
  const Ref has_wrong_sign =
      compare(w, "Less", w.add("Mul", {rest, w.add("Sign", {b})}), w.scalar(0, a.dtype));
  return choose(w, has_wrong_sign, w.add("Add", {rest, b}), rest);
}

Ref floor_divide(Writer& w, const Ref& a, const Ref& b) {
  const Ref quotient = w.add("Div", {w.add("Sub", {a, remainder(w, a, b)}), b});
  return is_floating(a.dtype) ? w.add("Round", {quotient}) : quotient;
}

Ref arctan2(Writer& w, const Ref& y, const Ref& x) {
  const Ref zero = w.scalar(0, y.dtype);
  const Ref angle = choose(w, compare(w, "Equal", y, zero), zero, w.add("Atan", {w.add("Div", {y, x})}));
  const Ref turn = choose(w, compare(w, "Less", y, zero), w.scalar(-std::numbers::pi, y.dtype),
                          w.scalar(std::numbers::pi, y.dtype));
  return choose(w, compare(w, "Less", x, zero), w.add("Add", {angle, turn}), angle);
}

/// `plain` rounds a small `x` away when it adds 1, so `error` supplies the first-order correction.
template <typename Plain, typename Correction>
Translation corrected_near_zero(Plain plain, Correction error) {
  return of_one([=](Writer& w, const Ref& x) {
    const Ref is_small = compare(w, "Less", w.add("Abs", {x}), w.scalar(0.5, x.dtype));
    const Ref small = choose(w, is_small, x, w.scalar(0, x.dtype));
    return w.add("Add", {plain(w, x), error(w, small)});
  });
}

Ref plus_one(Writer& w, const Ref& x) { return w.add("Add", {x, w.scalar(1, x.dtype)}); }
Ref less_one(Writer& w, const Ref& x) { return w.add("Sub", {x, w.scalar(1, x.dtype)}); }

Translation extreme(const char* op, const char* of_booleans) {
  const Translation plain = of_two([=](Writer& w, const Ref& a, const Ref& b) { return w.add(op, {a, b}); });
  return [=](Writer& w) {
    const bool is_logic = w.out().dtype == DType::boolean && !w.node().has("number");
    return is_logic ? Refs{w.add(of_booleans, {w.input(0), w.input(1)})} : plain(w);
  };
}

Refs where(Writer& w) {
  const auto side = [&](std::size_t index, const char* number) {
    return w.input(index).is_given() ? w.operand(index) : w.option(number, working_type(w.out().dtype));
  };
  return {choose(w, w.cast(w.input(0), DType::boolean), side(1, "a"), side(2, "b"))};
}

Refs prelu(Writer& w) {
  const bool is_shared = w.in(0).rank() < 2 || w.in(1).shape != Sizes{w.in(0).shape[1]};
  Sizes spread(is_shared ? 0 : w.in(0).shape.size() - 1, {1});
  if (!is_shared) spread[0] = w.in(0).shape[1];
  return {w.add("PRelu", {w.operand(0), w.reshape(w.operand(1), spread)})};
}

Translation reduction(const std::string& op) {
  return [op](Writer& w) {
    Integers axes;
    for (int axis = 0; axis < w.in(0).rank(); ++axis) {
      if ((w.node().integer("axis_bits") >> axis & 1) != 0) axes.push_back(axis);
    }
    const Ref x = w.operand(0);
    if (axes.empty()) return Refs{x};
    const int64_t keeps = w.out().rank() == w.in(0).rank() ? 1 : 0;
    return Refs{op == "ReduceSum" ? w.add(op, {x, w.integers(axes)}, {{"keepdims", keeps}})
                                  : w.add(op, {x}, {{"axes", axes}, {"keepdims", keeps}})};
  };
}

Translation with_alpha(const char* op, const char* option) {
  return of_one([=](Writer& w, const Ref& x) {
    return w.add(op, {x}, {{"alpha", static_cast<float>(w.node().number(option))}});
  });
}

void add_functions(Translations& table) {
  const auto plain = [](const char* op) {
    return of_one([=](Writer& w, const Ref& x) { return w.add(op, {x}); });
  };
  for (const auto& [ours, op] : kFunctions) table[ours] = plain(op);
  for (const auto& [ours, name] : kRoundings)
    table[ours] =
        of_one([op = name](Writer& w, const Ref& x) { return is_floating(x.dtype) ? w.add(op, {x}) : x; });
  table["relu"] = of_one([](Writer& w, const Ref& x) {
    return is_floating(x.dtype) ? w.add("Relu", {x}) : w.add("Max", {x, w.scalar(0, x.dtype)});
  });
  table["square"] = of_one([](Writer& w, const Ref& x) { return w.add("Mul", {x, x}); });
  table["log1p"] =
      corrected_near_zero([](Writer& w, const Ref& x) { return w.add("Log", {plus_one(w, x)}); },
                          [](Writer& w, const Ref& x) {
                            const Ref rounded = plus_one(w, x);
                            return w.add("Div", {w.add("Sub", {x, less_one(w, rounded)}), rounded});
                          });
  table["expm1"] =
      corrected_near_zero([](Writer& w, const Ref& x) { return less_one(w, w.add("Exp", {x})); },
                          [](Writer& w, const Ref& x) {
                            const Ref rounded = w.add("Exp", {x});
                            return w.add("Mul", {w.add("Sub", {x, w.add("Log", {rounded})}), rounded});
                          });
  table["gelu"] = of_one(gelu);
  table["leaky_relu"] = with_alpha("LeakyRelu", "slope");
  table["elu"] = with_alpha("Elu", "alpha");
  table["hard_sigmoid"] = of_one([](Writer& w, const Ref& x) {
    return w.add("HardSigmoid", {x}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
  });
  table["clip"] = of_one([](Writer& w, const Ref& x) {
    return w.add("Clip", {x, w.option("low", x.dtype), w.option("high", x.dtype)});
  });
  table["prelu"] = prelu;
}

void add_pairs(Translations& table) {
  for (const auto& [ours, name] : kArithmetic)
    table[ours] = of_two([op = name](Writer& w, const Ref& a, const Ref& b) { return w.add(op, {a, b}); });
  for (const auto& [ours, name] : kComparisons)
    table[ours] = of_two([op = name](Writer& w, const Ref& a, const Ref& b) { return compare(w, op, a, b); });
  for (const auto& [ours, name] : kBitwise) {
    table[ours] = of_two([op = name](Writer& w, const Ref& a, const Ref& b) {
      w.use_opset_18();
      return w.add(op, {a, b});
    });
  }
  table["not_equal"] =
      of_two([](Writer& w, const Ref& a, const Ref& b) { return w.add("Not", {compare(w, "Equal", a, b)}); });
  table["relu_backward"] = of_two([](Writer& w, const Ref& a, const Ref& b) {
    const Ref zero = w.scalar(0, a.dtype);
    return choose(w, compare(w, "Greater", b, zero), a, zero);
  });
  table["maximum"] = extreme("Max", "Or");
  table["minimum"] = extreme("Min", "And");
  table["remainder"] = of_two(remainder);
  table["floor_divide"] = of_two(floor_divide);
  table["arctan2"] = of_two(arctan2);
  table["where"] = where;
}

/// Returns complex signals of this length as (signals, length, parts), which every runtime's DFT takes.
Ref as_signals(Writer& w, int64_t length, int64_t parts) {
  return w.add("Reshape", {w.input(0), w.integers({-1, length, parts})});
}

/// Sluice's operator is not divided by the length, whereas ONNX's is.
Ref unscaled_inverse_dft(Writer& w, const Ref& spectrum) {
  return w.add("Mul", {w.add("DFT", {spectrum}, {{"inverse", int64_t{1}}}), w.option("n", spectrum.dtype)});
}

/// This opset's inverse DFT takes only whole spectra, so the conjugates are appended.
Ref real_inverse_dft(Writer& w, int64_t length) {
  Ref spectrum = as_signals(w, (length / 2) + 1, 2);
  if (length > 2) {
    const Ref mirrored = w.add("Slice", {spectrum, w.integers({(length - 1) / 2}), w.integers({0}),
                                         w.integers({1}), w.integers({-1})});
    const Ref conjugates = w.add("Mul", {mirrored, w.cast(w.integers({1, -1}), spectrum.dtype)});
    spectrum = w.add("Concat", {spectrum, conjugates}, {{"axis", int64_t{1}}});
  }
  return w.add("Gather", {unscaled_inverse_dft(w, spectrum), w.scalar(0, DType::int64)},
               {{"axis", int64_t{2}}});
}

Refs fourier_transform(Writer& w) {
  const std::string& op = w.node().op;
  const int64_t length = w.node().integer("n");
  if (op == "irfft") return {w.reshape(real_inverse_dft(w, length), w.out().shape)};
  const int64_t is_real = op == "rfft" ? 1 : 0;
  const Ref x = as_signals(w, length, 2 - is_real);
  return {w.reshape(op == "ifft" ? unscaled_inverse_dft(w, x) : w.add("DFT", {x}, {{"onesided", is_real}}),
                    w.out().shape)};
}

}  // namespace

void add_arithmetic(Translations& table) {
  for (const char* name : {"fft", "ifft", "rfft", "irfft"}) table[name] = fourier_transform;
  table["det"] = of_one([](Writer& w, const Ref& x) { return w.add("Det", {x}); });
  add_functions(table);
  add_pairs(table);
  table["sum"] = reduction("ReduceSum");
  for (const auto& [ours, op] : kReductions) table[ours] = reduction(op);
  table["argmax"] = [](Writer& w) {
    const Ref x = w.cast(w.input(0), working_type(w.in(0).dtype));
    return Refs{w.add_as(DType::int64, "ArgMax", {x},
                         {{"axis", w.node().integer("axis")}, {"keepdims", int64_t{0}}})};
  };
  table["cumsum"] =
      of_one([](Writer& w, const Ref& x) { return w.add("CumSum", {x, w.option("axis", DType::int64)}); });
}

}  // namespace sluice::detail::onnx
