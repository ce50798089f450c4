// Checks each case of `cases/`, eager and compiled, with its images in every layout and in float64: the
// result against the reference, and two orders of derivative against finite differences of the reference.
#include <sluice/sluice.h>

#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/eager.h"
#include "ops/core/primitives.h"
#include "tests/ops/cases/cases.h"
#include "tests/support/arrays.h"

namespace sluice::testing::table_test {
namespace {

using detail::Layout;
using reference::Tensor;
using Arrays = std::vector<Array>;
using reference::Tensors;
using Kind = Input::Kind;

Tensor draw(Generator& generator, const Input& input) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kExtremes = {std::numeric_limits<double>::quiet_NaN(), kInfinity, -kInfinity, 0.0};
  Tensor tensor(input.shape);
  for (double& value : tensor.values) {
    value = static_cast<float>(generator.uniform(input.low, input.high));
    if (input.kind == Kind::whole || input.kind == Kind::integer) value = std::floor(value);
    if (input.kind == Kind::extreme && generator.below(6) == 0) value = kExtremes.at(generator.below(4));
  }
  return tensor;
}

Array upload(const Tensor& tensor) {
  return array(Floats(tensor.values.begin(), tensor.values.end()), tensor.shape);
}

/// One of the layouts, if the shape allows it.
Layout layout_for(const Shape& shape, std::size_t choice) {
  const auto layout = static_cast<Layout>(choice % 4);
  const int block = layout == Layout::blocked8 ? 8 : layout == Layout::blocked16 ? 16 : 1;
  return shape.rank() == 4 && shape[1] % block == 0 ? layout : Layout::channels_last;
}

/// The slope of an objective along `direction`, in one operand.
struct Probe {
  std::size_t operand;
  Tensor direction;
  double slope = 0;
};

/// One call of a case. With y its result and w some weights, the first derivatives are those of
/// Σ w·y. The second are those of Σ w·(y + y²), which is curved even if y is linear, along a fixed bend.
class Trial {
 public:
  Trial(const Case& row, const Inputs& inputs) : row_(row), inputs_(inputs) {
    for (const Input& input : inputs) point_.push_back(draw(generator_, input));
    result_ = row.expected(point_);
    weights_ = signs(result_.shape);  // apart, as the order of two draws in one expression is the compiler's
    weights_ = weights_ * draw(generator_, {result_.shape, 0.5, 1.5});
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].kind == Kind::real) variables_.push_back(i);
    }
    const auto has_kind = [&](Kind kind) { return std::ranges::count(inputs, kind, &Input::kind) > 0; };
    const auto is_finite = [](double value) { return std::isfinite(value); };
    if (variables_.empty() || has_kind(Kind::extreme) || !std::ranges::all_of(result_.values, is_finite))
      return;
    // The wider steps of second differences would cross a kink somewhere in a large array.
    order_ = std::min(row.options.order, inputs[0].shape.size() <= kSmall ? 2 : 1);
    for (const std::size_t i : variables_) bend_.push_back(signs(inputs[i].shape));
    for (int order = 1; order <= order_; ++order) probes_.push_back(differentiate(order));
  }

  void check() const {
    const bool has_images =
        std::ranges::any_of(inputs_, [](const Input& input) { return input.shape.rank() == 4; });
    const bool is_small = inputs_[0].shape.size() <= kSmall && result_.shape.size() <= 4 * kSmall;
    for (std::size_t choice = 0; choice <= kInDoubles; ++choice) {
      if (choice == kInDoubles ? !is_small : choice > 0 && !has_images) continue;
      CAPTURE(choice);
      const Arrays eager = evaluate(operands(choice));
      const Arrays compiled = run_compiled(operands(choice));
      for (const bool is_compiled : {false, true}) {
        CAPTURE(is_compiled);
        check_results(is_compiled ? compiled : eager);
      }
      for (std::size_t i = 0; i < eager.size(); ++i) {
        CAPTURE(i);
        CHECK(relative_error(compiled[i], eager[i]) <= row_.options.tolerance);
      }
    }
  }

 private:
  static constexpr std::int64_t kSmall = 1200;
  static constexpr std::size_t kInDoubles = 6;

  Tensor signs(const Shape& shape) { return 1 + (2 * draw(generator_, {shape, -1, 1, Kind::whole})); }

  /// Each element of a small operand. In a large one, a single wrong element shifts a random sum.
  Tensors directions(const Shape& shape) {
    constexpr std::int64_t kMostOneByOne = 40;
    if (shape.size() > kMostOneByOne || result_.shape.size() > kMostOneByOne * kMostOneByOne)
      return {signs(shape), signs(shape)};
    Tensors units(shape.size(), Tensor(shape));
    for (std::size_t i = 0; i < units.size(); ++i) units[i].values[i] = 1;
    return units;
  }

  /// What the objective sums, a step away from the point.
  [[nodiscard]] Tensor terms(int order, const Probe& probe, double step, double bend) const {
    Tensors moved = point_;
    moved[probe.operand] += step * probe.direction;
    for (std::size_t i = 0; i < variables_.size() && order == 2; ++i) moved[variables_[i]] += bend * bend_[i];
    const Tensor y = row_.expected(moved);
    return weights_ * (order == 1 ? y : y + square(y));
  }

  std::vector<Probe> differentiate(int order) {
    const double h = order == 1 ? 1e-7 : 1e-5;
    std::vector<Probe> probes;
    for (const std::size_t operand : variables_) {
      for (const Tensor& direction : directions(inputs_[operand].shape)) {
        Probe& probe = probes.emplace_back(Probe{operand, direction});
        const auto slope = [&](double bend) {
          return (terms(order, probe, h, bend) - terms(order, probe, -h, bend)) / (2 * h);
        };
        probe.slope = sum(order == 1 ? slope(0) : (slope(h) - slope(-h)) / (2 * h)).values[0];
      }
    }
    return probes;
  }

  /// The inputs, then the weights. The first four choices give all one layout, and the rest mix them.
  [[nodiscard]] Arrays operands(std::size_t choice) const {
    Arrays arrays;
    for (std::size_t i = 0; i <= point_.size(); ++i) {
      const Kind kind = i < point_.size() ? inputs_[i].kind : Kind::constant;
      const Array plain =
          astype(upload(i < point_.size() ? point_[i] : weights_), kind == Kind::integer  ? DType::int64
                                                                   : choice == kInDoubles ? DType::float64
                                                                                          : DType::float32);
      const Layout layout = layout_for(plain.shape(), choice < 4 ? choice : (3 * choice) - i);
      if (kind != Kind::real) {
        arrays.push_back(detail::in_layout(plain, layout, Where::current()));
      } else {  // the same change of layout, on the tape
        arrays.push_back(detail::apply(
            detail::Copy(plain.shape(), plain.rank() == 4 ? layout : Layout::row_major), {parameter(plain)}));
      }
    }
    return arrays;
  }

  /// The result, then the variables' derivatives of each order.
  [[nodiscard]] Arrays evaluate(const Arrays& operands) const {
    Arrays variables;
    for (const std::size_t i : variables_) variables.push_back(operands[i]);
    Arrays results{row_.actual(operands)};
    if (order_ == 0) return results;
    // `grad` refuses an operand that a case does not read. This reads each, and passes it no gradient.
    Array flat = zeros({});
    for (const Array& variable : variables) flat = flat + sum(sign(variable));
    std::ranges::copy(grad(flat + sum(operands.back() * results[0]), variables), std::back_inserter(results));
    if (order_ == 1) return results;
    const Array y = row_.actual(operands);
    const Arrays slopes =
        grad(flat + sum(operands.back() * (y + square(y))), variables, {.differentiable = true});
    Array along_bend = flat;
    for (std::size_t i = 0; i < slopes.size(); ++i)
      along_bend = along_bend + sum(slopes[i] * upload(bend_[i]));
    std::ranges::copy(grad(along_bend, variables), std::back_inserter(results));
    return results;
  }

  [[nodiscard]] Arrays run_compiled(const Arrays& operands) const {
    return compile([this](const Arrays& inputs) { return evaluate(inputs); })(operands);
  }

  void check_results(const Arrays& results) const {
    REQUIRE(results[0].shape() == result_.shape);
    CHECK(relative_error(values(results[0]), result_.values) <= row_.options.tolerance);
    auto derivative = results.begin() + 1;
    for (int order = 1; order <= order_; ++order) {
      for (const std::size_t operand : variables_) {
        CAPTURE(order, operand);
        REQUIRE(derivative->shape() == inputs_[operand].shape);
        CHECK(slope_error(values(*derivative++), operand, probes_[order - 1]) <=
              (order == 1 ? 1 : 20) * row_.options.tolerance);
      }
    }
  }

  /// The largest miss, relative to the gradient's norm.
  static double slope_error(const Floats& gradient, std::size_t operand, const std::vector<Probe>& probes) {
    double worst = 0;
    for (const Probe& probe : probes) {
      if (probe.operand != operand) continue;
      const double miss = std::abs(
          std::inner_product(gradient.begin(), gradient.end(), probe.direction.values.begin(), -probe.slope));
      if (!(miss <= worst)) worst = miss;
    }
    return worst == 0
               ? 0
               : worst /
                     std::sqrt(std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0));
  }

  const Case& row_;
  const Inputs& inputs_;
  Generator generator_{1};
  Tensors point_;
  Tensor result_ = 0;
  Tensor weights_ = 0;
  /// The operands to differentiate by, and the bend in each.
  std::vector<std::size_t> variables_;
  Tensors bend_;
  int order_ = 0;
  std::vector<std::vector<Probe>> probes_;
};

void check_table(const std::vector<Case>& table) {
  for (const Case& row : table) {
    DYNAMIC_SECTION(row.name) {
      for (const Inputs& inputs : row.calls) {
        if (inputs[0].shape.rank() == 4 && inputs[0].shape.size() > largest_images) continue;
        std::string shapes;
        for (const Input& input : inputs) shapes += to_string(input.shape);
        CAPTURE(shapes);
        Trial(row, inputs).check();
      }
    }
  }
}

TEST_CASE("arithmetic and reductions match plain loops, with their derivatives", "[table]") {
  check_table(arithmetic_cases());
}
TEST_CASE("rearrangements match plain loops, with their derivatives", "[table]") {
  check_table(arrangement_cases());
}
TEST_CASE("layers match plain loops, with their derivatives", "[table]") { check_table(layer_cases()); }

}  // namespace
}  // namespace sluice::testing::table_test
