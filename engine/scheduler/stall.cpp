#include "engine/scheduler/stall.h"

#include <fmt/format.h>

#include <algorithm>

namespace sluice::detail {
namespace {

/// Returns the latest earlier node whose use of a variable conflicts with a use by `node`.
const Node* blocker_of(const Node& node) {
  for (const Node* earlier = node.older; earlier != nullptr; earlier = earlier->older) {
    for (const Use& use : node.uses) {
      const auto clashes = [&](const Use& other) {
        return other.variable == use.variable && (use.access != Access::read || other.access != Access::read);
      };
      if (std::ranges::any_of(earlier->uses, clashes)) return earlier;
    }
  }
  return nullptr;
}

std::string state_of(const Node& node) {
  if (node.blockers > 0) {
    const Node* blocker = blocker_of(node);
    return blocker != nullptr ? fmt::format("waits for node {}", blocker->sequence)
                              : "waits for a thread that is reading one of its variables";
  }
  if (node.channel != nullptr) return "waits for the other ranks";
  if (node.device.is_gpu()) return "is queued on " + to_string(node.device);
  if (node.is_queued) return "is ready, and waits for a worker";
  return node.has_completion ? "waits for its Completion" : "is running";
}

}  // namespace

std::string describe_waits(const Node* oldest) {
  constexpr std::size_t kMostLines = 20;
  std::string lines;
  std::size_t count = 0;
  for (const Node* node = oldest; node != nullptr; node = node->newer) {
    if (++count <= kMostLines)
      lines += fmt::format("  node {}, {}, {}\n", node->sequence, node->outline(), state_of(*node));
  }
  return count > kMostLines ? fmt::format("{}  and {} more\n", lines, count - kMostLines) : lines;
}

}  // namespace sluice::detail
