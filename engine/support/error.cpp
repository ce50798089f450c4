#include <fmt/format.h>
#include <sluice/error.h>

namespace sluice {

Error::Error(const std::string& message) : std::runtime_error(message) {}

Error::Error(const std::string& message, Where where)
    : std::runtime_error(fmt::format("{} (at {}:{})", message, where.file_name(), where.line())) {}

}  // namespace sluice
