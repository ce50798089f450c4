// Checks the training loop against loops that are written out by hand.
#include <sluice/io/array_loader.h>
#include <sluice/io/arrays.h>
#include <sluice/io/weights.h>

#include <csignal>
#include <set>
#include <stdexcept>

#include "tests/train/support.h"

namespace sluice::training::testing::fit_test {
namespace {

constexpr LogStyle kQuiet = LogStyle::quiet;
constexpr auto kTrain = Record::Kind::train;
constexpr auto kValidation = Record::Kind::validation;

Array rows(const Array& array, std::int64_t first, std::int64_t count) {
  return slice(array, 0, {.start = first, .stop = first + count});
}

TEST_CASE("fit takes the steps of a plain loop, and its figures are means over the samples") {
  const optim::Schedule schedule = optim::cosine_decay(0.05, 6);
  Regression plain;
  Numbers trained;
  Numbers errors;
  for (std::int64_t step = 0; step < 6;) {
    double sum = 0;
    for (const std::int64_t first : {0, 8, 16}) {
      const Array targets = rows(plain.y, first, 8);
      const Array loss = plain.loss(rows(plain.x, first, 8), targets);
      sum += loss.item<double>() * static_cast<double>(targets.size());
      plain.sgd.set_learning_rate(schedule(step++));
      plain.sgd.minimize(loss);
    }
    trained.push_back(sum / 22);
    errors.push_back(mean(abs(plain.net(plain.x) - plain.y)).item<double>());
  }

  Regression fitted;
  Task task = fitted.task();
  task.training = batches({fitted.x, fitted.y}, {.batch_size = 8, .shuffle = false});
  task.metrics.emplace_back("rmse", [](const Record& means) { return std::sqrt(means.at("loss")); });
  fitted.absolute.add(full({3}, 100.0));  // what came before the run does not count
  const History history =
      fit(task,
          {.epochs = 2, .schedule = schedule, .eager = GENERATE(false, true), .log = kQuiet, .log_every = 2});
  CHECK(distance(values_of(fitted.net), values_of(plain.net)) < 1e-4);
  CHECK(distance(history.curve(kTrain), trained) < 1e-4);
  CHECK(distance(history.curve(kValidation, "mae"), errors) < 1e-4);
  CHECK(history.training("mae") < 2);
  CHECK(history.validation("rmse") == std::sqrt(history.validation()));
  CHECK_FALSE(fitted.net.training());
  CHECK(std::abs(evaluate(task, full_batch({fitted.x, fitted.y})).at("mae") - errors.back()) < 1e-4);
  CHECK_THROWS_WITH(history.validation("mse"), Says("\"mse\"", "\"loss\", \"mae\", \"rmse\""));
}

TEST_CASE("validation counts a loader's filler once, and a batch by its weight") {
  Regression data;
  const double whole = data.loss(data.x, data.y).item<double>();
  const Feed wrapped = io::ArrayLoader(io::make_array_dataset({data.x, data.y}),
                                       {.batch_size = 16, .last_batch = io::LastBatch::wrap});
  const Record measured = evaluate(data.task(), wrapped);
  CHECK(measured.samples == 22);
  CHECK(std::abs(measured.at("loss") - whole) < 1e-4);
  CHECK(data.net.training());

  metrics::Perplexity perplexity;
  const Feed weighted(2, [](std::int64_t /*epoch*/, std::int64_t index) {
    Batch batch{full({}, 1.0 + static_cast<double>(index))};
    batch.weight = index == 0 ? 3 : 1;
    return batch;
  });
  const auto loss = [&](const Batch& batch) {
    perplexity.add(batch[0], *batch.weight);
    return batch[0];
  };
  const Record tokens =
      evaluate({.model = data.net, .loss = loss, .metrics = {{"ppl", perplexity}}}, weighted);
  CHECK(tokens.at("loss") == 1.25);
  CHECK(std::abs(tokens.at("ppl") - std::exp(1.25)) < 1e-5);
}

TEST_CASE("micro-batches accumulate over batches, and an epoch's last batch always updates") {
  Regression plain;
  plain.sgd.minimize(plain.loss(rows(plain.x, 0, 16), rows(plain.y, 0, 16)));
  plain.sgd.minimize(plain.loss(rows(plain.x, 16, 6), rows(plain.y, 16, 6)));
  Regression fitted;
  Task task = fitted.task();
  task.optimizers = {
      optim::Sgd(fitted.net.parameters(), {.learning_rate = 0.05, .momentum = 0.9}, {.micro_batches = 2})};
  task.training = batches({fitted.x, fitted.y}, {.batch_size = 8, .shuffle = false});
  fit(task, {.log = kQuiet});
  CHECK(distance(values_of(fitted.net), values_of(plain.net)) < 1e-4);
}

TEST_CASE("a run that skips every update fails, even if most of its steps only accumulate") {
  Regression data;
  Task task = data.task();
  task.optimizers = {optim::Sgd(data.net.parameters(), {.learning_rate = 0.05}, {.micro_batches = 2})};
  // The loss is 0, but its gradient is NaN.
  task.loss = [&](const Batch& batch) { return sqrt(0 * data.loss(batch[0], batch[1])); };
  CHECK_THROWS_WITH(fit(task, {.log = kQuiet}), Says("every step was skipped (2 in all)"));
}

TEST_CASE("a submodule that was put into evaluation mode stays so through validations") {
  Regression data(/*is_noisy=*/true);
  nn::Module& norm = data.net.child("1");
  const auto statistics = [&] { return norm.buffers().at(0).value.to_vector<double>(); };
  const Numbers before = statistics();
  norm.eval();
  Task task = data.task();
  task.after_step = [&](Progress& /*progress*/) { CHECK(data.net.child("2").training()); };
  task.after_epoch = [&](Progress& /*progress*/) { CHECK_FALSE(data.net.child("2").training()); };
  fit(task, {.epochs = 2, .validate_first = true, .log = kQuiet});
  CHECK(statistics() == before);
  fit(task, {.log = kQuiet});  // the whole model is now in evaluation mode, so all of it trains
  CHECK(statistics() != before);
}

TEST_CASE("a custom step that reads values is told to run eagerly, and needs no data") {
  nn::Linear line(1, 1, {.bias = false});
  Array weight = line.parameters().at(0).value;
  const auto halve = [&](const Batch& /*batch*/) {
    const NoGrad constant;
    weight.assign(weight.item<double>() / 2);
    return sum(weight);
  };
  const Task task{.model = line, .training = steps(3), .step = halve};
  CHECK_THROWS_WITH(fit(task, {.log = kQuiet}), Says("FitOptions::eager"));
  const auto first = weight.item<double>();
  fit(task, {.epochs = 2, .eager = true, .log = kQuiet});
  CHECK(weight.item<double>() == first / 64);
}

TEST_CASE("L-BFGS needs only a loss, and finds the least squares") {
  const Regression data;
  nn::Linear line(3, 1);
  const History history =
      fit({.model = line,
           .optimizers = {optim::Lbfgs(line.parameters())},
           .training = full_batch({data.x, data.y + 2}),
           .loss = [&](const Batch& batch) { return mean(square(line(batch[0]) - batch[1])); }},
          {.epochs = 2, .log = kQuiet});
  CHECK(history.curve(kTrain).at(0) > 1);
  CHECK(distance(line(data.x).to_vector<double>(), (data.y + 2).to_vector<double>()) < 1e-2);
}

TEST_CASE("a moving average follows each update, is what is validated, and ends up in the model") {
  Regression plain;
  Numbers expected;
  for (int step = 0; step < 4; ++step) {
    plain.sgd.minimize(plain.loss(plain.x, plain.y));
    const Numbers now = values_of(plain.net);
    if (step == 0) expected = now;
    for (std::size_t i = 0; i < now.size(); ++i) expected[i] = (0.75 * expected[i]) + (0.25 * now[i]);
  }
  const Scratch folder;
  const bool eager = GENERATE(false, true);
  for (const std::int64_t epochs : {1, 2}) {  // the second run goes on from the first
    Regression data;
    Task task = data.task();
    task.training = full_batch({data.x, data.y}, 2);
    task.average = optim::MovingAverage(data.net, {.decay = 0.75});
    const History history = fit(task, {.epochs = epochs,
                                       .checkpoints = {.prefix = folder / "net", .resume = true},
                                       .eager = eager,
                                       .log = kQuiet});
    CHECK(std::abs(history.validation() - data.loss(data.x, data.y).item<double>()) < 1e-4);
    CHECK((distance(values_of(data.net), expected) < 1e-4) == (epochs == 2));
    Regression served;
    io::load_weights(served.net, folder / "net-final.safetensors");
    CHECK(values_of(served.net) == values_of(data.net));
  }
}

TEST_CASE("a loss that differentiates the model validates with gradients") {
  Regression data;
  const Array points = parameter(data.x);
  Task task = data.task();
  task.loss = [&](const Batch& /*batch*/) {
    return mean(square(grad(sum(data.net(points)), {points}, {.differentiable = true})[0] - 1));
  };
  CHECK_THROWS_WITH(fit(task, {.log = kQuiet}), Says("validates_with_gradients"));
  task.validates_with_gradients = true;
  const History history = fit(task, {.log = kQuiet});
  CHECK(std::abs(history.validation() - task.loss({}).item<double>()) < 1e-4);
  CHECK(history.curve(kValidation, "mae").empty());
}

/// Trains with dropout, batch norm, drawn noise, a second module and a counter.
struct Resumable {
  History run(const std::string& prefix, std::int64_t fail_at) {
    Task task = data.task();
    task.loss = [&](const Batch& batch) { return data.loss(batch[0] + (0.1 * randn({3})), batch[1]); };
    task.state = {{"shadow", shadow}, {"calls", calls}};
    task.after_step = [&](const Progress& progress) {
      if (progress.step == fail_at) throw std::runtime_error("the power failed");
      const NoGrad constant;
      Array average = shadow.parameters().at(0).value;
      average.assign((average + data.net.parameters().at(0).value) / 2);
      ++calls;
    };
    return fit(task, {.epochs = 4,
                      .early_stopping = {.maximize = "mae"},
                      .checkpoints = {.prefix = prefix, .resume = true, .every_steps = 2, .keep = 2},
                      .log = kQuiet,
                      .log_every = 2});
  }

  Regression data{/*is_noisy=*/true};
  nn::Linear shadow{3, 5};
  std::int64_t calls = 0;
};

TEST_CASE("a run that fails and is resumed ends as an unbroken one, with all of its state") {
  const Scratch folder;
  Resumable unbroken;
  const History expected = unbroken.run(folder / "whole/net", 0);
  for (const std::int64_t step : {5, 7, 9})
    CHECK_THROWS_WITH(Resumable().run(folder / "net", step), "the power failed");
  for (int again = 0; again < 2; ++again) {  // the second time, there is nothing left to train
    Resumable resumed;
    const History history = resumed.run(folder / "net", 0);
    CHECK(values_of(resumed.data.net) == values_of(unbroken.data.net));
    CHECK(values_of(resumed.shadow) == values_of(unbroken.shadow));
    CHECK(resumed.calls == 12);
    CHECK(history.best_epoch == expected.best_epoch);
    for (const auto kind : {Record::Kind::batch, kTrain, kValidation})
      CHECK(history.curve(kind, "mae") == expected.curve(kind, "mae"));
  }
  CHECK(folder.names() == std::set<std::string>{"net-0003.safetensors", "net-0004.safetensors",
                                                "net-final.safetensors", "whole"});
  CHECK(checkpoint_to_resume({.prefix = folder / "net", .resume = true}) == folder / "net-0004.safetensors");
  CHECK_THROWS_WITH(fit(unbroken.data.task(), {.checkpoints = {.prefix = folder / "net"}}),
                    Says("net-0004.safetensors", "checkpoints.resume", "checkpoints.overwrite"));
}

TEST_CASE("the loop's state in a checkpoint has the names and shapes that release 1.0.0 wrote") {
  const Scratch folder;
  Regression data;
  fit(data.task(), {.checkpoints = {.prefix = folder / "net"}, .log = kQuiet});
  std::set<std::string> names;
  for (const auto& [name, value] : io::load_arrays(folder / "net-0001.safetensors").arrays) {
    if (name.starts_with("state:value/")) names.insert(name.substr(name.find('/') + 1));
    if (name.ends_with("_sums")) CHECK(value.shape() == Shape{5});
  }
  CHECK(names == std::set<std::string>{"batch", "batches_per_epoch", "epoch", "epoch_seconds", "epoch_sums",
                                       "history", "recent_sums"});
}

TEST_CASE("early stopping waits for its patience, and leaves the weights that were validated best") {
  const Scratch folder;
  const Numbers scores{NAN, 1, 3, 3.05, 2, 9};
  std::vector<Numbers> validated;
  const auto run = [&](Regression& data) {
    Task task = data.task();
    task.validation = {};
    Array bias = data.net.parameters().back().value;
    const auto negate = [&] {
      const NoGrad constant;
      bias.assign(-bias);
    };
    task.before_validation = task.after_validation = negate;
    task.measure = [&] {
      validated.push_back(values_of(data.net));
      return std::vector<Reading>{{"score", scores.at(validated.size() - 1)}};
    };
    return fit(task, {.epochs = 6,
                      .early_stopping = {.maximize = "score", .patience = 2, .min_delta = 0.1},
                      .checkpoints = {.prefix = folder / "net", .resume = true, .every_epochs = 4},
                      .log = kQuiet});
  };
  for (int again = 0; again < 2; ++again) {
    Regression data;
    const History history = run(data);
    REQUIRE(validated.size() == 5);
    CHECK(history.stopped_early);
    CHECK(history.best_epoch == 2);
    CHECK(values_of(data.net) == validated[2]);
    Regression served;
    io::load_weights(served.net, folder / "net-final.safetensors");
    CHECK(values_of(served.net) == validated[2]);
  }
}

TEST_CASE("a validation or a callback that fails costs no training, in any epoch") {
  const Scratch folder;
  const int failing_epoch = GENERATE(1, 2, 3);
  const bool fails_in_callback = GENERATE(false, true);
  const FitOptions options{
      .epochs = 3, .checkpoints = {.prefix = folder / "net", .resume = true}, .log = kQuiet};
  {
    Regression broken(true);
    Task task = broken.task();
    int epochs = 0;
    const auto fail_once = [&] {
      if (++epochs == failing_epoch) throw std::runtime_error("a bad sample");
    };
    if (fails_in_callback) {
      task.after_epoch = [&](Progress& /*progress*/) { fail_once(); };
    } else {
      task.after_validation = fail_once;
    }
    CHECK_THROWS_WITH(fit(task, options), Says("a bad sample"));
  }
  Regression mended(true);
  Task task = mended.task();
  int steps = 0;
  task.after_step = [&](Progress& /*progress*/) { ++steps; };
  const History history = fit(task, options);
  CHECK(steps == 3 * (3 - failing_epoch));
  Regression unbroken(true);
  CHECK(history.curve(kValidation) == fit(unbroken.task(), {.epochs = 3, .log = kQuiet}).curve(kValidation));
  CHECK(values_of(mended.net) == values_of(unbroken.net));
}

TEST_CASE("a callback stops the run, which validates and saves there, and can go on") {
  const Scratch folder;
  const bool within_epoch = GENERATE(false, true);
  const FitOptions options{
      .epochs = 3, .checkpoints = {.prefix = folder / "net", .resume = true}, .log = kQuiet};
  Regression data;
  Task task = data.task();
  (within_epoch ? task.after_step : task.after_epoch) = [](Progress& progress) {
    progress.stop = progress.step >= 4;
  };
  const History history = fit(task, options);
  CHECK(history.stopped_early);
  CHECK(history.records.back().kind == kValidation);
  CHECK(history.records.back().step == (within_epoch ? 4 : 6));
  Regression loaded;
  io::load_weights(loaded.net, folder / "net-0002.safetensors");
  CHECK(values_of(loaded.net) == values_of(data.net));

  CHECK_FALSE(fit(loaded.task(), options).stopped_early);
  Regression unbroken;
  fit(unbroken.task(), {.epochs = 3, .log = kQuiet});
  CHECK(values_of(loaded.net) == values_of(unbroken.net));
}

volatile std::sig_atomic_t signals_seen = 0;

TEST_CASE("a signal saves the run, and only then reaches the program's own handler") {
  const Scratch folder;
  const bool is_raised_again = GENERATE(true, false);
  signals_seen = 0;
  const auto handler = +[](int /*signal*/) { signals_seen = signals_seen + 1; };
  const auto earlier = std::signal(SIGTERM, handler);
  Regression data;
  Task task = data.task();
  task.after_step = [](const Progress& progress) {
    if (progress.step == 2) std::raise(SIGTERM);
    CHECK(signals_seen == 0);
  };
  const History history =
      fit(task, {.epochs = 9,
                 .checkpoints = {.prefix = folder / "net", .exit_on_signal = is_raised_again},
                 .log = kQuiet});
  CHECK(std::signal(SIGTERM, earlier) == handler);
  CHECK(signals_seen == (is_raised_again ? 1 : 0));
  CHECK(history.signal == SIGTERM);
  CHECK(folder.names() == std::set<std::string>{"net-step.safetensors"});
  CHECK(io::describe_arrays(folder / "net-step.safetensors").metadata.at("step") == "2");
}

TEST_CASE("two ranks train as one does, and stop together at one's wish") {
  const auto run = [](const parallel::Communicator& world) {
    Regression data;
    Task task = data.task();
    task.validation = batches({rows(data.x, 0, 17), rows(data.y, 0, 17)}, {.batch_size = 8});
    task.after_epoch = [&](Progress& progress) {
      progress.stop = progress.epoch == 1 && world.rank() == world.size() - 1;
    };
    for (nn::Parameter& each : data.net.parameters()) {  // each rank has drawn its own
      const NoGrad constant;
      const Array ramp = reshape(astype(arange(each.value.size()), DType::float32), each.value.shape());
      each.value.assign(cos(ramp + world.rank()) / 2);
    }
    const History history = fit(task, {.epochs = 5, .world = world, .log = kQuiet});
    Numbers all = values_of(data.net);
    for (const double figure : history.curve(kTrain)) all.push_back(figure);
    for (const double figure : history.curve(kValidation, "mae")) all.push_back(figure);
    return all;
  };
  const Numbers alone = run({});
  std::vector<Numbers> ranks(2);
  parallel::launch([&](const parallel::Communicator& world) { ranks[world.rank()] = run(world); },
                   {.devices = {cpu(0), cpu(1)}});
  CHECK(ranks[0] == ranks[1]);
  CHECK(distance(ranks[0], alone) < 1e-3);

  const auto uneven = [](const parallel::Communicator& world) {
    Regression data;
    Task task = data.task();
    task.training = full_batch({data.x, data.y}, 3 + world.rank());
    fit(task, {.world = world, .log = kQuiet});
  };
  CHECK_THROWS_WITH(parallel::launch(uneven, {.devices = {cpu(0), cpu(1)}}), Says("equally many", "3, 4"));
}

TEST_CASE("a task or an option that cannot work is refused before any step") {
  Regression data;
  const Numbers before = values_of(data.net);
  const auto with = [&](const std::function<void(Task&)>& change) {
    Task task = data.task();
    change(task);
    fit(task, {.log = kQuiet});
  };
  CHECK_THROWS_WITH(with([](Task& task) { task.training = {}; }), Says("no training feed", "fit_test.cpp"));
  CHECK_THROWS_WITH(with([](Task& task) { task.validation = steps(0); }),
                    Says("validation feed has no batches"));
  CHECK_THROWS_WITH(with([](Task& task) { task.optimizers.clear(); }), Says("one optimiser, but has 0"));
  CHECK_THROWS_WITH(with([](Task& task) { task.training = steps(2); }), Says("no batch[", "has 0 array"));
  CHECK_THROWS_WITH(with([&](Task& task) { task.metrics.emplace_back("mae", data.absolute); }),
                    Says("two metrics"));
  CHECK_THROWS_WITH(with([&](Task& task) { task.metrics.emplace_back("step", data.absolute); }),
                    Says("\"step\""));
  CHECK_THROWS_WITH(
      with([&](Task& task) { task.loss = [&](const Batch& batch) { return data.net(batch[0]); }; }),
      Says("one number", "(8, 1)"));
  CHECK_THROWS_WITH(with([&](Task& task) { task.training = full_batch({data.x, log(data.y - 9)}); }),
                    Says("the loss is NaN at step 1", "check the data"));
  CHECK_THROWS_WITH(fit(data.task(), {.epochs = 0}), Says("epochs must be at least 1, but is 0"));
  CHECK_THROWS_WITH(fit(data.task(), {.early_stopping = {.maximize = "acc"}}), Says("\"acc\"", "\"mae\""));
  CHECK_THROWS_WITH(fit(data.task(), {.checkpoints = {.resume = true}}), Says("needs checkpoints.prefix"));
  CHECK_THROWS_WITH(fit(data.task(), {.report = "a", .metrics_file = "./a"}), Says("both name a"));
  CHECK_THROWS_WITH(batches({data.x, rows(data.y, 0, 3)}), Says("(22, 3)", "(3, 1)"));
  CHECK(values_of(data.net) == before);
}

}  // namespace
}  // namespace sluice::training::testing::fit_test
