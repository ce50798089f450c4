#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "engine/stream.h"

namespace sluice::detail {

/// The captures of one stretch of launches. Only its GPU's submitting thread uses it.
class Replay {
 public:
  /// Queues what `work` would. The first run with some addresses is plain, which loads the kernels. If
  /// those addresses come again, the work is captured, and from then on replayed.
  void run(Stream& stream, const std::vector<void*>& addresses, const std::function<void()>& work);

 private:
  struct Entry {
    std::vector<void*> addresses;
    std::unique_ptr<Capture> capture;
  };

  /// The most recently used comes first.
  std::list<Entry> entries_;
  /// A capture has failed, and the next would too.
  bool gave_up_ = false;
};

}  // namespace sluice::detail
