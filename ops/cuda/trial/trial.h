// A fast path is GPU code that relies on a library or on hardware such as tensor cores, warp shuffles or a
// grid-wide barrier. Before use it must pass a trial, by matching a plain reference kernel on the same GPU.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {

/// The environment variable SLUICE_DISABLE_FAST_PATHS takes these names.
enum class FastPath : std::uint8_t {
  cudnn_convolution,
  cudnn_rnn,
  cudnn_attention,
  cublaslt,
  shuffles,
  cooperative,
  cub,
  nvrtc
};

/// Returns false if SLUICE_DISABLE_FAST_PATHS disables `path`. Throws if the variable has an unknown name.
bool is_enabled(FastPath path);

/// Returns the relative error that a fast path may have in a result of this type.
double tolerance_of(DType dtype, bool tf32);

/// Describes what a trial found wrong, and is empty if the trial passed.
using Mismatch = std::optional<std::string>;
Mismatch mismatch_in(std::size_t output, double relative_error, double tolerance);

/// Holds all that a trial's verdict depends on, besides the GPU and the software. Each string is one line.
struct TrialSubject {
  FastPath path;
  /// Describes the operator, its data type, and the kernel variant that runs it.
  std::string kernel;
  /// The shapes are empty if one verdict applies to every shape.
  std::string shapes{};
};

/// A kernel that has passed at this many shapes, and failed at none, is trusted at all others. Otherwise
/// every new sequence length would cost a trial and a file in the cache.
inline constexpr int kShapesForTrust = 32;

/// Runs the trial unless its verdict is cached. A failure is reported on stderr, once for each path.
bool passes_trial(Device device, const TrialSubject& subject, const std::function<Mismatch()>& trial);

/// Describes one way to run an operator on a fast path.
struct Candidate {
  /// The kernel is null if no candidate is left.
  std::unique_ptr<Kernel> kernel{};
  FastPath path{};
  /// Distinguishes this candidate from the operator's other candidates, for example by a library's algorithm.
  std::string variant{};
  bool tf32 = false;
};

struct KernelChoice {
  /// Returns the next best candidate. It is called again only if the previous candidate failed.
  std::function<Candidate()> next;
  /// Creates the plain reference kernel, which must require the same layouts as the candidates. To keep a
  /// trial short, the kernel need only compute every `stride`-th element of its result.
  std::function<std::unique_ptr<Kernel>(std::int64_t stride)> plain;
  /// If this is false, the variant names all that the shapes decide, and one verdict applies to every shape.
  bool depends_on_shapes = true;
  /// Marks the inputs that hold class labels for the last axis of the first input.
  Slots labels = 0;
  /// Floating-point inputs are drawn uniformly between these values.
  double lowest_input = -1;
  double highest_input = 1;
  /// Multiplies the tolerance of float32 results, for cases where the reference kernel loses precision.
  double slack = 1;
};

bool passes_trial(const Op& op, const KernelRequest& request, const KernelChoice& choice,
                  const Candidate& candidate);

/// Returns the first candidate that passes its trial, or else the plain reference kernel.
std::unique_ptr<Kernel> choose_kernel(const Op& op, const KernelRequest& request, const KernelChoice& choice);

/// Chooses between a library's algorithms and a plain reference program. The kernel `Wrapper` wraps either,
/// and exposes it as `library()`. A `Library` is constructed from the operator, the request and the
/// algorithms to exclude, and has `algorithm()`, `variant()` and `uses_tf32()`. `Plain` is constructed with a
/// stride in place of the algorithms.
template <template <typename> typename Wrapper, typename Library, typename Plain, typename OpType>
std::unique_ptr<Kernel> choose_algorithm(FastPath path, const OpType& op, const KernelRequest& request) {
  std::vector<std::int64_t> refused;
  const auto next = [&]() -> Candidate {
    if (!is_enabled(path)) return {};
    auto kernel = std::make_unique<Wrapper<Library>>(op, request, refused);
    const Library& library = kernel->library();
    refused.push_back(library.algorithm());
    return {std::move(kernel), path, library.variant(), library.uses_tf32()};
  };
  const auto plain = [&](std::int64_t stride) {
    return std::make_unique<Wrapper<Plain>>(op, request, stride);
  };
  return choose_kernel(op, request, {.next = next, .plain = plain});
}

/// Returns how many times a fast path has failed its trial in this process.
std::size_t failed_trials();
/// Accepts every fast path without a trial from now on. It serves a simulation that counts launches and
/// computes nothing.
void skip_trials();

}  // namespace sluice::detail::cuda
