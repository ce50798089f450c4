#pragma once

#include <sluice/error.h>

namespace sluice::detail {

/// From now on, a forked child is marked. Called before the first thread is started.
void watch_for_fork();

/// Whether this process was forked from one whose engine had started. The threads are gone and any
/// lock may be held for ever, so nothing may wait or lock.
bool is_forked_child();
void refuse_forked_child(Where where);

}  // namespace sluice::detail
