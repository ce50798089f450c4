// Trains a small problem with every optimiser and schedule, and prints a JSON line for each: its settings as
// PyTorch spells them, and the rates and weights of every step. optimizers.py repeats them in PyTorch.
#include <fmt/ranges.h>
#include <sluice/sluice.h>

#include <functional>
#include <string>

namespace {

namespace sl = sluice;
namespace optim = sluice::optim;

constexpr int kSteps = 20;
constexpr double kRate = 0.01;

using Groups = std::vector<optim::Group>;

struct Case {
  /// A class of torch.optim, then its arguments in JSON.
  std::string optimizer;
  std::string arguments;
  std::function<optim::Optimizer(const Groups&, const optim::StepOptions&)> make;
  std::string schedule_name = "constant";
  optim::Schedule schedule = optim::step_decay(kRate, {});
};

template <typename Optimizer, typename Options>
auto maker(Options options) {
  return [options](const Groups& groups, const optim::StepOptions& step) {
    return Optimizer(groups, options, step);
  };
}

std::vector<Case> cases() {
  using optim::Adam, optim::AdamW, optim::RmsProp, optim::Sgd;
  // With momentum, Sgd agrees with PyTorch only at a constant rate.
  return {
      {"SGD", "{}", maker<Sgd>(optim::SgdOptions{}), "step", optim::step_decay(kRate, {5, 12}, 0.5)},
      {"SGD", R"({"momentum": 0.9, "weight_decay": 0.1})",
       maker<Sgd>(optim::SgdOptions{.momentum = 0.9, .weight_decay = 0.1})},
      {"SGD", R"({"momentum": 0.8, "nesterov": true})",
       maker<Sgd>(optim::SgdOptions{.momentum = 0.8, .nesterov = true})},
      {"Adam", "{}", maker<Adam>(optim::AdamOptions{}), "cosine", optim::cosine_decay(kRate, kSteps, 0.001)},
      {"Adam", R"({"betas": [0.5, 0.9], "eps": 0.001, "weight_decay": 0.1})",
       maker<Adam>(optim::AdamOptions{.beta1 = 0.5, .beta2 = 0.9, .epsilon = 0.001, .weight_decay = 0.1})},
      {"AdamW", "{}", maker<AdamW>(optim::AdamWOptions{}), "warm_up",
       optim::warm_up(5, optim::cosine_decay(kRate, 15))},
      {"AdamW", R"({"weight_decay": 0.3})", maker<AdamW>(optim::AdamWOptions{.weight_decay = 0.3}),
       "one_cycle", optim::one_cycle(kRate, kSteps)},
      {"RMSprop", "{}", maker<RmsProp>(optim::RmsPropOptions{}), "linear_cycle",
       optim::one_cycle(kRate, kSteps, {.linear = true})},
      {"RMSprop", R"({"alpha": 0.9, "momentum": 0.5, "weight_decay": 0.1})",
       maker<RmsProp>(optim::RmsPropOptions{.alpha = 0.9, .weight_decay = 0.1, .momentum = 0.5})},
      {"RMSprop", R"({"centered": true, "eps": 0.001})",
       maker<RmsProp>(optim::RmsPropOptions{.epsilon = 0.001, .centered = true})},
  };
}

/// The float64 runs hand the optimiser gradients, and the others a loss.
void train(const Case& each, bool compiled, double clip_norm, sl::DType dtype) {
  sl::seed(1);
  const sl::Array x = sl::randn({16, 5}, {dtype});
  const sl::Array y = sl::randn({16, 3}, {dtype});
  const sl::Array w = sl::parameter(sl::randn({5, 3}, {dtype}) * 0.5);
  const sl::Array b = sl::parameter(sl::randn({3}, {dtype}));
  optim::Optimizer optimizer = each.make(
      {{.parameters = {{"w", w}}}, {.parameters = {{"b", b}}, .rate_factor = 2, .weight_decay = 0.05}},
      {.clip_norm = clip_norm});
  optim::MovingAverage average(optimizer.parameters(), {.decay = 0.8});
  std::function<void()> step = [&] {
    const sl::Array loss = mean(square(tanh(matmul(x, w)) + b - y));
    dtype == sl::DType::float64 ? optimizer.step(grad(loss, {w, b})) : optimizer.minimize(loss);
    average.update();
  };
  if (compiled) step = sl::compile(step);

  std::vector<double> rates;
  std::vector<double> norms;
  std::vector<std::vector<double>> ws{w.to_vector<double>()};
  std::vector<std::vector<double>> bs{b.to_vector<double>()};
  for (int number = 0; number < kSteps; ++number) {
    optimizer.set_learning_rate(rates.emplace_back(each.schedule(number)));
    step();
    norms.push_back(optimizer.gradient_norm().item<double>());
    ws.push_back(w.to_vector<double>());
    bs.push_back(b.to_vector<double>());
  }
  fmt::print(R"({{"optimizer": "{}", "arguments": {}, "schedule": "{}", "compiled": {}, "clip_norm": {}, )",
             each.optimizer, each.arguments, each.schedule_name, compiled, clip_norm);
  average.copy_to_model();
  fmt::print(R"("kind": "dense", "dtype": "{}", "norms": {}, "average": {}, )", to_string(dtype), norms,
             w.to_vector<double>());
  fmt::println(R"("x": {}, "y": {}, "rates": {}, "w": {}, "b": {}}})", x.to_vector<double>(),
               y.to_vector<double>(), rates, ws, bs);
}

/// The loss is small, as a mean over a batch is, so that the place of Adam's epsilon shows.
void train_table(const std::string& name, bool compiled, sl::DType dtype) {
  sl::seed(2);
  const sl::Array table = sl::parameter(sl::randn({30, 4}, {dtype}));
  const std::vector<sl::nn::Parameter> parameters{{"table", table, {.sparse = true}}};
  optim::Optimizer optimizer = name == "SGD"
                                   ? optim::Optimizer(optim::Sgd(parameters, {.learning_rate = 1000}))
                                   : optim::Adam(parameters, {.learning_rate = kRate});
  std::function<void(const sl::Array&)> step = [&](const sl::Array& ids) {
    optimizer.minimize(1e-4 * mean(square(embedding(ids, table) - 3)));
  };
  if (compiled) step = sl::compile(step);
  const sl::Array ids = sl::astype(sl::rand({kSteps, 8}) * 30, sl::DType::int64);
  fmt::print(
      R"({{"kind": "sparse", "optimizer": "{}", "compiled": {}, "dtype": "{}", "ids": {}, "first": {}, )",
      name, compiled, to_string(dtype), ids.to_vector<std::int64_t>(), table.to_vector<double>());
  for (int number = 0; number < kSteps; ++number) step(take(ids, number));
  fmt::println(R"("last": {}}})", table.to_vector<double>());
}

/// Prints the loss at every evaluation on Rosenbrock's function, which takes the search through all its
/// cases.
void search(bool line_search, double rate, bool compiled) {
  const sl::Array x = sl::parameter(sl::linspace(-1.5, 2, 6, {sl::DType::float64}));
  optim::Lbfgs lbfgs({{"x", x}}, {.learning_rate = rate,
                                  .max_iterations = 8,
                                  .max_evaluations = 1000,
                                  .history = 5,
                                  .line_search = line_search});
  std::function<sl::Array()> loss = [&] {
    const sl::Array head = slice(x, 0, {.stop = -1});
    return sum((100 * square(slice(x, 0, {.start = 1}) - square(head))) + square(1 - head));
  };
  if (compiled) loss = sl::compile(loss);
  std::vector<double> losses;
  for (int call = 0; call < 3; ++call) {
    lbfgs.minimize([&] {
      sl::Array value = loss();
      losses.push_back(value.item<double>());
      return value;
    });
  }
  fmt::print(R"({{"kind": "search", "optimizer": "LBFGS", "dtype": "float64", "compiled": {}, )", compiled);
  fmt::println(R"("line_search": {}, "rate": {}, "losses": {}, "last": {}}})", line_search, rate, losses,
               x.to_vector<double>());
}

}  // namespace

int main() {
  for (const bool compiled : {false, true}) {
    for (const sl::DType dtype : {sl::DType::float32, sl::DType::float64}) {
      for (const Case& each : cases()) {
        for (const double clip_norm : {0.0, 0.5}) train(each, compiled, clip_norm, dtype);
      }
      for (const char* name : {"SGD", "SparseAdam"}) train_table(name, compiled, dtype);
    }
    for (const double rate : {1.0, 0.01, 30.0}) search(true, rate, compiled);
    search(false, 0.5, compiled);
  }
}
