#include "io/mxnet/export/writer.h"

#include <sluice/autograd.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <set>

#include "io/mxnet/attributes.h"

namespace sluice::detail::mxnet {

using std::int64_t;

namespace {

const Translations& translations() {
  static const Translations table = [] {
    Translations all = layer_translations();
    all.merge(array_translations());
    return all;
  }();
  return table;
}

}  // namespace

bool has_translation(std::string_view op) { return translations().contains(op); }

DType stored_type(DType dtype) {
  return dtype == DType::boolean || dtype == DType::bfloat16 ? DType::float32 : dtype;
}

SymbolWriter::SymbolWriter(const ModelGraph& network, bool keeps_output_names)
    : network_(network),
      keeps_output_names_(keeps_output_names),
      makers_(network.values.size()),
      entries_(network.values.size()),
      free_sizes_(network) {
  for (const ModelNode& node : network.nodes) {
    for (const ValueIndex output : node.outputs) makers_[output] = &node;
  }
  for (ValueIndex id = 0; id < network.values.size(); ++id) {
    if (!network[id].name.empty()) names_.claim(name_of(id));
  }
  // An input without a declared type is loaded as float64 if any weight is.
  const bool has_float64 = std::ranges::count(network.values, DType::float64, &ModelValue::dtype) > 0;
  for (const ValueIndex input : network.inputs) {
    entries_[input] = {.node = symbol_.nodes.size()};
    SymbolNode& node = symbol_.nodes.emplace_back(std::string(kVariable), network[input].name);
    const DType dtype = stored_type(network[input].dtype);
    if (dtype != DType::float32 || has_float64) node.attributes["__dtype__"] = text_of(code_of(dtype));
  }
}

std::string SymbolWriter::name_of(ValueIndex id) const {
  const ModelValue& value = network_[id];
  const bool is_output = std::ranges::find(network_.outputs, id) != network_.outputs.end();
  return is_output && !keeps_output_names_ && !value.aliases.empty() ? value.aliases.front() : value.name;
}

Entry SymbolWriter::add_variable(const std::string& name, const Array& value,
                                 const nn::ParameterOptions& options) {
  const DType dtype = stored_type(value.dtype());
  const Array stored = astype(value.rank() == 0 ? reshape(detach(value), {1}) : detach(value), dtype);
  require(stored.size() > 0, "{:?} is empty", name);
  // Declaring the shape lets MXNet bind a weight whichever operator reads it.
  AttributeMap attributes{{"__shape__", tuple_of(std::vector(stored.shape().begin(), stored.shape().end()))},
                          {"__dtype__", text_of(code_of(dtype))},
                          {"__lr_mult__", options.trainable ? "1" : "0"},
                          {"__wd_mult__", options.decay ? "1" : "0"}};
  arrays_[name] = stored;
  symbol_.nodes.push_back({.op = std::string(kVariable), .name = name, .attributes = std::move(attributes)});
  return {.node = symbol_.nodes.size() - 1};
}

Entry SymbolWriter::operand(ValueIndex id) {
  if (entries_[id].has_value()) return *entries_[id];
  const ModelValue& value = network_[id];
  nn::ParameterOptions options = value.options;
  options.trainable = options.trainable && value.role == ModelValue::Role::parameter;
  entries_[id] = add_variable(value.name, value.array, options);
  return *entries_[id];
}

Entry SymbolWriter::constant(const std::string& suffix, const Array& value) {
  return add_variable(names_.claim(current_ + "_" + suffix), value, {.decay = false, .trainable = false});
}

Entry SymbolWriter::emit(std::string op, std::vector<Entry> inputs, AttributeMap attributes) {
  std::string name = names_.claim(current_ + (op.starts_with('_') ? "" : "_") + op);
  symbol_.nodes.push_back({std::move(op), std::move(name), std::move(attributes), std::move(inputs)});
  return {.node = symbol_.nodes.size() - 1};
}

Entry SymbolWriter::converted(Entry x, DType from, DType to) {
  if (to == DType::boolean && from != DType::boolean) x = emit("_not_equal_scalar", {x}, {{"scalar", "0"}});
  if (stored_type(from) == stored_type(to)) return x;
  return emit("Cast", {x}, {{"dtype", to_string(stored_type(to))}});
}

Entry SymbolWriter::reshaped(Entry x, const Sizes& from, const Sizes& to) {
  if (from == to) return x;
  if (from.size() > 2 && to.size() == 2 && from[0] == to[0]) return emit("Flatten", {x});
  std::vector<int64_t> codes;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    const bool is_kept = axis < from.size() && from[axis] == to[axis];
    codes.push_back(to[axis].is_fixed() ? to[axis].example : (is_kept ? 0 : -1));
  }
  require(std::ranges::count(codes, -1) <= 1, "several of its sizes depend on the batch");
  return emit("Reshape", {x}, {{"shape", codes.empty() ? "(1,)" : tuple_of(codes)}});
}

Entry SymbolWriter::broadcast(Entry x, Sizes from, const Sizes& to) {
  if (from.size() < to.size()) {
    Sizes raised(to.size() - from.size(), {1});
    raised.insert(raised.end(), from.begin(), from.end());
    x = reshaped(x, std::exchange(from, raised), raised);
  }
  std::vector<int64_t> fixed(to.size());
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (from[axis] == to[axis]) continue;
    if (to[axis].is_fixed()) {
      fixed[axis] = to[axis].example;
      continue;
    }
    const SizeFormula formula = free_sizes_.formula_for(to[axis]);
    require(formula.is_one_axis(), "it makes an axis of size {}", free_sizes_.name_of(to[axis]));
    x = emit(
        "broadcast_like", {x, operand(formula.axes[0].value)},
        {{"lhs_axes", tuple_of(std::array{axis})}, {"rhs_axes", tuple_of(std::array{formula.axes[0].axis})}});
  }
  const bool grows = std::ranges::any_of(fixed, [](int64_t size) { return size > 0; });
  return grows ? emit("broadcast_to", {x}, {{"shape", tuple_of(fixed)}}) : x;
}

Entry SymbolWriter::filled(const Sizes& shape, double value, DType dtype) {
  Sizes one_row;
  std::vector<int64_t> sizes;
  for (const Size& size : shape) {
    sizes.push_back(size.is_fixed() ? size.example : 1);
    one_row.emplace_back(sizes.back());
  }
  const Entry row = emit("_full", {},
                         {{"shape", sizes.empty() ? "(1,)" : tuple_of(sizes)},
                          {"value", text_of(value)},
                          {"dtype", to_string(stored_type(dtype))}});
  return broadcast(row, one_row, shape);
}

void SymbolWriter::write(const ModelNode& node) {
  const auto found = translations().find(node.op);
  require(found != translations().end(), "");
  for (const ValueIndex output : node.outputs) {
    // MXNet 1 treats a size of 0 as unknown.
    require(std::ranges::count(network_[output].shape, Size{}) == 0, "its result is empty");
  }
  current_ = name_of(node.outputs[0]);
  const std::size_t first = symbol_.nodes.size();
  std::vector<Entry> entries = found->second(*this, node).entries;
  // The result gets its own node, which carries its name, so that the layer can be found by that name.
  if (entries[0].node < first || symbol_.nodes[entries[0].node].is_variable())
    entries[0] = emit("_copy", {entries[0]});
  symbol_.nodes[entries[0].node].name = current_;
  for (std::size_t i = 0; i < node.outputs.size(); ++i) entries_[node.outputs[i]] = entries[i];
  for (const ValueIndex output : node.outputs) free_sizes_.add(output);
}

std::pair<Symbol, io::ArrayFile> SymbolWriter::finish() && {
  UnsupportedNodes refusals;
  for (const ModelNode& node : network_.nodes) {
    try {
      write(node);
    } catch (const Error& error) {
      refusals.add(network_, node, error.what());
      const Entry placeholder = emit("_zeros", {});
      for (const ValueIndex output : node.outputs) entries_[output] = placeholder;
    }
  }
  refusals.throw_if_any("MXNet");
  for (const ValueIndex output : network_.outputs) symbol_.heads.push_back(operand(output));
  keep_needed_nodes(symbol_);

  std::set<std::size_t> statistics;
  for (const SymbolNode& node : symbol_.nodes) {
    if (node.op == "BatchNorm") statistics.insert({node.inputs[3].node, node.inputs[4].node});
  }
  io::ArrayFile weights;
  for (std::size_t place = 0; place < symbol_.nodes.size(); ++place) {
    const auto found = arrays_.find(symbol_.nodes[place].name);
    if (found != arrays_.end())
      weights.arrays.push_back(
          {(statistics.contains(place) ? "aux:" : "arg:") + found->first, found->second});
  }
  return {std::move(symbol_), std::move(weights)};
}

}  // namespace sluice::detail::mxnet
