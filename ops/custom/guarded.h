// The checking mode uses guard bands to find out what a user's code does with the memory that it is given.
#pragma once

#include <sluice/custom.h>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace sluice::detail {

/// Holds scratch memory between two guard bands. Every byte starts as the same filler value.
class Guarded {
 public:
  /// `name`, such as "input 0", appears in errors.
  Guarded(std::string name, std::size_t bytes, unsigned char filler);

  [[nodiscard]] std::span<unsigned char> contents() { return {start(), bytes_}; }
  /// Throws if either guard band has changed.
  void check_bands();
  /// Throws unless the contents still equal `original`.
  void check_unchanged(const void* original);

 private:
  struct alignas(64) Line {
    unsigned char bytes[64];  // NOLINT(*-avoid-c-arrays)
  };
  static constexpr std::size_t kBand = 4096;

  unsigned char* start() { return reinterpret_cast<unsigned char*>(lines_.data()) + kBand; }

  std::string name_;
  std::size_t bytes_;
  unsigned char filler_;
  std::vector<Line> lines_;
};

/// Runs a CPU kernel two or three times on guarded copies, and throws if it breaks one of a kernel's rules.
void run_checked(const custom::Definition& definition, const custom::KernelCall& call, std::size_t workspace);

}  // namespace sluice::detail
