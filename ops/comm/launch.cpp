#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/parallel/communicator.h>

#include <atomic>
#include <set>
#include <thread>

#include "engine/scheduler/pushing.h"
#include "engine/scheduler/scheduler.h"
#include "ops/comm/communicate.h"
#include "ops/comm/job.h"
#include "ops/comm/server/server.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"
#include "ops/random/random.h"

namespace sluice::detail {
namespace {

using parallel::Communicator;
using parallel::LaunchOptions;
using Body = std::function<void(const Communicator&)>;

void check_options(const Body& body, const LaunchOptions& options) {
  constexpr double kLongest = 1e9;
  require(body != nullptr, "the function is empty");
  require(active_recorder() == nullptr, "it cannot be called while a graph is being recorded");
  require(options.servers >= 0 && options.devices_per_process >= 0,
          "the numbers of servers and of devices per process must not be negative");
  for (const double seconds : {options.timeout_seconds, options.patience_seconds}) {
    require(seconds > 0 && seconds <= kLongest, "a timeout must be above 0 and at most {:g} s, but is {}",
            kLongest, seconds);
  }
}

/// Allows only one `launch` at a time in a process, because MPI serves one job at a time.
class OnlyLaunch {
 public:
  OnlyLaunch() { require(!running().exchange(true), "another launch is running in this process"); }
  ~OnlyLaunch() { running() = false; }
  OnlyLaunch(const OnlyLaunch&) = delete;
  OnlyLaunch& operator=(const OnlyLaunch&) = delete;

 private:
  static std::atomic<bool>& running() {
    static std::atomic<bool> flag;
    return flag;
  }
};

/// Runs the ranks of one worker process.
class Worker {
 public:
  Worker(const Body& body, const LaunchOptions& options, const Part& part, Network* network, Where where)
      : body_(body),
        options_(options),
        part_(part),
        network_(network),
        where_(where),
        team_(std::make_shared<Team>(part.size, network, options.patience_seconds)) {}

  void run() {
    {
      std::vector<std::jthread> others;
      for (int member = 1; member < part_.size.members; ++member)
        others.emplace_back(&Worker::run_rank, this, member);
      run_rank(0);
    }
    team_->close();
    team_->rethrow();
    const Request stop{.verb = Request::Verb::stop};
    for (int server = 0; server < part_.size.servers; ++server) {
      const Outgoing message{
          .to = part_.size.processes + server, .data = &stop, .bytes = sizeof stop, .is_request = true};
      network_->exchange({&message, 1}, {});
    }
  }

 private:
  void run_rank(int member) {
    const auto rank = std::make_shared<Rank>(team_, member, part_.devices[member]);
    const ScopedSettings settings;
    const OwnRandomSequence random({.seed = random_.seed, .draws = random_.draws, .rank = rank->number()},
                                   member == 0);
    {
      const OwnBacklog backlog(default_scheduler());
      try {
        call_settings() = {.device = cpu()};
        set_default_device(rank->device());
        const Communicator world = CommunicatorAccess::wrap(rank);
        if (rank->device().is_gpu() && world.size() > 1) connect_gpus(world);
        rank->description = describe_job(world);
        body_(world);
        wait_all(where_);
        if (world.size() > 1) meet(rank, Collective::Kind::end, where_).wait(where_);
      } catch (const std::exception& error) {
        team_->abandon(fmt::format("rank {}: {}", rank->number(), error.what()), std::current_exception());
      } catch (...) {
        team_->abandon(fmt::format("rank {} threw something that is not a std::exception", rank->number()),
                       std::current_exception());
      }
    }
    rank->end();
    forget_consequences();
  }

  /// Discards failures that followed from abandoning the job, so that they do not surface at a later wait.
  void forget_consequences() const {
    try {
      team_->check();
    } catch (const Error&) {
      const OwnBacklog none(default_scheduler());
      try {
        wait_all();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      }
    }
  }

  void connect_gpus(const Communicator& world) const {
    DeviceLinker* linker = device_linker();
    if (linker == nullptr) return;
    Rank& rank = *CommunicatorAccess::rank(world);
    const std::vector<std::string> gpus = gather_texts(linker->identify(rank.device()), world, where_);
    if (std::set(gpus.begin(), gpus.end()).size() < gpus.size()) return;  // they sum through the host
    const auto connect = [&](RankScope among) {
      const int first = among == RankScope::all ? 0 : team_->rank_of(0);
      const std::string id =
          gather_texts(rank.number() == first ? linker->new_id() : "", world, where_)[first];
      rank.connect(among, [&] {
        return linker->connect(id, rank.number() - first, team_->ranks(among), rank.device(),
                               network_ != nullptr ? Escape::exit : Escape::abort);
      });
    };
    connect(RankScope::all);
    if (world.servers() > 0 && world.processes() > 1 && part_.size.members > 1) connect(RankScope::process);
  }

  [[nodiscard]] std::string describe_job(const Communicator& world) const {
    std::string line = fmt::format("rank {}: {}", world.rank(), to_string(world.device()));
    if (network_ != nullptr) line += ", " + network_->places()[world.process()];
    if (world.device().is_gpu() && options_.devices.size() > 1) {
      std::vector<std::string> peers;
      for (const Device other : options_.devices) {
        if (other != world.device() && has_peer_access(world.device(), other))
          peers.push_back(to_string(other));
      }
      line += peers.empty() ? ", no peer access" : fmt::format(", peer access to {}", fmt::join(peers, " "));
    }
    std::string text = fmt::format("{}\n", fmt::join(gather_texts(line, world, where_), "\n"));
    for (int server = 0; server < world.servers(); ++server) {
      text += fmt::format("server {}: {}\n", server, network_->places()[world.processes() + server]);
    }
    return text;
  }

  const Body& body_;
  const LaunchOptions& options_;
  const Part& part_;
  Network* network_;
  Where where_;
  std::shared_ptr<Team> team_;
  RandomSequence random_ = current_random_sequence();
};

}  // namespace
}  // namespace sluice::detail

void sluice::parallel::launch(const std::function<void(const Communicator&)>& body,
                              const LaunchOptions& options, Where where) {
  using namespace detail;
  std::optional<OnlyLaunch> only;
  const std::unique_ptr<Network> network = checked_call("launch", where, [&] {
    check_options(body, options);
    only.emplace();
    return join_network({.timeout = options.timeout_seconds, .patience = options.patience_seconds});
  });
  try {
    const Part part = find_part(network.get(), options);
    if (part.devices.empty()) {
      serve(*network, part.size.processes);
    } else {
      if (part.core_sharers > 1) share_cores(part.core_sharers);
      Worker(body, options, part, network.get(), where).run();
    }
  } catch (const std::exception& error) {
    if (network != nullptr) network->abort(error.what());
    throw;
  }
  if (network != nullptr) network->leave();
}
