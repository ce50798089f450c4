#include "tools/batching.h"

#include <fmt/format.h>
#include <sluice/autograd.h>
#include <sluice/ops.h>

#include <algorithm>
#include <bit>

namespace sluice::tools {
namespace {

/// Returns the size of the first axis, or 0 unless all the arrays have that axis with the same size.
std::int64_t rows_of(const Arrays& arrays) {
  const auto rows = [](const Array& each) { return each.rank() == 0 ? 0 : each.shape()[0]; };
  if (arrays.empty()) return 0;
  const std::int64_t first = rows(arrays.front());
  return std::ranges::all_of(arrays, [&](const Array& each) { return rows(each) == first; }) ? first : 0;
}

Arrays take_rows(Arrays arrays, std::int64_t start, std::int64_t stop) {
  for (Array& each : arrays) each = slice(each, 0, {.start = start, .stop = stop});
  return arrays;
}

Arrays on_device(Arrays arrays, Device device) {
  for (Array& each : arrays) each = to_device(each, device);
  return arrays;
}

/// Moves a batch to the default device, and pads it if the model's batch size is fixed.
Arrays prepared(const Network& network, Arrays batch) {
  const std::int64_t rows = rows_of(batch);
  if (const std::int64_t lacking = fixed_batch_size(network) - rows; rows > 0 && lacking > 0) {
    for (Array& each : batch) each = concatenate({each, repeat(slice(each, 0, {.stop = 1}), lacking, 0)});
  }
  return on_device(batch, default_device());
}

/// Returns whether samples are independent: each output has a row per sample, and that row does not change
/// when the other samples are removed.
bool rows_are_apart(const Network& network, const Arrays& inputs) try {
  const NoGrad no_grad;
  const std::int64_t fixed = fixed_batch_size(network);
  const std::int64_t rows = std::min<std::int64_t>({rows_of(inputs), 3, fixed > 0 ? fixed : 3});
  if (rows < 2) return true;
  // Pick samples that are far apart, as neighbours are often alike.
  const Slice spread{.step = std::max<std::int64_t>((rows_of(inputs) - 1) / 2, 1)};
  Arrays samples;
  for (const Array& input : inputs) samples.push_back(slice(slice(input, 0, spread), 0, {.stop = rows}));
  const Arrays together = network.call(prepared(network, samples));
  const Arrays alone = network.call(prepared(network, take_rows(samples, 1, 2)));
  if (rows_of(together) != std::max(rows, fixed) || rows_of(alone) != std::max<std::int64_t>(1, fixed))
    return false;
  return std::ranges::equal(take_rows(together, 1, 2), take_rows(alone, 0, 1),
                            [](const Array& first, const Array& second) {
                              if (first.shape() != second.shape()) return false;
                              const Array expected = astype(first, DType::float32);
                              return max(abs(astype(second, DType::float32) - expected)).item<float>() <=
                                     1e-4F * max(abs(expected)).item<float>();
                            });
} catch (const Error&) {
  return false;  // if the fault is not the batch size, the run itself reports it
}

}  // namespace

std::int64_t fixed_batch_size(const Network& network) {
  const Shape shape = network.inputs.empty() ? Shape() : network.inputs.front().shape.value_or(Shape());
  return shape.rank() == 0 ? 0 : std::max<std::int64_t>(shape[0], 0);
}

std::int64_t choose_batch_size(const Network& network, std::int64_t values_in_sample, int flag) {
  constexpr std::int64_t kValuesInBatch = std::int64_t{1} << 21U;
  constexpr std::int64_t kMostSamples = 256;
  if (const std::int64_t fixed = fixed_batch_size(network); fixed > 0) return fixed;
  if (flag > 0) return flag;
  const auto samples = static_cast<std::uint64_t>(
      std::clamp<std::int64_t>(kValuesInBatch / values_in_sample, 1, kMostSamples));
  return static_cast<std::int64_t>(std::bit_floor(samples));
}

std::vector<Arrays> split_into_batches(const Network& network, const Arrays& inputs, int flag) {
  const std::int64_t rows = rows_of(inputs);
  if (rows == 0) return {inputs};
  std::int64_t values = 0;
  for (const Array& input : inputs) values += input.size() / rows;
  const std::int64_t size = choose_batch_size(network, values, flag);
  const bool is_fixed = fixed_batch_size(network) > 0;
  if (rows == size || (rows < size && !is_fixed)) return {inputs};
  if (!rows_are_apart(network, inputs)) {
    if (is_fixed)
      throw Error(fmt::format("the model takes exactly {} rows, but the input has {}", size, rows));
    if (flag == 0) return {inputs};
    throw Error("the model does not take the input's rows one by one, so leave out --batch-size");
  }
  std::vector<Arrays> batches;
  for (std::int64_t start = 0; start < rows; start += size)
    batches.push_back(take_rows(inputs, start, start + size));
  return batches;
}

Runner::Runner(const Network& network, DType precision, std::vector<Arrays> calibration)
    : network_(network), precision_(precision) {
  if (calibration.empty()) return;
  for (Arrays& batch : calibration) batch = prepared(network, batch);
  predictor_ = Predictor::quantized(network.call, calibration);
}

Arrays Runner::operator()(const Arrays& batch) {
  const Arrays inputs = prepared(network_, batch);
  if (!predictor_.has_value())
    predictor_.emplace(network_.call, inputs, PredictorOptions{.precision = precision_});
  Arrays outputs = on_device((*predictor_)(inputs), cpu());
  if (rows_of(inputs) == rows_of(batch)) return outputs;
  if (rows_of(outputs) == rows_of(inputs)) return take_rows(outputs, 0, rows_of(batch));
  throw Error(fmt::format("the model takes {} rows at a time, not {}", rows_of(inputs), rows_of(batch)));
}

Arrays join_batches(const std::vector<Arrays>& batches) {
  if (batches.size() == 1) return batches.front();
  Arrays joined;
  for (std::size_t output = 0; output < batches.front().size(); ++output) {
    Arrays parts;
    for (const Arrays& batch : batches) parts.push_back(batch[output]);
    joined.push_back(concatenate(parts));
  }
  return joined;
}

}  // namespace sluice::tools
