// Implements constant folding for the values of a predictor that depend only on its weights.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/ir/program.h"

namespace sluice::detail {

/// Returns, for each value, whether it is a captured array or is computed only from captured arrays.
std::vector<bool> find_constants(const Program& program);

/// Holds a captured array as it was when first seen, or a value computed from such arrays.
struct Constant;
using ConstantPtr = std::shared_ptr<Constant>;

/// Identifies each constant by how it is computed, so the plans for all shapes share one copy, which lasts
/// while any plan holds it. One thread may use the class at a time.
class FrozenWeights {
 public:
  /// Replaces the steps that compute constants, and the captured arrays, by arrays that nothing writes.
  /// The program must have its layouts.
  void fold_constants(Program& program, Where where);

  /// Takes over arrays that nothing else will read or write. The next plan, whose constants must then be
  /// kept, reads them without a copy, and frees those that it has packed.
  void donate(std::unordered_set<const Storage*> weights) { donated_ = std::move(weights); }

  [[nodiscard]] std::size_t bytes() const;

 private:
  std::vector<ConstantPtr> identify(const Program& program);
  ConstantPtr intern(const std::string& key, std::vector<ConstantPtr> sources);

  std::unordered_map<std::string, std::weak_ptr<Constant>> known_;
  std::unordered_set<const Storage*> donated_;
};

}  // namespace sluice::detail
