// Replaces calls of functions by their bodies, through the ONNX library's inliner.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <string_view>

namespace sluice::detail::onnx {

/// See `Node::op` and `Document::opset`.
std::string operator_of(const ::onnx::NodeProto& node);
std::int64_t opset_of(const ::onnx::ModelProto& model);

/// See `Codec::decode`.
void expand_functions(::onnx::ModelProto& model, bool (*lacks)(std::string_view op));

}  // namespace sluice::detail::onnx
