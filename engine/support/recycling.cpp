// Each thread caches a few blocks of each size, and exchanges them with other threads in batches.
#include "engine/support/recycling.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <new>

#include "engine/support/fork.h"
#include "engine/support/spin_mutex.h"

namespace sluice::detail {
namespace {

using std::size_t;

constexpr size_t kUnit = 64;
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kLargest = 0;  // so that the sanitizer sees each block's life
#else
constexpr size_t kLargest = 512;
#endif
constexpr size_t kSizes = 8;
constexpr size_t kBatch = 32;
constexpr std::align_val_t kAlignment{kUnit};

template <size_t Capacity>
struct Stack {
  std::array<void*, Capacity> blocks{};
  size_t count = 0;

  template <typename Other>
  void give(Other& other, size_t most) {
    for (; most > 0 && count > 0; --most) {
      void* block = blocks[--count];
      if (other.count < other.blocks.size()) {
        other.blocks[other.count++] = block;
      } else {
        ::operator delete(block, kAlignment);
      }
    }
  }
};

struct Shared {
  SpinMutex mutex;
  /// The capacity matches the default of `EngineOptions::max_pending_nodes`.
  Stack<4096> stack;
};
constinit std::array<Shared, kSizes> shared;

/// A static's destructor may push after its thread's thread-locals have been destroyed.
thread_local constinit bool own_is_gone = false;

struct Own {
  Own() = default;
  Own(const Own&) = delete;
  Own& operator=(const Own&) = delete;
  ~Own() {
    own_is_gone = true;
    Stack<0> nowhere;
    for (auto& stack : stacks) stack.give(nowhere, SIZE_MAX);
  }

  std::array<Stack<2 * kBatch>, kSizes> stacks;
};
thread_local constinit Own own;

size_t size_class(size_t bytes) { return (std::max<size_t>(bytes, 1) - 1) / kUnit; }

}  // namespace

void* allocate_recycled(size_t bytes) {
  if (bytes > kLargest) return ::operator new(bytes);
  const size_t size = size_class(bytes);
  if (!own_is_gone) {
    auto& stack = own.stacks[size];
    if (stack.count == 0 && !is_forked_child()) {
      const std::scoped_lock lock(shared[size].mutex);
      shared[size].stack.give(stack, kBatch);
    }
    constexpr size_t kAhead = 3;
    for (size_t line = 0; line <= size && stack.count > kAhead; ++line)
      __builtin_prefetch(static_cast<char*>(stack.blocks[stack.count - 1 - kAhead]) + (line * kUnit), 1);
    if (stack.count > 0) return stack.blocks[--stack.count];
  }
  return ::operator new((size + 1) * kUnit, kAlignment);
}

void release_recycled(void* memory, size_t bytes) noexcept {
  if (bytes > kLargest) return ::operator delete(memory);
  if (own_is_gone || is_forked_child()) return ::operator delete(memory, kAlignment);
  const size_t size = size_class(bytes);
  auto& stack = own.stacks[size];
  if (stack.count == stack.blocks.size()) {
    const std::scoped_lock lock(shared[size].mutex);
    stack.give(shared[size].stack, kBatch);
  }
  stack.blocks[stack.count++] = memory;
}

}  // namespace sluice::detail
