// collectives gpu|simulated [STEPS]: under mpirun, with one GPU for each process, times what a small
// all-reduce costs the host, and prints the medians in microseconds as JSON. See distributed.py.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "ops/comm/rank.h"
#include "ops/core/apply.h"
#include "ops/kernel/kernel.h"
#include "tests/support/simulated_gpu.h"
#include "tests/support/simulated_kernels.h"

namespace {

using namespace sluice;
using detail::Collective;
using detail::DeviceLink;

/// As many as ResNet-110 has.
constexpr int kBuckets = 14;
constexpr std::int64_t kElements = 256;
constexpr int kRounds = 5;

template <typename Work>
double microseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

/// Notes how long each collective keeps the GPU's submitting thread.
struct TimedLink final : DeviceLink {
  explicit TimedLink(std::unique_ptr<DeviceLink> link) : inner(std::move(link)) {}

  bool is_ready() override { return inner->is_ready(); }
  void abort() noexcept override { inner->abort(); }
  void close() override { inner->close(); }
  void convert(const detail::OrderKeys& keys, std::int64_t count, detail::Stream& stream) override {
    inner->convert(keys, count, stream);
  }
  void run(const Collective& collective, const void* in, void* out, detail::Stream& stream) override {
    submissions.push_back(microseconds_of([&] { inner->run(collective, in, out, stream); }));
  }

  std::unique_ptr<DeviceLink> inner;
  std::vector<double> submissions;
};

struct TimedLinker final : detail::DeviceLinker {
  std::string identify(Device device) override { return inner->identify(device); }
  std::string new_id() override { return inner->new_id(); }
  std::unique_ptr<DeviceLink> connect(const std::string& id, int rank, int ranks, Device device,
                                      detail::Escape escape) override {
    auto timed = std::make_unique<TimedLink>(inner->connect(id, rank, ranks, device, escape));
    link = timed.get();
    return timed;
  }

  detail::DeviceLinker* inner = nullptr;
  TimedLink* link = nullptr;
};

TimedLinker linker;

/// An all-reduce that goes straight to the link, with no check of the ranks' order.
struct Unchecked final : detail::Op {
  [[nodiscard]] std::string_view name() const override { return "unchecked_all_reduce"; }
  [[nodiscard]] std::vector<detail::TensorType> infer(
      std::span<const detail::TensorType> inputs) const override {
    return {inputs[0]};
  }
};

struct UncheckedKernel final : detail::Kernel {
  UncheckedKernel(const Unchecked& /*op*/, const detail::KernelRequest& /*request*/) {
    needs_.stream = detail::StreamRole::communication;
  }
  void run(const detail::KernelCall& call) const override {
    linker.link->run({.kind = Collective::Kind::all_reduce, .count = kElements}, call.inputs[0],
                     call.outputs[0], *call.stream);
  }
};

void measure(const parallel::Communicator& world, int steps) {
  if (linker.link == nullptr)
    throw Error("it needs two or more processes, with a GPU or an NCCL_HOSTID each");
  const auto train = [&](bool checked, bool reads) {
    Array x = zeros({kElements});
    for (int step = 0; step < steps; ++step) {
      for (int bucket = 0; bucket < kBuckets; ++bucket)
        x = checked ? all_reduce(x, world) : detail::apply(Unchecked(), {x});
      if (reads) x.wait();
    }
  };
  const std::map<std::string, std::function<void()>> forms = {
      {"step", [&] { train(true, false); }},
      {"step_unchecked", [&] { train(false, false); }},
      {"read_step", [&] { train(true, true); }},
      {"read_step_unchecked", [&] { train(false, true); }},
      // A barrier is one exchange of the check, and nothing else.
      {"exchange", [&] {
         for (int step = 1; step < steps; ++step) barrier(world);
       }}};

  const detail::OrderCheck& order = detail::CommunicatorAccess::rank(world)->team().order();
  std::map<std::string, std::vector<double>> figures;
  for (int round = 0; round <= kRounds; ++round) {
    for (const auto& [name, form] : forms) {
      barrier(world);
      const std::int64_t exchanged = order.exchanges();
      const double time = microseconds_of([&, &work = form] {
        work();
        barrier(world);
      });
      if (round == 0) continue;
      figures[name].push_back(time / steps);
      if (name.ends_with("step"))  // less the barrier's
        figures[name + "_exchanges"].push_back(static_cast<double>(order.exchanges() - exchanged - 1) /
                                               steps);
    }
  }
  figures["submission"] = linker.link->submissions;
  std::vector<std::string> fields{fmt::format(R"("ranks": {}, "buckets": {})", world.size(), kBuckets)};
  for (const auto& [name, values] : figures)
    fields.push_back(fmt::format(R"("{}": {:.2f})", name, median(values)));
  if (world.rank() == 0) fmt::print("{{{}}}\n", fmt::join(fields, ", "));
}

}  // namespace

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  const std::string device = argc > 1 ? argv[1] : "";
  const int steps =
      argc > 2 ? std::atoi(argv[2]) : 20;  // NOLINT(bugprone-unchecked-string-to-number-conversion)
  if ((device != "gpu" && device != "simulated") || steps < 1) {
    fmt::print(stderr, "usage: mpirun -n RANKS collectives gpu|simulated [STEPS]\n");
    return 2;
  }
  if (device == "simulated") {
    testing::simulate_gpu_kernels();
    testing::simulated_gpu().set_delays(1, {});
  }
  if (gpu_count() == 0 || detail::device_linker() == nullptr) {
    fmt::print("skipped: there is no GPU, or no NCCL\n");
    return kSkipped;
  }
  detail::register_kernel<Unchecked, UncheckedKernel>(Device::Kind::gpu);
  linker.inner = std::exchange(detail::device_linker(), &linker);

  parallel::LaunchOptions options{.devices_per_process = 1};
  for (int index = 0; index < (device == "gpu" ? gpu_count() : 1); ++index)
    options.devices.push_back(gpu(index));
  try {
    parallel::launch([&](const parallel::Communicator& world) { measure(world, steps); }, options);
  } catch (const Error& error) {
    fmt::print(stderr, "collectives: {}\n", error.what());
    return 1;
  }
}
