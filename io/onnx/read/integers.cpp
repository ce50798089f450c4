// Imports casts and bitwise operators, and the integer types that Sluice lacks. Those are held in a wider
// type, so the loader follows them through the graph, and wraps each result that may leave their range.
#include <algorithm>
#include <unordered_map>

#include "io/onnx/read/operators.h"
#include "io/onnx/read/stages.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

/// This attribute gives the type of a node's result, if that is held in a wider one.
constexpr const char* kNarrowType = "sluice.type";
constexpr const char* kUint64Cast = "sluice.CastToUint64";

bool is_among(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, op) > 0;
}

class NarrowTypes {
 public:
  void follow(Document& graph) {
    UniqueNames names = names_in(graph);
    for (const ValueInfo& input : graph.inputs) {
      if (input.type != 0) set(input.name, input.type);
    }
    for (const Tensor& tensor : graph.initializers) set(tensor.name, tensor.type);
    for (Node& node : std::exchange(graph.nodes, {})) {
      if (node.op == "CastLike" && of(node.inputs[1]) != 0) {
        node = {node.name, "Cast", {node.inputs[0]}, node.outputs, {{"to", int64_t{of(node.inputs[1])}}}};
      }
      node.attributes.erase(kNarrowType);
      for (std::size_t i = 0; i < node.outputs.size(); ++i)
        set(node.outputs[i], i == 0 || node.op == "Split" ? result_of(node) : 0);
      const TypeCode type = of(node.outputs[0]);
      if (type != 0) node.attributes[kNarrowType] = type;
      follow_subgraphs(node);
      graph.nodes.push_back(std::move(node));
      if (type != 0) wrap_last(graph, type, names);
    }
  }

 private:
  [[nodiscard]] TypeCode of(const std::string& value) const {
    return types_.contains(value) ? types_.at(value) : 0;
  }

  void set(const std::string& value, TypeCode type) {
    using enum StoredType;
    const bool is_narrow = std::ranges::any_of(std::array{int8, int16, uint16, uint32, uint64},
                                               [&](StoredType each) { return code_of(each) == type; });
    types_[value] = is_narrow && !value.empty() ? type : 0;
  }

  [[nodiscard]] TypeCode result_of(const Node& node) const {
    const NodeView view(node, 0);
    const auto input = [&](std::size_t index) { return view.has_input(index) ? of(node.inputs[index]) : 0; };
    if (node.op == "Cast") return view.integer("to");
    if (node.op == "QuantizeLinear") return view.has_input(2) ? input(2) : view.integer("output_dtype", 0);
    if (node.op.starts_with("QLinear")) return input(7);
    if (node.op == "OneHot") return input(2);
    if (is_among(node.op, {"Where", "ConstantOfShape", "CastLike"})) return input(1);
    if (view.has("dtype")) return view.integer("dtype");
    return is_among(node.op,
                    {"ArgMax", "ArgMin", "ConvInteger", "DequantizeLinear", "Equal", "Greater",
                     "GreaterOrEqual", "Less", "LessOrEqual", "MatMulInteger", "NonZero", "Shape", "Size"})
               ? 0
               : input(0);
  }

  void follow_subgraphs(const Node& node) {
    for (const auto& [name, attribute] : node.attributes) {
      if (!std::holds_alternative<Subgraph>(attribute)) continue;
      Document& graph = *std::get<Subgraph>(attribute);
      // The values that it reads from outside come last, in both lists.
      NarrowTypes inner;
      for (std::size_t i = 1; i <= std::min(graph.inputs.size(), node.inputs.size()); ++i)
        inner.set(graph.inputs[graph.inputs.size() - i].name, of(node.inputs[node.inputs.size() - i]));
      inner.follow(graph);
      const std::size_t first = node.op == "Loop" ? 1 : 0;
      for (std::size_t i = 0; i < node.outputs.size() && first + i < graph.outputs.size(); ++i)
        set(node.outputs[i], inner.of(graph.outputs[first + i].name));
    }
  }

  static void wrap_last(Document& graph, TypeCode type, UniqueNames& names) {
    Node& node = graph.nodes.back();
    const char* cast = type == code_of(StoredType::uint64) ? kUint64Cast : "Cast";
    if (node.op == "Cast") node.op = cast;
    const bool may_overflow =
        is_among(node.op, {"Abs",    "Add",    "BitShift", "BitwiseNot", "CumProd",   "CumSum",
                           "Div",    "Einsum", "Gemm",     "MatMul",     "Mul",       "Neg",
                           "Pow",    "PRelu",  "ReduceL1", "ReduceProd", "ReduceSum", "ReduceSumSquare",
                           "Shrink", "Sub"}) ||
        (node.op.starts_with("Scatter") && node.attributes.contains("reduction"));
    if (!may_overflow) return;
    const std::string result = std::exchange(node.outputs[0], names.claim(node.outputs[0] + "/unwrapped"));
    Node wrap{
        .op = cast, .inputs = {node.outputs[0]}, .outputs = {result}, .attributes = {{"to", int64_t{type}}}};
    graph.nodes.push_back(std::move(wrap));
  }

  std::unordered_map<std::string, TypeCode> types_;
};

StoredType cast_type(const NodeView& node) { return stored_type_for(node.integer("to")); }

Array converted(const Call& x) {
  const StoredType type = cast_type(x);
  const DType dtype = loaded_type_of(type);
  if (type == stored_type_of(dtype)) return astype(x[0], dtype);
  const auto [lowest, highest] = IntegerRange(type);
  return astype(remainder(astype(x[0], DType::int64) - lowest, highest - lowest + 1) + lowest, dtype);
}

Array checked_uint64(const Call& x) {
  require(std::ranges::all_of(
              x.numbers(0),
              [&](double value) { return value > -1 && (value < 0x1p63 || !is_floating(x[0].dtype())); }),
          "a uint64 value is 2^63 or more, which Sluice cannot hold");
  return astype(to_device(x[0], x.device()), DType::int64);
}

int bits_of(const Call& x) { return 8 * static_cast<int>(stored_size_of(result_type(x, x[0].dtype()))); }

/// A shift that is negative, or as wide as the type, leaves nothing but the sign of a shift to the right.
Array shifted(const Call& x) {
  const Array values = astype(x[0], DType::int64);
  const Array places = astype(x[1], DType::int64);
  const bool to_left = x.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  const int last = std::min(bits_of(x) - 1, to_left ? 63 : 62);
  const Array factor = power(2, clip(places, 0, last));
  const Array is_inside = logical_and(places >= 0, places <= last);
  return astype(to_left ? where(is_inside, values * factor, 0)
                        : where(is_inside, floor_divide(values, factor), -astype(values < 0, DType::int64)),
                x[0].dtype());
}

}  // namespace

IntegerRange::IntegerRange(StoredType type) {
  using enum StoredType;
  const std::size_t bytes = stored_size_of(type);
  require(!is_floating(loaded_type_of(type)) && bytes <= 4, "it cannot give {}", name_of(type));
  const int64_t count = int64_t{1} << (8 * bytes);
  lowest = type == int8 || type == int16 || type == int32 ? -count / 2 : 0;
  highest = lowest + count - 1;
}

StoredType result_type(const NodeView& node, DType held_as) {
  return stored_type_for(node.integer(kNarrowType, code_of(held_as)));
}

void follow_narrow_types(Document& document) { NarrowTypes().follow(document); }

void add_integers(Operators& table) {
  table["Cast"] = {.run = single(converted), .check = cast_type};
  table["CastLike"] = {single([](const Call& x) { return astype(x[0], x[1].dtype()); }), 2};
  table[kUint64Cast] = {single(checked_uint64), 1, slots(0)};
  table["BitShift"] = {single(shifted), 2};
  table["BitwiseAnd"] = {single([](const Call& x) { return x[0] & x[1]; }), 2};
  table["BitwiseOr"] = {single([](const Call& x) { return x[0] | x[1]; }), 2};
  table["BitwiseXor"] = {single([](const Call& x) { return x[0] ^ x[1]; }), 2};
  table["BitwiseNot"] = {single([](const Call& x) { return ~x[0]; })};
}

}  // namespace sluice::detail::onnx
