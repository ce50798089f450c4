#include "tests/onnx/support.h"

#include <fmt/format.h>
#include <sluice/io/arrays.h>

#include <iostream>

namespace sluice::testing {
namespace {

namespace fs = std::filesystem;

const char* exchange_folder() { return std::getenv("SLUICE_ONNX_EXCHANGE"); }
fs::path run_file(const fs::path& model, std::size_t index) {
  return fmt::format("{}.{}.npz", model.string(), index);
}

void check_outputs(const Arrays& actual, const Arrays& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i, actual[i].shape(), expected[i].shape());
    CHECK(actual[i].dtype() == expected[i].dtype());
    double tolerance = size_of(expected[i].dtype()) == 2 ? 4e-3 : on_real_gpu() ? 1e-2 : 1e-4;
    if (const char* given = std::getenv("SLUICE_ONNX_TOLERANCE")) tolerance = std::stod(given);
    CHECK(relative_error(actual[i], expected[i]) <= tolerance);
    if (!is_floating(expected[i].dtype()))
      CHECK(actual[i].to_vector<std::int64_t>() == expected[i].to_vector<std::int64_t>());
  }
}

std::vector<Run> load_runs(const fs::path& model) {
  std::vector<Run> runs;
  while (fs::exists(run_file(model, runs.size()))) {
    Run run;
    for (const auto& [name, value] : io::load_arrays(run_file(model, runs.size())).arrays)
      (name.starts_with("input") ? run.inputs : run.outputs).push_back(value);
    runs.push_back(run);
  }
  return runs;
}

// The peers' scripts ask for this one by its tag. Models that are refused are listed for them to judge.
TEST_CASE("a peer's models give the peer's results", "[.from_peer]") {
  for (const fs::path& file : fs::directory_iterator(io::testing::path_from("SLUICE_ONNX_EXCHANGE"))) {
    if (file.extension() != ".onnx") continue;
    CAPTURE(file);
    const std::string refusal = error_of([&] { io::load_onnx(file); });
    if (!refusal.empty()) {
      std::cout << "refused: " << refusal << '\n';
      continue;
    }
    const io::Model model = io::load_onnx(file);
    if (const auto wanted = model.metadata().find("parameters"); wanted != model.metadata().end()) {
      std::string names;
      for (const nn::Parameter& each : model.parameters()) names += each.name + ' ';
      CHECK(names == wanted->second + ' ');
    }
    const std::vector<Run> runs = load_runs(file);
    REQUIRE(!runs.empty());
    // The scripts give this prefix to the models that read their inputs' values, as ONNX's own cases may.
    const bool reads_values = file.filename().string().starts_with("test_");
    CHECK_NOTHROW(check_runs(file, runs, reads_values ? Modes::eager_and_predictor : Modes::all));
  }
}

}  // namespace

void check_runs(const fs::path& model, const std::vector<Run>& runs, Modes modes) {
  const NoGrad no_grad;
  const io::Model imported = io::load_model(model);
  std::optional<Predictor> predictor;
  for (const auto& [inputs, outputs] : runs) {
    check_outputs(imported(inputs), outputs);
    if (modes >= Modes::eager_and_predictor) {
      INFO("in a predictor");
      if (!predictor) predictor.emplace(io::load_model(model), inputs);
      check_outputs((*predictor)(inputs), outputs);
    }
    if (modes != Modes::eager_and_compiled && modes != Modes::all) continue;
    Graph graph;
    Arrays symbols;
    for (const Array& input : inputs)
      symbols.push_back(graph.input(std::to_string(symbols.size()), input.shape(), {input.dtype()}));
    INFO("compiled");
    check_outputs(graph.compile(imported(symbols))(inputs), outputs);
  }
}

fs::path Exports::operator/(const std::string& name) const {
  return exchange_folder() != nullptr ? fs::path(exchange_folder()) / name : scratch_ / name;
}

void Exports::check(const fs::path& model, const std::vector<Run>& runs) {
  if (exchange_folder() == nullptr) return check_runs(model, runs);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    io::ArrayFile file;
    for (const Array& input : runs[i].inputs)
      file.arrays.push_back({fmt::format("input{}", file.arrays.size()), input});
    for (const Array& output : runs[i].outputs)
      file.arrays.push_back({fmt::format("output{}", file.arrays.size()), output});
    io::save_arrays(run_file(model, i), file);
  }
}

}  // namespace sluice::testing
