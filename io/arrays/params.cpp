// MXNet's .params file holds a count, the arrays with a header each, and then their names.
#include <algorithm>

#include "io/arrays/formats.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

constexpr std::uint64_t kListMagic = 0x112;
constexpr std::uint32_t kVersion1 = 0xF993FAC8;  // version 0 has the rank in this place
constexpr std::uint32_t kVersion2 = 0xF993FAC9;
constexpr std::uint32_t kVersion3 = 0xF993FACA;
/// A file's sparse arrays may take at most this much memory in total once they are dense.
constexpr std::uint64_t kMostDenseGiB = 8;

/// The table is indexed by MXNet's dtype codes.
constexpr std::array kMxnetTypes = {
    StoredType::float32, StoredType::float64, StoredType::float16, StoredType::uint8, StoredType::int32,
    StoredType::int8,    StoredType::int64,   StoredType::boolean, StoredType::int16, StoredType::uint16,
    StoredType::uint32,  StoredType::uint64,  StoredType::bfloat16};

enum class StorageKind : std::uint8_t { dense, row_sparse, csr };

/// Describes a block of values as it is stored in the file.
struct Values {
  StoredType type = StoredType::float32;
  Shape shape{};
  std::uint64_t offset = 0;
};

struct Entry {
  StorageKind kind = StorageKind::dense;
  Shape shape{};
  Values values{};
  /// Holds the row indices of a row-sparse array, or a CSR array's row pointers and then column indices.
  std::vector<Values> indices{};
};

class Cursor {
 public:
  explicit Cursor(const InputFile& file) : file_(&file) {}

  [[nodiscard]] std::uint64_t position() const { return position_; }
  [[nodiscard]] std::uint64_t left() const { return file_->size() - position_; }

  /// Skips `count` bytes, and returns the offset at which they start.
  std::uint64_t skip(std::uint64_t count) {
    require(count <= left(), "the file is cut off at byte {}, as {} bytes should follow byte {}",
            file_->size(), count, position_);
    return std::exchange(position_, position_ + count);
  }

  template <typename T>
  T number() {
    T value{};
    file_->read(skip(sizeof value), std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  std::string text() {
    const auto length = number<std::uint64_t>();
    return file_->read_string(skip(length), length);
  }

  template <typename Size>
  Shape sizes(std::int64_t rank) {
    require(rank >= 0 && rank <= Shape::kMaxRank, "it claims {} axes, and the limit is {}", rank,
            Shape::kMaxRank);
    Shape shape;
    while (shape.rank() < rank) shape.push_back(number<Size>());
    return shape;
  }
  Shape shape() { return sizes<std::int64_t>(number<std::int32_t>()); }

  StoredType type() {
    const auto code = number<std::uint32_t>();
    require(code < kMxnetTypes.size(), "it has the unknown type {}", code);
    return kMxnetTypes.at(code);
  }

 private:
  const InputFile* file_;
  std::uint64_t position_ = 0;
};

/// Returns nullopt if the entry stands for an undefined array.
std::optional<Shape> read_shape(Cursor& cursor, std::uint32_t version) {
  if (version == kVersion3) {
    const auto rank = cursor.number<std::int32_t>();
    if (rank == -1) return std::nullopt;
    const Shape shape = cursor.sizes<std::int64_t>(rank);
    return std::ranges::count(shape, -1) > 0 ? std::nullopt : std::optional(shape);
  }
  const Shape shape =
      version == kVersion1 || version == kVersion2 ? cursor.shape() : cursor.sizes<std::uint32_t>(version);
  return shape.rank() == 0 ? std::nullopt : std::optional(shape);
}

/// Derives the values' shape. A sparse entry stores it too, but MXNet may write that before computing it.
Shape values_shape(const Entry& entry) {
  if (entry.kind == StorageKind::dense) return entry.shape;
  const bool is_csr = entry.kind == StorageKind::csr;
  const Shape& indices = entry.indices.back().shape;
  require((is_csr ? entry.shape.rank() == 2 : entry.shape.rank() > 0) && indices.rank() == 1,
          "a sparse array cannot have the shape {} and indices of the shape {}", entry.shape, indices);
  return is_csr ? indices : joined(indices, axes_of(entry.shape, 1, entry.shape.rank()));
}

std::optional<Entry> read_entry(Cursor& cursor) {
  const auto version = cursor.number<std::uint32_t>();
  const std::uint32_t kind =
      version == kVersion2 || version == kVersion3 ? cursor.number<std::uint32_t>() : 0;
  // An entry for an undefined array may have the storage type -1.
  require(kind <= 2 || kind == ~0U, "it has the unknown storage type {}", kind);
  Entry entry{.kind = static_cast<StorageKind>(kind == ~0U ? 0 : kind)};
  if (entry.kind != StorageKind::dense) cursor.shape();  // see `values_shape`
  const std::optional<Shape> shape = read_shape(cursor, version);
  if (!shape) return std::nullopt;
  entry.shape = *shape;
  cursor.skip(2 * sizeof(std::int32_t));  // the device that the array was saved from
  entry.values.type = cursor.type();
  entry.indices.resize(static_cast<std::size_t>(entry.kind));
  for (Values& index : entry.indices) index = {.type = cursor.type(), .shape = cursor.shape()};
  entry.values.shape = values_shape(entry);
  entry.values.offset = cursor.skip(stored_bytes(entry.values.shape, entry.values.type));
  for (Values& index : entry.indices) index.offset = cursor.skip(stored_bytes(index.shape, index.type));
  return entry;
}

/// Returns the position in the dense array of each stored run, counted in runs. A run is a row or one value.
std::vector<std::int64_t> dense_places(const InputFile& file, const Entry& entry) {
  const auto read = [&](const Values& index) {
    return loader_at(file, index.offset, index.type, index.shape)(cpu()).to_vector<std::int64_t>();
  };
  const bool is_csr = entry.kind == StorageKind::csr;
  std::vector<std::int64_t> places = read(entry.indices.back());
  const std::int64_t width = entry.shape[is_csr ? 1 : 0];
  for (const std::int64_t place : places) {
    require(place >= 0 && place < width, "the index {} is outside the shape {}", place, entry.shape);
  }
  if (!is_csr || places.empty()) return places;
  const std::vector<std::int64_t> starts = read(entry.indices.front());
  require(std::ssize(starts) == entry.shape[0] + 1 && starts.front() == 0 &&
              starts.back() == std::ssize(places) && std::ranges::is_sorted(starts),
          "the row starts at byte {} are damaged", entry.indices.front().offset);
  for (std::size_t row = 0; row + 1 < starts.size(); ++row) {
    for (auto i = starts[row]; i < starts[row + 1]; ++i) places[i] += static_cast<std::int64_t>(row) * width;
  }
  return places;
}

Array load_sparse(const InputFile& file, const Entry& entry, Device device) {
  const std::vector<std::int64_t> places = dense_places(file, entry);
  const StoredType type = entry.values.type;
  const Shape& stored = entry.values.shape;
  const std::uint64_t run = stored_bytes(axes_of(stored, 1, stored.rank()), type);
  std::vector<std::byte> values(stored_bytes(stored, type));
  file.read(entry.values.offset, values);
  const auto fill = [&](std::span<std::byte> dense) {
    std::ranges::fill(dense, std::byte{0});
    for (std::size_t i = 0; i < places.size(); ++i) {
      std::copy_n(values.data() + (i * run), run,
                  dense.data() + (static_cast<std::uint64_t>(places[i]) * run));
    }
  };
  return array_filled_by(fill, type, entry.shape, device);
}

/// Returns the entries that hold arrays, keyed by their positions.
std::map<std::uint64_t, Entry> read_entries(Cursor& cursor, std::uint64_t count) {
  std::map<std::uint64_t, Entry> entries;
  std::uint64_t dense_bytes = 0;
  for (std::uint64_t i = 0; i < count; ++i) {
    with_error_context(fmt::format("array {} at byte {}", i, cursor.position()), [&] {
      const std::optional<Entry> entry = read_entry(cursor);
      if (!entry) return;
      if (entry->kind != StorageKind::dense) dense_bytes += stored_bytes(entry->shape, entry->values.type);
      require(dense_bytes <= kMostDenseGiB << 30U,
              "with the shape {}, the sparse arrays take more than the limit of {} GiB as dense ones",
              entry->shape, kMostDenseGiB);
      entries.emplace(i, *entry);
    });
  }
  return entries;
}

template <typename... Numbers>
void write_numbers(StagedFile& file, Numbers... numbers) {
  (file.write(std::as_bytes(std::span(&numbers, 1))), ...);
}

}  // namespace

ArrayCatalog read_params(const InputFile& file) {
  Cursor cursor(file);
  cursor.skip(2 * sizeof kListMagic);
  const auto count = cursor.number<std::uint64_t>();
  require(count <= cursor.left() / 4, "byte 16 gives {} arrays, but the file is cut off at byte {}", count,
          file.size());
  const std::map<std::uint64_t, Entry> entries = read_entries(cursor, count);

  std::vector<std::string> names;
  with_error_context(fmt::format("the names at byte {}", cursor.position()), [&] {
    const auto name_count = cursor.number<std::uint64_t>();
    require(name_count == 0 || name_count == count, "there are {} for {} arrays", name_count, count);
    while (names.size() < name_count) names.push_back(cursor.text());
    require(cursor.left() == 0, "{} more bytes follow them", cursor.left());
  });

  ArrayCatalog catalog;
  for (const auto& [position, entry] : entries) {
    std::string name = names.empty() ? positional_name(position) : names[position];
    const StoredType type = entry.values.type;
    if (entry.kind == StorageKind::dense) {
      catalog.add(std::move(name), entry.shape, type,
                  loader_at(file, entry.values.offset, type, entry.shape));
      continue;
    }
    catalog.add(std::move(name), entry.shape, type,
                [&file, sparse = entry](Device device) { return load_sparse(file, sparse, device); });
    catalog.description.arrays.back().stored_type +=
        entry.kind == StorageKind::csr ? " (CSR)" : " (row-sparse)";
  }
  return catalog;
}

void write_params(StagedFile& file, const io::ArrayFile& contents) {
  const std::uint64_t count = contents.arrays.size();
  write_numbers(file, kListMagic, std::uint64_t{0}, count);
  for (const auto& [name, value] : contents.arrays) {
    const Shape shape = value.rank() == 0 ? Shape{1} : value.shape();  // version 2 has no scalars
    write_numbers(file, kVersion2, static_cast<std::int32_t>(StorageKind::dense), std::int32_t{shape.rank()});
    for (const std::int64_t size : shape) write_numbers(file, size);
    constexpr std::array<std::int32_t, 2> kFirstCpu = {1, 0};
    const auto code = std::ranges::find(kMxnetTypes, stored_type_of(value.dtype())) - kMxnetTypes.begin();
    write_numbers(file, kFirstCpu, static_cast<std::int32_t>(code));
    file.write(ArrayBytes(value).bytes());
  }
  if (count == 0 || contents.arrays.front().name.empty()) return write_numbers(file, std::uint64_t{0});
  write_numbers(file, count);
  for (const auto& [name, value] : contents.arrays) {
    write_numbers(file, std::uint64_t{name.size()});
    file.write(std::as_bytes(std::span(name)));
  }
}

}  // namespace sluice::detail
