#include "ops/comm/team.h"

#include <fmt/format.h>
#include <sluice/error.h>

#include <chrono>
#include <cstring>

namespace sluice::detail {
namespace {

using Kind = Collective::Kind;

void copy_bytes(void* to, const void* from, std::size_t bytes) {
  if (to != from && bytes > 0) std::memcpy(to, from, bytes);
}

}  // namespace

Team::Team(JobSize size, Network* network, double patience)
    : size_(size),
      network_(network),
      patience_(patience),
      order_(network, size.processes, size.members),
      arrivals_(size.members),
      present_(size.members) {}

void Team::run(int member, const Collective& collective, const void* in, void* out, const Across& across) {
  if (collective.kind == Kind::barrier || collective.kind == Kind::end)
    return arrive(member, {.collective = collective}, [&] { order_.confirm(); });
  const int members = size_.members;
  const bool leaves_process = across == nullptr && ranks(collective.among) > members;
  const int first_rank = leaves_process ? rank_of(0) : 0;
  const int total_ranks = leaves_process ? ranks(RankScope::all) : members;
  const std::size_t bytes = collective.bytes();
  const std::size_t staged = collective.kind == Kind::all_gather ? bytes * total_ranks : bytes;
  const bool in_output = members == 1 && collective.kind != Kind::reduce_scatter;

  arrive(member, {.collective = collective, .in = in}, [&] {
    order_.confirm();
    if (!in_output && stage_.size() < staged) stage_.resize(staged);
  });
  std::byte* stage = in_output ? static_cast<std::byte*>(out) : stage_.data();
  if (collective.kind == Kind::all_gather) {
    copy_bytes(stage + ((first_rank + member) * bytes), in, bytes);
  } else {
    bring(member, collective, collective.root - first_rank, stage);
  }

  meet(member, false, [&] {
    if (across != nullptr) across(stage);
    if (!leaves_process) return;
    Collective between = collective;
    between.root /= members;
    if (between.kind == Kind::all_gather) between.count *= members;
    network_->run(between, stage);
  });
  const std::size_t part = bytes / total_ranks;
  collective.kind == Kind::reduce_scatter ? copy_bytes(out, stage + (member * part), part)
                                          : copy_bytes(out, stage, staged);
}

/// Each member combines its own slice of everyone's data, always in the same order.
void Team::bring(int member, const Collective& collective, int root, std::byte* stage) const {
  if (collective.kind == Kind::broadcast) {
    if (member == root) copy_bytes(stage, arrivals_[member].in, collective.bytes());
    return;
  }
  const std::int64_t begin = collective.count * member / size_.members;
  const std::int64_t count = (collective.count * (member + 1) / size_.members) - begin;
  const std::size_t offset = begin * size_of(collective.dtype);
  const auto slice_of = [&](int other) {
    return static_cast<const std::byte*>(arrivals_[other].in) + offset;
  };
  copy_bytes(stage + offset, slice_of(0), count * size_of(collective.dtype));
  for (int other = 1; other < size_.members; ++other) {
    combine_into(collective.dtype, collective.combine, stage + offset, slice_of(other), count);
  }
}

void Team::announce(int member, const Collective& collective) {
  arrive(member, {.collective = collective}, [] {});
}

void Team::confirm_order() noexcept {
  try {
    order_.confirm();
  } catch (const std::exception& error) {
    abandon(error.what());
  }
}

void Team::line_up() {
  std::unique_lock lock(mutex_);
  const auto members = static_cast<std::uint64_t>(size_.members);
  const std::uint64_t full = ((lined_up_++ / members) + 1) * members;
  if (lined_up_ == full) changed_.notify_all();
  changed_.wait(lock, [&] { return lined_up_ >= full || reason_.has_value(); });
  check_locked();
}

void Team::arrive(int member, const Arrival& arrival, const std::function<void()>& then) {
  arrivals_[member] = arrival;
  meet(member, true, [&] {
    compare_arrivals();
    then();
  });
}

void Team::compare_arrivals() {
  std::vector<Collective> collectives;
  for (const Arrival& arrival : arrivals_) collectives.push_back(arrival.collective);
  require_in_step(collectives, rank_of(0), 1);
  if (ranks(collectives[0].among) > size_.members) order_.record(collectives[0]);
}

void Team::meet(int member, bool may_give_up, const std::function<void()>& action) {
  std::unique_lock lock(mutex_);
  if (may_give_up) check_locked();
  present_[member] = true;
  const auto first_absent = [this] {
    return static_cast<int>(std::ranges::find(present_, false) - present_.begin());
  };
  const std::uint64_t meeting = meetings_;
  const auto is_over = [&] { return meetings_ != meeting; };

  const auto all_came = [&] { return is_over() || first_absent() == size_.members; };
  if (all_came()) changed_.notify_all();
  if (may_give_up) {
    changed_.wait_for(lock, std::chrono::duration<double>(patience_),
                      [&] { return all_came() || reason_.has_value(); });
    if (!all_came()) {
      const int absent = first_absent();
      present_[member] = false;
      lock.unlock();
      abandon(fmt::format("rank {} has kept rank {} waiting for {:g} s at {}", rank_of(absent),
                          rank_of(member), patience_, to_string(arrivals_[member].collective)));
      return check();
    }
  }
  changed_.wait(lock, [&] { return member == 0 ? all_came() : is_over(); });

  if (member == 0) {
    lock.unlock();
    bool failed = false;
    try {
      action();
    } catch (const std::exception& error) {
      failed = true;
      abandon(error.what());
    }
    lock.lock();
    meeting_failed_ = failed;
    present_.assign(size_.members, false);
    ++meetings_;
    changed_.notify_all();
  }
  if (meeting_failed_) check_locked();
}

void Team::abandon(const std::string& reason, const std::exception_ptr& error) noexcept {
  {
    const std::scoped_lock lock(mutex_);
    if (closed_ || reason_.has_value()) return;
    reason_ = reason;
    error_ = error;
    if (network_ != nullptr) network_->abort(reason);  // under the lock, so no other error is printed
  }
  changed_.notify_all();
}

void Team::check() const {
  const std::scoped_lock lock(mutex_);
  check_locked();
}

void Team::check_locked() const {
  if (reason_.has_value()) throw Error(*reason_);
  if (closed_) throw Error("the launch that made this Communicator has ended");
}

void Team::rethrow() const {
  const std::scoped_lock lock(mutex_);
  if (error_ != nullptr) std::rethrow_exception(error_);
  if (reason_.has_value()) throw Error(*reason_);
}

void Team::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  stage_ = std::vector<std::byte>();
}

}  // namespace sluice::detail
