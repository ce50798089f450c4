#include <fmt/format.h>
#include <sluice/io/dataset.h>

namespace sluice::io {

std::string Dataset::describe(std::size_t index) const { return fmt::format("sample {}", index); }

}  // namespace sluice::io
