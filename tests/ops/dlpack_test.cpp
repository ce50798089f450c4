#include <dlpack/dlpack.h>
#include <sluice/sluice.h>

#include <array>
#include <atomic>
#include <thread>

#include "ops/core/eager.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::dlpack_test {
namespace {

/// Another library's (2, 3) floats.
struct Foreign {
  alignas(64) std::array<float, 7> memory{0, 1, 2, 3, 4, 5, 6};
  std::array<std::int64_t, 2> shape{2, 3};
  std::array<std::int64_t, 2> strides{3, 1};
  std::atomic<int> deletions = 0;
  DLManagedTensorVersioned tensor{
      {1, 0},
      this,
      [](DLManagedTensorVersioned* self) { ++static_cast<Foreign*>(self->manager_ctx)->deletions; },
      0,
      {memory.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), strides.data(), 0}};
};

TEST_CASE("an imported tensor shares its memory until the last array is gone") {
  Foreign foreign;
  Array x = from_dlpack(&foreign.tensor);
  foreign.memory[1] = 10;
  x *= 2;
  CHECK(values(x) == Floats{0, 20, 4, 6, 8, 10});
  CHECK(foreign.memory[5] == 10);
  CHECK(foreign.deletions == 0);
  x = {};
  while (foreign.deletions == 0) std::this_thread::yield();  // a worker may be the last to let go
  CHECK(foreign.deletions == 1);
}

TEST_CASE("a tensor that cannot be shared is refused and stays the caller's, or is copied on request") {
  Foreign foreign;
  const auto import = [&] { return from_dlpack(&foreign.tensor, {.may_copy = true}); };
  foreign.tensor.dl_tensor.byte_offset = 4;
  check_throws([&] { from_dlpack(&foreign.tensor); }, {"from_dlpack:", "(2, 3)", "aligned", "may_copy"});
  CHECK(foreign.deletions == 0);
  CHECK(values(import()) == Floats{1, 2, 3, 4, 5, 6});
  CHECK(foreign.deletions == 1);

  foreign.tensor.dl_tensor.byte_offset = 0;
  foreign.tensor.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  check_throws([&] { from_dlpack(&foreign.tensor); }, {"read-only"});
  foreign.tensor.flags = 0;
  foreign.strides = {1, 2};
  check_throws([&] { from_dlpack(&foreign.tensor); }, {"row-major"});
  CHECK(values(import()) == Floats{0, 2, 4, 1, 3, 5});
  foreign.tensor.dl_tensor.dtype = {kDLInt, 16, 1};
  check_throws([&] { from_dlpack(&foreign.tensor); }, {"16 bits"});
}

TEST_CASE("an exported array of each type is described, shared and kept alive") {
  for (const auto& [dtype, code] : {std::pair{DType::float32, kDLFloat},
                                    {DType::float64, kDLFloat},
                                    {DType::float16, kDLFloat},
                                    {DType::bfloat16, kDLBfloat},
                                    {DType::int32, kDLInt},
                                    {DType::int64, kDLInt},
                                    {DType::uint8, kDLUInt},
                                    {DType::boolean, kDLBool}}) {
    Array x = ones({2, 3}, {dtype});
    DLManagedTensorVersioned* tensor = to_dlpack(x);
    const DLTensor& view = tensor->dl_tensor;
    CHECK(view.dtype.code == code);
    CHECK(view.dtype.bits == 8 * size_of(dtype));
    CHECK(view.device.device_type == (default_device().is_gpu() ? kDLCUDA : kDLCPU));
    CHECK(Shape{view.ndim, view.shape[0], view.shape[1], view.strides[0], view.strides[1]} ==
          Shape{2, 2, 3, 3, 1});
    assign_slice(x, {{1}}, zeros({})).wait();
    x = {};
    const Array back = from_dlpack(tensor);
    CHECK(back.dtype() == dtype);
    CHECK(values(back) == Floats{1, 1, 1, 0, 0, 0});
  }
}

TEST_CASE("images that are stored in another order are exported as a copy, which says so") {
  const Array plain = randn({2, 8, 3, 3});
  DLManagedTensorVersioned* tensor =
      to_dlpack(detail::in_layout(plain, detail::Layout::channels_last, Where::current()));
  CHECK(tensor->flags == DLPACK_FLAG_BITMASK_IS_COPIED);
  CHECK(values(from_dlpack(tensor)) == values(plain));
}

}  // namespace
}  // namespace sluice::testing::dlpack_test
