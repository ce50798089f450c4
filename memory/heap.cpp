#include "memory/heap.h"

#include <malloc.h>

#include <mutex>

namespace sluice::detail {

void release_free_pages() {
  // If another malloc has replaced glibc's, the first `malloc_trim` initializes glibc's without a lock.
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  malloc_trim(0);
}

}  // namespace sluice::detail
