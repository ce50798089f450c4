#include "training/flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/error.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>

namespace sluice::training {
namespace {

template <typename Number>
std::optional<Number> to_number(std::string_view text, Bounds<Number> bounds = {}) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  const bool valid = error == std::errc() && end == text.end() && value >= bounds.min && value <= bounds.max;
  return valid ? std::optional(value) : std::nullopt;
}

/// "whole number from 0 to 180", or with `plural` "whole numbers from 0 to 180".
template <typename Number>
std::string describe_numbers(Bounds<Number> bounds, bool plural) {
  const Bounds<Number> all;
  std::string text = fmt::format("{}number{}", std::is_integral_v<Number> ? "whole " : "", plural ? "s" : "");
  if (bounds.max != all.max) return fmt::format("{} from {} to {}", text, bounds.min, bounds.max);
  if (bounds.min != all.min) return fmt::format("{} of {} or more", text, bounds.min);
  return text;
}

std::string python_string(const std::string& text) { return text.empty() ? "None" : "'" + text + "'"; }

}  // namespace

struct Flags::State {
  State(const std::string& program, const std::string& description) : app(description, program) {}

  /// `read` takes a value and says whether it is valid; `wanted` ends the sentence "--name takes".
  CLI::Option* add(const std::string& name, const std::string& help, const std::string& wanted,
                   const std::function<bool(const std::string&)>& read, std::function<std::string()> show) {
    shown[name] = std::move(show);
    const auto take = [=](const CLI::results_t& values) {
      if (!read(values.back()))
        throw Error(fmt::format("--{} takes {}, not '{}'", name, wanted, values.back()));
      return true;
    };
    return app.add_option("--" + name, take, help)->take_last();
  }

  /// The one flag that `word` is, or is the start of.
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

  CLI::App app;
  std::map<std::string, std::function<std::string()>> shown;
};

Flags::Flags(const std::string& program, const std::string& description)
    : state_(std::make_unique<State>(program, description)) {}

Flags::~Flags() = default;

void Flags::add_text(const std::string& name, std::string& value, const std::string& help) {
  const auto read = [&value](const std::string& text) {
    value = text;
    return true;
  };
  state_->add(name, help, "text", read, [&value] { return python_string(value); })
      ->type_name("TEXT")
      ->default_str(value);
}

void Flags::add_choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
                       const std::string& help) {
  const auto read = [&value, choices](const std::string& text) {
    value = text;
    return std::ranges::count(choices, text) > 0;
  };
  const std::string wanted = fmt::format("{}", fmt::join(choices, " or "));
  state_->add(name, help, wanted, read, [&value] { return python_string(value); })
      ->type_name(fmt::format("{}", fmt::join(choices, "|")))
      ->default_str(value);
}

template <typename Number>
void Flags::add_number(const std::string& name, Number& value, Bounds<Number> bounds,
                       const std::string& help) {
  const auto read = [&value, bounds](const std::string& text) {
    const std::optional<Number> number = to_number(text, bounds);
    value = number.value_or(value);
    return number.has_value();
  };
  const auto show = [&value] { return fmt::to_string(value); };
  state_->add(name, help, "a " + describe_numbers(bounds, false), read, show)
      ->type_name(std::is_integral_v<Number> ? "N" : "X")
      ->default_str(show());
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
  const auto joined = [&values] { return fmt::format("{}", fmt::join(values, ",")); };
  const std::string wanted = describe_numbers(bounds, true) + " with commas between them";
  state_->add(name, help, wanted, read, [joined] { return python_string(joined()); })
      ->type_name("LIST")
      ->default_str(joined());
}

template void Flags::add_number(const std::string&, int&, Bounds<int>, const std::string&);
template void Flags::add_number(const std::string&, std::uint64_t&, Bounds<std::uint64_t>,
                                const std::string&);
template void Flags::add_number(const std::string&, double&, Bounds<double>, const std::string&);
template void Flags::add_list(const std::string&, std::vector<int>&, Bounds<int>, const std::string&);
template void Flags::add_list(const std::string&, std::vector<float>&, Bounds<float>, const std::string&);

void Flags::add_switch(const std::string& name, bool& value, const std::string& help) {
  state_->shown[name] = [&value] { return value ? "True" : "False"; };
  state_->app.add_flag("--" + name, value, help)->take_last();
}

void Flags::add_unsupported(const std::string& name, const std::vector<std::string>& harmless,
                            const std::string& feature) {
  const auto value = std::make_shared<std::string>(harmless.front());
  const auto read = [=](const std::string& text) {
    const auto same = [&](const std::string& other) {
      return text == other ||
             (to_number<double>(text) && to_number<double>(text) == to_number<double>(other));
    };
    if (std::ranges::none_of(harmless, same)) {
      throw Error(fmt::format("--{} {}: Sluice does not support {}", name, text, feature));
    }
    *value = text;
    return true;
  };
  const auto show = [value] { return to_number<double>(*value) ? *value : python_string(*value); };
  state_->add(name, "No " + feature, "", read, show)
      ->type_name(fmt::format("{}", fmt::join(harmless, "|")))
      ->group("Accepted for MXNet's sake, at these values only");
}

bool Flags::parse(int argc, const char* const* argv) {
  std::vector<std::string> words;
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    if (!word.starts_with("--") || word == "--") {
      words.push_back(word);
      continue;
    }
    const std::size_t equals = word.find('=');
    words.push_back(state_->complete(word.substr(0, equals)));
    if (equals != std::string::npos) words.push_back(word.substr(equals + 1));
  }
  try {
    state_->app.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes them last first
  } catch (const CLI::Success& help) {
    state_->app.exit(help);
    return false;
  } catch (const CLI::ExtrasError&) {
    throw Error(fmt::format("unexpected '{}'; see --help", fmt::join(state_->app.remaining(), " ")));
  } catch (const CLI::ArgumentMismatch&) {
    throw Error(words.back() + " needs a value");  // any other flag has taken the word after it
  } catch (const CLI::ParseError& error) {
    throw Error(error.what());
  }
  return true;
}

std::string Flags::describe() const {
  std::vector<std::string> settings;
  for (const auto& [name, show] : state_->shown) {
    std::string identifier = name;
    std::ranges::replace(identifier, '-', '_');
    settings.push_back(identifier + "=" + show());
  }
  return fmt::format("Namespace({})", fmt::join(settings, ", "));
}

}  // namespace sluice::training
