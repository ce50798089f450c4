#include "memory/pool.h"

#include <fmt/format.h>
#include <sluice/error.h>

#include <algorithm>
#include <bit>

#include "engine/profile/timeline.h"
#include "engine/scheduler/checking.h"
#include "engine/support/fork.h"
#include "memory/exact.h"

namespace sluice::detail {
namespace {

// Sizes go up in units of 64 bytes: 1 to 16 units, then eight steps to each doubling.
constexpr std::size_t kUnit = 64;
constexpr std::size_t kSteps = 8;

std::size_t class_of(std::size_t bytes) {
  const std::size_t units = (std::max<std::size_t>(bytes, 1) - 1) / kUnit;
  const std::size_t shift = std::bit_width(units / (2 * kSteps));
  return (shift * kSteps) + (units >> shift);
}

std::size_t size_of_class(std::size_t index) {
  const std::size_t shift = std::max<std::size_t>(index / kSteps, 1) - 1;
  return ((index - (shift * kSteps) + 1) << shift) * kUnit;
}

}  // namespace

BlockPool::BlockPool(std::string name, std::unique_ptr<MemorySource> source)
    : name_(std::move(name)), source_(std::move(source)) {}

BlockPool::~BlockPool() { trim(); }

void* BlockPool::allocate(std::size_t bytes) {
  const std::size_t index = class_of(bytes);
  Lock lock(mutex_);
  void* memory = nullptr;
  if (allocates_exactly()) {
    lock.unlock();
    if (index < kClasses) memory = source_->allocate(bytes);
    lock.lock();
  } else if (index < kClasses && !classes_[index].free.empty()) {
    memory = classes_[index].free.back();
    classes_[index].free.pop_back();
    usage_.cached -= size_of_class(index);
  } else if (index < kClasses) {
    memory = allocate_new(lock, index);
  }
  if (memory == nullptr) {
    throw Error(fmt::format("out of memory on {}: asked for {} with {} in use", name_, format_bytes(bytes),
                            format_bytes(usage_.in_use)));
  }
  classes_[index].last_used = ++clock_;
  usage_.in_use += allocates_exactly() ? bytes : size_of_class(index);
  usage_.peak = std::max(usage_.peak, usage_.in_use);
  if (Timeline::is_recording()) show_use();
  lock.unlock();
  if (is_checking()) poison(memory, bytes);
  return memory;
}

void BlockPool::poison(void* memory, std::size_t bytes) noexcept {
  try {
    source_->fill(memory, kPoison, bytes);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed GPU fails its next work too
  }
}

void* BlockPool::allocate_new(Lock& lock, std::size_t index) {
  SizeClass& size_class = classes_[index];
  if (size_class.free.capacity() <= size_class.blocks) {
    size_class.free.reserve((2 * size_class.blocks) + 1);  // so that `release` cannot fail
  }
  ++size_class.blocks;
  const std::size_t bytes = size_of_class(index);
  const std::size_t in_use = usage_.in_use + bytes;
  const std::size_t peak = std::max(usage_.peak, in_use);
  const auto attempt = [&](std::size_t cached_bytes) {
    evict_down_to(lock, cached_bytes);
    lock.unlock();
    void* memory = source_->allocate(bytes);
    lock.lock();
    return memory;
  };
  void* memory = attempt(peak + (peak / 4) + kSpareBytes - in_use);
  if (memory == nullptr && usage_.cached > 0) memory = attempt(0);
  if (memory == nullptr) --size_class.blocks;
  return memory;
}

void BlockPool::release(void* memory, std::size_t bytes) noexcept {
  if (is_forked_child()) return;
  if (is_checking()) poison(memory, bytes);
  if (allocates_exactly()) source_->release(memory);
  const std::scoped_lock lock(mutex_);
  if (allocates_exactly()) {
    usage_.in_use -= bytes;
  } else {
    const std::size_t index = class_of(bytes);
    classes_[index].free.push_back(memory);
    usage_.in_use -= size_of_class(index);
    usage_.cached += size_of_class(index);
  }
  if (Timeline::is_recording()) show_use();
}

void BlockPool::show_use() const {
  if (const std::shared_ptr<Timeline> timeline = Timeline::current())
    timeline->count_memory(name_, usage_.in_use);
}

void BlockPool::evict_down_to(Lock& lock, std::size_t cached_bytes) {
  std::vector<void*> evicted;
  while (usage_.cached > cached_bytes) {
    SizeClass& stalest = *std::ranges::min_element(
        classes_, {}, [](const SizeClass& each) { return each.free.empty() ? UINT64_MAX : each.last_used; });
    for (; usage_.cached > cached_bytes && !stalest.free.empty(); stalest.free.pop_back()) {
      evicted.push_back(stalest.free.back());
      --stalest.blocks;
      usage_.cached -= size_of_class(static_cast<std::size_t>(&stalest - classes_.data()));
    }
  }
  lock.unlock();
  for (void* memory : evicted) source_->release(memory);
  lock.lock();
}

void BlockPool::trim() {
  Lock lock(mutex_);
  evict_down_to(lock, 0);
  usage_.peak = usage_.in_use;
}

MemoryUsage BlockPool::usage() {
  const std::scoped_lock lock(mutex_);
  return usage_;
}

std::string format_bytes(std::size_t bytes) {
  constexpr std::array kNames = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const std::size_t power = (std::max<std::size_t>(std::bit_width(bytes), 1) - 1) / 10;
  const double amount = static_cast<double>(bytes) / static_cast<double>(std::size_t{1} << (10 * power));
  return fmt::format("{:.{}f} {}", amount, power == 0 ? 0 : 1, kNames.at(power));
}

}  // namespace sluice::detail
