// Reads Python's pickle format as plain data. A call in it is recorded, and never made.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::detail {

/// Values refer to each other by address, and may do so in cycles.
struct Pickled {
  enum class Kind : std::uint8_t { none, integer, real, text, list, dict, global, call, persistent };

  Kind kind = Kind::none;
  std::int64_t integer = 0;
  /// Holds a string, bytes, a number as Python prints it, or the "module.name" of a global or of a callee.
  std::string text{};
  /// Holds the items of a list, a tuple or a set, a dict's keys and values in turn, a call's arguments, or
  /// the parts of a persistent id.
  std::vector<Pickled*> items{};

  /// These throw unless the value is of that kind.
  [[nodiscard]] std::int64_t as_integer() const;
  [[nodiscard]] const Pickled& at(std::size_t index) const;
};

/// Reads pickles that follow each other, and owns their values.
class Unpickler {
 public:
  static constexpr std::size_t kMostBytes = std::size_t{64} << 20U;

  explicit Unpickler(std::string bytes) : bytes_(std::move(bytes)) {}

  const Pickled& next();
  [[nodiscard]] std::size_t position() const { return position_; }

 private:
  class Machine;

  std::string bytes_;
  std::size_t position_ = 0;
  std::deque<Pickled> values_;
};

}  // namespace sluice::detail
