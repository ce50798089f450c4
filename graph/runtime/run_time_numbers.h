// A plan holds its operators' scalars as constants, so that they need no operand. A scalar that differs
// between two traces of the same structure becomes a run-time operand, and may then change freely.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "graph/ir/program.h"

namespace sluice::detail {

/// Returns the number of `x * number` and its kin or of `full`, or the offset of a slice that is read or
/// written.
std::optional<double> number_of(const Op& op);

class RunTimeNumbers {
 public:
  /// Starts with all of these numbers as constants.
  explicit RunTimeNumbers(std::vector<double> numbers);

  /// Returns whether the plan that was made with this object can serve a trace with these numbers.
  [[nodiscard]] bool covers(std::span<const double> numbers) const;
  /// Turns the numbers that differ into operands. Numbers that have always been equal share an operand.
  void widen(std::span<const double> numbers);

  /// Rewrites a trace's steps to read the operands, which it appends to the externals.
  void rewrite(Program& program);
  /// Appends the storage of those externals for one run.
  void add_operands(std::span<const double> numbers, std::vector<StoragePtr>& externals, Where where) const;

 private:
  static constexpr std::size_t kConstant = SIZE_MAX;
  struct Operand {
    std::size_t place;
    Device device;
  };

  std::vector<double> constants_;
  /// Holds, for each number, `kConstant` or the index of the first number that shares its operand.
  std::vector<std::size_t> leaders_;
  std::vector<Operand> operands_;
};

}  // namespace sluice::detail
