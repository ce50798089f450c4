// These passes prepare a recorded program for memory planning. pipeline.cpp runs them.
#pragma once

#include "graph/ir/program.h"

namespace sluice::detail {

/// Turns each composite that `stays_whole` into one step, which leaves its decomposition dead, and discards
/// the other composites. Returns the replacement for each value.
std::vector<ValueId> lower_composites(Program& program,
                                      const std::function<bool(const CompositeCall&)>& stays_whole);

/// Removes the steps and the captured arrays that no result, write-back or other rank needs.
void eliminate_dead_code(Program& program);

/// Redirects readers to the first of several steps that compute the same value. This pass leaves dead steps,
/// as the three fusion and folding passes below do.
void eliminate_common_subexpressions(Program& program);

/// Fuses a bias, a sum and a ReLU into the epilogue of the preceding convolution, matmul or normalisation,
/// and fuses the ReLU's mask into the normalisation's gradient.
void fuse_epilogues(Program& program);

/// Folds the scale and shift of an evaluation-mode batch norm into the preceding weights and bias.
void fold_batch_norms(Program& program);

/// Makes the convolutions, matmuls and poolings of a predictor on the CPU use its own operators, which take
/// packed weights and keep images channels-last.
void use_packed_weights(Program& program);

/// Prepares each step's kernel for the layouts that its inputs have, and adds a conversion wherever
/// a kernel, a reshape or a write-back needs another.
/// A kernel that takes strides reads a slice in place, unless that is of one of the `constants`, which will
/// be folded.
void assign_layouts(Program& program, std::vector<bool> constants);

/// Moves each optimiser's update, a write-back that is not differentiable, as early as it can go, so
/// that its gradient is used and freed while the backward pass goes on. Background steps stay put.
void hoist_updates(Program& program);

/// Reorders the conversions of weights and of their gradients, and the updates, so that kernels that can
/// share a launch are adjacent.
void gather_small_kernels(Program& program, bool saves_memory);

/// Gives independent steps lanes of their own, and orders them to match, where the costs say that they would
/// finish sooner side by side. Returns the bytes of memory that the saved time is worth, or 0 if nothing has
/// changed.
std::size_t assign_lanes(Program& program);

/// On a GPU, fuses a residual sum into the norm that directly follows it. The results are bitwise
/// identical, so this pass runs after rematerialization.
void fuse_sums_into_norms(Program& program);

/// Prepares a GPU's convolutions and matmuls again if their workspace exceeds `bytes`. Returns whether any
/// workspace has shrunk.
bool limit_workspaces(Program& program, std::size_t bytes);

/// Copies the arguments and results that many steps read, so that those steps read the arena instead.
/// Arguments and results have new addresses at every run, which a CUDA graph replay cannot follow.
void stabilize_addresses(Program& program);

/// Adds copies until every result and write-back is a value of its own, which its step can write
/// straight to where it belongs.
void separate_outputs(Program& program);

/// Returns the values that live in an external's storage after its first. That is its last, and those before
/// it too if each only updates a part of the one before.
std::vector<ValueId> values_written_in_place(const Program& program, const Dataflow& flow,
                                             const External& external);

/// Sets the step's device and kernel, and its outputs' layouts. See `KernelRequest` for `workspace_limit`.
void prepare(Program& program, Step& step, std::size_t workspace_limit = SIZE_MAX);

/// Returns a prepared step that copies `source` into a new value with this layout.
Step copy_step(Program& program, const ValueRef& source, Layout layout, Where where);

}  // namespace sluice::detail
