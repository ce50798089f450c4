#include "io/text/jinja/builtins.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <iomanip>
#include <map>
#include <sstream>

#include "io/text/jinja/strings.h"

namespace sluice::detail::jinja {
namespace {

/// Returns the arguments in the order of `names`, with none for those that are left out.
std::vector<Value> unpack(const Call& call, std::initializer_list<std::string_view> names,
                          std::size_t least = 0) {
  if (call.arguments.size() < least) fail("{:?} has too few arguments", call.name);
  std::vector<Value> values(names.size());
  std::size_t position = 0;
  for (const auto& [keyword, value] : call.arguments) {
    const std::size_t at = keyword.empty() ? position++ : std::ranges::find(names, keyword) - names.begin();
    if (at >= names.size())
      fail("the argument {} of {:?} is not supported", keyword.empty() ? std::to_string(position) : keyword,
           call.name);
    values[at] = *value;
  }
  return values;
}

void append(std::string& text, std::string_view more) {
  check_bytes(text.size() + more.size());
  text += more;
}

Value split(std::string_view text, const Value& separator, const Value& most) {
  const bool by_space = separator.is_null();
  if (!by_space && as_string(separator).empty()) fail("an empty separator is not supported");
  Value parts = Value::array();
  for (std::int64_t left = most.is_null() ? -1 : as_integer(most);; --left) {
    if (by_space) text = strip(text, true, false);
    if (by_space && text.empty()) return parts;
    std::size_t end = by_space ? 0 : find(text, as_string(separator));
    while (by_space && end < text.size() && !is_space(first_character(text.substr(end))))
      end += first_character(text.substr(end)).size();
    if (left == 0) end = text.size();
    parts.push_back(text.substr(0, end));
    check_items(parts.size());
    if (end >= text.size()) return parts;
    text.remove_prefix(end + (by_space ? 0 : as_string(separator).size()));
  }
}

std::string join(const Value& items, std::string_view separator) {
  std::string text;
  const Value list = to_list(items);
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (i > 0) append(text, separator);
    append(text, to_text(list[i]));
  }
  return text;
}

std::string change_case(const std::string& name, std::string text) {
  bool starts_word = true;
  for (char& c : text) {
    if (static_cast<unsigned char>(c) >= 0x80) fail("{:?} is not supported beyond ASCII", name);
    const char lower = static_cast<char>(c | ' ');
    const bool is_letter = lower >= 'a' && lower <= 'z';
    if (is_letter)
      c = name == "upper" || (name != "lower" && starts_word) ? static_cast<char>(lower - ' ') : lower;
    starts_word = name == "title" && !is_letter;
  }
  return text;
}

/// Writes what Python's `json.dumps` does.
void write_json(std::string& text, const Value& value, const Value& indent, std::int64_t depth) {
  if (value.is_discarded() || value.is_binary()) fail("{} cannot be written as JSON", type_of(value));
  if (!value.is_structured() || value.empty())
    return append(text, value.dump(-1, ' ', false, Value::error_handler_t::replace));
  const auto start_line = [&](std::int64_t level) {
    if (!indent.is_null()) append(text, "\n" + as_string(operate("*", " ", operate("*", indent, level))));
  };
  text += value.is_array() ? '[' : '{';
  for (auto one = value.begin(); one != value.end(); ++one) {
    if (one != value.begin()) text += indent.is_null() ? ", " : ",";
    start_line(depth + 1);
    if (value.is_object()) {
      write_json(text, one.key(), indent, depth);
      text += ": ";
    }
    write_json(text, *one, indent, depth + 1);
  }
  start_line(depth);
  text += value.is_array() ? ']' : '}';
}

Value attribute(const Value& value, const Value& path) {
  if (!path.is_string()) return item(value, path);
  Value found = value;
  for (const Value& key : split(as_string(path), ".", nullptr)) found = item(found, key);
  return found;
}

/// Runs `select`, `reject`, `selectattr` or `rejectattr`.
Value select_items(const Call& call, const Value& value) {
  const bool by_attribute = call.name.ends_with("attr");
  if (by_attribute && call.arguments.empty()) fail("{:?} has too few arguments", call.name);
  if (value.is_string()) fail("{:?} of a string is not supported", call.name);
  const auto rest = call.arguments.begin() + (by_attribute ? 1 : 0);
  const bool has_test = rest != call.arguments.end();
  const Call test = has_test ? Call{as_string(*rest->second), {rest + 1, call.arguments.end()}} : Call{};
  Value kept = Value::array();
  if (!is_true(value)) return kept;
  for (const Value& one : to_list(value)) {
    const Value tested = by_attribute ? attribute(one, *call.arguments[0].second) : one;
    if ((has_test ? call_test(test, tested) : is_true(tested)) == call.name.starts_with("select"))
      kept.push_back(one);
  }
  return kept;
}

Value range(const Call& call) {
  std::vector<Value> bounds = unpack(call, {"", "", ""}, 1);
  if (call.arguments.size() == 1) bounds = {0, bounds[0], 1};
  const std::int64_t stop = as_integer(bounds[1]);
  const std::int64_t step = bounds[2].is_null() ? 1 : as_integer(bounds[2]);
  if (step == 0) fail("a range's step is zero");
  Value list = Value::array();
  for (std::int64_t i = as_integer(bounds[0]); step > 0 ? i < stop : i > stop;) {
    list.push_back(i);
    check_items(list.size());
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return list;
}

std::string format_now(const std::string& format) {
  for (std::size_t at = format.find('%'); at != std::string::npos; at = format.find('%', at + 2)) {
    if (format.substr(at + 1, 1).find_first_of("aAbBdDeFHIjmMpSTyY%") != 0)
      fail("the time format {:?} is not supported", format.substr(at, 2));
  }
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::put_time(&local, format.c_str());
  return text.str();
}

}  // namespace

Value call_function(const Call& call) {
  if (call.name == "range") return range(call);
  if (call.name == "strftime_now") return format_now(as_string(unpack(call, {"format"})[0]));
  if (call.name != "raise_exception") fail("the function {:?} is not supported", call.name);
  std::string message = to_text(unpack(call, {"message"}, 1)[0]);
  // An error is one line.
  std::ranges::replace_if(message, [](unsigned char c) { return c < ' '; }, ' ');
  throw Error(message);
}

Value call_method(const Call& call, const Value& value) {
  const std::string& name = call.name;
  if (value.is_string()) {
    const std::string& text = as_string(value);
    if (name == "strip" || name == "lstrip" || name == "rstrip") {
      const Value chosen = unpack(call, {"chars"})[0];
      return strip(text, name != "rstrip", name != "lstrip", chosen.is_null() ? nullptr : &as_string(chosen));
    }
    if (name == "startswith" || name == "endswith") {
      Value parts = unpack(call, {""})[0];
      if (!parts.is_array()) parts = Value::array({parts});
      return std::any_of(parts.begin(), parts.end(), [&](const Value& part) {
        return name == "endswith" ? text.ends_with(as_string(part)) : text.starts_with(as_string(part));
      });
    }
    if (name == "split") {
      const auto given = unpack(call, {"sep", "maxsplit"});
      return split(text, given[0], given[1]);
    }
    if (name == "replace") {
      const auto given = unpack(call, {"old", "new", "count"}, 2);
      return join(split(text, as_string(given[0]), given[2]), as_string(given[1]));
    }
    if (name == "join") return join(unpack(call, {""})[0], text);
    if (name == "upper" || name == "lower" || name == "capitalize" || name == "title") {
      unpack(call, {});
      return change_case(name, text);
    }
  } else if (value.is_object() && name == "get") {
    const auto given = unpack(call, {"", ""}, 1);
    const Value* found = find_item(value, given[0]);
    return found != nullptr ? *found : given[1];
  } else if (value.is_object() && (name == "items" || name == "keys" || name == "values")) {
    unpack(call, {});
    Value list = Value::array();
    for (const auto& [key, one] : value.items())
      list.push_back(name == "items" ? Value::array({key, one}) : name == "keys" ? Value(key) : one);
    return list;
  }
  fail("the method {:?} of {} is not supported", name, type_of(value));
}

Value call_filter(const Call& call, const Value& value) {
  const std::string& name = call.name;
  if (name == "trim") return call_method({"strip", call.arguments}, to_text(value));
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "replace")
    return call_method(call, to_text(value));
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr")
    return select_items(call, value);
  if (name == "items") return value.is_discarded() ? Value::array() : call_method(call, value);
  if (name == "join") return join(value, call.arguments.empty() ? "" : to_text(unpack(call, {"d"})[0]));
  if (name == "default" || name == "d") {
    const auto given = unpack(call, {"default_value", "boolean"});
    if (!value.is_discarded() && (!is_true(given[1]) || is_true(value))) return value;
    return call.arguments.empty() ? Value("") : given[0];
  }
  if (name == "map") {
    if (call.arguments.size() != 1 || call.arguments[0].first != "attribute")
      fail("\"map\" is not supported except by attribute");
    Value list = to_list(value);
    for (Value& one : list) one = attribute(one, *call.arguments[0].second);
    return list;
  }
  if (name == "tojson") {
    const auto given = unpack(call, {"ensure_ascii", "indent"});
    if (is_true(given[0])) fail("\"ensure_ascii\" is not supported");
    std::string text;
    write_json(text, value, given[1], 0);
    return text;
  }
  constexpr std::array kPlain = {"length", "count", "string", "list", "first", "last", "reverse"};
  if (std::ranges::count(kPlain, name) == 0) fail("the filter {:?} is not supported", name);
  unpack(call, {});
  if (name == "string") return to_text(value);
  if (name == "list") return to_list(value);
  if (name == "first" || name == "last")
    return item(value.is_string() ? value : to_list(value), name == "first" ? 0 : -1);
  if (name == "reverse") return slice(value.is_string() ? value : to_list(value), nullptr, nullptr, -1);
  if (value.is_string()) return count_characters(as_string(value));
  return value.is_structured() ? value.size() : to_list(value).size();
}

bool call_test(const Call& call, const Value& value) {
  static const std::map<std::string_view, std::string_view> kOperators = {
      {"equalto", "=="}, {"eq", "=="}, {"==", "=="}, {"ne", "!="}, {"!=", "!="},
      {"lt", "<"},       {"le", "<="}, {"gt", ">"},  {"ge", ">="}, {"in", "in"}};
  const std::string& name = call.name;
  if (kOperators.contains(name))
    return is_true(operate(kOperators.at(name), value, unpack(call, {""}, 1)[0]));
  unpack(call, {});
  if (name == "defined" || name == "undefined") return value.is_discarded() == (name == "undefined");
  if (name == "true" || name == "false") return value.is_boolean() && is_true(value) == (name == "true");
  if (name == "odd" || name == "even") return (as_integer(value) % 2 == 0) == (name == "even");
  if (name == "iterable" || name == "sequence")
    return value.is_structured() || value.is_string() || value.is_discarded();
  if (name == "none") return value.is_null();
  if (name == "string") return value.is_string();
  if (name == "mapping") return value.is_object();
  if (name == "boolean") return value.is_boolean();
  if (name == "integer") return value.is_number();
  if (name == "number") return value.is_number() || value.is_boolean();
  fail("the test {:?} is not supported", name);
}

}  // namespace sluice::detail::jinja
