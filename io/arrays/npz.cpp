// A .npz file is a zip archive of .npy files.
#include <algorithm>

#include "io/arrays/npy.h"
#include "io/arrays/zip.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

constexpr std::string_view kExtension = ".npy";
/// Returns whether a member is an array of strings, objects or dates, or another file that was zipped beside
/// the arrays.
bool holds_text(const ReadNext& read, std::uint64_t size, bool is_named_as_array) {
  std::string start(std::min<std::uint64_t>(size, 32), '\0');
  read(std::as_writable_bytes(std::span(start)));
  if (!start.starts_with("\x93NUMPY")) return !is_named_as_array;
  return std::ranges::any_of(std::array{"'<U", "'>U", "'|S", "'|O", "'<M8"},
                             [&](const char* type) { return start.find(type) != std::string::npos; });
}

std::size_t read_parts(void* source, mz_uint64 offset, void* to, std::size_t most) {
  const auto& parts = *static_cast<const NpyParts*>(source);
  const std::span<const std::byte> rest = offset < parts.header.size()
                                              ? std::as_bytes(std::span(parts.header)).subspan(offset)
                                              : parts.values.bytes().subspan(offset - parts.header.size());
  const std::size_t count = std::min(most, rest.size());
  std::copy_n(rest.begin(), count, static_cast<std::byte*>(to));
  return count;
}

}  // namespace

ArrayCatalog read_npz(const InputFile& file) {
  const auto zip = std::make_shared<Zip>(file);
  ZipSizeCheck sizes(file.size());
  ArrayCatalog catalog;
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(zip->get()); ++index) {
    const mz_zip_archive_file_stat stat = member_stat(*zip, index);
    std::string name = member_name(*zip, index);
    if ((name.ends_with('/') && stat.m_uncomp_size == 0) || name.starts_with("__MACOSX/")) continue;
    require(!name.ends_with("/data.pkl"),
            "this is a TorchScript archive, which holds code; save the module's state_dict()");
    const std::optional<NpyHeader> found =
        with_error_context(fmt::format("member {:?} at byte {}", name, stat.m_local_header_ofs), [&] {
          sizes.add(stat);
          return holds_text(ZipMember(*zip, index).reader(), stat.m_uncomp_size, name.ends_with(kExtension))
                     ? std::nullopt
                     : std::optional(read_npy_header(ZipMember(*zip, index).reader(), stat.m_uncomp_size));
        });
    if (name.ends_with(kExtension)) name.resize(name.size() - kExtension.size());
    if (!found) {
      catalog.description.metadata[name] = "left out, as it is no array of numbers";
      continue;
    }
    const NpyHeader header = *found;
    catalog.add(std::move(name), header.shape, header.type, [zip, index, header](Device device) {
      ZipMember member(*zip, index);
      std::vector<std::byte> skipped(header.size);
      member.reader()(skipped);
      Array array = read_npy_values(member.reader(), header, device);
      member.verify();
      return array;
    });
  }
  require(!catalog.loaders.empty() || catalog.description.metadata.empty(),
          "the archive holds no array of numbers");
  return catalog;
}

void write_npz(StagedFile& file, const io::ArrayFile& contents) {
  Zip zip(file);
  for (const auto& [name, value] : contents.arrays) {
    NpyParts parts(value);
    const std::string member = name + std::string(kExtension);
    const mz_bool added = mz_zip_writer_add_read_buf_callback(
        zip.get(), member.c_str(), read_parts, &parts, parts.header.size() + parts.values.bytes().size(),
        nullptr, nullptr, 0, MZ_NO_COMPRESSION, nullptr, 0, nullptr, 0);
    zip.check(added != 0, fmt::format("{}: array {:?}", file.path().string(), name));
  }
  zip.check(mz_zip_writer_finalize_archive(zip.get()) != 0, file.path().string());
}

}  // namespace sluice::detail
