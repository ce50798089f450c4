#include "io/checkpoint/matching.h"

#include <fmt/format.h>
#include <sluice/ops/arrangement.h>

#include <algorithm>
#include <array>
#include <map>
#include <string_view>
#include <utility>

namespace sluice::detail {
namespace {

using Spelling = std::string (*)(std::string name);

std::string as_given(std::string name) { return name; }

/// Strips the prefixes that PyTorch's DataParallel and compile add, and replaces dots with underscores.
std::string flat(std::string name) {
  for (const std::string_view wrapper : {"_orig_mod.", "module.", "_orig_mod."}) {
    if (name.starts_with(wrapper)) name.erase(0, wrapper.size());
  }
  std::ranges::replace(name, '.', '_');
  return name;
}

bool replace_end(std::string& name, std::string_view end, std::string_view replacement) {
  if (!name.ends_with(end)) return false;
  name.replace(name.size() - end.size(), end.size(), replacement);
  return true;
}

/// Gluon's "_l0_i2h_weight" and "_r0_h2h_bias" become "_weight_ih_l0" and "_bias_hh_l0_reverse". Gluon stores
/// the gates in the same order.
void respell_recurrent(std::string& name) {
  for (const auto& [theirs, ours] : {std::pair{"_i2h_weight", "weight_ih"},
                                     {"_h2h_weight", "weight_hh"},
                                     {"_i2h_bias", "bias_ih"},
                                     {"_h2h_bias", "bias_hh"}}) {
    std::string stem = name;
    if (!replace_end(stem, theirs, "")) continue;
    const std::size_t letter = stem.find_last_not_of("0123456789");
    if (letter == std::string::npos || (stem[letter] != 'l' && stem[letter] != 'r')) return;
    name = fmt::format("{}{}_l{}{}", stem.substr(0, letter), ours, stem.substr(letter + 1),
                       stem[letter] == 'r' ? "_reverse" : "");
    return;
  }
}

/// Applies `flat`, and maps synonyms such as "gamma" and "weight" to one canonical word.
std::string by_role(std::string name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 13> kSynonyms = {{
      {"_gamma", "_weight"},
      {"_slope", "_weight"},
      {"_alpha", "_weight"},
      {"_beta", "_bias"},
      {"_moving_mean", "_running_mean"},
      {"_moving_var", "_running_variance"},
      {"_running_var", "_running_variance"},
      {"_out_proj_weight", "_output_weight"},
      {"_out_proj_bias", "_output_bias"},
      {"_weight_ih", "_weight_ih_l0"},
      {"_weight_hh", "_weight_hh_l0"},
      {"_bias_ih", "_bias_ih_l0"},
      {"_bias_hh", "_bias_hh_l0"},
  }};
  name = fmt::format("_{}", flat(name));
  for (const auto& [word, usual] : kSynonyms) replace_end(name, word, usual);
  respell_recurrent(name);
  return name;
}

}  // namespace

std::vector<std::optional<std::size_t>> match_names(const std::vector<io::NamedArray>& wanted,
                                                    const std::vector<io::NamedArray>& offered) {
  struct Namesakes {
    std::vector<std::size_t> wanted;
    std::vector<std::size_t> offered;
  };
  std::vector<std::optional<std::size_t>> places(wanted.size());
  std::vector<bool> taken(offered.size());
  for (const Spelling spell : {as_given, flat, by_role}) {
    std::map<std::string, Namesakes> groups;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (!places[i].has_value()) groups[spell(wanted[i].name)].wanted.push_back(i);
    }
    for (std::size_t i = 0; i < offered.size(); ++i) {
      if (!taken[i]) groups[spell(offered[i].name)].offered.push_back(i);
    }
    for (const auto& [name, group] : groups) {
      if (group.wanted.size() != 1 || group.offered.size() != 1) continue;
      places[group.wanted[0]] = group.offered[0];
      taken[group.offered[0]] = true;
    }
  }
  return places;
}

void split_attention(std::vector<io::NamedArray>& offered, const std::vector<io::NamedArray>& wanted) {
  constexpr std::string_view kStacked = "in_proj_";
  std::vector<io::NamedArray> result;
  for (const auto& [name, value] : offered) {
    const std::size_t at = name.rfind(kStacked);
    const auto part_name = [&](const char* part) {
      return fmt::format("{}{}.{}", name.substr(0, at), part, name.substr(at + kStacked.size()));
    };
    const auto is_query = [&](const io::NamedArray& each) {
      return flat(each.name) == flat(part_name("query"));
    };
    if (at == std::string::npos || value.rank() == 0 || value.shape()[0] % 3 != 0 ||
        std::ranges::none_of(wanted, is_query)) {
      result.push_back({.name = name, .value = value});
      continue;
    }
    const std::int64_t rows = value.shape()[0] / 3;
    std::int64_t start = 0;
    for (const char* part : {"query", "key", "value"}) {
      result.push_back(
          {.name = part_name(part), .value = slice(value, 0, {.start = start, .stop = start + rows})});
      start += rows;
    }
  }
  offered = std::move(result);
}

}  // namespace sluice::detail
