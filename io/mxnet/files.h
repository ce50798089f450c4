// Recognises and finds the files of an MXNet checkpoint. This is in the library, so it needs no module.
#pragma once

#include <filesystem>

namespace sluice::detail::mxnet {

/// Returns whether the file starts like a JSON object.
bool looks_like_symbol(const std::filesystem::path& path);

/// Given PREFIX-symbol.json, returns the PREFIX-NNNN.params of the last epoch. Throws if there is none.
std::filesystem::path last_weights_of(const std::filesystem::path& symbol);

}  // namespace sluice::detail::mxnet
