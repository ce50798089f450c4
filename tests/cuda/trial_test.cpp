// Plants a fault in each fast path of the simulated GPU, and sees that results stay right.
#include <sluice/sluice.h>
#include <unistd.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fstream>

#include "ops/convolution/convolution.h"
#include "ops/cuda/trial/trial.h"
#include "ops/kernel/tuning.h"
#include "tests/cuda/simulated_grid.h"
#include "tests/cuda/stand_ins.h"
#include "tests/support/arrays.h"
#include "tests/support/scratch_cache.h"

namespace sluice::detail::cuda::trial_test {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::Floats;

/// Each test meets a new kind of GPU, so that no earlier verdict applies.
struct NewGpu {
  NewGpu() {
    use_simulated_grid();
    simulated_libraries = {.identity = {"GPU " + std::to_string(size), "software 1"},
                           .may_fail_trials = true};
  }
  ~NewGpu() {
    wait_all();
    planted_defect = Defect::none;
  }
  NewGpu(const NewGpu&) = delete;
  NewGpu& operator=(const NewGpu&) = delete;

  template <typename Function>
  static double error_of(const Function& function, const Shape& shape) {
    const Array x = testing::Generator(1).array(shape);
    return testing::relative_error(compile(function)(to_device(x, gpu())), function(x));
  }
  [[nodiscard]] std::size_t failures() const { return failed_trials() - failures_before; }

  static inline std::int64_t last_size = 8;
  /// No earlier test has used it, so its kernels are not in the process's cache.
  std::int64_t size = ++last_size;
  testing::ScratchCache cache;
  std::size_t failures_before = failed_trials();
};

Array convolve(const Array& x) { return conv2d(x, x, {.padding = 1}); }
Array multiply(const Array& x) { return matmul(x, x); }
Array add_up(const Array& x) { return sum(square(x), {.axes = {1}}); }
Array running_total(const Array& x) { return cumsum(x, 1); }
Array sort_rows(const Array& x) { return sort(x); }

Array normalize_batch(const Array& x) {
  const auto vector = [&] { return ones({x.shape()[1]}, {.device = x.device()}); };
  return batch_norm(x, {vector(), vector(), vector(), vector()}, {.training = true});
}

/// The output and the gradient of the hidden bias.
Array recur(const Array& x) {
  const auto part = [&](const Shape& shape) {
    return reshape(slice(reshape(x, {-1}), 0, {0, shape.size()}), shape);
  };
  const Array bias = parameter(zeros({6}, {.device = x.device()}));
  const Array output = gru(x, {part({6, 4}), part({6, 2}), part({6}), bias}).output;
  return concatenate({reshape(output, {-1}), grad(sum(output), {bias})[0]});
}

template <typename Work>
std::string stderr_of(const std::filesystem::path& file, const Work& work) {
  std::filesystem::create_directories(file.parent_path());
  const int original = dup(STDERR_FILENO);
  std::FILE* captured = std::fopen(file.c_str(), "w");
  REQUIRE(captured != nullptr);
  dup2(fileno(captured), STDERR_FILENO);
  work();
  dup2(original, STDERR_FILENO);
  close(original);
  static_cast<void>(std::fclose(captured));
  std::string text;
  std::getline(std::ifstream(file), text, '\0');
  return text;
}

TEST_CASE_METHOD(NewGpu, "a wrong algorithm gives way to the next one, and then to the plain path") {
  const int wrong = GENERATE(0, 1, 99);
  simulated_libraries.wrong_algorithms = wrong;
  CHECK(error_of(convolve, {3, size, 5, 5}) < 1e-5);
  CHECK(error_of(multiply, {size, size}) < 1e-5);
  CHECK(failures() == 2U * std::min(wrong, 3));
}

TEST_CASE_METHOD(NewGpu, "broken shuffles give way to one thread for each sum, with one warning") {
  planted_defect = Defect::shuffles;
  const std::string warnings = stderr_of(cache.folder / "stderr", [] {
    CHECK(error_of(add_up, {5, 4000}) < 1e-5);
    CHECK(error_of(add_up, {50, 301}) < 1e-5);
  });
  CHECK(failures() == 1);
  CHECK_THAT(warnings, ContainsSubstring("sluice: warning: the fast path shuffles failed its trial") &&
                           ContainsSubstring("relative error"));
  CHECK(std::ranges::count(warnings, '\n') == 1);
}

TEST_CASE_METHOD(NewGpu, "a broken barrier across the grid gives way to two launches") {
  planted_defect = Defect::grid_barrier;
  CHECK(error_of(normalize_batch, {6000, 16}) < 1e-5);
  CHECK(failures() == 1);
}

TEST_CASE_METHOD(NewGpu, "a broken sort or scan gives way to the plain one") {
  planted_defect = Defect::cub;
  CHECK(error_of(running_total, {4, 300}) < 1e-5);
  CHECK(error_of(sort_rows, {4, 300}) == 0);
  CHECK(failures() == 2);
}

TEST_CASE_METHOD(NewGpu, "a scatter does without a broken sort") {
  planted_defect = Defect::cub;
  const auto by_remainder = [](const Array& x) {
    return segment_sum(x, remainder(arange(x.shape()[0], {.device = x.device()}), 7), 7);
  };
  CHECK(error_of(by_remainder, {1000, size}) == 0);
  CHECK(failures() == 1);
}

TEST_CASE_METHOD(NewGpu, "a recurrent layer with one wrong gradient gives way to Sluice's own cells") {
  planted_defect = Defect::recurrent_layer;
  const Array x = testing::Generator(1).array({5, 3, 4});
  CHECK(testing::relative_error(recur(to_device(x, gpu())), recur(x)) < 1e-5);
  CHECK(failures() == 1);
}

TEST_CASE_METHOD(NewGpu, "a fast path that is switched off is neither tried nor run") {
  simulated_libraries.wrong_algorithms = 99;
  const testing::ScopedVariable disabled("SLUICE_DISABLE_FAST_PATHS",
                                         GENERATE("all", "cuBLASLt, cudnn_convolution"));
  CHECK(error_of(convolve, {3, size, 5, 5}) < 1e-5);
  CHECK(error_of(multiply, {size, size}) < 1e-5);
  CHECK(failures() == 0);
}

TEST_CASE_METHOD(NewGpu, "a switch that names no fast path is an error") {
  const testing::ScopedVariable disabled("SLUICE_DISABLE_FAST_PATHS", "cublas");
  CHECK_THROWS_WITH(error_of(multiply, {size, size}),
                    ContainsSubstring("\"cublas\"") && ContainsSubstring("cublaslt"));
}

TEST_CASE_METHOD(NewGpu, "a verdict is kept, until the GPU, the software or the subject changes") {
  const Mismatch outcome = GENERATE(Mismatch{}, Mismatch{"wrong"});
  int trials = 0;
  const auto trials_for = [&](const std::string& subject) {
    trials = 0;
    CHECK(passes_trial(gpu(), {FastPath::cub, subject}, [&] { return ++trials, outcome; }) ==
          !outcome.has_value());
    return trials;
  };
  CHECK(trials_for("a") == 1);
  CHECK(trials_for("a") == 0);

  // Filed under a subject that this process has not met, the verdict can only come from the disk.
  std::ifstream entry(std::filesystem::directory_iterator(cache.folder / "tuning")->path());
  std::string key;
  std::string verdict;
  std::getline(std::getline(std::getline(entry, key), key), verdict);
  REQUIRE(key.ends_with("; a"));
  remember_choice(key + "b", verdict);
  CHECK(trials_for("ab") == 0);
  remember_choice(key + "c", "damaged");
  CHECK(trials_for("ac") == 1);

  simulated_libraries.identity.software = "software 2";
  CHECK(trials_for("a") == 1);
  simulated_libraries.identity.model += " Ti";
  CHECK(trials_for("a") == 1);
}

TEST_CASE_METHOD(NewGpu, "ever new shapes cost a bounded number of trials, unless one of them fails") {
  const bool fails_once = GENERATE(false, true);
  int trials = 0;
  for (int length = 0; length < 100; ++length) {
    passes_trial(gpu(), {FastPath::cub, "a", std::to_string(length)},
                 [&] { return ++trials == 3 && fails_once ? Mismatch("wrong") : std::nullopt; });
  }
  CHECK(trials == (fails_once ? 100 : kShapesForTrust));
}

TEST_CASE_METHOD(NewGpu, "the mean of nothing is NaN, and fails no trial") {
  CHECK(std::isnan(
      compile([](const Array& x) { return mean(x); })(zeros({0}, {.device = gpu()})).item<float>()));
  CHECK(failures() == 0);
}

TEST_CASE_METHOD(NewGpu, "a trial that cannot run passes nothing and is not remembered") {
  CHECK_FALSE(passes_trial(gpu(), {FastPath::cub, "a"}, []() -> Mismatch { throw Error("out of memory"); }));
  CHECK(passes_trial(gpu(), {FastPath::cub, "a"}, [] { return Mismatch{}; }));
}

TEST_CASE_METHOD(NewGpu, "a trial runs in host memory where the GPU is full") {
  const std::vector<TensorType> inputs(2, {{8, 16, 9, 9}, DType::float32, gpu(1)});
  const Convolution op(ConvPass::forward, {inputs[0].shape, inputs[1].shape, {8, 8, 1, 1}}, {});
  testing::simulated_gpu().set_capacity(0);
  prepare_kernel(op, {inputs, op.infer(inputs), gpu(1)});
  testing::simulated_gpu().set_capacity(testing::SimulatedGpu::kUnlimited);
  CHECK(failures() == 0);
  CHECK_FALSE(std::filesystem::is_empty(cache.folder));
}

TEST_CASE_METHOD(NewGpu, "an element that was not sampled must still be written") {
  Testbed testbed(gpu(), Testbed::Overflow::throws);
  const TensorType type{{1000}, DType::bfloat16, gpu()};
  const Operand reference = testbed.filled(type, {1});
  const Operand result{type, testbed.poisoned(type.bytes())};
  testbed.fill(result.slice(0, {999}), {1});
  CHECK(std::isnan(testbed.compare(result, reference, 7).relative()));
  testbed.fill(result, {1});
  CHECK(testbed.compare(result, reference, 7).relative() == 0);
  testbed.fill(result, {2});
  CHECK(testbed.compare(result, reference, 7).relative() > 1);
}

}  // namespace
}  // namespace sluice::detail::cuda::trial_test
