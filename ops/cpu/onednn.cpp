#include "ops/cpu/onednn.h"

#include <oneapi/dnnl/dnnl_debug.h>
#include <sluice/engine.h>
#include <sluice/error.h>

#include <algorithm>
#include <string>
#include <unordered_map>

#include "ops/cpu/runs.h"

namespace sluice::detail {
namespace {

dnnl::primitive make_primitive(const dnnl::primitive_desc_base& description) {
  try {
    return {description.get()};
  } catch (const dnnl::error& error) {
    throw_onednn_refusal(error);
  }
}

/// Returns a view (possibly null) of the primitive's own descriptor, since copying a matmul's takes 300 kB.
dnnl::memory::desc desc_of(const dnnl::primitive& primitive, int role) {
  constexpr bool kIsView = true;
  const auto* found =
      dnnl_primitive_desc_query_md(primitive.get_primitive_desc(), dnnl_query_exec_arg_md, role);
  return dnnl::memory::desc(const_cast<dnnl_memory_desc_t>(found), kIsView);
}

const dnnl::engine* start_onednn() {
  // Sluice caches whole kernels, so oneDNN's cache would mostly hold the primitives of evicted kernels.
  constexpr int kMostCached = 64;
  dnnl::set_primitive_cache_capacity(std::min(dnnl::get_primitive_cache_capacity(), kMostCached));
  return new dnnl::engine(dnnl::engine::kind::cpu, 0);  // kernels outlive statics
}

}  // namespace

const dnnl::engine& onednn_engine() {
  static const dnnl::engine* const engine = start_onednn();
  set_onednn_threads(default_engine().threads());
  return *engine;
}

bool onednn_has(dnnl::cpu_isa wanted) {
  const auto bits = static_cast<unsigned>(wanted);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

dnnl::primitive_attr onednn_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

dnnl::primitive_attr onednn_attributes(bool adds) {
  dnnl::post_ops after;
  if (adds) after.append_sum();
  dnnl::primitive_attr attributes = onednn_attributes();
  attributes.set_post_ops(after);
  return attributes;
}

dnnl::memory::data_type onednn_type(DType dtype) {
  return dtype == DType::bfloat16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

dnnl::memory::desc onednn_desc(const TensorType& type) {
  using Format = dnnl::memory::format_tag;
  constexpr std::array kTags = {Format::nchw, Format::nhwc, Format::nChw8c, Format::nChw16c};
  return {dnnl::memory::dims(type.shape.begin(), type.shape.end()), onednn_type(type.dtype),
          kTags.at(static_cast<std::size_t>(type.layout))};
}

void throw_onednn_refusal(const dnnl::error& error) {
  throw Error(std::string("oneDNN cannot make a kernel for these sizes and options: ") +
              dnnl_status2str(error.status));
}

dnnl::reorder::primitive_desc onednn_reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to) {
  return onednn_description<dnnl::reorder>(from, onednn_engine(), to, onednn_attributes());
}

OnednnStep::OnednnStep(const dnnl::primitive_desc_base& description, std::size_t& workspace)
    : primitive_(make_primitive(description)), scratch_(workspace, description.scratchpad_desc().get_size()) {
  constexpr std::size_t kGeneratedCode = std::size_t{64} << 10U;
  add_to_footprint(kGeneratedCode);
}

void OnednnStep::run(std::initializer_list<Argument> arguments, void* workspace) const {
  const dnnl::engine& engine = onednn_engine();
  std::unordered_map<int, dnnl::memory> memories;
  const auto bind = [&](const Argument& argument) {
    const auto [role, data, floats] = argument;
    if (data == nullptr) return;
    const dnnl::memory::desc desc =
        floats > 0 ? dnnl::memory::desc({floats}, dnnl::memory::data_type::f32, dnnl::memory::format_tag::a)
                   : desc_of(primitive_, role);
    if (desc && !desc.is_zero()) memories.emplace(role, dnnl::memory(desc, engine, const_cast<void*>(data)));
  };
  for (const Argument& argument : arguments) bind(argument);
  bind({.role = DNNL_ARG_SCRATCHPAD, .data = scratch_.in(workspace)});
  dnnl::stream stream = onednn_stream(engine);
  primitive_.execute(stream, memories);
  stream.wait();
}

}  // namespace sluice::detail
