// Runs the programs of ops/cuda/grid.h on the CPU, one thread at a time. The build puts this header
// before the kernels' own source files, in place of launch.cuh.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "engine/gpu/stream.h"
#include "memory/pool.h"
#include "ops/cuda/grid.h"
#include "tests/support/simulated_gpu.h"

namespace sluice::detail::cuda {

/// What a test can break in the simulated GPU, to see that a trial finds it.
enum class Defect : std::uint8_t { none, shuffles, grid_barrier, cub, recurrent_layer };
inline std::atomic<Defect> planted_defect{Defect::none};

/// A GPU runs blocks, and the threads of a step, in any order. A race shows as a difference between
/// these two.
enum class Order : std::uint8_t { ascending, descending };

template <typename Index, typename Visit>
void visit_in(Order order, Index count, const Visit& visit) {
  for (Index i = 0; i < count; ++i) visit(order == Order::ascending ? i : count - 1 - i);
}

/// Runs each launch at once.
class SimulatedStream final : public Stream {
 public:
  explicit SimulatedStream(Order order) : order_(order) {}

  std::unique_ptr<Event> record() override { throw std::logic_error("a kernel may not record events"); }
  void wait(Event& /*event*/) override { throw std::logic_error("a kernel may not wait"); }
  std::unique_ptr<Event> record_time() override { return record(); }
  Stream& branch(std::size_t /*index*/) override { throw std::logic_error("a kernel has one stream"); }
  std::unique_ptr<Capture> capture(const std::function<void()>& /*work*/) override {
    throw std::logic_error("a kernel may not capture");
  }
  void replay(Capture& /*work*/) override { throw std::logic_error("a kernel may not replay"); }

  template <typename Program>
  void launch(std::int64_t blocks, const Program& program) {
    if (blocks < 1) throw std::logic_error("CUDA refuses an empty grid");
    static_assert(sizeof(Program) <= kMostProgramBytes, "more than a kernel's arguments may hold");
    ++launches_;
    const auto run_block = [&](std::int64_t index, int stage) {
      typename Program::Shared shared;
      std::memset(&shared, kPoison, sizeof(shared));
      Block block{index, stage, order_};
      program.run(block, shared);
    };
    int stages = 1;
    if constexpr (Staged<Program>) stages = program.stages;
    if (planted_defect == Defect::grid_barrier) {
      visit_in(order_, blocks, [&](std::int64_t index) {
        for (int stage = 0; stage < stages; ++stage) run_block(index, stage);
      });
      return;
    }
    for (int stage = 0; stage < stages; ++stage)
      visit_in(order_, blocks, [&](std::int64_t index) { run_block(index, stage); });
  }

  [[nodiscard]] int launches() const { return launches_; }

 private:
  struct Block {
    std::int64_t index;
    int stage;
    Order order;

    template <typename T>
    [[nodiscard]] Fixed<T, kThreads> local() const {
      return {};
    }

    template <typename Step>
    void each(const Step& step) const {
      visit_in(order, kThreads, step);
    }

    /// Warps run one after the other, and the threads of a warp meet at each shuffle.
    template <typename Make, typename Merge, typename Use>
    void each_merging(int count, int spacing, const Make& make, const Merge& merge, const Use& use) const {
      const int reach = planted_defect == Defect::shuffles ? kWarp / 2 : kWarp;
      visit_in(order, kThreads / kWarp, [&](int warp) {
        const int first = warp * kWarp;
        std::array<decltype(make(0)), kWarp> values;
        visit_in(order, kWarp, [&](int lane) { values[lane] = make(first + lane); });
        for (int half = count / 2; half > 0; half /= 2) {
          for (int lane = 0; lane < kWarp; ++lane) {
            const int other = lane + (half * spacing);
            values[lane] = merge(first + lane, half, values[lane], values[other < reach ? other : lane]);
          }
        }
        visit_in(order, kWarp, [&](int lane) { use(first + lane, values[lane]); });
      });
    }
  };

  Order order_;
  int launches_ = 0;
};

/// While it is set, launches on the engine's simulated streams are only counted.
inline std::atomic<bool> skips_work{false};

template <typename Program>
void Launcher<Program>::launch(Stream& stream, std::int64_t blocks, const Program& program) {
  if (auto* direct = dynamic_cast<SimulatedStream*>(&stream)) return direct->launch(blocks, program);
  testing::enqueue(stream, [blocks, program] {
    if (!skips_work) SimulatedStream(Order::ascending).launch(blocks, program);
  });
}

}  // namespace sluice::detail::cuda
