#include <sluice/sluice.h>

#include <array>
#include <chrono>
#include <cmath>
#include <map>
#include <thread>

#include "tests/parallel/jobs.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::collectives_test {
namespace {

using parallel::Reduce;
using Named = std::map<std::string, Floats>;

/// Whole numbers, so that every order of summing gives the same.
Floats numbers_of(int rank, std::int64_t count) {
  Generator random(rank + 1);
  Floats numbers(count);
  for (float& number : numbers) number = static_cast<float>(random.below(41) - 20);
  return numbers;
}

Floats fold(int ranks, std::int64_t count, float (*combine)(float, float)) {
  Floats total = numbers_of(0, count);
  for (int rank = 1; rank < ranks; ++rank)
    std::ranges::transform(total, numbers_of(rank, count), total.begin(), combine);
  return total;
}

Floats sum_of(int ranks, std::int64_t count) {
  return fold(ranks, count, [](float a, float b) { return a + b; });
}

Floats part_of(const Floats& whole, int rank, int ranks) {
  return {whole.begin() + (std::ssize(whole) * rank / ranks),
          whole.begin() + (std::ssize(whole) * (rank + 1) / ranks)};
}

Floats joined(int ranks, std::int64_t count) {
  Floats all;
  for (int rank = 0; rank < ranks; ++rank)
    std::ranges::copy(numbers_of(rank, count), std::back_inserter(all));
  return all;
}

TEST_CASE("collectives equal plain loops, eager and compiled", "[ranks]") {
  for (const Job& job : jobs()) {
    for (const Shape& shape : {Shape{12}, Shape{12, 16, 9, 40}}) {
      const int ranks = job.ranks();
      const std::int64_t count = shape.size();
      const auto results = on_ranks(job, [&](const Communicator& world) {
        const auto all = [&](const Array& x) {
          barrier(world);
          return std::vector{
              all_reduce(x, world),
              all_reduce(x, world, Reduce::max),
              all_reduce(x, world, Reduce::min),
              astype(all_reduce(astype(x, DType::int64), world), DType::float32),
              astype(all_reduce(astype(x, DType::float64) + 1e9, world) - (1e9 * ranks), DType::float32),
              all_reduce(x * ranks, world, Reduce::mean),
              broadcast(x, world, ranks - 1),
              reduce_scatter(x, world),
              all_gather(x, world),
              x};
        };
        const Array x = array(numbers_of(world.rank(), count), shape);
        const auto compiled = compile(all);
        std::vector<std::vector<Floats>> runs;
        for (const std::vector<Array>& arrays : {all(x), compiled(x), compiled(x)}) {
          std::ranges::transform(arrays, std::back_inserter(runs.emplace_back()), values);
        }
        return runs;
      });
      for (const auto& [rank, runs] : results) {
        const Floats sum = sum_of(ranks, count);
        const std::vector<Floats> expected = {
            sum,
            fold(ranks, count, [](float a, float b) { return std::max(a, b); }),
            fold(ranks, count, [](float a, float b) { return std::min(a, b); }),
            sum,
            sum,
            sum,
            numbers_of(ranks - 1, count),
            part_of(sum, rank, ranks),
            joined(ranks, count),
            numbers_of(rank, count)};
        for (const std::vector<Floats>& run : runs) {
          for (std::size_t i = 0; i < expected.size(); ++i) {
            CAPTURE(job.name(), shape, rank, i);
            CHECK(relative_error(run[i], {expected[i].begin(), expected[i].end()}) < 1e-7);
          }
        }
      }
    }
  }
}

TEST_CASE("every rank gets one maximum and minimum, of NaNs and signed zeros too", "[ranks]") {
  // What the first rank brings, the last, and any between; then the maximum and the minimum.
  const std::vector<std::array<float, 5>> rows = {
      {NAN, 1, 1, NAN, NAN},         {1, NAN, 1, NAN, NAN},
      {-NAN, INFINITY, 1, NAN, NAN}, {-INFINITY, -NAN, 1, NAN, NAN},
      {-0.0F, 0, 0, 0, -0.0F},       {0, -0.0F, 0, 0, -0.0F},
      {-3, -1, -2, -1, -3},          {INFINITY, -INFINITY, 0, INFINITY, -INFINITY}};
  const auto column = [&](int index, int copies) {
    Floats numbers;
    for (std::size_t i = 0; i < rows.size() * copies; ++i) numbers.push_back(rows[i % rows.size()].at(index));
    return numbers;
  };
  const auto is_same = [](float a, float b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
  };
  for (const Job& job : jobs()) {
    for (const DType dtype : {DType::float32, DType::float64, DType::float16, DType::bfloat16}) {
      const auto results = on_ranks(job, [&](const Communicator& world) {
        const auto extremes = [&](const Array& x) {
          return std::vector{all_reduce(x, world, Reduce::max), reduce_scatter(x, world, Reduce::max),
                             all_reduce(x, world, Reduce::min), reduce_scatter(x, world, Reduce::min), x};
        };
        const Floats own =
            column(world.rank() == 0 ? 0 : 1 + (world.rank() < world.size() - 1), world.size());
        const Array x = astype(array(own, {std::ssize(own)}), dtype);
        std::vector<std::vector<Floats>> runs;
        for (const std::vector<Array>& arrays : {extremes(x), compile(extremes)(x)})
          std::ranges::transform(arrays, std::back_inserter(runs.emplace_back()), values);
        return std::pair(own, runs);
      });
      for (const auto& [rank, result] : results) {
        const std::vector expected{column(3, job.ranks()), column(3, 1), column(4, job.ranks()), column(4, 1),
                                   result.first};
        for (const std::vector<Floats>& run : result.second) {
          for (std::size_t i = 0; i < expected.size(); ++i) {
            CAPTURE(job.name(), to_string(dtype), rank, i, run[i]);
            CHECK(std::ranges::equal(run[i], expected[i], is_same));
          }
        }
      }
    }
  }
}

TEST_CASE("a collective's gradient is that of the sum of the ranks' outputs", "[ranks]") {
  for (const Job& job : jobs()) {
    const int ranks = job.ranks();
    const auto results = on_ranks(job, [&](const Communicator& world) {
      const Array x = parameter(ones({12}));
      const auto gradient = [&](const Array& y) {
        return values(grad(sum(y * array(numbers_of(world.rank(), y.size()), y.shape())), {x})[0]);
      };
      return Named{{"all_reduce", gradient(all_reduce(x, world))},
                   {"broadcast", gradient(broadcast(x, world, 1))},
                   {"reduce_scatter", gradient(reduce_scatter(x, world))},
                   {"all_gather", gradient(all_gather(x, world))}};
    });
    for (const auto& [rank, gradients] : results) {
      CAPTURE(job.name(), rank);
      CHECK(gradients == Named{{"all_reduce", sum_of(ranks, 12)},
                               {"broadcast", rank == 1 ? sum_of(ranks, 12) : Floats(12)},
                               {"reduce_scatter", joined(ranks, 12 / ranks)},
                               {"all_gather", part_of(sum_of(ranks, 12 * ranks), rank, ranks)}});
    }
  }
}

TEST_CASE("collectives keep the order of their calls, whichever operand is ready first", "[ranks]") {
  constexpr int kCalls = 40;
  for (const Job& job : jobs()) {
    const auto results = on_ranks(job, [&](const Communicator& world) {
      Generator random(world.rank() + 7);
      const Array slow = ones({96, 96});
      std::vector<Array> sums;
      for (int call = 0; call < kCalls; ++call) {
        Array x = full({}, call);
        for (std::int64_t delay = random.below(4); delay > 0; --delay) x = x + (0 * sum(matmul(slow, slow)));
        if (random.below(8) == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
        sums.push_back(all_reduce(x, world));
      }
      Floats read;
      for (const Array& each : sums) read.push_back(each.item<float>());
      return read;
    });
    for (const auto& [rank, sums] : results) {
      for (int call = 0; call < kCalls; ++call) CHECK(sums[call] == static_cast<float>(call * job.ranks()));
    }
  }
}

TEST_CASE("a graph keeps a collective whose result only other ranks use", "[ranks]") {
  for (const Job& job : jobs()) {
    const auto results = on_ranks(job, [&](const Communicator& world) {
      Graph graph;
      const Array x = graph.input("x", {});
      const Array total = all_reduce(x, world);
      return graph.compile({world.rank() == 0 ? total : x + 0})({ones({})})[0].item<float>();
    });
    for (const auto& [rank, value] : results) CHECK(value == static_cast<float>(rank == 0 ? job.ranks() : 1));
  }
}

TEST_CASE("each rank knows its place, and draws its own random numbers", "[ranks]") {
  for (const Job& job : jobs()) {
    seed(5);
    const auto lone = rand({}).item<float>();
    seed(5);
    const auto results = on_ranks(job, [&](const Communicator& world) {
      return std::tuple(world, values(all_gather(rand({}), world)), default_device());
    });
    for (auto [rank, result] : results) {
      auto& [world, draws, device] = result;
      CHECK(world.size() == job.ranks());
      CHECK(world.process() == rank / job.members);
      CHECK(world.servers() == job.servers);
      CHECK(world.device() == device);
      CHECK(std::ranges::count(world.describe(), '\n') == job.ranks() + job.servers);
      CHECK(draws[0] == lone);
      std::ranges::sort(draws);
      CHECK(std::ranges::adjacent_find(draws) == draws.end());
      CHECK(error_of([&] { all_reduce(ones({}), std::get<0>(result)); }).find("has ended") !=
            std::string::npos);
    }
  }
}

TEST_CASE("a barrier waits for the other ranks' queued work") {
  std::atomic<int> finished = 0;
  const Job job = job_of_one_process();
  const auto results = on_ranks(job, [&](const Communicator& world) {
    default_engine().push([&, rank = world.rank()] {
      std::this_thread::sleep_for(std::chrono::milliseconds(30 * rank));
      ++finished;
    });
    barrier(world);
    return finished.load();
  });
  for (const auto& [rank, seen] : results) CHECK(seen == job.ranks());
}

TEST_CASE("alone, a collective is a copy, and its mistakes are thrown at the call") {
  const Communicator alone;
  Array x = array({1, 2}, {2});
  const Array total = all_reduce(x, alone, Reduce::mean);
  x += 1;
  CHECK(values(total) == Floats{1, 2});
  CHECK(all_gather(ones({}), alone).shape() == Shape{1});
  check_throws([&] { broadcast(x, alone, 1); }, {"broadcast", "from 0 to 0"});
  check_throws([&] { all_reduce(astype(x, DType::int64), alone, Reduce::mean); }, {"all_reduce", "floats"});
  check_throws([&] { reduce_scatter(ones({}), alone); }, {"reduce_scatter", "scalar"});
  check_throws([&] { all_gather(Array(), alone); }, {"all_gather", "is undefined"});
}

}  // namespace
}  // namespace sluice::testing::collectives_test
