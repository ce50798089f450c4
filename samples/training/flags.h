// Command lines as Python's argparse reads them: `--flag value`, `--flag=value`, or any prefix that
// fits one flag. Of a flag that is given twice, the later wins.
#pragma once

#include <limits>
#include <memory>
#include <string>
#include <vector>

namespace sluice::training {

/// Both ends are allowed.
template <typename Number>
struct Bounds {
  Number min = std::numeric_limits<Number>::lowest();
  Number max = std::numeric_limits<Number>::max();
};

/// Binds flags to variables, whose values are the defaults and which must outlive it. Names are
/// given without their dashes. `Number` is `int`, `std::uint64_t`, `float` or `double`.
class Flags {
 public:
  Flags(const std::string& program, const std::string& description);
  ~Flags();

  void add_text(const std::string& name, std::string& value, const std::string& help);
  void add_choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
                  const std::string& help);
  template <typename Number>
  void add_number(const std::string& name, Number& value, Bounds<Number> bounds, const std::string& help);
  /// Numbers with commas between them.
  template <typename Number>
  void add_list(const std::string& name, std::vector<Number>& values, Bounds<Number> bounds,
                const std::string& help);
  /// A flag that takes no value.
  void add_switch(const std::string& name, bool& value, const std::string& help);
  /// A flag of MXNet's for a feature that Sluice lacks. It takes only the values in `harmless`, of
  /// which the first is its default.
  void add_unsupported(const std::string& name, const std::vector<std::string>& harmless,
                       const std::string& feature);

  /// Throws `Error` on a mistake. Returns false after printing the help.
  [[nodiscard]] bool parse(int argc, const char* const* argv);

  /// Every flag's value, as in "Namespace(batch_size=128, network='resnet')".
  [[nodiscard]] std::string describe() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice::training
