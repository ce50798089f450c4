#include "io/model/export.h"

#include <fmt/ranges.h>
#include <sluice/autograd.h>

#include <algorithm>
#include <unordered_map>

#include "graph/ir/trace.h"
#include "graph/nn/module.h"
#include "graph/passes/passes.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

using std::int64_t;
using Role = ModelValue::Role;

class Returns final : public ModuleObserver {
 public:
  explicit Returns(const nn::Module& root) {
    for (const NamedModule& each : ModuleAccess::descendants(root)) names_.emplace(each.module, each.name);
  }

  decltype(Recording::returned) seen;

 private:
  void see(const nn::Module& module, const Array& output, Where /*where*/) override {
    const auto found = names_.find(&module);
    if (found == names_.end() || !output.is_symbolic()) return;
    seen.push_back({found->second, {data_of(as_recorded(output)).symbol->value, output.shape()}});
  }

  std::unordered_map<const nn::Module*, std::string> names_;
};

struct FreeAxis {
  std::string name;
  int64_t size;
  /// Lists the inputs that have this free axis, each with the position of the axis in that input.
  std::vector<std::pair<std::size_t, int>> places{};
};

std::vector<FreeAxis> free_axes_of(const std::vector<Array>& examples, const ExportOptions& options) {
  require(options.batch_axes.empty() || options.batch_axes.size() == examples.size(),
          "got {} batch axes for {} inputs", options.batch_axes.size(), examples.size());
  require(options.free_axes.size() <= examples.size(), "got free axes for {} inputs, but there are {}",
          options.free_axes.size(), examples.size());
  std::vector<FreeAxis> all;
  for (std::size_t i = 0; i < examples.size(); ++i) {
    require(examples[i].defined(), "example {} is an undefined Array", i + 1);
    const Shape& shape = examples[i].shape();
    std::map<int, std::string> named;
    bool names_batch = false;
    for (const auto& [axis, name] : i < options.free_axes.size() ? options.free_axes[i] : decltype(named)()) {
      require(!name.empty() && named.emplace(checked_axis(shape, axis), name).second,
              "the free axis {} of input {} needs exactly one name", axis, i + 1);
      names_batch |= name == "batch";
    }
    if (options.batch_axes.empty() && shape.rank() > 0 && !names_batch) named.try_emplace(0, "batch");
    if (const std::optional<int> batch = options.batch_axes.empty() ? std::nullopt : options.batch_axes[i])
      named.try_emplace(checked_axis(shape, *batch), "batch");
    for (const auto& [axis, name] : named) {
      auto found = std::ranges::find(all, name, &FreeAxis::name);
      if (found == all.end()) found = all.insert(found, {.name = name, .size = shape[axis]});
      require(found->size == shape[axis], "the examples have {} of {} and {}; name their {} axes",
              name == "batch" ? "batches" : name + " sizes", found->size, shape[axis], name);
      found->places.emplace_back(i, axis);
    }
  }
  return all;
}

/// Returns candidate sizes for probing the free axes; the first set that the network accepts is used. A
/// network may accept only multiples of some size, as a U-Net does, or a limited length, as a position
/// embedding does.
std::vector<std::vector<int64_t>> probes_for(const std::vector<FreeAxis>& axes) {
  // Each axis grows by its own prime, so that products of different axes grow differently.
  constexpr std::array<int64_t, 8> kPrimes = {5, 7, 11, 13, 17, 19, 23, 29};
  require(axes.size() <= kPrimes.size(), "at most {} axes can be free, but {} are", kPrimes.size(),
          axes.size());
  std::vector<std::vector<int64_t>> probes;
  for (Slots limited = 0; limited < slot(axes.size()); ++limited) {
    for (const bool keeps_multiples : {false, true}) {
      std::vector<int64_t>& sizes = probes.emplace_back();
      for (std::size_t i = 0; i < axes.size(); ++i) {
        const int64_t size = axes[i].size;
        const int64_t step = 3 + (2 * static_cast<int64_t>(i));
        if (!contains(limited, axes.size() - 1 - i)) {
          sizes.push_back((size * kPrimes.at(i)) + (keeps_multiples ? 0 : 1));
        } else if (keeps_multiples) {
          sizes.push_back(size >= 4 ? size / 2 : size + 1);
        } else {
          sizes.push_back(size - step >= 2 ? size - step : size + step);
        }
      }
    }
  }
  return probes;
}

/// Returns candidates for the `nth` further probe, given the first that the network accepted. The first
/// candidates leave each remainder by 4 in turn, and the second keep multiples of the example's sizes.
std::array<std::vector<int64_t>, 2> probes_near(const std::vector<int64_t>& first,
                                                const std::vector<FreeAxis>& axes, int64_t nth) {
  constexpr int64_t kSmallest = 4;  // a slice of a shorter axis may have size 1, and take other operators
  std::array probes{first, first};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto pace = static_cast<int64_t>(i);
    if (first[i] >= 5 * axes[i].size) {
      probes[0][i] += nth * ((4 * pace * nth) + 1);
      probes[1][i] += nth * ((pace * nth) + 1) * axes[i].size;
    } else if (first[i] - nth >= kSmallest) {  // the axis has a limit
      probes[0][i] -= nth;
    } else if (first[i] + nth < axes[i].size) {
      probes[0][i] += nth;
    }
  }
  return probes;
}

Recording record(const nn::Module& module, const ExportedFunction& function,
                 std::span<const TensorType> types, const ExportOptions& options) {
  const auto trace = std::make_shared<Trace>(TraceOptions{.purpose = Recorder::Purpose::export_model});
  Returns returns(module);
  Program program;
  {
    const RecordingScope scope(trace);
    const NoGrad constant;
    const NoImplicitConversions as_given;
    program = trace->finish(function(trace->add_arguments(types, "input")));
  }
  require(!program.results.empty(), "the function returns nothing");
  for (External& external : program.externals) {
    require(external.kind != External::Kind::captured || !external.written.has_value(),
            "the network writes into an array {} that outlasts the call; make such a state an input and an "
            "output",
            program.values[external.value].shape);
    external.written.reset();
  }
  const std::vector<ValueId> latest = lower_composites(program, [&](const CompositeCall& composite) {
    const std::string_view name = composite.call.op->name();
    return name == "arange" || options.has_operator(name);
  });
  for (auto& [name, result] : returns.seen) result.value = latest[result.value];
  eliminate_dead_code(program);
  return {std::move(program), std::move(returns.seen)};
}

/// Returns whether `value` varies along the channel axis of `images` and broadcasts along all others.
bool is_per_channel(const ModelValue& value, const ModelValue& images) {
  Sizes expected(images.shape.size(), Size(1));
  expected[1] = images.shape[1];
  return value.dtype == images.dtype &&
         (value.shape == expected || std::ranges::equal(value.shape, std::span(expected).subspan(1)));
}

void absorb_biases(ModelGraph& network) {
  const std::vector<int> uses = network.uses();
  std::vector<const ModelNode*> makers(network.values.size());
  const auto made_by = [&](ValueIndex id, std::string_view op) {
    return makers[id] != nullptr && makers[id]->op == op;
  };
  for (ModelNode& node : network.nodes) {
    for (const ValueIndex output : node.outputs) makers[output] = &node;
    if (node.op != "add" || node.inputs.size() != 2) continue;
    const ValueIndex sum = node.inputs[0];
    const ValueIndex addend = node.inputs[1];
    if (!(made_by(sum, "conv") || made_by(sum, "conv_transpose")) || makers[sum]->inputs.size() != 2 ||
        uses[sum] != 1 || !network[sum].aliases.empty() || !made_by(addend, "reshape") ||
        !is_per_channel(network[addend], network[sum])) {
      continue;
    }
    const ValueIndex bias = makers[addend]->inputs[0];
    if (network[bias].rank() != 1) continue;
    ModelNode biased = *makers[sum];
    biased.inputs.push_back(bias);
    biased.outputs = node.outputs;
    node = std::move(biased);
  }
}

void separate_outputs(ModelGraph& network) {
  for (auto output = network.outputs.begin(); output != network.outputs.end(); ++output) {
    const ModelValue value = network[*output];
    if (value.role == Role::result && std::find(network.outputs.begin(), output, *output) == output) continue;
    network.nodes.push_back({.op = "copy", .inputs = {*output}, .outputs = {network.values.size()}});
    *output = network.add({.dtype = value.dtype, .shape = value.shape});
  }
}

/// Names the inputs or outputs. A user's name must be unused, while a default name is made unique.
void name_ends(ModelGraph& network, const std::vector<ValueIndex>& ends,
               const std::vector<std::string>& chosen, const std::string& kind, UniqueNames& names) {
  require(chosen.size() <= ends.size(), "got {} names for {} {}s", chosen.size(), ends.size(), kind);
  for (std::size_t i = 0; i < ends.size(); ++i) {
    std::string& name = network.values[ends[i]].name;
    if (i >= chosen.size()) {
      name = names.claim(ends.size() == 1 ? kind : fmt::format("{}_{}", kind, i));
      continue;
    }
    name = names.claim(chosen[i]);
    require(!name.empty() && name == chosen[i], "the {} cannot be called {:?}, which is empty or taken", kind,
            chosen[i]);
  }
}

void assign_names(ModelGraph& network, const ExportOptions& options) {
  separate_outputs(network);
  std::vector<int> uses = network.uses();
  for (const ValueIndex input : network.inputs) ++uses[input];
  for (const ModelNode& node : network.nodes) {
    for (const ValueIndex output : node.outputs) ++uses[output];
  }
  UniqueNames names;
  for (ValueIndex id = 0; id < uses.size(); ++id) {
    ModelValue& value = network.values[id];
    if (uses[id] == 0) value = {};
    if (!value.name.empty()) names.claim(value.name);
  }
  name_ends(network, network.inputs, options.input_names, "input", names);
  name_ends(network, network.outputs, options.output_names, "output", names);
  for (ModelValue& value : network.values) {
    std::erase(value.aliases, value.name);
    for (std::string& alias : value.aliases) alias = names.claim(alias);
    if (!value.name.empty() || value.aliases.empty()) continue;
    value.name = value.aliases.front();
    value.aliases.erase(value.aliases.begin());
  }
  for (const ModelNode& node : network.nodes) {
    const auto name_if_none = [&](ValueIndex id, const std::string& name) {
      if (id != kNoValue && network[id].name.empty()) network.values[id].name = names.claim(name);
    };
    for (const ValueIndex input : node.inputs) name_if_none(input, "constant");
    for (const ValueIndex output : node.outputs) name_if_none(output, node.op);
  }
}

}  // namespace

ModelGraph trace_for_export(nn::Module& module, const ExportedFunction& function,
                            const std::vector<Array>& examples, const ExportOptions& options) {
  std::vector<FreeAxis> axes = free_axes_of(examples, options);
  const Evaluating evaluating;
  const auto record_at = [&](std::span<const int64_t> sizes) {
    std::vector<TensorType> types;
    for (const Array& example : examples) types.push_back(type_of(example));
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      for (const auto& [input, axis] : axes[i].places) types[input].shape[axis] = sizes[i];
    }
    return record(module, function, types, options);
  };
  // Trace with sizes of at least 2, since an axis of size 1 broadcasts and takes special paths.
  std::vector<int64_t> sizes;
  std::vector<std::string> names;
  for (FreeAxis& axis : axes) {
    axis.size = sizes.emplace_back(std::max<int64_t>(axis.size, 2));
    names.push_back(axis.name == "batch" ? "the batch size" : fmt::format("{:?}", axis.name));
  }
  const auto refusal = [&](const std::string& reason) {
    return Error(fmt::format("{} cannot be left free, as {}", fmt::join(names, " and "), reason));
  };
  std::optional<Error> failure;
  const auto try_at = [&](std::span<const int64_t> tried) -> std::optional<Recording> {
    try {
      return record_at(tried);
    } catch (const Error& error) {
      if (!failure)
        failure =
            refusal(fmt::format("the network fails for {}: {}", fmt::join(tried, " and "), error.what()));
      return std::nullopt;
    }
  };
  const std::optional<Recording> example = try_at(sizes);
  if (!example) record_at({});  // throws the network's own error if the example fails as it was given
  std::optional<ModelGraph> graph;
  for (const std::vector<int64_t>& probed : example ? probes_for(axes) : decltype(probes_for(axes))()) {
    const std::optional<Recording> probe = axes.empty() ? example : try_at(probed);
    if (!probe) continue;
    std::vector<Recording> traces{*example, *probe};
    std::vector<std::vector<int64_t>> traced{sizes, probed};
    for (int64_t nth = 1; traces.size() < kTraces; ++nth) {
      traces.push_back(*probe);  // stays if the network accepts no candidate
      traced.push_back(probed);
      for (const std::vector<int64_t>& near : probes_near(probed, axes, nth)) {
        std::optional<Recording> further = near == probed ? std::nullopt : try_at(near);
        if (!further) continue;
        traces.back() = std::move(*further);
        traced.back() = near;
        break;
      }
    }
    try {
      graph = graph_of(std::span(traces).first<kTraces>(), module);
    } catch (const Error& error) {
      throw axes.empty() ? error : refusal(error.what());
    }
    for (std::size_t i = 0; i < axes.size(); ++i)
      graph->axis_names.emplace(Size::of([&](std::size_t trace) { return traced[trace][i]; }), axes[i].name);
    break;
  }
  if (!graph) throw Error(failure.value_or(refusal("it was not traced")));
  absorb_biases(*graph);
  graph->eliminate_dead_nodes();
  assign_names(*graph, options);
  return std::move(*graph);
}

}  // namespace sluice::detail
