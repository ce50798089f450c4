// This file wraps cuBLASLt's matmul in a GPU kernel.
#pragma once

#include <optional>

#include "ops/cuda/trial/trial.h"
#include "ops/elementwise/epilogue.h"
#include "ops/matmul/plain.h"

namespace sluice::detail::cuda {

/// `Library` is cuBLASLt, `ReferenceMatmul`, or a test double for cuBLASLt. The library adds the addend
/// unless it is null, and adds the bias if `adds_bias()` is true.
template <typename Library>
class MatmulKernel final : public Kernel {
 public:
  template <typename Setting>
  MatmulKernel(const Matmul& op, const KernelRequest& request, const Setting& setting)
      : epilogue_(op.epilogue),
        library_(op, request, setting),
        rest_(op.epilogue, request.outputs[0], library_.adds_bias()) {
    needs_.workspace = library_.workspace();
  }

  void run(const KernelCall& call) const override {
    library_.run(call, epilogue_.addend_in(call));
    rest_.finish(call);
  }

  [[nodiscard]] const Library& library() const { return library_; }

 private:
  Epilogue epilogue_;
  Library library_;
  LibraryEpilogue rest_;
};

/// Runs the reference matmul, with one thread for every `stride`-th element of the result.
class ReferenceMatmul {
 public:
  ReferenceMatmul(const Matmul& op, const KernelRequest& request, std::int64_t stride)
      : plan_(op, request), stride_(stride) {}

  [[nodiscard]] static std::size_t workspace() { return 0; }
  [[nodiscard]] static bool adds_bias() { return true; }
  void run(const KernelCall& call, const void* addend) const;

 private:
  PlainMatmul plan_;
  std::int64_t stride_;
};

template <typename Library>
bool register_matmul_library() noexcept {
  const auto choose = [](const Op& op, const KernelRequest& request) {
    return choose_algorithm<MatmulKernel, Library, ReferenceMatmul>(FastPath::cublaslt,
                                                                    static_cast<const Matmul&>(op), request);
  };
  const auto make = [choose](const Op& op, const KernelRequest& request) {
    return make_with_transposes(op, request, choose);
  };
  return register_kernel({typeid(Matmul), Device::Kind::gpu, make, {.floats = Floats::all}});
}

}  // namespace sluice::detail::cuda
