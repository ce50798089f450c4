#pragma once

#include "io/text/jinja/parser.h"
#include "io/text/jinja/value.h"

namespace sluice::detail::jinja {

/// `variables` is a dict. An error starts with the template's line.
std::string render(const Node& program, Value variables);

}  // namespace sluice::detail::jinja
