#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ops/comm/codec.h"
#include "ops/comm/rank.h"
#include "ops/core/op.h"

namespace sluice::detail {

/// (x) -> the result of a collective. The element count follows from x, whose bytes are read as `dtype`.
/// Given a range of a flat buffer, the operator reduces only that range, in place.
struct Communicate final : Op {
  Communicate(std::shared_ptr<Rank> caller, const Collective& what, std::optional<Range> part = std::nullopt)
      : rank(std::move(caller)), collective(what), range(part) {}
  [[nodiscard]] std::string_view name() const override { return name_of(collective.kind); }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  std::shared_ptr<Rank> rank;
  Collective collective;
  std::optional<Range> range;
};

/// Applies the collective to all of `x`, through the host if the rank has no link on the device of `x`.
Array communicate(const std::shared_ptr<Rank>& rank, const Collective& collective, const Array& x,
                  Where where = Where::current());
/// Queues a `barrier` or `end` collective. The result is ready once every rank has reached it.
Array meet(const std::shared_ptr<Rank>& rank, Collective::Kind kind, Where where = Where::current());

/// All-gathers one string from each rank, and waits for the result.
std::vector<std::string> gather_texts(const std::string& text, const parallel::Communicator& world,
                                      Where where);

}  // namespace sluice::detail
