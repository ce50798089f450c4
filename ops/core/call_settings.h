// Call settings are the thread-local state that scopes apply to every operator that the thread calls.
#pragma once

#include <sluice/device.h>
#include <sluice/dtype.h>

#include <atomic>
#include <optional>

namespace sluice::detail {

struct CallSettings {
  /// If set, this overrides the default device for this thread.
  std::optional<Device> device{};
  /// Operators run on `device`, and copy in any operands that are on another device.
  bool moves_operands = false;
  /// The work runs alongside the main computation, and should neither wait behind it nor delay it.
  bool background = false;
  int priority = 0;
  /// This is the dtype of the innermost `MixedPrecision` scope.
  DType precision = DType::float32;
  /// This is set inside a `DetectNans` scope.
  std::optional<bool> detects_nans{};
  /// The operators are the library's own, such as an optimiser's, which may use NaN as a signal.
  bool is_internal = false;

  /// Returns whether a call may have to move or cast its operands, which rules out `try_inline`.
  [[nodiscard]] bool changes_operands() const { return moves_operands || precision != DType::float32; }
};

/// Background work goes first: it is short, and other ranks may be waiting for it.
constexpr int node_priority(int priority, bool background) { return priority + (background ? 1 : 0); }

extern thread_local constinit CallSettings thread_settings;
inline CallSettings& call_settings() { return thread_settings; }

extern constinit std::atomic<bool> all_threads_detect_nans;
inline bool detects_nans() {
  return thread_settings.detects_nans.value_or(all_threads_detect_nans.load(std::memory_order_relaxed));
}

/// Restores this thread's settings when the scope ends.
class ScopedSettings {
 public:
  ScopedSettings() : before_(call_settings()) {}
  ~ScopedSettings() { call_settings() = before_; }
  ScopedSettings(const ScopedSettings&) = delete;
  ScopedSettings& operator=(const ScopedSettings&) = delete;

 private:
  CallSettings before_;
};

/// Makes operators take their operands unchanged while in scope, even inside an `OnDevice` or a
/// `MixedPrecision`. NaN detection does not watch them.
struct NoImplicitConversions : ScopedSettings {
  NoImplicitConversions() {
    call_settings().moves_operands = false;
    call_settings().precision = DType::float32;
    call_settings().is_internal = true;
  }
};

struct InBackground : NoImplicitConversions {
  InBackground() { call_settings().background = true; }
};

}  // namespace sluice::detail
