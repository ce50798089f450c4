// In a backward pass a NaN is often harmless: the gradient of sqrt(relu(x)) makes one where x is negative,
// and the next rule masks it. So each gradient carries the finding of its NaN's maker, which is dropped when
// the NaN is, and raised only if the NaN reaches a gradient that was asked for.
#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ops/debug/findings.h"

namespace sluice::detail {

class BackwardWatch {
 public:
  /// Applies a node's gradient rule to its outputs' gradients.
  using Rule = std::function<std::vector<Array>(std::span<const Array>)>;

  /// With `may_overflow`, the pass has a loss scale, and what comes from an overflow is not reported.
  BackwardWatch(bool may_overflow, const Where& where) : may_overflow_(may_overflow), where_(where) {}

  /// Runs the rule of a node, and returns the gradients of its inputs. The spans hold what the node saved.
  std::vector<Array> run_rule(const TapeNode& node, const Rule& rule, std::span<const Array> gradients,
                              std::span<const Array> inputs, std::span<const Array> outputs);
  /// Notes that the hook from the line `where` has replaced one of the node's gradients.
  void hook_replaced(const TapeNode& node, const Array& before, const Array& after, const Where& where);
  /// Notes that one of the node's gradients is a result of the pass.
  void deliver(const TapeNode& node, const Array& gradient);
  /// Throws if a result has a NaN, unless the pass is being traced.
  void finish() const { findings_.finish(); }

 private:
  /// Holds the findings of whatever made the NaNs and the infinities of a node's gradients.
  struct Blame {
    Array nan;
    Array infinity;
  };

  /// Returns the blame for the sum of what has flowed into the node, given what that sum holds.
  Blame blame_for_sum(const TapeNode& node, const NonFinite& holds);

  bool may_overflow_;
  Where where_;
  Findings findings_;
  std::unordered_map<const TapeNode*, Blame> blames_;
};

}  // namespace sluice::detail
