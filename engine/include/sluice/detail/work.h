#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

namespace sluice::detail {

/// Holds any callable that takes no arguments. Unlike `std::function`, it accepts move-only callables, and
/// allocates nothing for a few captures.
class Work {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Work(std::nullptr_t = nullptr) {}
  template <typename Function>
    requires std::is_invocable_v<Function&>
  Work(Function function) {
    if constexpr (requires { function.operator bool(); } || std::is_pointer_v<Function>) {
      if (!function) return;
    }
    if constexpr (sizeof(Function) <= kRoom && alignof(Function) <= alignof(void*) &&
                  std::is_trivially_copyable_v<Function>) {
      new (held_.data()) Function(function);
      call_ = [](void* held) { (*std::launder(static_cast<Function*>(held)))(); };
    } else {
      new (held_.data()) Function*(new Function(std::move(function)));
      call_ = [](void* held) { (**std::launder(static_cast<Function**>(held)))(); };
      drop_ = [](void* held) { delete *std::launder(static_cast<Function**>(held)); };
    }
  }
  // NOLINTEND(google-explicit-constructor)

  Work(Work&& other) noexcept { swap(other); }
  Work& operator=(Work other) noexcept {
    swap(other);
    return *this;
  }
  ~Work() {
    if (drop_ != nullptr) drop_(held_.data());
  }

  explicit operator bool() const { return call_ != nullptr; }
  void operator()() { call_(held_.data()); }

 private:
  static constexpr std::size_t kRoom = 40;

  void swap(Work& other) noexcept {
    std::swap(held_, other.held_);
    std::swap(call_, other.call_);
    std::swap(drop_, other.drop_);
  }

  alignas(void*) std::array<std::byte, kRoom> held_{};
  void (*call_)(void*) = nullptr;
  void (*drop_)(void*) = nullptr;
};

}  // namespace sluice::detail
