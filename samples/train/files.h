#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <string>

namespace sluice::training {

/// Reads a text file, dropping any byte-order mark and ending lines with "\n". Errors start with its name.
std::string read_text(const std::string& path);

/// Returns the path of an entry in samples/data, found relative to the executable.
std::filesystem::path bundled(const std::string& name);

/// Wraps an output file that a flag names. It is tested at startup, but truncated only when there is output.
class OutputFile {
 public:
  /// An empty path stands for no file.
  OutputFile(const char* flag, std::string path);

  [[nodiscard]] bool wanted() const { return !path_.empty(); }
  [[nodiscard]] const std::string& path() const { return path_; }
  /// Throws on failure, and then leaves no partial file if the whole file was being replaced.
  void write(const std::function<void(std::ostream&)>& print,
             std::ios::openmode mode = std::ios::trunc) const;
  /// Truncates the file, removing an earlier run's contents.
  void clear() const;

 private:
  const char* flag_;
  std::string path_;
};

}  // namespace sluice::training
