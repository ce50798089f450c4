#include <sluice/sluice.h>

#include <future>

#include "engine/scheduler/scheduler.h"
#include "ops/core/array_data.h"
#include "tests/parallel/jobs.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::kvstore_test {
namespace {

using parallel::KVStore;
using parallel::StoreType;

/// The default device, and another of its kind if there is one.
std::array<Device, 2> two_devices() {
  return {default_device(), default_device().is_gpu() ? gpu(gpu_count() - 1) : cpu(1)};
}

std::vector<Array> on_both(const Floats& first, const Floats& second) {
  return {array(first, {std::ssize(first)}, two_devices()[0]),
          array(second, {std::ssize(second)}, two_devices()[1])};
}

TEST_CASE("a push sums its values and replaces the stored one") {
  for (const StoreType type : {StoreType::local, StoreType::device}) {
    KVStore store(type);
    const std::vector<Array> outs = on_both({0, 0}, {0, 0});
    for (const KVStore::Key& key : {KVStore::Key(3), KVStore::Key("weight")}) {
      store.init(key, array({1, 2}, {2}));
      store.pull(key, outs);
      CHECK(values(outs[1]) == Floats{1, 2});
      for (int repeat = 0; repeat < 2; ++repeat) store.push(key, on_both({1, 2}, {10, 20}));
      store.pull(key, outs);
      for (const Array& out : outs) CHECK(values(out) == Floats{11, 22});
      store.pushpull(key, outs);
      for (const Array& out : outs) CHECK(values(out) == Floats{22, 44});
    }
  }
}

TEST_CASE("with an optimiser a push is a gradient, in eager and compiled code") {
  for (const bool compiled : {false, true}) {
    KVStore store(StoreType::device);
    store.init("w", array({1, 2}, {2}));
    const auto step = [&](const Array& a, const Array& b) {
      const Array out = zeros({2});
      store.pushpull("w", {a, b}, {out});
      return out + 0;
    };
    const auto compiled_step = compile(step);
    std::vector<double> weight{1, 2};
    std::vector<double> velocity{0, 0};
    for (const double rate : {0.5, 0.25, 0.125}) {
      store.set_optimizer({.learning_rate = rate, .momentum = 0.5, .weight_decay = 0.25});
      for (int i = 0; i < 2; ++i) {
        velocity[i] = (0.5 * velocity[i]) - (rate * ((3 * (i + 1)) + (0.25 * weight[i])));
        weight[i] += velocity[i];
      }
      const std::vector<Array> gradients = on_both({1, 2}, {2, 4});
      CHECK(relative_error(values(compiled ? compiled_step(gradients[0], gradients[1])
                                           : step(gradients[0], gradients[1])),
                           weight) < 1e-6);
    }
  }
}

TEST_CASE("each device's push is compressed with a residual of its own") {
  KVStore store(StoreType::device, {}, {.type = parallel::Compression::Type::two_bit, .threshold = 0.5});
  store.init(0, zeros({3}));
  const Array out = zeros({3});
  for (const Floats& expected : {Floats{0.5, 0, 0}, Floats{0.5, 1, -0.5}, Floats{0.5, 0, 0}}) {
    store.pushpull(0, on_both({2, 0.25, 0}, {0, 0.25, -0.25}), {out});
    CHECK(values(out) == expected);
  }
}

TEST_CASE("a store spans the ranks, and starts from the value of rank 0", "[ranks]") {
  for (const Job& job : jobs()) {
    std::vector types{StoreType::local, StoreType::device, StoreType::dist_sync, StoreType::dist_device_sync};
    if (job.servers > 0) types.push_back(StoreType::dist_async);
    for (const StoreType type : types) {
      for (const std::int64_t size : {5, 30001}) {
        const auto results = on_ranks(job, [&](const Communicator& world) {
          KVStore store(type, world);
          store.init("w", full({size}, 100 + world.rank()));
          store.set_optimizer({.learning_rate = 1});
          const Array before = zeros({size});
          const Array after = zeros({size});
          store.pull("w", {before});
          barrier(world);
          store.push("w", {ones({size}), full({size}, world.rank())});
          barrier(world);
          store.pull("w", {after});
          return std::pair(values(before), values(after));
        });
        const int pushed = job.ranks() * (job.ranks() + 1) / 2;
        for (const auto& [rank, pulled] : results) {
          CAPTURE(job.name(), to_string(type), size, rank);
          CHECK((pulled.first == Floats(size, 100)));
          CHECK((pulled.second == Floats(size, static_cast<float>(100 - pushed))));
        }
      }
    }
  }
}

TEST_CASE("of two pulls that are ready, that of higher priority runs first") {
  if (default_engine().threads() > 1 || default_device().is_gpu())
    SKIP("it needs a single worker, on the CPU");
  constexpr std::int64_t kNotCheap = 100000;
  for (const int urgent : {0, 1}) {
    KVStore store;
    store.init(0, ones({kNotCheap}));
    const std::array outs = {zeros({kNotCheap}), zeros({kNotCheap})};
    wait_all();
    std::promise<void> go;
    default_engine().push([&] { go.get_future().wait(); }, {.priority = 1000});
    std::vector<int> order;
    for (const int i : {0, 1}) {
      store.pull(0, {outs.at(i)}, i == urgent ? 5 : -5);
      default_engine().push(
          [&order, i] { order.push_back(i); },
          {.reads = {detail::EngineAccess::wrap(detail::data_of(outs.at(i)).storage->variable)},
           .priority = 100});
    }
    go.set_value();
    wait_all();
    CHECK(order == std::vector{urgent, 1 - urgent});
  }
}

TEST_CASE("a store's mistakes are thrown at the call") {
  KVStore store;
  store.init(1, zeros({2}));
  check_throws([&] { store.init("1", zeros({2})); }, {"init", "\"1\"", "already"});
  check_throws([&] { store.push(2, {zeros({2})}); }, {"push", "\"2\"", "not been initialised"});
  check_throws([&] { store.pull(1, {zeros({3})}); }, {"pull", "(2)", "(3)"});
  check_throws([&] { store.push(1, {}); }, {"at least one array"});
  check_throws([&] { store.init(3, zeros({2}, {.dtype = DType::int64})); }, {"float32"});
  check_throws([&] { store.set_optimizer({.learning_rate = -1}); }, {"learning rate"});
  check_throws([&] { KVStore(StoreType::dist_async, {}); }, {"server"});
}

}  // namespace
}  // namespace sluice::testing::kvstore_test
