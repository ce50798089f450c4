#include "engine/support/fork.h"

#include <pthread.h>

namespace sluice::detail {
namespace {

bool forked = false;  // written only while the child has one thread

}  // namespace

void watch_for_fork() {
  [[maybe_unused]] static const int status = pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

bool is_forked_child() { return forked; }

void refuse_forked_child(Where where) {
  if (!is_forked_child()) return;
  throw Error("Sluice cannot run in a process that was forked after its threads started; fork first, or exec",
              where);
}

}  // namespace sluice::detail
