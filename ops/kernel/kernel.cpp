// This file holds the kernel registry and the cache of prepared kernels.
#include "ops/kernel/kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "engine/support/bounded_cache.h"
#include "memory/heap.h"
#include "ops/kernel/elements.h"

namespace sluice::detail {
namespace {

struct KernelTable {
  std::mutex mutex;
  std::vector<KernelEntry> entries;
};

KernelTable& kernel_table() {
  static auto* const table = new KernelTable;  // never freed: a static's destructor may call an operator
  return *table;
}

/// Returns the cache key, which encodes everything that a kernel depends on.
std::string key_of(const Op& op, const KernelRequest& request) {
  std::string bytes{static_cast<char>(request.numerics.deterministic),
                    static_cast<char>(request.numerics.tf32)};
  bytes.reserve(256);
  append_identity(bytes, op);
  for (const TensorType& type : request.inputs) append_identity(bytes, type);
  bytes += '>';
  for (const TensorType& type : request.outputs) append_identity(bytes, type);
  for (std::size_t i = 0; i < request.views.size(); ++i) {
    bytes += request.is_aligned(i) ? '|' : '/';
    const Region* view = request.view(i);
    if (view == nullptr) continue;
    // A GPU's widest load needs 16 bytes.
    if (request.device.is_gpu() && view->offset * size_of(request.inputs[i].dtype) % 16 != 0) bytes += '/';
    append_identity(bytes, TensorType{.shape = view->strides});
  }
  if (request.workspace_limit != SIZE_MAX) bytes += fmt::format("<{}", request.workspace_limit);
  return bytes;
}

/// Sums what `add_to_footprint` has been given on this thread.
thread_local constinit std::size_t footprint_so_far = 0;

class KernelCache {
 public:
  std::shared_ptr<const Kernel> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<const Kernel>* found = kernels_.find(key);
    return found == nullptr ? nullptr : *found;
  }

  void insert(std::string key, const std::shared_ptr<const Kernel>& kernel) {
    std::unique_lock lock(mutex_);
    for (const auto& evicted : kernels_.insert(std::move(key), kernel, kernel->footprint()))
      evicted_bytes_ += evicted->footprint();
    if (evicted_bytes_ < kCapacity) return;
    // Evicted kernels leave holes of about 300 kB in the heap of each thread that created one.
    evicted_bytes_ = 0;
    lock.unlock();
    release_free_pages();
  }

 private:
  static constexpr std::size_t kCapacity = std::size_t{64} << 20U;

  std::mutex mutex_;
  BoundedCache<std::shared_ptr<const Kernel>> kernels_{kCapacity};
  std::size_t evicted_bytes_ = 0;
};

std::string label_of(const Op& op, const KernelRequest& request) {
  const std::span<const TensorType> shown = request.inputs.empty() ? request.outputs : request.inputs;
  std::string label(op.name());
  constexpr std::size_t kMostShown = 8;
  if (shown.size() > kMostShown) label += fmt::format(" of {} arrays", shown.size());
  for (std::size_t i = 0; i < shown.size() && shown.size() <= kMostShown; ++i) {
    const char* before_last = i == 0 ? " of " : " and ";
    label += i == 0 || i + 1 == shown.size() ? before_last : ", ";
    label += to_string(shown[i].shape);
  }
  return request.device == cpu() ? label : label + " on " + to_string(request.device);
}

}  // namespace

void Kernel::run_together(std::span<const KernelRun> runs) const {
  for (const auto& [kernel, call] : runs) kernel->run(call);
}

std::string Kernel::explain(const Fault& fault) const {
  return fmt::format("it met the value {}", fault.value);
}

Layout Kernel::input_layout(std::size_t index) const {
  return index < needs_.input_layouts.size() ? needs_.input_layouts[index] : Layout::row_major;
}

Layout Kernel::output_layout(std::size_t index) const {
  return index < needs_.output_layouts.size() ? needs_.output_layouts[index] : Layout::row_major;
}

void add_to_footprint(std::size_t bytes) { footprint_so_far += bytes; }

bool register_kernel(KernelEntry entry) {
  KernelTable& table = kernel_table();
  const std::scoped_lock lock(table.mutex);
  table.entries.push_back(std::move(entry));
  return true;
}

std::vector<KernelEntry> registered_kernels() {
  KernelTable& table = kernel_table();
  const std::scoped_lock lock(table.mutex);
  return table.entries;
}

bool is_float64_or_integral(const Op& /*op*/, const KernelRequest& request) {
  return !fits_float(request.inputs[0].dtype);
}

std::optional<KernelEntry> find_kernel(const Op& op, const KernelRequest& request) {
  KernelTable& table = kernel_table();
  const std::scoped_lock lock(table.mutex);
  const KernelEntry* general = nullptr;
  for (auto entry = table.entries.rbegin(); entry != table.entries.rend(); ++entry) {
    if (entry->device != request.device.kind || entry->op != typeid(op)) continue;
    const KernelFilter accepts = entry->options.accepts;
    if (accepts != nullptr && accepts(op, request)) return *entry;
    if (accepts == nullptr && general == nullptr) general = &*entry;
  }
  return general == nullptr ? std::nullopt : std::optional(*general);
}

std::shared_ptr<const Kernel> prepare_kernel(const Op& op, const KernelRequest& request) {
  static auto* const cache = new KernelCache;  // never freed, like the table
  std::string key = key_of(op, request);
  if (std::shared_ptr<const Kernel> cached = cache->find(key)) return cached;

  if (request.device.is_gpu()) gpu_backend(request.device);  // its kernels register as the module loads
  const std::optional<KernelEntry> entry = find_kernel(op, request);
  if (!entry.has_value()) throw Error("there is no kernel for " + to_string(request.device));
  const bool widens = entry->options.floats == Floats::float32 && has_16_bit_operand(request);
  const std::size_t footprint_before = footprint_so_far;
  const std::shared_ptr<Kernel> kernel =
      widens ? make_widened(entry->make, op, request) : entry->make(op, request);
  // A GPU's kernels hold their libraries' plans, and are part of CUDA graphs.
  kernel->footprint_ =
      (std::size_t{request.device.is_gpu() ? 16U : 4U} << 10U) + footprint_so_far - footprint_before;
  kernel->algorithm_ = entry->options.algorithm;
  kernel->name_length_ = op.name().size();
  kernel->label_ = label_of(op, request);
  cache->insert(std::move(key), kernel);
  return kernel;
}

std::shared_ptr<const Kernel> prepare_kernel(const Op& op, KernelRequest request,
                                             std::span<std::optional<Region>> views) {
  request.views = views;
  std::vector<std::optional<Region>> strided(views.begin(), views.end());
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (request.view(i) != nullptr && request.view(i)->is_contiguous() && request.is_aligned(i))
      strided[i].reset();
  }
  request.views = strided;
  if (std::ranges::none_of(strided, &std::optional<Region>::has_value)) request.views = {};
  std::shared_ptr<const Kernel> kernel = prepare_kernel(op, request);
  for (std::size_t i = 0; i < views.size(); ++i) {
    const bool is_read =
        strided[i].has_value()
            ? contains(kernel->needs().strided_inputs, i)
            : stored_as(request.inputs[i], kernel->input_layout(i)).layout == Layout::row_major;
    if (!is_read) views[i].reset();
  }
  return kernel;
}

Device running_device(std::span<const TensorType> inputs, std::span<const TensorType> outputs) {
  const bool from_gpu_to_host = !outputs[0].device.is_gpu() && !inputs.empty() && inputs[0].device.is_gpu();
  return from_gpu_to_host ? inputs[0].device : outputs[0].device;
}

}  // namespace sluice::detail
