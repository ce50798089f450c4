// No training run destroys another's work, and one whose output fails has failed.
#include <map>

#include "tests/samples/programs.h"

namespace sluice::training::testing::overwrite_test {
namespace {

namespace fs = std::filesystem;
using io::testing::bytes;

class Overwrite : public Programs {
 protected:
  Outcome train(const std::string& flags) {
    return cifar10("--network mlp --image-shape 3,8,8 --rgb-std 64,64,64 --lr 0.01 " + flags);
  }

  std::map<std::string, io::testing::Bytes> files() {
    std::map<std::string, io::testing::Bytes> all;
    for (const std::string& name : folder.names()) {
      if (!name.starts_with('.')) all[name] = io::testing::read_file(folder / name);
    }
    return all;
  }

  Lines checkpoints() {
    const auto names = folder.names();
    return find_all({names.begin(), names.end()}, R"(^net-(\w+)\.safetensors)");
  }

  void check_refused(const std::string& flags, const std::string& file) {
    CAPTURE(flags);
    const auto before = files();
    CHECK_THAT(refusal(train(flags)), Says(file, "--resume", "--overwrite"));
    CHECK((files() == before));
  }
};

TEST_CASE_METHOD(Overwrite, "a run replaces only the checkpoints that it goes on from", "[overwrite]") {
  log_of(train("--model-prefix net --num-epochs 3"));
  check_refused("--model-prefix net --metrics new.jsonl --profile new.json", "net-0003.safetensors");
  check_refused("--model-prefix net --load-epoch 1 --num-epochs 2", "net-0003.safetensors");
  log_of(train("--model-prefix net --load-epoch 3 --num-epochs 4"));

  const auto before = files();
  CHECK(train("--model-prefix net --overwrite --memory-budget 1k").status == 1);
  CHECK(train("--model-prefix net --overwrite --load-epoch 1 --num-classes 4").status == 1);
  CHECK((files() == before));

  log_of(train("--model-prefix net --load-epoch 2 --num-epochs 3 --overwrite"));
  CHECK(checkpoints() == Lines{"0001", "0002", "0003"});
  log_of(train("--model-prefix net --overwrite"));
  CHECK(checkpoints() == Lines{"0001"});
}

TEST_CASE_METHOD(Overwrite, "a lone network, or a save within an epoch, is work too", "[overwrite]") {
  folder.write("lone.onnx", bytes("a model"));
  check_refused("--model-prefix lone", "lone.onnx");
  check_refused("--model-prefix lone --resume", "lone.onnx");

  log_of(train("--model-prefix net --num-epochs 2 --max-steps 8"));
  fs::rename(folder / "net-0002.safetensors", folder / "net-step.safetensors");
  check_refused("--model-prefix net --load-epoch 1 --num-epochs 2", "net-step.safetensors");
  log_of(train("--model-prefix net --resume --num-epochs 2"));
  CHECK(checkpoints() == Lines{"0001", "0002"});
}

TEST_CASE_METHOD(Overwrite, "a run whose output fails has the status 1", "[overwrite]") {
  for (const std::string flag :
       {"--metrics ", "--report ", "--profile ", "--graph-dot ", "--memory-svg ", "2>"}) {
    CAPTURE(flag);
    CHECK(train(flag + "/dev/full").status == 1);
  }
  const Outcome writing =
      sample("train_gpt", "--max-steps 1 --num-layers 1 --num-embed 8 --held-out 0.001 --write 3 >/dev/full");
  CHECK(writing.status == 1);
  CHECK_THAT(writing.errors.back(), Says("train_gpt: cannot print"));
}

}  // namespace
}  // namespace sluice::training::testing::overwrite_test
