// Exports the rows of the operators' table. Their batch is the first axis, where they allow that.
#include <fmt/format.h>

#include <algorithm>

#include "tests/onnx/support.h"
#include "tests/ops/cases/cases.h"

namespace sluice::testing::operators_test {
namespace {

/// ONNX leaves open what happens to NaN, and to arrays with no elements.
bool is_plain_and_small(const Inputs& call) {
  return std::ranges::all_of(call, [](const Input& input) {
    return input.kind != Input::Kind::extreme && input.shape.size() > 0 && input.shape.size() < 2500;
  });
}

/// The first and the last such call, which differ most.
Calls chosen_calls(const Case& row) {
  Calls calls;
  std::ranges::copy_if(row.calls, std::back_inserter(calls), is_plain_and_small);
  if (calls.size() > 2) calls.erase(calls.begin() + 1, calls.end() - 1);
  return calls;
}

Array draw(Generator& generator, const Input& input, const Shape& shape) {
  const Array values = input.low + ((generator.array(shape) + 1) * (0.4999 * (input.high - input.low)));
  if (input.kind == Input::Kind::integer) return astype(floor(values), DType::int64);
  return input.kind == Input::Kind::whole ? floor(values) : values;
}

Run run_of(const Case& row, const Inputs& call, const io::SaveOnnxOptions& options, std::int64_t more_rows) {
  Generator generator(7);
  Run run;
  for (std::size_t i = 0; i < call.size(); ++i) {
    Shape shape = call[i].shape;
    if (options.batch_axes[i].has_value()) shape[0] += more_rows;
    run.inputs.push_back(draw(generator, call[i], shape));
  }
  run.outputs = {row.actual(run.inputs)};
  return run;
}

struct Tally {
  int free = 0;
  int fixed = 0;
  std::set<std::string> refusals;
};

void export_call(const Case& row, const Inputs& call, const std::filesystem::path& path, Tally& tally) {
  nn::Module none;
  io::SaveOnnxOptions options;
  for (const Input& input : call) {
    const bool follows =
        input.shape.rank() > 0 && call[0].shape.rank() > 0 && input.shape[0] == call[0].shape[0];
    options.batch_axes.push_back(follows ? std::optional(0) : std::nullopt);
  }
  const Run example = run_of(row, call, options, 0);
  const auto save = [&] {
    io::save_onnx(
        path, none, [&](const Arrays& x) { return Arrays{row.actual(x)}; }, example.inputs, options);
  };
  std::string failure = error_of(save);
  if (failure.empty()) {
    ++tally.free;
    // A reshape may take only multiples of the example's size.
    const bool takes_any = error_of([&] { run_of(row, call, options, 4); }).empty();
    return Exports::check(path, {example, run_of(row, call, options, takes_any ? 4 : call[0].shape[0])});
  }
  if (failure.find("the batch") != std::string::npos) {
    std::ranges::fill(options.batch_axes, std::nullopt);
    failure = error_of(save);
  }
  if (failure.empty()) {
    ++tally.fixed;
    return Exports::check(path, {example});
  }
  const std::size_t start = failure.find(": ") + 2;
  tally.refusals.insert(failure.substr(start, failure.find(" (at ") - start));
}

TEST_CASE("each operator gives the same from its ONNX file", "[exports]") {
  const NoGrad no_grad;
  const Exports folder;
  Tally tally;
  for (const auto cases : {arithmetic_cases, arrangement_cases, layer_cases}) {
    for (const Case& row : cases()) {
      for (int index = 0; const Inputs& call : chosen_calls(row)) {
        CAPTURE(row.name, index, call[0].shape);
        CHECK_NOTHROW(export_call(
            row, call,
            folder / fmt::format("{} {}.onnx", row.name == "/=" ? "divide in place" : row.name, index++),
            tally));
      }
    }
  }
  CHECK(tally.refusals == std::set<std::string>{"ONNX cannot express batch_norm in training",
                                                "ONNX cannot express ctc_loss",
                                                "ONNX cannot express in_top_k", "ONNX cannot express nms"});
  CHECK(tally.free > 300);
  CHECK(tally.fixed < 60);
}

TEST_CASE("Fourier transforms and determinants give the same from their ONNX file", "[exports]") {
  const std::string problem = error_of([] { linalg::det(eye(2)).wait(); });
  if (problem.find("is not beside the library") != std::string::npos) SKIP(problem);
  const Exports folder;
  nn::Module none;
  const auto spectra = [](const Arrays& x) {
    const Array half = fft::rfft2(x[0]);
    return Arrays{fft::fft(half, {.n = 4}), fft::irfft2(half, {.s = {5, 5}}), fft::irfft(half),
                  fft::irfft(half, {.n = 2}), linalg::det(x[0])};
  };
  Generator generator(3);
  const Arrays example{generator.array({2, 5, 5})};
  const Arrays larger{generator.array({3, 5, 5})};
  io::save_onnx(folder / "spectra.onnx", none, spectra, example);
  Exports::check(folder / "spectra.onnx", {{example, spectra(example)}, {larger, spectra(larger)}});
}

TEST_CASE("a spectrogram's ONNX file takes signals of any length", "[exports]") {
  const std::string problem = error_of([] { fft::rfft(ones({2})).wait(); });
  if (problem.find("is not beside the library") != std::string::npos) SKIP(problem);
  const bool center = GENERATE(false, true);
  const Exports folder;
  nn::Module none;
  const auto spectrogram = [&](const Arrays& x) {
    const fft::StftOptions options{.hop_length = 100, .window = fft::hann_window(120), .center = center};
    return Arrays{sum(square(fft::stft(x[0], 128, options)), -1) / 128, unfold(x[0], 1, 3, 70)};
  };
  Generator generator(3);
  std::vector<Run> runs;
  for (const std::int64_t samples : {500, 128, 727, 728, 1100}) {
    const Arrays signals{generator.array({2, samples})};
    runs.push_back({signals, spectrogram(signals)});
  }
  const auto path = folder / (center ? "centered_spectrogram.onnx" : "spectrogram.onnx");
  io::save_onnx(path, none, spectrogram, runs[0].inputs, {.free_axes = {{{1, "samples"}}}});
  Exports::check(path, runs);
}

TEST_CASE("log1p and expm1 keep their precision near 0 in an ONNX file", "[exports]") {
  const Exports folder;
  nn::Module none;
  const auto slopes = [](const Arrays& x) { return Arrays{log1p(x[0]) / x[0], expm1(x[0]) / x[0]}; };
  const Arrays x{array({1e-12F, -3e-8F, 1e-7F, 2e-5F, -1e-3F, 0.4F, -0.9F, 1})};
  io::save_onnx(folder / "near zero.onnx", none, slopes, x);
  Exports::check(folder / "near zero.onnx", {{x, slopes(x)}});
}

TEST_CASE("resizing and adaptive pooling keep a constant, however large") {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const Array x = full({1, 1, 7, 11}, 57'344, {.dtype = dtype});
    CHECK(resize(x, {30, 17}).dtype() == dtype);
    CHECK(values(resize(x, {30, 17})) == Floats(510, 57'344));
    CHECK(values(adaptive_avg_pool(x, {2, 3})) == Floats(6, 57'344));
  }
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  CHECK(values(resize(array({1, kInfinity}), {3}, {.align_corners = true})) ==
        Floats{1, kInfinity, kInfinity});
}

TEST_CASE("pooling that rounds up gives the same from its ONNX file", "[exports]") {
  const Exports folder;
  Generator generator(3);
  nn::Module none;
  const auto pools = [](const Arrays& x) {
    Arrays results;
    // The last window of the rows would start past the end, and the columns need theirs.
    for (const Pool2dOptions& options :
         {Pool2dOptions{{2, 3}, 2, 1, true}, Pool2dOptions{{2, 3}, 2, 1, true, false},
          Pool2dOptions{{1, 3}, {{3, 2}}, 0, true}})
      results.insert(results.end(), {max_pool2d(x[0], options), avg_pool2d(x[0], options)});
    return results;
  };
  const Arrays x{generator.array({2, 3, 5, 6})};
  io::save_onnx(folder / "pools.onnx", none, pools, x);
  Exports::check(folder / "pools.onnx", {{x, pools(x)}});
}

}  // namespace
}  // namespace sluice::testing::operators_test
