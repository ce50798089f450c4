#include "ops/comm/rank.h"

#include <fmt/format.h>

#include <chrono>
#include <utility>

#include "engine/scheduler/scheduler.h"

namespace sluice::detail {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::int64_t new_id() {
  static std::atomic<std::int64_t> last{0};
  return ++last;
}

}  // namespace

DeviceLinker*& device_linker() {
  static DeviceLinker* linker = nullptr;
  return linker;
}

std::shared_mutex& launch_gate() {
  static auto* const gate = new std::shared_mutex;  // memory is still freed while the process exits
  return *gate;
}

Rank::Rank(std::shared_ptr<Team> team, int member, Device device)
    : Channel(default_scheduler().new_variable()),
      team_(std::move(team)),
      member_(member),
      device_(device),
      id_(new_id()) {}

Rank::~Rank() { end(); }

void Rank::connect(RankScope among, const std::function<std::unique_ptr<DeviceLink>()>& start) {
  if (!watcher_.joinable()) watcher_ = std::thread([this] { watch(); });
  connecting_ = true;
  ++queued_on_gpu_;  // so that the watcher times it
  std::unique_ptr<DeviceLink> link = start();
  while (!link->is_ready()) {
    team_->check();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  ++finished_on_gpu_;
  connecting_ = false;
  const std::scoped_lock lock(mutex_);
  links_.at(static_cast<std::size_t>(among)) = std::move(link);
}

DeviceLink* Rank::link(RankScope among) const {
  return links_.at(static_cast<std::size_t>(team_->size().processes == 1 ? RankScope::all : among)).get();
}

bool Rank::reaches(Device device, RankScope among) const {
  return !device.is_gpu() || (device == device_ && link(among) != nullptr);
}

void Rank::run(const Collective& collective, const void* in, void* out) {
  count_push(collective);
  team_->run(member_, collective, in, out);
}

void Rank::queue(const Collective& collective, const void* in, void* out, void* scratch, Stream& stream) {
  using Direction = OrderKeys::Direction;
  count_push(collective);
  ++queued_on_gpu_;
  const bool compares_floats = collective.compares_floats();
  const bool is_float64 = collective.dtype == DType::float64;
  DeviceLink& gpus = *link(collective.among);
  if (compares_floats) {
    const Direction there =
        collective.combine == Combine::max ? Direction::for_maximum : Direction::for_minimum;
    gpus.convert({.from = in, .to = scratch, .is_float64 = is_float64, .direction = there}, collective.count,
                 stream);
  }

  team_->announce(member_, collective);
  if (member_ == 0 && !agreement().is_reached()) post([this] { team_->confirm_order(); });
  if (!compares_floats) return launch(collective, in, out, stream);

  Collective of_keys = collective;
  of_keys.dtype = is_float64 ? DType::int64 : DType::int32;
  launch(of_keys, scratch, out, stream);
  const int parts = collective.kind == Collective::Kind::reduce_scatter ? team_->ranks(collective.among) : 1;
  gpus.convert({.from = out, .to = out, .is_float64 = is_float64, .direction = Direction::back},
               collective.count / parts, stream);
}

void Rank::launch(const Collective& collective, const void* in, void* out, Stream& stream) {
  DeviceLink& gpus = *link(collective.among);
  if (team_->size().members == 1) return gpus.run(collective, in, out, stream);

  // To allocate, free or load a kernel, CUDA may wait for every GPU of the process, and hold up their
  // launches. So no thread may make such a call between the first rank's launch and the last rank's. The
  // members have all announced the collective, so none of them still needs the gate.
  std::unique_lock gate(launch_gate(), std::defer_lock);
  if (member_ == 0) gate.lock();
  team_->line_up();
  gpus.run(collective, in, out, stream);
  team_->line_up();
}

void Rank::count_push(const Collective& collective) {
  const bool sends = collective.kind != Collective::Kind::broadcast || collective.root == number();
  if (collective.count > 0) count_push(sends ? collective.bytes() : 0);
}

void Rank::count_push(std::size_t bytes) {
  ++transfers_;
  bytes_pushed_ += static_cast<std::int64_t>(bytes);
}

void Rank::abandon(const std::string& reason) noexcept {
  team_->abandon(fmt::format("rank {}: {}", number(), reason));
}

void Rank::finished() {
  ++finished_on_gpu_;
  team_->check();
}

void Rank::watch() {
  std::int64_t seen = 0;
  Clock::time_point last_progress = Clock::now();
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, std::chrono::milliseconds(50), [this] { return ended_; })) {
    try {
      team_->check();
      for (const auto& each : links_) {
        if (each != nullptr) each->is_ready();
      }
      const std::int64_t finished = finished_on_gpu_;
      if (std::exchange(seen, finished) != finished || finished == queued_on_gpu_)
        last_progress = Clock::now();
      // The extra seconds let the order check on the host report first, as it can name a missing rank.
      if (seconds_since(last_progress) > team_->patience() + 5) {
        throw Error(fmt::format("{} has not {} in {:g} s", to_string(device_),
                                connecting_ ? "connected to the other GPUs" : "finished a collective",
                                team_->patience()));
      }
    } catch (const std::exception& error) {
      abandon(error.what());
      for (const auto& each : links_) {
        if (each != nullptr) each->abort();
      }
    }
  }
}

void Rank::end() noexcept {
  close();
  if (!watcher_.joinable()) return;
  for (const auto& each : links_) {
    if (each == nullptr) continue;
    try {
      team_->check();
      ++queued_on_gpu_;  // so that the watcher times it
      each->close();
      ++finished_on_gpu_;
    } catch (const std::exception& error) {
      abandon(error.what());
      each->abort();
    }
  }
  {
    const std::scoped_lock lock(mutex_);
    ended_ = true;
  }
  wake_.notify_one();
  watcher_.join();
}

}  // namespace sluice::detail
