#pragma once

#include <sluice/dtype.h>
#include <sluice/shape.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/mxnet/symbol.h"

namespace sluice::detail::mxnet {

/// Returns MXNet's numeric code for a dtype.
int code_of(DType dtype);

/// Reads a node's attributes, which Python wrote as strings. "None" counts as absent. A getter throws if the
/// attribute is absent and has no default, or is malformed. The error gives the attribute's name and text.
class NodeAttributes {
 public:
  /// Limits a window, stride, scale or count. It is far above any real network's, and keeps bad files cheap.
  static constexpr std::int64_t kMostSize = 1 << 20;

  explicit NodeAttributes(const AttributeMap& attributes) : attributes_(&attributes) {}

  [[nodiscard]] bool has(std::string_view key) const { return text(key).has_value(); }
  /// Returns whether the attribute is given as "None", for those whose default is something else.
  [[nodiscard]] bool is_none(std::string_view key) const { return attributes_->contains(key) && !has(key); }
  [[nodiscard]] std::optional<std::string_view> text(std::string_view key) const;

  [[nodiscard]] bool flag(std::string_view key, bool otherwise) const;
  [[nodiscard]] double number(std::string_view key, std::optional<double> otherwise = {}) const;
  /// Reads an integer that fits in 32 bits.
  [[nodiscard]] int integer(std::string_view key, std::optional<int> otherwise = {}) const;
  /// Reads an integer from 1 to `most`.
  [[nodiscard]] int count(std::string_view key, std::optional<int> otherwise = {},
                          std::int64_t most = kMostSize) const;
  /// Reads one of `allowed`. If `is_optional` is set, the first is the default.
  [[nodiscard]] std::string choice(std::string_view key, std::initializer_list<std::string_view> allowed,
                                   bool is_optional = true) const;
  /// Reads a dtype's name or, for "__dtype__", its code. Dtypes that Sluice lacks map to the next wider one.
  [[nodiscard]] std::optional<DType> dtype(std::string_view key) const;

  /// Reads a tuple, which is empty if the attribute is absent. Only the bounds of a slice may hold "None".
  [[nodiscard]] std::vector<std::optional<std::int64_t>> bounds(std::string_view key) const;
  [[nodiscard]] std::vector<int> integers(std::string_view key) const;
  /// Reads a tuple of `count` numbers, or of at least one if `count` is 0.
  [[nodiscard]] std::vector<double> numbers(std::string_view key, std::vector<double> otherwise,
                                            std::size_t count = 0) const;
  /// Reads a tuple that is no longer than an array's maximum rank.
  [[nodiscard]] Shape shape(std::string_view key) const;
  /// Reads one size per axis, from `least` to `kMostSize`. An empty tuple gives `least` for every axis.
  [[nodiscard]] Shape sizes(std::string_view key, int axes, int least) const;

  /// Throws an error saying that the attribute must be `what`, unless `holds` is true.
  void expect(bool holds, std::string_view key, std::string_view what) const;

 private:
  [[nodiscard]] std::string_view required(std::string_view key) const;
  [[nodiscard]] std::vector<std::string_view> elements(std::string_view key) const;

  const AttributeMap* attributes_;
};

}  // namespace sluice::detail::mxnet
