#include "ops/recurrent/whole_layer.h"

#include <sluice/numerics.h>
#include <sluice/ops.h>

#include <algorithm>
#include <atomic>
#include <limits>

#include "ops/core/apply.h"
#include "ops/core/call_settings.h"

namespace sluice::detail {
namespace {

constinit std::atomic<ReserveSpaceBytes> library{nullptr};

/// cuDNN counts steps in 16 bits, and elements in 32.
bool suits_library(const RnnShape& form) {
  if (form.steps > std::numeric_limits<std::uint16_t>::max()) return false;
  const std::int64_t largest = std::max(
      form.weights(), form.steps * form.sequences * std::max(form.inputs, kSavedBlocks * form.units));
  return form.steps * form.sequences * form.inputs > 0 && largest <= std::numeric_limits<std::int32_t>::max();
}

Array or_zeros(const Array& given, const Shape& shape, Device device) {
  return given.defined() ? given : zeros(shape, {DType::float32, device});
}

}  // namespace

bool register_layer_library(ReserveSpaceBytes note_bytes) noexcept {
  library = note_bytes;
  return true;
}

std::optional<RecurrentResult> run_whole_layer(Cell cell, const Array& x, const RecurrentWeights& weights,
                                               const RecurrentState& initial,
                                               const RecurrentOptions& options) {
  const CallSettings& settings = call_settings();
  const Device device = settings.moves_operands ? default_device() : x.device();
  const RnnShape form{cell,
                      x.shape()[0],
                      x.shape()[1],
                      x.shape()[2],
                      weights.hidden.shape()[1],
                      numerics().tf32 == Tf32::convolutions_and_products};
  const ReserveSpaceBytes note_bytes = library;
  const bool is_float32 = std::ranges::all_of(
      std::initializer_list<Array>{x, weights.input, weights.hidden, weights.input_bias, weights.hidden_bias,
                                   initial.hidden, initial.cell},
      [](const Array& given) { return !given.defined() || given.dtype() == DType::float32; });
  // cuDNN needs the lengths on the host, and is deterministic only if an environment variable is set.
  if (!device.is_gpu() || note_bytes == nullptr || options.lengths.defined() || numerics().deterministic ||
      !is_float32 || settings.precision != DType::float32 || !suits_library(form)) {
    return std::nullopt;
  }

  const std::optional<std::int64_t> notes = note_bytes(form, device);
  if (!notes.has_value()) return std::nullopt;

  const auto in_order = [&](const Array& steps) { return options.reverse ? flip(steps, 0) : steps; };
  std::vector inputs{in_order(x),
                     concatenate({reshape(weights.input, {-1}), reshape(weights.hidden, {-1}),
                                  or_zeros(weights.input_bias, {form.rows()}, device),
                                  or_zeros(weights.hidden_bias, {form.rows()}, device)}),
                     full({form.sequences}, static_cast<double>(form.steps), {DType::int32, device}),
                     or_zeros(initial.hidden, {form.sequences, form.units}, device)};
  if (cell == Cell::lstm) inputs.push_back(or_zeros(initial.cell, {form.sequences, form.units}, device));
  const std::vector<Array> results =
      apply_into(std::make_shared<const WholeLayer>(form, *notes), inputs, {}, Where::current());
  return RecurrentResult{in_order(results[0]), {results[2], cell == Cell::lstm ? results[3] : Array()}};
}

std::vector<TensorType> WholeLayer::infer(std::span<const TensorType> inputs) const {
  std::vector types{inputs[0].with(Shape{form.steps, form.sequences, form.units}),
                    inputs[0].with(Shape{note_bytes}).with(DType::uint8)};
  types.insert(types.end(), inputs.begin() + 3, inputs.end());
  return types;
}

std::vector<Array> WholeLayer::gradient(const Backward& backward) const {
  require_first_gradient(name());
  const Array& output = backward.outputs[0];
  std::vector inputs{backward.inputs[0],  backward.inputs[1],
                     backward.inputs[2],  output,
                     backward.outputs[1], or_zeros(backward.gradients[0], output.shape(), output.device())};
  for (std::size_t state = 3; state < backward.inputs.size(); ++state) {
    inputs.push_back(backward.inputs[state]);
    inputs.push_back(or_zeros(backward.gradients[state - 1], {form.sequences, form.units}, output.device()));
  }
  std::vector<Array> gradients =
      apply_into(std::make_shared<const WholeLayerBackward>(form), inputs, {}, Where::current());
  gradients.insert(gradients.begin() + 2, Array());
  return gradients;
}

std::vector<TensorType> WholeLayerBackward::infer(std::span<const TensorType> inputs) const {
  std::vector types{inputs[0], inputs[1], inputs[6]};
  if (form.cell == Cell::lstm) types.push_back(inputs[8]);
  return types;
}

}  // namespace sluice::detail
