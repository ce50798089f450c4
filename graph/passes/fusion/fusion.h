// The fuser turns each DAG of element-wise steps into one `Fused` step, together with the reductions after it
// and, on the CPU, the matmul before it.
#pragma once

#include <optional>
#include <vector>

#include "graph/ir/program.h"

namespace sluice::detail {

struct FusionOptions {
  /// Marks the values that will be folded, whose steps are left alone. It may be empty.
  std::vector<bool> constants{};
  bool into_matmuls = true;
};

void fuse_elementwise(Program& program, const FusionOptions& options);

/// Describes a step that can be fused. Its inputs broadcast to `domain`.
struct Fusable {
  Shape domain;
  /// A reduction has the shape of its result here, with the reduced axes kept.
  std::optional<Shape> kept{};
  /// The step reads a number, or a broadcast's source, in place of an array. So its operator no longer
  /// describes it.
  bool is_rewritten = false;
};

/// Holds what the fuser knows of a program.
struct Fusables {
  /// Has an entry for each step.
  std::vector<std::optional<Fusable>> steps;
  /// These have an entry for each value. The first is set for a value that is filled with one number.
  std::vector<std::optional<double>> numbers;
  /// A 16-bit value with several readers is rounded even inside a kernel, so that all of them see the same.
  std::vector<bool> is_rounded;
};

/// Lists steps that become one.
struct FusionGroup {
  /// The members are in ascending order.
  std::vector<std::size_t> members;
  Shape domain;
  std::optional<Shape> kept{};
  /// The group runs where this member did.
  std::size_t place;
};

/// An operand of the shape `operand` is broadcast to `from`. Returns its shape once `from` is reshaped to
/// `to`, if it can still be broadcast then.
std::optional<Shape> reshaped_operand(const Shape& operand, const Shape& from, const Shape& to);

/// Puts each fusable step in a group. With `any_size`, a group need not fit one kernel. Without it, the
/// groups come in the order of their places.
std::vector<FusionGroup> form_groups(const Program& program, const Dataflow& flow, const Fusables& fusables,
                                     bool any_size);

/// Repeats cheap steps in the groups that read their values, where that moves fewer bytes and keeps no more
/// alive. The backward pass of a hand-written activation then saves only the activation's input. Returns
/// whether it added a step.
bool recompute_cheap_values(Program& program, const Dataflow& flow, Fusables& fusables,
                            const std::vector<FusionGroup>& groups);

/// Estimates the terms that a step adds to an expression.
int terms_of(const Program& program, const Step& step);

}  // namespace sluice::detail
