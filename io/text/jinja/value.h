// These functions give JSON values the meaning that Python's have in Jinja.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json.hpp>

#include "io/text/jinja/limits.h"

namespace sluice::detail::jinja {

/// A discarded value stands for Jinja's undefined, and a binary one for the namespace that its subtype
/// numbers.
using Value = nlohmann::ordered_json;
/// Values never change, so variables and items share them.
using Shared = std::shared_ptr<const Value>;

inline Value undefined() { return Value::value_t::discarded; }
const char* type_of(const Value& value);
bool is_true(const Value& value);
/// These two throw if the value has another type.
const std::string& as_string(const Value& value);
std::int64_t as_integer(const Value& value);
/// Returns what printing the value gives.
std::string to_text(const Value& value);
/// Returns the list of what a loop over the value visits.
Value to_list(const Value& value);
/// Returns about how many bytes the value takes. Throws if it exceeds a limit.
std::size_t weigh(const Value& value, int depth = 0);
void set_key(Value& dict, const std::string& key, Value value);

/// Returns null if a list or a dict has no such item.
const Value* find_item(const Value& value, const Value& key);
Value item(const Value& value, const Value& key);
Value slice(const Value& value, const Value& start, const Value& stop, const Value& step);
Value operate(std::string_view symbol, const Value& a, const Value& b);

}  // namespace sluice::detail::jinja
