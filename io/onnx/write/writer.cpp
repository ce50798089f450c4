#include "io/onnx/write/writer.h"

#include <sluice/ops/creation.h>
#include <sluice/ops/movement.h>

#include <algorithm>

#include "ops/core/checks.h"

namespace sluice::detail::onnx {
namespace {

const Translations& translations() {
  static const Translations table = [] {
    Translations all;
    for (const auto add_family : {add_arithmetic, add_arrangement, add_layers}) add_family(all);
    return all;
  }();
  return table;
}

std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

bool has_translation(std::string_view op) { return translations().contains(op); }

ValueInfo Writer::info_of(const ModelValue& value) const {
  std::vector<Dimension> shape;
  for (const Size& size : value.shape)
    shape.push_back(size.is_fixed() ? Dimension(size.example) : Dimension(free_sizes_.name_of(size)));
  return {value.name, code_of(value.dtype), shape};
}

DType working_type(DType dtype) {
  if (dtype == DType::boolean || dtype == DType::uint8) return DType::int32;
  return dtype == DType::bfloat16 ? DType::float32 : dtype;
}

Writer::Writer(const ModelGraph& network)
    : network_(network), document_{.opset = kWrittenOpset}, free_sizes_(network) {
  for (const ModelValue& value : network.values) {
    if (value.name.empty()) continue;
    names_.claim(value.name);
    for (const std::string& alias : value.aliases) names_.claim(alias);
    if (!value.array.defined()) continue;
    const Shape& shape = value.array.shape();
    document_.initializers.push_back({value.name, code_of(value.dtype), {shape.begin(), shape.end()}});
  }
  for (const ValueIndex id : network.inputs) document_.inputs.push_back(info_of(network[id]));
  for (const ValueIndex id : network.outputs) document_.outputs.push_back(info_of(network[id]));
}

Document Writer::translate(const ModelGraph& network) {
  Writer writer(network);
  UnsupportedNodes refusals;
  for (const ModelNode& node : network.nodes) {
    const auto found = translations().find(node.op);
    if (found == translations().end()) {
      refusals.add(network, node);
      continue;
    }
    writer.node_ = &node;
    try {
      const std::size_t first = writer.document_.nodes.size();
      writer.finish_node(found->second(writer), first);
    } catch (const Error& error) {
      refusals.add(network, node, error.what());
    }
    for (const ValueIndex output : node.outputs) writer.free_sizes_.add(output);
  }
  refusals.throw_if_any("ONNX");
  if (writer.document_.opset >= 18) writer.move_axes_to_inputs();
  return std::move(writer.document_);
}

void Writer::move_axes_to_inputs() {
  for (Node& node : document_.nodes) {
    if (!node.op.starts_with("Reduce") || !node.attributes.contains("axes")) continue;
    node.inputs.push_back(integers(std::get<Integers>(node.attributes.at("axes"))).name);
    node.attributes.erase("axes");
  }
}

void Writer::finish_node(const Refs& results, std::size_t first) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    Ref result = cast(results[i], out(i).dtype);
    const auto makes_it = [&](const Node& node) { return std::ranges::count(node.outputs, result.name) > 0; };
    if (std::ranges::none_of(std::span(document_.nodes).subspan(first), makes_it))
      result = add("Identity", {result});
    for (Node& node : std::span(document_.nodes).subspan(first)) {
      std::ranges::replace(node.inputs, result.name, out(i).name);
      std::ranges::replace(node.outputs, result.name, out(i).name);
      if (node.name == result.name && node.outputs.size() == 1) node.name = out(i).name;
    }
    if (std::ranges::count(network_.outputs, node_->outputs[i]) == 0)
      document_.inner_values.push_back(info_of(out(i)));
  }
}

Ref Writer::input(std::size_t index) const {
  return node_->input(index) == kNoValue ? Ref() : Ref{in(index).name, in(index).dtype};
}

Refs Writer::add_several(std::size_t outputs, const std::string& op, const Refs& inputs,
                         NodeAttributes attributes) {
  Node node{.op = op, .attributes = std::move(attributes)};
  for (const Ref& input : inputs) node.inputs.push_back(input.name);
  while (node.inputs.back().empty()) node.inputs.pop_back();
  Refs results;
  for (std::size_t i = 0; i < outputs; ++i) {
    node.outputs.push_back(names_.claim(fmt::format("{}/{}", out().name, op)));
    results.push_back({node.outputs.back(), inputs[0].dtype});
  }
  node.name = node.outputs[0];
  document_.nodes.push_back(std::move(node));
  return results;
}

Ref Writer::add(const std::string& op, const Refs& inputs, NodeAttributes attributes) {
  return add_several(1, op, inputs, std::move(attributes))[0];
}

Ref Writer::add_as(DType dtype, const std::string& op, const Refs& inputs, NodeAttributes attributes) {
  return {add(op, inputs, std::move(attributes)).name, dtype};
}

Ref Writer::constant(DType dtype, const Integers& shape, std::string bytes) {
  Ref& known = constants_[fmt::format("{} {} {}", code_of(dtype), shape.size(), bytes)];
  if (known.is_given()) return known;
  known = {names_.claim("constant"), dtype};
  document_.initializers.push_back({known.name, code_of(dtype), shape, std::move(bytes)});
  return known;
}

Ref Writer::scalar(double number, DType dtype) {
  const OnDevice host(cpu());
  return constant(dtype, {}, text_of(ArrayBytes(astype(array(std::span(&number, 1), {}), dtype)).bytes()));
}

Ref Writer::integers(const Integers& list) {
  return constant(DType::int64, {std::ssize(list)}, text_of(std::as_bytes(std::span(list))));
}

Ref Writer::computed(Size size) {
  if (const auto known = computed_sizes_.find(size); known != computed_sizes_.end()) return known->second;
  const SizeFormula formula = free_sizes_.formula_for(size);
  const auto read = [&](const SizeFormula::Axis& axis) {
    const ModelValue& value = network_[axis.value];
    return add("Gather", {add_as(DType::int64, "Shape", {{value.name, value.dtype}}), integers({axis.axis})});
  };
  Ref result = read(formula.axes[0]);
  for (const SizeFormula::Axis& axis : std::span(formula.axes).subspan(1))
    result = add("Mul", {result, read(axis)});
  if (formula.factor != 1) result = add("Mul", {result, integers({formula.factor})});
  if (formula.offset != 0) result = add("Add", {result, integers({formula.offset})});
  if (formula.other) result = add(formula.subtracts ? "Sub" : "Add", {result, read(*formula.other)});
  if (formula.divisor != 1) result = add("Div", {result, integers({formula.divisor})});
  return computed_sizes_[size] = result;
}

Ref Writer::sizes(const Sizes& list) {
  Refs parts;
  Integers fixed;
  for (const Size& size : list) {
    if (size.is_fixed()) {
      fixed.push_back(size.example);
      continue;
    }
    if (!fixed.empty()) parts.push_back(integers(std::exchange(fixed, {})));
    parts.push_back(computed(size));
  }
  if (!fixed.empty() || parts.empty()) parts.push_back(integers(fixed));
  return parts.size() == 1 ? parts[0] : add("Concat", parts, {{"axis", std::int64_t{0}}});
}

Ref Writer::option(std::string_view name, DType dtype) {
  const ModelNode::Option& value = node_->option(name);
  return value.number.has_value() ? scalar(*value.number, dtype)
                                  : cast(squeeze(sizes(value.sizes), 0), dtype);
}

Ref Writer::cast(const Ref& x, DType dtype) {
  if (!x.is_given() || x.dtype == dtype) return x;
  return add_as(dtype, "Cast", {x}, {{"to", std::int64_t{code_of(dtype)}}});
}

Ref Writer::reshape(const Ref& x, const Sizes& shape) {
  if (std::ranges::count(shape, Size{0}) > 0)
    return add("Reshape", {x, sizes(shape)}, {{"allowzero", std::int64_t{1}}});
  Sizes wanted = shape;
  if (std::ranges::count_if(shape, &Size::is_fixed) + 1 == std::ssize(shape))
    *std::ranges::find_if_not(wanted, &Size::is_fixed) = -1;
  return add("Reshape", {x, sizes(wanted)});
}

}  // namespace sluice::detail::onnx
