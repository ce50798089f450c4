// Declares operators on flat buffers, which hold many arrays so that one transfer carries them all.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/comm/codec.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {

/// Returns how many floats an array of `count` elements takes in a flat buffer, including padding.
constexpr std::int64_t flat_size(std::int64_t count) {
  return (count + kFlatUnit - 1) / kFlatUnit * kFlatUnit;
}

/// Returns where each array lies in a flat buffer. Packing fills the gaps between them with zeros.
std::vector<Range> flat_ranges(std::span<const TensorType> arrays);

struct FlatOp : Op {
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = 0, .keeps_devices = true}; }
};

/// (arrays...) -> flat. An array that is already in its place is not copied, and the callers of kernels
/// arrange for most arrays to be in place.
struct PackFlat final : FlatOp {
  [[nodiscard]] std::string_view name() const override { return "pack"; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
};

/// (flat) -> arrays... An array that is already in its place is not copied.
struct UnpackFlat final : FlatOp {
  explicit UnpackFlat(std::vector<Shape> results) : shapes(std::move(results)) {}
  [[nodiscard]] std::string_view name() const override { return "unpack"; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  std::vector<Shape> shapes;
};

using CopyOnDevice = void (*)(const KernelCall& call, float* to, const float* from, std::int64_t count);

/// Calls `copy` for each array of a `PackFlat` or an `UnpackFlat` that is out of place.
void move_arrays(const KernelCall& call, std::span<const Range> ranges, bool packs, CopyOnDevice copy);
/// Returns how many floats `move_arrays` has had to copy since the process started.
std::int64_t floats_copied_by_packing();

template <CopyOnDevice Copy>
class UnpackKernel final : public Kernel {
 public:
  UnpackKernel(const UnpackFlat& /*op*/, const KernelRequest& request)
      : ranges_(flat_ranges(request.outputs)) {}

  void run(const KernelCall& call) const override { move_arrays(call, ranges_, false, Copy); }

 private:
  std::vector<Range> ranges_;
};

/// (flat, residual) -> (codes, residual), for a range of the buffer; see `EncodeWord` and `EncodeBlock`.
/// The codes are held as int64.
struct Encode final : FlatOp {
  Encode(const Codec& code, Range part) : codec(code), range(part) {}
  [[nodiscard]] std::string_view name() const override { return "encode"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override { return output == 1 ? slots(1) : 0; }

  [[nodiscard]] EncodeWord functor(const KernelCall& call) const;

  Codec codec;
  Range range;
};

/// (flat, codes) -> flat, with a range replaced by the sum of one or more senders' codes.
struct Decode final : FlatOp {
  Decode(const Codec& code, Range part) : codec(code), range(part) {}
  [[nodiscard]] std::string_view name() const override { return "decode"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(0); }

  [[nodiscard]] DecodeValue functor(const KernelCall& call, const TensorType& codes) const;

  Codec codec;
  Range range;
};

void describe_range(Attributes& attributes, Range range);
void describe_codec(Attributes& attributes, const Codec& codec);

/// Throws unless the kernel runs in place. An operator that writes only a range of a buffer needs that to
/// preserve the rest, and it is always possible for a buffer that is not also a result.
void check_in_place(const KernelCall& call);

}  // namespace sluice::detail
