// The loader keeps a prefetch window. A batch takes a slot when it is prefetched, and frees the slot when the
// engine has run all the work on it that the caller pushed before asking for the next batch. So a caller that
// runs ahead of the engine is throttled, and one that holds on to batches is not: a slot waits only for work
// that is already queued, which is why the loader cannot deadlock.
#include <fmt/format.h>
#include <sluice/io/array_loader.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <utility>

#include "engine/profile/data.h"
#include "engine/scheduler/scheduler.h"
#include "io/data/batch_job.h"
#include "ops/core/array_data.h"
#include "ops/core/recorder.h"

namespace sluice::detail {

namespace {

using io::LastBatch;

/// A larger window would only delay the start, and waste work when a loop exits early.
constexpr std::size_t kMaxWindow = 64;

/// Counts the free slots. One thread takes them, and any thread gives one back by dropping it,
/// even after the loader has gone.
class Window : public std::enable_shared_from_this<Window> {
 public:
  using Slot = std::shared_ptr<void>;

  explicit Window(std::size_t slots) : free_(slots) {}

  [[nodiscard]] bool full() {
    const std::scoped_lock lock(mutex_);
    return free_ == 0;
  }

  /// Takes a slot, blocking while the window is full.
  Slot take() {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [this] { return free_ > 0; });
    --free_;
    lock.unlock();
    return {this, [self = shared_from_this()](void*) { self->give_back(); }};
  }

 private:
  void give_back() {
    const std::scoped_lock lock(mutex_);
    ++free_;
    freed_.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable freed_;
  std::size_t free_;
};

std::size_t window_slots(const SampleSource& source) {
  const io::LoaderOptions& options = source.options();
  std::size_t sample_bytes = 0;
  for (const io::Field& field : source.fields()) sample_bytes += bytes_of(field);
  sample_bytes = std::max<std::size_t>(sample_bytes, 1);
  const std::size_t batches =
      options.prefetch_bytes / sample_bytes / static_cast<std::size_t>(options.batch_size);
  return std::clamp<std::size_t>(batches, 2, kMaxWindow);
}

Variable variable_of(const Array& array) { return EngineAccess::wrap(data_of(array).storage->variable); }

struct Position {
  std::int64_t epoch = 0;
  std::int64_t index = 0;
  friend bool operator==(Position, Position) = default;
};

}  // namespace

class Batcher {
 public:
  Batcher(std::shared_ptr<const io::ArrayDataset> dataset, const io::LoaderOptions& options)
      : source_(std::move(dataset), options),
        window_(std::make_shared<Window>(window_slots(source_))),
        threads_(source_) {}
  ~Batcher() { cancel_prefetch(); }
  Batcher(const Batcher&) = delete;
  Batcher& operator=(const Batcher&) = delete;

  [[nodiscard]] const SampleSource& source() const { return source_; }

  [[nodiscard]] std::int64_t batches_per_epoch() const {
    const std::size_t round_up = options().last_batch == LastBatch::drop ? 0 : step_size() - 1;
    return static_cast<std::int64_t>((source_.size() + round_up) / step_size());
  }

  io::ArrayBatch batch(Position position, Where where) {
    retire_current(where);
    if (prefetched_.empty() || prefetched_.front().position != position) {
      cancel_prefetch();
      next_ = position;
      prefetch();
    }
    while (!window_->full()) prefetch();
    Prefetched front = std::move(prefetched_.front());
    prefetched_.pop_front();
    return hand_over(front, where);
  }

 private:
  struct Prefetched {
    Position position;
    int filler;
    std::shared_ptr<BatchJob> job;
  };

  /// Frees the slot only after the memory, whichever thread is the last to use the job.
  struct JobInSlot {
    JobInSlot(Window::Slot taken, const SampleSource& source, const Draws& draws,
              std::vector<std::size_t> samples)
        : slot(std::move(taken)), job(source, draws, std::move(samples)) {}
    Window::Slot slot;
    BatchJob job;
  };

  [[nodiscard]] const io::LoaderOptions& options() const { return source_.options(); }
  [[nodiscard]] std::size_t batch_size() const { return static_cast<std::size_t>(options().batch_size); }
  [[nodiscard]] std::size_t shards() const { return static_cast<std::size_t>(options().shards); }
  /// Returns the global batch size, summed over all shards.
  [[nodiscard]] std::size_t step_size() const { return batch_size() * shards(); }

  /// Waits for a slot, and starts loading the batch at `next_`.
  void prefetch() {
    const Draws draws{.seed = options().seed, .epoch = next_.epoch};
    if (order_epoch_ != next_.epoch) {
      order_ = source_.order(draws);
      order_epoch_ = next_.epoch;
    }
    const std::size_t start = static_cast<std::size_t>(next_.index) * step_size();
    const std::size_t left = options().last_batch == LastBatch::wrap ? step_size() : order_.size() - start;
    std::vector<std::size_t> samples(std::min(batch_size(), (left + shards() - 1) / shards()));
    const std::size_t first = start + (static_cast<std::size_t>(options().shard) * samples.size());
    const std::size_t real = std::min(samples.size(), order_.size() - std::min(first, order_.size()));
    for (std::size_t row = 0; row < samples.size(); ++row)
      samples[row] = order_[(first + row) % order_.size()];
    const auto filler = static_cast<int>(samples.size() - real);

    const auto owner = std::make_shared<JobInSlot>(window_->take(), source_, draws, std::move(samples));
    const std::shared_ptr<BatchJob> job(owner, &owner->job);
    threads_.add(job);
    prefetched_.push_back({.position = next_, .filler = filler, .job = job});
    if (++next_.index == batches_per_epoch()) next_ = {.epoch = next_.epoch + 1};
  }

  void cancel_prefetch() {
    for (const Prefetched& batch : prefetched_) threads_.cancel(*batch.job);
    prefetched_.clear();
  }

  io::ArrayBatch hand_over(const Prefetched& front, Where where) {
    const std::shared_ptr<BatchJob>& job = front.job;
    std::vector<Variable> loaded;
    for (const HostArray& field : job->fields()) loaded.push_back(field.variable);
    engine_.push_async([job](Completion completion) { job->complete(std::move(completion)); },
                       {.writes = std::move(loaded), .name = kLoadingNode, .cheap = true}, where);
    io::ArrayBatch batch{.filler = front.filler};
    current_variables_.clear();
    for (const HostArray& field : job->fields()) {
      batch.arrays.push_back(to_device(field.array, options().device, where));
      current_variables_.push_back(variable_of(batch.arrays.back()));
    }
    current_job_ = job;
    return batch;
  }

  /// Hands the last batch's job to a no-op node. The node updates every array of the batch, so it runs after
  /// all the queued readers. It releases the job whether it runs or is skipped.
  void retire_current(Where where) {
    if (!current_job_) return;
    engine_.push(
        [job = std::move(current_job_)] {},
        {.reads = current_variables_, .writes = current_variables_, .name = "retire batch", .cheap = true},
        where);
  }

  Engine& engine_ = default_engine();  // started first, so that it outlives a static loader
  SampleSource source_;
  std::shared_ptr<Window> window_;

  std::vector<std::size_t> order_;
  std::int64_t order_epoch_ = -1;
  Position next_;
  std::deque<Prefetched> prefetched_;
  /// Holds the job of the batch that was returned last.
  std::shared_ptr<BatchJob> current_job_;
  std::vector<Variable> current_variables_;

  LoadingThreads threads_;
};

}  // namespace sluice::detail

namespace sluice::io {

ArrayLoader::ArrayLoader(std::shared_ptr<const ArrayDataset> dataset, const LoaderOptions& options)
    : batcher_(std::make_unique<detail::Batcher>(std::move(dataset), options)) {}
ArrayLoader::ArrayLoader(ArrayLoader&& other) noexcept = default;
ArrayLoader& ArrayLoader::operator=(ArrayLoader&& other) noexcept = default;
ArrayLoader::~ArrayLoader() = default;

std::int64_t ArrayLoader::batches_per_epoch() const { return batcher_->batches_per_epoch(); }

const LoaderOptions& ArrayLoader::options() const { return batcher_->source().options(); }

ArrayLoader::Epoch ArrayLoader::epoch(std::int64_t number, Where where) { return {this, number, where}; }

ArrayBatch ArrayLoader::batch(std::int64_t epoch, std::int64_t index, Where where) {
  if (detail::active_recorder() != nullptr) {
    throw Error("Loader: a compiled function cannot load a batch; pass it in as an argument", where);
  }
  if (epoch < 0 || index < 0 || index >= batches_per_epoch()) {
    throw Error(
        fmt::format(
            "Loader: there is no batch {} of epoch {}: both count from 0, and an epoch has {} batches", index,
            epoch, batches_per_epoch()),
        where);
  }
  return batcher_->batch({.epoch = epoch, .index = index}, where);
}

std::vector<std::string> ArrayLoader::skipped() const { return batcher_->source().skipped(); }

}  // namespace sluice::io
