// These wrappers run oneDNN on the engine's worker threads.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <oneapi/dnnl/dnnl.hpp>

#include "ops/core/tensor_type.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {

/// Returns oneDNN's engine, and sets the thread count of the primitives that this thread creates next.
const dnnl::engine& onednn_engine();

/// Returns attributes that make a primitive take its scratchpad from its caller.
dnnl::primitive_attr onednn_attributes();

/// Returns attributes that also make the primitive accumulate into its result, if `adds` is set.
dnnl::primitive_attr onednn_attributes(bool adds);

/// These take float32 or bfloat16.
dnnl::memory::data_type onednn_type(DType dtype);
dnnl::memory::desc onednn_desc(const TensorType& type);

/// Rethrows a oneDNN error as an `Error`, the only type that gets the operator's name and the user's line.
[[noreturn]] void throw_onednn_refusal(const dnnl::error& error);

/// Creates a primitive descriptor. `arguments` are the constructor's arguments that follow the engine.
template <typename Primitive, typename... Arguments>
typename Primitive::primitive_desc onednn_description(const Arguments&... arguments) {
  try {
    return typename Primitive::primitive_desc(onednn_engine(), arguments...);
  } catch (const dnnl::error& error) {
    throw_onednn_refusal(error);
  }
}

dnnl::reorder::primitive_desc onednn_reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to);

/// Wraps a primitive so that any number of threads may run it at once.
class OnednnStep {
 public:
  struct Argument {
    int role;
    /// A null pointer omits the argument.
    const void* data;
    /// If this is not 0, the argument is a vector of this many floats that the primitive does not describe.
    std::int64_t floats = 0;
  };

  /// Reserves the primitive's scratchpad in `workspace`.
  OnednnStep(const dnnl::primitive_desc_base& description, std::size_t& workspace);
  void run(std::initializer_list<Argument> arguments, void* workspace) const;

 private:
  dnnl::primitive primitive_;
  Scratch scratch_;
};

/// Returns whether oneDNN uses this instruction set on this machine.
bool onednn_has(dnnl::cpu_isa wanted);

// The build picks the version of these functions that suits oneDNN's threading runtime.
dnnl::stream onednn_stream(const dnnl::engine& engine);
void set_onednn_threads(int threads);

}  // namespace sluice::detail
