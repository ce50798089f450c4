// Converts between a `Document` and the ONNX library's Protobuf messages.
#include <fmt/format.h>
#include <onnx/checker.h>
#include <onnx/onnx_pb.h>
#include <sluice/error.h>
#include <sluice/version.h>

#include <algorithm>
#include <istream>

#include "io/onnx/codec/damage.h"
#include "io/onnx/codec/functions.h"
#include "io/onnx/document.h"

namespace sluice::detail::onnx {
namespace {

using ::onnx::AttributeProto;
using ::onnx::ModelProto;
using ::onnx::TensorProto;
using ::onnx::ValueInfoProto;

/// This IR version was released with opset 17.
constexpr std::int64_t kIrVersion = 8;
constexpr const char* kFoldedFrom = "pkg.onnxscript.optimizer.folded_from";

template <typename List>
auto vector_of(const List& list) {
  return std::vector(list.begin(), list.end());
}

template <typename Entries>
std::map<std::string, std::string> map_of(const Entries& entries) {
  std::map<std::string, std::string> map;
  for (const auto& entry : entries) map[entry.key()] = entry.value();
  return map;
}

template <typename Entries>
void fill(Entries& entries, const std::map<std::string, std::string>& map) {
  for (const auto& [key, value] : map) {
    auto& entry = *entries.Add();
    entry.set_key(key);
    entry.set_value(value);
  }
}

/// Appends the lowest `width` bytes of each number.
template <typename List>
void append_numbers(std::string& bytes, const List& numbers, std::size_t width) {
  for (const auto number : numbers)
    bytes.append(reinterpret_cast<const char*>(&number), std::min(width, sizeof number));
}

std::size_t narrow_width(TypeCode type) {
  if (type == TensorProto::INT32 || type == TensorProto::UINT32) return 4;
  const bool is_half = type == TensorProto::FLOAT16 || type == TensorProto::BFLOAT16;
  return is_half || type == TensorProto::INT16 || type == TensorProto::UINT16 ? 2 : 1;
}

Tensor take_tensor(TensorProto& proto) {
  Tensor tensor{proto.name(), proto.data_type(), vector_of(proto.dims()),
                std::move(*proto.mutable_raw_data())};
  append_numbers(tensor.bytes, proto.float_data(), 4);
  append_numbers(tensor.bytes, proto.double_data(), 8);
  append_numbers(tensor.bytes, proto.int64_data(), 8);
  append_numbers(tensor.bytes, proto.int32_data(), narrow_width(tensor.type));
  append_numbers(tensor.bytes, proto.uint64_data(), tensor.type == TensorProto::UINT32 ? 4 : 8);
  if (proto.data_location() == TensorProto::EXTERNAL) {
    tensor.external = map_of(proto.external_data());
    tensor.external.try_emplace("location");
  }
  return tensor;
}

Document take_graph(::onnx::GraphProto& graph);

Attribute take_attribute(AttributeProto& proto) {
  // clang-format off
  switch (proto.type()) {
    case AttributeProto::INT: return proto.i();
    case AttributeProto::FLOAT: return proto.f();
    case AttributeProto::STRING: return proto.s();
    case AttributeProto::INTS: return vector_of(proto.ints());
    case AttributeProto::FLOATS: return vector_of(proto.floats());
    case AttributeProto::STRINGS: return vector_of(proto.strings());
    case AttributeProto::TENSOR: return take_tensor(*proto.mutable_t());
    case AttributeProto::GRAPH: return std::make_shared<Document>(take_graph(*proto.mutable_g()));
    default: return {};
  }
  // clang-format on
}

ValueInfo info_of(const ValueInfoProto& proto) {
  const auto& type = proto.type().tensor_type();
  ValueInfo info{proto.name(), type.elem_type()};
  if (!type.has_shape()) return info;
  info.shape.emplace();
  for (const auto& size : type.shape().dim())
    info.shape->push_back(size.has_dim_value() ? Dimension(size.dim_value()) : Dimension(size.dim_param()));
  return info;
}

Document take_graph(::onnx::GraphProto& graph) {
  if (graph.sparse_initializer_size() > 0)
    throw Error("graph.sparse_initializer: Sluice has no sparse arrays");
  Document document{.name = graph.name()};
  for (::onnx::NodeProto& proto : *graph.mutable_node()) {
    Node node{proto.name(), operator_of(proto), vector_of(proto.input()), vector_of(proto.output())};
    for (AttributeProto& each : *proto.mutable_attribute())
      node.attributes[each.name()] = take_attribute(each);
    document.nodes.push_back(std::move(node));
  }
  std::map<std::string, std::string> sources;
  for (const ValueInfoProto& each : graph.value_info())
    sources[each.name()] = map_of(each.metadata_props())[kFoldedFrom];
  for (TensorProto& each : *graph.mutable_initializer()) {
    Tensor& tensor = document.initializers.emplace_back(take_tensor(each));
    tensor.folded_from = map_of(each.metadata_props())[kFoldedFrom] + sources[tensor.name];
  }
  document.torch_signature =
      map_of(graph.metadata_props())["pkg.torch.export.ExportedProgram.graph_signature"];
  for (const ValueInfoProto& each : graph.input()) document.inputs.push_back(info_of(each));
  for (const ValueInfoProto& each : graph.output()) document.outputs.push_back(info_of(each));
  return document;
}

std::string all_of(std::istream& file) {
  file.clear();
  return {std::istreambuf_iterator(file.seekg(0)), {}};
}

void put(TensorProto& proto, Tensor tensor) {
  proto.set_name(tensor.name);
  proto.set_data_type(tensor.type);
  proto.mutable_dims()->Assign(tensor.sizes.begin(), tensor.sizes.end());
  if (tensor.external.empty()) return proto.set_raw_data(std::move(tensor.bytes));
  proto.set_data_location(TensorProto::EXTERNAL);
  fill(*proto.mutable_external_data(), tensor.external);
}

void put(AttributeProto& proto, const Attribute& attribute) {
  if (const auto* integer = std::get_if<std::int64_t>(&attribute)) {
    proto.set_type(AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* number = std::get_if<float>(&attribute)) {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(*number);
  } else if (const auto* text = std::get_if<std::string>(&attribute)) {
    proto.set_type(AttributeProto::STRING);
    proto.set_s(*text);
  } else {
    const auto& integers = std::get<Integers>(attribute);
    proto.set_type(AttributeProto::INTS);
    proto.mutable_ints()->Assign(integers.begin(), integers.end());
  }
}

void put(ValueInfoProto& proto, const ValueInfo& info) {
  proto.set_name(info.name);
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(info.type);
  if (!info.shape.has_value()) return;
  auto& shape = *type.mutable_shape();
  for (const Dimension& size : *info.shape) {
    const auto* fixed = std::get_if<std::int64_t>(&size);
    auto& written = *shape.add_dim();
    if (fixed != nullptr) written.set_dim_value(*fixed);
    if (fixed == nullptr && !std::get<std::string>(size).empty())
      written.set_dim_param(std::get<std::string>(size));
  }
}

void put(::onnx::NodeProto& proto, const Node& node) {
  proto.set_name(node.name);
  proto.set_op_type(node.op);
  for (const std::string& input : node.inputs) proto.add_input(input);
  for (const std::string& output : node.outputs) proto.add_output(output);
  for (const auto& [name, value] : node.attributes) {
    AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    put(attribute, value);
  }
}

void check(const ModelProto& model) {
  try {
    ::onnx::checker::check_model(model, true);
  } catch (const std::runtime_error& error) {
    std::string reason = error.what();
    std::ranges::replace(reason, '\n', ' ');
    throw Error(fmt::format("ONNX's checker refuses the network: {}", reason));
  }
}

}  // namespace

Document decode(std::istream& file, bool (*lacks)(std::string_view op)) {
  ModelProto model;
  if (!model.ParseFromIstream(&file)) throw Error(describe_damage(all_of(file), *ModelProto::descriptor()));
  if (!model.has_graph())
    throw Error(fmt::format("at byte {}: the file ends without a graph", all_of(file).size()));
  const std::int64_t opset = opset_of(model);
  expand_functions(model, lacks);
  Document document = take_graph(*model.mutable_graph());
  document.opset = opset;
  document.producer = model.producer_name();
  document.metadata = map_of(model.metadata_props());
  return document;
}

std::string encode(Document document) {
  ModelProto model;
  model.set_ir_version(kIrVersion);
  model.set_producer_name("Sluice");
  model.set_producer_version(SLUICE_VERSION);
  model.add_opset_import()->set_version(document.opset);
  fill(*model.mutable_metadata_props(), document.metadata);
  ::onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name(document.name);
  for (const Node& node : document.nodes) put(*graph.add_node(), node);
  for (const ValueInfo& info : document.inputs) put(*graph.add_input(), info);
  for (const ValueInfo& info : document.outputs) put(*graph.add_output(), info);
  for (const ValueInfo& info : document.inner_values) put(*graph.add_value_info(), info);

  // The checker copies the model and looks for external files, so show it the large weights as inputs.
  constexpr std::size_t kMostCheckedBytes = 1024;
  std::vector<Tensor> large;
  for (Tensor& tensor : document.initializers) {
    if (tensor.external.empty() && tensor.bytes.size() <= kMostCheckedBytes) {
      put(*graph.add_initializer(), std::move(tensor));
      continue;
    }
    put(*graph.add_input(),
        {tensor.name, tensor.type, std::vector<Dimension>(tensor.sizes.begin(), tensor.sizes.end())});
    large.push_back(std::move(tensor));
  }
  check(model);
  for (Tensor& tensor : large) {
    graph.mutable_input()->RemoveLast();
    put(*graph.add_initializer(), std::move(tensor));
  }
  if (model.ByteSizeLong() > kLargestFile) throw Error("the network is over ONNX's limit of 2 GB for a file");
  return model.SerializeAsString();
}

}  // namespace sluice::detail::onnx
