// Wraps miniz, for the formats that are zip archives.
#pragma once

#define MINIZ_NO_ZLIB_COMPATIBLE_NAMES
#include <miniz.h>

#include <exception>

#include "io/arrays/npy.h"
#include "ops/core/checks.h"

namespace sluice::detail {

/// The decompressed members may exceed the size of the archive by at most this much.
inline constexpr std::uint64_t kMostGrowthGiB = 32;

/// Wraps a zip archive that is open for reading or for writing.
class Zip {
 public:
  explicit Zip(const InputFile& file) : input_(&file) {
    archive_.m_pIO_opaque = this;
    archive_.m_pRead = [](void* self, mz_uint64 offset, void* to, std::size_t count) {
      auto& zip = *static_cast<Zip*>(self);
      if (offset > zip.input_->size() || count > zip.input_->size() - offset) return std::size_t{0};
      return zip.guarded(count, [&] { zip.input_->read(offset, {static_cast<std::byte*>(to), count}); });
    };
    const bool opened = mz_zip_reader_init(&archive_, file.size(), 0) != 0;
    check(opened, fmt::format("cut off or damaged, as the zip directory that ends at byte {} cannot be read",
                              file.size()));
  }

  explicit Zip(StagedFile& file) : output_(&file) {
    archive_.m_pIO_opaque = this;
    archive_.m_pWrite = [](void* self, mz_uint64 offset, const void* from, std::size_t count) {
      auto& zip = *static_cast<Zip*>(self);
      if (offset != zip.output_->size()) return std::size_t{0};
      return zip.guarded(count, [&] { zip.output_->write({static_cast<const std::byte*>(from), count}); });
    };
    check(mz_zip_writer_init(&archive_, 0) != 0, file.path().string());
  }

  ~Zip() { mz_zip_end(&archive_); }
  Zip(const Zip&) = delete;
  Zip& operator=(const Zip&) = delete;

  mz_zip_archive* get() { return &archive_; }

  void check(bool succeeded, std::string_view context) {
    if (failure_) std::rethrow_exception(failure_);
    if (succeeded) return;
    const mz_zip_error error = mz_zip_get_last_error(&archive_);
    throw Error(
        fmt::format("{}: {}", context,
                    mz_zip_get_error_string(error == MZ_ZIP_NO_ERROR ? MZ_ZIP_DECOMPRESSION_FAILED : error)));
  }

 private:
  /// An exception must not propagate through miniz, so it is stored for `check` to rethrow.
  template <typename Transfer>
  std::size_t guarded(std::size_t count, const Transfer& transfer) {
    try {
      transfer();
      return count;
    } catch (...) {
      failure_ = std::current_exception();
      return 0;
    }
  }

  mz_zip_archive archive_{};
  const InputFile* input_ = nullptr;
  StagedFile* output_ = nullptr;
  std::exception_ptr failure_;
};

/// Reads one member of the archive sequentially.
class ZipMember {
 public:
  ZipMember(Zip& zip, mz_uint index)
      : zip_(&zip), state_(mz_zip_reader_extract_iter_new(zip.get(), index, 0)) {
    zip.check(state_ != nullptr, "cannot be unpacked");
  }

  ReadNext reader() {
    return [this](std::span<std::byte> bytes) {
      if (bytes.empty()) return;
      const std::size_t count = mz_zip_reader_extract_iter_read(state_.get(), bytes.data(), bytes.size());
      zip_->check(count == bytes.size(), "damaged");
    };
  }

  /// Verifies the member's CRC-32. Call it after the whole member has been read.
  void verify() {
    std::byte extra{};  // asking for more lets the inflater reach the end of its stream
    mz_zip_reader_extract_iter_read(state_.get(), &extra, 1);
    const bool matches = state_->file_crc32 == state_->file_stat.m_crc32;
    require(matches, "damaged: its checksum is wrong");
  }

 private:
  struct Free {
    void operator()(mz_zip_reader_extract_iter_state* state) const { mz_zip_reader_extract_iter_free(state); }
  };

  Zip* zip_;
  std::unique_ptr<mz_zip_reader_extract_iter_state, Free> state_;
};

inline mz_zip_archive_file_stat member_stat(Zip& zip, mz_uint index) {
  mz_zip_archive_file_stat stat{};
  zip.check(mz_zip_reader_file_stat(zip.get(), index, &stat) != 0, fmt::format("member {}", index));
  return stat;
}

inline std::string member_name(Zip& zip, mz_uint index) {
  std::string name(mz_zip_reader_get_filename(zip.get(), index, nullptr, 0), '\0');
  mz_zip_reader_get_filename(zip.get(), index, name.data(), static_cast<mz_uint>(name.size()));
  name.pop_back();
  return name;
}

/// Refuses sizes that the archive cannot hold, and members that share their bytes.
class ZipSizeCheck {
 public:
  explicit ZipSizeCheck(std::uint64_t file_size)
      : packed_left_(file_size), left_(file_size + (kMostGrowthGiB << 30U)) {}

  void add(const mz_zip_archive_file_stat& member) {
    require(member.m_comp_size <= packed_left_, "it claims {} bytes, more than is left of the file",
            member.m_comp_size);
    require(member.m_uncomp_size <= member.m_comp_size * (member.m_method == 0 ? 1 : kBestDeflateRatio),
            "its {} bytes cannot unpack to the {} that it claims", member.m_comp_size, member.m_uncomp_size);
    require(member.m_uncomp_size <= left_,
            "the archive grows by more than the limit of {} GiB when it is unpacked", kMostGrowthGiB);
    packed_left_ -= member.m_comp_size;
    left_ -= member.m_uncomp_size;
  }

 private:
  std::uint64_t packed_left_;
  std::uint64_t left_;
};

}  // namespace sluice::detail
