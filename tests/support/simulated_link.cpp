#include "tests/support/simulated_link.h"

#include <sluice/error.h>

#include <array>
#include <map>
#include <mutex>

#include "ops/comm/device_link.h"
#include "ops/comm/team.h"
#include "tests/support/simulated_gpu.h"

namespace sluice::testing {
namespace {

std::array<std::atomic<std::int64_t>, SimulatedGpu::kDevices> reached;

class SimulatedLink final : public detail::DeviceLink {
 public:
  SimulatedLink(std::shared_ptr<detail::Team> streams, int rank)
      : streams_(std::move(streams)), rank_(rank) {}

  bool is_ready() override { return true; }
  void abort() noexcept override { streams_->abandon("the link was aborted"); }
  void close() override {}

  void run(const detail::Collective& collective, const void* in, void* out, detail::Stream& stream) override {
    enqueue(stream, [=, streams = streams_, rank = rank_] {
      ++reached.at(rank);
      try {
        streams->run(rank, collective, in, out);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an aborted collective just ends
      }
    });
  }

 private:
  std::shared_ptr<detail::Team> streams_;
  int rank_;
};

class SimulatedLinker final : public detail::DeviceLinker {
 public:
  std::string identify(Device device) override { return to_string(device); }

  std::string new_id() override {
    const std::scoped_lock lock(mutex_);
    return std::to_string(++ids_);
  }

  std::unique_ptr<detail::DeviceLink> connect(const std::string& id, int rank, int ranks,
                                              Device /*device*/) override {
    constexpr double kForEver = 1e6;
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<detail::Team>& streams = teams_[id];
    if (streams == nullptr)
      streams = std::make_shared<detail::Team>(detail::JobSize{.members = ranks}, nullptr, kForEver);
    return std::make_unique<SimulatedLink>(streams, rank);
  }

 private:
  std::mutex mutex_;
  int ids_ = 0;
  std::map<std::string, std::shared_ptr<detail::Team>> teams_;
};

}  // namespace

std::int64_t collectives_on_streams(int rank) { return reached.at(rank); }

void simulate_gpu_links() { detail::device_linker() = new SimulatedLinker; }

}  // namespace sluice::testing
