#include "tests/support/splits.h"

#include <fmt/format.h>
#include <sluice/sluice.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <numeric>
#include <utility>

#include "engine/scheduler/shared_loop.h"
#include "graph/ir/trace.h"
#include "graph/plan/plan.h"
#include "models/models.h"
#include "ops/core/apply.h"

namespace sluice::testing {
namespace {

using namespace detail;

/// Null unless a step is being counted.
std::vector<StepKernel>* counted = nullptr;

/// Takes a kernel's place in the plan, and only counts its calls.
class CountingKernel final : public Kernel {
 public:
  explicit CountingKernel(StepKernel real) : real_(std::move(real)) {
    needs_ = real_.kernel->needs();
    needs_.checks_values = false;
  }

  void run(const KernelCall& /*call*/) const override {
    if (counted == nullptr) return;
    auto found = std::ranges::find(*counted, real_.kernel, &StepKernel::kernel);
    if (found == counted->end()) found = counted->insert(found, real_);
    found->label = label();
    ++found->calls;
  }

 private:
  StepKernel real_;
};

bool replace_kernels() {
  for (const KernelEntry& entry : registered_kernels()) {
    if (entry.device != Device::Kind::cpu) continue;
    const auto make = [real = entry.make, algorithm = std::string(entry.options.algorithm)](
                          const Op& op, const KernelRequest& request) {
      return std::make_unique<CountingKernel>(
          StepKernel{.kernel = real(op, request),
                     .name = std::string(op.name()) + (algorithm.empty() ? "" : ", " + algorithm),
                     .label = {},
                     .inputs = {request.inputs.begin(), request.inputs.end()},
                     .outputs = {request.outputs.begin(), request.outputs.end()}});
    };
    register_kernel({entry.op, entry.device, make, entry.options});
  }
  return true;
}

/// It is only planned, since ResNet-50's arena would take 11 GB.
Plan plan_training(nn::Sequential& net, const Shape& images) {
  optim::Sgd sgd(net.parameters(), {.momentum = 0.9, .weight_decay = 1e-4});
  const auto trace = std::make_shared<Trace>();
  const Array x = trace->add_argument({.shape = images}, "images");
  const Array y = trace->add_argument({.shape = {images[0]}, .dtype = DType::int64}, "labels");
  const Array loss = cross_entropy(net(x), y);
  sgd.minimize(loss);
  return make_plan(trace->finish(std::vector{loss}), {});
}

/// Zeros, which take no memory until they are written.
class Buffer {
 public:
  explicit Buffer(std::size_t bytes)
      : bytes_(bytes + 1),
        data_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                   0)) {
    if (data_ == MAP_FAILED) throw std::bad_alloc();
  }
  ~Buffer() { munmap(data_, bytes_); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  [[nodiscard]] void* data() const { return data_; }

  /// Gives it huge pages, as the pools do, and ordinary values.
  void fill() {
    constexpr std::size_t kPeriod = 1021;
    madvise(data_, bytes_, MADV_HUGEPAGE);
    auto* values = static_cast<float*>(data_);
    const std::size_t count = bytes_ / sizeof(float);
    for (std::size_t i = 0; i < std::min(count, kPeriod); ++i)
      values[i] = static_cast<float>(1 + (i * 389 % kPeriod)) / kPeriod;
    for (std::size_t i = kPeriod; i < count; i += kPeriod)
      std::copy_n(values, std::min(kPeriod, count - i), values + i);
  }

 private:
  std::size_t bytes_;
  void* data_;
};

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Runs a kernel on memory of its own, and stands in for the workers.
class Recorder final : public LoopRunner {
 public:
  Recorder(const StepKernel& kernel, bool times) : kernel_(*kernel.kernel), times_(times) {
    std::vector<TensorType> inputs = kernel.inputs;
    for (std::size_t stage = 0; const OpPtr& packing : kernel_.needs().packing) {
      const TensorType packed = packing->infer({&inputs[1], 1})[0];
      const TensorType before = std::exchange(inputs[1], packed);
      if (stage++ > 0) inputs.push_back(before);
    }
    for (const TensorType& type : inputs) inputs_.push_back(allocate(type.bytes(), type.dtype));
    for (const TensorType& type : kernel.outputs) outputs_.push_back(allocate(type.bytes(), type.dtype));
    workspace_ = allocate(kernel_.needs().workspace, DType::float32);
  }

  KernelWork record() {
    work_ = {};
    Fault fault{};
    const ScopedRole role({.loops = this});
    const double start = now();
    kernel_.run({.inputs = inputs_, .outputs = outputs_, .workspace = workspace_, .fault = &fault});
    work_.serial = times_ ? work_.serial + now() - start : 0;
    return work_;
  }

  void run(const ParallelLoop& loop) override {
    const double start = now();
    const LoopSplit split(loop, default_engine().threads());
    LoopWork& shares = work_.loops.emplace_back(split.shares());
    for (int share = 0; share < split.shares(); ++share) {
      const ScopedRole role({.in_shared_loop = true, .worker = share});
      for (int piece = split.first_piece(share); piece < split.first_piece(share + 1); ++piece) {
        const double before = now();
        if (times_) split.run(piece);
        const double work = times_
                                ? now() - before
                                : static_cast<double>(split.first_item(piece + 1) - split.first_item(piece));
        shares[share].push_back(work);
      }
    }
    work_.serial -= now() - start;
  }

 private:
  void* allocate(std::size_t bytes, DType dtype) {
    Buffer& buffer = buffers_.emplace_back(bytes);
    if (times_ && dtype == DType::float32) buffer.fill();
    return buffer.data();
  }

  const Kernel& kernel_;
  bool times_;
  std::deque<Buffer> buffers_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  void* workspace_ = nullptr;
  KernelWork work_;
};

void keep_least(KernelWork& least, const KernelWork& other) {
  least.serial = std::min(least.serial, other.serial);
  for (std::size_t loop = 0; loop < least.loops.size(); ++loop) {
    for (std::size_t share = 0; share < least.loops[loop].size(); ++share) {
      std::vector<double>& pieces = least.loops[loop][share];
      for (std::size_t piece = 0; piece < pieces.size(); ++piece)
        pieces[piece] = std::min(pieces[piece], other.loops.at(loop).at(share).at(piece));
    }
  }
}

}  // namespace

std::string Workload::name() const {
  return fmt::format("ResNet-{} {}, batch {}", layers, trains ? "training" : "inference", batch);
}

std::vector<Workload> resnet_workloads() {
  std::vector<Workload> all;
  for (const int layers : {110, 50}) {
    for (const bool trains : {true, false}) {
      for (const int batch : {128, 1}) all.push_back({layers, batch, trains});
    }
  }
  return all;
}

std::vector<StepKernel> kernels_of(const Workload& workload) {
  [[maybe_unused]] static const bool replaced = replace_kernels();
  const std::int64_t side = workload.layers == 50 ? 224 : 28;
  const Shape images{workload.batch, 3, side, side};
  nn::Sequential net = models::resnet(
      {.image_shape = {3, side, side}, .classes = side == 224 ? 1000 : 10, .layers = workload.layers});
  std::vector<StepKernel> kernels;
  const auto count = [&](const auto& run_step) {
    wait_all();
    counted = &kernels;
    run_step();
    wait_all();
    counted = nullptr;
  };
  if (workload.trains) {
    const Plan plan = plan_training(net, images);
    count([&] {
      for (const Step& step : plan.program.steps) step.kernel->run({});
    });
  } else {
    const Array x = zeros(images);
    const Predictor predictor(net, x);
    count([&] { predictor(x).wait(); });
  }
  return kernels;
}

double total_work(const LoopWork& loop) {
  double total = 0;
  for (const std::vector<double>& pieces : loop) total += std::reduce(pieces.begin(), pieces.end());
  return total;
}

double longest_work(const LoopWork& loop, int workers) {
  std::vector<std::deque<double>> left;
  std::size_t pieces = 0;
  for (const std::vector<double>& share : loop)
    pieces += left.emplace_back(share.begin(), share.end()).size();
  std::vector<double> ends(workers);
  for (; pieces > 0; --pieces) {
    const auto worker = static_cast<std::size_t>(std::ranges::min_element(ends) - ends.begin());
    std::size_t share = worker % left.size();
    while (left[share].empty()) share = (share + 1) % left.size();
    ends[worker] += share == worker ? left[share].front() : left[share].back();
    share == worker ? left[share].pop_front() : left[share].pop_back();
  }
  return std::ranges::max(ends);
}

KernelWork time_pieces(const StepKernel& kernel) {
  constexpr double kSeconds = 0.01;
  Recorder recorder(kernel, true);
  const double start = now();
  KernelWork least = recorder.record();
  for (int runs = 1; runs < 2 || (runs < 20 && now() - start < kSeconds * kernel.calls); ++runs)
    keep_least(least, recorder.record());
  return least;
}

KernelWork count_items(const StepKernel& kernel) { return Recorder(kernel, false).record(); }

}  // namespace sluice::testing
