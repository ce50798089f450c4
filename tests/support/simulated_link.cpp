// The ranks' streams meet in shared memory, and pass their data through it a chunk at a time.
#include "tests/support/simulated_link.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/futex.h>
#include <sluice/error.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstring>

#include "ops/comm/device_link.h"
#include "tests/support/simulated_gpu.h"

namespace sluice::testing {
namespace {

using detail::Collective;
using Kind = Collective::Kind;

std::array<std::atomic<std::int64_t>, SimulatedGpu::kDevices> reached;

/// One rank's view of the shared memory: a barrier, each rank's input, and the result.
class Fabric {
 public:
  Fabric(const std::string& path, int rank, int ranks)
      : rank_(rank), ranks_(ranks), bytes_(kChunk * (1 + (2 * ranks_))) {
    const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
    const bool has_size = file >= 0 && ftruncate(file, static_cast<off_t>(bytes_)) == 0;
    void* memory = has_size ? mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    if (file >= 0) close(file);
    if (memory == MAP_FAILED) throw Error("the simulated link cannot map " + path);
    barrier_ = static_cast<Barrier*>(memory);
  }
  ~Fabric() { munmap(barrier_, bytes_); }
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;

  void run(const Collective& collective, const std::byte* in, std::byte* out) {
    const std::size_t bytes = collective.bytes();
    const std::size_t kept = collective.kind == Kind::reduce_scatter ? bytes / ranks_ : bytes;
    const std::size_t first_kept = collective.kind == Kind::reduce_scatter ? rank_ * kept : 0;
    for (std::size_t begin = 0; begin < bytes; begin += kChunk) {
      const std::size_t size = std::min(kChunk, bytes - begin);
      std::memcpy(input(rank_), in + begin, size);
      if (!meet([&] { combine(collective, size); })) return;
      if (collective.kind == Kind::all_gather) {
        for (std::size_t rank = 0; rank < ranks_; ++rank)
          std::memcpy(out + (rank * bytes) + begin, result(rank), size);
        continue;
      }
      const std::size_t from = std::max(begin, first_kept);
      const std::size_t to = std::min(begin + size, first_kept + kept);
      if (from < to) std::memcpy(out + (from - first_kept), result(0) + (from - begin), to - from);
    }
  }

  void abort() { advance(kAborted); }

 private:
  static constexpr std::size_t kChunk = 1 << 16;
  static constexpr std::uint32_t kAborted = 1;

  struct Barrier {
    std::atomic<std::size_t> arrived;
    /// Twice the meetings that have ended, plus `kAborted`.
    std::atomic<std::uint32_t> state;
  };

  [[nodiscard]] std::byte* input(std::size_t rank) const {
    return reinterpret_cast<std::byte*>(barrier_) + (kChunk * (1 + rank));
  }
  [[nodiscard]] std::byte* result(std::size_t rank) const { return input(ranks_ + rank); }

  void combine(const Collective& collective, std::size_t size) const {
    if (collective.kind == Kind::all_gather) {
      for (std::size_t rank = 0; rank < ranks_; ++rank) std::memcpy(result(rank), input(rank), size);
      return;
    }
    std::memcpy(result(0), input(collective.root), size);
    const auto count = static_cast<std::int64_t>(size / size_of(collective.dtype));
    for (std::size_t rank = 1; rank < ranks_ && collective.kind != Kind::broadcast; ++rank)
      combine_into(collective.dtype, collective.combine, result(0), input(rank), count);
  }

  /// The last rank to come runs `action`. Returns false once any has aborted.
  template <typename Action>
  bool meet(const Action& action) {
    const std::uint32_t before = barrier_->state;
    if ((before & kAborted) != 0) return false;
    if (++barrier_->arrived == ranks_) {
      barrier_->arrived = 0;
      action();
      advance(0);
    }
    while (barrier_->state == before) syscall(SYS_futex, &barrier_->state, FUTEX_WAIT, before, nullptr);
    return (barrier_->state & kAborted) == 0;
  }

  void advance(std::uint32_t flags) {
    barrier_->state |= flags;
    barrier_->state += 2;
    syscall(SYS_futex, &barrier_->state, FUTEX_WAKE, INT_MAX);
  }

  std::size_t rank_;
  std::size_t ranks_;
  std::size_t bytes_;
  Barrier* barrier_ = nullptr;
};

class SimulatedLink final : public detail::DeviceLink {
 public:
  SimulatedLink(std::shared_ptr<Fabric> fabric, Device device)
      : fabric_(std::move(fabric)), device_(device.index) {}

  bool is_ready() override { return true; }
  void abort() noexcept override { fabric_->abort(); }
  void close() override {}

  void run(const Collective& collective, const void* in, void* out, detail::Stream& stream) override {
    if (collective.compares_floats()) throw Error("NCCL would drop a NaN in this maximum or minimum");
    enqueue(stream, [=, fabric = fabric_, device = device_] {
      ++reached.at(device);
      fabric->run(collective, static_cast<const std::byte*>(in), static_cast<std::byte*>(out));
    });
  }

  void convert(const detail::OrderKeys& keys, std::int64_t count, detail::Stream& stream) override {
    enqueue(stream, [=] {
      for (std::int64_t index = 0; index < count; ++index) keys(index);
    });
  }

 private:
  std::shared_ptr<Fabric> fabric_;
  int device_;
};

class SimulatedLinker final : public detail::DeviceLinker {
 public:
  std::string identify(Device device) override { return fmt::format("{} {}", getpid(), device.index); }

  /// The memory has no name to outlive a killed job. Its file stays open until the next job.
  std::string new_id() override {
    if (const int last = file_.exchange(memfd_create("simulated link", MFD_CLOEXEC)); last >= 0) close(last);
    return fmt::format("/proc/{}/fd/{}", getpid(), file_.load());
  }

  std::unique_ptr<detail::DeviceLink> connect(const std::string& id, int rank, int ranks, Device device,
                                              detail::Escape /*escape*/) override {
    return std::make_unique<SimulatedLink>(std::make_shared<Fabric>(id, rank, ranks), device);
  }

 private:
  std::atomic<int> file_ = -1;
};

}  // namespace

std::int64_t collectives_on_streams(int device) { return reached.at(device); }

void simulate_gpu_links() { detail::device_linker() = new SimulatedLinker; }

}  // namespace sluice::testing
