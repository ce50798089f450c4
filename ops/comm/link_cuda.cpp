// Implements collectives between GPUs with NCCL.
//
// In a process with several GPUs, NCCL would deadlock if CUDA allocated, freed or loaded a kernel while only
// some ranks had launched a collective, so their threads launch each together. NCCL also starts a thread for
// each of their collectives, as only a communicator that does not block can be aborted. With several
// processes a failure ends them all, so there it blocks and starts none.
#include <nccl.h>
#include <sluice/error.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "ops/comm/device_link.h"
#include "ops/cuda/device_scope.h"
#include "ops/cuda/grid.h"
#include "ops/cuda/status.h"
#include "ops/cuda/stream.h"

namespace sluice::detail::cuda {
namespace {

/// Returns whether the call has finished, and throws if it failed. `action` completes "NCCL cannot ...".
bool check_nccl(ncclResult_t status, const char* action) {
  if (status == ncclSuccess || status == ncclInProgress) return status == ncclSuccess;
  std::string message = std::string("NCCL cannot ") + action + ": " + ncclGetErrorString(status);
  std::string detail = ncclGetLastError(nullptr);
  std::ranges::replace(detail, '\n', ' ');
  throw Error(detail.empty() ? message : message + " (" + detail + ")");
}

/// Only a non-blocking communicator may be aborted from another thread. But NCCL then starts a thread for
/// each call, which must be polled until it has launched its kernel. A blocking communicator launches on the
/// calling thread, and waits for its peers only to connect. So the link blocks unless it must be abortable.
class NcclLink final : public DeviceLink {
 public:
  NcclLink(const ncclUniqueId& id, int rank, int ranks, Device device, Escape escape)
      : ranks_(ranks), device_(device.index) {
    const char* forced =
        std::getenv("NCCL_COMM_BLOCKING");  // NOLINT(concurrency-mt-unsafe): Sluice sets none
    if (escape == Escape::abort && forced != nullptr && std::string_view(forced) == "1")
      throw Error("with NCCL_COMM_BLOCKING=1 a failure would hang the GPUs of one process; unset it");
    const DeviceScope scope(device_);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = escape == Escape::exit ? 1 : 0;
    const bool connected =
        check_nccl(ncclCommInitRankConfig(&communicator_, ranks, id, rank, &config), "connect the GPUs");
    blocks_ = escape == Escape::exit && connected;  // NCCL_COMM_BLOCKING outranks the setting
  }
  ~NcclLink() override { NcclLink::abort(); }
  NcclLink(const NcclLink&) = delete;
  NcclLink& operator=(const NcclLink&) = delete;

  bool is_ready() override {
    const std::scoped_lock lock(mutex_);
    if (closed_ || is_in_blocking_call_) return true;
    ncclResult_t state = ncclSuccess;
    check_nccl(ncclCommGetAsyncError(communicator(), &state), "report its state");
    return check_nccl(state, "communicate");
  }

  void run(const Collective& collective, const void* in, void* out, Stream& stream) override {
    call([&](ncclComm_t nccl) { return start(collective, in, out, nccl, native(stream)); },
         "start a collective");
  }

  void convert(const OrderKeys& keys, std::int64_t count, Stream& stream) override {
    for_each(stream, count, keys);
  }

  void abort() noexcept override {
    const std::scoped_lock lock(mutex_);
    if (communicator_ != nullptr) ncclCommAbort(std::exchange(communicator_, nullptr));
  }

  void close() override {
    const DeviceScope scope(device_);
    call(ncclCommFinalize, "disconnect");
    const std::scoped_lock lock(mutex_);
    ncclComm_t finalized = communicator();
    communicator_ = nullptr;
    closed_ = true;
    check_nccl(ncclCommDestroy(finalized), "disconnect");
  }

 private:
  [[nodiscard]] ncclComm_t communicator() const {
    if (communicator_ == nullptr) throw Error("the link between the GPUs has been shut down");
    return communicator_;
  }

  template <typename Call>
  void call(Call nccl, const char* action) {
    std::unique_lock lock(mutex_);
    ncclComm_t open = communicator();
    // NCCL lets one thread at a time use a communicator, but the watcher must not wait for a call that hangs.
    is_in_blocking_call_ = blocks_;
    if (blocks_) lock.unlock();
    const ncclResult_t status = nccl(open);
    if (blocks_) lock.lock();
    is_in_blocking_call_ = false;
    if (check_nccl(status, action)) return;
    lock.unlock();
    // Yields at first: the shortest sleep outlasts a launch, and this thread has other GPU work to submit.
    const auto patient_from = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (!is_ready()) {
      if (std::chrono::steady_clock::now() < patient_from) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    }
  }

  ncclResult_t start(const Collective& collective, const void* in, void* out, ncclComm_t nccl,
                     cudaStream_t stream) const {
    using Kind = Collective::Kind;
    constexpr std::array kTypes = {ncclFloat32, ncclFloat64, ncclFloat16, ncclBfloat16,
                                   ncclInt32,   ncclInt64,   ncclUint8};
    constexpr std::array kCombinations = {ncclSum, ncclMax, ncclMin};
    const ncclDataType_t type = kTypes.at(static_cast<std::size_t>(collective.dtype));
    const ncclRedOp_t how = kCombinations.at(static_cast<std::size_t>(collective.combine));
    const auto count = static_cast<std::size_t>(collective.count);
    switch (collective.kind) {
      case Kind::all_reduce:
        return ncclAllReduce(in, out, count, type, how, nccl, stream);
      case Kind::broadcast:
        return ncclBroadcast(in, out, count, type, collective.root, nccl, stream);
      case Kind::reduce_scatter:
        return ncclReduceScatter(in, out, count / ranks_, type, how, nccl, stream);
      case Kind::all_gather:
        return ncclAllGather(in, out, count, type, nccl, stream);
      default:
        return ncclInvalidUsage;  // barriers run on the host
    }
  }

  int ranks_;
  int device_;
  std::mutex mutex_;
  ncclComm_t communicator_ = nullptr;
  bool blocks_ = false;
  bool is_in_blocking_call_ = false;
  bool closed_ = false;
};

class NcclLinker final : public DeviceLinker {
 public:
  // NCCL takes two ranks with different NCCL_HOSTIDs to be on different GPUs.
  std::string identify(Device device) override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device.index), "identify a GPU");
    const char* host = std::getenv("NCCL_HOSTID");  // NOLINT(concurrency-mt-unsafe): nothing sets it
    return std::string(static_cast<const char*>(properties.uuid.bytes), sizeof properties.uuid.bytes) +
           (host != nullptr ? host : "");
  }

  std::string new_id() override {
    ncclUniqueId id;
    check_nccl(ncclGetUniqueId(&id), "start");
    return {static_cast<const char*>(id.internal), sizeof id.internal};
  }

  std::unique_ptr<DeviceLink> connect(const std::string& bytes, int rank, int ranks, Device device,
                                      Escape escape) override {
    ncclUniqueId id;
    if (bytes.size() != sizeof id.internal) throw Error("rank 0 runs another NCCL, or none");
    std::memcpy(static_cast<char*>(id.internal), bytes.data(), bytes.size());
    return std::make_unique<NcclLink>(id, rank, ranks, device, escape);
  }
};

const bool link_registered = (device_linker() = new NcclLinker) != nullptr;

}  // namespace
}  // namespace sluice::detail::cuda
