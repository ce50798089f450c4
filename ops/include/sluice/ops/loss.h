// Losses and metrics of a classifier. Scores are (N, classes). Labels are (N) class numbers, as
// int64 or as whole float32 values.
#pragma once

#include <sluice/array.h>

namespace sluice {

/// The mean over the batch of −log softmax(logits)[label]. A label that is not a class fails the
/// operator, and the next wait throws an error that names it.
Array cross_entropy(const Array& logits, const Array& labels, Where where = Where::current());

/// For each row, 1 if its label is among the `k` highest scores, else 0, as float32. Of equal
/// scores the earlier class ranks higher. A label that is not a class, or whose score is NaN,
/// gives 0.
Array in_top_k(const Array& scores, const Array& labels, int k = 1, Where where = Where::current());

}  // namespace sluice
