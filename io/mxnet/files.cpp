#include "io/mxnet/files.h"

#include <fmt/format.h>
#include <sluice/io/mxnet.h>

#include <algorithm>

#include "io/file.h"

namespace sluice::detail::mxnet {
namespace {

/// Returns what the names of a symbol's weights start with: "net-" for net-symbol.json.
std::optional<std::string> weights_prefix_of(const std::filesystem::path& symbol) {
  constexpr std::string_view kSymbol = "symbol.json";
  const std::string name = symbol.filename().string();
  if (!name.ends_with(kSymbol)) return std::nullopt;
  return name.substr(0, name.size() - kSymbol.size());
}

}  // namespace

bool looks_like_symbol(const std::filesystem::path& path) {
  constexpr std::uint64_t kLookedAt = 4096;
  const std::string start = InputFile(path).first_bytes(kLookedAt);
  // Skip whitespace and a byte-order mark, neither of which can begin an ONNX file.
  const std::size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return first != std::string::npos && start[first] == '{';
}

std::filesystem::path last_weights_of(const std::filesystem::path& symbol) {
  const std::optional<std::string> prefix = weights_prefix_of(symbol);
  if (!prefix.has_value()) throw_file_error(symbol, "an MXNet symbol needs a file of weights too");
  const std::vector<std::filesystem::path> epochs = io::params_beside(symbol);
  if (epochs.empty())
    throw_file_error(symbol,
                     fmt::format("no weights were named, and there is no {}NNNN.params beside it", *prefix));
  return epochs.back();
}

}  // namespace sluice::detail::mxnet

namespace sluice::io {

std::vector<std::filesystem::path> params_beside(const std::filesystem::path& symbol) {
  const std::optional<std::string> prefix = detail::mxnet::weights_prefix_of(symbol);
  if (!prefix.has_value()) return {};
  std::vector<std::filesystem::path> found;
  std::error_code ignored;  // a folder that cannot be listed counts as empty
  for (const auto& entry : std::filesystem::directory_iterator(symbol.parent_path() / ".", ignored)) {
    const std::string stem = entry.path().stem().string();
    if (entry.path().extension() == ".params" && stem.starts_with(*prefix) && stem != *prefix &&
        stem.find_first_not_of("0123456789", prefix->size()) == std::string::npos)
      found.push_back(symbol.parent_path() / entry.path().filename());
  }
  std::ranges::sort(found, {},
                    [](const std::filesystem::path& path) { return std::pair(path.native().size(), path); });
  return found;
}

}  // namespace sluice::io
