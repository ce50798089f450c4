// The oracle is one rank with the whole batch, and for compression, the rules in plain loops.
#include <sluice/sluice.h>

#include <cmath>

#include "graph/parallel/packing.h"
#include "ops/comm/flat.h"
#include "tests/parallel/jobs.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::data_parallel_test {
namespace {

using parallel::DistributeOptions;
using parallel::StoreType;
using Code = parallel::Compression::Type;

constexpr int kBatch = 24;
constexpr int kSteps = 4;

struct Recipe {
  std::string name;
  DistributeOptions options{};
  optim::StepOptions step{};
  double tolerance = 0;
};

nn::Sequential make_network() {
  return nn::Sequential(nn::Conv2d(2, 16, {3, 3}), nn::Tanh(), nn::Conv2d(16, 16, {3, 3}), nn::Tanh(),
                        nn::Flatten(), nn::Linear(64, 40), nn::Tanh(), nn::Linear(40, 5));
}

Floats weights_of(const nn::Module& model) {
  Floats all;
  for (const nn::Parameter& each : model.parameters())
    std::ranges::copy(values(each.value), std::back_inserter(all));
  return all;
}

/// A rank's rows of one of a fixed series of batches.
std::pair<Array, Array> batch_of(int number, int rank, int ranks) {
  Generator random(number + 100);
  Floats images;
  std::vector<std::int64_t> labels;
  for (int row = 0; row < kBatch; ++row) {
    const std::int64_t label = random.below(5);
    Floats image(72);
    for (float& pixel : image) pixel = static_cast<float>(random.uniform(-1, 1));
    if (row * ranks / kBatch != rank) continue;
    labels.push_back(label);
    std::ranges::copy(image, std::back_inserter(images));
  }
  return {array(images, {kBatch / ranks, 2, 6, 6}), array(labels, {kBatch / ranks})};
}

/// Each rank starts from other weights, and rank 0 from those of a lone program.
Floats train(const Recipe& recipe, bool compiled, const Communicator& world) {
  seed(3);
  nn::Sequential model = make_network();
  optim::Sgd sgd(model.parameters(), {.learning_rate = 0.2, .momentum = 0.9, .weight_decay = 0.01},
                 recipe.step);
  distribute(model, sgd, world, recipe.options);
  const auto accumulate = [&](const Array& x, const Array& y) { sgd.accumulate(cross_entropy(model(x), y)); };
  const auto minimize = [&](const Array& x, const Array& y) { sgd.minimize(cross_entropy(model(x), y)); };
  const auto compiled_accumulate = compile(accumulate);
  const auto compiled_minimize = compile(minimize);
  for (int number = 1; number <= kSteps * recipe.step.micro_batches; ++number) {
    const auto [x, y] = batch_of(number, world.rank(), world.size());
    if (number % recipe.step.micro_batches != 0) {
      compiled ? compiled_accumulate(x, y) : accumulate(x, y);
    } else {
      compiled ? compiled_minimize(x, y) : minimize(x, y);
      sgd.set_learning_rate(sgd.learning_rate() * 0.9);
    }
  }
  return weights_of(model);
}

std::vector<Recipe> recipes(const Job& job) {
  const StoreType store = job.servers > 0 ? StoreType::dist_sync : StoreType::device;
  std::vector<Recipe> all = {{"local", {.store = StoreType::local}},
                             {"device", {.store = StoreType::device}},
                             {"dist_sync", {.store = StoreType::dist_sync}},
                             {"dist_device_sync", {.store = StoreType::dist_device_sync}},
                             {"no overlap", {.store = store, .overlap = false}},
                             {"cut gradients", {.store = store, .bucket_bytes = 1024}},
                             {"cut gradients on the host", {.store = StoreType::local, .bucket_bytes = 1024}},
                             {"clipping", {.store = store}, {.clip_norm = 0.3}},
                             {"loss scaling", {.store = store}, {.loss_scale = 1024}},
                             {"all of a step's options",
                              {.store = store, .bucket_bytes = 2048},
                              {.micro_batches = 3, .clip_norm = 0.2, .loss_scale = 64}},
                             {"float16",
                              {.store = store, .compression = {Code::float16}, .bucket_bytes = 2048},
                              {.loss_scale = 128},
                              1e-3},
                             {"bfloat16", {.store = store, .compression = {Code::bfloat16}}, {}, 1e-2}};
  if (default_device().is_gpu() && has_links(job)) all.push_back({"nccl", {.store = StoreType::nccl}});
  if (job.servers > 0 && job.workers == 1)
    all.push_back({"dist_async", {.store = StoreType::dist_async, .bucket_bytes = 2048}});
  return all;
}

TEST_CASE("ranks match one rank with the whole batch, and stay bit-identical", "[ranks]") {
  for (const Job& job : jobs()) {
    for (const Recipe& recipe : recipes(job)) {
      const Floats alone = train({.name = "", .step = recipe.step}, false, {});
      const auto results = on_ranks(job, [&](const Communicator& world) {
        std::vector<std::pair<Floats, bool>> runs;
        for (const bool compiled : {false, true}) {
          const Floats weights = train(recipe, compiled, world);
          runs.emplace_back(weights, is_same_everywhere(weights, world));
        }
        return runs;
      });
      for (const auto& [rank, runs] : results) {
        for (const auto& [weights, identical] : runs) {
          CAPTURE(job.name(), recipe.name, rank, &weights == &runs[0].first);
          CHECK(identical);
          CHECK(relative_error(weights, {alone.begin(), alone.end()}) <
                recipe.tolerance + (on_real_gpu() ? 3e-3 : 1e-5));
        }
      }
    }
  }
}

TEST_CASE("in float16, an overflow on one rank skips the step and halves the scale on all", "[ranks]") {
  for (const Job& job : jobs()) {
    const auto results = on_ranks(job, [&](const Communicator& world) {
      nn::Sequential model = make_network();
      optim::Sgd sgd(model.parameters());
      distribute(model, sgd, world, {.store = StoreType::dist_sync});
      const auto step = compile([&](const Array& x, const Array& y, const Array& weight) {
        const MixedPrecision mixed(DType::float16);
        sgd.minimize(cross_entropy(model(x), y) * weight);
      });
      const auto [x, y] = batch_of(1, world.rank(), world.size());
      const Floats start = weights_of(model);
      step(x, y, full({}, world.rank() == world.size() - 1 ? 1e4 : 0.1));
      const bool skipped = weights_of(model) == start;
      for (int number = 0; number < 3; ++number) step(x, y, full({}, 0.1));
      const Floats end = weights_of(model);
      const bool identical = is_same_everywhere(end, world);
      return std::tuple(skipped, end != start, identical, sgd.dynamic_loss_scale().item<float>());
    });
    for (const auto& [rank, outcome] : results) {
      CAPTURE(job.name(), rank);
      CHECK(outcome == std::tuple(true, true, true, 32768.0F));
    }
  }
}

/// Its gradient is the mean of the rows of its input.
struct Dot : nn::Module {
  explicit Dot(std::int64_t size) : weight(add_parameter("weight", zeros({size}))) {}
  Array forward(const Array& x) override { return mean(sum(x * weight, {.axes = {1}})); }
  Array weight;
};

/// An odd number of blocks, which two servers share.
constexpr int kSize = 20032;
constexpr int kBlock = 64;

/// Each block has another size. Few bits are set, so that sums are exact in any order.
Floats gradient_of(int rank, int step) {
  Generator random((100 * rank) + step);
  Floats gradient(kSize);
  for (int i = 0; i < kSize; ++i)
    gradient[i] = std::ldexp(static_cast<float>(random.below(31) - 15), (i / kBlock % 5 * 2) - 12);
  return gradient;
}

/// Takes what one block's codes stand for out of its residual and the weights.
void send_block(Code code, const float* gradient, float* residual, double* weights) {
  Floats aims(kBlock);
  double largest = 0;
  double squares = 0;
  for (int i = 0; i < kBlock; ++i) {
    aims[i] = residual[i] + ((code == Code::one_bit ? 1.5F : 1.0F) * gradient[i]);
    largest = std::max<double>(largest, std::abs(aims[i]));
    squares += static_cast<double>(aims[i]) * aims[i];
  }
  const auto exact = static_cast<float>(code == Code::one_bit ? std::sqrt(squares / kBlock) : largest);
  const float step = detail::from_bfloat16(detail::to_bfloat16(exact));
  for (int i = 0; i < kBlock; ++i) {
    float sent = aims[i] > 0 ? step : -step;
    if (code == Code::two_bit && std::abs(aims[i]) < step / 2) sent = 0;
    residual[i] += gradient[i] - sent;
    weights[i] -= sent;
  }
}

std::vector<double> compressed_descent(const Job& job, Code code) {
  const int senders = job.servers > 0 ? job.workers : job.ranks();
  std::vector<double> weights(kSize);
  std::vector<Floats> residuals(senders, Floats(kSize));
  for (int step = 0; step < kSteps; ++step) {
    std::vector<Floats> sums(senders, Floats(kSize));
    for (int rank = 0; rank < job.ranks(); ++rank) {
      const Floats gradient = gradient_of(rank, step);
      for (int i = 0; i < kSize; ++i) sums[rank * senders / job.ranks()][i] += gradient[i];
    }
    for (int sender = 0; sender < senders; ++sender) {
      for (int i = 0; i < kSize; i += kBlock)
        send_block(code, &sums[sender][i], &residuals[sender][i], &weights[i]);
    }
  }
  return weights;
}

TEST_CASE("one- and two-bit codes are scaled to each block, and take a quarter of a bit more", "[ranks]") {
  for (const Job& job : jobs()) {
    for (const auto& [code, bits] : {std::pair(Code::two_bit, 2.25), std::pair(Code::one_bit, 1.25)}) {
      const auto results = on_ranks(job, [&](const Communicator& world) {
        const auto descend = [&](Code type, bool compiled) {
          Dot model(kSize);
          optim::Sgd sgd(model.parameters(), {.learning_rate = 1});
          distribute(model, sgd, world,
                     {.store = StoreType::dist_device_sync,
                      .compression = {type},
                      .bucket_bytes = compiled ? 16384U : 0U});
          const auto step = [&](const Array& x) { sgd.minimize(model(x) * world.size()); };
          const auto compiled_step = compile(step);
          wait_all();
          const std::int64_t before = world.traffic().bytes_pushed;
          for (int number = 0; number < kSteps; ++number) {
            const Array x = array(gradient_of(world.rank(), number), {1, kSize});
            compiled ? compiled_step(x) : step(x);
          }
          wait_all();
          const auto bytes = static_cast<double>(world.traffic().bytes_pushed - before);
          return std::pair(values(model.weight), 8 * bytes / (kSteps * kSize));
        };
        return std::array{descend(Code::none, false), descend(code, false), descend(code, true)};
      });
      for (const auto& [rank, runs] : results) {
        CAPTURE(job.name(), rank, bits);
        for (const int run : {1, 2})
          CHECK(relative_error(runs[run].first, compressed_descent(job, code)) < 1e-5);
        if (rank % job.members != 0) continue;  // only the first of a process speaks to servers
        if (job.servers > 0 && job.members > 1 && default_device().is_gpu())
          continue;  // the sum within it counts too
        CHECK(std::abs(runs[0].second - 32) < 0.02);
        for (const int run : {1, 2}) CHECK(std::abs(runs[run].second - bits) < 0.02);
      }
    }
  }
}

TEST_CASE("under dist_async every process's gradient counts once towards the mean, whenever it comes",
          "[ranks]") {
  std::vector<Job> with_servers = jobs();
  std::erase_if(with_servers, [](const Job& job) { return job.servers == 0; });
  if (with_servers.empty()) SKIP("servers need several processes");
  for (const Job& job : with_servers) {
    const auto results = on_ranks(job, [&](const Communicator& world) {
      Dot model(kSize);
      optim::Sgd sgd(model.parameters(), {.learning_rate = 1});
      distribute(model, sgd, world, {.store = StoreType::dist_async});
      const auto step = compile([&](const Array& x) { sgd.minimize(model(x)); });
      for (int number = 0; number < 2 + world.process(); ++number)
        step(full({1, kSize}, world.process() + 1));
      step(full({1, kSize}, NAN));
      barrier(world);
      step(zeros({1, kSize}));
      return values(model.weight);
    });
    double total = 0;
    for (int process = 0; process < job.workers; ++process) total -= (2 + process) * (process + 1);
    for (const auto& [rank, weights] : results)
      CHECK(relative_error(weights, std::vector(kSize, total / job.workers)) < 1e-6);
  }
}

TEST_CASE("under dist_async, momentum carries a gradient as far as in a synchronous step", "[ranks]") {
  std::vector<Job> with_servers = jobs();
  std::erase_if(with_servers, [](const Job& job) { return job.servers == 0; });
  if (with_servers.empty()) SKIP("servers need several processes");
  for (const Job& job : with_servers) {
    const auto results = on_ranks(job, [&](const Communicator& world) {
      Dot model(1);
      optim::Sgd sgd(model.parameters(), {.learning_rate = 1, .momentum = 0.25});
      distribute(model, sgd, world, {.store = StoreType::dist_async});
      sgd.minimize(model(ones({1, 1})));
      barrier(world);
      for (int number = 0; number < 30; ++number) sgd.minimize(model(zeros({1, 1})));
      return model.weight.item<float>();
    });
    for (const auto& [rank, weight] : results) CHECK(std::abs(weight + (1 / (1 - 0.25))) < 1e-3);
  }
}

TEST_CASE("dist_async decays each group by its own amount, and refuses what its servers cannot do",
          "[ranks]") {
  std::vector<Job> with_servers = jobs();
  std::erase_if(with_servers, [](const Job& job) { return job.servers == 0; });
  if (with_servers.empty()) SKIP("servers need several processes");
  const Job job = with_servers[0];
  const auto results = on_ranks(job, [&](const Communicator& world) {
    nn::Sequential model(nn::Linear(1, 1, {.bias = false}), nn::Linear(1, 1, {.bias = false}));
    nn::initialize(model, nn::init::constant(1));
    const auto groups = [&](double factor) {
      return std::vector<optim::Group>{{model.parameters("0"), factor, 0.5}, {model.parameters("1")}};
    };
    const auto spread = [&](optim::Optimizer optimizer) {
      distribute(model, optimizer, world, {.store = StoreType::dist_async});
    };
    std::string errors = error_of([&] { spread(optim::Adam(model.parameters())); });
    errors += error_of([&] { spread(optim::Sgd(groups(2))); });
    optim::Sgd sgd(groups(1), {.learning_rate = 1, .weight_decay = 0.25});
    spread(sgd);
    sgd.minimize(model(zeros({1, 1})));
    barrier(world);
    sgd.set_learning_rate(0);
    sgd.minimize(model(zeros({1, 1})));
    model.freeze("0");
    errors += error_of([&] { sgd.minimize(model(zeros({1, 1}))); });
    return std::pair(errors, model(ones({1, 1})).item<float>());
  });
  for (const auto& [rank, result] : results) {
    for (const char* part : {"only Sgd, not adam_update", "one learning rate", R"("0.weight" is frozen)"}) {
      CHECK(result.first.find(part) != std::string::npos);
    }
    const double decay = (1 - (0.5 / job.workers)) * (1 - (0.25 / job.workers));
    CHECK(std::abs(result.second - std::pow(decay, job.workers)) < 1e-6);
  }
}

TEST_CASE("gradients are computed straight into their buckets") {
  const auto results = on_ranks(job_of_one_process(), [&](const Communicator& world) {
    nn::Sequential model = make_network();
    optim::Sgd sgd(model.parameters());
    distribute(model, sgd, world);
    const auto step = [&](const Array& x, const Array& y) { sgd.minimize(cross_entropy(model(x), y)); };
    const auto [x, y] = batch_of(0, world.rank(), world.size());
    barrier(world);
    const std::int64_t before = detail::floats_copied_by_packing();
    barrier(world);
    step(x, y);
    compile(step)(x, y);
    barrier(world);
    return std::pair(before, detail::floats_copied_by_packing() - before);
  });
  for (const auto& [rank, copied] : results) {
    CHECK(copied.first > 0);  // the first broadcast does copy
    CHECK(copied.second == 0);
  }
}

TEST_CASE("a bucket holds zeros between its gradients, whatever its memory held") {
  constexpr int kArrays = 70;
  const std::vector arrays(kArrays, ones({3}));
  full({kArrays * kBlock}, NAN);
  wait_all();
  CHECK(sum(detail::pack(arrays)).item<float>() == 3 * kArrays);
}

TEST_CASE("with accumulation, only the last micro-batch is reduced", "[ranks]") {
  for (const Job& job : jobs()) {
    const auto results = on_ranks(job, [&](const Communicator& world) {
      Dot model(64);
      optim::Sgd sgd(model.parameters(), {}, {.micro_batches = 2});
      distribute(model, sgd, world);
      const auto transfers = [&] {
        wait_all();
        return world.traffic().transfers;
      };
      const std::int64_t before = transfers();
      sgd.accumulate(model(ones({1, 64})));
      const std::int64_t between = transfers();
      sgd.minimize(model(ones({1, 64})));
      return std::pair(between - before, transfers() - between);
    });
    for (const auto& [rank, transfers] : results)
      CHECK(transfers == std::pair<std::int64_t, std::int64_t>(0, 2));
  }
}

struct Branches : nn::Module {
  Array first = add_parameter("first", ones({3}));
  Array second = add_parameter("second", ones({3}));
  Array unused = add_parameter("unused", ones({3}));
  Array count = add_buffer("count", zeros({}));
  Array forward(const Array& x) override { return x; }
};

TEST_CASE("ranks may use different parameters, and a NaN on one skips the step on all", "[ranks]") {
  for (const Job& job : jobs()) {
    const auto results = on_ranks(job, [&](const Communicator& world) {
      Branches model;
      optim::Sgd sgd(model.parameters(), {.learning_rate = static_cast<double>(world.size())});
      distribute(model, sgd, world, {.bucket_bytes = 1});
      const bool is_first = world.rank() == 0;
      sgd.minimize(sum(is_first ? model.first : model.second));
      sgd.minimize(sum(model.first) + (is_first ? NAN : 0));
      model.count += world.rank();
      average_buffers(model, world);
      Floats all = weights_of(model);
      all.push_back(model.count.item<float>());
      return all;
    });
    const double others = job.ranks() - 1;
    for (const auto& [rank, found] : results) {
      CHECK(relative_error(found, {0, 0, 0, 1 - others, 1 - others, 1 - others, 1, 1, 1, others / 2}) < 1e-6);
    }
  }
}

/// Each code, in the job's synchronous store.
std::vector<DistributeOptions> every_code() {
  std::vector<DistributeOptions> all;
  for (const Code code : {Code::none, Code::two_bit, Code::one_bit, Code::bfloat16})
    all.push_back({.store = StoreType::dist_sync, .compression = {code}, .bucket_bytes = 1});
  return all;
}

TEST_CASE("a loss or a gradient that is not finite on one rank skips the step on all, and leaves no trace",
          "[ranks]") {
  for (const Job& job : jobs()) {
    for (const DistributeOptions& options : every_code()) {
      const auto results = on_ranks(job, [&](const Communicator& world) {
        const auto run = [&](bool compiled, const Floats& faults) {
          Branches model;
          optim::Sgd sgd(model.parameters(), {.learning_rate = 0.125, .momentum = 0.5});
          distribute(model, sgd, world, options);
          // At a knee of 1, the loss is finite and a gradient is not.
          const auto step = [&](const Array& slopes, const Array& knee) {
            sgd.minimize(sum(model.second * slopes) + sum(sqrt(model.first - knee)));
          };
          const auto compiled_step = compile(step);
          const auto take = [&](float slope, float knee) {
            const Array slopes = array({1, 0.3, 0.7}, {3}) * slope;
            compiled ? compiled_step(slopes, full({}, knee)) : step(slopes, full({}, knee));
          };
          for (const float knee : faults) take(1e12F, world.rank() == world.size() - 1 ? knee : 0);
          for (int number = 0; number < 2; ++number) take(1, 0);
          return std::pair(weights_of(model), sgd.skipped_steps().item<std::int64_t>());
        };
        const Floats faults{1, 2, -INFINITY};
        return std::array{run(false, {}), run(false, faults), run(true, faults)};
      });
      for (const auto& [rank, runs] : results) {
        CAPTURE(job.name(), options.compression.type, rank);
        for (const int run : {1, 2}) {
          CHECK(relative_error(runs[run].first, {runs[0].first.begin(), runs[0].first.end()}) < 1e-6);
          CHECK(runs[run].second == 3);
        }
      }
    }
  }
}

TEST_CASE("a finite gradient that overflows the float16 codec skips the step on all ranks", "[ranks]") {
  for (const Job& job : jobs()) {
    const auto results = on_ranks(job, [&](const Communicator& world) {
      const auto run = [&](const Floats& slopes) {
        Branches model;
        optim::Sgd sgd(model.parameters(), {.learning_rate = 0.125, .momentum = 0.5});
        distribute(model, sgd, world, {.compression = {.type = parallel::Compression::Type::float16}});
        for (const float slope : slopes) sgd.minimize(sum(model.first) + sum(model.second * slope));
        return std::pair(weights_of(model), sgd.skipped_steps().item<std::int64_t>());
      };
      return std::array{run({1, 2}), run({1, 1e7, 2})};
    });
    for (const auto& [rank, runs] : results) {
      CAPTURE(job.name(), rank);
      CHECK(runs[1].first == runs[0].first);
      CHECK(runs[1].second == 1);
    }
  }
}

TEST_CASE("a parameter that no rank's loss uses is untouched, and one that any uses moves on all",
          "[ranks]") {
  for (const Job& job : jobs()) {
    for (const DistributeOptions& options : every_code()) {
      for (const int micro_batches : {1, 2}) {
        const auto results = on_ranks(job, [&](const Communicator& world) {
          Branches model;
          optim::AdamW adam(model.parameters(), {.learning_rate = 0.1, .weight_decay = 0.1},
                            {.micro_batches = micro_batches});
          distribute(model, adam, world, options);
          const auto step = [&] {
            const Array& own = world.rank() == 0 ? model.first : model.second;
            if (micro_batches > 1) adam.accumulate(sum(own));
            adam.minimize(sum(micro_batches > 1 ? model.second : own));
          };
          step();
          compile(step)();
          const Floats weights = weights_of(model);
          return std::pair(weights, is_same_everywhere(weights, world));
        });
        for (const auto& [rank, result] : results) {
          const auto& [weights, identical] = result;
          CAPTURE(job.name(), options.compression.type, micro_batches, rank, weights);
          CHECK(identical);
          CHECK(*std::max_element(weights.begin(), weights.begin() + 6) < 0.9);
          CHECK(Floats(weights.begin() + 6, weights.end()) == Floats(3, 1));
        }
      }
    }
  }
}

TEST_CASE("distribute refuses what it cannot honour") {
  Dot model(4);
  optim::Sgd sgd(model.parameters(), {}, {.loss_scale = 8});
  const Communicator alone;
  check_throws([&] { distribute(model, sgd, alone, {.store = StoreType::dist_async}); },
               {"at least one server"});
  check_throws([&] { distribute(model, sgd, alone, {.compression = {Code::two_bit}}); }, {"loss scaling"});
  check_throws([&] { distribute(model, sgd, alone, {.compression = {Code::two_bit, 0}}); }, {"above 0"});
  sgd.minimize(model(ones({1, 4})));
  check_throws([&] { distribute(model, sgd, alone); }, {"before the optimiser's first step"});
  CHECK(parallel::parse_store_type("Dist_Sync_Device") == StoreType::dist_device_sync);
  check_throws([&] { parallel::parse_store_type("devise"); }, {"\"devise\"", "dist_async"});
}

}  // namespace
}  // namespace sluice::testing::data_parallel_test
