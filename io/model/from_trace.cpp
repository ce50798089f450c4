#include <sluice/ops/creation.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "io/model/export.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/creation/fill.h"
#include "ops/custom/custom.h"
#include "ops/elementwise/domain.h"
#include "ops/loss/loss.h"
#include "ops/normalization/batch_norm.h"

namespace sluice::detail {
namespace {

using Role = ModelValue::Role;

bool has_same_bits(double a, double b) {
  return std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b);
}

bool is_whole(double number) { return std::abs(number) < 0x1p53 && std::floor(number) == number; }

std::vector<CallOption> options_of(const Step& step) {
  if (const auto* composite = step.as<Composite>()) return composite->options;
  struct List final : Attributes {
    void add(std::string_view name, double value) override { options.emplace_back(name, value); }
    std::vector<CallOption> options;
  } list;
  if (step.as<Custom>() == nullptr) step.op->describe(list);
  return list.options;
}

std::string operator_of(const Step& step) {
  if (step.as<Custom>() != nullptr) return fmt::format("the custom operator {}", step.op->name());
  if (step.as<BatchNormTrain>() != nullptr) return "batch_norm in training";
  if (step.as<CrossEntropy>() != nullptr) return "cross_entropy_rows";
  if (step.as<CheckDomain>() != nullptr) return "check";
  if (step.as<Fill>() != nullptr) return "full";
  return step.op->name() == "copy" ? "broadcast_to" : std::string(step.op->name());
}

/// Holds one thing from each trace, the example's first.
template <typename T>
using InTraces = std::array<T, kTraces>;

template <typename T, typename Function>
auto map(const InTraces<T>& all, const Function& function) {
  InTraces<std::remove_cvref_t<decltype(function(all[0]))>> mapped{};
  std::ranges::transform(all, mapped.begin(), function);
  return mapped;
}

template <typename T>
bool are_equal(const InTraces<T>& all) {
  return std::ranges::count(all, all[0]) == kTraces;
}

class GraphBuilder {
 public:
  GraphBuilder(std::span<const Recording, kTraces> traces, const nn::Module& module) {
    std::ranges::transform(traces, traces_.begin(), [](const Recording& each) { return &each; });
    for (const nn::Parameter& each : module.parameters())
      add_weight({.role = Role::parameter, .name = each.name, .array = each.value, .options = each.options});
    for (const nn::Buffer& each : module.buffers())
      add_weight({.role = Role::buffer, .name = each.name, .array = each.value});
    expect(are_equal(in_traces([](const Recording& each) {
             return std::array{each.program.steps.size(), each.program.externals.size(),
                               each.program.results.size(), each.returned.size()};
           })),
           "the number of operators changes");
    const Recording& example = traces[0];
    for (std::size_t i = 0; i < example.program.externals.size(); ++i)
      add_external(in_traces([&](const Recording& each) { return &each.program.externals[i]; }));
    for (std::size_t i = 0; i < example.program.steps.size(); ++i)
      add_step(in_traces([&](const Recording& each) { return &each.program.steps[i]; }));
    step_ = nullptr;
    for (std::size_t i = 0; i < example.program.results.size(); ++i)
      graph.outputs.push_back(
          read(in_traces([&](const Recording& each) { return each.program.results[i]; })));
    for (std::size_t i = 0; i < example.returned.size(); ++i) {
      const auto results = in_traces([&](const Recording& each) { return each.returned[i].second; });
      if (!indices_.contains(map(results, std::mem_fn(&ValueRef::value)))) continue;  // no output needs it
      const ValueIndex index = read(results);
      graph.values[index].aliases.push_back(example.returned[i].first);
    }
  }

  ModelGraph graph;

 private:
  template <typename Function>
  [[nodiscard]] InTraces<std::invoke_result_t<Function, const Recording&>> in_traces(
      const Function& function) const {
    return map(traces_, [&](const Recording* each) { return function(*each); });
  }

  [[nodiscard]] InTraces<TensorType> types_of(const InTraces<ValueId>& values) const {
    InTraces<TensorType> types;
    for (std::size_t trace = 0; trace < kTraces; ++trace)
      types[trace] = traces_[trace]->program.values[values[trace]];
    return types;
  }

  /// Throws unless the traces agree.
  void expect(bool agree, const std::string& difference) const {
    if (agree) return;
    if (step_ == nullptr) throw Error(difference + " with it");
    throw Error(fmt::format("{} with it at {}", difference, step_->op->name()), step_->where);
  }

  [[nodiscard]] Sizes sizes_of(const InTraces<Shape>& shapes) const {
    expect(are_equal(map(shapes, std::mem_fn(&Shape::rank))), "a rank changes");
    Sizes sizes;
    for (int axis = 0; axis < shapes[0].rank(); ++axis)
      sizes.push_back(Size::of([&](std::size_t trace) { return shapes[trace][axis]; }));
    return sizes;
  }

  [[nodiscard]] ModelValue value_of(const InTraces<ValueId>& values, Role role) const {
    const InTraces<TensorType> types = types_of(values);
    return {.role = role,
            .dtype = types[0].dtype,
            .shape = sizes_of(map(types, std::mem_fn(&TensorType::shape)))};
  }

  [[nodiscard]] ModelNode::Option option_of(const InTraces<const CallOption*>& options) const {
    if (std::holds_alternative<Shape>(options[0]->value))
      return {.sizes = sizes_of(
                  map(options, [](const CallOption* each) { return std::get<Shape>(each->value); }))};
    const auto numbers = map(options, [](const CallOption* each) { return std::get<double>(each->value); });
    if (are_equal(map(numbers, [](double number) { return std::bit_cast<std::uint64_t>(number); })))
      return {.number = numbers[0]};
    expect(std::ranges::all_of(numbers, is_whole),
           fmt::format("the {} {} changes", options[0]->name, numbers[0]));
    return {
        .sizes = {Size::of([&](std::size_t trace) { return static_cast<std::int64_t>(numbers[trace]); })}};
  }

  void add_weight(const ModelValue& value) {
    weights_.try_emplace(data_of(value.array).storage.get(), value);
  }

  ValueIndex add_array(ModelValue value) {
    value.dtype = value.array.dtype();
    value.shape.assign(value.array.shape().begin(), value.array.shape().end());
    return graph.add(std::move(value));
  }

  /// A few whole numbers that change with the free axes are sizes, such as an imported model computes on the
  /// host.
  [[nodiscard]] ModelNode sizes_node(const InTraces<Array>& arrays, ValueIndex output) const {
    constexpr std::int64_t kMost = 2 * Shape::kMaxRank;
    const auto are_sizes = [&](const Array& each) {
      return each.shape() == arrays[0].shape() && each.size() <= kMost &&
             std::ranges::all_of(each.to_vector<double>(), is_whole);
    };
    expect(std::ranges::all_of(arrays, are_sizes),
           fmt::format("a constant of the shape {} changes", arrays[0].shape()));
    const auto numbers = map(arrays, [](const Array& each) { return each.to_vector<std::int64_t>(); });
    ModelNode node{.op = "sizes", .outputs = {output}};
    Sizes& sizes = node.options["sizes"].sizes;
    for (std::size_t i = 0; i < numbers[0].size(); ++i)
      sizes.push_back(Size::of([&](std::size_t trace) { return numbers[trace][i]; }));
    return node;
  }

  void add_external(const InTraces<const External*>& externals) {
    const External& example = *externals[0];
    expect(are_equal(map(externals, std::mem_fn(&External::kind))), "the operators change");
    const InTraces<ValueId> values = map(externals, std::mem_fn(&External::value));
    ValueIndex& index = indices_[values] = kNoValue;
    if (example.kind == External::Kind::argument) {
      index = graph.inputs.emplace_back(graph.add(value_of(values, Role::input)));
    } else if (example.kind == External::Kind::captured) {
      const InTraces<TensorType> types = types_of(values);
      InTraces<Array> arrays;
      for (std::size_t trace = 0; trace < kTraces; ++trace)
        arrays[trace] = ArrayAccess::wrap({.type = types[trace], .storage = externals[trace]->storage});
      const Array& array = arrays[0];
      const auto is_same = [&](const Array& other) {
        return data_of(other).storage == example.storage ||
               (array.shape() == other.shape() &&
                std::ranges::equal(array.to_vector<double>(), other.to_vector<double>(), has_same_bits));
      };
      if (!std::ranges::all_of(arrays, is_same)) {
        index = graph.add(value_of(values, Role::result));
        unwritten_.emplace(index, sizes_node(arrays, index));
        return;
      }
      const auto weight = weights_.find(example.storage.get());
      index = add_array(weight != weights_.end() ? weight->second
                                                 : ModelValue{.role = Role::constant, .array = array});
    }
  }

  /// Returns the value that a step reads, adding a reshape if the step views it with another shape.
  ValueIndex read(const InTraces<ValueRef>& refs) {
    const auto found = indices_.find(map(refs, std::mem_fn(&ValueRef::value)));
    expect(found != indices_.end(), "the operands change");
    if (found->second == kNoValue) return kNoValue;
    if (auto waiting = unwritten_.extract(found->second)) graph.nodes.push_back(std::move(waiting.mapped()));
    const Sizes shape = sizes_of(map(refs, std::mem_fn(&ValueRef::shape)));
    const ValueIndex base = bases_.contains(found->second) ? bases_[found->second] : found->second;
    if (graph[base].shape == shape) return base;
    const auto [view, is_new] = reshapes_.try_emplace({base, shape});
    if (!is_new) return view->second;
    view->second = graph.add({.dtype = graph[base].dtype, .shape = shape});
    graph.nodes.push_back({.op = "reshape",
                           .inputs = {base},
                           .outputs = {view->second},
                           .where = step_ != nullptr ? step_->where : Where()});
    bases_[view->second] = base;
    return view->second;
  }

  void add_step(const InTraces<const Step*>& steps) {
    const Step& step = *steps[0];
    step_ = &step;
    const auto options = map(steps, [](const Step* each) { return options_of(*each); });
    const auto outline = [](const Step* each) {
      return std::tuple(each->op->name(), each->inputs.size(), each->outputs.size());
    };
    expect(are_equal(map(steps, outline)) &&
               are_equal(map(options, [](const auto& list) { return list.size(); })),
           "the operators change");
    ModelNode node{.op = operator_of(step), .where = step.where};
    for (std::size_t i = 0; i < options[0].size(); ++i)
      node.options.emplace(options[0][i].name,
                           option_of(map(options, [&](const auto& list) { return &list[i]; })));
    const auto* composite = step.as<Composite>();
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      while (composite != nullptr && contains(composite->absent, node.inputs.size()))
        node.inputs.push_back(kNoValue);
      node.inputs.push_back(read(map(steps, [&](const Step* each) { return each->inputs[i]; })));
    }
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      const InTraces<ValueId> values = map(steps, [&](const Step* each) { return each->outputs[i]; });
      const ModelValue result = value_of(values, Role::result);
      const std::optional<ValueIndex> known = without_node(node, result);
      indices_[values] = known ? *known : node.outputs.emplace_back(graph.add(result));
      if (known) return;
    }
    graph.nodes.push_back(std::move(node));
  }

  /// Returns the result directly if the node is a no-op, or only creates or converts a constant.
  std::optional<ValueIndex> without_node(const ModelNode& node, const ModelValue& result) {
    const ValueIndex x = node.input(0);
    if (node.op == "to_device" || node.op == "check" ||
        (node.op == "broadcast_to" && graph[x].shape == result.shape))
      return x;
    if (node.op == "astype" && graph[x].role == Role::constant)
      return add_array({.role = Role::constant, .array = astype(graph[x].array, result.dtype)});
    if (node.op == "arange" && std::ranges::all_of(node.options, [](const auto& option) {
          return option.second.number.has_value();
        }))
      return add_array({.role = Role::constant,
                        .array = arange(node.number("start"), node.number("stop"), node.number("step"),
                                        {result.dtype, cpu()})});
    return std::nullopt;
  }

  InTraces<const Recording*> traces_{};
  /// Maps a value's IDs in the traces to its index in the graph.
  std::map<InTraces<ValueId>, ValueIndex> indices_;
  std::unordered_map<const Storage*, ModelValue> weights_;
  /// These map a value and a shape to the reshaped value, and a reshaped value back to its base.
  std::map<std::pair<ValueIndex, Sizes>, ValueIndex> reshapes_;
  std::unordered_map<ValueIndex, ValueIndex> bases_;
  /// A node of sizes waits for its first reader, so that its formulas can use the axes of all earlier values.
  std::map<ValueIndex, ModelNode> unwritten_;
  /// Error messages name this step.
  const Step* step_ = nullptr;
};

}  // namespace

ModelGraph graph_of(std::span<const Recording, kTraces> traces, const nn::Module& module) {
  return GraphBuilder(traces, module).graph;
}

}  // namespace sluice::detail
