#include <fmt/ranges.h>
#include <sluice/autograd.h>
#include <sluice/io/weights.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <map>
#include <ostream>
#include <set>
#include <span>

#include "io/checkpoint/format.h"
#include "io/checkpoint/matching.h"
#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice::io {
namespace {

using detail::require;

bool has_mxnet_prefix(const std::string& name) {
  return name.starts_with("arg:") || name.starts_with("aux:");
}

/// Returns the file's weights, under the names to look for in the module.
std::vector<NamedArray> offered_by(const ArrayFile& file, const LoadWeightsOptions& options) {
  std::vector<NamedArray> offered;
  std::map<std::string, std::string> sources;
  for (const auto& [stored, value] : file.arrays) {
    const std::optional<std::string> own = weight_name(stored, file.metadata);
    if (!own) continue;
    require(value.defined(), "{:?} names no array", stored);
    std::string name = has_mxnet_prefix(*own) ? own->substr(own->find(':') + 1) : *own;
    if (options.rename) name = options.rename(name);
    if (name.empty()) continue;
    const auto [first, is_new] = sources.try_emplace(name, stored);
    require(is_new, "{:?} and {:?} would both load {:?}", first->second, stored, name);
    offered.push_back({.name = std::move(name), .value = value});
  }
  return offered;
}

/// Returns the names of the fixed gammas. MXNet stores a fixed gamma, but treats it as 1 whatever its value.
std::set<std::string> fixed_gammas(const nn::Module& module, const ArrayFile& file) {
  std::set<std::string> names;
  if (std::ranges::none_of(file.arrays, has_mxnet_prefix, &NamedArray::name)) return names;
  for (const nn::Parameter& each : module.parameters()) {
    if (!each.options.trainable && (each.name == "gamma" || each.name.ends_with(".gamma")))
      names.insert(each.name);
  }
  return names;
}

std::string describe(const LoadWeightsReport::Mismatch& mismatch) {
  const bool by_type = mismatch.in_file == mismatch.in_module;
  return fmt::format("{} is {} in the file but {} in the module", mismatch.name,
                     by_type ? to_string(mismatch.type_in_file) : to_string(mismatch.in_file),
                     by_type ? to_string(mismatch.type_in_module) : to_string(mismatch.in_module));
}

/// Returns the module's own parameters and buffers, without copying them.
ArrayFile held_by(const nn::Module& module) {
  ArrayFile file;
  for (const nn::Parameter& each : module.parameters())
    file.arrays.push_back({.name = each.name, .value = each.value});
  for (const nn::Buffer& each : module.buffers())
    file.arrays.push_back({.name = each.name, .value = each.value});
  return file;
}

}  // namespace

ArrayFile weights_of(const nn::Module& module) {
  const detail::NoImplicitConversions placed;
  ArrayFile file = held_by(module);
  for (NamedArray& each : file.arrays) each.value = copy(detach(each.value));
  return file;
}

void save_weights(const std::filesystem::path& path, const nn::Module& module) {
  save_arrays(path, held_by(module));
}

std::string to_string(const LoadWeightsReport& report) {
  std::string text = fmt::format("{} fit", report.loaded.size());
  const auto add = [&](const char* kind, std::span<const std::string> items) {
    constexpr std::size_t kMostShown = 4;
    if (items.empty()) return;
    text += fmt::format("; {} {}: {}{}", items.size(), kind,
                        fmt::join(items.first(std::min(items.size(), kMostShown)), ", "),
                        items.size() > kMostShown ? ", ..." : "");
  };
  std::vector<std::string> mismatches;
  for (const LoadWeightsReport::Mismatch& each : report.mismatched) mismatches.push_back(describe(each));
  add("missing", report.missing);
  add("unused", report.unused);
  add("mismatched", mismatches);
  return text;
}

std::ostream& operator<<(std::ostream& out, const LoadWeightsReport& report) {
  return out << to_string(report);
}

std::optional<std::string> weight_name(const std::string& stored,
                                       const std::map<std::string, std::string>& metadata) {
  if (metadata.contains(detail::kVersionKey) && stored.starts_with(detail::kStatePrefix)) return std::nullopt;
  const auto prefix = metadata.find(kWeightsPrefixKey);
  if (prefix == metadata.end()) return stored;
  return stored.starts_with(prefix->second) ? std::optional(stored.substr(prefix->second.size()))
                                            : std::nullopt;
}

LoadWeightsReport load_weights(nn::Module& module, const std::filesystem::path& path,
                               const LoadWeightsOptions& options, Where where) {
  const detail::Attribution attribution(where);
  const ArrayFile file = load_arrays(path, cpu());
  try {
    return detail::WeightPlan(module, file, options).apply();
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path.string(), error.what()));
  }
}

LoadWeightsReport load_weights(nn::Module& module, const ArrayFile& file, const LoadWeightsOptions& options,
                               Where where) {
  const detail::Attribution attribution(where);
  return detail::checked_call("load_weights", where,
                              [&] { return detail::WeightPlan(module, file, options).apply(); });
}

}  // namespace sluice::io

namespace sluice::detail {

WeightPlan::WeightPlan(const nn::Module& module, const io::ArrayFile& file,
                       const io::LoadWeightsOptions& options) {
  require(active_recorder() == nullptr, "call it outside the compiled function");
  const NoImplicitConversions placed;
  const std::vector<io::NamedArray> wanted = io::held_by(module).arrays;
  std::vector<io::NamedArray> offered = io::offered_by(file, options);
  split_attention(offered, wanted);
  const std::vector<std::optional<std::size_t>> places = match_names(wanted, offered);
  const std::set<std::string> fixed = io::fixed_gammas(module, file);

  const auto storage_of = [](const Array& array) { return data_of(array).storage.get(); };
  std::set<const Storage*> named;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (places[i].has_value()) named.insert(storage_of(wanted[i].value));
  }

  std::vector<bool> used(offered.size());
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const auto& [name, target] = wanted[i];
    const std::optional<std::size_t> place = places[i];
    if (!place.has_value()) {
      // Files often hold a tied weight under only one of its names.
      if (!named.contains(storage_of(target))) report_.missing.push_back(name);
      continue;
    }
    used[*place] = true;
    const Array& stored = offered[*place].value;
    // MXNet's format has no scalars, and stores a scalar with the shape (1).
    const Array source = target.rank() == 0 && stored.shape() == Shape{1} ? reshape(stored, {}) : stored;
    if (source.shape() != target.shape() || is_floating(source.dtype()) != is_floating(target.dtype())) {
      report_.mismatched.push_back({.name = name,
                                    .in_module = target.shape(),
                                    .in_file = source.shape(),
                                    .type_in_module = target.dtype(),
                                    .type_in_file = source.dtype()});
      continue;
    }
    report_.loaded.push_back(name);
    if (!fixed.contains(name)) copies_.emplace_back(target, source);
  }
  for (std::size_t i = 0; i < offered.size(); ++i) {
    if (!used[i] && !offered[i].name.ends_with("num_batches_tracked"))
      report_.unused.push_back(offered[i].name);
  }
  require(!options.strict || report_.complete(), "the weights do not fit the module: {}", to_string(report_));
}

io::LoadWeightsReport WeightPlan::apply() {
  const NoImplicitConversions placed;
  const NoGrad constant;
  for (auto& [target, source] : copies_) target.assign(source);
  return report_;
}

}  // namespace sluice::detail
