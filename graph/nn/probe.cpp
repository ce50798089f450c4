#include <sluice/nn/inspect.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <unordered_map>

#include "graph/nn/module.h"
#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/core/tape.h"

namespace sluice::nn {

using detail::require;

class Probe::State final : public detail::ModuleObserver {
 public:
  State(const Module& root, const std::vector<std::string>& names) {
    for (const auto& [name, module] : detail::ModuleAccess::descendants(root)) {
      known_.push_back(name);
      if (!names.empty() && std::ranges::find(names, name) == names.end()) continue;
      watched_[module] = name;
      values_[name] = {};
    }
    for (const std::string& name : names) check_known(name);
  }

  [[nodiscard]] Array at(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) check_known(name);
    require(found != values_.end(), "{:?} is not among the names that the probe was given", name);
    const Array& value = found->second;
    const detail::Symbol* symbol = value.defined() ? detail::data_of(value).symbol.get() : nullptr;
    require(value.defined() && (symbol == nullptr || !symbol->recorder.expired()),
            "{:?} has returned nothing since the probe was made", name);
    return value;
  }

  [[nodiscard]] const std::vector<std::string>& seen() const { return seen_; }

 private:
  void check_known(const std::string& name) const {
    if (std::ranges::find(known_, name) == known_.end()) detail::throw_unknown_name("module", name, known_);
  }

  void see(const Module& module, const Array& output, Where where) override {
    const auto found = watched_.find(&module);
    if (found == watched_.end()) return;
    Array& value = values_.at(found->second);
    const bool is_first = !value.defined();
    // The output is copied because the caller may write into it. The copy takes the output's autograd edge,
    // as the rest of the model does not read the copy.
    value = copy(detail::alias_of(output), where);
    if (detail::is_taping()) {
      const Array read = detail::as_recorded(output);
      const detail::ArrayData& original = detail::data_of(read);
      detail::check_edge(original);
      detail::data_of(value).edge = original.edge;
    }
    if (is_first) seen_.push_back(found->second);
  }

  std::vector<std::string> known_;
  std::unordered_map<const Module*, std::string> watched_;
  std::unordered_map<std::string, Array> values_;
  std::vector<std::string> seen_;
};

Probe::Probe(const Module& root, const std::vector<std::string>& names, Where where)
    : state_(detail::checked_call("Probe", where, [&] { return std::make_unique<State>(root, names); })) {}

Probe::~Probe() = default;

Array Probe::at(const std::string& name, Where where) const {
  return detail::checked_call("Probe", where, [&] { return state_->at(name); });
}

std::vector<std::string> Probe::names() const { return state_->seen(); }

}  // namespace sluice::nn
