#include <sluice/io/arrays.h>

#include <algorithm>
#include <unordered_set>

#include <set>
#include "io/arrays/formats.h"
#include "io/arrays/raw.h"
#include "io/hub/settings.h"
#include "ops/core/checks.h"

namespace sluice::detail {

void ArrayCatalog::add(std::string name, const Shape& shape, StoredType type,
                       std::function<Array(Device)> load) {
  description.arrays.push_back({.name = std::move(name),
                                .shape = shape,
                                .dtype = loaded_type_of(type),
                                .stored_type = std::string(name_of(type))});
  loaders.push_back(std::move(load));
}

std::function<Array(Device)> loader_at(const InputFile& file, std::uint64_t offset, StoredType type,
                                       const Shape& shape) {
  return [&file, offset, type, shape](Device device) {
    return array_filled_by([&](std::span<std::byte> bytes) { file.read(offset, bytes); }, type, shape,
                           device);
  };
}

std::string positional_name(std::size_t position) { return fmt::format("arr_{}", position); }

}  // namespace sluice::detail

namespace sluice::io {
namespace {

namespace fs = std::filesystem;
using detail::ArrayCatalog;
using detail::InputFile;
using detail::require;
using namespace std::string_view_literals;

/// This many leading bytes are enough to tell the formats apart.
constexpr std::uint64_t kStartBytes = 320;

/// torch.save writes the pickle as its archive's first member, or starts with a pickled magic number.
bool is_pytorch(std::string_view start) {
  constexpr std::size_t kName = 30;
  if (start.starts_with("PK\3\4") && start.size() > kName)
    return start.substr(kName, static_cast<unsigned char>(start[kName - 4])).ends_with("/data.pkl");
  return start.starts_with('\x80') &&
         start.substr(0, kName).find("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20") != std::string_view::npos;
}

bool is_index_of_shards(const InputFile& file) {
  return file.path().filename().string().ends_with(".index.json");
}

std::optional<ArrayFormat> format_from(std::string_view start) {
  // This comes first, as the length of a safetensors header can look like any of the magic numbers.
  if (start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv) return ArrayFormat::safetensors;
  if (start.starts_with("\x93NUMPY")) return ArrayFormat::npy;
  if (is_pytorch(start)) return ArrayFormat::pytorch;
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return ArrayFormat::npz;
  if (start.starts_with("\x12\1\0\0\0\0\0\0"sv)) return ArrayFormat::mxnet_params;
  return std::nullopt;
}

template <typename Named>
void require_different_names(const std::vector<Named>& arrays) {
  std::unordered_set<std::string_view> names;
  for (const Named& array : arrays) {
    require(names.insert(array.name).second, "two arrays have the name {:?}", array.name);
  }
}

ArrayCatalog catalog_of_one(const InputFile& file) {
  const std::string start = file.first_bytes(kStartBytes);
  return detail::with_error_context(file.path().string(), [&] {
    require(!start.starts_with("version https://git-lfs"),
            "this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`");
    const std::optional<ArrayFormat> format = format_from(start);
    require(format.has_value(),
            "not a safetensors, .npy, .npz, MXNet .params or PyTorch file: at byte 0 it has {:?}",
            start.substr(0, 12));
    constexpr std::array kReaders = {detail::read_safetensors, detail::read_npy, detail::read_npz,
                                     detail::read_params, detail::read_pytorch};
    ArrayCatalog catalog = kReaders.at(static_cast<std::size_t>(*format))(file);
    catalog.description.format = *format;
    require_different_names(catalog.description.arrays);
    return catalog;
  });
}

/// Hugging Face's index maps the name of each array to a file beside it.
ArrayCatalog catalog_of_shards(const fs::path& index) {
  const auto places = detail::Settings(index).get<std::map<std::string, std::string>>("weight_map");
  std::set<std::string> shards;
  for (const auto& [name, shard] : places) {
    if (fs::path(shard).has_parent_path())
      detail::throw_file_error(index, fmt::format("the shard {:?} is not in this folder", shard));
    shards.insert(shard);
  }
  ArrayCatalog whole;
  std::set<std::string> names;
  for (const std::string& shard : shards) {
    const auto file = std::make_shared<const InputFile>(index.parent_path() / shard);
    ArrayCatalog part = catalog_of_one(*file);
    whole.description.format = part.description.format;
    part.description.metadata.erase(detail::kChecksumKey);
    whole.description.metadata.merge(part.description.metadata);
    for (std::size_t i = 0; i < part.loaders.size(); ++i) {
      const std::string& name = whole.description.arrays.emplace_back(part.description.arrays[i]).name;
      if (!names.insert(name).second)
        detail::throw_file_error(file->path(), fmt::format("another shard has {:?} too", name));
      whole.loaders.emplace_back([file, load = part.loaders[i]](Device device) { return load(device); });
    }
  }
  for (const auto& [name, shard] : places) {
    if (!names.contains(name))
      detail::throw_file_error(index, fmt::format("the shard {:?} lacks {:?}", shard, name));
  }
  return whole;
}

ArrayCatalog catalog_of(const InputFile& file) {
  return is_index_of_shards(file) ? catalog_of_shards(file.path()) : catalog_of_one(file);
}

Array load_entry(const InputFile& file, const ArrayCatalog& catalog, std::size_t index, Device device) {
  return detail::with_error_context(
      fmt::format("{}: array {:?}", file.path().string(), catalog.description.arrays[index].name),
      [&] { return catalog.loaders[index](device); });
}

ArrayFormat format_to_write(const fs::path& path) {
  const std::string extension = detail::lower_case_extension(path);
  if (extension == ".safetensors") return ArrayFormat::safetensors;
  if (extension == ".npy") return ArrayFormat::npy;
  if (extension == ".npz") return ArrayFormat::npz;
  require(extension == ".params", "the name must end in .safetensors, .npy, .npz or .params");
  return ArrayFormat::mxnet_params;
}

/// Gives names to the arrays that lack them, unless the format can store them as a plain list.
ArrayFile checked_for(ArrayFormat format, ArrayFile file) {
  require(format != ArrayFormat::npy || file.arrays.size() == 1,
          "a .npy file holds one array, but there are {}; write a .npz file", file.arrays.size());
  const bool is_list = format == ArrayFormat::mxnet_params &&
                       std::ranges::all_of(file.arrays, &std::string::empty, &NamedArray::name);
  for (std::size_t i = 0; i < file.arrays.size(); ++i) {
    NamedArray& array = file.arrays[i];
    if (array.name.empty() && !is_list) array.name = detail::positional_name(i);
    detail::with_error_context(fmt::format("array {:?}", array.name), [&] { array.value.wait(); });
  }
  if (!is_list) require_different_names(file.arrays);
  if (format == ArrayFormat::safetensors && file.metadata.contains(detail::kChecksumKey))
    file.metadata[detail::kChecksumKey] = detail::checksum_of(file);
  return file;
}

}  // namespace

bool ArrayFile::contains(std::string_view name) const {
  return std::ranges::find(arrays, name, &NamedArray::name) != arrays.end();
}

const Array& ArrayFile::at(std::string_view name) const {
  const auto found = std::ranges::find(arrays, name, &NamedArray::name);
  if (found != arrays.end()) return found->value;
  constexpr std::size_t kMostListed = 8;
  std::string names;
  for (std::size_t i = 0; i < std::min(arrays.size(), kMostListed); ++i) {
    names += fmt::format("{} {:?}", i == 0 ? ":" : ",", arrays[i].name);
  }
  throw Error(fmt::format("no array is named {:?} among the {}{}{}", name, arrays.size(), names,
                          arrays.size() > kMostListed ? ", ..." : ""));
}

std::string to_string(ArrayFormat format) {
  constexpr std::array kNames = {"safetensors", "NumPy .npy", "NumPy .npz", "MXNet .params", "PyTorch"};
  return kNames.at(static_cast<std::size_t>(format));
}

std::optional<ArrayFormat> array_format_of(const fs::path& path) {
  const InputFile file(path);
  return is_index_of_shards(file) ? catalog_of(file).description.format
                                  : format_from(file.first_bytes(kStartBytes));
}

ArrayFileDescription describe_arrays(const fs::path& path) { return catalog_of(InputFile(path)).description; }

ArrayFile load_arrays(const fs::path& path, Device device) {
  const InputFile file(path);
  const ArrayCatalog catalog = catalog_of(file);
  ArrayFile contents{.metadata = catalog.description.metadata};
  for (std::size_t i = 0; i < catalog.loaders.size(); ++i) {
    contents.arrays.push_back({catalog.description.arrays[i].name, load_entry(file, catalog, i, device)});
  }
  const auto stored = contents.metadata.find(detail::kChecksumKey);
  if (stored != contents.metadata.end() && stored->second != detail::checksum_of(contents)) {
    detail::throw_file_error(
        path, fmt::format("it is damaged: its arrays do not match its checksum, {}", stored->first));
  }
  return contents;
}

Array load_array(const fs::path& path, Device device) {
  const InputFile file(path);
  const ArrayCatalog catalog = catalog_of(file);
  if (catalog.loaders.size() != 1) {
    detail::throw_file_error(path,
                             fmt::format("one array is needed, but it holds {}", catalog.loaders.size()));
  }
  return load_entry(file, catalog, 0, device);
}

void save_arrays(const fs::path& path, const ArrayFile& file) {
  const ArrayFormat format = detail::with_error_context(path.string(), [&] { return format_to_write(path); });
  const ArrayFile contents =
      detail::with_error_context(path.string(), [&] { return checked_for(format, file); });
  detail::StagedFile staged(path);
  switch (format) {
    case ArrayFormat::safetensors:
      detail::write_safetensors(staged, contents);
      break;
    case ArrayFormat::npy:
      detail::write_npy(staged, contents.arrays.front().value);
      break;
    case ArrayFormat::npz:
      detail::write_npz(staged, contents);
      break;
    default:
      detail::write_params(staged, contents);
      break;
  }
  staged.close();
  staged.publish();
}

void save_array(const fs::path& path, const Array& array) { save_arrays(path, {.arrays = {{"", array}}}); }

}  // namespace sluice::io
