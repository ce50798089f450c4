// Describes a call of attention for a GPU's kernels, and chooses between a library and the tiled programs.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ops/attention/blocked.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {

struct AttentionCall {
  /// The operator is `BlockedAttention` or its gradient.
  AttentionCall(const Op& op, const KernelRequest& request);

  /// Returns whether the call needs nothing that cuDNN lacks or gets wrong.
  [[nodiscard]] bool suits_library() const;

  ScoreRule rule;
  bool is_backward;
  bool is_deterministic;
  DType dtype;
  /// These give each operand's axes as (N, heads, tokens, width). The log-totals have a width of 1, and the
  /// key length is left out.
  std::vector<Region> inputs;
  std::vector<Region> outputs;
  Slots strided_inputs = 0;
  /// This is 0 if there is no bias.
  std::size_t bias_input = 0;
};

/// Returns a library's kernel, or throws `Error` if the library has none for the call.
using AttentionLibrary = std::function<std::unique_ptr<Kernel>(const AttentionCall& call, Device device)>;

/// Offers the library the calls that suit it, once it has passed their trials. Returns true.
bool register_attention_library(const AttentionLibrary& library) noexcept;

}  // namespace sluice::detail::cuda
