#pragma once

#include <sluice/io/image.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <string>

namespace sluice::io::testing {

namespace fs = std::filesystem;
using Bytes = std::vector<std::uint8_t>;

/// Matches a message that holds all of `parts`.
template <typename... Parts>
class Says : public Catch::Matchers::MatcherBase<std::string> {
 public:
  explicit Says(const Parts&... parts) : parts_{std::string(parts)...} {}

  bool match(const std::string& message) const override {
    for (const std::string& part : parts_) {
      if (message.find(part) == std::string::npos) return false;
    }
    return true;
  }

  std::string describe() const override { return "says " + Catch::Detail::stringify(parts_); }

 private:
  std::vector<std::string> parts_;
};

inline Bytes bytes(std::string_view text) { return {text.begin(), text.end()}; }

inline Bytes operator+(Bytes first, const Bytes& second) {
  for (const std::uint8_t byte : second) first.push_back(byte);
  return first;
}

inline Bytes head(Bytes all, std::size_t count) {
  all.resize(count);
  return all;
}

inline Bytes big_endian(std::uint32_t value) {
  Bytes result;
  for (const unsigned shift : {24U, 16U, 8U, 0U}) result.push_back(static_cast<std::uint8_t>(value >> shift));
  return result;
}

inline Bytes read_file(const fs::path& path) {
  Bytes contents(fs::file_size(path));
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(contents.data()), std::ssize(contents));
  return contents;
}

/// A new folder that is removed with all that is in it.
class Scratch {
 public:
  Scratch() : path_(fs::temp_directory_path() / ("sluice-io-" + std::to_string(std::random_device()()))) {
    fs::create_directory(path_);
  }
  ~Scratch() { fs::remove_all(path_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  fs::path operator/(const fs::path& name) const { return path_ / name; }

  fs::path write(const fs::path& name, const Bytes& contents) const {  // NOLINT(modernize-use-nodiscard)
    fs::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary)
        .write(reinterpret_cast<const char*>(contents.data()), std::ssize(contents));
    return path_ / name;
  }

  [[nodiscard]] std::set<std::string> names() const {
    std::set<std::string> found;
    for (const fs::path& child : fs::directory_iterator(path_)) found.insert(child.filename().string());
    return found;
  }

 private:
  fs::path path_;
};

/// The path in an environment variable. Skips the test if there is no such path.
inline fs::path path_from(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr || !fs::exists(value)) SKIP(variable << " does not name a path");
  return fs::absolute(value);
}

inline std::mt19937 seeded(std::size_t seed) { return std::mt19937(seed); }

inline Image noise(int height, int width, int channels, std::size_t seed) {
  std::mt19937 random = seeded(seed);
  Image image{.height = height, .width = width, .channels = channels};
  for (int i = 0; i < height * width * channels; ++i)
    image.pixels.push_back(static_cast<std::uint8_t>(random()));
  return image;
}

}  // namespace sluice::io::testing
