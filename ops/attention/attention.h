// These helpers work out which keys each query of attention sees.
#pragma once

#include <sluice/ops/sequence.h>

namespace sluice::detail {

/// Returns whether the mask may leave a query with no keys, or hide a key from every query.
inline bool may_leave_out(const Shape& scores, const AttentionOptions& options) {
  return options.mask.defined() || (options.causal && scores[-2] != scores[-1]) || options.window ||
         options.key_length.defined();
}

/// Returns the bias to add to scores of this shape, which is −∞ for a masked key. The bias has at least two
/// axes, or is undefined if nothing is masked.
Array attention_bias(const Shape& scores, const Array& query, const Array& key,
                     const AttentionOptions& options);

/// Converts a bias from `attention_bias` to a boolean mask of the visible keys.
Array is_visible(const Array& bias);

}  // namespace sluice::detail
