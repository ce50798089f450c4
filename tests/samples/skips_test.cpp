// Runs whose optimiser skips steps.
#include "tests/samples/programs.h"

namespace sluice::training::testing::skips_test {
namespace {

// Pixels that are not normalised give gradients that overflow at the first loss scales.
constexpr const char* kOverflowing =
    "--network mlp --image-shape 3,8,8 --label-smoothing 0.5 --lr 1e-5 --batch-size 1 --dtype float16 ";

TEST_CASE_METHOD(Programs, "a run that only skips fails, and saves no model", "[skips]") {
  const Outcome outcome =
      cifar10(std::string(kOverflowing) + "--max-steps 1 --model-prefix net " + GENERATE("", "--eager"));
  CAPTURE(outcome.errors);
  CHECK(outcome.status == 1);
  CHECK(find_all(outcome.errors, "Skipped (.*) steps") == Lines{"1 of 1"});
  CHECK_THAT(outcome.errors.back(), Says("every step was skipped"));
  CHECK_FALSE(std::filesystem::exists(folder / "net-0001.safetensors"));
  CHECK_FALSE(std::filesystem::exists(folder / "net.onnx"));
}

TEST_CASE_METHOD(Programs, "the first skips of float16 are logged, and are no fault", "[skips]") {
  const Lines log = log_of(cifar10(kOverflowing));
  CHECK(find_all(log, R"(INFO:root:Epoch\[0\] Skipped \d+ of (\d+) steps)").at(0) == "21");
  CHECK(find_all(log, "(WARNING)").empty());
}

}  // namespace
}  // namespace sluice::training::testing::skips_test
