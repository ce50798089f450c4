// Declares parameter servers, the processes that sum the workers' gradients or hold their weights.
#pragma once

#include <cstdint>

#include "ops/comm/codec.h"
#include "ops/comm/network.h"
#include "ops/optimizer/sgd_step.h"

namespace sluice::detail {

/// Describes what a worker asks of one server. The values, if any, follow in a separate message.
struct Request {
  enum class Verb : std::uint8_t {
    /// The server answers with the sum, once every worker has sent its values.
    sum,
    /// These set the weights, or each weight's decay factor. The answer is an empty message.
    set_weights,
    set_decay,
    /// Sets the velocity, which the two verbs above reset to 0. The answer is an empty message.
    set_velocity,
    /// Updates the weights at once.
    push,
    /// Applies this worker's share of a step on the mean gradient. The answer is the weights predicted for
    /// the time when the worker's next gradient arrives.
    push_pull,
    pull,
    pull_velocity,
    /// This worker has finished.
    stop,
  };

  Verb verb = Verb::stop;
  /// The values sent use this codec.
  Codec codec{};
  SgdRule rule{};
  float rate = 0;
  std::int64_t key = 0;
  std::int64_t count = 0;

  [[nodiscard]] bool only_pulls() const { return verb == Verb::pull || verb == Verb::pull_velocity; }
  [[nodiscard]] bool sends_values() const { return !only_pulls() && verb != Verb::stop; }
  [[nodiscard]] bool gets_values() const {
    return verb == Verb::sum || verb == Verb::push_pull || only_pulls();
  }
  [[nodiscard]] bool sets() const {
    return verb == Verb::set_weights || verb == Verb::set_decay || verb == Verb::set_velocity;
  }
  [[nodiscard]] Codec reply_codec() const {
    return verb == Verb::sum && codec.is_summable() ? codec : Codec{};
  }
};

/// Answers requests until each of the workers has stopped.
void serve(Network& network, int workers);

}  // namespace sluice::detail
