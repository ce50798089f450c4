#include "tests/samples/support.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <regex>

namespace sluice::training::testing {

Lines read_lines(const std::filesystem::path& path) {
  std::ifstream file(path);
  Lines lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

Outcome run(const Scratch& folder, const std::string& command) {
  const std::string line = fmt::format("cd '{}' && ({}) >.output 2>.errors", (folder / "").string(), command);
  const int status = std::system(line.c_str());
  return {.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
          .output = read_lines(folder / ".output"),
          .errors = read_lines(folder / ".errors")};
}

Lines find_all(const Lines& lines, const std::string& pattern) {
  const std::regex expression(pattern);
  Lines found;
  for (const std::string& line : lines) {
    for (std::sregex_iterator match(line.begin(), line.end(), expression), end; match != end; ++match) {
      found.push_back((*match)[1]);
    }
  }
  return found;
}

}  // namespace sluice::training::testing
