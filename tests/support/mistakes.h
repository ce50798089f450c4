#pragma once

#include <catch2/catch_test_macros.hpp>
#include <initializer_list>

#include "tests/support/arrays.h"

namespace sluice::testing {

/// Checks that `call` throws an error with all of `parts`, put down to the line of this check.
inline void check_throws(const std::function<void()>& call, std::initializer_list<const char*> parts,
                         Where where = Where::current()) {
  const std::string message = error_of(call);
  CAPTURE(message, where.line());
  CHECK(message.ends_with(here(0, where)));
  for (const char* part : parts) {
    CAPTURE(part);
    CHECK(message.find(part) != std::string::npos);
  }
}

}  // namespace sluice::testing
