// A program with its memory laid out and its steps grouped into engine nodes.
#pragma once

#include <sluice/graph.h>

#include <cstddef>
#include <vector>

#include "graph/program.h"

namespace sluice::detail {

/// Where a value or a workspace lives. A run's bases are its externals, then its results, then its
/// arenas.
struct Address {
  std::size_t base = 0;
  std::size_t offset = 0;
};

struct ArenaSize {
  Device device;
  /// On the CPU, a GPU that copies to or from it, for which it is pinned. Otherwise `device`.
  Device user;
  std::size_t bytes;
};

/// Consecutive steps on one stream, which run as one node.
struct Segment {
  struct BaseUse {
    std::size_t base;
    Access access;
  };

  std::size_t begin;
  std::size_t end;
  Device device;
  StreamRole role;
  /// The externals and results that it touches.
  std::vector<BaseUse> uses{};
  /// The earlier segments that it must follow for the sake of the arenas.
  std::vector<std::size_t> after{};
};

struct Plan {
  Program program;
  /// One for each value.
  std::vector<Address> values;
  /// One for each step.
  std::vector<Address> workspaces;
  std::vector<ArenaSize> arenas;
  std::vector<Segment> segments;
  /// Summed over the devices.
  MemoryPlan memory;

  [[nodiscard]] std::size_t first_result() const { return program.externals.size(); }
  [[nodiscard]] std::size_t first_arena() const { return first_result() + program.results.size(); }
};

/// Runs the passes on a recorded program, and plans it.
Plan make_plan(Program program, const CompileOptions& options);

}  // namespace sluice::detail
