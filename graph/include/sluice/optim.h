#pragma once

#include <sluice/array.h>
#include <sluice/nn/module.h>

#include <vector>

namespace sluice::optim {

struct SgdOptions {
  double learning_rate = 0.01;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// Stochastic gradient descent with MXNet's formula, which keeps the rate inside the velocity:
///
///     velocity = momentum·velocity − rate·(gradient + weight_decay·weight)
///     weight += velocity
///
/// Make it outside a compiled function, and use it inside or out.
class Sgd {
 public:
  /// Takes those of `parameters` that are trainable.
  explicit Sgd(const std::vector<nn::Parameter>& parameters, const SgdOptions& options = {},
               Where where = Where::current());

  /// Differentiates `loss` and updates the parameters. A loss that is NaN changes nothing.
  void minimize(const Array& loss, Where where = Where::current());

  [[nodiscard]] double learning_rate() const { return options_.learning_rate; }
  /// Holds for the updates queued from now on, those of compiled functions too.
  void set_learning_rate(double rate, Where where = Where::current());

 private:
  struct Slot {
    Array weight;
    Array velocity;
    /// Shared by the slots of one device.
    Array rate;
    bool decay;
  };

  SgdOptions options_;
  std::vector<Slot> slots_;
  std::vector<Array> rates_;
};

}  // namespace sluice::optim
