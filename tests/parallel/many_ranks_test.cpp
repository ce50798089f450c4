// One job for each test, of any size: the build runs them on 32 processes.
#include <sluice/sluice.h>

#include <cmath>

#include "tests/parallel/jobs.h"

namespace sluice::testing::many_ranks_test {
namespace {

using parallel::Reduce;

TEST_CASE("many ranks' collectives equal plain loops", "[ranks][many]") {
  const Job job = jobs().front();
  const int ranks = job.ranks();
  const std::int64_t part = 601;
  const auto value = [](int rank, std::int64_t i) {
    return static_cast<float>(((rank + 3) * (i + 1) % 41) - 20);
  };
  const auto results = on_ranks(job, [&](const Communicator& world) {
    Floats own;
    for (std::int64_t i = 0; i < ranks * part; ++i) own.push_back(value(world.rank(), i));
    const Array x = array(own, {ranks * part});
    own.resize(part);
    std::vector<Floats> all;
    for (const Array& each :
         {all_reduce(x, world), all_reduce(x, world, Reduce::max), broadcast(x, world, ranks - 1),
          reduce_scatter(x, world), all_gather(array(own, {part}), world)})
      all.push_back(values(each));
    return all;
  });
  for (const auto& [rank, actual] : results) {
    Floats sum(ranks * part);
    Floats largest(ranks * part, -INFINITY);
    Floats last;
    Floats gathered;
    for (std::int64_t i = 0; i < ranks * part; ++i) {
      for (int other = 0; other < ranks; ++other) {
        sum[i] += value(other, i);
        largest[i] = std::max(largest[i], value(other, i));
      }
      last.push_back(value(ranks - 1, i));
      gathered.push_back(value(static_cast<int>(i / part), i % part));
    }
    const Floats scattered(sum.begin() + (rank * part), sum.begin() + ((rank + 1) * part));
    const std::vector expected{sum, largest, last, scattered, gathered};
    for (std::size_t i = 0; i < expected.size(); ++i) {
      CAPTURE(rank, i);
      CHECK((actual[i] == expected[i]));
    }
  }
}

/// Trains on this rank's share of batches of `rows`, and never waits until the end.
Floats train(const Communicator& world, int rows, const parallel::DistributeOptions& options) {
  constexpr int kFeatures = 16;
  seed(3);
  nn::Sequential model(nn::Linear(kFeatures, 48), nn::Tanh(), nn::Linear(48, 32), nn::Tanh(),
                       nn::Linear(32, 5));
  optim::Sgd sgd(model.parameters(), {.learning_rate = 0.1, .momentum = 0.9});
  distribute(model, sgd, world, options);
  const auto step =
      compile([&](const Array& x, const Array& y) { sgd.minimize(cross_entropy(model(x), y)); });
  const int share = rows / world.size();
  Generator random(11);
  for (int number = 0; number < 8; ++number) {
    Floats x;
    std::vector<std::int64_t> y;
    for (int row = 0; row < rows; ++row) {
      const bool is_own = row / share == world.rank();
      for (int feature = 0; feature < kFeatures; ++feature) {
        const auto drawn = static_cast<float>(random.uniform(-1, 1));
        if (is_own) x.push_back(drawn);
      }
      if (is_own) y.push_back((row + number) % 5);
    }
    step(array(x, {share, kFeatures}), array(y, {share}));
  }
  Floats weights;
  for (const nn::Parameter& each : model.parameters())
    std::ranges::copy(values(each.value), std::back_inserter(weights));
  return weights;
}

TEST_CASE("many ranks train as one does with the whole batch, with and without servers", "[ranks][many]") {
  for (const Job& job : jobs()) {
    const int rows = 2 * job.ranks();
    const Floats alone = train({}, rows, {});
    const auto results = on_ranks(job, [&](const Communicator& world) {
      const Floats weights =
          train(world, rows, {.store = parallel::StoreType::dist_sync, .bucket_bytes = 2048});
      return std::pair(weights, is_same_everywhere(weights, world));
    });
    for (const auto& [rank, outcome] : results) {
      CAPTURE(job.name(), rank);
      CHECK(outcome.second);
      CHECK(relative_error(outcome.first, {alone.begin(), alone.end()}) < (on_real_gpu() ? 3e-3 : 1e-5));
    }
  }
}

}  // namespace
}  // namespace sluice::testing::many_ranks_test
