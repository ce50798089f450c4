// The check of the ranks' order, with threads for processes, and what the engine holds back until it is done.
#include <sluice/sluice.h>

#include <chrono>
#include <thread>

#include "engine/scheduler/scheduler.h"
#include "ops/comm/order_check.h"
#include "ops/comm/team.h"
#include "ops/core/apply.h"
#include "ops/kernel/kernel.h"
#include "tests/io/support.h"
#include "tests/parallel/jobs.h"
#include "tests/support/simulated_gpu.h"

namespace sluice::testing::order_check_test {
namespace {

using namespace std::chrono_literals;
using detail::Collective;
using detail::OrderCheck;
using io::testing::Says;

/// It has only collectives, which go through a team.
class ThreadNetwork final : public detail::Network {
 public:
  ThreadNetwork(detail::Team& all, int process) : all_(all), process_(process) {}

  void run(const Collective& collective, void* buffer) override {
    const std::size_t own =
        collective.kind == Collective::Kind::all_gather ? process_ * collective.bytes() : 0;
    all_.run(process_, collective, static_cast<std::byte*>(buffer) + own, buffer);
  }

  [[nodiscard]] int process() const override { return process_; }
  [[nodiscard]] const std::vector<std::string>& places() const override { std::abort(); }
  void gather(const void* /*own*/, void* /*all*/, std::size_t /*bytes*/) override { std::abort(); }
  void choose_workers(int /*count*/) override { std::abort(); }
  void exchange(std::span<const detail::Outgoing> /*sent*/,
                std::span<const detail::Incoming> /*received*/) override {
    std::abort();
  }
  int receive_request(void* /*request*/, std::size_t /*bytes*/) override { std::abort(); }
  void send_later(const detail::Outgoing& /*message*/, std::shared_ptr<const void> /*owner*/) override {
    std::abort();
  }
  void leave() override { std::abort(); }
  [[noreturn]] void abort(const std::string& /*reason*/) noexcept override { std::abort(); }

 private:
  detail::Team& all_;
  int process_;
};

struct Verdict {
  std::string error;
  std::int64_t confirmed = 0;
  std::int64_t exchanges = 0;
};

/// Each process records its calls in bursts of random lengths up to `burst`, or all at once if that is 0.
std::vector<Verdict> check_calls(const std::vector<std::vector<Collective>>& calls, int burst) {
  const int processes = static_cast<int>(calls.size());
  detail::Team all({.members = processes}, nullptr, 60);
  std::vector<Verdict> verdicts(processes);
  std::vector<std::jthread> threads;
  for (int process = 0; process < processes; ++process) {
    threads.emplace_back([&, process] {
      ThreadNetwork network(all, process);
      OrderCheck order(&network, processes, 2);
      Generator random(process + 1);
      verdicts[process].error = error_of([&] {
        for (const Collective& call : calls[process]) {
          order.record(call);
          if (burst > 0 && random.below(burst) == 0) order.confirm();
        }
        order.confirm();
      });
      verdicts[process].confirmed = *order.agreement().confirmed;
      verdicts[process].exchanges = order.exchanges();
    });
  }
  threads.clear();
  return verdicts;
}

std::vector<Collective> reductions(int count) {
  std::vector<Collective> calls;
  for (int i = 0; i < count; ++i)
    calls.push_back({.kind = Collective::Kind::all_reduce, .count = 1 + (i % 14)});
  return calls;
}

TEST_CASE("one exchange confirms many collectives, however unevenly the processes make them") {
  for (const int burst : {0, 1, 7, 100}) {
    for (const Verdict& verdict : check_calls(std::vector(5, reductions(1000)), burst)) {
      CAPTURE(burst);
      CHECK(verdict.error.empty());
      CHECK(verdict.confirmed == 1000);
      if (burst == 0) CHECK(verdict.exchanges == 4);  // 512, 384, 96 and 8
    }
  }
}

TEST_CASE("a difference in any field, at any place, is named, and only what precedes it is confirmed") {
  const std::vector<std::function<void(Collective&)>> changes = {
      [](Collective& call) { call.kind = Collective::Kind::reduce_scatter; },
      [](Collective& call) { call.dtype = DType::float64; },
      [](Collective& call) { call.combine = detail::Combine::min; },
      [](Collective& call) { call.among = detail::RankScope::process; },
      [](Collective& call) { call.on_gpu = true; },
      [](Collective& call) { call.root = 1; },
      [](Collective& call) { call.count += std::int64_t{1} << 32; },
      [](Collective& call) { call.key = -1; }};
  Generator random(5);
  for (int trial = 0; trial < 48; ++trial) {
    std::vector calls(4, reductions(200));
    const std::int64_t odd = random.below(4);
    const std::int64_t place = trial < 2 ? 199 * trial : random.below(200);
    changes[trial % changes.size()](calls[odd][place]);
    for (const Verdict& verdict : check_calls(calls, 10 * (trial % 3))) {
      CAPTURE(trial, odd, place);
      CHECK_THAT(verdict.error, Says("out of step: rank " + std::to_string(2 * odd) + " is at " +
                                     to_string(calls[odd][place]) + ","));
      CHECK(verdict.confirmed == place);
    }
  }
}

/// Its one collective is confirmed when the test says so.
struct DoubtedChannel final : detail::Channel {
  DoubtedChannel() : Channel(detail::default_scheduler().new_variable()) {}
  void abandon(const std::string& /*reason*/) noexcept override {}
  [[nodiscard]] detail::Agreement agreement() const override { return {.confirmed = confirmed, .needed = 1}; }
  void finished() override {}

  std::shared_ptr<std::atomic<std::int64_t>> confirmed = std::make_shared<std::atomic<std::int64_t>>(0);
};

/// Copies a float on the GPU and counts its runs: as a collective if it has a channel.
struct Counted final : detail::Op {
  explicit Counted(std::shared_ptr<detail::Channel> line = nullptr) : channel(std::move(line)) {}
  [[nodiscard]] std::string_view name() const override { return channel != nullptr ? "doubted" : "counted"; }
  [[nodiscard]] std::vector<detail::TensorType> infer(
      std::span<const detail::TensorType> inputs) const override {
    return {inputs[0]};
  }

  std::shared_ptr<detail::Channel> channel;
  static inline std::atomic<int> runs = 0;
};

struct CountedKernel final : detail::Kernel {
  CountedKernel(const Counted& op, const detail::KernelRequest& /*request*/) {
    needs_.channel = op.channel;
    if (op.channel != nullptr) needs_.stream = detail::StreamRole::communication;
  }
  void run(const detail::KernelCall& call) const override {
    enqueue(*call.stream, [from = call.input(0), to = call.output(0)] {
      *to = *from;
      ++Counted::runs;
    });
  }
};

const bool registered = detail::register_kernel<Counted, CountedKernel>(Device::Kind::gpu);

TEST_CASE("GPUs run on past an unconfirmed collective, but the host sees nothing that follows from it") {
  if (!on_simulated_gpu()) SKIP("it counts what reaches the simulated streams");
  const auto channel = std::make_shared<DoubtedChannel>();
  const Array x = full({}, 3);
  const Array reduced = detail::apply(Counted(channel), {x});
  CHECK((x + 1).item<float>() == 4);

  const Array here = detail::apply(Counted(), {reduced});
  const Array elsewhere = detail::apply(Counted(), {to_device(here, gpu(1))});
  std::atomic<int> seen = 0;
  std::vector<std::jthread> readers;
  for (const Array& each : {reduced, here, elsewhere})
    readers.emplace_back([&seen, each] { seen += static_cast<int>(each.item<float>()); });
  while (Counted::runs < 3) std::this_thread::sleep_for(1ms);
  std::this_thread::sleep_for(100ms);
  CHECK(seen == 0);
  *channel->confirmed = 1;
  readers.clear();
  CHECK(seen == 9);
}

}  // namespace
}  // namespace sluice::testing::order_check_test
