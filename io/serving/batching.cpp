#include "io/serving/batching.h"

#include <sluice/autograd.h>
#include <sluice/ops.h>

#include <algorithm>
#include <bit>

#include "graph/nn/module.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

/// Returns the size of the first axis, or -1 unless all the arrays have that axis with the same size.
std::int64_t rows_of(const BatchRunner::Batch& arrays) {
  const auto rows = [](const Array& each) { return each.rank() == 0 ? -1 : each.shape()[0]; };
  if (arrays.empty()) return -1;
  const std::int64_t first = rows(arrays.front());
  return std::ranges::all_of(arrays, [&](const Array& each) { return rows(each) == first; }) ? first : -1;
}

BatchRunner::Batch take_rows(BatchRunner::Batch arrays, std::int64_t start, std::int64_t stop) {
  for (Array& each : arrays) each = slice(each, 0, {.start = start, .stop = stop});
  return arrays;
}

/// Compares to within a share of the largest finite value. Values that are not finite must be so in both.
bool agree(const BatchRunner::Batch& first, const BatchRunner::Batch& second, float tolerance) {
  return std::ranges::equal(first, second, [tolerance](const Array& one, const Array& other) {
    if (one.shape() != other.shape()) return false;
    const Array expected = astype(one, DType::float32);
    const Array found = astype(other, DType::float32);
    const Array finite = isfinite(expected);
    return !any(finite != isfinite(found)).item<bool>() &&
           max(abs(where(finite, found - expected, 0))).item<float>() <=
               tolerance * max(abs(where(finite, expected, 0))).item<float>();
  });
}

/// Picks up to `count` samples, which is 2 or 3, that are likely to differ: the first, the one whose sum is
/// furthest from the first's, and the last. A lone sample gets a blank one beside it.
BatchRunner::Batch unlike_samples(BatchRunner::Batch inputs, std::int64_t count) {
  const std::int64_t rows = rows_of(inputs);
  if (rows == 1) {
    for (Array& each : inputs)
      each = concatenate({is_floating(each.dtype()) ? zeros_like(each) : each, each});
    return inputs;
  }
  const Array sums = astype(sum(reshape(inputs.front(), {rows, -1}), {.axes = {1}}), DType::float32);
  const auto furthest = argmax(abs(sums - slice(sums, 0, {.stop = 1})), 0).item<std::int64_t>();
  std::vector<std::int64_t> picks{0, furthest > 0 ? furthest : rows / 2, rows - 1};
  picks.resize(picks[1] == picks[2] ? 2 : count);
  for (Array& each : inputs) each = take(each, array(picks, {std::ssize(picks)}, each.device()), 0);
  return inputs;
}

}  // namespace

BatchRunner::BatchRunner(Predictor::Function function, std::int64_t fixed_size,
                         const io::PipelineOptions& options, Device device)
    : function_(std::move(function)),
      fixed_size_(fixed_size),
      wanted_size_(options.batch_size),
      precision_(options.precision),
      device_(device) {
  require(wanted_size_ >= 0, "PipelineOptions::batch_size must not be negative, but is {}", wanted_size_);
}

BatchRunner::Batch BatchRunner::padded(Batch batch) const {
  const std::int64_t rows = rows_of(batch);
  for (Array& each : batch) {
    if (rows > 0 && rows < fixed_size_)
      each = concatenate({each, repeat(slice(each, 0, {.stop = 1}), fixed_size_ - rows, 0)});
    each = to_device(each, device_);
  }
  return batch;
}

/// Samples are independent if each output has a row for each, which does not change with the other samples.
bool BatchRunner::samples_are_independent(const Batch& inputs) const try {
  if (known_independent_ || fixed_size_ == 1) return true;
  const NoGrad no_grad;
  const Evaluating evaluating;
  const Batch samples = unlike_samples(inputs, fixed_size_ == 2 ? 2 : 3);
  const std::int64_t count = rows_of(samples);
  const Batch together = function_(padded(samples));
  if (rows_of(together) != std::max(count, fixed_size_)) return false;
  constexpr float kFine = 1e-4F;
  constexpr float kCoarse = 2e-2F;
  const auto is_narrow = [](const Array& each) {
    return is_floating(each.dtype()) && size_of(each.dtype()) < 4;
  };
  const bool rounds_coarsely = device_ != cpu() || std::ranges::any_of(together, is_narrow);
  // The first may depend on later samples, and the last on earlier ones.
  for (const std::int64_t row : {std::int64_t{0}, count - 1}) {
    const Batch expected = take_rows(together, row, row + 1);
    Batch sample = take_rows(samples, row, row + 1);
    const Batch alone = function_(padded(sample));
    if (rows_of(alone) != std::max<std::int64_t>(1, fixed_size_)) return false;
    if (agree(expected, take_rows(alone, 0, 1), kFine)) continue;
    // Another batch size takes other kernels, which round differently in TF32 and in 16 bits. Copies of the
    // sample make a batch of the same size, so that one must agree closely.
    if (!rounds_coarsely || !agree(expected, take_rows(alone, 0, 1), kCoarse)) return false;
    for (Array& each : sample) each = repeat(each, count, 0);
    if (!agree(expected, take_rows(function_(padded(sample)), row, row + 1), kFine)) return false;
  }
  if (!agree(take_rows(together, 0, 1), take_rows(together, 1, 2), kCoarse)) known_independent_ = true;
  return true;
} catch (const Error&) {
  return false;  // if the fault is not the batch size, the run itself reports it
}

std::int64_t BatchRunner::batch_size(std::int64_t values_in_sample) const {
  constexpr std::int64_t kValuesInBatch = std::int64_t{1} << 21U;
  constexpr std::int64_t kMostSamples = 256;
  if (fixed_size_ > 0) return fixed_size_;
  if (wanted_size_ > 0) return wanted_size_;
  const std::int64_t samples = kValuesInBatch / std::max<std::int64_t>(values_in_sample, 1);
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(samples, 1, kMostSamples))));
}

std::vector<BatchRunner::Batch> BatchRunner::split(const Batch& inputs) const {
  const std::int64_t rows = rows_of(inputs);
  if (rows <= 0) return {inputs};
  std::int64_t values = 0;
  for (const Array& input : inputs) values += input.size() / rows;
  const std::int64_t size = batch_size(values);
  if (rows == size || (rows < size && fixed_size_ == 0)) return {inputs};
  if (!samples_are_independent(inputs)) {
    if (fixed_size_ == 0 && wanted_size_ == 0) return {inputs};
    // A fault in the inputs themselves is a better thing to report.
    const NoGrad no_grad;
    const Evaluating evaluating;
    for (const Array& output : function_(padded(take_rows(inputs, 0, size)))) output.wait();
    require(fixed_size_ == 0, "the model takes exactly {} rows, but the input has {}", size, rows);
    throw Error(
        "the model does not take the input's rows one by one, so leave out PipelineOptions::batch_size");
  }
  std::vector<Batch> batches;
  for (std::int64_t start = 0; start < rows; start += size)
    batches.push_back(take_rows(inputs, start, start + size));
  return batches;
}

void BatchRunner::quantize(std::vector<Batch> calibration, const QuantizeOptions& options, Where where) {
  for (Batch& batch : calibration) batch = padded(batch);
  predictor_ = Predictor::quantized(function_, calibration, options, where);
}

BatchRunner::Batch BatchRunner::run(const Batch& batch, Where where) const {
  const Batch inputs = padded(batch);
  {
    const std::scoped_lock lock(mutex_);
    if (!predictor_.has_value())
      predictor_.emplace(function_, inputs, PredictorOptions{.precision = precision_}, where);
  }
  Batch outputs = (*predictor_)(inputs, where);
  for (Array& output : outputs) output = to_device(output, cpu());
  if (rows_of(inputs) == rows_of(batch)) return outputs;
  require(rows_of(outputs) == rows_of(inputs), "the model takes {} rows at a time, not {}", rows_of(inputs),
          rows_of(batch));
  return take_rows(outputs, 0, rows_of(batch));
}

BatchRunner::Batch BatchRunner::run_all(const Batch& inputs, Where where) const {
  if (rows_of(inputs) == 0) {
    // One blank sample tells the outputs' types and shapes.
    Batch blank;
    for (const Array& input : inputs) {
      Shape shape = input.shape();
      shape[0] = 1;
      blank.push_back(zeros(shape, {.dtype = input.dtype(), .device = input.device()}));
    }
    const Batch outputs = run(blank, where);
    require(rows_of(outputs) == 1,
            "the input has no rows, and the model's outputs have none for each sample");
    return take_rows(outputs, 0, 0);
  }
  std::vector<Batch> results;
  for (const Batch& batch : split(inputs)) {
    results.push_back(run(batch, where));
    if (results.size() > 1) results[results.size() - 2].front().wait();  // so that few runs hold memory
  }
  return join(results);
}

BatchRunner::Batch BatchRunner::join(const std::vector<Batch>& batches) {
  if (batches.size() <= 1) return batches.empty() ? Batch() : batches.front();
  Batch joined;
  for (std::size_t output = 0; output < batches.front().size(); ++output) {
    Batch parts;
    for (const Batch& batch : batches) parts.push_back(batch[output]);
    joined.push_back(concatenate(parts));
  }
  return joined;
}

}  // namespace sluice::detail
