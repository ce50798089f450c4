#include "tests/cuda/simulate.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/interfaces/catch_interfaces_capture.hpp>
#include <cmath>
#include <iterator>
#include <optional>
#include <random>
#include <span>
#include <utility>

#include "ops/kernel/elements.h"
#include "tests/cuda/simulated_grid.h"
#include "tests/cuda/stand_ins.h"

namespace sluice::detail::cuda {
namespace {

/// What guards an output. Inputs are guarded by poison, so that a read outside one spoils the result;
/// that would not do here, as a stray write of NaN would look the same.
constexpr unsigned char kFence = 0x5A;

/// Poisoned bytes, aligned as on a GPU, between two guard zones.
class Buffer {
 public:
  Buffer(std::size_t bytes, unsigned char guard) : bytes_(bytes), storage_(bytes + (3 * kGuard), guard) {
    start_ = (2 * kGuard) - (reinterpret_cast<std::uintptr_t>(storage_.data()) % kGuard);
    std::fill_n(data(), bytes, kPoison);
  }
  Buffer(Buffer&&) = default;  // a copy would lose the alignment
  Buffer& operator=(Buffer&&) = default;

  [[nodiscard]] unsigned char* data() { return storage_.data() + start_; }
  [[nodiscard]] std::span<const unsigned char> bytes() const {
    return std::span(storage_).subspan(start_, bytes_);
  }
  [[nodiscard]] bool fenced() const {
    const auto intact = [](unsigned char byte) { return byte == kFence; };
    return std::ranges::all_of(std::span(storage_).first(start_), intact) &&
           std::ranges::all_of(std::span(storage_).subspan(start_ + bytes_), intact);
  }
  friend bool operator==(const Buffer& a, const Buffer& b) {
    return std::ranges::equal(a.bytes(), b.bytes());
  }

 private:
  static constexpr std::size_t kGuard = 256;
  std::size_t bytes_;
  std::vector<unsigned char> storage_;
  std::size_t start_ = 0;
};

/// Where an element, counted in row-major order, lies in memory.
std::int64_t place_of(std::int64_t element, const TensorType& type) {
  if (type.layout == Layout::row_major) return element;
  const std::int64_t channels = type.shape[1];
  const std::int64_t pixels = type.shape[2] * type.shape[3];
  std::int64_t block = channels;
  if (type.layout == Layout::blocked8) block = 8;
  if (type.layout == Layout::blocked16) block = 16;
  const std::int64_t plane = element / pixels;
  return ((((plane / block) * pixels) + (element % pixels)) * block) + (plane % block);
}

template <typename Visit>
void with_elements(Buffer& buffer, DType dtype, const Visit& visit) {
  void* data = buffer.data();
  with_element_type(dtype, [&]<typename T>(T /*zero*/) { visit(static_cast<T*>(data)); });
}

Buffer to_memory(const Tensor& source) {
  Buffer buffer(source.type.bytes(), kPoison);
  with_elements(buffer, source.type.dtype, [&]<typename T>(T* elements) {
    for (std::int64_t i = 0; i < source.size(); ++i)
      elements[place_of(i, source.type)] = convert<T>(source[i]);
  });
  return buffer;
}

Tensor from_memory(Buffer& buffer, const TensorType& type) {
  Tensor result{type, Values(static_cast<std::size_t>(type.shape.size()))};
  with_elements(buffer, type.dtype, [&]<typename T>(const T* elements) {
    for (std::int64_t i = 0; i < result.size(); ++i) result[i] = convert<double>(elements[place_of(i, type)]);
  });
  return result;
}

struct Alias {
  std::size_t input;
  std::size_t output;
};

struct Run {
  std::vector<Buffer> outputs;
  int launches = 0;
  Fault fault{};
};

Run run_once(const Kernel& kernel, const std::vector<Tensor>& inputs, const std::vector<TensorType>& outputs,
             Order order, std::optional<Alias> alias = {}) {
  Run run;
  std::vector<Buffer> input_buffers;
  std::ranges::transform(inputs, std::back_inserter(input_buffers), to_memory);
  for (const TensorType& type : outputs) run.outputs.emplace_back(type.bytes(), kFence);
  std::vector<const void*> input_data(inputs.size());
  std::vector<void*> output_data(outputs.size());
  std::ranges::transform(input_buffers, input_data.begin(), &Buffer::data);
  std::ranges::transform(run.outputs, output_data.begin(), &Buffer::data);
  if (alias) {
    std::ranges::copy(input_buffers[alias->input].bytes(), run.outputs[alias->output].data());
    input_data[alias->input] = output_data[alias->output];
  }

  Buffer workspace(kernel.needs().workspace, kFence);
  SimulatedStream stream(order);
  kernel.run({.inputs = input_data,
              .outputs = output_data,
              .workspace = workspace.data(),
              .stream = &stream,
              .fault = kernel.needs().checks_values ? &run.fault : nullptr});
  run.launches = stream.launches();

  bool inputs_unchanged = true;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    inputs_unchanged &= input_buffers[i] == to_memory(inputs[i]);
  CHECK(inputs_unchanged);
  CHECK(workspace.fenced());
  CHECK(std::ranges::all_of(run.outputs, &Buffer::fenced));
  return run;
}

/// Restarts for each test, so that a test's data do not depend on which ran before it.
std::mt19937& generator() {
  static std::optional<std::mt19937> current;
  static std::string test;
  if (const std::string name = Catch::getResultCapture().getCurrentTestName(); name != test) {
    test = name;
    std::seed_seq seed(name.begin(), name.end());
    current.emplace(seed);
  }
  return *current;
}

}  // namespace

Tensor tensor(const Shape& shape, Values values, DType dtype) {
  return {{shape, dtype, gpu()}, std::move(values)};
}

Tensor filled(const Shape& shape, double value) {
  return tensor(shape, Values(static_cast<std::size_t>(shape.size()), value));
}

Tensor noise(const Shape& shape, double low, double high) {
  Tensor result = filled(shape);
  std::uniform_real_distribution<float> draw(static_cast<float>(low), static_cast<float>(high));
  for (double& value : result.values) value = draw(generator());
  return result;
}

Tensor Tensor::as(DType dtype) const {
  Buffer rounded = to_memory({type.with(dtype), values});
  return from_memory(rounded, type.with(dtype));
}

Tensor whole_noise(const Shape& shape, int count, DType dtype) {
  Tensor result = tensor(shape, filled(shape).values, dtype);
  std::uniform_int_distribution<int> draw(0, count - 1);
  for (double& value : result.values) value = draw(generator());
  return result;
}

Outcome simulate(const Op& op, const std::vector<Tensor>& inputs) {
  INFO(to_string(op));
  use_simulated_grid();
  testing::simulated_gpu().set_delays(1, {});
  std::vector<TensorType> input_types(inputs.size());
  std::ranges::transform(inputs, input_types.begin(), &Tensor::type);
  std::vector<TensorType> outputs = op.infer(input_types);
  const KernelRequest request{input_types, outputs, gpu()};
  const std::unique_ptr<Kernel> kernel = find_kernel(op, request).value().make(op, request);

  Outcome outcome;
  std::vector<Tensor> converted;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    converted.push_back(inputs[i].in(kernel->input_layout(i)));
    if (converted[i].type != inputs[i].type) ++outcome.conversions;
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].layout = kernel->output_layout(i);

  Run first = run_once(*kernel, converted, outputs, Order::ascending);
  const auto agrees = [&](Order order, std::optional<Alias> alias) {
    return run_once(*kernel, converted, outputs, order, alias).outputs == first.outputs;
  };
  CHECK(agrees(Order::descending, {}));
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (!contains(op.in_place(output), input) || converted[input].type != outputs[output]) continue;
      CAPTURE(input, output);
      CHECK(agrees(Order::ascending, Alias{input, output}));
      CHECK(agrees(Order::descending, Alias{input, output}));
    }
  }

  for (std::size_t i = 0; i < outputs.size(); ++i)
    outcome.outputs.push_back(from_memory(first.outputs[i], outputs[i]));
  outcome.launches = first.launches;
  if (first.fault.raised != 0) outcome.fault = kernel->explain(first.fault);
  return outcome;
}

void check_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  REQUIRE(actual.values.size() == expected.values.size());
  for (std::int64_t i = 0; i < actual.size(); ++i) {
    const double got = actual[i];
    const double wanted = expected[i];
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (std::isfinite(wanted) && std::abs(got - wanted) <= tolerance * (1 + std::abs(wanted))) continue;
    FAIL("element " << i << " of " << to_string(actual.type) << " is " << got << ", not " << wanted);
  }
}

std::vector<std::int64_t> indices_of(std::int64_t element, const Shape& shape) {
  std::vector<std::int64_t> indices(static_cast<std::size_t>(shape.rank()));
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    indices[static_cast<std::size_t>(axis)] = element % shape[axis];
    element /= shape[axis];
  }
  return indices;
}

std::int64_t element_at(const std::vector<std::int64_t>& indices, const Shape& shape) {
  std::int64_t element = 0;
  auto index = indices.end() - shape.rank();
  for (const std::int64_t size : shape) element = (element * size) + (*index++ % size);
  return element;
}

}  // namespace sluice::detail::cuda
