#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "io/train/run.h"

namespace sluice::training::detail {

/// Implements `EarlyStopping`: it remembers the best validation so far, and the weights that gave it.
class BestValidation {
 public:
  explicit BestValidation(const Run& run);

  static bool is_wanted(const EarlyStopping& options) {
    return !options.minimize.empty() || !options.maximize.empty() || options.patience > 0;
  }

  void track(io::Checkpointer& state);
  /// Takes note of a validation, while the model still has the weights that were validated. Every rank calls
  /// it, and rank 0's figure counts.
  void add(const Record& validation);
  [[nodiscard]] bool is_out_of_patience() const {
    return options_.patience > 0 && validations_since_ >= options_.patience;
  }
  /// Puts the best weights back if that is wanted, logs it, and returns their epoch.
  std::optional<std::int64_t> finish();

 private:
  const Run& run_;
  const EarlyStopping& options_;
  bool wanted_;
  std::string name_;
  /// Holds a host copy of each of the model's parameters and buffers, all as parameters, which checkpoints
  /// store once for all ranks.
  nn::Module copies_;
  double value_ = std::numeric_limits<double>::quiet_NaN();
  std::int64_t epoch_ = -1;
  std::int64_t validations_since_ = 0;
};

}  // namespace sluice::training::detail
