// What the engine adds to a step on all of this machine's cores: its mutex, and each parallel loop's fork and
// join. Prints two tables. See bench.py.
#include <fmt/format.h>
#include <sluice/sluice.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <thread>

#include "engine/scheduler/parallel.h"
#include "engine/scheduler/scheduler.h"
#include "models/models.h"
#include "train/console.h"

namespace {

using namespace sluice;

void print_mutex_row(bool eager) {
  constexpr int kSteps = 4;
  nn::Sequential net = models::resnet({.layers = 110});
  optim::Sgd sgd(net.parameters(), {.learning_rate = 1e-3, .momentum = 0.9});
  std::function<Array(const Array&, const Array&)> step = [&](const Array& x, const Array& y) {
    const Array loss = cross_entropy(net(x), y);
    sgd.minimize(loss);
    return detach(loss);
  };
  if (!eager) step = compile(step);
  const Array images = randn({128, 3, 28, 28});
  const Array labels = zeros({128}, {.dtype = DType::int64});
  step(images, labels);
  wait_all();

  detail::SpinMutex::Meter meter;
  detail::default_scheduler().meter_mutex(&meter);
  const training::Stopwatch time;
  for (int i = 0; i < kSteps; ++i) step(images, labels);
  wait_all();
  const double seconds = time.seconds();
  detail::default_scheduler().meter_mutex(nullptr);
  const auto held = static_cast<double>(meter.nanoseconds);
  fmt::print("| {} | {:.0f} | {} | {:.0f} | {:.2f} |\n", eager ? "Eager" : "Compiled", 1e3 * seconds / kSteps,
             meter.holds / kSteps, held / static_cast<double>(meter.holds), 1e-6 * held / kSteps);
}

/// Runs loops one after another, each with 20 µs of work for every worker. `loop(count, body)` is the
/// contestant.
template <typename Loop>
void print_loop_row(const char* name, int workers, const Loop& loop) {
  constexpr int kLoops = 5000;
  constexpr int kItemsEach = 4;
  constexpr double kItemSeconds = 5e-6;
  struct alignas(64) Item {
    std::thread::id thread;
    int stays = 0;
  };
  std::vector<Item> items(static_cast<std::size_t>(workers) * kItemsEach);
  const auto body = [&](std::int64_t begin, std::int64_t end) {
    const training::Stopwatch time;
    for (Item& item : std::span(items).subspan(begin, end - begin)) {
      if (std::exchange(item.thread, std::this_thread::get_id()) == std::this_thread::get_id()) ++item.stays;
    }
    while (time.seconds() < kItemSeconds * static_cast<double>(end - begin)) continue;
  };
  std::vector<double> seconds;
  for (int i = 0; i < kLoops; ++i) {
    const training::Stopwatch time;
    loop(std::ssize(items), body);
    seconds.push_back(time.seconds());
  }
  std::ranges::sort(seconds);
  double stays = 0;
  for (const Item& item : items) stays += item.stays;
  fmt::print("| {} | {:.2f} | {:.0f}% |\n", name, 1e6 * (seconds[kLoops / 2] - (kItemsEach * kItemSeconds)),
             100 * stays / static_cast<double>(kLoops * items.size()));
}

}  // namespace

int main() try {
  fmt::print(
      "| ResNet-110, batch 128 | Step, ms | Holds of the mutex | Each, ns | In all, ms "
      "|\n|---|---|---|---|---|\n");
  for (const bool eager : {false, true}) print_mutex_row(eager);

  const int workers = default_engine().threads();
  fmt::print(
      "\n| Loop on {} workers | Fork and join, µs | Items that stay on their thread |\n|---|---|---|\n",
      workers);
  default_engine().push([&] {
    print_loop_row("Sluice", workers,
                   [](std::int64_t count, const auto& body) { detail::parallel_for(count, 1, body); });
  });
  wait_all();
  tbb::task_arena(workers).execute([&] {
    print_loop_row("`tbb::parallel_for`", workers, [](std::int64_t count, const auto& body) {
      using Range = tbb::blocked_range<std::int64_t>;
      tbb::parallel_for(Range(0, count), [&](const Range& range) { body(range.begin(), range.end()); });
    });
  });
} catch (const std::exception& error) {
  fmt::print(stderr, "scheduling: {}\n", error.what());
  return 1;
}
