// Answers each line of JSON, a call of an operator, with the seconds that the call and its gradient take. See
// sweep.py.
#include <sluice/sluice.h>

#include <algorithm>
#include <chrono>
#include <iostream>

#include "tests/torch/operator_table.h"

namespace sluice {
namespace {

/// Adds the calls whose results the comparison with PyTorch cannot check, or checks in another form.
std::map<std::string, Operator> all_operators() {
  std::map<std::string, Operator> table = operators();
  table.merge(science_operators());
  const auto like = [](In x) { return ArrayOptions{.dtype = x[0].dtype()}; };
  // clang-format off
  table["less"] = [](In x, With) -> Arrays { return {x[0] < x[1]}; };
  table["scale"] = [](In x, With) -> Arrays { return {x[0] * 3}; };
  table["power_by"] = [](In x, With o) -> Arrays { return {power(x[0], o["number"].get<double>())}; };
  table["sort"] = [](In x, With o) -> Arrays { return {sort(x[0], {o["axis"]})}; };
  table["argsort"] = [](In x, With o) -> Arrays { return {argsort(x[0], {o["axis"]})}; };
  table["cross_entropy"] = [](In x, With) -> Arrays { return {cross_entropy(x[0], x[1])}; };
  table["and"] = [](In x, With) -> Arrays { return {x[0] & x[1]}; };
  table["roll"] = [](In x, With) -> Arrays { return {roll(x[0], 3, 1)}; };
  table["unique"] = [](In x, With) -> Arrays { return {unique(x[0])}; };
  table["searchsorted"] = [](In x, With) -> Arrays { return {searchsorted(cumsum(x[0], 0), x[1])}; };
  table["argmax_of_all"] = [](In x, With) -> Arrays { return {argmax(x[0])}; };
  table["assign"] = [](In x, With) -> Arrays { Array y = x[0]; return {y.assign(0)}; };
  table["lstm"] = [](In x, With) -> Arrays { return {lstm(x[0], {x[1], x[2], x[3], x[4]}).output}; };
  table["gru"] = [](In x, With) -> Arrays { return {gru(x[0], {x[1], x[2], x[3], x[4]}).output}; };
  table["dropout"] = [](In x, With) -> Arrays { return {dropout(x[0], 0.1)}; };
  table["full"] = [=](In x, With) -> Arrays { return {full(x[0].shape(), 1, like(x))}; };
  table["rand"] = [=](In x, With) -> Arrays { return {rand(x[0].shape(), like(x))}; };
  table["randn"] = [](In x, With) -> Arrays { return {randn_like(x[0])}; };
  table["randint"] = [](In x, With) -> Arrays { return {randint(0, 100, x[0].shape())}; };
  table["arange"] = [](In x, With) -> Arrays { return {arange(x[0].size())}; };
  // clang-format on
  return table;
}

Array draw(With given) {
  const double low = given["low"];
  const Array values =
      (rand(shape(given["shape"]), {DType::float64}) * (given["high"].get<double>() - low)) + low;
  const DType type = dtype(given["dtype"]);
  const Array x = astype(is_floating(type) ? values : floor(values), type);
  return given["variable"].get<bool>() ? parameter(x) : x;
}

double time_call(With call) {
  static const std::map<std::string, Operator> table = all_operators();
  const Operator& function = table.at(call["name"]);
  Arrays inputs;
  Arrays variables;
  for (With each : call["inputs"]) {
    inputs.push_back(draw(each));
    if (each["variable"].get<bool>()) variables.push_back(inputs.back());
  }
  With options = call["options"];
  std::vector<double> times;
  double spent = 0;
  while (times.size() < 5 || spent < call["seconds"].get<double>()) {
    const auto start = std::chrono::steady_clock::now();
    const Arrays results = function(inputs, options);
    const Arrays gradients = variables.empty() ? Arrays() : grad(sum(results[0]), variables);
    wait_all();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    if (times.size() > 1) spent += times.back();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace
}  // namespace sluice

int main() {
  for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
    try {
      std::cout << sluice::time_call(nlohmann::json::parse(line));
    } catch (const std::exception& error) {
      std::cout << std::quoted(error.what());
    }
  }
}
