#pragma once

#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <sstream>

namespace sluice::testing {

using Lines = std::vector<std::string>;

/// The dump of a function's plan for one argument.
class Dump {
 public:
  template <typename Function>
  Dump(const Function& function, const Array& x, const CompileOptions& options = {}) {
    const auto compiled = compile(function, options);
    compiled(x);
    text_ = compiled.dump();
    memory_ = compiled.memory_plan();
    UNSCOPED_INFO(text_);
  }

  /// The steps' operators, with "+relu" where one is fused.
  [[nodiscard]] Lines operators(bool with_copies = false) const {
    Lines names;
    std::istringstream lines(text_);
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with('%')) continue;
      const std::size_t start = line.find(" = ") + 3;
      const std::string name = line.substr(start, line.find_first_of("{(", start) - start);
      if (with_copies || name != "copy")
        names.push_back(line.find("relu=1") == std::string::npos ? name : name + "+relu");
    }
    return names;
  }
  [[nodiscard]] std::int64_t count(const std::string& name) const {
    return std::ranges::count(operators(true), name);
  }
  [[nodiscard]] bool mentions(std::string_view words) const { return text_.find(words) != std::string::npos; }
  [[nodiscard]] const MemoryPlan& memory() const { return memory_; }

 private:
  std::string text_;
  MemoryPlan memory_;
};

inline std::size_t occurrences(const std::string& text, const std::string& word) {
  std::size_t found = 0;
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++found;
  return found;
}

}  // namespace sluice::testing
