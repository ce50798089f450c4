// A safetensors file holds a 64-bit length, a JSON header of that length, and the values with no gaps.
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "io/arrays/formats.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t kMostHeaderBytes = 100'000'000;  // the format's own limit
constexpr int kMostNesting = 16;
constexpr std::string_view kMetadataKey = "__metadata__";
/// The names are in the order of `StoredType`.
constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"F32", "F64", "F16", "BF16", "I32", "I64", "U8", "BOOL", "I8", "I16", "U16", "U32", "U64", "F8_E4M3",
     "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0"});

struct Tensor {
  std::string name;
  std::optional<StoredType> type{};
  std::optional<Shape> shape{};
  std::vector<std::uint64_t> offsets{};
};

/// Reads the header with a SAX parser, which keeps the arrays' order and bounds the nesting.
class HeaderReader final : public nlohmann::json_sax<Json> {
 public:
  std::vector<Tensor> tensors;
  std::map<std::string, std::string> metadata;

  bool start_object(std::size_t /*size*/) override {
    if (depth_ > 1) other_value();
    if (depth_ == 1 && name_ != kMetadataKey) tensors.push_back({.name = name_});
    return enter();
  }
  bool start_array(std::size_t /*size*/) override {
    if (in_field("shape", 2)) {
      tensors.back().shape.emplace();
    } else if (!in_field("data_offsets", 2)) {
      other_value();
    }
    return enter();
  }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return end_object(); }
  bool key(std::string& text) override {
    if (depth_ <= 2) (depth_ == 1 ? name_ : field_) = std::move(text);
    return true;
  }

  bool string(std::string& text) override {
    if (depth_ == 2 && name_ == kMetadataKey) {
      metadata[field_] = std::move(text);
      return true;
    }
    if (!in_field("dtype", 2)) return other_value();
    const auto* found = std::ranges::find(kTypeNames, text);
    require(found != kTypeNames.end(), "array {:?} has the type {:?}, which Sluice cannot read", name_, text);
    tensors.back().type = static_cast<StoredType>(found - kTypeNames.begin());
    return true;
  }
  bool number_unsigned(std::uint64_t value) override {
    if (in_field("shape", 3)) {
      with_error_context(fmt::format("array {:?}", name_),
                         [&] { tensors.back().shape->push_back(static_cast<std::int64_t>(value)); });
    } else if (in_field("data_offsets", 3) && tensors.back().offsets.size() < 2) {
      tensors.back().offsets.push_back(value);
    } else {
      other_value();
    }
    return true;
  }
  bool null() override { return (depth_ == 1 && name_ == kMetadataKey) || other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(std::int64_t /*value*/) override { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return other_value(); }
  bool binary(Json::binary_t& /*value*/) override { return other_value(); }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    throw Error(fmt::format("the header is not valid JSON at byte {}", position + 7));
  }

 private:
  bool enter() {
    require(++depth_ <= kMostNesting, "the header's entry {:?} is nested more than {} deep", name_,
            kMostNesting);
    return true;
  }
  [[nodiscard]] bool in_field(std::string_view field, int depth) const {
    return depth_ == depth && name_ != kMetadataKey && field_ == field;
  }
  /// Rejects an unexpected value, unless it is in a field that the format does not define.
  bool other_value() {
    require(depth_ > 1, "the header's entry {:?} is not a JSON object", name_);
    require(name_ != kMetadataKey, "the metadata's {:?} is not a string", field_);
    require(field_ != "dtype" && field_ != "shape" && field_ != "data_offsets",
            "array {:?} has a malformed {}", name_, field_);
    return true;
  }

  int depth_ = 0;
  std::string name_;
  std::string field_;
};

void check_tensor(const Tensor& tensor, std::uint64_t start, std::uint64_t file_size) {
  require(tensor.type && tensor.shape && tensor.offsets.size() == 2,
          "its entry in the header lacks dtype, shape or data_offsets");
  const std::uint64_t bytes = stored_bytes(*tensor.shape, *tensor.type);
  const std::uint64_t begin = tensor.offsets[0];
  const std::uint64_t end = tensor.offsets[1];
  require(begin <= end && end - begin == bytes, "{} {} takes {} bytes, but its offsets are {} and {}",
          name_of(*tensor.type), *tensor.shape, bytes, begin, end);
  require(end <= file_size - start, "the file is cut off at byte {}, {} bytes before the array's end",
          file_size, end - (file_size - start));
}

/// Rejects gaps and overlaps. Overlapping arrays would let a small file ask for any amount of memory.
void check_no_gaps(std::vector<Tensor> tensors, std::uint64_t start, std::uint64_t file_size) {
  std::ranges::sort(tensors, {}, &Tensor::offsets);
  std::uint64_t end = 0;
  for (const Tensor& tensor : tensors) {
    require(tensor.offsets[0] == end,
            "array {:?} starts at byte {}, but what comes before it ends at byte {}", tensor.name,
            start + tensor.offsets[0], start + end);
    end = tensor.offsets[1];
  }
  require(start + end == file_size, "the arrays end at byte {}, but the file goes on to byte {}", start + end,
          file_size);
}

std::string header_of(const io::ArrayFile& contents, const std::vector<std::size_t>& order) {
  std::vector<std::string> entries(order.size());
  std::uint64_t offset = 0;
  for (const std::size_t index : order) {
    const auto& [name, value] = contents.arrays[index];
    require(name != kMetadataKey, "safetensors reserves the name {:?}", name);
    const StoredType type = stored_type_of(value.dtype());
    const std::uint64_t end = offset + stored_bytes(value.shape(), type);
    entries[index] = fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                                 Json(name).dump(), kTypeNames.at(static_cast<std::size_t>(type)),
                                 fmt::join(value.shape(), ","), offset, end);
    offset = end;
  }
  if (!contents.metadata.empty()) {
    entries.insert(entries.begin(), fmt::format(R"("{}":{})", kMetadataKey, Json(contents.metadata).dump()));
  }
  std::string header = fmt::format("{{{}}}", fmt::join(entries, ","));
  header.resize((header.size() + 7) / 8 * 8, ' ');
  require(header.size() <= kMostHeaderBytes, "the header would take {} bytes, and the limit is {}",
          header.size(), kMostHeaderBytes);
  return header;
}

}  // namespace

ArrayCatalog read_safetensors(const InputFile& file) {
  std::uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  const std::uint64_t start = sizeof length + length;
  require(start <= file.size(), "the file is cut off at byte {}, in a header that ends at byte {}",
          file.size(), start);
  require(length <= kMostHeaderBytes, "the header takes {} bytes, and the limit is {}", length,
          kMostHeaderBytes);
  const std::string text = file.read_string(sizeof length, length);
  HeaderReader header;
  Json::sax_parse(text, &header);

  ArrayCatalog catalog;
  catalog.description.metadata = std::move(header.metadata);
  for (const Tensor& tensor : header.tensors) {
    with_error_context(fmt::format("array {:?}", tensor.name),
                       [&] { check_tensor(tensor, start, file.size()); });
    catalog.add(tensor.name, *tensor.shape, *tensor.type,
                loader_at(file, start + tensor.offsets[0], *tensor.type, *tensor.shape));
  }
  check_no_gaps(std::move(header.tensors), start, file.size());
  return catalog;
}

void write_safetensors(StagedFile& file, const io::ArrayFile& contents) {
  // Writing the widest dtypes first aligns every array, for readers that mmap the file.
  std::vector<std::size_t> order(contents.arrays.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t index) { return size_of(contents.arrays[index].value.dtype()); });
  const std::string header = with_error_context(file.path().string(), [&] {
    try {
      return header_of(contents, order);
    } catch (const Json::type_error& error) {
      throw Error(fmt::format("names and metadata must be UTF-8: {}", error.what()));
    }
  });
  const std::uint64_t length = header.size();
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(std::as_bytes(std::span(header)));
  for (const std::size_t index : order) file.write(ArrayBytes(contents.arrays[index].value).bytes());
}

}  // namespace sluice::detail
