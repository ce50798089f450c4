#include "train/flags/flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/error.h>
#include <sluice/version.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "train/flags/config.h"
#include "train/flags/words.h"

namespace sluice::training {
namespace {

template <typename Number>
std::optional<Number> to_number(std::string text, Bounds<Number> bounds = {}) {
  text.erase(0, text.find_first_not_of(" +"));
  std::erase(text, '_');  // TOML and Python allow 50_000
  const std::optional<Number> value = number_from<Number>(text);
  return value.has_value() && *value >= bounds.min && *value <= bounds.max ? value : std::nullopt;
}

/// Returns text such as "whole number from 0 to 180", or with `plural` "whole numbers from 0 to 180".
template <typename Number>
std::string describe_numbers(Bounds<Number> bounds, bool plural) {
  const Bounds<Number> all;
  std::string text = fmt::format("{}number{}", std::is_integral_v<Number> ? "whole " : "", plural ? "s" : "");
  if (bounds.max != all.max) return fmt::format("{} from {} to {}", text, bounds.min, bounds.max);
  if (bounds.min != all.min) return fmt::format("{} of {} or more", text, bounds.min);
  return text;
}

bool read_truth(const std::string& text, bool& value) {
  value = text == "1" || text == "true";
  return value || text == "0" || text == "false";
}

struct Flag {
  enum class Kind : std::uint8_t { number, text, list, present };

  Kind kind = Kind::text;
  /// Completes the sentence "--name takes ..." in error messages.
  std::string wanted{};
  /// Parses and stores a value, and returns whether it is valid.
  std::function<bool(const std::string&)> read{};
  std::function<std::string()> show{};
  std::string initial{};
  bool in_file = false;

  /// `source` names the flag or the key.
  void set(const std::string& source, const std::string& value) const {
    if (!read(value)) throw Error(fmt::format("{} takes {}, not '{}'", source, wanted, value));
  }

  [[nodiscard]] std::string in_python() const {
    std::string value = show();
    if (kind == Kind::present) return value == "true" ? "True" : "False";
    if (value.empty()) return "None";
    return kind == Kind::number ? value : "'" + value + "'";
  }
};

Flag text_flag(Flag::Kind kind, std::string& value) {
  const auto read = [&value](const std::string& text) {
    value = text;
    return true;
  };
  return {.kind = kind, .read = read, .show = [&value] { return value; }};
}

}  // namespace

struct Flags::State {
  State(const std::string& program, const std::string& description) : app(description, program) {
    app.set_version_flag("--version", "Sluice " SLUICE_VERSION);
    app.add_option("--config", "A TOML file whose keys are these flags' names; the command line wins")
        ->type_name("FILE")
        ->take_last();
  }

  const Flag& keep(const std::string& name, Flag flag) {
    flag.initial = flag.show();
    return flags[name] = std::move(flag);
  }

  void add(const std::string& name, const std::string& type, const std::string& help, Flag made) {
    const Flag& flag = keep(name, std::move(made));
    const auto take = [&flag, name](const CLI::results_t& values) {
      flag.set("--" + name, values.back());
      return true;
    };
    app.add_option("--" + name, take, help)->take_last()->type_name(type)->default_str(flag.initial);
  }

  void apply_config(const std::string& path) {
    config_files.push_back(path);
    const auto is_key = [&](const std::string& word) { return flags.contains(word); };
    for (const auto& [place, key, values, is_truth] : read_config(path, is_key)) {
      const auto found = flags.find(key);
      if (found == flags.end()) throw Error(fmt::format("{}: there is no key '{}'; see --help", place, key));
      if (values.size() > 1 && found->second.kind != Flag::Kind::list) {
        throw Error(
            fmt::format("{}: {} takes one value, not '{}'", place, key, fmt::join(values, "' and '")));
      }
      if (is_truth && found->second.kind == Flag::Kind::text) {
        throw Error(fmt::format("{}: {} takes text in quotes, not {}", place, key, values[0]));
      }
      found->second.set(fmt::format("{}: {}", place, key), fmt::format("{}", fmt::join(values, ",")));
      found->second.in_file = true;
    }
  }

  /// Returns the flag that `word` names, in full or by a unique prefix. Throws if there is none.
  [[nodiscard]] std::string complete(const std::string& word) const {
    std::vector<std::string> matches;
    for (const CLI::Option* option : app.get_options()) {
      std::string name = option->get_name();
      if (name == word) return name;
      if (name.starts_with(word)) matches.push_back(std::move(name));
    }
    if (matches.empty()) throw Error(fmt::format("there is no flag {}; see --help", word));
    if (matches.size() > 1) throw Error(fmt::format("{} could mean {}", word, fmt::join(matches, " or ")));
    return matches.front();
  }

  /// Parses the flags without --help, since CLI11 stops at --help whatever else it has read by then.
  void read_all_but_help(std::vector<std::string> words) {
    std::erase_if(words, [](const std::string& word) { return word == "--help" || word == "-h"; });
    try {
      app.parse(std::vector(words.rbegin(), words.rend()));
    } catch (const std::exception&) {
      return;  // the help is wanted most when the flags are wrong
    }
  }

  CLI::App app;
  std::map<std::string, Flag> flags;
  std::vector<std::string> config_files;
};

Flags::Flags(const std::string& program, const std::string& description)
    : state_(std::make_unique<State>(program, description)) {}

Flags::~Flags() = default;

void Flags::heading(const std::string& title) { state_->app.option_defaults()->group(title); }

void Flags::add_text(const std::string& name, std::string& value, const std::string& help) {
  state_->add(name, "TEXT", help, text_flag(Flag::Kind::text, value));
}

void Flags::add_text_list(const std::string& name, std::string& value, const std::string& help) {
  state_->add(name, "LIST", help, text_flag(Flag::Kind::list, value));
}

void Flags::add_repeated(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  const auto take = [&values](const CLI::results_t& given) {
    values = given;
    return true;
  };
  state_->keep(name, {.read = [take](const std::string& text) { return take({text}); },
                      .show = [&values] { return fmt::to_string(fmt::join(values, " ")); }});
  state_->app.add_option("--" + name, take, help + "; may be repeated")->take_all()->type_name("TEXT");
}

void Flags::add_operands(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  const auto take = [&values](const CLI::results_t& given) {
    values.insert(values.end(), given.begin(), given.end());
    return true;
  };
  state_->app.add_option(name, take, help)->expected(0, -1)->allow_extra_args()->take_all();
}

void Flags::add_choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
                       const std::string& help) {
  const auto read = [&value, choices](const std::string& text) {
    value = text;
    return std::ranges::count(choices, text) > 0;
  };
  const std::string wanted = fmt::format("{}", fmt::join(choices, " or "));
  state_->add(name, "NAME", fmt::format("{}: {}", help, fmt::join(choices, ", ")),
              {.wanted = wanted, .read = read, .show = [&value] { return value; }});
}

template <typename Number>
void Flags::add_number(const std::string& name, Number& value, Bounds<Number> bounds,
                       const std::string& help) {
  const auto read = [&value, bounds](const std::string& text) {
    const std::optional<Number> number = to_number(text, bounds);
    value = number.value_or(value);
    return number.has_value();
  };
  state_->add(name, std::is_integral_v<Number> ? "N" : "X", help,
              {.kind = Flag::Kind::number,
               .wanted = "a " + describe_numbers(bounds, false),
               .read = read,
               .show = [&value] { return fmt::to_string(value); }});
}

template <typename Number>
void Flags::add_list(const std::string& name, std::vector<Number>& values, Bounds<Number> bounds,
                     const std::string& help) {
  const auto read = [&values, bounds](const std::string& text) {
    values.clear();
    std::istringstream items(text);
    for (std::string item; std::getline(items, item, ',');) {
      const std::optional<Number> number = to_number(item, bounds);
      if (!number) return false;
      values.push_back(*number);
    }
    return true;
  };
  state_->add(name, "LIST", help,
              {.kind = Flag::Kind::list,
               .wanted = describe_numbers(bounds, true) + " with commas between them",
               .read = read,
               .show = [&values] { return fmt::format("{}", fmt::join(values, ",")); }});
}

template void Flags::add_number(const std::string&, int&, Bounds<int>, const std::string&);
template void Flags::add_number(const std::string&, std::uint64_t&, Bounds<std::uint64_t>,
                                const std::string&);
template void Flags::add_number(const std::string&, double&, Bounds<double>, const std::string&);
template void Flags::add_list(const std::string&, std::vector<int>&, Bounds<int>, const std::string&);
template void Flags::add_list(const std::string&, std::vector<float>&, Bounds<float>, const std::string&);

void Flags::add_toggle(const std::string& name, bool& value, const std::string& help) {
  state_->add(name, "0|1", help,
              {.kind = Flag::Kind::number,
               .wanted = "0 or 1",
               .read = [&value](const std::string& text) { return read_truth(text, value); },
               .show = [&value] { return value ? "1" : "0"; }});
}

void Flags::add_switch(const std::string& name, bool& value, const std::string& help) {
  state_->keep(name, {.kind = Flag::Kind::present,
                      .wanted = "true or false",
                      .read = [&value](const std::string& text) { return read_truth(text, value); },
                      .show = [&value] { return fmt::to_string(value); }});
  state_->app.add_flag("--" + name, value, help)->take_last();
}

void Flags::add_optional(const std::string& name, std::optional<int>& value, Bounds<int> bounds,
                         const std::string& help) {
  const auto read = [&value, bounds](const std::string& text) {
    value = to_number(text, bounds);
    return value.has_value() || text.empty();
  };
  state_->add(name, "N", help,
              {.kind = Flag::Kind::number,
               .wanted = "a " + describe_numbers(bounds, false),
               .read = read,
               .show = [&value] { return value.has_value() ? std::to_string(*value) : ""; }});
}

bool Flags::parse(int argc, const char* const* argv, const std::function<void()>& adapt_defaults) {
  if (const std::string typed = argv[0]; !typed.empty()) state_->app.name(typed.substr(typed.rfind('/') + 1));
  std::vector<std::string> words;
  bool only_operands = false;
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    only_operands = only_operands || word == "--";
    if (only_operands || !word.starts_with("--")) {
      words.push_back(word);
      continue;
    }
    const std::size_t equals = word.find('=');
    words.push_back(state_->complete(word.substr(0, equals)));
    if (equals != std::string::npos) words.push_back(word.substr(equals + 1));
  }
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (words[i - 1] == "--config") state_->apply_config(words[i]);
  }
  try {
    state_->app.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes them in reverse order
  } catch (const CLI::CallForHelp& help) {
    state_->read_all_but_help(words);
    if (adapt_defaults) adapt_defaults();
    state_->app.exit(help);
    return false;
  } catch (const CLI::Success& version) {
    state_->app.exit(version);
    return false;
  } catch (const CLI::ExtrasError&) {
    throw Error(fmt::format("unexpected '{}'; see --help", fmt::join(state_->app.remaining(), " ")));
  } catch (const CLI::ArgumentMismatch&) {
    throw Error(words.back() + " needs a value");  // any other flag has taken the word after it
  } catch (const CLI::ParseError& error) {
    throw Error(error.what());
  }
  if (adapt_defaults) adapt_defaults();
  return true;
}

const std::string& Flags::program() const { return state_->app.get_name(); }

bool Flags::given(const std::string& name) const {
  return state_->flags.at(name).in_file || state_->app.count("--" + name) > 0;
}

void Flags::change_defaults(const std::map<std::string, std::string>& values) {
  for (const auto& [name, value] : values) {
    if (!given(name)) state_->flags.at(name).set("--" + name, value);
    state_->app.get_option("--" + name)->default_str(value);
  }
}

const std::vector<std::string>& Flags::config_files() const { return state_->config_files; }

std::string Flags::describe() const {
  std::vector<std::string> settings;
  for (const auto& [name, flag] : state_->flags) {
    std::string identifier = name;
    std::ranges::replace(identifier, '-', '_');
    settings.push_back(identifier + "=" + flag.in_python());
  }
  return fmt::format("Namespace({})", fmt::join(settings, ", "));
}

std::vector<Setting> Flags::settings() const {
  std::vector<Setting> all;
  for (const auto& [name, flag] : state_->flags) {
    all.push_back({.name = name, .value = flag.show(), .changed = flag.show() != flag.initial});
  }
  return all;
}

}  // namespace sluice::training
