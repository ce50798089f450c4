// Defines a batch that is being loaded from the data set for the engine, and the threads that load it.
#pragma once

#include <sluice/engine.h>

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include "io/data/sample_source.h"
#include "ops/core/array_data.h"

namespace sluice::detail {

/// Holds a batch's memory and its sample indices. Loading starts long before the batch's node is pushed to
/// the engine, so either can come first: the last sample, or the node's `Completion`.
class BatchJob {
 public:
  BatchJob(const SampleSource& source, const Draws& draws, std::vector<std::size_t> samples);

  [[nodiscard]] std::size_t size() const { return samples_.size(); }
  [[nodiscard]] const std::vector<HostArray>& fields() const { return fields_; }

  /// Loads the rows in [`begin`, `end`). Each row is loaded once, by any thread.
  void load(SampleSource& source, std::size_t begin, std::size_t end);
  /// Signals `completion` once every row is loaded, with the error of the first bad row if there is one.
  void complete(Completion completion);

 private:
  void settle(std::unique_lock<std::mutex> lock);

  Draws draws_;
  std::vector<std::size_t> samples_;
  std::vector<HostArray> fields_;

  std::mutex mutex_;  // guards all the members below
  std::size_t rows_left_;
  std::size_t failed_row_;
  std::exception_ptr failure_;
  std::optional<Completion> completion_;
};

/// Loads jobs in FIFO order, splitting each among the threads. These are not the engine's worker threads,
/// since they may block on disk I/O.
class LoadingThreads {
 public:
  explicit LoadingThreads(SampleSource& source);
  /// Finishes the jobs that are not cancelled.
  ~LoadingThreads() = default;
  LoadingThreads(const LoadingThreads&) = delete;
  LoadingThreads& operator=(const LoadingThreads&) = delete;

  void add(const std::shared_ptr<BatchJob>& job);
  /// Drops the rows that no thread has taken yet.
  void cancel(const BatchJob& job);

 private:
  struct Rows {
    std::shared_ptr<BatchJob> job;
    std::size_t begin;
    std::size_t end;
  };

  std::optional<Rows> take(const std::stop_token& stop);

  SampleSource& source_;
  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<Rows> queue_;             // guarded by `mutex_`
  std::vector<std::jthread> threads_;  // declared last, so that the threads are joined first
};

}  // namespace sluice::detail
