#include <fmt/ranges.h>

#include <algorithm>

#include "io/mxnet/weights.h"

namespace sluice::detail::mxnet {
namespace {

/// Looks up a file's arrays by variable name.
class Stored {
 public:
  explicit Stored(const io::ArrayFile& file) {
    for (const io::NamedArray& each : file.arrays) {
      const bool has_kind = each.name.starts_with("arg:") || each.name.starts_with("aux:");
      arrays_[each.name.substr(has_kind ? 4 : 0)] = each.value;
    }
  }

  /// Returns an undefined array if the file has no match.
  [[nodiscard]] Array find(const std::string& name) const {
    if (const Array whole = exactly(name); whole.defined()) return whole;
    constexpr std::string_view kPacked = "parameters";
    if (name.ends_with(kPacked)) return packed(name.substr(0, name.size() - kPacked.size()));
    const std::size_t last = name.rfind('_');
    return last == std::string::npos ? Array() : gates(name.substr(0, last), name.substr(last));
  }

  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const auto& [name, value] : arrays_) all.push_back(name);
    return all;
  }

 private:
  [[nodiscard]] Array exactly(const std::string& name) const {
    const auto found = arrays_.find(name);
    return found == arrays_.end() ? Array() : found->second;
  }

  /// Joins the per-gate arrays that `mx.rnn` saves, such as "lstm_l0_i2h_f_weight" for "lstm_l0_i2h_weight".
  [[nodiscard]] Array gates(const std::string& stem, const std::string& suffix) const {
    for (const std::string_view letters : {"ifco", "rzo"}) {
      std::vector<Array> parts;
      for (const char gate : letters) parts.push_back(exactly(fmt::format("{}_{}{}", stem, gate, suffix)));
      if (std::ranges::all_of(parts, &Array::defined)) return concatenate(parts);
    }
    return exactly(stem + suffix);
  }

  /// Builds the flat parameter vector of a fused RNN from the arrays of its layers and directions.
  [[nodiscard]] Array packed(const std::string& prefix) const {
    const auto part = [&](char direction, int layer, std::string_view product, const std::string& suffix) {
      return gates(fmt::format("{}{}{}_{}", prefix, direction, layer, product), suffix);
    };
    const std::string_view directions = part('r', 0, "i2h", "_weight").defined() ? "lr" : "l";
    int layers = 0;
    while (part('l', layers, "i2h", "_weight").defined()) ++layers;
    std::vector<Array> parts;
    for (const std::string suffix : {"_weight", "_bias"}) {
      for (int cell = 0; cell < layers * std::ssize(directions); ++cell) {
        const auto [layer, direction] = std::div(cell, static_cast<int>(directions.size()));
        for (const std::string_view product : {"i2h", "h2h"}) {
          const Array found = part(directions[direction], layer, product, suffix);
          if (!found.defined()) return {};
          parts.push_back(reshape(found, {found.size()}));
        }
      }
    }
    return parts.empty() ? Array() : concatenate(parts);
  }

  std::map<std::string, Array> arrays_;
};

/// Returns the length of the variables' common prefix, if Gluon's old `save_params` left it off.
std::size_t omitted_prefix(const Network& network, const Stored& stored) {
  std::vector<std::string> names;
  for (const NetworkNode& node : network.nodes) {
    if (node.is_variable() && node.is_weight()) names.push_back(node.name);
  }
  if (names.empty() || stored.find(names[0]).defined()) return 0;
  for (std::size_t end = names[0].find('_'); end != std::string::npos; end = names[0].find('_', end + 1)) {
    const std::string_view prefix(names[0].data(), end + 1);
    const auto is_stored = [&](const std::string& name) {
      return name.starts_with(prefix) && stored.find(name.substr(prefix.size())).defined();
    };
    if (std::ranges::all_of(names, is_stored)) return prefix.size();
  }
  return 0;
}

std::string some_of(const std::vector<std::string>& names, std::size_t most) {
  if (names.size() <= most) return fmt::format("{:?}", fmt::join(names, ", "));
  return fmt::format("{:?} and {} more",
                     fmt::join(names.begin(), names.begin() + static_cast<int>(most), ", "),
                     names.size() - most);
}

[[noreturn]] void throw_missing(const std::vector<std::string>& missing, const Stored& stored,
                                bool found_any) {
  constexpr std::size_t kMostShown = 8;
  std::string message =
      fmt::format("it lacks {} of the symbol's weights: {}", missing.size(), some_of(missing, kMostShown));
  const std::vector<std::string> names = stored.names();
  if (!found_any && !names.empty()) {
    message += fmt::format("; it has {}", some_of(names, 2));
    if (names[0].find('.') != std::string::npos)
      message +=
          ", as Gluon's save_parameters writes them, and only the file that export writes fits a symbol";
  }
  throw Error(message);
}

}  // namespace

Weights stored_weights(const Network& network, const io::ArrayFile& file) {
  const Stored stored(file);
  const std::size_t prefix = omitted_prefix(network, stored);
  Weights weights(network.nodes.size());
  std::vector<std::string> missing;
  for (std::size_t place = 0; place < weights.size(); ++place) {
    const NetworkNode& node = network.nodes[place];
    // Some converters saved the last batch with the weights.
    if (!node.is_variable() || node.is_label || is_input_name(node.name)) continue;
    weights[place] = stored.find(node.name.substr(node.is_weight() ? prefix : 0));
    if (!weights[place].defined() && node.is_weight()) missing.push_back(node.name);
  }
  if (!missing.empty()) throw_missing(missing, stored, std::ranges::any_of(weights, &Array::defined));
  return weights;
}

}  // namespace sluice::detail::mxnet
