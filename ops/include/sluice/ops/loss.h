// These are the losses and a classification metric. Scores are (..., classes), and labels (...) are class
// indices, as integers or as whole floats.
#pragma once

#include <sluice/array.h>

#include <optional>

namespace sluice {

/// Says what a loss returns: the mean of its terms, their sum, or each term.
enum class LossReduction : std::uint8_t { mean, sum, none };

struct CrossEntropyOptions {
  /// Label smoothing spreads this share of each label's probability evenly over all classes.
  double smoothing = 0;
  /// Rows with this label have no loss and no gradient, whatever their logits, and do not count towards the
  /// mean. If every row has this label, the mean is 0.
  std::optional<std::int64_t> ignored_label{};
  LossReduction reduction = LossReduction::mean;
  /// If defined, this (classes) weighs each class's term. The mean over indices then divides by the sum of
  /// their weights, as in PyTorch, and is 0 if that is.
  Array class_weights{};
  /// This axis of the logits holds the classes. It is 1 in PyTorch.
  int axis = -1;
};

/// Returns −log softmax(logits)[label]. Floating labels of the logits' own shape are soft: they give each
/// class's probability. A label that is not a class fails the operator, and the next wait throws an error
/// that names the label.
Array cross_entropy(const Array& logits, const Array& labels, const CrossEntropyOptions& options = {},
                    Where where = Where::current());

struct LinearCrossEntropyOptions {
  /// See `CrossEntropyOptions`.
  std::optional<std::int64_t> ignored_label{};
  /// This must be `mean` or `sum`.
  LossReduction reduction = LossReduction::mean;
  Array bias{};
};

/// Returns cross_entropy(linear(x, weight, bias), labels), in at least float32, and holds the logits of only
/// a few hundred rows at a time, or a few thousand on a GPU. It computes its gradients along with the loss,
/// unless under `NoGrad`, and has no second derivative.
Array linear_cross_entropy(const Array& x, const Array& weight, const Array& labels,
                           const LinearCrossEntropyOptions& options = {}, Where where = Where::current());

struct CtcLossOptions {
  /// This class stands for no label.
  std::int64_t blank = 0;
  /// As in PyTorch, `mean` divides each sequence's loss by the length of its target, or by 1 if that is 0.
  LossReduction reduction = LossReduction::mean;
  /// Makes the loss 0, instead of infinite, for a target that its frames cannot spell.
  bool zero_infinity = false;
};

/// Returns the connectionist temporal classification (CTC) loss: −log of the probability that a sequence's
/// frames spell its target, once repeats are merged and blanks are dropped. `log_probs` is (T, N, C), time
/// first. It goes through `log_softmax`, so logits will do as well. The integer `targets` are padded to
/// (N, S), or are a vector of one after another. The lengths are integers (N), and what lies past them has no
/// effect. A single sequence may be (T, C), with scalar lengths.
///
/// A target needs a frame for each label, and one more between equal neighbours. With fewer, its loss is
/// infinite and its gradient is 0. A length that is out of range, or a label that is the blank or no class,
/// fails the operator, and the next wait throws an error that names it. There is no second derivative.
Array ctc_loss(const Array& log_probs, const Array& targets, const Array& input_lengths,
               const Array& target_lengths, const CtcLossOptions& options = {},
               Where where = Where::current());

// The losses below take two arrays of one shape.

struct BinaryCrossEntropyOptions {
  LossReduction reduction = LossReduction::mean;
};

/// Returns the cross-entropy of sigmoid(logits) with targets from 0 to 1. Any other target fails the
/// operator, and the next wait throws an error that names the target.
Array binary_cross_entropy_with_logits(const Array& logits, const Array& targets,
                                       const BinaryCrossEntropyOptions& options = {},
                                       Where where = Where::current());
/// Works like the function above, but takes probabilities, whose logarithms are clamped at −100. A
/// probability outside [0, 1], such as a logit, also fails the operator, and NaN gives NaN.
Array binary_cross_entropy(const Array& probabilities, const Array& targets,
                           const BinaryCrossEntropyOptions& options = {}, Where where = Where::current());

struct LossOptions {
  LossReduction reduction = LossReduction::mean;
};

/// Computes the absolute error.
Array l1_loss(const Array& x, const Array& targets, const LossOptions& options = {},
              Where where = Where::current());
/// Computes the squared error, which is twice MXNet's `L2Loss`.
Array mse_loss(const Array& x, const Array& targets, const LossOptions& options = {},
               Where where = Where::current());

struct HuberLossOptions {
  double delta = 1;
  LossReduction reduction = LossReduction::mean;
};

/// Computes error² / 2 up to an error of `delta`, and grows linearly beyond that.
Array huber_loss(const Array& x, const Array& targets, const HuberLossOptions& options = {},
                 Where where = Where::current());

/// Returns a float32 1 for each row whose label is among the `k` highest scores, and 0 for the others. Of
/// equal scores, the earlier class ranks higher. A label that is not a class, or whose score is NaN, gives 0.
Array in_top_k(const Array& scores, const Array& labels, int k = 1, Where where = Where::current());

}  // namespace sluice
