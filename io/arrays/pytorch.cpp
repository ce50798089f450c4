// A file from torch.save is a pickle whose tensors are views of storages. Those are members of a zip archive,
// or in the form from before PyTorch 1.6 they follow the pickle.
#include <algorithm>
#include <cstring>
#include <map>

#include "io/arrays/pickle.h"
#include "io/arrays/zip.h"

namespace sluice::detail {
namespace {

using std::int64_t;
using std::uint64_t;
using Kind = Pickled::Kind;

struct TorchType {
  std::string_view storage;
  std::string_view dtype;
  StoredType type;
};

constexpr auto kTorchTypes = std::to_array<TorchType>({
    {"FloatStorage", "float32", StoredType::float32},
    {"DoubleStorage", "float64", StoredType::float64},
    {"HalfStorage", "float16", StoredType::float16},
    {"BFloat16Storage", "bfloat16", StoredType::bfloat16},
    {"IntStorage", "int32", StoredType::int32},
    {"LongStorage", "int64", StoredType::int64},
    {"ByteStorage", "uint8", StoredType::uint8},
    {"BoolStorage", "bool", StoredType::boolean},
    {"CharStorage", "int8", StoredType::int8},
    {"ShortStorage", "int16", StoredType::int16},
    {"UntypedStorage", "uint8", StoredType::uint8},
    {"uint16", "uint16", StoredType::uint16},
    {"uint32", "uint32", StoredType::uint32},
    {"uint64", "uint64", StoredType::uint64},
    {"float8_e4m3fn", "float8_e4m3fn", StoredType::float8_e4m3},
    {"float8_e5m2", "float8_e5m2", StoredType::float8_e5m2},
    {"float8_e4m3fnuz", "float8_e4m3fnuz", StoredType::float8_e4m3fnuz},
    {"float8_e5m2fnuz", "float8_e5m2fnuz", StoredType::float8_e5m2fnuz},
    {"float8_e8m0fnu", "float8_e8m0fnu", StoredType::float8_e8m0},
});

StoredType type_of(const Pickled& global) {
  const std::string_view name = std::string_view(global.text).substr(global.text.rfind('.') + 1);
  const auto* found = std::ranges::find_if(
      kTorchTypes, [&](const TorchType& each) { return each.storage == name || each.dtype == name; });
  require(found != kTorchTypes.end(), "its type is {:?}, which Sluice cannot read",
          global.text.substr(0, 80));
  return found->type;
}

struct TorchTensor {
  std::string name;
  std::string storage;
  StoredType type;
  /// The older form counts a storage's size in elements of this many bytes.
  std::size_t storage_unit;
  Shape shape{};
  Shape strides{};
  int64_t offset = 0;

  /// Returns how many bytes of the storage it needs.
  [[nodiscard]] double reach() const {
    double last = static_cast<double>(offset);
    for (int axis = 0; axis < shape.rank(); ++axis)
      last += static_cast<double>(shape[axis] - 1) * static_cast<double>(strides[axis]);
    return shape.size() == 0 ? 0 : (last + 1) * static_cast<double>(stored_size_of(type));
  }

  /// Copies the part whose first element is at `first`, and returns the end of the copy.
  std::byte* gather(const std::byte* first, int axis, std::byte* to) const {
    const auto unit = static_cast<int64_t>(stored_size_of(type));
    if (axis == shape.rank()) return std::copy_n(first, unit, to);
    if (shape[axis] == 1) return gather(first, axis + 1, to);
    if (axis + 1 == shape.rank() && strides[axis] == 1) return std::copy_n(first, shape[axis] * unit, to);
    for (int64_t i = 0; i < shape[axis]; ++i) to = gather(first + (i * strides[axis] * unit), axis + 1, to);
    return to;
  }
};

/// Names each tensor by its path through the containers, with dots between. Numbers and strings are metadata.
class Contents {
 public:
  explicit Contents(const Pickled& root) {
    visit(root, "", 0);
    find_weights(root);
  }

  std::vector<TorchTensor> tensors;
  std::map<std::string, std::string> metadata;

 private:
  /// A training script nests the weights under a key, beside its optimiser's state. `DataParallel` and
  /// `torch.compile` wrap the model.
  void find_weights(const Pickled& root) {
    std::string prefix;
    for (const char* key : {"net", "model", "model_state_dict", "state_dict"}) {
      for (std::size_t i = 0; root.kind == Kind::dict && i < root.items.size(); i += 2) {
        if (root.at(i).text == key && root.at(i + 1).kind == Kind::dict) prefix = fmt::format("{}.", key);
      }
    }
    for (const char* wrapper : {"_orig_mod.", "module.", "_orig_mod."}) {
      const auto is_wrapped = [&, longer = prefix + wrapper](const TorchTensor& each) {
        return each.name.starts_with(longer) || !each.name.starts_with(prefix);
      };
      if (std::ranges::all_of(tensors, is_wrapped)) prefix += wrapper;
    }
    const auto is_weight = [&](const TorchTensor& each) { return each.name.starts_with(prefix); };
    if (!prefix.empty() && std::ranges::any_of(tensors, is_weight)) metadata[io::kWeightsPrefixKey] = prefix;
  }

  void visit(const Pickled& value, const std::string& name, int depth) {
    // Shared or cyclic containers could make a small pickle hold any number of paths.
    constexpr int kDeepest = 32;
    constexpr std::size_t kCostOfValue = 128;
    require(depth <= kDeepest, "its containers are nested more than {} deep", kDeepest);
    spent_ += kCostOfValue + name.size() + value.text.size();
    require(spent_ <= 2 * Unpickler::kMostBytes, "its names and values take more than the limit of {} MiB",
            Unpickler::kMostBytes >> 19U);
    const auto child = [&](const std::string& key) {
      return name.empty() ? key : fmt::format("{}.{}", name, key);
    };
    if (value.kind == Kind::dict) {
      for (std::size_t i = 0; i + 1 < value.items.size(); i += 2)
        visit(value.at(i + 1), child(value.at(i).text), depth + 1);
    } else if (value.kind == Kind::list) {
      for (std::size_t i = 0; i < value.items.size(); ++i)
        visit(value.at(i), child(std::to_string(i)), depth + 1);
    } else if (value.kind == Kind::call) {
      visit_call(value, name, depth);
    } else if (value.kind != Kind::none) {
      require(value.kind != Kind::persistent,
              "{:?} is a bare storage, and only tensors and plain containers are read", name);
      metadata[name] = value.text;
    }
  }

  void visit_call(const Pickled& call, const std::string& name, int depth) {
    const std::string& callee = call.text;
    const auto is_any = [&](std::initializer_list<std::string_view> names) {
      return std::ranges::count(names, callee) > 0;
    };
    if (is_any({"torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state", "torch.Size",
                "torch.device", "collections.Counter", "builtins.set", "__builtin__.set", "_codecs.encode"}))
      return visit(call.at(0), name, depth + 1);
    require(is_any({"torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2",
                    "torch._utils._rebuild_tensor_v3"}),
            "{} is a {}, and only dense tensors and plain containers are read{}",
            name.empty() ? "it" : fmt::format("{:?}", name), callee,
            depth == 0 ? "; save the model's state_dict()" : "; save the file without it");
    with_error_context(fmt::format("tensor {:?}", name), [&] { add_tensor(call, name); });
  }

  /// The arguments are the storage, the offset, the sizes and the strides, and in version 3 the seventh is
  /// the type. The storage's id has its type, its key and its size, and may say that it is a part of that.
  void add_tensor(const Pickled& call, const std::string& name) {
    const Pickled& id = call.at(0);
    require(id.kind == Kind::persistent && id.at(2).text.size() <= 64, "it has no storage");
    TorchTensor tensor{name.empty() ? positional_name(0) : name, id.at(2).text,
                       type_of(call.text.ends_with('3') ? call.at(6) : id.at(1)),
                       stored_size_of(type_of(id.at(1)))};
    const auto checked = [](const Pickled& value) {
      require(value.as_integer() >= 0 && value.integer < int64_t{1} << 56U,
              "it has the size, stride or offset {}", value.integer);
      return value.integer;
    };
    tensor.offset = checked(call.at(1));
    if (id.items.size() > 5 && id.at(5).kind == Kind::list) tensor.offset += checked(id.at(5).at(1));
    for (std::size_t axis = 0; axis < call.at(2).items.size(); ++axis) {
      tensor.shape.push_back(checked(call.at(2).at(axis)));
      tensor.strides.push_back(checked(call.at(3).at(axis)));
    }
    check_shape(tensor.shape);
    const std::size_t flags = call.text.ends_with('3') ? 7 : 6;
    require(call.items.size() <= flags || call.at(flags).items.empty(),
            "it is a negated or conjugated view; save its clone()");
    tensors.push_back(std::move(tensor));
  }

  std::size_t spent_ = 0;
};

struct TorchStorage {
  uint64_t bytes;
  std::function<void(std::span<std::byte>)> read;
};
using Storages = std::map<std::string, TorchStorage>;

/// Tensors that share a storage usually follow each other, so the latest one is kept.
struct LatestStorage {
  std::optional<std::string> key;
  std::vector<std::byte> bytes;
};

ArrayCatalog catalog_of(Contents contents, const Storages& storages, uint64_t file_size) {
  constexpr double kMostGrowth = 16;
  require(!contents.tensors.empty(), "it holds no tensor");
  double room = (kMostGrowth * static_cast<double>(file_size)) + 0x1p28;
  const auto latest = std::make_shared<LatestStorage>();
  ArrayCatalog catalog;
  catalog.description.metadata = std::move(contents.metadata);
  for (const TorchTensor& tensor : contents.tensors) {
    const auto found = storages.find(tensor.storage);
    require(found != storages.end(), "tensor {:?}: the file lacks its storage", tensor.name);
    const TorchStorage& storage = found->second;
    require(tensor.reach() <= static_cast<double>(storage.bytes),
            "tensor {:?} reaches beyond the {} bytes of its storage", tensor.name, storage.bytes);
    room -= static_cast<double>(stored_bytes(tensor.shape, tensor.type));
    require(room >= 0,
            "its tensors repeat their values beyond the limit, which is {} times the file and 256 MiB",
            kMostGrowth);
    const auto fill = [tensor, storage, latest](std::span<std::byte> to) {
      if (to.empty()) return;
      if (latest->key != tensor.storage) {
        latest->key.reset();
        latest->bytes.resize(storage.bytes);
        storage.read(latest->bytes);
        latest->key = tensor.storage;
      }
      tensor.gather(latest->bytes.data() + (tensor.offset * stored_size_of(tensor.type)), 0, to.data());
    };
    catalog.add(tensor.name, tensor.shape, tensor.type,
                [fill, type = tensor.type, shape = tensor.shape](Device device) {
                  return array_filled_by(fill, type, shape, device);
                });
  }
  return catalog;
}

ArrayCatalog read_zipped(const InputFile& file) {
  const auto zip = std::make_shared<Zip>(file);
  ZipSizeCheck sizes(file.size());
  // The members lie in one folder, of any name.
  Storages members;
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(zip->get()); ++index) {
    const mz_zip_archive_file_stat stat = member_stat(*zip, index);
    const std::string name = member_name(*zip, index);
    with_error_context(fmt::format("member {:?}", name), [&] { sizes.add(stat); });
    // PyTorch can be told to compute no checksums.
    members[name.substr(name.find('/') + 1)] = {
        stat.m_uncomp_size, [zip, index, is_checked = stat.m_crc32 != 0](std::span<std::byte> to) {
          ZipMember member(*zip, index);
          member.reader()(to);
          if (is_checked) member.verify();
        }};
  }
  const auto text_of = [&](const char* name) {
    const auto found = members.find(name);
    if (found == members.end()) return std::string();
    require(found->second.bytes <= Unpickler::kMostBytes, "its {} is longer than the limit of {} MiB", name,
            Unpickler::kMostBytes >> 20U);
    std::string text(found->second.bytes, '\0');
    with_error_context(name, [&] { found->second.read(std::as_writable_bytes(std::span(text))); });
    return text;
  };
  require(!members.contains("constants.pkl"),
          "this is a TorchScript archive, which holds code; save the module's state_dict()");
  require(text_of("byteorder") != "big", "it was saved on a big-endian machine");
  constexpr std::string_view kFolder = "data/";
  Storages storages;
  for (const auto& [name, member] : members) {
    if (name.starts_with(kFolder)) storages[name.substr(kFolder.size())] = member;
  }
  return catalog_of(Contents(Unpickler(text_of("data.pkl")).next()), storages, file.size());
}

/// It has five pickles: a magic number, a version, facts of the machine, the contents and the storages' keys.
ArrayCatalog read_unzipped(const InputFile& file) {
  Unpickler pickles(file.first_bytes(Unpickler::kMostBytes));
  for (int skipped = 0; skipped < 3; ++skipped) pickles.next();
  Contents contents(pickles.next());
  std::map<std::string, std::size_t> units;
  for (const TorchTensor& tensor : contents.tensors) units[tensor.storage] = tensor.storage_unit;
  const Pickled& keys = pickles.next();
  Storages storages;
  uint64_t position = pickles.position();
  for (const Pickled* key : keys.items) {
    require(units.contains(key->text), "it has a storage that belongs to no tensor");
    uint64_t count = 0;
    const bool has_count = file.size() - position >= sizeof count;
    if (has_count)
      file.read(std::exchange(position, position + sizeof count),
                std::as_writable_bytes(std::span(&count, 1)));
    require(has_count && count <= (file.size() - position) / units[key->text],
            "the file is cut off at byte {}", file.size());
    const uint64_t bytes = count * units[key->text];
    storages[key->text] = {bytes, [&file, position](std::span<std::byte> to) { file.read(position, to); }};
    position += bytes;
  }
  return catalog_of(std::move(contents), storages, file.size());
}

}  // namespace

ArrayCatalog read_pytorch(const InputFile& file) {
  return file.first_bytes(2) == "PK" ? read_zipped(file) : read_unzipped(file);
}

}  // namespace sluice::detail
