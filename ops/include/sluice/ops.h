// This header includes every operator. Each checks its arguments and throws `Error` at once on a mistake,
// then returns without waiting. Any thread may call them. Names and rules follow NumPy where it has them, and
// a negative axis counts from the end.
#pragma once

#include <sluice/ops/activation.h>
#include <sluice/ops/arrangement.h>
#include <sluice/ops/convolution.h>
#include <sluice/ops/creation.h>
#include <sluice/ops/detection.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/indexing.h>
#include <sluice/ops/loss.h>
#include <sluice/ops/matmul.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/normalization.h>
#include <sluice/ops/ordering.h>
#include <sluice/ops/pooling.h>
#include <sluice/ops/random.h>
#include <sluice/ops/reduction.h>
#include <sluice/ops/scatter.h>
#include <sluice/ops/sequence.h>
