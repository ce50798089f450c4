#include "tests/samples/programs.h"

namespace sluice::training::testing::config_test {
namespace {

using io::testing::bytes;

TEST_CASE_METHOD(Programs, "a TOML file means what the same flags mean, however it was saved") {
  const std::string toml = GENERATE(
      "lr = 0.25\nlr-step-epochs = [3, 4]\neager = true\nrandom-crop = 0\nnum-examples = 1000\n"
      "devices = \"cpu:0,cpu:1\"\ndata-val = \"my #1, été.rec\"\nbatch-size = 6\n",
      "\xEF\xBB\xBFlr=2.5e-1\r\n\r\n# the rest\r\n  lr_step_epochs = [\r\n  3,\r\n  4,\r\n]\r\neager = true "
      "# slow\r\n"
      "\r\n[data]\r\nrandom_crop = false\r\nnum_examples = 1_000\r\ndevices = ['cpu:0', 'cpu:1']\r\n"
      "data_val = 'my #1, été.rec'\r\n\t\r\nbatch_size = 6",
      "Network comparison, été 2024\r======\r\rRun 2\rlr = 0.25\rlr-step-epochs = '3,4'\reager = "
      "1\rrandom-crop = 0\rnum-examples = 1000\r"
      "Devices = 'cpu:0,cpu:1'\rdata-val = \"my #1, \\u00e9t\\u00e9.rec\"\rbatch-size = 6\r");
  CAPTURE(toml);
  folder.write("my run.toml", bytes(toml));
  const std::string common = "--data-train train.rec --network mlp --test-io 1 --batch-size 2 ";
  CHECK(log_of(sample("train_cifar10", common + "--config 'my run.toml'")).at(0) ==
        log_of(sample("train_cifar10", common + "--lr 0.25 --lr-step-epochs 3,4 --eager --random-crop 0 "
                                                "--num-examples 1000 --devices cpu:0,cpu:1 "
                                                "--data-val 'my #1, été.rec'"))
            .at(0));
}

TEST_CASE_METHOD(Programs, "a later file wins, and may empty a list") {
  folder.write("a.toml", bytes("lr = 0.5\nwd = 0.5\n"));
  folder.write("b.toml", bytes("lr = 0.75\nlr-step-epochs = []\n"));
  CHECK_THAT(log_of(cifar10("--test-io 1 --config a.toml --conf=b.toml")).at(0),
             Says("lr=0.75,", "wd=0.5)", "lr_step_epochs=None"));
}

TEST_CASE_METHOD(Programs, "a fault in a TOML file names the file and the line") {
  const auto [toml, says] = GENERATE(table<std::string, std::string>({
      {"\nlearning_rate = 1", "run.toml:2: there is no key 'learning-rate'"},
      {"wd = 0\r\nlr: 0.1", "run.toml:2: Error while parsing key-value pair: expected '='"},
      {"wd = 0\nMy run\nlr = 1", "# before a remark"},
      {"My run\n", "run.toml:1: "},
      {"My run\n\nlr 0.1\nwd = 0", "run.toml:3: "},
      {"eager\nwd = 0", "run.toml:1: "},
      {"learning_rate: 0.1\nwd = 0", "run.toml:1: "},
      {"--batch-size 8\nwd = 0", "run.toml:1: "},
      {"My run\nlr = 'fast'", "run.toml:2: lr takes a number"},
      {"lr\n", "run.toml:1: "},
      {"[$data]\n", "run.toml:1: "},
      {"lrλ = 1\n", "run.toml:1: "},
      {"lr =\n", "run.toml:1: "},
      {"lr = 0,1", "run.toml:1: "},
      {"report = \"a.html\n", "run.toml:1: "},
      {"report = “a.html”", "run.toml:1: "},
      {"data-val = my file.rec", "key = 'text'"},
      {R"(data-val = "C:\data\x.rec")", "single quotes"},
      {"lr = 'fast'", "run.toml:1: lr takes a number of 0 or more, not 'fast'"},
      {"lr = [0, 1]", "run.toml:1: lr takes one value"},
      {"lr = 2001-02-03", "run.toml:1: lr must be text, a number"},
      {"batch-size = 0", "run.toml:1: batch-size takes a whole number of 1 or more"},
      {"eager = 'maybe'", "run.toml:1: eager takes true or false"},
      {"report = false", "run.toml:1: report takes text in quotes, not false"},
      {"gpus = 0\ngpus = 1", "cannot redefine existing integer 'gpus'"},
      {"[a]\nlr = 1\n[b]\nLR = 2", "run.toml:4: lr is given twice"},
      {"report = 'run.toml'", "--config and --report both name run.toml"},
      {std::string("\xFF\xFEl\0r\0", 6), "run.toml: is not text; save it as UTF-8"},
  }));
  folder.write("run.toml", bytes(toml));
  CHECK_THAT(refusal(cifar10("--config run.toml")), Says(says));
}

TEST_CASE_METHOD(Programs, "a TOML file's nesting is limited") {
  const auto nested = [&](int depth) {
    std::string toml = "\n";
    for (int i = 0; i < depth; ++i) toml += "a.";
    folder.write("run.toml", bytes(toml + "lr = 1"));
    return cifar10("--test-io 1 --config run.toml");
  };
  CHECK_THAT(log_of(nested(4096)).at(0), Says("lr=1,"));
  CHECK_THAT(refusal(nested(100'000)), Says("run.toml:2: ", "limit of 4096 dots"));
}

TEST_CASE_METHOD(Programs, "a missing TOML file is named") {
  CHECK_THAT(refusal(cifar10("--config absent.toml")), Says("absent.toml", "No such file"));
  CHECK_THAT(refusal(cifar10("--config .")), Says("folder"));
  CHECK_THAT(refusal(cifar10("--config")), Says("--config needs a value"));
}

}  // namespace
}  // namespace sluice::training::testing::config_test
