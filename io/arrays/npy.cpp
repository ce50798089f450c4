#include "io/arrays/npy.h"

#include <fmt/ranges.h>
#include <sluice/ops/arrangement.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <charconv>

#include "ops/core/array_data.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::uint32_t kMostNpyHeaderBytes = 1U << 20U;

struct NpyType {
  std::string_view code;
  StoredType type;
};

constexpr auto kNpyTypes = std::to_array<NpyType>({
    {"f2", StoredType::float16},
    {"f4", StoredType::float32},
    {"f8", StoredType::float64},
    {"i1", StoredType::int8},
    {"i2", StoredType::int16},
    {"i4", StoredType::int32},
    {"i8", StoredType::int64},
    {"u1", StoredType::uint8},
    {"u2", StoredType::uint16},
    {"u4", StoredType::uint32},
    {"u8", StoredType::uint64},
    {"b1", StoredType::boolean},
});

std::string_view kind_of_elements(std::string_view code) {
  if (code.starts_with('O')) return "pickled Python objects";
  if (code.starts_with('U') || code.starts_with('S')) return "text";
  if (code.starts_with('c')) return "complex numbers";
  if (code.starts_with('M') || code.starts_with('m')) return "dates or times";
  return "elements of an unknown type";
}

/// Reads the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, std::uint64_t end) : rest_(text), end_(end) {}

  NpyHeader parse() {
    NpyHeader header{.shape = {}, .size = end_};
    std::vector<std::string_view> missing = {"descr", "fortran_order", "shape"};
    expect("{");
    while (!take("}")) {
      const std::string_view key = quoted();
      require(std::erase(missing, key) == 1, "the header has an unexpected key {:?} before byte {}", key,
              place());
      expect(":");
      if (key == "descr") read_type(header);
      if (key == "shape") header.shape = tuple();
      if (key == "fortran_order") {
        header.fortran_order = take("True");
        if (!header.fortran_order) expect("False");
      }
      take(",");
    }
    require(missing.empty(), "the header lacks {}", missing);
    return header;
  }

 private:
  [[nodiscard]] std::uint64_t place() const { return end_ - rest_.size(); }
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool take(std::string_view word) {
    skip_spaces();
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }
  void expect(std::string_view word) {
    const bool found = take(word);
    require(found, "the header is damaged at byte {}, where {:?} should be", place(), word);
  }

  std::string_view quoted() {
    const std::string_view quote = take("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  Shape tuple() {
    Shape shape;
    expect("(");
    while (!take(")")) {
      std::int64_t size = 0;
      const auto [end, problem] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      require(problem == std::errc(), "the header is damaged at byte {}, where a size should be", place());
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      with_error_context("the header", [&] { shape.push_back(size); });
      take("L");  // Python 2's long integers
      take(",");
    }
    return shape;
  }

  void read_type(NpyHeader& header) {
    require(!take("["), "the header describes a structured array; save each field as an array of numbers");
    const std::string_view descr = quoted();
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto* found = std::ranges::find(kNpyTypes, code, &NpyType::code);
    require(found != kNpyTypes.end(),
            "the header describes {} ({:?}), and only real numbers and booleans are read",
            kind_of_elements(code), descr);
    header.type = found->type;
    header.big_endian = descr.starts_with('>');
  }

  std::string_view rest_;
  std::uint64_t end_;
};

ReadNext reader_from(const InputFile& file, std::uint64_t offset) {
  return [&file, offset](std::span<std::byte> bytes) mutable {
    file.read(offset, bytes);
    offset += bytes.size();
  };
}

/// NumPy has no bfloat16, and float32 holds it exactly.
DType written_type_of(const Array& array) {
  return array.dtype() == DType::bfloat16 ? DType::float32 : array.dtype();
}

}  // namespace

NpyHeader read_npy_header(const ReadNext& read, std::uint64_t total_size) {
  std::uint64_t position = 0;
  const auto next = [&](std::size_t count) {
    require(count <= total_size - position, "cut off at byte {}, in the header", total_size);
    std::string bytes(count, '\0');
    read(std::as_writable_bytes(std::span(bytes)));
    position += count;
    return bytes;
  };
  const std::string start = next(kMagic.size() + 2);
  require(start.starts_with(kMagic), "not in NumPy's format: at byte 0 it has {:?}", start);
  const unsigned version = static_cast<unsigned char>(start[kMagic.size()]);
  require(version >= 1 && version <= 3, "byte 6 gives the format's version as {}, and 1 to 3 are read",
          version);
  std::uint32_t length = 0;
  std::ranges::copy(next(version == 1 ? 2 : 4), reinterpret_cast<char*>(&length));
  require(length <= kMostNpyHeaderBytes, "the header takes {} bytes, and the limit is {}", length,
          kMostNpyHeaderBytes);
  const std::string text = next(length);
  const NpyHeader header = HeaderParser(text, position).parse();

  const std::uint64_t end =
      position + with_error_context("the header", [&] { return stored_bytes(header.shape, header.type); });
  require(end <= total_size, "cut off at byte {}, as {} {} ends at byte {}", total_size, name_of(header.type),
          header.shape, end);
  require(end == total_size, "{} {} ends at byte {}, but {} more bytes follow", name_of(header.type),
          header.shape, end, total_size - end);
  return header;
}

Array read_npy_values(const ReadNext& read, const NpyHeader& header, Device device) {
  const auto fill = [&](std::span<std::byte> bytes) {
    read(bytes);
    if (!header.big_endian) return;
    const std::size_t width = stored_size_of(header.type);
    for (std::size_t i = 0; i < bytes.size(); i += width) std::ranges::reverse(bytes.subspan(i, width));
  };
  if (!header.fortran_order || header.shape.rank() < 2) {
    return array_filled_by(fill, header.type, header.shape, device);
  }
  Shape reversed;
  std::vector<int> axes;
  for (int axis = header.shape.rank() - 1; axis >= 0; --axis) {
    reversed.push_back(header.shape[axis]);
    axes.push_back(axis);
  }
  return to_device(transpose(array_filled_by(fill, header.type, reversed, device), axes), device);
}

NpyParts::NpyParts(const Array& array) : values(astype(alias_of(array), written_type_of(array))) {
  const DType dtype = written_type_of(array);
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 size_of(dtype) == 1 ? '|' : '<',
                                 std::ranges::find(kNpyTypes, stored_type_of(dtype), &NpyType::type)->code,
                                 fmt::join(array.shape(), ", "), array.rank() == 1 ? "," : "");
  constexpr std::size_t kPrefix = kMagic.size() + 4;
  constexpr std::size_t kAlignment = 64;
  const std::size_t length = ((kPrefix + text.size() + kAlignment) / kAlignment * kAlignment) - kPrefix;
  text.resize(length - 1, ' ');
  header = fmt::format("{}\1{}{}{}{}\n", kMagic, '\0', static_cast<char>(length % 256),
                       static_cast<char>(length / 256), text);
}

ArrayCatalog read_npy(const InputFile& file) {
  const NpyHeader header = read_npy_header(reader_from(file, 0), file.size());
  ArrayCatalog catalog;
  catalog.add(positional_name(0), header.shape, header.type, [&file, header](Device device) {
    return read_npy_values(reader_from(file, header.size), header, device);
  });
  return catalog;
}

void write_npy(StagedFile& file, const Array& array) {
  const NpyParts parts(array);
  file.write(std::as_bytes(std::span(parts.header)));
  file.write(parts.values.bytes());
}

}  // namespace sluice::detail
