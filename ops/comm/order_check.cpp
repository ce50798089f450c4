#include "ops/comm/order_check.h"

#include <fmt/format.h>
#include <sluice/error.h>

#include <array>
#include <limits>

namespace sluice::detail {
namespace {

using Kind = Collective::Kind;

/// A process cannot know how far the others have come, so it offers its digest after each of these numbers
/// of unconfirmed collectives.
constexpr std::array<std::size_t, 32> kOffers = {1,  2,  3,   4,   5,   6,   7,   8,    9,    10,  11,
                                                 12, 13, 14,  15,  16,  20,  24,  28,   32,   40,  48,
                                                 64, 96, 128, 192, 256, 384, 512, 1024, 2048, 4096};

/// Holds the maximum, over the processes, of a digest and of its complement. The two are still complements
/// only if every process has offered the same digest.
struct Offer {
  std::int64_t digest = std::numeric_limits<std::int64_t>::max();
  std::int64_t complement = std::numeric_limits<std::int64_t>::max();

  [[nodiscard]] bool is_unanimous() const { return digest == ~complement; }
};

/// Applies SplitMix64's step, which is one-to-one in each argument.
std::uint64_t mix(std::uint64_t digest, std::uint64_t word) {
  std::uint64_t bits = (digest ^ word) + 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

std::uint64_t extend(std::uint64_t digest, const Collective& collective) {
  // The binding stops compiling if a field is added.
  const auto& [kind, dtype, combine, among, on_gpu, root, count, key] = collective;
  const auto add = [&](auto... fields) { ((digest = mix(digest, static_cast<std::uint64_t>(fields))), ...); };
  add(kind, dtype, combine, among, on_gpu, root, count, key);
  return digest;
}

}  // namespace

void require_in_step(const std::vector<Collective>& collectives, int first, int stride) {
  if (all_equal(collectives)) return;
  const auto [usual, odd] = find_disagreement(collectives);
  throw Error(fmt::format("the ranks are out of step: rank {} is at {}, but rank {} is at {}",
                          first + (odd * stride), to_string(collectives[odd]), first + (usual * stride),
                          to_string(collectives[usual])));
}

void OrderCheck::record(const Collective& collective) {
  const std::scoped_lock lock(mutex_);
  digest_ = extend(digest_, collective);
  unconfirmed_.push_back({.collective = collective, .digest = digest_});
  ++recorded_;
}

void OrderCheck::confirm() {
  while (exchange()) ++exchanges_;
}

// All processes confirm the same number of collectives, at least one, so they join the same exchanges.
bool OrderCheck::exchange() {
  std::array<Offer, kOffers.size()> offers;
  std::unique_lock lock(mutex_);
  if (unconfirmed_.empty()) return false;
  const Collective oldest = unconfirmed_.front().collective;
  for (std::size_t i = 0; i < offers.size() && kOffers.at(i) <= unconfirmed_.size(); ++i) {
    const auto digest = static_cast<std::int64_t>(unconfirmed_[kOffers.at(i) - 1].digest);
    offers.at(i) = {.digest = digest, .complement = ~digest};
  }
  lock.unlock();

  network_->run(
      {.kind = Kind::all_reduce, .dtype = DType::int64, .combine = Combine::max, .count = 2 * offers.size()},
      offers.data());
  const auto agreed = std::ranges::find_if_not(offers, &Offer::is_unanimous) - offers.begin();
  if (agreed == 0) explain(oldest);

  const auto count = static_cast<std::ptrdiff_t>(kOffers.at(agreed - 1));
  lock.lock();
  unconfirmed_.erase(unconfirmed_.begin(), unconfirmed_.begin() + count);
  *confirmed_ += count;
  return true;
}

void OrderCheck::explain(const Collective& own) const {
  std::vector<Collective> all(processes_, own);
  network_->run({.kind = Kind::all_gather, .dtype = DType::uint8, .count = sizeof(Collective)}, all.data());
  require_in_step(all, 0, members_);
  throw Error("the ranks are out of step before " + to_string(own));  // two digests have collided
}

}  // namespace sluice::detail
