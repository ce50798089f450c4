#include "engine/fork.h"

#include <pthread.h>

namespace sluice::detail {
namespace {

bool forked = false;  // written only while the child has one thread

}  // namespace

void watch_for_fork() {
  [[maybe_unused]] static const int status = pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

bool is_forked_child() { return forked; }

}  // namespace sluice::detail
