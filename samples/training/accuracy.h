#pragma once

#include <sluice/array.h>
#include <sluice/parallel/communicator.h>

#include <cstdint>
#include <string>
#include <vector>

namespace sluice::training {

/// How many samples a classifier got right, by each of its metrics.
struct Score {
  struct Metric {
    std::string name;
    double hits = 0;
  };

  std::int64_t samples = 0;
  std::vector<Metric> metrics{};

  Score& operator+=(const Score& other);
  /// Waits for the other ranks' scores, and adds them.
  [[nodiscard]] Score summed_over(const parallel::Communicator& world) const;
  /// "accuracy=0.500000" and the like, one for each metric.
  [[nodiscard]] std::vector<std::string> describe() const;
};

/// Counts hits in arrays on the default device, so that counting never waits and can be compiled.
class HitCounter {
 public:
  /// Counts plain accuracy and, if `top_k` is not 0, top-k accuracy.
  explicit HitCounter(int top_k);

  void add(const Array& scores, const Array& labels);
  /// Waits for the counts, and starts them again from 0.
  std::vector<Score::Metric> take();

 private:
  struct Counter {
    std::string name;
    int k;
    Array hits;
  };

  std::vector<Counter> counters_;
};

}  // namespace sluice::training
