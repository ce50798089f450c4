// Matches a module's weight names with the names in a file from Sluice, MXNet or PyTorch.
#pragma once

#include <sluice/io/arrays.h>
#include <sluice/io/weights.h>

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace sluice::detail {

/// Returns the index in `offered` of each array in `wanted`. Exact names match first, then increasingly loose
/// spellings. A spelling that fits several arrays matches none.
std::vector<std::optional<std::size_t>> match_names(const std::vector<io::NamedArray>& wanted,
                                                    const std::vector<io::NamedArray>& offered);

/// Splits the packed projections of PyTorch's `MultiheadAttention` into the separate ones in `wanted`.
void split_attention(std::vector<io::NamedArray>& offered, const std::vector<io::NamedArray>& wanted);

/// Splits `load_weights` in two steps: only the constructor throws, and only `apply` changes the module.
class WeightPlan {
 public:
  WeightPlan(const nn::Module& module, const io::ArrayFile& file, const io::LoadWeightsOptions& options);
  io::LoadWeightsReport apply();

 private:
  io::LoadWeightsReport report_;
  /// Each pair is a target and its source.
  std::vector<std::pair<Array, Array>> copies_;
};

}  // namespace sluice::detail
