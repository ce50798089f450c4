#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

#include "io/file.h"

namespace sluice::detail {

/// Reads a JSON object of settings, in which null means absent. Its errors name the file and the key.
class Settings {
 public:
  using Json = nlohmann::ordered_json;

  explicit Settings(const std::filesystem::path& file);

  [[nodiscard]] const Json& json() const { return json_; }
  [[nodiscard]] bool has(const char* key) const { return json_.contains(key) && !json_[key].is_null(); }

  /// Throws if the key is absent and there is no default.
  template <typename T>
  [[nodiscard]] T get(const char* key, const std::optional<T>& otherwise = std::nullopt) const {
    if (!has(key) && otherwise) return *otherwise;
    if (!has(key)) throw_file_error(file_, fmt::format("it has no {:?}", key));
    try {
      return json_[key].get<T>();
    } catch (const Json::exception&) {
      refuse(key);
    }
  }

  /// Returns a positive integer of a plausible size.
  [[nodiscard]] std::int64_t size(const char* key,
                                  std::optional<std::int64_t> otherwise = std::nullopt) const;
  /// Returns the object under a key, which is empty if the key is absent.
  [[nodiscard]] Settings section(const char* key) const;

  /// Throws unless each key is absent or has its value here, which is the only one that is supported.
  void expect(std::initializer_list<std::pair<const char*, Json>> defaults) const;
  [[noreturn]] void refuse(const char* key, std::string_view advice = {}) const;

 private:
  std::filesystem::path file_;
  Json json_;
};

/// Replaces a file as a whole.
void write_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace sluice::detail
