// Row-sparse gradients, from the lookup to the update, across ranks and through checkpoints.
#include <sluice/io/checkpoint.h>
#include <sluice/sluice.h>

#include <catch2/generators/catch_generators_range.hpp>

#include "tests/io/support.h"
#include "tests/parallel/jobs.h"
#include "tests/support/mistakes.h"
#include "tests/support/optimizers.h"

namespace sluice::testing::sparse_test {
namespace {

using parallel::StoreType;

Array ids_of(const std::vector<std::int64_t>& ids) { return array(ids); }

Array counting_table(std::int64_t rows, std::int64_t width) {
  return reshape(arange(0, static_cast<double>(rows * width), 1), {rows, width});
}

TEST_CASE("each optimiser updates only the rows that a step looked up") {
  const Formula formula = GENERATE(from_range(formulas()));
  const bool compiled = GENERATE(false, true);
  CAPTURE(formula.name, compiled);
  CHECK(error_of_sparse_training(formula, {}, compiled) < 1e-5);
  CHECK(error_of_sparse_training(formula, {.micro_batches = 3, .clip_norm = 10, .loss_scale = 64}, compiled,
                                 DType::float64) < 1e-12);
}

TEST_CASE("plain SGD gives a sparse table the values of a dense one, however it is read") {
  using Lookup = std::function<Array(const Array&)>;
  const Array ids = ids_of({2, 0, 2, -1});
  const std::vector<Lookup> lookups{
      [&](const Array& table) -> Array { return table(ids); },
      [&](const Array& table) { return take(table, ids); },
      [&](const Array& table) { return take(table, ids, 1); },
      [&](const Array& table) -> Array { return table(ids, ids); },
      [&](const Array& table) { return take(table, ids_of({})); },
      [&](const Array& table) { return take_along_axis(table, reshape(ids, {4, 1}), 0); },
      [&](const Array& table) { return linear(take(table, ids), table); },
      [&](const Array& table) { return astype(take(table, ids) / 64, DType::float16); },
  };
  for (std::size_t i = 0; i < lookups.size(); ++i) {
    const auto trained = [&](bool sparse, bool compiled) {
      const Array table = parameter(counting_table(5, 3) / 8);
      optim::Sgd sgd({{"table", table, {.sparse = sparse}}}, {.learning_rate = 0.125}, {.micro_batches = 2});
      std::function<void()> step = [&] {
        sgd.accumulate(sum(astype(lookups[i](table), DType::float32)) / 4);
        sgd.minimize(sum(square(astype(lookups[i](table), DType::float32))));
      };
      if (compiled) step = compile(step, {.trace_once = i % 2 == 0});
      for (int repeat = 0; repeat < 2; ++repeat) step();
      CHECK(sgd.skipped_steps().item<int>() == 0);
      return table;
    };
    CAPTURE(i);
    CHECK(relative_error(trained(true, false), trained(false, false)) < 1e-6);
    CHECK(relative_error(trained(true, true), trained(false, false)) < 1e-6);
  }
}

TEST_CASE("a hook on a sparse table sees its whole gradient, and the update stays lazy") {
  const bool compiled = GENERATE(false, true);
  const Array table = parameter(ones({3, 1}));
  optim::Sgd sgd({{"table", table, {.sparse = true}}}, {.learning_rate = 1, .weight_decay = 1});
  static_cast<void>(register_hook(table, [](const Array& gradient) { return gradient * sum(gradient); }));
  std::function<void(const Array&)> step = [&](const Array& ids) { sgd.minimize(sum(table(ids))); };
  if (compiled) step = compile(step);
  step(ids_of({2, 0, 2}));
  CHECK(values(table) == Floats{-3, 1, -6});
}

TEST_CASE("a sparse step takes no memory in proportion to the table") {
  const bool compiled = GENERATE(false, true);
  const int micro_batches = GENERATE(1, 2);
  CAPTURE(compiled, micro_batches);
  constexpr std::size_t kTableBytes = std::size_t{1} << 21U;
  const Array table = parameter(zeros({kTableBytes / 32, 8}));
  optim::Adam adam({{"table", table, {.sparse = true}}}, {},
                   {.micro_batches = micro_batches, .clip_norm = 1});
  std::function<void(const Array&)> step = [&](const Array& ids) {
    for (int repeat = 0; repeat < 2; ++repeat) {
      if (micro_batches > 1) adam.accumulate(sum(table(ids)));
      adam.minimize(sum(embedding(ids, table)) + sum(take(table, ids + 1)));
    }
  };
  if (compiled) step = compile(step);
  wait_all();
  trim_memory();
  const std::size_t before = memory_usage(default_device()).in_use;
  step(ids_of({5, 60000, 5}));
  wait_all();
  CHECK(memory_usage(default_device()).peak < before + (kTableBytes / 8));
  CHECK(sum(table != 0).item<int>() == 4 * 8);
}

TEST_CASE("a micro-batch with a bad index leaves no rows behind") {
  if (default_device().is_gpu()) SKIP("a GPU carries on after a fault, and skips the whole step");
  const bool compiled = GENERATE(false, true);
  const Array table = parameter(zeros({3, 1}));
  optim::Sgd sgd({{"table", table, {.sparse = true}}}, {.learning_rate = 1}, {.micro_batches = 3});
  std::function<void(const Array&)> accumulate = [&](const Array& ids) {
    sgd.accumulate(sum(embedding(ids, table)));
  };
  if (compiled) accumulate = compile(accumulate);
  accumulate(ids_of({0, 0}));
  CHECK_FALSE(error_of([&] {
                accumulate(ids_of({1, 3}));
                wait_all();
              }).empty());
  sgd.minimize(sum(embedding(ids_of({2}), table)));
  CHECK(relative_error(values(table), {-1, 0, -0.5}) < 1e-6);
}

TEST_CASE("sparse micro-batches cannot cross the edge of a graph that is traced once") {
  nn::Embedding table(4, 2, {.sparse = true});
  optim::Sgd sgd(table.parameters(), {}, {.micro_batches = 2});
  const auto finish = compile([&](const Array& ids) { sgd.minimize(sum(table(ids))); }, {.trace_once = true});
  finish(ids_of({1}));
  sgd.accumulate(sum(table(ids_of({0}))));
  check_throws([&] { finish(ids_of({1})); }, {"traced once", "micro-batches"});
}

TEST_CASE("a run that is saved between sparse micro-batches resumes exactly") {
  const io::testing::Scratch folder;
  const auto run = [&](int first, int last) {
    seed(3);
    nn::Embedding table(50, 5, {.sparse = true});
    optim::Adam adam(table.parameters(), {.learning_rate = 0.1}, {.micro_batches = 4, .clip_norm = 0.5});
    io::Checkpointer checkpoints(table);
    checkpoints.track("adam", adam);
    if (first > 0) CHECK(checkpoints.restore(folder / "run.safetensors").exact());
    for (int batch = first; batch < last; ++batch) {
      const Array loss = sum(square(table(astype(rand({9}) * 20, DType::int64))));
      batch % 4 == 3 ? adam.minimize(loss) : adam.accumulate(loss);
    }
    checkpoints.save(folder / "run.safetensors");
    checkpoints.wait();
    return values(table.parameters()[0].value);
  };
  const Floats whole = run(0, 12);
  for (const int stop : {4, 7}) {
    CHECK(run(0, stop) != whole);
    CHECK(run(stop, 12) == whole);
  }
}

TEST_CASE("ranks with sparse and float64 parameters match one rank that takes all their batches", "[ranks]") {
  // The ranks look up different numbers of rows, and in one step only the last has any.
  const auto batch = [](int step, int rank, int ranks) {
    std::vector<std::int64_t> ids(step == 1 && rank + 1 < ranks ? 0 : 1 + ((step + rank) % 3));
    for (std::size_t i = 0; i < ids.size(); ++i)
      ids[i] = ((step * 2) + rank + std::ssize(ids) - (i / 2)) % 12;
    return ids_of(ids);
  };
  const auto train = [&](const Communicator& world, int ranks, bool compiled) {
    const Array table = parameter(counting_table(12, 2) / 16);
    const Array wide = parameter(ones({2}, {DType::float64}));
    const Array plain = parameter(ones({2}));
    const int parts = ranks / world.size();
    optim::Adam adam({{"table", table, {.sparse = true}}, {"wide", wide}, {"plain", plain}},
                     {.learning_rate = 0.1, .weight_decay = 0.1}, {.micro_batches = parts});
    parallel::distribute(nn::Sequential(), adam, world);
    const auto loss = [&](const Array& ids) {
      return sum(wide * plain) + (ids.size() > 0 ? sum(square(embedding(ids, table) * wide)) : zeros({}));
    };
    std::function<void(const Array&)> minimize = [&](const Array& ids) { adam.minimize(loss(ids)); };
    if (compiled) minimize = compile(minimize);
    for (int step = 0; step < 4; ++step) {
      for (int part = 1; part < parts; ++part) adam.accumulate(loss(batch(step, part, ranks)));
      minimize(batch(step, world.rank(), ranks));
    }
    return concatenate({reshape(table, {24}), wide, plain, reshape(adam.gradient_norm(), {1}) / 10})
        .to_vector<double>();
  };
  for (const Job& job : jobs()) {
    const std::vector<double> expected = train({}, job.ranks(), false);
    for (const bool compiled : {false, true}) {
      const auto results =
          on_ranks(job, [&](const Communicator& world) { return train(world, job.ranks(), compiled); });
      for (const auto& [rank, result] : results) {
        CAPTURE(job.name(), compiled, rank);
        CHECK(result == results[0].result);
        CHECK(relative_error(Floats(result.begin(), result.end()), expected) < 1e-5);
      }
    }
  }
}

TEST_CASE("distribute refuses what it cannot do, and the norm is never a guess", "[ranks]") {
  const auto results = on_ranks(jobs().front(), [](const Communicator& world) {
    const nn::Embedding table(4, 2, {.sparse = true});
    const Array w = parameter(zeros({4}));
    optim::Sgd sharded(table.parameters());
    optim::Lbfgs lbfgs(table.parameters());
    optim::Sgd unclipped({{"w", w}});
    optim::Sgd measured({{"w", w}}, {}, {.clip_norm = INFINITY});
    for (optim::Sgd* sgd : {&unclipped, &measured}) {
      parallel::distribute(table, *sgd, world);
      sgd->step({full({4}, world.rank() == 0 ? 3 * world.size() : 0)});
    }
    return std::pair(error_of([&] { parallel::distribute(table, sharded, world, {.shard = true}); }) +
                         error_of([&] { parallel::distribute(table, lbfgs, world); }) +
                         error_of([&] { static_cast<void>(unclipped.gradient_norm()); }),
                     measured.gradient_norm().item<float>());
  });
  for (const auto& [rank, result] : results) {
    CHECK_THAT(result.first, io::testing::Says("\"weight\" is sparse", "cannot be distributed", "clip_norm"));
    CHECK(result.second == 6);
  }
}

TEST_CASE("a store takes and gives rows") {
  const bool compiled = GENERATE(false, true);
  parallel::KVStore store(StoreType::device);
  store.init("table", counting_table(4, 2));
  const Array square_of_ids = reshape(ids_of({3, 0, 3, 1}), {2, 2});
  const Array rows = store.row_sparse_pull("table", square_of_ids);
  CHECK(rows.shape() == Shape{2, 2, 2});
  CHECK(values(rows) == Floats{6, 7, 0, 1, 6, 7, 2, 3});

  store.set_optimizer({.learning_rate = 1, .momentum = 0.5});
  const Array out = full({4, 2}, 100);
  std::function<void(const Array&)> step = [&](const Array& ids) {
    store.row_sparse_push("table", {{.values = ones({2, 2}), .rows = ids}, {ones({1, 2}), ids_of({0})}});
    store.row_sparse_pull("table", out, ids);
  };
  if (compiled) step = compile(step);
  step(ids_of({2, 2}));
  CHECK(values(out) == Floats{100, 100, 100, 100, 2, 3, 100, 100});
  step(ids_of({0, 3}));
  store.pull("table", {out});
  // Row 2 has a velocity, but it was not pushed again.
  CHECK(values(out) == Floats{-3.5, -2.5, 2, 3, 2, 3, 5, 6});

  parallel::KVStore plain;
  plain.init(0, ones({3}));
  plain.row_sparse_push(0, {{.values = array({1, 2}), .rows = ids_of({1, 1})}});
  CHECK(values(plain.row_sparse_pull(0, ids_of({0, 1, 2}))) == Floats{0, 3, 0});
  check_throws([&] { plain.row_sparse_push(0, {{ones({3}), ids_of({1})}}); }, {"must be (1)", "(3)"});
  check_throws([&] { static_cast<void>(plain.row_sparse_pull(0, ones({1}))); }, {"row ids", "float32"});
  CHECK_THAT(error_of([&] { plain.row_sparse_pull(0, ids_of({3})).wait(); }), io::testing::Says("index 3"));
}

TEST_CASE("ranks push different numbers of rows to a store", "[ranks]") {
  for (const Job& job : jobs()) {
    std::vector types{StoreType::local, StoreType::device, StoreType::dist_sync};
    if (job.servers > 0) types.push_back(StoreType::dist_async);
    for (const StoreType type : types) {
      const auto results = on_ranks(job, [&](const Communicator& world) {
        parallel::KVStore store(type, world);
        store.init("table", zeros({8, 1}));
        store.set_optimizer({.learning_rate = 1});
        const std::int64_t count = world.rank();
        store.row_sparse_push("table", {{.values = ones({count, 1}), .rows = arange(count)}});
        barrier(world);
        return values(store.row_sparse_pull("table", ids_of({0, 7, job.ranks() - 2})));
      });
      for (const auto& [rank, pulled] : results) {
        CAPTURE(job.name(), to_string(type), rank);
        CHECK(pulled == Floats{static_cast<float>(1 - job.ranks()), 0, -1});
      }
    }
  }
}

}  // namespace
}  // namespace sluice::testing::sparse_test
