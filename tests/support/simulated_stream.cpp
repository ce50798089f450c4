// A stream is a thread. A capture keeps to CUDA's rules: nothing in it runs, it may wait only for its own
// events, the branch enters it by such a wait and must be waited for at its end, and a replay has the
// arguments that were captured.
#include "tests/support/simulated_stream.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <map>
#include <optional>
#include <random>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

namespace sluice::testing {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

class SimulatedStream;

/// Shared, since an event may be destroyed before its stream, or a waiting one, gets to it.
struct Mark {
  std::exception_ptr fault;
  Clock::time_point time;
  std::atomic<bool> reached{false};
};

struct SimulatedCapture final : detail::Capture {
  /// A kernel, or else a record or, if it names one, a wait for the record at that place.
  struct Call {
    SimulatedStream* stream;
    std::function<void()> kernel{};
    std::optional<std::size_t> awaited{};
  };
  std::vector<Call> calls;
};

struct SimulatedEvent final : detail::Event {
  bool finished() override {
    if (capture != nullptr) throw std::logic_error("an event of a capture was queried");
    if (!mark->reached) return false;
    if (mark->fault != nullptr) std::rethrow_exception(mark->fault);
    return true;
  }
  [[nodiscard]] double seconds_since(const Event& earlier) const override {
    const Mark& other = *dynamic_cast<const SimulatedEvent&>(earlier).mark;
    if (!mark->reached || !other.reached)
      throw std::logic_error("an unfinished event was asked for its time");
    return std::chrono::duration<double>(mark->time - other.time).count();
  }

  std::shared_ptr<Mark> mark = std::make_shared<Mark>();
  /// Set if it was recorded in one, with its place there.
  SimulatedCapture* capture = nullptr;
  std::size_t place = 0;
};

class SimulatedStream final : public detail::Stream {
 public:
  SimulatedStream(std::uint32_t seed, microseconds longest_delay, SimulatedGpu::Counters& counters,
                  bool is_branch)
      : seed_(seed),
        random_(seed),
        longest_delay_(longest_delay),
        counters_(counters),
        is_branch_(is_branch),
        thread_([this] { serve(); }) {}
  ~SimulatedStream() override {
    add(nullptr);
    thread_.join();
  }

  std::unique_ptr<detail::Event> record() override {
    auto event = std::make_unique<SimulatedEvent>();
    if (capture_ != nullptr) {
      event->capture = capture_;
      event->place = capture_->calls.size();
      capture_->calls.push_back({.stream = this});
      return event;
    }
    add([this, mark = event->mark] {
      mark->fault = fault_;
      mark->time = Clock::now();
      mark->reached = true;
      mark->reached.notify_all();
    });
    return event;
  }
  std::unique_ptr<detail::Event> record_time() override { return record(); }

  void wait(detail::Event& event) override {
    const auto& awaited = dynamic_cast<SimulatedEvent&>(event);
    if (awaited.capture != nullptr) {
      capture_ = awaited.capture;
      capture_->calls.push_back({.stream = this, .awaited = awaited.place});
      return;
    }
    if (capture_ != nullptr) throw std::logic_error("a capture waited for an event outside it");
    ++counters_.stream_waits;
    add([mark = awaited.mark] { mark->reached.wait(false); });
  }

  Stream& branch(std::size_t index) override {
    while (branches_.size() <= index)
      branches_.push_back(
          std::make_unique<SimulatedStream>(~seed_ + branches_.size(), longest_delay_, counters_, true));
    return *branches_[index];
  }

  std::unique_ptr<detail::Capture> capture(const std::function<void()>& work) override {
    auto captured = std::make_unique<SimulatedCapture>();
    capture_ = captured.get();
    bool is_whole = !counters_.refuses_captures;
    try {
      work();
    } catch (...) {
      is_whole = false;
    }
    capture_ = nullptr;
    for (const auto& each : branches_) each->capture_ = nullptr;
    is_whole = is_whole && is_joined(*captured);
    ++(is_whole ? counters_.captures : counters_.failed_captures);
    return is_whole ? std::move(captured) : nullptr;
  }

  void replay(detail::Capture& work) override {
    ++counters_.replays;
    std::vector<std::unique_ptr<detail::Event>> events;
    for (const auto& [stream, kernel, awaited] : dynamic_cast<SimulatedCapture&>(work).calls) {
      if (kernel != nullptr) stream->run_later(kernel);
      if (awaited.has_value()) stream->wait(*events.at(*awaited));
      events.push_back(kernel == nullptr && !awaited.has_value() ? stream->record() : nullptr);
    }
  }

  void launch(std::function<void()> work) {
    if (capture_ != nullptr) return capture_->calls.push_back({.stream = this, .kernel = std::move(work)});
    ++counters_.launches;
    if (is_branch_) ++counters_.branch_launches;
    run_later(std::move(work));
  }

 private:
  /// Whether this stream has waited for all that went to the branches.
  [[nodiscard]] bool is_joined(const SimulatedCapture& captured) const {
    // Each is one past a place.
    std::map<const Stream*, std::size_t> used;
    std::map<const Stream*, std::size_t> joined;
    for (std::size_t place = 0; place < captured.calls.size(); ++place) {
      const auto& [stream, kernel, awaited] = captured.calls[place];
      if (stream != this && (kernel != nullptr || awaited.has_value())) used[stream] = place + 1;
      if (stream == this && awaited.has_value()) joined[captured.calls[*awaited].stream] = *awaited + 1;
    }
    counters_.captured_branches = used.size();
    return std::ranges::all_of(used, [&](const auto& each) { return joined[each.first] >= each.second; });
  }

  void run_later(std::function<void()> kernel) {
    add([this, work = std::move(kernel)] {
      // Most work starts at once, so that one stream can get well ahead of another.
      if (random_() % 4 == 0) std::this_thread::sleep_for(longest_delay_ * (random_() % 101) / 100);
      try {
        if (fault_ == nullptr) work();
      } catch (...) {
        fault_ = std::current_exception();
      }
    });
  }

  /// An empty step ends the thread.
  void add(std::function<void()> step) {
    const std::scoped_lock lock(mutex_);
    steps_.push_back(std::move(step));
    wake_.notify_one();
  }

  std::function<void()> next_step() {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return !steps_.empty(); });
    std::function<void()> step = std::move(steps_.front());
    steps_.pop_front();
    return step;
  }

  void serve() {
    while (const std::function<void()> step = next_step()) step();
  }

  std::uint32_t seed_;
  // The thread's own.
  std::mt19937 random_;
  microseconds longest_delay_;
  std::exception_ptr fault_;

  SimulatedGpu::Counters& counters_;
  bool is_branch_;
  std::vector<std::unique_ptr<SimulatedStream>> branches_;
  SimulatedCapture* capture_ = nullptr;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> steps_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<detail::Stream> make_simulated_stream(std::uint32_t seed, microseconds longest_delay,
                                                      SimulatedGpu::Counters& counters) {
  return std::make_unique<SimulatedStream>(seed, longest_delay, counters, false);
}

void enqueue(detail::Stream& stream, std::function<void()> work) {
  dynamic_cast<SimulatedStream&>(stream).launch(std::move(work));
}

}  // namespace sluice::testing
