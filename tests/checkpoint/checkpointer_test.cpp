#include <sluice/io/checkpoint.h>
#include <sluice/io/weights.h>
#include <sluice/sluice.h>
#include <sys/resource.h>

#include <catch2/generators/catch_generators_range.hpp>
#include <future>
#include <thread>

#include "ops/core/array_data.h"
#include "tests/io/support.h"
#include "tests/parallel/jobs.h"

namespace sluice::testing::checkpointer_test {
namespace {

namespace fs = std::filesystem;
using io::testing::read_file;
using io::testing::Says;
using io::testing::Scratch;
using parallel::StoreType;
using Code = parallel::Compression::Type;

struct Recipe {
  std::string optimizer = "sgd";
  optim::StepOptions step{};
  parallel::DistributeOptions spread{};
  bool compiled = false;
  int width = 8;
};

optim::Optimizer optimizer_for(const nn::Module& model, const Recipe& recipe) {
  if (recipe.optimizer == "adam") return optim::Adam(model.parameters(), {}, recipe.step);
  if (recipe.optimizer == "rmsprop")
    return optim::RmsProp(model.parameters(), {.momentum = 0.5, .centered = true}, recipe.step);
  return optim::Sgd(model.parameters(), {.momentum = 0.9}, recipe.step);
}

/// A user's loop, whose future depends on every kind of state.
struct Training {
  explicit Training(const Recipe& how = {}, const Communicator& world = {})
      : recipe(how),
        model(nn::Linear(4, how.width), nn::BatchNorm(how.width), nn::Dropout(0.3), nn::Linear(how.width, 1)),
        optimizer(optimizer_for(model, how)),
        checkpoints(model, world) {
    parallel::distribute(model, optimizer, world, how.spread);
    checkpoints.track("optimizer", optimizer);
    checkpoints.track("carried", carried);
    checkpoints.track("loss", mean_loss);
    checkpoints.track("step", step);
    checkpoints.track("sum", sum);
    checkpoints.track("notes", notes);
  }

  Array loss() {
    const Array x = randn({6, 4}) + carried;
    carried.assign(0.5 * mean(x));
    Array result = mean(square(model(x) - 1));
    mean_loss.add(detach(result));
    return result;
  }

  void run_to(std::int64_t last) {
    const auto update = compile([&] {
      const Array value = loss();
      optimizer.minimize(value);
      return detach(value);
    });
    while (step < last) {
      if (++step % recipe.step.micro_batches != 0) {
        optimizer.accumulate(loss());
      } else if (recipe.compiled) {
        update();
      } else {
        optimizer.minimize(loss());
      }
      optimizer.set_learning_rate(optimizer.learning_rate() * 0.9);
      sum += 1.0 / static_cast<double>(step);
      notes += std::string("\xff\0", 2);
    }
  }

  [[nodiscard]] Floats contents() const {
    Floats all{static_cast<float>(mean_loss.value()), static_cast<float>(sum)};
    for (const auto& [name, value] : io::weights_of(model).arrays)
      std::ranges::copy(values(value), std::back_inserter(all));
    all.insert(all.end(), notes.begin(), notes.end());
    return all;
  }

  Recipe recipe;
  nn::Sequential model;
  optim::Optimizer optimizer;
  Array carried = zeros({});
  metrics::Mean mean_loss;
  std::int64_t step = 0;
  double sum = 0;
  std::string notes;
  io::Checkpointer checkpoints;
};

/// The first run goes on while it is saved, and the second starts from another seed.
bool resumes_exactly(const Recipe& recipe, const fs::path& path, const Communicator& world = {}) {
  seed(1);
  Training unbroken(recipe, world);
  unbroken.run_to(4);
  unbroken.checkpoints.save(path, {{"key", "value"}});
  unbroken.run_to(9);
  unbroken.checkpoints.wait();

  seed(2);
  Training resumed(recipe, world);
  const io::RestoreReport report = resumed.checkpoints.restore(path);
  resumed.run_to(9);
  return report.exact() && report.metadata.at("key") == "value" && resumed.contents() == unbroken.contents();
}

TEST_CASE("a resumed loop ends with the bits of an unbroken one") {
  const Scratch folder;
  const Recipe recipe{.optimizer = GENERATE("sgd", "adam", "rmsprop"),
                      .step = {.micro_batches = GENERATE(1, 3)},
                      .compiled = GENERATE(false, true)};
  CAPTURE(recipe.optimizer, recipe.step.micro_batches, recipe.compiled);
  CHECK(resumes_exactly(recipe, folder / "run.safetensors"));
}

TEST_CASE("each rank gets its own state back, though only rank 0 has the file", "[ranks]") {
  const Scratch folder;
  const Job job = jobs().at(GENERATE(range(std::size_t{0}, jobs().size())));
  const StoreType store =
      job.servers > 0 ? GENERATE(StoreType::dist_sync, StoreType::dist_async) : StoreType::device;
  const Code code = GENERATE(Code::none, Code::two_bit);
  CAPTURE(job.name(), to_string(store), code);
  const Recipe recipe{.step = {.micro_batches = 3},
                      .spread = {.store = store, .compression = {.type = code, .threshold = 0.1}}};
  const auto results = on_ranks(job, [&](const Communicator& world) {
    return resumes_exactly(recipe, world.rank() == 0 ? folder / "run.safetensors" : "", world);
  });
  for (const auto& [rank, is_exact] : results) CHECK(is_exact);
}

TEST_CASE("another number of ranks resumes and says so, and all ranks throw rank 0's error") {
  const Scratch folder;
  const Job job = job_of_one_process();
  const auto saved = on_ranks(job, [&](const Communicator& world) {
    Training pair({}, world);
    pair.run_to(3);
    pair.checkpoints.save(folder / "two.safetensors");
    return pair.contents();
  });
  CHECK(saved[0].result != saved[1].result);
  Training alone;
  CHECK(alone.checkpoints.restore(folder / "two.safetensors").differences ==
        std::vector<std::string>{"it was saved by 2 ranks, but this run has 1"});
  CHECK(alone.contents() == saved[0].result);
  alone.checkpoints.save(folder / "one.safetensors");
  alone.checkpoints.wait();

  const auto results = on_ranks(job, [&](const Communicator& world) {
    Training pair({}, world);
    const std::string error = error_of([&] { pair.checkpoints.restore(folder / "none.safetensors"); });
    const bool is_exact = pair.checkpoints.restore(folder / "one.safetensors").exact();
    return std::tuple(error, is_exact, pair.contents());
  });
  for (const auto& [rank, result] : results) {
    CHECK_THAT(std::get<0>(result), Says("none.safetensors: cannot open"));
    CHECK_FALSE(std::get<1>(result));
    CHECK(std::get<2>(result) == saved[0].result);
  }
}

TEST_CASE("after an overflow in float16, the lower scale and its count of good steps survive") {
  const Scratch folder;
  const auto train = [](Training& run, double size) {
    run.optimizer.minimize(mean(astype(run.model(ones({2, 4})), DType::float16)) * size);
  };
  Training first;
  const Floats weights = values(first.model.parameters().back().value);
  train(first, 1e3);
  CHECK(values(first.model.parameters().back().value) == weights);
  train(first, 1e-3);
  first.checkpoints.save(folder / "first.safetensors");
  first.checkpoints.wait();

  Training second;
  second.checkpoints.restore(folder / "first.safetensors");
  CHECK(second.optimizer.dynamic_loss_scale().item<float>() == 32768);
  train(second, 1e-3);
  second.checkpoints.save(folder / "second.safetensors");
  second.checkpoints.wait();
  CHECK(io::load_arrays(folder / "second.safetensors")
            .at("state:optimizer/optimizer/good_steps")
            .item<float>() == 2);
}

TEST_CASE("a save does not wait for the work before it, and holds none of the work after it") {
  const Scratch folder;
  Training run;
  std::promise<void> release;
  const detail::HostArray late = detail::make_host_array({}, DType::float32, cpu());
  std::jthread finisher;
  default_engine().push_async(
      [&](Completion done) {
        finisher = std::jthread([&, held = std::move(done)]() mutable {
          release.get_future().wait();
          *static_cast<float*>(late.data) = 7;
          held.finish();
        });
      },
      {.writes = {late.variable}});
  Array tracked = late.array;
  run.checkpoints.track("late", tracked);
  run.checkpoints.save(folder / "run.safetensors");
  tracked += 1;
  CHECK(run.checkpoints.saving());
  CHECK(folder.names().empty());
  release.set_value();
  run.checkpoints.wait();
  CHECK(tracked.item<float>() == 8);
  CHECK(io::load_arrays(folder / "run.safetensors").at("state:value/late").item<float>() == 7);
}

TEST_CASE("a full disk leaves the last checkpoint whole, and stale temporary files are removed") {
  const Scratch folder;
  const fs::path path = folder / "run.safetensors";
  folder.write("run.safetensors.0123abcd.partial", {1});
  folder.write("fun.safetensors.0123abcd.partial", {1});
  Training run;
  run.checkpoints.save(path);
  run.checkpoints.wait();
  const auto whole = read_file(path);
  run.run_to(2);

  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const rlimit small{.rlim_cur = whole.size() / 2, .rlim_max = usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  run.checkpoints.save(path);
  const std::string error = error_of([&] { run.checkpoints.wait(); });
  setrlimit(RLIMIT_FSIZE, &usual);
  CHECK_THAT(error, Says("was not saved", "File too large", "the last one, " + path.string() + ", is whole"));
  CHECK(read_file(path) == whole);
  CHECK(folder.names() == std::set<std::string>{"fun.safetensors.0123abcd.partial", "run.safetensors"});

  run.checkpoints.save(path);
  run.checkpoints.wait();
  CHECK(read_file(path) != whole);
}

TEST_CASE("a file that is damaged, newer or for another run is refused, and changes nothing") {
  const Scratch folder;
  const fs::path path = folder / "run.safetensors";
  Training saved;
  saved.run_to(2);
  saved.checkpoints.save(path);
  saved.checkpoints.wait();
  const auto refusal = [&](const Recipe& recipe, const fs::path& file) {
    Training run(recipe);
    run.run_to(1);
    const Floats before = run.contents();
    std::string error = error_of([&] { run.checkpoints.restore(file); });
    CHECK(run.contents() == before);
    CHECK_THAT(error, Says(file.string()));
    return error;
  };
  auto bytes = read_file(path);
  refusal({}, folder.write("cut.safetensors", io::testing::head(bytes, bytes.size() - 1)));
  bytes[bytes.size() - 50] ^= 1U;
  CHECK_THAT(refusal({}, folder.write("bit.safetensors", bytes)), Says("damaged", "checksum"));
  CHECK_THAT(error_of([&] { io::load_weights(saved.model, folder / "bit.safetensors"); }), Says("checksum"));
  io::ArrayFile edited = io::load_arrays(path);
  edited.arrays.pop_back();
  io::save_arrays(folder / "edited.safetensors", edited);
  CHECK(io::load_arrays(folder / "edited.safetensors").arrays.size() == edited.arrays.size());
  io::ArrayFile newer = io::load_arrays(path);
  newer.metadata["sluice_checkpoint"] = "2";
  io::save_arrays(folder / "newer.safetensors", newer);
  CHECK_THAT(refusal({}, folder / "newer.safetensors"), Says("version 2", "up to version 1"));
  io::save_weights(folder / "weights.safetensors", saved.model);
  CHECK_THAT(refusal({}, folder / "weights.safetensors"), Says("no checkpoint"));
  CHECK_THAT(refusal({.width = 9}, path), Says("0.weight is (8, 4) in the file but (9, 4)"));
  CHECK_THAT(refusal({.optimizer = "adam"}, path), Says("lacks 18 arrays", "adam_mean/0.weight"));

  Training other({.optimizer = "adam"});
  CHECK(other.checkpoints.restore(path, {.strict = false}).differences.size() == 2);
  CHECK(other.contents() == saved.contents());
  CHECK(io::load_weights(other.model, path).complete());
  CHECK_THROWS_WITH(other.checkpoints.track("step", other.sum), Says("tracked already"));
  CHECK_THROWS_WITH(other.checkpoints.save(folder / "run.npz"), Says("must end in .safetensors"));
}

// The file is of a loop that had taken one step, from a weight of 1, with a gradient of 2 and a rate of 0.25.
TEST_CASE("a checkpoint of version 1 resumes") {
  nn::Linear model(1, 1, {.bias = false});
  optim::Sgd sgd(model.parameters(), {.momentum = 0.5});
  std::int64_t step = 0;
  std::string note;
  io::Checkpointer checkpoints(model);
  checkpoints.track("sgd", sgd);
  checkpoints.track("step", step);
  checkpoints.track("note", note);
  CHECK(checkpoints.restore(io::testing::path_from("SLUICE_CHECKPOINT_1")).exact());
  CHECK(step == 1);
  CHECK(note == "first");
  sgd.minimize(sum(model(full({1, 1}, 2))));
  CHECK(model.parameters()[0].value.item<float>() == -0.25);
  const Floats next = values(rand({3}));
  seed(7);
  rand({1});
  CHECK(values(rand({3})) == next);
}

TEST_CASE("a tracked array is followed when its variable is assigned to") {
  const Scratch folder;
  nn::Linear model(2, 1);
  Array state = zeros({});
  io::Checkpointer checkpoints(model);
  checkpoints.track("state", state);
  state = state + 5;
  checkpoints.save(folder / "run.safetensors");
  state = state + 1;
  checkpoints.restore(folder / "run.safetensors");
  CHECK(state.item<float>() == 5);
  state = Array();
  CHECK_THROWS_WITH(checkpoints.save(folder / "run.safetensors"), Says("\"state\" is not an array"));
}

}  // namespace
}  // namespace sluice::testing::checkpointer_test
