// Implements the module's entry point and transfers through MPI. The calls are non-blocking, since a thread
// that waits inside MPI spins on a core that the workers need, and shuts out the heartbeats.
#include <fmt/format.h>
#include <sluice/error.h>
#include <unistd.h>

#include <array>
#include <limits>
#include <list>

#include "ops/comm/mpi/library.h"
#include "ops/comm/mpi/watch.h"
#include "ops/comm/network.h"

namespace sluice::detail::mpi {
namespace {

using namespace std::chrono_literals;
using Clock = Watch::Clock;
using Kind = Collective::Kind;

/// Startup may take this many timeouts, as processes start at different times and are silent until all have.
constexpr double kStartingTimeouts = 5;

int checked_count(std::int64_t count, const char* unit) {
  if (count <= std::numeric_limits<int>::max()) return static_cast<int>(count);
  throw Error(fmt::format("MPI moves at most 2147483647 {} at once, but got {}", unit, count));
}

int checked_bytes(std::size_t bytes) { return checked_count(static_cast<std::int64_t>(bytes), "bytes"); }

class MpiNetwork final : public Network {
 public:
  explicit MpiNetwork(const Deadlines& deadlines)
      : mpi_(library(kStartingTimeouts * deadlines.timeout)),
        timeout_(deadlines.timeout),
        watch_(mpi_, deadlines) {
    using Text = std::array<char, 300>;
    mpi_.in_job = true;
    Text host{};
    Text own{};
    gethostname(host.data(), host.size() - 1);
    fmt::format_to_n(own.data(), own.size() - 1, "pid {} on {}", getpid(), host.data());
    mpi_.witness.summon(fmt::format("sluice: the job ends: MPI rank {} ({}) has been killed or has crashed",
                                    mpi_.rank, own.data()));
    std::vector<Text> all(mpi_.size);
    MpiNetwork::gather(&own, all.data(), sizeof own);
    for (const Text& place : all) places_.emplace_back(place.data());
    watch_.set_places(places_);
  }

  [[nodiscard]] int process() const override { return mpi_.rank; }
  [[nodiscard]] const std::vector<std::string>& places() const override { return places_; }

  void gather(const void* own, void* all, std::size_t bytes) override {
    const int count = checked_bytes(bytes);
    MPI_Request request = MPI_REQUEST_NULL;
    call([&] { return MPI_Iallgather(own, count, MPI_BYTE, all, count, MPI_BYTE, mpi_.everyone, &request); });
    wait({&request, 1});
  }

  // This call blocks, but only briefly, since the processes have just synchronized.
  void choose_workers(int count) override {
    worker_count_ = count;
    call([&] {
      return MPI_Comm_split(mpi_.everyone, mpi_.rank < count ? 0 : MPI_UNDEFINED, mpi_.rank, &workers_);
    });
  }

  void run(const Collective& collective, void* buffer) override {
    watch_.count_collective();
    const int count = checked_count(collective.count, "elements");
    MPI_Request request = MPI_REQUEST_NULL;
    call([&] { return start(collective, count, buffer, &request); });
    wait({&request, 1});
  }

  void exchange(std::span<const Outgoing> sent, std::span<const Incoming> received) override {
    std::vector<MPI_Request> requests;
    for (const Incoming& message : received) {
      const int bytes = checked_bytes(message.bytes);
      call([&] {
        return MPI_Irecv(message.data, bytes, MPI_BYTE, message.from, values_tag, mpi_.everyone,
                         &requests.emplace_back());
      });
    }
    for (const Outgoing& message : sent) requests.push_back(start_sending(message));
    wait(requests);
  }

  int receive_request(void* request, std::size_t bytes) override {
    MPI_Request receipt = MPI_REQUEST_NULL;
    call([&] {
      return MPI_Irecv(request, static_cast<int>(bytes), MPI_BYTE, MPI_ANY_SOURCE, request_tag, mpi_.everyone,
                       &receipt);
    });
    MPI_Status status{};
    poll([&](int* done) { return MPI_Test(&receipt, done, &status); });
    return status.MPI_SOURCE;
  }

  void send_later(const Outgoing& message, std::shared_ptr<const void> owner) override {
    std::erase_if(unsent_, [&](Unsent& earlier) {
      int done = 0;
      call([&] { return MPI_Test(&earlier.request, &done, MPI_STATUS_IGNORE); });
      return done != 0;
    });
    unsent_.push_back({.request = start_sending(message), .owner = std::move(owner)});
  }

  void leave() override {
    for (Unsent& each : unsent_) wait({&each.request, 1});
    watch_.leave();
    if (workers_ != MPI_COMM_NULL) call([&] { return MPI_Comm_free(&workers_); });
    mpi_.witness.dismiss();
    mpi_.in_job = false;
  }

  [[noreturn]] void abort(const std::string& reason) noexcept override { end_job(mpi_, reason); }

 private:
  struct Unsent {
    MPI_Request request;
    std::shared_ptr<const void> owner;
  };

  template <typename Call>
  void call(Call mpi_call) {
    std::unique_lock lock(mpi_.mutex);
    const int status = mpi_call();
    if (status == MPI_SUCCESS) return;
    const std::string cause = explain(status);
    lock.unlock();
    // The usual cause is a lost process, which the heartbeats can name.
    std::this_thread::sleep_for(std::chrono::duration<double>((1.5 * timeout_) + 1));
    end_job(mpi_, fmt::format("a transfer of MPI rank {} has failed: {}", mpi_.rank, cause));
  }

  /// Polls with backoff, as MPI moves data only inside its calls. A slow test means that more data is coming.
  template <typename Test>
  void poll(Test test) {
    constexpr auto kShortest = 20us;
    constexpr auto kLongest = 1000us;
    for (std::chrono::microseconds pause = kShortest;; pause = std::min(pause * 3 / 2, kLongest)) {
      int done = 0;
      const Clock::time_point start = Clock::now();
      call([&] { return test(&done); });
      if (done != 0) return;
      if (Clock::now() - start > 2 * kShortest) pause = kShortest;
      std::this_thread::sleep_for(pause);
    }
  }

  void wait(std::span<MPI_Request> requests) {
    watch_.set_waiting(true);
    for (MPI_Request& request : requests) {
      poll([&](int* done) { return MPI_Test(&request, done, MPI_STATUS_IGNORE); });
    }
    watch_.set_waiting(false);
  }

  MPI_Request start_sending(const Outgoing& message) {
    const int bytes = checked_bytes(message.bytes);
    MPI_Request request = MPI_REQUEST_NULL;
    call([&] {
      return MPI_Isend(message.data, bytes, MPI_BYTE, message.to,
                       message.is_request ? request_tag : values_tag, mpi_.everyone, &request);
    });
    return request;
  }

  int start(const Collective& collective, int count, void* buffer, MPI_Request* request) const {
    const std::array<MPI_Datatype, 7> types = {MPI_FLOAT,   MPI_DOUBLE,  MPI_UINT16_T, MPI_UINT16_T,
                                               MPI_INT32_T, MPI_INT64_T, MPI_BYTE};
    const std::array<MPI_Op, 3> combinations = {MPI_SUM, MPI_MAX, MPI_MIN};
    MPI_Datatype type = types.at(static_cast<std::size_t>(collective.dtype));
    const auto own = mpi_.own_operations.find({collective.dtype, collective.combine});
    MPI_Op how = own != mpi_.own_operations.end()
                     ? own->second
                     : combinations.at(static_cast<std::size_t>(collective.combine));
    switch (collective.kind) {
      case Kind::all_reduce:
        return MPI_Iallreduce(MPI_IN_PLACE, buffer, count, type, how, workers_, request);
      case Kind::broadcast:
        return MPI_Ibcast(buffer, count, type, collective.root, workers_, request);
      case Kind::reduce_scatter:
        return MPI_Ireduce_scatter_block(MPI_IN_PLACE, buffer, count / worker_count_, type, how, workers_,
                                         request);
      case Kind::all_gather:
        return MPI_Iallgather(MPI_IN_PLACE, 0, type, buffer, count, type, workers_, request);
      default:
        return MPI_Ibarrier(workers_, request);
    }
  }

  Library& mpi_;
  double timeout_;
  Watch watch_;
  std::vector<std::string> places_;
  MPI_Comm workers_ = MPI_COMM_NULL;
  int worker_count_ = 1;
  std::list<Unsent> unsent_;
};

}  // namespace
}  // namespace sluice::detail::mpi

extern "C" [[gnu::visibility("default")]] sluice::detail::Network* sluice_mpi_network(
    const sluice::detail::Deadlines& deadlines) {
  return new sluice::detail::mpi::MpiNetwork(deadlines);
}
