// Sluice's half of `against_mxnet.py`, which writes the cases and reads what is saved here.
#include <algorithm>
#include <iostream>

#include "io/mxnet/operator.h"
#include "tests/mxnet/support.h"

namespace sluice::io::testing {

void leave_for_mxnet(const std::string& title, const fs::path& symbol, const fs::path& weights,
                     const Model& reloaded, const std::vector<Array>& inputs,
                     const std::vector<Array>& outputs) {
  static int count = 0;
  const char* root = std::getenv("SLUICE_MXNET_CASES");
  if (root == nullptr) return;
  const fs::path folder = fs::path(root) / "saved" / fmt::format("{:04}", count++);
  fs::create_directories(folder);
  fs::copy_file(symbol, folder / "model-symbol.json");
  fs::copy_file(weights, folder / "model-0000.params");
  std::ofstream(folder / "title") << title;
  ArrayFile results;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    results.arrays.push_back(
        {"input:" + reloaded.inputs()[i].name, astype(inputs[i], reloaded.inputs()[i].dtype)});
  for (std::size_t i = 0; i < outputs.size(); ++i)
    results.arrays.push_back({fmt::format("output:{}", i), outputs[i]});
  save_arrays(folder / "results.npz", results);
}

}  // namespace sluice::io::testing

namespace sluice::io::testing::peer_test {
namespace {

std::vector<fs::path> case_folders() {
  std::vector<fs::path> folders(fs::directory_iterator(path_from("SLUICE_MXNET_CASES") / "cases"), {});
  std::ranges::sort(folders);
  REQUIRE(!folders.empty());
  return folders;
}

class PeerCase {
 public:
  explicit PeerCase(const fs::path& folder)
      : about_(Json::parse(read_file(folder / "case.json"))),
        symbol_(folder / "model-symbol.json"),
        results_(load_arrays(folder / "results.npz")) {}

  void check() {
    INFO(about_["title"]);
    CHECK_NOTHROW(check_all());
  }

  static inline double worst = 0;

 private:
  void check_all() {
    Model model = load_model(symbol_);
    std::vector<Array> inputs;
    std::vector<Array> labelled;
    for (const ModelInput& input : model.inputs()) {
      const std::string key = "input:" + input.name;
      if (input.required || results_.contains(key)) labelled.push_back(results_.at(key));
      if (input.required) inputs.push_back(results_.at(key));
    }
    model = with_types_of(inputs, std::move(model));
    const std::vector<Array> outputs = model(inputs);
    compare_all("output", outputs);
    check_compiled(model, inputs);
    check_inferred_shapes(model, inputs);
    if (!inputs.empty() && about_["saves"]) check_saved(model, inputs, outputs);
    if (about_["trains"]) check_training(model, labelled);
  }

  /// MXNet is told the inputs' types when it binds. Sluice reads them from the file.
  [[nodiscard]] Model with_types_of(const std::vector<Array>& inputs, Model model) const {
    Json graph = Json::parse(read_file(symbol_));
    bool differs = false;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].dtype() == model.inputs()[i].dtype) continue;
      differs = true;
      for (Json& node : graph["nodes"]) {
        if (node["name"] == model.inputs()[i].name) node["attrs"]["__dtype__"] = to_string(inputs[i].dtype());
      }
    }
    if (!differs) return model;
    std::ofstream(symbol_) << graph;
    return load_model(symbol_);
  }

  void compare(const std::string& key, const Array& actual) const {
    const Array& expected = results_.at(key);
    INFO(key << " is " << actual << "\nbut MXNet has " << expected);
    const double error = relative_error(actual, expected);
    CHECK(error <= about_["tolerance"].get<double>());
    if (about_["tolerance"] <= 1e-4) worst = std::max(worst, error);
  }

  void compare_all(const std::string& kind, const std::vector<Array>& actual) const {
    for (std::size_t i = 0; i < actual.size(); ++i) compare(fmt::format("{}:{}", kind, i), actual[i]);
    CHECK(!results_.contains(fmt::format("{}:{}", kind, actual.size())));
  }

  void check_compiled(const Model& model, const std::vector<Array>& inputs) const {
    INFO("compiled");
    const NoGrad constant;
    compare_all("output", compile([&] { return model(inputs); })());
  }

  void check_inferred_shapes(const Model& model, const std::vector<Array>& inputs) const {
    const auto shapes_of = [](const Model& each) {
      std::map<std::string, Shape> shapes;
      for (const nn::Parameter& weight : each.parameters()) shapes[weight.name] = weight.value.shape();
      for (const nn::Buffer& statistic : each.buffers()) shapes[statistic.name] = statistic.value.shape();
      return shapes;
    };
    std::vector<Shape> shapes;
    for (const Array& input : inputs) shapes.push_back(input.shape());
    CHECK(shapes_of(load_mxnet_symbol(symbol_, shapes)) == shapes_of(model));
  }

  void check_saved(Model& model, const std::vector<Array>& inputs, const std::vector<Array>& outputs) const {
    INFO("saved again");
    const Scratch folder;
    const std::vector<std::optional<int>> fixed(inputs.size());
    save_mxnet(folder / "a.json", folder / "a.params", model,
               [&](const std::vector<Array>& x) { return model(x); }, inputs, {.batch_axes = fixed});
    const Model again = load_model(folder / "a.json", folder / "a.params");
    // An operand that gives only its shape is not an input any more.
    std::vector<Array> kept;
    for (const ModelInput& input : again.inputs())
      kept.push_back(inputs[inputs.size() == 1 ? 0 : std::stoul(input.name.substr(4))]);
    compare_all("output", again(kept));
    leave_for_mxnet(about_["title"], folder / "a.json", folder / "a.params", again, kept, outputs);
  }

  void check_training(Model& model, std::vector<Array> inputs) const {
    std::vector<nn::Parameter> goals = model.parameters();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!is_floating(inputs[i].dtype()) || !model.inputs()[i].required) continue;
      inputs[i] = parameter(inputs[i]);
      goals.push_back({.name = model.inputs()[i].name, .value = inputs[i]});
    }
    model.train();
    const std::vector<Array> outputs = model(inputs);
    compare_all("trained", outputs);
    // The first term keeps the total differentiable when no gradient reaches an input.
    Array total = 0 * sum(goals.back().value);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      total = total + sum(outputs[i] * results_.at(fmt::format("head:{}", i)));
    for (const nn::Parameter& goal : goals) {
      compare("gradient:" + goal.name, goal.options.trainable
                                           ? grad(total, {goal.value}, {.keep_tape = true})[0]
                                           : zeros_like(goal.value));
    }
    const std::vector<nn::Buffer> statistics = model.buffers();
    for (std::size_t i = 0; i < statistics.size(); i += 2)
      compare("mean:" + statistics[i].name, statistics[i].value);
  }

  Json about_;
  fs::path symbol_;
  ArrayFile results_;
};

}  // namespace

TEST_CASE("outputs and gradients agree with MXNet's", "[peer][from_mxnet]") {
  const std::vector<fs::path> folders = case_folders();
  for (const fs::path& folder : folders) PeerCase(folder).check();
  std::cout << fmt::format("Sluice ran {} of MXNet's cases; the largest error is {:.1e}\n", folders.size(),
                           PeerCase::worst);
}

TEST_CASE("every operator and alias has a case", "[peer][every_operator]") {
  std::set<std::string, std::less<>> seen;
  for (const fs::path& folder : case_folders()) {
    const Json graph = Json::parse(read_file(folder / "model-symbol.json"));
    for (const Json& node : graph["nodes"]) seen.insert(node["op"].get<std::string>());
  }
  for (const std::string_view name : detail::mxnet::operator_names()) {
    CAPTURE(name);
    CHECK(seen.contains(name));
  }
}

}  // namespace sluice::io::testing::peer_test
