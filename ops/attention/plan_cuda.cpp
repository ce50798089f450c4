#include "ops/attention/plan_cuda.h"

// Otherwise the module would link the driver, and could not load without one.
#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <sluice/error.h>

void* cudnn_frontend::cudnn_dlhandle = dlopen("libcudnn.so.9", RTLD_LAZY);

namespace sluice::detail::cuda {
namespace {

namespace fe = cudnn_frontend;
using fe::graph::Graph;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

/// A tensor's id is its index among the kernel's inputs or outputs, plus one of these.
constexpr std::int64_t kFirstInput = 1;
constexpr std::int64_t kFirstOutput = 16;

/// The front end reports some failures by a status, and others by exceptions of its own.
template <typename Call>
void check_front_end(std::string_view action, const Call& call) {
  std::string reason;
  try {
    fe::error_t status = call();
    if (status.is_good()) return;
    reason = status.get_message();
  } catch (const std::runtime_error& error) {
    reason = error.what();
  }
  throw Error(fmt::format("cuDNN cannot {}: {}", action, reason.substr(0, reason.find('\n'))));
}

template <typename Attributes>
Attributes scoring_of(const AttentionCall& call) {
  Attributes attributes;
  attributes.set_attn_scale(static_cast<float>(call.rule.scale));
  if (call.rule.causal_offset) attributes.set_causal_mask(true);
  // The bound counts the query's own key, as the window does.
  if (call.rule.window.value_or(INT64_MAX) < call.inputs[1].shape[2])
    attributes.set_diagonal_band_left_bound(static_cast<int>(call.rule.window.value_or(0)));
  return attributes;
}

void place(fe::graph::Tensor_attributes& tensor, const Region& region, std::int64_t id, bool is_float32) {
  tensor.set_uid(id)
      .set_dim({region.shape.begin(), region.shape.end()})
      .set_stride({region.strides.begin(), region.strides.end()});
  if (is_float32) tensor.set_data_type(fe::DataType_t::FLOAT);
}

void describe(const AttentionCall& call, Graph* graph) {
  // Before this version, a replayed backward pass could fault if the keys were no multiple of 128.
  constexpr std::size_t kOldest = 91501;
  if (cudnnGetVersion() < kOldest) throw Error("attention needs cuDNN 9.15.1");
  graph->set_io_data_type(call.dtype == DType::float16 ? fe::DataType_t::HALF : fe::DataType_t::BFLOAT16)
      .set_intermediate_data_type(fe::DataType_t::FLOAT)
      .set_compute_data_type(fe::DataType_t::FLOAT);
  std::vector<Tensor> in;
  for (const Region& region : call.inputs) {
    fe::graph::Tensor_attributes tensor;
    place(tensor, region, kFirstInput + std::ssize(in), in.size() == 5);
    in.push_back(graph->tensor(tensor));
  }
  std::vector<Tensor> out;
  if (call.is_backward) {
    const std::array gradients = graph->sdpa_backward(
        in[0], in[1], in[2], in[4], in[3], in[5],
        scoring_of<fe::graph::SDPA_backward_attributes>(call).set_deterministic_algorithm(
            call.is_deterministic));
    out.assign(gradients.begin(), gradients.end());
  } else {
    const std::array results =
        graph->sdpa(in[0], in[1], in[2],
                    scoring_of<fe::graph::SDPA_attributes>(call).set_generate_stats(call.outputs.size() > 1));
    out.assign(results.begin(), results.end());
  }
  for (std::int64_t i = 0; i < std::ssize(call.outputs); ++i)
    place(out[i]->set_output(true), call.outputs[i], kFirstOutput + i, i == 1 && !call.is_backward);
}

}  // namespace

AttentionPlan::AttentionPlan(const AttentionCall& call, cudnnHandle_t handle, int architecture)
    : graph_(std::make_shared<Graph>()) {
  // Otherwise the front end loads a CUDA runtime to ask, and refuses to if two are installed.
  graph_->set_sm_version(architecture);
  check_front_end("plan attention", [&] {
    describe(call, graph_.get());
    return graph_->build(handle, {fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK});
  });
}

AttentionPlan::AttentionPlan(const AttentionCall& call, std::string_view properties)
    : graph_(std::make_shared<Graph>()) {
  const auto device = std::make_shared<fe::DeviceProperties>();
  check_front_end("describe a GPU",
                  [&] { return device->deserialize({properties.begin(), properties.end()}); });
  graph_->set_device_properties(device).set_sm_version(90);
  check_front_end("plan attention", [&] {
    describe(call, graph_.get());
    return graph_->build({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK});
  });
}

std::size_t AttentionPlan::workspace() const { return graph_->get_workspace_size(); }

void AttentionPlan::run(cudnnHandle_t handle, const KernelCall& call) const {
  std::unordered_map<std::int64_t, void*> addresses;
  for (std::int64_t id = kFirstInput; const void* input : call.inputs)
    addresses[id++] = const_cast<void*>(input);
  for (std::int64_t id = kFirstOutput; void* output : call.outputs) addresses[id++] = output;
  check_front_end("run attention", [&] { return graph_->execute(handle, addresses, call.workspace); });
}

}  // namespace sluice::detail::cuda
