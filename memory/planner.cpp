#include "memory/planner.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "memory/occupancy.h"
#include "memory/precedence.h"

namespace sluice::detail {
namespace {

using std::size_t;

/// Groups a buffer with the buffers that successively replace it in place. They share one offset.
struct InPlaceChain {
  size_t bytes;
  size_t first_step;
  /// The last step includes the slack.
  size_t last_step;
  /// This is the last buffer of the in-place chain.
  size_t last_buffer;
};

struct Packing {
  std::vector<size_t> offsets;
  size_t arena = 0;
};

class Planner {
 public:
  Planner(const std::vector<PlanStep>& steps, const std::vector<PlanBuffer>& buffers, size_t alignment)
      : steps_(steps),
        buffers_(buffers),
        alignment_(alignment),
        precedence_(steps),
        tenant_of_(buffers.size()) {}

  ArenaPlan plan(size_t allowance) {
    form_tenants();
    const size_t peak = peak_of_live_bytes();
    const Packing packing = best_packing(peak + allowance);
    order_reuse(packing);

    ArenaPlan plan{.offsets = {}, .edges = {}, .sizes = {.arena = packing.arena, .peak_live = peak}};
    for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
      plan.offsets.push_back(packing.offsets[tenant_of_[buffer]]);
      plan.sizes.unshared += padded_size(buffer);
    }
    for (const auto& [before, after] : edges_) plan.edges.push_back({.before = before, .after = after});
    return plan;
  }

 private:
  [[nodiscard]] size_t padded_size(size_t buffer) const {
    return (buffers_[buffer].bytes + alignment_ - 1) / alignment_ * alignment_;
  }

  /// Returns the last step at which a buffer is reserved, ignoring its use by step `except`.
  [[nodiscard]] size_t reserved_until(size_t buffer, size_t except = SIZE_MAX) const {
    size_t last = 0;
    for (const size_t step : buffers_[buffer].uses) {
      if (step != except) last = std::max(last, step + steps_[step].slack);
    }
    return last;
  }

  void form_tenants() {
    std::vector<size_t> by_birth(buffers_.size());
    std::iota(by_birth.begin(), by_birth.end(), 0);
    std::ranges::stable_sort(by_birth, {}, [&](size_t buffer) { return buffers_[buffer].uses.front(); });

    for (const size_t buffer : by_birth) {
      const size_t birth = buffers_[buffer].uses.front();
      const auto replaced = std::ranges::find_if(buffers_[buffer].may_replace, [&](size_t old) {
        return buffers_[old].uses.front() < birth && buffers_[old].uses.back() == birth &&
               reserved_until(old, birth) < birth && padded_size(old) == padded_size(buffer) &&
               tenants_[tenant_of_[old]].last_buffer == old;
      });
      if (replaced == buffers_[buffer].may_replace.end()) {
        tenant_of_[buffer] = tenants_.size();
        tenants_.push_back(
            {.bytes = padded_size(buffer), .first_step = birth, .last_step = 0, .last_buffer = 0});
      } else {
        tenant_of_[buffer] = tenant_of_[*replaced];
        put_uses_before(*replaced, birth);
      }
      InPlaceChain& tenant = tenants_[tenant_of_[buffer]];
      tenant.last_step = reserved_until(buffer);
      tenant.last_buffer = buffer;
    }
  }

  [[nodiscard]] size_t peak_of_live_bytes() const {
    std::vector<size_t> born(steps_.size());
    std::vector<size_t> dying(steps_.size());
    for (const InPlaceChain& tenant : tenants_) {
      born[tenant.first_step] += tenant.bytes;
      dying[buffers_[tenant.last_buffer].uses.back()] += tenant.bytes;
    }
    size_t live = 0;
    size_t peak = 0;
    for (size_t step = 0; step < steps_.size(); ++step) {
      live += born[step];
      peak = std::max(peak, live);
      live -= dying[step];
    }
    return peak;
  }

  /// Optimal packing is NP-hard. Each of these greedy orders suits some schedules.
  [[nodiscard]] Packing best_packing(size_t target) const {
    using Rank = std::pair<size_t, size_t> (*)(size_t bytes, size_t span);
    constexpr std::array<Rank, 3> kRanks = {
        [](size_t bytes, size_t span) { return std::pair(bytes, span); },
        [](size_t bytes, size_t span) { return std::pair(span, bytes); },
        [](size_t bytes, size_t span) { return std::pair(bytes * span, bytes); }};
    const size_t good_enough = target + (target / 100);
    // Avoiding new edges compares every pair of tenants, so it is tried only up to this many.
    constexpr size_t kMostToCompare = 4096;

    Packing best{.offsets = {}, .arena = SIZE_MAX};
    std::vector<size_t> order(tenants_.size());
    for (const bool spare_edges : {true, false}) {
      if (spare_edges && (precedence_.is_total() || tenants_.size() > kMostToCompare)) continue;
      for (const Rank rank : kRanks) {
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, std::greater(), [&](size_t index) {
          return rank(tenants_[index].bytes, tenants_[index].last_step - tenants_[index].first_step + 1);
        });
        Packing packing = pack(order, spare_edges ? target : 0);
        if (packing.arena < best.arena) best = std::move(packing);
        if (best.arena <= good_enough) return best;
      }
    }
    return best;
  }

  struct Placed {
    size_t offset;
    InPlaceChain tenant;
  };

  /// Returns the lowest offset at which `tenant` would need no new dependency edge.
  [[nodiscard]] size_t lowest_ordered_gap(const std::vector<Placed>& by_offset,
                                          const InPlaceChain& tenant) const {
    size_t offset = 0;
    for (const auto& [begin, other] : by_offset) {
      if (begin >= offset + tenant.bytes) break;
      if (begin + other.bytes <= offset) continue;
      const bool live_together = other.first_step <= tenant.last_step && tenant.first_step <= other.last_step;
      if (live_together || !(ends_before(other, tenant) || ends_before(tenant, other)))
        offset = begin + other.bytes;
    }
    return offset;
  }

  /// Places the tenants in `order`, preferring offsets below `edge_free_limit` that need no new edge.
  [[nodiscard]] Packing pack(const std::vector<size_t>& order, size_t edge_free_limit) const {
    Packing packing{.offsets = std::vector<size_t>(tenants_.size())};
    Occupancy occupancy(steps_.size());
    std::vector<Placed> by_offset;
    for (const size_t index : order) {
      const InPlaceChain& tenant = tenants_[index];
      const size_t last_step = std::min(tenant.last_step, steps_.size() - 1);
      size_t offset = lowest_ordered_gap(by_offset, tenant);
      if (offset + tenant.bytes > edge_free_limit)
        offset = occupancy.find_gap(tenant.first_step, last_step, tenant.bytes);

      occupancy.take(tenant.first_step, last_step, offset, tenant.bytes);
      if (edge_free_limit > 0) {
        by_offset.insert(std::ranges::upper_bound(by_offset, offset, {}, &Placed::offset),
                         {.offset = offset, .tenant = tenant});
      }
      packing.offsets[index] = offset;
      packing.arena = std::max(packing.arena, offset + tenant.bytes);
    }
    return packing;
  }

  [[nodiscard]] bool ends_before(const InPlaceChain& first, const InPlaceChain& second) const {
    return std::ranges::all_of(buffers_[first.last_buffer].uses,
                               [&](size_t step) { return precedence_.before(step, second.first_step); });
  }

  void put_uses_before(size_t buffer, size_t step) {
    const std::vector<size_t>& uses = buffers_[buffer].uses;
    for (const size_t use : uses) {
      const bool implied =
          use == step || precedence_.before(use, step) || precedence_.before(use, uses.back());
      if (!implied) edges_.emplace(use, step);
    }
  }

  /// Walks the schedule, tracking the last tenant of each range of the arena, and orders each tenant after
  /// the tenants that it displaces.
  void order_reuse(const Packing& packing) {
    constexpr size_t kNobody = SIZE_MAX;
    std::map<size_t, size_t> holder_from{{0, kNobody}};
    const auto split = [&](size_t offset) {
      return holder_from.try_emplace(offset, std::prev(holder_from.upper_bound(offset))->second).first;
    };
    for (size_t index = 0; index < tenants_.size(); ++index) {
      const InPlaceChain& tenant = tenants_[index];
      if (tenant.bytes == 0) continue;
      const auto begin = split(packing.offsets[index]);
      const auto end = split(packing.offsets[index] + tenant.bytes);
      for (auto range = begin; range != end; ++range) {
        if (range->second != kNobody) put_uses_before(tenants_[range->second].last_buffer, tenant.first_step);
      }
      holder_from.erase(std::next(begin), end);
      begin->second = index;
    }
  }

  const std::vector<PlanStep>& steps_;
  const std::vector<PlanBuffer>& buffers_;
  size_t alignment_;
  Precedence precedence_;
  /// The tenants are sorted by their first steps.
  std::vector<InPlaceChain> tenants_;
  std::vector<size_t> tenant_of_;
  std::set<std::pair<size_t, size_t>> edges_;
};

}  // namespace

ArenaPlan plan_arena(const std::vector<PlanStep>& steps, const std::vector<PlanBuffer>& buffers,
                     size_t alignment, size_t allowance) {
  return Planner(steps, buffers, alignment).plan(allowance);
}

}  // namespace sluice::detail
