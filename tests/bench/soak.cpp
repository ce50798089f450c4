// soak SECONDS FOLDER: runs eager and compiled work of every kind from several threads, checks its results,
// and prints the memory in use nine times on the way. It fails if a result is wrong, or if the last third of
// a run of minutes held a twentieth more memory than the middle third.
#include <fmt/format.h>
#include <malloc.h>
#include <sluice/io.h>
#include <sluice/sluice.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <functional>
#include <future>
#include <random>
#include <thread>

namespace {

using namespace sluice;
using Random = std::minstd_rand;
/// Does one small piece of work, and waits for it.
using Round = std::function<void(Random&)>;

std::int64_t up_to(Random& random, std::int64_t most) {
  return std::uniform_int_distribution<std::int64_t>(1, most)(random);
}

void expect_close(const Array& a, const Array& b, const std::string& what) {
  if (!(max(abs(a - b)).item<float>() < 1e-3)) throw Error(what + " gave a wrong result");
}

nn::Sequential network() {
  return nn::Sequential(nn::Conv2d(3, 16, 3, {.padding = 1}), nn::BatchNorm(16), nn::Relu(),
                        nn::GlobalAvgPool2d(), nn::Flatten(), nn::Linear(16, 4));
}

/// Eager gradients at ever new shapes, beside the formula. Now and then a call fails.
Round scripting() {
  return [](Random& random) {
    const Array x = randn({up_to(random, 200), up_to(random, 200)});
    const Array w = parameter(randn({x.shape()[1], up_to(random, 50)}));
    const Array y = matmul(x, w);
    expect_close(grad(mean(square(y)), {w})[0], matmul(transpose(x), y) * (2.0 / y.size()), "eager work");
    if (up_to(random, 20) > 1) return;
    try {
      cross_entropy(x, full({x.shape()[0]}, 1000, {.dtype = DType::int64})).wait();
    } catch (const Error&) {
      return;
    }
    throw Error("a bad label went unnoticed");
  };
}

/// One model trains for the whole run, from a loader, and saves checkpoints.
Round train_rounds(const std::filesystem::path& file) {
  struct Run {
    nn::Sequential net = network();
    optim::Adam adam{net.parameters()};
    io::Checkpointer checkpoints{net};
    Array labels = randint(0, 4, {250});
    io::ArrayLoader loader{
        io::make_array_dataset(
            {randn({250, 3, 8, 8}) + reshape(astype(labels, DType::float32), {250, 1, 1, 1}), labels}),
        {.batch_size = 32, .shuffle = true, .threads = 2}};
    Compiled<Array(const Array&, const Array&)> step{[this](const Array& x, const Array& y) {
      Array loss = cross_entropy(net(x), y);
      adam.minimize(loss);
      return loss;
    }};
    std::int64_t epoch = 0;
  };
  return [run = std::make_shared<Run>(), file](Random& /*unused*/) {
    Array loss;
    for (const io::ArrayBatch& batch : run->loader.epoch(run->epoch))
      loss = run->step(batch.arrays[0], batch.arrays[1]);
    if (!(loss.item<float>() < 10)) throw Error("the training diverged");
    if (run->epoch++ % 50 == 0) run->checkpoints.save(file);
  };
}

/// Models are made, compiled, trained for a step beside an eager twin, and dropped.
Round churning() {
  return [](Random& random) {
    const Array x = randn({up_to(random, 16), up_to(random, 64)});
    const Array start = randn({x.shape()[1], 8});
    const auto trained = [&](bool compiled) {
      Array w = parameter(start);
      optim::Sgd sgd({{"w", w}}, {.momentum = 0.9});
      std::function<void(const Array&)> step = [&](const Array& in) {
        sgd.minimize(mean(tanh(matmul(in, w))));
      };
      if (compiled) step = compile(step, {.merge_nodes = up_to(random, 2) == 1});
      step(x);
      return w;
    };
    expect_close(trained(true), trained(false), "a new plan");
  };
}

/// It sees more shapes than the predictor keeps plans.
Round serving() {
  const auto net = std::make_shared<nn::Sequential>(network());
  net->eval();
  return [net, predictor = Predictor(*net, zeros({1, 3, 8, 8}))](Random& random) {
    const NoGrad no_grad;
    const Array x = randn({up_to(random, 8), 3, 8, 4 + up_to(random, 8)});
    expect_close(predictor(x), (*net)(x), "the predictor");
  };
}

double resident_mib() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * static_cast<double>(getpagesize()) / (1U << 20U);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    fmt::print(stderr, "usage: soak SECONDS FOLDER\n");
    return 2;
  }
  const Round server = serving();
  const Round trainer = train_rounds(std::filesystem::path(argv[2]) / "soak.safetensors");
  const std::vector<Round> works{scripting(), trainer, churning(), server, server};
  std::atomic<bool> over = false;
  std::atomic<std::int64_t> rounds = 0;
  std::vector<std::future<void>> threads;
  for (const Round& work : works) {
    threads.push_back(std::async(std::launch::async, [&, seed = threads.size() + 1] {
      try {
        // A thread lasts for a hundred rounds, so that what each leaves behind adds up.
        for (Random random(seed); !over;) {
          std::async(std::launch::async, [&] {
            for (int round = 0; round < 100 && !over; ++round, ++rounds) work(random);
          }).get();
        }
      } catch (...) {
        over = true;
        throw;
      }
    }));
  }

  constexpr int kReadings = 9;
  const std::chrono::duration<double> interval(std::stod(argv[1]) / kReadings);
  std::vector<double> resident;
  fmt::print(
      "| Seconds | Rounds | Resident, MiB | In use on the heap | In the pools |\n|---|---|---|---|---|\n");
  while (resident.size() < kReadings && !over) {
    std::this_thread::sleep_for(interval);
    resident.push_back(resident_mib());
    const MemoryUsage pools = memory_usage();
    fmt::print("| {:.0f} | {} | {:.1f} | {:.1f} | {:.1f} |\n", interval.count() * std::ssize(resident),
               rounds.load(), resident.back(), static_cast<double>(mallinfo2().uordblks) / (1U << 20U),
               static_cast<double>(pools.in_use + pools.cached) / (1U << 20U));
    std::fflush(stdout);
  }
  over = true;
  for (std::future<void>& thread : threads) thread.get();
  const auto most_in_third = [&](int third) {
    return std::ranges::max(std::span(resident).subspan(3 * third, 3));
  };
  constexpr std::chrono::minutes kWarmUp(1);
  return 3 * interval < kWarmUp || most_in_third(2) <= 1.05 * most_in_third(1) ? 0 : 1;
}
