// How a job of one process starts, and how it ends when something is wrong.
#include <sluice/sluice.h>

#include <catch2/matchers/catch_matchers_exception.hpp>
#include <future>

#include "ops/comm/job.h"
#include "tests/io/support.h"
#include "tests/parallel/jobs.h"

namespace sluice::testing::launch_test {
namespace {

using io::testing::Says;

std::string failure_of(const std::function<void(const Communicator&)>& body, double patience = 120) {
  parallel::LaunchOptions options = options_for(job_of_one_process());
  options.patience_seconds = patience;
  const std::string message = error_of([&] { parallel::launch(body, options); });
  CHECK_NOTHROW(wait_all());
  return message;
}

void reduce_for_long(const Communicator& world) {
  for (int step = 0; step < 50; ++step) all_reduce(ones({10}), world).wait();
}

TEST_CASE("a rank's exception ends the job, and is thrown as it was") {
  const auto body = [](const Communicator& world) {
    if (world.rank() == 1) throw std::out_of_range("mine");
    reduce_for_long(world);
  };
  const parallel::LaunchOptions options = options_for(job_of_one_process());
  CHECK_THROWS_MATCHES(parallel::launch(body, options), std::out_of_range, Catch::Matchers::Message("mine"));
  CHECK_NOTHROW(wait_all());
  CHECK_NOTHROW(parallel::launch(reduce_for_long, options));
}

TEST_CASE("ranks that are out of step are named") {
  CHECK_THAT(
      failure_of([](const Communicator& world) { all_reduce(ones({10 + world.rank()}), world).wait(); }),
      Says("out of step", "rank 1 is at all_reduce (sum) of 11 float32",
           "rank 0 is at all_reduce (sum) of 10"));
  CHECK_THAT(failure_of([](const Communicator& world) {
               if (world.rank() == 0) reduce_for_long(world);
             }),
             Says("rank 1 is at the end of its work"));
}

TEST_CASE("a rank that keeps the others waiting is named") {
  std::promise<void> gave_up;
  const auto body = [&](const Communicator& world) {
    if (world.rank() == 1) return gave_up.get_future().wait();
    error_of([&] { reduce_for_long(world); });
    gave_up.set_value();
  };
  CHECK_THAT(failure_of(body, 1), Says("rank 1 has kept rank 0 waiting for 1 s at all_reduce"));
}

TEST_CASE("a failure in one rank's queued work ends the job") {
  const auto body = [](const Communicator& world) {
    nn::Linear model(4, 3);
    optim::Sgd sgd(model.parameters());
    distribute(model, sgd, world);
    const auto step = compile([&](const Array& y) { sgd.minimize(cross_entropy(model(ones({2, 4})), y)); });
    for (int number = 0; number < 20; ++number) {
      step(full({2}, world.rank() == 1 && number == 3 ? 7 : 0, {.dtype = DType::int64}));
    }
  };
  CHECK_THAT(failure_of(body), Says("cross_entropy", "7"));
}

TEST_CASE("ranks with different models are named, with the first difference") {
  const auto body = [](const Communicator& world) {
    nn::Sequential model(nn::Linear(4, 3), nn::Linear(3, 2 + world.rank()));
    optim::Sgd sgd(model.parameters());
    distribute(model, sgd, world);
  };
  CHECK_THAT(
      failure_of(body),
      Says("different models", "rank 1 has the parameter \"1.weight\" of float32 (3, 3) where rank 0 has"));
}

TEST_CASE("ranks with different optimisers are named") {
  for (const optim::SgdOptions& other : {optim::SgdOptions{.learning_rate = 0.5}, {.momentum = 0.5}}) {
    const auto body = [&](const Communicator& world) {
      nn::Linear model(4, 3);
      optim::Sgd sgd(model.parameters(), world.rank() == 1 ? other : optim::SgdOptions{});
      distribute(model, sgd, world);
    };
    CHECK_THAT(failure_of(body), Says("settings: rank 1 has the", "0.5"));
  }
}

TEST_CASE("keys that are pushed in different orders are not summed together") {
  const auto body = [](const Communicator& world) {
    parallel::KVStore store(parallel::StoreType::device, world);
    for (const int key : {0, 1}) store.init(key, ones({2}));
    for (const int key : {0, 1}) store.pushpull((key + world.rank()) % 2, {ones({2})});
  };
  CHECK_THAT(failure_of(body), Says("out of step", "buffer 1", "buffer 2"));
}

TEST_CASE("a distributed store is refused outside a launch") {
  CHECK_THAT(error_of([] { const parallel::KVStore store(parallel::StoreType::dist_sync); }), Says("launch"));
}

TEST_CASE("launch refuses options that do not fit") {
  job_of_one_process();
  const auto refusal = [](const parallel::LaunchOptions& options) {
    return error_of([&] { parallel::launch([](const Communicator&) {}, options); });
  };
  CHECK_THAT(refusal({.devices = {cpu(1), cpu(1)}}), Says("cpu:1 is listed more than once"));
  CHECK_THAT(refusal({.devices = {cpu(), gpu()}}), Says("all CPUs or all GPUs"));
  CHECK_THAT(refusal({.devices = {gpu(98), gpu(99)}}), Says("cannot use gpu:9"));
  CHECK_THAT(refusal({.servers = 1}), Says("no worker", "mpirun"));
  CHECK_THAT(refusal({.timeout_seconds = 0}), Says("above 0"));
  CHECK_THAT(failure_of([](const Communicator&) { parallel::launch([](const Communicator&) {}); }),
             Says("another launch"));
}

TEST_CASE("the processes of a host share out a list of GPUs") {
  using detail::devices_of_process;
  using Devices = std::vector<Device>;
  const Devices four{gpu(0), gpu(1), gpu(2), gpu(3)};
  CHECK(devices_of_process({.devices = four}, 0, 1) == four);
  CHECK(devices_of_process({.devices = four}, 1, 2) == Devices{gpu(2), gpu(3)});
  CHECK(devices_of_process({.devices = four}, 3, 4) == Devices{gpu(3)});
  CHECK(devices_of_process({.devices = four, .devices_per_process = 1}, 2, 3) == Devices{gpu(2)});
  CHECK(devices_of_process({.devices = {gpu(0)}}, 2, 3) == Devices{gpu(0)});
  CHECK(devices_of_process({.devices = {cpu(0), cpu(1)}}, 1, 2) == Devices{cpu(0), cpu(1)});
  for (const int processes : {3, 5}) {
    CHECK_THAT(error_of([&] { devices_of_process({.devices = four}, 0, processes); }),
               Says("4 GPUs cannot be shared"));
  }
}

}  // namespace
}  // namespace sluice::testing::launch_test
