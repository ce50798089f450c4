// Answers each line of JSON, a call of an operator, with its results and gradients. See operators.py.
#include <sluice/sluice.h>

#include <cmath>
#include <iostream>

#include "ops/core/apply.h"
#include "ops/core/primitives.h"
#include "tests/torch/operator_table.h"

namespace sluice {
namespace {

Array read_array(With given) {
  Array x =
      astype(array(given["values"].get<std::vector<double>>(), shape(given["shape"])), dtype(given["dtype"]));
  if (given["variable"].get<bool>()) x = parameter(x);
  return x.rank() == 4 ? detail::apply(detail::Copy(x.shape(), given["layout"]), {x}) : x;
}

/// The results, then the gradients of their sum, each element weighted by the cosine of its number. For the
/// second order, then those of the gradients' sum.
Arrays evaluate(const Operator& function, In inputs, With call) {
  Arrays results = function(inputs, call["options"]);
  Arrays variables;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (call["inputs"][i]["variable"].get<bool>()) variables.push_back(inputs[i]);
  }
  if (variables.empty()) return results;
  Arrays last = results;
  for (int order = call["order"]; order > 0; --order) {
    Array total = zeros({}, {DType::float64});
    for (const Array& x : variables) total = total + sum(x * 0);
    for (const Array& y : last) {
      if (is_floating(y.dtype()))
        total = total + sum(y * reshape(cos(arange(y.size(), {DType::float64})), y.shape()));
    }
    last = grad(total, variables, {.differentiable = order > 1});
    results.insert(results.end(), last.begin(), last.end());
  }
  return results;
}

Json answer(With call) {
  static const std::map<std::string, Operator> table = [] {
    std::map<std::string, Operator> all = operators();
    all.merge(science_operators());
    return all;
  }();
  const Operator& function = table.at(call["name"]);
  Arrays inputs;
  for (With each : call["inputs"]) inputs.push_back(read_array(each));
  const auto compiled = compile([&](In x) { return evaluate(function, x, call); });
  Json results = Json::array();
  for (const Array& y : call["compiled"].get<bool>() ? compiled(inputs) : evaluate(function, inputs, call)) {
    results.push_back({{"dtype", to_string(y.dtype())},
                       {"shape", std::vector(y.shape().begin(), y.shape().end())},
                       {"values", y.to_vector<double>()}});
  }
  return results;
}

}  // namespace
}  // namespace sluice

int main() {
  if (sluice::gpu_count() > 0) sluice::set_default_device(sluice::gpu());
  sluice::set_numerics({.tf32 = sluice::Tf32::off});
  for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
    try {
      std::cout << sluice::answer(nlohmann::json::parse(line));
    } catch (const std::exception& error) {
      std::cout << std::quoted(error.what());
    }
  }
}
