#include "io/onnx/codec/functions.h"

#include <fmt/format.h>
#include <onnx/defs/schema.h>
#include <onnx/inliner/inliner.h>
#include <onnx/shape_inference/implementation.h>
#include <sluice/error.h>

#include <algorithm>
#include <map>
#include <set>

namespace sluice::detail::onnx {
namespace {

using ::onnx::ModelProto;
using ::onnx::NodeProto;
using FunctionId = ::onnx::inliner::FunctionId;

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

/// Visits the nodes of a graph or a function, and those of their subgraphs.
template <typename Body, typename Visit>
void for_each_node(const Body& body, const Visit& visit) {
  for (const NodeProto& node : body.node()) {
    visit(node);
    for (const ::onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) for_each_node(attribute.g(), visit);
    }
  }
}

/// Functions that call each other twice could expand to any size, so their growth is bounded first.
class Growth {
 public:
  explicit Growth(const ModelProto& model) {
    for (const ::onnx::FunctionProto& function : model.functions())
      functions_.emplace(FunctionId(function.domain(), function.name()), &function);
  }

  /// Adds the bytes that inlining the calls in `body` would add.
  template <typename Body>
  void add(const Body& body, int depth = 0) {
    constexpr int kDeepestCall = 32;
    constexpr std::size_t kMostMiB = 64;
    if (depth > kDeepestCall)
      throw Error(fmt::format("its functions call each other more than {} deep", kDeepestCall));
    for_each_node(body, [&](const NodeProto& node) {
      for (auto [each, end] = functions_.equal_range({node.domain(), node.op_type()}); each != end; ++each) {
        bytes_ += each->second->ByteSizeLong() + node.ByteSizeLong() + sizeof(NodeProto);
        if (bytes_ > kMostMiB << 20U)
          throw Error(fmt::format("its functions expand to more than the limit of {} MiB", kMostMiB));
        add(*each->second, depth + 1);
      }
    });
  }

 private:
  std::multimap<FunctionId, const ::onnx::FunctionProto*> functions_;
  std::size_t bytes_ = 0;
};

const ::onnx::OpSchema* schema_of(const NodeProto& node, std::int64_t opset) {
  if (!is_standard(node.domain())) return nullptr;
  return ::onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(opset));
}

/// The inliner drops a body's reference to an attribute that the node leaves out, so the defaults are written
/// in.
void add_defaults(::onnx::GraphProto& graph, const std::set<FunctionId>& wanted, std::int64_t opset) {
  for (NodeProto& node : *graph.mutable_node()) {
    std::set<std::string> given;
    for (::onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      given.insert(attribute.name());
      if (attribute.has_g()) add_defaults(*attribute.mutable_g(), wanted, opset);
    }
    if (!wanted.contains({node.domain(), node.op_type()})) continue;
    for (const auto& [name, attribute] : schema_of(node, opset)->attributes()) {
      if (!given.contains(name) && attribute.default_value.has_type())
        *node.add_attribute() = attribute.default_value;
    }
  }
}

/// Returns whether there was anything to expand. A body may need further expansion.
bool expand_operators(ModelProto& model, bool (*lacks)(std::string_view op)) {
  const std::int64_t opset = opset_of(model);
  // A newer operator set may define an operator differently.
  if (opset > ::onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second) return false;
  std::set<FunctionId> wanted;
  for_each_node(model.graph(), [&](const NodeProto& node) {
    const ::onnx::OpSchema* schema = lacks(operator_of(node)) ? schema_of(node, opset) : nullptr;
    if (schema != nullptr && (schema->HasFunction() || schema->HasContextDependentFunction()))
      wanted.emplace(node.domain(), node.op_type());
  });
  if (wanted.empty()) return false;
  // A body may depend on its operands' types, and their inference trusts that each node is well formed.
  for_each_node(model.graph(), [&](const NodeProto& node) {
    if (const ::onnx::OpSchema* schema = schema_of(node, opset)) schema->Verify(node);
  });
  add_defaults(*model.mutable_graph(), wanted, opset);
  ::onnx::shape_inference::InferShapes(model);
  ::onnx::inliner::InlineSelectedFunctions(
      model, *::onnx::inliner::FunctionIdSet::Create({wanted.begin(), wanted.end()}),
      ::onnx::OpSchemaRegistry::Instance());
  return true;
}

}  // namespace

std::string operator_of(const NodeProto& node) {
  return is_standard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

std::int64_t opset_of(const ModelProto& model) {
  std::int64_t opset = 0;
  for (const auto& set : model.opset_import()) {
    if (is_standard(set.domain())) opset = set.version();
  }
  return opset;
}

void expand_functions(ModelProto& model, bool (*lacks)(std::string_view op)) {
  constexpr int kMostRounds = 4;
  Growth(model).add(model.graph());
  try {
    if (model.functions_size() > 0) ::onnx::inliner::InlineLocalFunctions(model);
    for (int round = 0; round < kMostRounds && expand_operators(model, lacks);) ++round;
  } catch (const std::exception& error) {
    std::string reason = error.what();
    std::ranges::replace(reason, '\n', ' ');
    // An assertion starts with a place in the library's sources.
    if (const std::size_t end = reason.find("failed: "); end != std::string::npos) reason.erase(0, end);
    throw Error(
        fmt::format("Sluice cannot run it, as the ONNX library cannot expand its functions: {}", reason));
  }
}

}  // namespace sluice::detail::onnx
