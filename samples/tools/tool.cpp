#include "tools/tool.h"

#include <fmt/format.h>
#include <sluice/error.h>

#include <cstdio>

#include "train/console.h"
#include "train/flags/options.h"
#include "train/outputs.h"

namespace sluice::tools {
namespace {

/// A spreadsheet may strip spaces and quotes before it looks for a formula. A signed number is not a formula.
bool may_be_formula(std::string_view cell) {
  const std::size_t start = cell.find_first_not_of(' ');
  if (start == std::string_view::npos) return false;
  if (cell[start] == '+' || cell[start] == '-')
    return cell.find_first_not_of("0123456789.", start + 1) != std::string_view::npos;
  return cell[start] == '=' || cell[start] == '@' || cell[start] == '"';
}

/// Rewrites "CsvOptions::skip_lines" as "--skip-lines", and so on.
std::string with_flags(std::string message) {
  for (const std::string_view options : {"CsvOptions::", "PipelineOptions::"}) {
    for (std::size_t at = 0; (at = message.find(options, at)) != std::string::npos;) {
      message.replace(at, options.size(), "--");
      for (; at < message.size() && message[at] != ' '; ++at) {
        if (message[at] == '_') message[at] = '-';
      }
    }
  }
  return message;
}

}  // namespace

std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  std::string plain;
  for (std::size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] == '\\' && (quoted[i + 1] == '"' || quoted[i + 1] == '\\')) ++i;
    plain += quoted[i];
  }
  return plain;
}

std::string text_cell(std::string_view text) {
  const std::string cell = printable(text);
  return may_be_formula(cell) ? "'" + cell : cell;
}

std::string path_cell(const std::filesystem::path& path) {
  const std::string cell = printable(path.string());
  return may_be_formula(cell) ? "./" + cell : cell;
}

void check_not_input(const std::filesystem::path& output, const std::vector<std::filesystem::path>& inputs) {
  for (const std::filesystem::path& input : inputs) {
    std::error_code missing;
    if (!std::filesystem::equivalent(output, input, missing)) continue;
    throw Error(fmt::format("writing {} would replace the input {}", output.string(), input.string()));
  }
}

void use_gpu(const std::string& gpus) {
  const std::vector<Device> devices = training::launch_options({.gpus = gpus}).devices;
  if (devices.size() > 1 && gpus != "auto") throw Error("--gpus takes one GPU here, not " + gpus);
  if (!devices.empty()) set_default_device(devices.front());
}

int Tool::run(int argc, const char* const* argv, const std::function<void()>& body) {
  training::survive_file_size_limit();
  try {
    if (flags.parse(argc, argv)) body();
    training::finish_printing();
  } catch (const std::exception& error) {
    fail(error.what());
  }
  return status_;
}

void Tool::note(std::string_view message) const {
  std::fputs(fmt::format("{}: {}\n", flags.program(), printable(message)).c_str(), stderr);  // cannot throw
}

void Tool::fail(std::string_view message) {
  note(with_flags(std::string(training::without_line(message))));
  status_ = 1;
}

}  // namespace sluice::tools
