// These running metrics stay on the device. Create one outside a compiled function, and call `add`, which
// never blocks, inside or outside. Copies refer to the same metric, which one thread may use at a time.
#pragma once

#include <sluice/array.h>

namespace sluice::detail {
struct MetricAccess;
}  // namespace sluice::detail

namespace sluice::metrics {

/// Holds a weighted sum and the sum of its weights, on the device that was the default at construction.
class Metric {
 public:
  /// These block, and return the weighted sum or the sum of the weights. To cover several ranks, sum each of
  /// them over the ranks.
  [[nodiscard]] double total(Where where = Where::current()) const;
  [[nodiscard]] double count(Where where = Where::current()) const;
  /// Forgets everything that has been added.
  void reset(Where where = Where::current());

 private:
  friend class Mean;
  friend class Accuracy;
  friend class Perplexity;
  friend struct detail::MetricAccess;

  explicit Metric(Where where);

  /// `weights` is broadcast to the shape of `values`. If it is undefined, each value counts `weight` times.
  void accumulate(const Array& values, const Array& weights, double weight, Where where);
  [[nodiscard]] double mean(Where where) const;

  /// Implements compensated summation, so that a long run stays accurate in float32.
  struct Sum {
    Array rounded;
    Array dropped;

    void add(const Array& term);
    [[nodiscard]] double read(Where where) const;
  };

  Sum total_;
  Sum count_;
};

/// Measures the weighted mean of any values, such as a loss.
class Mean : public Metric {
 public:
  explicit Mean(Where where = Where::current()) : Metric(where) {}

  /// Adds the values, each of which counts `weight` times. For a batch's mean loss, give the batch's size.
  void add(const Array& values, double weight = 1, Where where = Where::current());
  /// `weights`, such as a mask, is broadcast to the shape of `values`.
  void add(const Array& values, const Array& weights, Where where = Where::current());
  /// Blocks and returns the mean, which is NaN until something has been added.
  [[nodiscard]] double value(Where where = Where::current()) const { return mean(where); }
};

/// Measures the fraction of labels that are among the `top_k` highest scores; see `in_top_k`. Labels outside
/// the classes, such as those that a loss ignores, are left out.
class Accuracy : public Metric {
 public:
  explicit Accuracy(int top_k = 1, Where where = Where::current());

  /// The classes are the last axis of `scores`, and `labels` has its other axes. `weights`, such as a mask,
  /// is broadcast to the shape of `labels`.
  void add(const Array& scores, const Array& labels, const Array& weights = {},
           Where where = Where::current());
  /// Blocks and returns the accuracy, which is NaN until something has been added.
  [[nodiscard]] double value(Where where = Where::current()) const { return mean(where); }

 private:
  int top_k_;
};

/// Measures the exponential of the mean cross-entropy per token.
class Perplexity : public Metric {
 public:
  explicit Perplexity(Where where = Where::current()) : Metric(where) {}

  /// `loss` is the mean cross-entropy over `tokens` tokens.
  void add(const Array& loss, double tokens, Where where = Where::current());
  void add(const Array& loss, const Array& tokens, Where where = Where::current());
  /// Blocks and returns the perplexity, which is NaN until something has been added.
  [[nodiscard]] double value(Where where = Where::current()) const;
};

}  // namespace sluice::metrics
