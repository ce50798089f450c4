#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstring>
#include <deque>
#include <future>
#include <random>
#include <thread>

#include "engine/scheduler/scheduler.h"
#include "memory/pool.h"
#include "memory/storage.h"
#include "tests/support/simulated_gpu.h"

namespace sluice::testing::pool_test {
namespace {

using Catch::Matchers::ContainsSubstring;
using detail::Block;
using detail::BlockPool;
using detail::pool_of;
using std::size_t;

constexpr size_t kMiB = size_t{1} << 20U;

struct Ledger {
  size_t capacity = SIZE_MAX;
  size_t held = 0;
  size_t allocations = 0;
};

/// Its blocks only stand for memory, and hold their size.
struct CountingSource final : detail::MemorySource {
  explicit CountingSource(Ledger& kept) : ledger(kept) {}
  void* allocate(size_t bytes) override {
    if (bytes > ledger.capacity - ledger.held) return nullptr;
    ledger.held += bytes;
    ++ledger.allocations;
    return new size_t(bytes);
  }
  void release(void* memory) noexcept override {
    const std::unique_ptr<size_t> bytes(static_cast<size_t*>(memory));
    ledger.held -= *bytes;
  }
  Ledger& ledger;
};

struct CountedPool {
  void use_briefly(size_t bytes) { Block(pool, bytes).data(); }

  Ledger ledger;
  BlockPool pool{"the test", std::make_unique<CountingSource>(ledger)};
};

/// Small and large sizes are equally likely.
size_t random_size(std::mt19937_64& random, unsigned most_bits) {
  const auto bits = 1 + (random() % most_bits);
  return 1 + (random() % (size_t{1} << bits));
}

TEST_CASE_METHOD(CountedPool, "a block is large enough, and wastes at most an eighth or 64 bytes") {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<size_t> sizes(2000);
  std::ranges::generate(sizes, [&] { return random_size(random, 44); });
  for (size_t power = 2; power < size_t{1} << 44U; power *= 2) {
    sizes.insert(sizes.end(), {power - 1, power, power + 1});
  }
  for (const size_t bytes : sizes) {
    Block block(pool, bytes);
    const size_t given = *static_cast<size_t*>(block.data());
    REQUIRE(given >= bytes);
    REQUIRE(given - bytes <= std::max<size_t>(bytes / 8, 63));
    REQUIRE(pool.usage().in_use == given);
  }
}

TEST_CASE_METHOD(CountedPool, "a block takes no memory until it is used, and an empty one never") {
  Block block(pool, 1000);
  CHECK(Block(pool, 0).data() == nullptr);
  CHECK(ledger.allocations == 0);
  const void* first = block.data();
  CHECK(block.data() == first);
  CHECK(ledger.allocations == 1);
}

TEST_CASE_METHOD(CountedPool, "a repeated step allocates only the first time") {
  for (int step = 0; step < 10; ++step) {
    std::deque<Block> blocks;
    for (const size_t bytes : {100 * kMiB, 100 * kMiB, 3 * kMiB, size_t{100}}) {
      blocks.emplace_back(pool, bytes - step).data();
    }
  }
  CHECK(ledger.allocations == 4);
}

TEST_CASE_METHOD(CountedPool, "the cache stays bounded under ever-changing sizes") {
  std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed)
  std::array<std::unique_ptr<Block>, 6> live;
  for (int round = 0; round < 5000; ++round) {
    std::unique_ptr<Block>& block = live.at(random() % live.size());
    block = std::make_unique<Block>(pool, random_size(random, 28));
    block->data();
    const MemoryUsage usage = pool.usage();
    REQUIRE(usage.in_use + usage.cached == ledger.held);
    REQUIRE(usage.in_use <= usage.peak);
    REQUIRE(ledger.held <= usage.peak + (usage.peak / 4) + BlockPool::kSpareBytes);
  }
}

TEST_CASE_METHOD(CountedPool, "the size that was used longest ago is evicted first") {
  use_briefly(20 * kMiB);
  use_briefly(24 * kMiB);
  use_briefly(20 * kMiB);
  use_briefly(32 * kMiB);  // there is room for 72 MiB
  CHECK(ledger.held == (20 + 32) * kMiB);
}

TEST_CASE_METHOD(CountedPool, "trim frees the cache, keeps what is in use and restarts the peak") {
  Block kept(pool, kMiB);
  kept.data();
  use_briefly(4 * kMiB);
  CHECK(pool.usage().cached == 4 * kMiB);
  CHECK(pool.usage().peak == 5 * kMiB);
  pool.trim();
  CHECK(ledger.held == kMiB);
  CHECK(pool.usage().cached == 0);
  CHECK(pool.usage().peak == kMiB);
}

TEST_CASE_METHOD(CountedPool, "the cache is given up before memory runs out") {
  ledger.capacity = 10 * kMiB;
  use_briefly(6 * kMiB);
  CHECK_NOTHROW(use_briefly(8 * kMiB));
}

TEST_CASE("running out of memory names the device and the sizes, and a smaller block then works") {
  simulated_gpu().set_capacity(4 * kMiB);
  trim_memory();
  BlockPool& pool = pool_of(gpu(1));
  Block kept(pool, 3 * kMiB);
  kept.data();
  CHECK_THROWS_WITH(pool.allocate(3 * kMiB / 2),
                    "out of memory on gpu:1: asked for 1.5 MiB with 3.0 MiB in use");
  CHECK(memory_usage(gpu(1)).in_use == 3 * kMiB);
  CHECK(Block(pool, kMiB).data() != nullptr);
  CHECK(Block(pool_of(gpu(0)), 4 * kMiB).data() != nullptr);
  simulated_gpu().set_capacity(SimulatedGpu::kUnlimited);

  CHECK_THROWS_WITH(pool_of(cpu()).allocate(SIZE_MAX), ContainsSubstring("on the CPU: asked for 16.0 EiB"));
  CHECK_THROWS_WITH(pool_of(gpu(2)), ContainsSubstring("cannot use gpu:2"));
}

TEST_CASE("the process's pools give aligned memory, and trimming returns all of it") {
  const SimulatedGpu::Counters& counters = simulated_gpu().counters();
  for (BlockPool* pool : {&pool_of(cpu()), &pool_of(gpu(0)), &detail::pinned_pool(gpu(0))}) {
    for (const size_t bytes : {size_t{1}, size_t{65}, size_t{5000}, (2 * kMiB) + 1}) {
      Block block(*pool, bytes);
      std::memset(block.data(), 1, bytes);
      CHECK(reinterpret_cast<std::uintptr_t>(block.data()) % (pool == &pool_of(cpu()) ? 64 : 256) == 0);
      CHECK(memory_usage(pool == &pool_of(gpu(0)) ? gpu(0) : cpu()).in_use >= bytes);
    }
  }
  CHECK(counters.releases < counters.allocations);
  trim_memory();
  CHECK(counters.releases == counters.allocations);
  CHECK(memory_usage().cached == 0);
  CHECK(memory_usage().in_use == 0);
}

TEST_CASE("threads that share a pool never share a block") {
  std::atomic<int> damaged = 0;
  const auto churn = [&](unsigned char mark) {
    std::mt19937_64 random(mark);
    std::array<std::unique_ptr<Block>, 4> live;
    for (int round = 0; round < 2000; ++round) {
      std::unique_ptr<Block>& block = live.at(random() % live.size());
      if (block != nullptr) {
        const auto* bytes = static_cast<unsigned char*>(block->data());
        if (bytes[0] != mark || bytes[block->bytes() - 1] != mark) ++damaged;
      }
      block = std::make_unique<Block>(pool_of(cpu()), random_size(random, 11));
      std::memset(block->data(), mark, block->bytes());
      if (round % 500 == 0) trim_memory();
    }
  };
  std::array<std::jthread, 8> threads;
  for (size_t i = 0; i < threads.size(); ++i) threads.at(i) = std::jthread(churn, i);
  for (std::jthread& thread : threads) thread.join();
  CHECK(damaged == 0);
  CHECK(memory_usage().in_use == 0);
}

/// Takes its block, then keeps the stream busy with it until `proceed`.
struct SlowKernel final : detail::Node {
  void run(detail::Stream* stream) override {
    enqueue(*stream, [this, memory = storage->block.data()] {
      started.set_value(memory);
      proceed.wait();
      std::memset(memory, 1, storage->block.bytes());
    });
  }
  void discard() noexcept override { storage = nullptr; }
  [[nodiscard]] std::string label() const override { return "a kernel"; }

  detail::StoragePtr storage;
  std::promise<void*> started;
  std::future<void> proceed;
};

TEST_CASE("a block that its user has dropped is reused only when the stream is done with it") {
  constexpr size_t kBytes = 4096;
  simulated_gpu();
  BlockPool& pool = pool_of(gpu(0));
  Engine engine({.threads = 1});
  detail::Scheduler& scheduler = detail::EngineAccess::scheduler(engine);
  auto storage = std::make_shared<detail::Storage>(pool, kBytes, scheduler.new_variable());
  CHECK(storage->charge() == kBytes);
  CHECK(storage->charge() == kBytes);
  CHECK(storage->charge() == 0);

  std::promise<void> proceed;
  auto node = std::make_unique<SlowKernel>();
  std::future<void*> started = node->started.get_future();
  node->proceed = proceed.get_future();
  node->device = gpu(0);
  node->uses.push_back({storage->variable, detail::Access::write});
  node->storage = std::move(storage);
  scheduler.push(std::move(node));

  void* busy = started.get();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // the time for a wrong release
  Block other(pool, kBytes);
  CHECK(other.data() != busy);
  proceed.set_value();
  engine.wait_all();
  CHECK(Block(pool, kBytes).data() == busy);
}

}  // namespace
}  // namespace sluice::testing::pool_test
