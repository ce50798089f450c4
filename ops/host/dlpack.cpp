#include <dlpack/dlpack.h>
#include <sluice/dlpack.h>

#include <array>
#include <cstring>

#include "engine/scheduler/scheduler.h"
#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/core/eager.h"
#include "ops/core/lazy_copy.h"
#include "ops/core/region.h"
#include "ops/kernel/walks.h"

namespace sluice {
namespace detail {
namespace {

/// The codes are listed in the order of `DType`.
constexpr std::array kCodes = {kDLFloat, kDLFloat, kDLFloat, kDLBfloat, kDLInt, kDLInt, kDLUInt, kDLBool};

DLDataType described(DType dtype) {
  return {static_cast<std::uint8_t>(kCodes.at(static_cast<std::size_t>(dtype))),
          static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_from(DLDataType given) {
  for (std::size_t i = 0; i < kCodes.size(); ++i) {
    const DLDataType own = described(static_cast<DType>(i));
    if (own.code == given.code && own.bits == given.bits && given.lanes == 1) return static_cast<DType>(i);
  }
  throw Error(fmt::format("no array holds elements of code {}, {} bits and {} lanes", given.code, given.bits,
                          given.lanes));
}

Device device_from(DLDevice given) {
  if (given.device_type == kDLCPU || given.device_type == kDLCUDAHost) return cpu();
  require(given.device_type == kDLCUDA, "takes tensors on the CPU or on CUDA, but got the device type {}",
          static_cast<int>(given.device_type));
  gpu_backend(gpu(given.device_id));
  return gpu(given.device_id);
}

/// Gets an array's address once no other node is using the array.
struct ClaimNode final : Node {
  ClaimNode(Storage& claimed, Where called_at) : storage(&claimed) {
    uses.push_back({claimed.variable, Access::update});
    where = called_at;
  }
  void run(Stream* /*stream*/) override { address = storage->block.data(); }
  [[nodiscard]] std::string label() const override { return "to_dlpack"; }

  Storage* storage;
  void* address = nullptr;
};

struct Exported {
  DLManagedTensorVersioned managed{};  // NOLINT(bugprone-invalid-enum-default-initialization)
  StoragePtr storage;
  Region region;
};

/// Returns the reason why the tensor's memory cannot be shared, or null if it can be.
const char* obstacle_to_sharing(const DLManagedTensorVersioned& tensor, const void* data,
                                const StridedWalk& walk, Device device) {
  if ((tensor.flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0) return "it is read-only";
  if (walk.axes > 1 || (walk.size[0] > 1 && walk.stride[0].first != 1))
    return "it is not dense and row-major";
  if (reinterpret_cast<std::uintptr_t>(data) % (device.is_gpu() ? 256 : 64) == 0) return nullptr;
  return device.is_gpu() ? "it is not aligned to 256 bytes" : "it is not aligned to 64 bytes";
}

Array copied(const std::byte* data, const StridedWalk& walk, const TensorType& type) {
  const HostArray host = make_host_array(type.shape, type.dtype);
  const auto bytes = static_cast<std::int64_t>(size_of(type.dtype));
  for (std::int64_t i = 0, size = type.shape.size(); i < size; ++i)
    std::memcpy(static_cast<std::byte*>(host.data) + (i * bytes), data + (walk.at(i).first * bytes), bytes);
  return host.array;
}

void release(DLManagedTensorVersioned* tensor) {
  if (tensor->deleter != nullptr) tensor->deleter(tensor);
}

}  // namespace
}  // namespace detail

DLManagedTensorVersioned* to_dlpack(const Array& x, Where where) {
  using detail::Exported;
  x.wait(where);
  const detail::StoragePtr storage =
      detail::data_of(detail::in_layout(x, detail::Layout::row_major, where)).storage;
  const detail::WriteGuard writing(storage);
  ++storage->lazy.writers;  // the other library may write at any time
  detail::ClaimNode claim(*storage, where);
  detail::default_scheduler().run_here(claim);

  auto* exported = new Exported{.storage = storage, .region = detail::Region(x.shape())};
  exported->managed = {
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = exported,
      .deleter = [](DLManagedTensorVersioned* self) { delete static_cast<Exported*>(self->manager_ctx); },
      .flags = storage == detail::data_of(x).storage ? 0 : DLPACK_FLAG_BITMASK_IS_COPIED,
      .dl_tensor = {.data = claim.address,
                    .device = x.device().is_gpu() ? DLDevice{kDLCUDA, x.device().index} : DLDevice{kDLCPU, 0},
                    .ndim = x.rank(),
                    .dtype = detail::described(x.dtype()),
                    .shape = const_cast<std::int64_t*>(exported->region.shape.begin()),
                    .strides = const_cast<std::int64_t*>(exported->region.strides.begin()),
                    .byte_offset = 0}};
  return &exported->managed;
}

Array from_dlpack(DLManagedTensorVersioned* tensor, const DLPackOptions& options, Where where) {
  using detail::require;
  return detail::checked_call("from_dlpack", where, [&] {
    require(tensor != nullptr, "the tensor is null");
    require(tensor->version.major == DLPACK_MAJOR_VERSION, "takes DLPack 1, but got version {}",
            tensor->version.major);
    const DLTensor& given = tensor->dl_tensor;
    require(given.ndim >= 0 && given.ndim <= Shape::kMaxRank, "an array has at most {} axes, but got {}",
            Shape::kMaxRank, given.ndim);
    const auto listed = [&](const std::int64_t* first) { return Shape(std::span(first, given.ndim)); };
    const detail::TensorType type{listed(given.shape), detail::dtype_from(given.dtype),
                                  detail::device_from(given.device)};
    detail::check_shape(type.shape);
    if (type.bytes() == 0) {
      detail::release(tensor);
      return detail::new_array(type, type.device);
    }

    std::byte* data = static_cast<std::byte*>(given.data) + given.byte_offset;
    const detail::StridedWalk walk = detail::strided_walk(
        type.shape, given.strides == nullptr ? detail::Region(type.shape).strides : listed(given.strides));
    if (const char* obstacle = detail::obstacle_to_sharing(*tensor, data, walk, type.device)) {
      require(options.may_copy && !type.device.is_gpu(), "cannot share {}, as {}; {}", to_string(type),
              obstacle, type.device.is_gpu() ? "copy it in its own library" : "give {.may_copy = true}");
      Array copy = detail::copied(data, walk, type);
      detail::release(tensor);
      return copy;
    }
    Array shared = detail::new_array(type, type.device);
    ++detail::data_of(shared).storage->lazy.writers;
    detail::data_of(shared).storage->block.borrow(
        data, std::shared_ptr<DLManagedTensorVersioned>(tensor, detail::release));
    return shared;
  });
}

}  // namespace sluice
