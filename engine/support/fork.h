#pragma once

#include <sluice/error.h>

namespace sluice::detail {

/// Makes `is_forked_child` detect later forks. It is called before the first thread is started.
void watch_for_fork();

/// Returns whether this process was forked after an engine had started. The threads are then gone and any
/// lock may be held for ever, so nothing may wait or lock.
bool is_forked_child();
void refuse_forked_child(Where where);

}  // namespace sluice::detail
