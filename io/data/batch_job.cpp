#include "io/data/batch_job.h"

#include <algorithm>
#include <utility>

#include "engine/profile/timeline.h"
#include "ops/core/checks.h"

namespace sluice::detail {

BatchJob::BatchJob(const SampleSource& source, const Draws& draws, std::vector<std::size_t> samples)
    : draws_(draws), samples_(std::move(samples)), rows_left_(size()), failed_row_(size()) {
  for (const io::Field& field : source.fields()) {
    fields_.push_back(
        make_host_array(joined({std::ssize(samples_)}, field.shape), field.dtype, source.options().device));
  }
}

void BatchJob::load(SampleSource& source, std::size_t begin, std::size_t end) {
  std::size_t row = begin;
  std::exception_ptr failure;
  try {
    const Span loading("load samples");
    for (; row < end; ++row) source.load(draws_, samples_[row], fields_, row);
  } catch (...) {
    failure = std::current_exception();
  }
  std::unique_lock lock(mutex_);
  if (failure && row < failed_row_) {
    failed_row_ = row;
    failure_ = std::move(failure);
  }
  rows_left_ -= end - begin;
  settle(std::move(lock));
}

void BatchJob::complete(Completion completion) {
  std::unique_lock lock(mutex_);
  completion_ = std::move(completion);
  settle(std::move(lock));
}

void BatchJob::settle(std::unique_lock<std::mutex> lock) {
  if (rows_left_ > 0 || !completion_) return;
  lock.unlock();  // no other thread is left to touch the job
  if (failure_) {
    completion_->fail(failure_);
  } else {
    completion_->finish();
  }
}

LoadingThreads::LoadingThreads(SampleSource& source) : source_(source) {
  for (int i = 0; i < source.options().threads; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) {
      name_this_thread("loader");
      while (const std::optional<Rows> rows = take(stop)) rows->job->load(source_, rows->begin, rows->end);
    });
  }
}

void LoadingThreads::add(const std::shared_ptr<BatchJob>& job) {
  // A chunk is small enough for every thread to get a share, and for a cancelled job to stop soon.
  constexpr std::size_t kMaxRows = 16;
  const std::size_t step = std::clamp<std::size_t>(job->size() / threads_.size(), 1, kMaxRows);
  {
    const std::scoped_lock lock(mutex_);
    for (std::size_t begin = 0; begin < job->size(); begin += step) {
      queue_.push_back({.job = job, .begin = begin, .end = std::min(begin + step, job->size())});
    }
  }
  added_.notify_one();
}

void LoadingThreads::cancel(const BatchJob& job) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(queue_, [&](const Rows& rows) { return rows.job.get() == &job; });
}

std::optional<LoadingThreads::Rows> LoadingThreads::take(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!added_.wait(lock, stop, [this] { return !queue_.empty(); })) return {};
  Rows rows = std::move(queue_.front());
  queue_.pop_front();
  // Each thread wakes the next, so they join in only as fast as there are cores to run them.
  if (!queue_.empty()) added_.notify_one();
  return rows;
}

}  // namespace sluice::detail
