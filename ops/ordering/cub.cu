#include "ops/ordering/cub.h"

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/permutation_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "ops/cuda/device_scope.h"
#include "ops/cuda/launch.h"

namespace sluice::detail::cuda {
namespace {

// Given a null workspace, each of CUB's calls only sets `bytes`.

SortPairs sort_pairs(const RadixSort& sort, SortPairs pairs, SortPairs spare, void* workspace,
                     std::size_t& bytes, cudaStream_t stream) {
  cub::DoubleBuffer<std::uint64_t> keys(pairs.keys, spare.keys);
  cub::DoubleBuffer<std::uint32_t> values(pairs.values, spare.values);
  check_runtime(
      cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, values, sort.count, 0, sort.bits, stream),
      "sort");
  return {keys.Current(), values.Current()};
}

struct LineAt {
  LineScan scan;
  __host__ __device__ std::uint32_t operator()(std::uint32_t step) const { return scan.line_at(step); }
};

struct ElementAt {
  LineScan scan;
  __host__ __device__ std::uint32_t operator()(std::uint32_t step) const { return scan.element_at(step); }
};

template <typename T, typename Total>
struct ValueAt {
  LineScan scan;
  const T* x;
  __host__ __device__ Total operator()(std::uint32_t step) const { return x[scan.element_at(step)]; }
};

template <typename T, typename Total>
cudaError_t scan_as(const LineScan& scan, const void* x, void* result, void* workspace, std::size_t& bytes,
                    cudaStream_t stream) {
  const thrust::counting_iterator<std::uint32_t> steps(0);
  return cub::DeviceScan::InclusiveSumByKey(
      workspace, bytes, thrust::make_transform_iterator(steps, LineAt{scan}),
      thrust::make_transform_iterator(steps, ValueAt<T, Total>{scan, static_cast<const T*>(x)}),
      thrust::make_permutation_iterator(static_cast<T*>(result),
                                        thrust::make_transform_iterator(steps, ElementAt{scan})),
      scan.count, ::cuda::std::equal_to<>(), stream);
}

void scan_lines(const LineScan& scan, const void* x, void* result, void* workspace, std::size_t& bytes,
                cudaStream_t stream) {
  const auto typed = scan.dtype == DType::float32   ? scan_as<float, double>
                     : scan.dtype == DType::float64 ? scan_as<double, double>
                                                    : scan_as<std::uint64_t, std::uint64_t>;
  check_runtime(typed(scan, x, result, workspace, bytes, stream), "scan");
}

}  // namespace

std::size_t RadixSort::workspace(Device device) const {
  const DeviceScope scope(device.index);
  std::size_t bytes = 0;
  sort_pairs(*this, {}, {}, nullptr, bytes, nullptr);
  return bytes;
}

SortPairs RadixSort::run(Stream& stream, SortPairs pairs, SortPairs spare, void* workspace,
                         std::size_t bytes) const {
  return sort_pairs(*this, pairs, spare, workspace, bytes, native(stream));
}

std::size_t LineScan::workspace(Device device) const {
  const DeviceScope scope(device.index);
  std::size_t bytes = 0;
  scan_lines(*this, nullptr, nullptr, nullptr, bytes, nullptr);
  return bytes;
}

void LineScan::run(Stream& stream, const void* x, void* result, void* workspace, std::size_t bytes) const {
  scan_lines(*this, x, result, workspace, bytes, native(stream));
}

}  // namespace sluice::detail::cuda
