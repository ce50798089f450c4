// The passes from a recorded program to one that can be placed in memory, in the order they run.
#pragma once

#include "graph/program.h"

namespace sluice::detail {

/// Drops the steps and the captured arrays that no result, write-back or other rank needs.
void remove_dead_steps(Program& program);

/// Merges ReLU into the normalisation before it, in both directions, and a sum into the convolution
/// or batch-norm gradient that makes one of its terms. It leaves dead steps.
void fuse(Program& program);

/// Prepares each step's kernel for the layouts that its inputs have, and adds a conversion wherever
/// a kernel, a reshape or a write-back needs another.
void assign_layouts(Program& program);

/// Moves each optimiser's update, a write-back that is not differentiable, as early as it can go, so
/// that its gradient is used and freed while the backward pass goes on. Background steps stay put.
void hoist_updates(Program& program);

/// Adds copies until every result and write-back is a value of its own, which its step can write
/// straight to where it belongs.
void separate_outputs(Program& program);

/// A step, with its kernel, that copies `source` into a new value of this layout.
Step copy_step(Program& program, const ValueRef& source, Layout layout, Where where);

}  // namespace sluice::detail
