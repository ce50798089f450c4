// Tests `sluice SUBCOMMAND`.
#include "tests/samples/tools.h"

namespace sluice::training::testing::command_test {
namespace {

TEST_CASE_METHOD(Tools, "sluice runs each subcommand that its help lists, under the name that was typed") {
  const Lines names = find_all(tool("sluice", "--help"), R"(^  (\w+)  )");
  CHECK(names.size() == 13);
  for (const std::string& name : names) {
    CHECK_THAT(joined(tool("sluice", name + " --help")), Says("sluice " + name + " [OPTIONS]"));
    const Outcome outcome = sample("sluice", name + " --unheard");
    CHECK(outcome.status == 1);
    CHECK(outcome.errors == Lines{"sluice " + name + ": there is no flag --unheard; see --help"});
  }
  CHECK(tool("sluice", "help predict") == tool("sluice", "predict --help"));
  CHECK(tool("sluice", "train-mnist --version") == tool("sluice", "--version"));
  CHECK(tool("sluice", "--version") == Lines{"Sluice " SLUICE_VERSION});
  const Outcome bare = sample("sluice", "");
  CHECK(bare.status == 1);
  CHECK(bare.errors == tool("sluice", "--help"));
}

TEST_CASE_METHOD(Tools, "sluice passes arguments on as they are, also through a link") {
  std::filesystem::copy(folder / "x.npy", folder / "--a 'b'.npy");
  std::filesystem::create_symlink(path_from("SLUICE_SAMPLES") / "sluice", folder / "sl");
  const Outcome outcome = run(folder, R"(PATH=. sl convert -- "--a 'b'.npy" y.npy)");
  CHECK(outcome.status == 0);
  CHECK(outcome.errors == Lines{"sl convert: wrote 1 array to y.npy"});
  CHECK(contents("y.npy") == contents("x.npy"));
}

TEST_CASE_METHOD(Tools, "sluice suggests the subcommand that was meant") {
  CHECK_THAT(refused("sluice", "predcit"), Says("'predcit'", "did you mean predict?"));
  CHECK_THAT(refused("sluice", "help covert"), Says("did you mean convert?"));
  CHECK_THAT(refused("sluice", "train"), Says("train_mnist or train_cifar10"));
  for (const char* word : {"xyzzy", "''", "../samples/predict", "custom_op", "'a\nb'"})
    CHECK_THAT(refused("sluice", word), Says("there is no subcommand", "sluice --help"));
  CHECK_THAT(refused("sluice", "--model net.onnx"), Says("a subcommand before --model"));
  CHECK_THAT(refused("sluice", "--help >/dev/full"), Says("cannot print"));
}

TEST_CASE_METHOD(Tools, "a signal to sluice reaches the program, whose exit status is the command's") {
  const Outcome outcome = run(
      folder, fmt::format("'{}' train_mnist --disp-batches 1 --model-prefix run 2>log & "
                          "while kill -0 $! && ! grep -qs Batch log; do sleep 0.05; done; kill $!; wait $!",
                          (path_from("SLUICE_SAMPLES") / "sluice").string()));
  CHECK(outcome.status == 128 + 15);
  CHECK_THAT(joined(read_lines(folder / "log")), Says("Saved checkpoint"));
}

}  // namespace
}  // namespace sluice::training::testing::command_test
