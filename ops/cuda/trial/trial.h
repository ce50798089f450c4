// A fast path is GPU code that relies on a library or on hardware such as tensor cores, warp shuffles or a
// grid-wide barrier. Before use it must pass a trial, by matching a plain reference kernel on the same GPU.
//
// Both kernels get the same random inputs, with their outputs and workspaces filled with NaN. Up to three of
// a library's algorithms are tried. The error is relative, in the 2-norm and in the maximum norm. It may be
// 1e-4 in float32, 5e-3 in TF32 and float16, 2e-2 in bfloat16, 1e-10 in float64 and 0 in integers, and four
// times that in a recurrent layer. Deterministic mode has trials too, since no verdict depends on time.
//
// - Convolutions and matmuls are compared with a thread for each result, which sums in float64. Beyond 2²⁹
//   multiplications that computes an even sample, and the other values only have to be finite.
// - cuDNN's recurrent layers and attention are compared with Sluice's own kernels, and the cooperative batch
//   norm with two launches, which give the same bits. All of these are tried for each shape.
// - Shuffles are compared with a thread for each part of a sum, for each arrangement of the threads.
// - NVRTC is compared with the interpreter, on one expression that stands for all.
// - CUB takes lines of over 128 values. It is compared with a merge sort, or a thread for each line, on at
//   most 65,537 values a line.
//
// Where the GPU is full, a trial pins host memory, up to a quarter of all. If that is too little, the trial
// fails and is not remembered.
//
// A matmul's candidates are cuBLASLt's proposals in order, without those that NVIDIA reports to be wrong for
// its shapes. On compute capability 10.x and 11.x, algorithm 66 can be wrong beside a second stream, and is
// refused unless cuBLASLt has the fix (12.8.5, 12.9.2, 13.1.1, 13.2.2 and later).
//
// A convolution's candidates sum in float32, use no Fourier transform or large Winograd tile, need no
// run-time compilation, and fit a workspace of 256 MiB, or four times their operands if that is more. The
// fastest goes first. Deterministic mode takes the first that is deterministic and needs at most 16 MiB or
// the size of its operands, if there is one.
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
