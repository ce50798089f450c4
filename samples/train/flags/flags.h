// Parses command lines as Python's argparse does: `--flag value`, `--flag=value`, or any unique prefix of a
// flag. If a flag is given twice, the later value wins. `--config FILE` reads flags from the keys of a TOML
// file, and the command line overrides that file.
#pragma once

#include <sluice/train/history.h>

#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sluice::training {

/// Both bounds are inclusive.
template <typename Number>
struct Bounds {
  Number min = std::numeric_limits<Number>::lowest();
  Number max = std::numeric_limits<Number>::max();
};

/// Binds flags to variables, which must outlive this object and whose initial values are the defaults. Names
/// are given without their dashes. `Number` is `int`, `std::uint64_t`, `float` or `double`.
class Flags {
 public:
  Flags(const std::string& program, const std::string& description);
  ~Flags();

  /// Starts a section of the help text.
  void heading(const std::string& title);

  void add_text(const std::string& name, std::string& value, const std::string& help);
  /// Adds a flag for comma-separated text, which a config file may give as an array.
  void add_text_list(const std::string& name, std::string& value, const std::string& help);
  /// Adds a flag that may be given several times, and keeps every value.
  void add_repeated(const std::string& name, std::vector<std::string>& values, const std::string& help);
  /// Collects the positional arguments, appending them to `values`.
  void add_operands(const std::string& name, std::vector<std::string>& values, const std::string& help);
  void add_choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
                  const std::string& help);
  template <typename Number>
  void add_number(const std::string& name, Number& value, Bounds<Number> bounds, const std::string& help);
  /// Adds an optional integer, which an empty value leaves unset.
  void add_optional(const std::string& name, std::optional<int>& value, Bounds<int> bounds,
                    const std::string& help);
  /// Adds a flag for comma-separated numbers.
  template <typename Number>
  void add_list(const std::string& name, std::vector<Number>& values, Bounds<Number> bounds,
                const std::string& help);
  /// Adds a flag that takes 0 or 1, as MXNet's do, or false or true.
  void add_toggle(const std::string& name, bool& value, const std::string& help);
  /// Adds a flag that takes no value.
  void add_switch(const std::string& name, bool& value, const std::string& help);

  /// Throws `Error` on a mistake. Returns false after printing the help. `adapt_defaults` is called once the
  /// flags are read, and before the help, which shows the defaults that it changes.
  [[nodiscard]] bool parse(int argc, const char* const* argv,
                           const std::function<void()>& adapt_defaults = {});

  /// Returns the command as it was typed, without its folder, such as "sluice predict". Messages start with
  /// it.
  [[nodiscard]] const std::string& program() const;
  /// Returns whether the command line or a config file set the flag.
  [[nodiscard]] bool given(const std::string& name) const;
  /// Sets each of these flags that the user did not give. Call it after the flags are parsed.
  void change_defaults(const std::map<std::string, std::string>& values);

  /// Formats every flag's value, as in "Namespace(batch_size=128, network='resnet')".
  [[nodiscard]] std::string describe() const;
  /// Returns the files that `--config` named.
  [[nodiscard]] const std::vector<std::string>& config_files() const;
  /// Returns every flag, sorted by name, with its value as a command line would give it.
  [[nodiscard]] std::vector<Setting> settings() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice::training
