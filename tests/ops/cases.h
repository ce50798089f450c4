// The table of operator cases. `table_test.cpp` says what is checked of each.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tests/ops/reference.h"

namespace sluice::testing {

/// How to make one operand. Values are uniform on [low, high).
struct Input {
  enum class Kind {
    real,      // the only kind that is differentiated by
    constant,  // as `real`
    whole,     // rounded down, so with many ties
    integer,   // rounded down, and int64
    extreme,   // with NaN and infinities among them
  };

  Shape shape;
  double low = -1;
  double high = 1;
  Kind kind = Kind::real;
};
using Inputs = std::vector<Input>;

struct CaseOptions {
  /// How many times it can be differentiated.
  int order = 2;
  /// Relative to the largest result, or to a gradient's norm.
  double tolerance = 1e-5;
};

/// An expression, and the lists of operands to try it on.
struct Case {
  template <typename Expression>
  Case(std::string title, std::vector<Inputs> operands, Expression expression, CaseOptions settings = {})
      : name(std::move(title)),
        calls(std::move(operands)),
        actual(expression),
        expected(expression),
        options(settings) {}

  std::string name;
  std::vector<Inputs> calls;
  std::function<Array(const std::vector<Array>&)> actual;
  std::function<reference::Tensor(const std::vector<reference::Tensor>&)> expected;
  CaseOptions options;
};

std::vector<Case> operator_cases();

}  // namespace sluice::testing
