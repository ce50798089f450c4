// Includes the whole library.
#pragma once

#include <sluice/array.h>
#include <sluice/autograd.h>
#include <sluice/compile.h>
#include <sluice/custom.h>
#include <sluice/debug.h>
#include <sluice/dlpack.h>
#include <sluice/engine.h>
#include <sluice/fft.h>
#include <sluice/graph.h>
#include <sluice/io.h>
#include <sluice/linalg.h>
#include <sluice/memory.h>
#include <sluice/metrics.h>
#include <sluice/nn.h>
#include <sluice/numerics.h>
#include <sluice/ops.h>
#include <sluice/optim.h>
#include <sluice/optim/moving_average.h>
#include <sluice/optim/schedule.h>
#include <sluice/parallel.h>
#include <sluice/predictor.h>
#include <sluice/profile.h>
#include <sluice/train.h>
#include <sluice/version.h>
