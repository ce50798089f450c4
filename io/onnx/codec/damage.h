#pragma once

#include <string>
#include <string_view>

namespace google::protobuf {
class Descriptor;
}  // namespace google::protobuf

namespace sluice::detail::onnx {

/// Protobuf says only that a message does not parse. This says in which field, at which byte and why.
std::string describe_damage(std::string_view bytes, const google::protobuf::Descriptor& message);

}  // namespace sluice::detail::onnx
