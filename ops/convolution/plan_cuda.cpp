#include "ops/convolution/plan_cuda.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace sluice::detail::cuda {
namespace {

struct Operand {
  Descriptor::Attribute name;
  Shape ConvShapes::* shape;
};

/// Holds the names of cuDNN's descriptor attributes for one pass.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Attribute convolution;
  Descriptor::Attribute alpha;
  Descriptor::Attribute beta;
  /// The operands are in the order of `kConvolutionIds`.
  std::array<Operand, 3> operands;
};

/// This table is indexed by `ConvPass`.
constexpr std::array<PassNames, 3> kPasses{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     {{{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, &ConvShapes::x},
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, &ConvShapes::weight},
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, &ConvShapes::y}}}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     {{{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, &ConvShapes::y},
       {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, &ConvShapes::weight},
       {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, &ConvShapes::x}}}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     {{{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, &ConvShapes::x},
       {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, &ConvShapes::y},
       {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, &ConvShapes::weight}}}},
}};

cudnnDataType_t cudnn_type(DType dtype) {
  if (dtype == DType::float32) return CUDNN_DATA_FLOAT;
  return dtype == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

Descriptor channels_last_tensor(const Shape& shape, DType dtype, std::int64_t id) {
  const std::int64_t channels = shape[1];
  const std::int64_t row = shape[3] * channels;
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id});
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(dtype));
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {32});
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, {shape[0], channels, shape[2], shape[3]});
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES, {shape[2] * row, 1, row, channels});
  tensor.finalize();
  return tensor;
}

/// cuDNN infers the number of groups from the channel counts of the images and of the weight.
Descriptor cross_correlation(const Conv2dOptions& options) {
  Descriptor convolution(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  convolution.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  convolution.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION);
  convolution.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2});
  convolution.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {options.dilation.height, options.dilation.width});
  convolution.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {options.stride.height, options.stride.width});
  convolution.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {options.padding.height, options.padding.width});
  convolution.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {options.padding.height, options.padding.width});
  convolution.finalize();
  return convolution;
}

std::size_t values_in(const ConvShapes& shapes) {
  return static_cast<std::size_t>(shapes.x.size() + shapes.weight.size() + shapes.y.size());
}

/// Allows room for padded copies of the operands, but not for engines that need many times more.
std::size_t largest_workspace(const ConvShapes& shapes) {
  return std::max(std::size_t{256} << 20U, 4 * values_in(shapes) * sizeof(float));
}

/// A deterministic choice must not depend on the memory budget, so it always prefers a modest workspace.
std::size_t preferred_workspace(const ConvShapes& shapes, const ConvolutionNeeds& needs) {
  if (!needs.numerics.deterministic) return needs.workspace_limit;
  return std::max(std::size_t{16} << 20U, values_in(shapes) * size_of(needs.dtype));
}

}  // namespace

Plan plan_convolution(const Convolution& op, const ConvolutionNeeds& needs, const PlanTarget& target) {
  const PassNames& names = kPasses.at(static_cast<std::size_t>(op.pass));
  std::vector<Descriptor> parts;
  Descriptor operation(names.operation);
  operation.set(names.convolution, parts.emplace_back(cross_correlation(op.options)));
  for (std::size_t i = 0; i < names.operands.size(); ++i) {
    const Operand& operand = names.operands.at(i);
    parts.push_back(channels_last_tensor(op.shapes.*operand.shape, needs.dtype, kConvolutionIds.at(i)));
    operation.set(operand.name, parts.back());
  }
  operation.set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F);
  operation.set(names.beta, CUDNN_TYPE_FLOAT, needs.accumulate ? 1.0F : 0.0F);
  operation.finalize();
  parts.push_back(std::move(operation));
  const bool deterministic = needs.numerics.deterministic;
  return {std::move(parts),
          target,
          {.deterministic = deterministic,
           .tensor_cores = needs.dtype != DType::float32 || needs.numerics.tf32 != Tf32::off,
           .largest_workspace = largest_workspace(op.shapes),
           .preferred_workspace = preferred_workspace(op.shapes, needs),
           .refused_engines = needs.refused_engines,
           .seconds = deterministic ? nullptr : needs.seconds,
           .key = fmt::format("{}; {} of {} {} and {}; adds {}", needs.gpu,
                              to_string(Convolution(op.pass, op.shapes, op.options)), to_string(needs.dtype),
                              to_string(op.shapes.x), to_string(op.shapes.weight), needs.accumulate)}};
}

}  // namespace sluice::detail::cuda
