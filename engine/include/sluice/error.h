#pragma once

#include <source_location>
#include <stdexcept>
#include <string>

namespace sluice {

/// Holds a source location in the user's program. Functions take it as a defaulted last argument, so that an
/// error can name the line that caused it, even when the error surfaces later.
using Where = std::source_location;

/// Sluice throws only this type, apart from `std::bad_alloc` and whatever a function of yours throws on the
/// calling thread. `what()` is a single line.
class Error : public std::runtime_error {
 public:
  /// Makes an error with this message.
  explicit Error(const std::string& message);
  /// Ends the message with the file and line.
  Error(const std::string& message, Where where);
};

}  // namespace sluice
