#include "io/text/jinja/value.h"

#include <algorithm>
#include <limits>

#include "io/text/jinja/strings.h"

namespace sluice::detail::jinja {
namespace {

bool is_integer(const Value& value) { return value.is_number() || value.is_boolean(); }

bool are_equal(const Value& a, const Value& b) {
  if (is_integer(a) && is_integer(b)) return as_integer(a) == as_integer(b);
  if (a.type() != b.type() || a.size() != b.size()) return false;
  if (a.is_array()) return std::equal(a.begin(), a.end(), b.begin(), are_equal);
  if (!a.is_object()) return a.is_discarded() || a == b;
  return std::ranges::all_of(a.get_ref<const Value::object_t&>(), [&](const auto& entry) {
    return b.contains(entry.first) && are_equal(entry.second, b[entry.first]);
  });
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is_string()) return find(as_string(whole), as_string(part)) != std::string::npos;
  if (whole.is_object()) return find_item(whole, part) != nullptr;
  const Value list = to_list(whole);
  return std::any_of(list.begin(), list.end(), [&](const Value& one) { return are_equal(one, part); });
}

std::int64_t calculate(std::string_view symbol, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (symbol == "*") {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (symbol == "//" || symbol == "%") {
    if (b == 0) fail("a number is divided by zero");
    const bool rounds_down = a % b != 0 && (a < 0) != (b < 0);
    result = symbol == "//" ? (a / b) - (rounds_down ? 1 : 0) : (a % b) + (rounds_down ? b : 0);
  } else {
    fail("the operator {:?} is not supported", symbol);
  }
  // Without the least integer, no division or negation can overflow.
  if (overflows || result == std::numeric_limits<std::int64_t>::min()) fail("a number does not fit 64 bits");
  return result;
}

}  // namespace

const char* type_of(const Value& value) {
  if (value.is_discarded()) return "an undefined value";
  if (value.is_null()) return "none";
  if (value.is_structured()) return value.is_array() ? "a list" : "a dict";
  if (is_integer(value)) return value.is_number() ? "a number" : "a boolean";
  return value.is_string() ? "a string" : "a namespace";
}

bool is_true(const Value& value) {
  if (value.is_string()) return !as_string(value).empty();
  return is_integer(value) ? as_integer(value) != 0 : !value.is_discarded() && !value.empty();
}

const std::string& as_string(const Value& value) {
  if (!value.is_string()) fail("expected a string, but found {}", type_of(value));
  return value.get_ref<const std::string&>();
}

std::int64_t as_integer(const Value& value) {
  if (!is_integer(value)) fail("expected a number, but found {}", type_of(value));
  return value.is_boolean() ? static_cast<std::int64_t>(value.get<bool>()) : value.get<std::int64_t>();
}

std::string to_text(const Value& value) {
  if (value.is_string()) return as_string(value);
  if (value.is_discarded()) return "";
  if (value.is_null()) return "None";
  if (value.is_boolean()) return is_true(value) ? "True" : "False";
  if (!value.is_number()) fail("printing {} is not supported", type_of(value));
  return std::to_string(as_integer(value));
}

Value to_list(const Value& value) {
  if (value.is_array()) return value;
  Value list = Value::array();
  if (value.is_object()) {
    for (const auto& entry : value.items()) list.push_back(entry.key());
  } else if (value.is_string()) {
    for (std::string_view rest = as_string(value); !rest.empty();
         rest.remove_prefix(first_character(rest).size())) {
      list.push_back(first_character(rest));
      check_items(list.size());
    }
  } else if (!value.is_discarded()) {
    fail("{} has no items", type_of(value));
  }
  return list;
}

std::size_t weigh(const Value& value, int depth) {
  if (depth > kMostDepth) fail("a value's nesting is deeper than {}", kMostDepth);
  std::size_t bytes = 32 + (value.is_string() ? as_string(value).size() : 0);
  if (value.is_structured()) {
    for (auto one = value.begin(); one != value.end(); ++one)
      bytes += weigh(*one, depth + 1) + (value.is_object() ? one.key().size() : 0);
  }
  check_bytes(bytes);
  return bytes;
}

void set_key(Value& dict, const std::string& key, Value value) {
  dict[key] = std::move(value);
  if (dict.size() > kMostKeys) fail("a dict has more than {} keys", kMostKeys);
}

const Value* find_item(const Value& value, const Value& key) {
  if (value.is_object() && key.is_string())
    return value.contains(as_string(key)) ? &value[as_string(key)] : nullptr;
  if (!value.is_array() || !is_integer(key)) return nullptr;
  const auto size = static_cast<std::int64_t>(value.size());
  const std::int64_t index = as_integer(key) + (as_integer(key) < 0 ? size : 0);
  return index >= 0 && index < size ? &value[index] : nullptr;
}

Value item(const Value& value, const Value& key) {
  if (value.is_discarded()) fail("an undefined value has no item {:?}", to_text(key));
  if (value.is_string() && is_integer(key)) {
    std::string_view rest = as_string(value);
    std::int64_t index = as_integer(key);
    if (index < 0) index += static_cast<std::int64_t>(count_characters(rest));
    for (; index > 0 && !rest.empty(); --index) rest.remove_prefix(first_character(rest).size());
    return index < 0 || rest.empty() ? undefined() : Value(first_character(rest));
  }
  const Value* found = find_item(value, key);
  return found != nullptr ? *found : undefined();
}

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (value.is_string()) {
    std::string text;
    for (const Value& character : slice(to_list(value), start, stop, step)) text += as_string(character);
    return text;
  }
  if (!value.is_array()) fail("{} cannot be sliced", type_of(value));
  const auto size = static_cast<std::int64_t>(value.size());
  const std::int64_t stride = step.is_null() ? 1 : std::clamp(as_integer(step), -size - 1, size + 1);
  if (stride == 0) fail("a slice's step is zero");
  const std::int64_t low = stride > 0 ? 0 : -1;
  const auto place = [&](const Value& bound, bool is_low) {
    if (bound.is_null()) return is_low ? low : low + size;
    return std::clamp(as_integer(bound) + (as_integer(bound) < 0 ? size : 0), low, low + size);
  };
  Value list = Value::array();
  const std::int64_t end = place(stop, stride < 0);
  for (std::int64_t i = place(start, stride > 0); stride > 0 ? i < end : i > end; i += stride)
    list.push_back(value[i]);
  return list;
}

Value operate(std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == "==" || symbol == "!=") return are_equal(a, b) == (symbol == "==");
  if (symbol == "in") return contains(b, a);
  if (symbol == "~") return to_text(a) + to_text(b);
  const bool are_strings = a.is_string() && b.is_string();
  const bool are_integers = is_integer(a) && is_integer(b);
  if ((symbol[0] == '<' || symbol[0] == '>') && (are_strings || are_integers)) {
    const auto order = are_strings ? as_string(a) <=> as_string(b) : as_integer(a) <=> as_integer(b);
    return std::is_eq(order) ? symbol.size() == 2 : std::is_lt(order) == (symbol[0] == '<');
  }
  if (are_integers) return calculate(symbol, as_integer(a), as_integer(b));
  if (symbol == "+" && are_strings) return as_string(a) + as_string(b);
  if (symbol == "+" && a.is_array() && b.is_array()) {
    Value list = a;
    list.insert(list.end(), b.begin(), b.end());
    return list;
  }
  if (symbol == "*" && a.is_string() && is_integer(b)) {
    const std::size_t size = as_string(a).size() * std::clamp<std::int64_t>(as_integer(b), 0, kMostBytes + 1);
    check_bytes(size);
    std::string text;
    while (text.size() < size) text += as_string(a);
    return text;
  }
  fail("the operator {:?} is not supported for {} and {}", symbol, type_of(a), type_of(b));
}

}  // namespace sluice::detail::jinja
