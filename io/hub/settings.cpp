#include "io/hub/settings.h"

namespace sluice::detail {

Settings::Settings(const std::filesystem::path& file) : file_(file) {
  constexpr int kDeepest = 64;
  const auto is_shallow = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kDeepest) throw_file_error(file, fmt::format("it is nested more than {} deep", kDeepest));
    return true;
  };
  try {
    json_ = Json::parse(read_text(file), is_shallow);
  } catch (const Json::exception& error) {
    throw_file_error(file, fmt::format("it is not valid JSON: {}", error.what()));
  }
  if (!json_.is_object()) throw_file_error(file, "it must hold a JSON object");
}

std::int64_t Settings::size(const char* key, std::optional<std::int64_t> otherwise) const {
  if (has(key) && (!json_[key].is_number_integer() || json_[key] < 1 || json_[key] > INT32_MAX))
    refuse(key, "it must be a positive integer below 2^31");
  return get(key, otherwise);
}

Settings Settings::section(const char* key) const {
  Settings inner = *this;
  inner.json_ = has(key) ? json_[key] : Json::object();
  if (!inner.json_.is_object()) refuse(key);
  return inner;
}

void Settings::expect(std::initializer_list<std::pair<const char*, Json>> defaults) const {
  for (const auto& [key, value] : defaults) {
    if (has(key) && json_[key] != value && !(json_[key].is_structured() && json_[key].empty())) refuse(key);
  }
}

void Settings::refuse(const char* key, std::string_view advice) const {
  constexpr std::size_t kLongest = 100;
  const std::string value = json_.value(key, Json()).dump(-1, ' ', true).substr(0, kLongest);
  throw_file_error(
      file_, fmt::format("{:?}: {} is not supported{}{}", key, value, advice.empty() ? "" : "; ", advice));
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  StagedFile file(path);
  file.write(std::as_bytes(std::span(contents)));
  file.close();
  file.publish();
}

}  // namespace sluice::detail
