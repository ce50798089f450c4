// Defines the checkpoint format, which is built on safetensors. docs/checkpoints.md describes it.
#pragma once

#include <sluice/io/arrays.h>
#include <sluice/parallel/communicator.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace sluice::detail {

inline constexpr int kCheckpointVersion = 1;

// These are keys in the file's metadata.
inline constexpr const char* kVersionKey = "sluice_checkpoint";
inline constexpr const char* kRanksKey = "sluice_ranks";

/// Starts the name of every array that is not a weight.
inline constexpr std::string_view kStatePrefix = "state:";
/// With this prefix, an array's name refers to its values on all ranks, with one row per rank.
inline constexpr std::string_view kRanksPrefix = "state:ranks/";

/// Waits for the arrays, which are on the host, and writes them with the format's metadata.
void write_checkpoint(const std::filesystem::path& path, io::ArrayFile file, int ranks);

struct CheckpointContents {
  /// This is the path that rank 0 was given.
  std::string path;
  io::ArrayFile file;
  /// This many ranks saved the checkpoint. The count is 0 for a plain file of arrays.
  int ranks = 0;
};

/// Rank 0 reads and checks the file, and all ranks return it, on the host, or throw the same error.
CheckpointContents read_checkpoint(const std::filesystem::path& path, const parallel::Communicator& world,
                                   Where where);

}  // namespace sluice::detail
