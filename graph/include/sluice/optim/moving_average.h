#pragma once

#include <sluice/array.h>
#include <sluice/nn/module.h>

#include <memory>
#include <vector>

namespace sluice::detail {
struct MovingAverageAccess;
struct MovingAverageState;
}  // namespace sluice::detail

namespace sluice::optim {

struct MovingAverageOptions {
  /// Each update keeps this share of the average. It is from 0 to 1.
  double decay = 0.999;
  /// After n updates the decay is at most (1 + n) / (10 + n), so that a short run forgets its first weights.
  bool warm_up = false;
  /// Averages a module's floating-point buffers too, such as batch norm's statistics.
  bool buffers = true;
};

/// Keeps an exponential moving average (EMA) of the trainable weights, which often evaluates better than the
/// last ones. Create it outside a compiled function, and use it inside or outside. Copies refer to the same
/// average, which one thread may use at a time. `io::Checkpointer::track` saves it.
///
///     optim::MovingAverage average(model, {.decay = 0.99});
///     optimizer.minimize(loss);
///     average.update();
///     {
///       const auto averaged = average.use();
///       evaluate(model);
///     }
class MovingAverage {
 public:
  /// While it exists, the model holds the average. It then puts back the values from before, so that any
  /// training in between is undone.
  class Use {
   public:
    ~Use();
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

   private:
    friend class MovingAverage;
    Use(std::shared_ptr<detail::MovingAverageState> state, Where where);

    std::shared_ptr<detail::MovingAverageState> state_;
    std::vector<Array> before_;
    Where where_;
  };

  /// These allocate the averages, in float32 or, for float64 arrays, in float64. They throw if the decay is
  /// out of range, or if there is nothing to average.
  explicit MovingAverage(const nn::Module& model, const MovingAverageOptions& options = {},
                         Where where = Where::current());
  explicit MovingAverage(const std::vector<nn::Parameter>& parameters,
                         const MovingAverageOptions& options = {}, Where where = Where::current());

  /// Sets average = decay·average + (1 − decay)·weight, for every row of a `sparse` table too. The first
  /// update copies the weights, as in PyTorch. Throws while the average is in use.
  void update(Where where = Where::current());
  /// Puts the average into the model until the result is destroyed, to evaluate, save or export it. Before
  /// the first update, the model keeps its values. Throws if the average is in use already.
  [[nodiscard]] Use use(Where where = Where::current());
  /// Puts the average into the model for good.
  void copy_to_model(Where where = Where::current());

 private:
  friend struct detail::MovingAverageAccess;
  std::shared_ptr<detail::MovingAverageState> state_;
};

}  // namespace sluice::optim
