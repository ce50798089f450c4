// Each of these functions throws if it does not know the name, or is given an argument that it would not use.
#pragma once

#include "io/text/jinja/value.h"

namespace sluice::detail::jinja {

struct Call {
  std::string name;
  /// Each argument has a keyword, which is empty if it goes by position.
  std::vector<std::pair<std::string, Shared>> arguments;
};

Value call_function(const Call& call);
Value call_method(const Call& call, const Value& value);
Value call_filter(const Call& call, const Value& value);
bool call_test(const Call& call, const Value& value);

}  // namespace sluice::detail::jinja
