#pragma once

#include "io/onnx/read/operators.h"
#include "ops/core/call_settings.h"
#include "ops/core/recorder.h"

namespace sluice::detail::onnx {

/// Wraps an ONNX node as a layer of the model.
struct Layer {
  Node node;
  std::int64_t opset;
  const Operator* op;
  bool on_host;
  /// Lists the inputs that were computed on the host and must be copied to the model's device.
  std::vector<std::size_t> uploads{};
  std::vector<std::optional<double>> numbers{};

  [[nodiscard]] Arrays run(const LayerCall& call) const {
    return op->run(Call({node, opset}, call, numbers));
  }

  Arrays operator()(const LayerCall& given) const {
    if (!on_host && uploads.empty()) return run(given);
    LayerCall call = given;
    {
      const RecordingScope at_once(nullptr);
      const NoImplicitConversions as_given;
      if (on_host) {
        call.device = cpu();
        return run(call);
      }
      for (const std::size_t index : uploads) call.inputs[index] = to_device(call.inputs[index], call.device);
    }
    return run(call);
  }
};

}  // namespace sluice::detail::onnx
