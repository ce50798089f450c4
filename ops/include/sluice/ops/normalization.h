// These operators normalise values, then scale and shift them.
#pragma once

#include <sluice/array.h>

namespace sluice {

/// Holds the per-channel parameters and running statistics of batch norm.
struct BatchNormState {
  Array gamma;
  Array beta;
  Array running_mean;
  Array running_variance;
};

struct BatchNormOptions {
  /// In training, batch norm uses the batch's own statistics and updates the running statistics in place.
  /// Otherwise it uses the running statistics.
  bool training = true;
  /// The update is running = momentum·running + (1 − momentum)·batch, as in MXNet. PyTorch's momentum is 1
  /// minus this. The batch's variance is taken unbiased, and a statistic that is not finite is skipped.
  double momentum = 0.9;
  double epsilon = 1e-5;
};

/// Returns gamma·(x − mean) / sqrt(variance + epsilon) + beta, for each channel of x (N, C, ...).
Array batch_norm(const Array& x, const BatchNormState& state, const BatchNormOptions& options = {},
                 Where where = Where::current());

/// Normalises like `batch_norm`, with the mean and the variance taken over the last axes of x. Those axes
/// have the shape of gamma and beta.
Array layer_norm(const Array& x, const Array& gamma, const Array& beta, double epsilon = 1e-5,
                 Where where = Where::current());

/// Normalises like `batch_norm`, with the mean and the variance taken over each of `groups` groups of
/// consecutive channels in each sample. gamma and beta are (C).
Array group_norm(const Array& x, std::int64_t groups, const Array& gamma, const Array& beta,
                 double epsilon = 1e-5, Where where = Where::current());

/// Returns gamma·x / sqrt(mean(x²) + epsilon), with the mean over the last axes of x, which have gamma's
/// shape.
Array rms_norm(const Array& x, const Array& gamma, double epsilon = 1e-6, Where where = Where::current());

}  // namespace sluice
