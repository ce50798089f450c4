#include "engine/scheduler/channel.h"

#include <utility>

#include "engine/profile/timeline.h"
#include "engine/scheduler/parallel.h"

namespace sluice::detail {

Channel::Channel(VariablePtr order) : order_(std::move(order)), thread_([this] { serve(); }) {}

Channel::~Channel() { close(); }

bool Channel::post(std::function<void()> job) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return false;
  jobs_.push_back(std::move(job));
  posted_.notify_one();
  return true;
}

void Channel::close() {
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(closed_, true)) return;
  }
  posted_.notify_one();
  thread_.join();
}

void Channel::serve() {
  name_this_thread("communication");
  const ScopedRole role({.in_node = true});
  while (true) {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [this] { return closed_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
  }
}

}  // namespace sluice::detail
