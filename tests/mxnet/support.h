#pragma once

#include <sluice/io.h>
#include <sluice/sluice.h>

#include <nlohmann/json.hpp>

#include "tests/io/support.h"
#include "tests/support/arrays.h"

namespace sluice::io::testing {

using namespace sluice::testing;  // NOLINT(google-build-using-namespace)
using Json = nlohmann::json;

/// Writes a symbol in the form of MXNet 1.x, one node at a time. Nodes are named by their numbers.
class SymbolFile {
 public:
  int variable(const std::string& name, const Json& attributes = Json::object()) {
    return op("null", name, {}, attributes);
  }

  int op(const std::string& kind, const std::string& name, const std::vector<int>& inputs,
         const Json& attributes = Json::object()) {
    Json entries = Json::array();
    for (const int input : inputs) entries.push_back({input, 0, 0});
    json["nodes"].push_back({{"op", kind}, {"name", name}, {"attrs", attributes}, {"inputs", entries}});
    const int place = static_cast<int>(json["nodes"].size()) - 1;
    json["heads"] = Json::array({Json::array({place, 0, 0})});
    return place;
  }

  int dense(const std::string& name, int input, int width) {
    const int weight = variable(name + "_weight");
    return op("FullyConnected", name, {input, weight, variable(name + "_bias")},
              {{"num_hidden", std::to_string(width)}});
  }

  /// The last node is the output.
  [[nodiscard]] fs::path path() const { return folder.write("net-symbol.json", bytes(json.dump(1))); }

  [[nodiscard]] Model load(const ArrayFile& weights = {}) const {
    save_arrays(folder / "net-0000.params", weights);
    return load_model(path());
  }

  Json json{{"attrs", {{"mxnet_version", Json::array({"int", 10901})}}}};
  Scratch folder;
};

/// One operator over inputs that are all data.
inline Model single(const std::string& kind, int inputs, const Json& attributes,
                    const ArrayFile& weights = {}) {
  SymbolFile file;
  std::vector<int> places;
  for (int i = 0; i < inputs; ++i) {
    places.push_back(file.variable("data" + std::to_string(i)));
    for (const NamedArray& weight : i == 0 ? weights.arrays : std::vector<NamedArray>())
      places.push_back(file.variable(weight.name));
  }
  file.op(kind, "layer", places, attributes);
  return file.load(weights);
}

template <typename Named>
std::vector<std::string> names_of(const std::vector<Named>& all) {
  std::vector<std::string> names;
  for (const Named& each : all) names.push_back(each.name);
  return names;
}

using Names = std::vector<std::string>;

/// Saves a pair for MXNet to run, with the inputs and Sluice's own results, if `against_mxnet.py` asks.
void leave_for_mxnet(const std::string& title, const fs::path& symbol, const fs::path& weights,
                     const Model& reloaded, const std::vector<Array>& inputs,
                     const std::vector<Array>& outputs);

}  // namespace sluice::io::testing
