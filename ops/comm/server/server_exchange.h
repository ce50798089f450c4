#pragma once

#include <memory>

#include "ops/comm/rank.h"
#include "ops/comm/server/server.h"
#include "ops/core/op.h"

namespace sluice::detail {

/// (flat, [residual], [rate, gate]) -> (flat, [residual]), on the host. The ranks of a process sum a range of
/// their buffers and send it to the servers, whose answer replaces the range. A codec needs the residual, and
/// a push needs the rate and the gate. Nothing is pushed unless the gate is finite.
struct ServerExchange final : Op {
  /// With `is_summed`, each rank already holds its process's sum.
  ServerExchange(std::shared_ptr<Rank> caller, const Request& asked, Range part, bool is_summed)
      : rank(std::move(caller)), request(asked), range(part), summed(is_summed) {}
  [[nodiscard]] std::string_view name() const override { return "server_exchange"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = 0, .keeps_devices = true, .communicates = true};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override { return slots(output); }

  [[nodiscard]] bool has_residual() const { return request.codec.kind != Codec::Kind::none; }

  std::shared_ptr<Rank> rank;
  Request request;
  Range range;
  bool summed;
};

}  // namespace sluice::detail
