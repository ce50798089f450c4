// Represents an ONNX file as plain structs. Only the module `libsluice_onnx.so` sees the ONNX library and
// Protobuf, whose headers are slow to compile and whose sixty libraries are slow to load.
#pragma once

#include <sluice/dtype.h>

#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "io/arrays/raw.h"

namespace sluice::detail::onnx {

using Integers = std::vector<std::int64_t>;

/// Holds a value of `TensorProto.DataType`.
using TypeCode = std::int32_t;
TypeCode code_of(StoredType type);
inline TypeCode code_of(DType dtype) { return code_of(stored_type_of(dtype)); }
/// Throws for a type that Sluice cannot load.
StoredType stored_type_for(TypeCode code);

struct Tensor {
  std::string name{};
  TypeCode type = 0;
  Integers sizes{};
  /// Holds the values in little-endian order, whichever field the file stored them in.
  std::string bytes{};
  /// For external data, holds the file's "location" and the values' "offset" and "length".
  std::map<std::string, std::string> external{};
  /// PyTorch's exporter lists here, in quotes, the values from which it has computed this one.
  std::string folded_from{};
  /// The file holds int8 values, which are loaded as uint8 with 128 added.
  bool flips_sign_bits = false;
};

struct Document;
/// Holds a branch or a loop's body.
using Subgraph = std::shared_ptr<Document>;

/// The kinds that Sluice does not read are `std::monostate`.
using Attribute = std::variant<std::monostate, std::int64_t, float, std::string, Integers, std::vector<float>,
                               std::vector<std::string>, Tensor, Subgraph>;
using NodeAttributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string name{};
  /// The operator's name is prefixed with its domain, unless that is the default ONNX domain.
  std::string op;
  /// An omitted input or output has an empty name.
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};
  NodeAttributes attributes{};
};

/// Holds a fixed size, or the name of a dynamic axis, which may be empty.
using Dimension = std::variant<std::int64_t, std::string>;

struct ValueInfo {
  std::string name;
  /// The type is 0 if the value is not a tensor.
  TypeCode type = 0;
  std::optional<std::vector<Dimension>> shape{};
};

struct Document {
  /// This is the opset version of the default ONNX domain, or 0 if the file names none.
  std::int64_t opset = 0;
  std::string name{};
  std::vector<Node> nodes{};
  std::vector<Tensor> initializers{};
  std::vector<ValueInfo> inputs{};
  std::vector<ValueInfo> outputs{};
  /// Holds the types of intermediate values. They are written but not read.
  std::vector<ValueInfo> inner_values{};
  std::map<std::string, std::string> metadata{};
  /// These two are only read. The signature is where PyTorch's exporter lists the parameters and the buffers.
  std::string producer{};
  std::string torch_signature{};
};

/// This is Protobuf's limit on the size of a message.
inline constexpr std::uint64_t kLargestFile = (std::uint64_t{1} << 31) - 1;

/// Parses a file. An error names the field and the byte where it is damaged. A call of one of the file's own
/// functions is replaced by its body, and so is an operator that Sluice `lacks`, if ONNX defines it by
/// others.
Document decode(std::istream& file, bool (*lacks)(std::string_view op));

/// Serialises the document. Throws if ONNX's checker, with type and shape inference, finds an error.
std::string encode(Document document);

}  // namespace sluice::detail::onnx
