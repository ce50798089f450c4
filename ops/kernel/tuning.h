// The autotuning cache stores on disk the choices that are made by timing or by a trial run, so that a later
// process repeats neither. The kernel cache does the same for code that is compiled at run time.
//
// A file in tuning/ has three lines: "sluice tuning 1", a key with the GPU's model and the shapes, and the
// algorithm or the verdict. A timed choice holds for one version of cuDNN, and a verdict for one driver, one
// version of each of NVIDIA's libraries and one build of Sluice. A file in kernels/ has NVRTC's machine code,
// with its source and a checksum.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>

namespace sluice::detail {

/// These read and write a cached choice. The key and the choice are single lines. A cache that is damaged, of
/// another version or not writable remembers nothing.
std::optional<std::string> recall_choice(const std::string& key);
void remember_choice(const std::string& key, const std::string& choice);

/// These read and write compiled code, in the same way. The key may have several lines.
std::optional<std::string> recall_code(const std::string& key);
void remember_code(const std::string& key, const std::string& code);

/// Returns the candidate cached for `key`, or else times each with `seconds` and caches the fastest. Infinity
/// rules a candidate out, and the result is empty if all are ruled out. NaN rules one out for this call only,
/// and then nothing is cached. The key must hold everything that the timings depend on.
std::optional<std::size_t> fastest(const std::string& key, std::span<const std::string> candidates,
                                   const std::function<double(std::size_t)>& seconds);

}  // namespace sluice::detail
