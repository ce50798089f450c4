#include <cxxabi.h>
#include <fmt/format.h>
#include <sluice/autograd.h>
#include <sluice/nn/freeze.h>
#include <sluice/nn/inspect.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <unordered_map>

#include "graph/ir/trace.h"
#include "graph/nn/module.h"

namespace sluice::nn {
namespace {

using Row = std::array<std::string, 4>;

class OutputShapes final : public detail::ModuleObserver {
 public:
  [[nodiscard]] std::string of(const Module& module) const {
    const auto found = outputs_.find(&module);
    if (found == outputs_.end()) return "-";
    const auto& [shape, calls] = found->second;
    return calls == 1 ? to_string(shape) : fmt::format("{}, {} calls", to_string(shape), calls);
  }

 private:
  struct Output {
    Shape latest;
    int calls = 0;
  };

  void see(const Module& module, const Array& output, Where /*where*/) override {
    Output& seen = outputs_[&module];
    seen.latest = output.shape();
    ++seen.calls;
  }

  std::unordered_map<const Module*, Output> outputs_;
};

/// Returns the name of the module's class, without namespaces and template arguments.
std::string class_of(const Module& module) {
  const char* mangled = typeid(module).name();
  const std::unique_ptr<char, decltype(&std::free)> readable(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), &std::free);
  std::string name;
  int depth = 0;
  for (const char letter : std::string_view(readable != nullptr ? readable.get() : mangled)) {
    depth += letter == '<' ? 1 : 0;
    if (depth == 0) name += letter;
    depth -= letter == '>' ? 1 : 0;
  }
  return name.substr(name.rfind(':') + 1);
}

std::string with_commas(std::int64_t count) { return fmt::to_string(fmt::group_digits(count)); }

template <typename Named>
std::int64_t elements_of(const std::vector<Named>& all) {
  std::int64_t count = 0;
  for (const Named& each : all) count += each.value.size();
  return count;
}

std::string table_of(const std::vector<Row>& rows) {
  std::array<std::size_t, 4> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) text += fmt::format("{:<{}}  ", row[i], widths[i]);
    text += fmt::format("{:>{}}\n", row.back(), widths.back());
  }
  return text;
}

std::string totals_of(const Module& module) {
  std::vector<Parameter> parameters = module.parameters();
  const std::int64_t all = elements_of(parameters);
  std::erase_if(parameters,
                [](const Parameter& each) { return !each.options.trainable || is_frozen(each.value); });
  return fmt::format("{} parameters, of which {} are trained; {} values in buffers\n", with_commas(all),
                     with_commas(elements_of(parameters)), with_commas(elements_of(module.buffers())));
}

}  // namespace

std::string summary(const Module& module, const std::function<void()>& call) {
  OutputShapes shapes;
  {
    const detail::RecordingScope scope(std::make_shared<detail::Trace>());
    const NoGrad constant;
    call();
  }
  std::vector<Row> rows{{"Layer", "Class", "Output", "Parameters"}};
  const auto add = [&](const std::string& name, const Module& layer) {
    rows.push_back({name, class_of(layer), shapes.of(layer), with_commas(elements_of(layer.parameters()))});
  };
  for (const auto& [name, layer] : detail::ModuleAccess::descendants(module)) add(name, *layer);
  add("(all)", module);
  return table_of(rows) + totals_of(module);
}

std::string summary(Module& module, const Shape& input, const ArrayOptions& options, Where where) {
  return summary(module, [&] { module(zeros(input, options, where), where); });
}

}  // namespace sluice::nn
