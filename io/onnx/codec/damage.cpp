#include "io/onnx/codec/damage.h"

#include <fmt/format.h>
#include <google/protobuf/descriptor.h>

#include <map>
#include <optional>

namespace sluice::detail::onnx {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

enum Wire : std::uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
/// This matches Protobuf's own limit on nesting.
constexpr int kDeepest = 100;

class Walk {
 public:
  explicit Walk(std::string_view bytes) : bytes_(bytes) {}

  /// Describes the first corruption in the message that runs from here to `end`, or returns an empty string.
  std::string message(const Descriptor& type, std::size_t end, const std::string& path, int depth) {
    if (depth > kDeepest) return fault(path, place_, fmt::format("it is nested over {} deep", kDeepest));
    std::map<const FieldDescriptor*, int> counts;
    while (place_ < end) {
      const std::size_t start = place_;
      const std::optional<std::uint64_t> tag = varint(end);
      if (!tag || *tag >> 3 == 0 || *tag >> 32 != 0) return fault(path, start, "no field starts there");
      const FieldDescriptor* field = type.FindFieldByNumber(static_cast<int>(*tag >> 3));
      std::string name = path.empty() ? "" : path + ".";
      name += field != nullptr ? std::string(field->name()) : fmt::format("field {}", *tag >> 3);
      if (field != nullptr && field->is_repeated() && field->message_type() != nullptr)
        name += fmt::format("[{}]", counts[field]++);
      std::string found = value(field, static_cast<Wire>(*tag & 7), end, name, depth);
      if (!found.empty()) return found;
    }
    return {};
  }

 private:
  static std::string fault(const std::string& path, std::size_t place, std::string_view cause) {
    return fmt::format("{}at byte {}: {}", path.empty() ? "" : path + ", ", place, cause);
  }

  std::optional<std::uint64_t> varint(std::size_t end) {
    std::uint64_t number = 0;
    for (int shift = 0; shift < 64 && place_ < end; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(bytes_[place_++]);
      number |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
    return std::nullopt;
  }

  std::string value(const FieldDescriptor* field, Wire wire, std::size_t end, const std::string& name,
                    int depth) {
    const std::size_t start = place_;
    std::optional<std::uint64_t> size = wire == kFixed64 ? 8 : 4;
    if (wire == kVarint || wire == kDelimited) {
      size = varint(end);
      if (!size) return fault(name, start, "a number does not end");
      if (wire == kVarint) return {};
    } else if (wire != kFixed64 && wire != kFixed32) {
      return fault(name, start - 1, "no field starts there");
    }
    const std::size_t left = end - place_;
    const std::size_t stop = place_ + std::min<std::uint64_t>(*size, left);
    const bool is_cut_off = *size > left && end == bytes_.size();
    if (wire == kDelimited && field != nullptr && (*size <= left || is_cut_off)) {
      std::string inner = contents(*field, stop, name, depth);
      if (!inner.empty()) return inner;
    }
    place_ = stop;
    if (*size <= left) return {};
    return fault(name, start,
                 fmt::format("it takes {} bytes, but {} after {}", *size,
                             is_cut_off ? "the file ends" : "what holds it ends", left));
  }

  std::string contents(const FieldDescriptor& field, std::size_t end, const std::string& name, int depth) {
    if (field.message_type() != nullptr) return message(*field.message_type(), end, name, depth + 1);
    if (!field.is_packable()) return {};
    const std::size_t start = place_;
    const std::size_t width = field.type() == FieldDescriptor::TYPE_FLOAT    ? 4
                              : field.type() == FieldDescriptor::TYPE_DOUBLE ? 8
                                                                             : 0;
    bool is_whole = width == 0 || (end - start) % width == 0;
    while (width == 0 && is_whole && place_ < end) is_whole = varint(end).has_value();
    return is_whole ? "" : fault(name, start, "its last number is cut off");
  }

  std::string_view bytes_;
  std::size_t place_ = 0;
};

}  // namespace

std::string describe_damage(std::string_view bytes, const Descriptor& message) {
  const std::string found = Walk(bytes).message(message, bytes.size(), {}, 0);
  return found.empty() ? "Protobuf cannot parse it" : found;
}

}  // namespace sluice::detail::onnx
