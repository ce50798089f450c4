// Kills, stops and resumes the training programs.
#include <sluice/sluice.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "models/models.h"
#include "tests/samples/programs.h"

namespace sluice::training::testing::resume_test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using io::testing::read_file;

constexpr const char* kResNet =
    "--data-train train.rec --data-val val.rec --num-layers 8 --num-classes 3 --batch-size 4 --num-examples "
    "24 "
    "--lr-step-epochs 1,2 --data-nthreads 1";

/// A program that runs beside the test. Each of its processes notes its id, so that signals reach them all.
class Background {
 public:
  Background(const Scratch& folder, const std::string& launcher, const std::string& command)
      : folder_(folder) {
    fs::remove(folder / "ids");
    fs::remove(folder / "log");
    folder.write("start.sh", io::testing::bytes("echo $$ >>ids; exec " + command));
    std::string line =
        fmt::format("cd '{}' && exec {} sh start.sh >log 2>&1", (folder / "").string(), launcher);
    std::string shell = "sh";
    std::string flag = "-c";
    const std::array<char*, 4> words{shell.data(), flag.data(), line.data(), nullptr};
    REQUIRE(posix_spawnp(&child_, "sh", nullptr, nullptr, words.data(), environ) == 0);
  }
  ~Background() {
    if (child_ == 0) return;
    send(SIGKILL);
    wait();
  }
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;

  [[nodiscard]] Lines log() const { return read_lines(folder_ / "log"); }

  void run_until(const std::function<bool()>& holds) const {
    const auto deadline = std::chrono::steady_clock::now() + 120s;
    while (!holds()) {
      if (std::chrono::steady_clock::now() > deadline)
        FAIL("no progress: " << Catch::Detail::stringify(log()));
      std::this_thread::sleep_for(500us);
    }
  }
  void run_for_lines(std::size_t count) const {
    run_until([&] {
      return std::cmp_greater_equal(
          std::ranges::count_if(
              log(), [](const std::string& line) { return line.find("Speed") != std::string::npos; }),
          count);
    });
  }

  void send(int signal, bool to_all = true) const {
    for (const std::string& id : read_lines(folder_ / "ids")) {
      kill(std::stoi(id), signal);
      if (!to_all) break;
    }
  }
  int wait() {
    int status = 0;
    waitpid(std::exchange(child_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

 private:
  const Scratch& folder_;
  pid_t child_ = 0;
};

class Resume : public Programs {
 protected:
  void use_two_processes() { launcher = fmt::format("'{}' -n 2", path_from("SLUICE_MPIRUN").string()); }

  /// The run has no end, and a schedule that does not depend on one, until `check_against_unbroken` sets it.
  void choose(std::string name, const std::string& own_flags) {
    program_ = std::move(name);
    flags_ = own_flags + " --deterministic --lr-schedule step --num-epochs 9999 --disp-batches 2";
  }

  Background start(const std::string& more) {
    return {folder, launcher,
            fmt::format("'{}' {} --model-prefix broken --resume --metrics broken.jsonl {}",
                        (path_from("SLUICE_SAMPLES") / program_).string(), flags_, more)};
  }

  [[nodiscard]] bool is_saving() const {
    return std::ranges::any_of(folder.names(),
                               [](const std::string& name) { return name.ends_with(".partial"); });
  }

  void check_against_unbroken() {
    int reached = 0;
    for (const std::string& name : folder.names()) {
      if (name.ends_with(".safetensors"))
        reached = std::max(reached, std::stoi(io::describe_arrays(folder / name).metadata.at("step")));
    }
    REQUIRE(reached > 0);
    const auto finish = [&](const std::string& prefix) {
      const Outcome outcome =
          sample(program_, fmt::format("{0} --model-prefix {1} --resume --metrics {1}.jsonl --max-steps {2}",
                                       flags_, prefix, reached + 7));
      CAPTURE(outcome.errors);
      REQUIRE(outcome.status == 0);
      CHECK(find_all(outcome.errors, "(Resumed from)").size() == (prefix == "broken" ? 1 : 0));
      CHECK(find_all(outcome.errors, "WARNING:root:((?!.*built without ONNX).*)").empty());
      return io::load_arrays(folder / find_all(outcome.errors, "Saved checkpoint to \"(.*)\"").back());
    };
    const io::ArrayFile resumed = finish("broken");
    for (const auto& [name, value] : finish("unbroken").arrays) {
      if (name.ends_with("/history") || name.ends_with("/epoch_seconds")) continue;
      CAPTURE(name);
      CHECK((value.dtype() == DType::int64
                 ? value.to_vector<std::int64_t>() == resumed.at(name).to_vector<std::int64_t>()
                 : value.to_vector<double>() == resumed.at(name).to_vector<double>()));
    }
    const auto figures = [&](const char* file) {
      return find_all(read_lines(folder / file), "(.*),\"seconds\"");
    };
    CHECK(!figures("unbroken.jsonl").empty());
    CHECK(figures("broken.jsonl") == figures("unbroken.jsonl"));
    CHECK(!is_saving());
  }

 private:
  std::string program_;
  std::string flags_;
};

TEST_CASE_METHOD(Resume, "killed at any moment and resumed, a run ends with the bits of an unbroken one",
                 "[resume][mpi]") {
  const bool alone = GENERATE(true, false);
  if (!alone) use_two_processes();
  choose("train_cifar10", fmt::format("{} {}", kResNet, alone ? "" : "--gc-type 2bit"));
  std::mt19937 random = io::testing::seeded(1);
  for (int round = 0; round < (alone ? 4 : 2); ++round) {
    Background run = start(fmt::format("--save-steps {}", 1 + (random() % 3)));
    run.run_for_lines(2 + (random() % 3));
    std::this_thread::sleep_for(1ms * (random() % 20));
    if (round % 2 == 0) continue;
    run.run_until([&] {  // frozen in the middle of a save
      if (!is_saving()) return false;
      run.send(SIGSTOP);
      std::this_thread::sleep_for(20ms);
      if (is_saving()) return true;
      run.send(SIGCONT);
      return false;
    });
  }
  check_against_unbroken();
}

TEST_CASE_METHOD(Resume, "each program saves on a signal, and goes on exactly", "[resume]") {
  std::string text;
  for (int i = 0; i < 300; ++i) text += std::to_string(i * i);
  folder.write("text", io::testing::bytes(text));
  const auto [name, flags, signal] = GENERATE(table<std::string, std::string, int>({
      {"train_lstm",
       "--data text --seq-len 8 --batch-size 2 --num-hidden 8 --num-embed 4 --dropout 0.2 --summary",
       SIGTERM},
      {"train_gpt",
       "--data text --seq-len 8 --batch-size 2 --num-embed 8 --num-layers 1 --dropout 0.2 --write 0 --dtype "
       "float16",
       SIGINT},
      {"train_gan", "--batch-size 4 --picture ''", SIGTERM},
      {"train_cifar10",
       "--recipe fast --data-train train.rec --data-val val.rec --num-classes 3 --batch-size 8 --image-shape "
       "3,8,8",
       SIGINT},
  }));
  CAPTURE(name);
  choose(name, flags);
  Background run = start("");
  run.run_for_lines(1);
  run.send(signal);
  CHECK(run.wait() == 128 + signal);
  CHECK_THAT(run.log().back(), Says("Stopped by SIG", "--resume"));
  check_against_unbroken();
}

TEST_CASE_METHOD(Resume, "a signal to one of two processes stops both at one step", "[resume][mpi]") {
  use_two_processes();
  choose("train_cifar10", kResNet);
  Background run = start("");
  run.run_for_lines(1);
  run.send(SIGTERM, /*to_all=*/false);
  run.wait();
  CHECK(find_all(run.log(), "(Stopped by SIGTERM)").size() == 1);
  check_against_unbroken();
}

TEST_CASE_METHOD(Resume, "a second run on a prefix is refused for as long as the first lives",
                 "[resume][mpi]") {
  if (GENERATE(false, true)) use_two_processes();
  choose("train_cifar10", kResNet);
  const std::string second = "--model-prefix ./broken --overwrite";
  {
    const Background first = start("");
    first.run_for_lines(1);
    const Outcome refused = cifar10(second);
    CHECK(refused.status == 1);
    CHECK(find_all(refused.errors, "(another run is using)").size() == 1);
  }
  log_of(cifar10(second));
  CHECK(!fs::exists(folder / "broken.lock"));
}

TEST_CASE_METHOD(Resume, "a run that overwrites and is killed before it saves leaves nothing stale",
                 "[resume]") {
  log_of(cifar10("--model-prefix net --num-epochs 2"));
  {
    const Background run(
        folder, "",
        fmt::format("'{}' {} --model-prefix net --overwrite --save-period 9999 --disp-batches 2",
                    (path_from("SLUICE_SAMPLES") / "train_cifar10").string(), kResNet));
    run.run_for_lines(1);
  }
  CHECK(find_all(log_of(cifar10("--model-prefix net --resume")), "(starts afresh)").size() == 1);
}

TEST_CASE_METHOD(Resume, "checkpoints are numbered, and the newest is the last one saved", "[resume]") {
  const auto mlp = [&](const std::string& flags) {
    return cifar10("--network mlp --image-shape 3,8,8 --rgb-std 64,64,64 --lr 0.01 --model-prefix out/net " +
                   flags);
  };
  const auto says = [](const Outcome& outcome, const char* pattern) {
    return find_all(outcome.errors, pattern);
  };
  CHECK(says(mlp("--num-epochs 5 --save-period 2 --save-steps 100"),
             "Saved checkpoint to \"out/net-(.*).safetensors") == Lines{"0002", "0004", "0005"});
  const auto metadata = io::describe_arrays(folder / "out/net-0005.safetensors").metadata;
  CHECK(metadata.at("image_shape") == "3,8,8");
  CHECK(metadata.at("mean") == "123.68,116.779,103.939");
  CHECK(metadata.at("network") == "mlp");
  CHECK(says(mlp("--num-epochs 5 --resume"), "(nothing left to train)").size() == 1);

  const Outcome branch = mlp("--num-epochs 3 --load-epoch 2 --overwrite --mom 0.5 --batch-size 8");
  CHECK(!fs::exists(folder / "out/net-0005.safetensors"));
  CHECK(says(branch, R"(Epoch\[(\d)\] Train)") == Lines{"2"});
  CHECK(says(branch, "WARNING:root:(--.*)") ==
        Lines{R"(--batch-size is "8", but the checkpoint was saved with "4")",
              R"(--mom is "0.5", but the checkpoint was saved with "0.9")"});
  const Outcome two = mlp("--num-epochs 4 --resume --devices cpu:0,cpu:1");
  CHECK(says(two, "Resumed from \"(.*)\"") == Lines{"out/net-0003.safetensors"});
  CHECK(says(two, "not exact: (.*)") == Lines{"it was saved by 1 rank, but this run has 2"});

  CHECK_THAT(mlp("--load-epoch 1").errors.back(),
             Says("neither out/net-0001.safetensors nor out/net-0001.params"));
  CHECK_THAT(mlp("--resume --num-classes 4").errors.back(), Says("cannot resume", "fc3.weight is (3, 64)"));
  folder.write("out/net-0001.safetensors", io::testing::bytes("cut"));
  CHECK(says(mlp("--resume --num-epochs 4"), "WARNING:root:(.*) cannot be read") ==
        Lines{"out/net-0001.safetensors"});
  folder.write("out/net-0006.safetensors",
               io::testing::head(read_file(folder / "out/net-0004.safetensors"), 9000));
  const Outcome damaged = mlp("--resume --num-epochs 9");
  CHECK(damaged.status == 1);
  CHECK_THAT(damaged.errors.back(), Says("cannot resume: out/net-0006.safetensors", "--load-epoch"));
}

TEST_CASE_METHOD(Resume, "a full disk ends the run, which says so and keeps its last checkpoint",
                 "[resume]") {
  log_of(cifar10("--model-prefix net"));
  const auto whole = read_file(folder / "net-0001.safetensors");
  launcher = "ulimit -f 100 &&";
  const Outcome full = cifar10("--model-prefix net --resume --num-epochs 3");
  CHECK(full.status == 1);
  CHECK_THAT(full.errors.back(),
             Says("not saved: net-step.safetensors", "the last one, net-0001.safetensors, is whole"));
  CHECK(read_file(folder / "net-0001.safetensors") == whole);
  CHECK(!is_saving());
  CHECK(!fs::exists(folder / "net-0002.safetensors"));
}

TEST_CASE_METHOD(Resume, "a run goes on from MXNet's weights, and leaves its network as ONNX", "[resume]") {
  nn::Sequential model = models::make("resnet", {.classes = 3, .layers = 8});
  nn::initialize(model, nn::init::normal(0.1));
  io::ArrayFile theirs = io::weights_of(model);
  for (auto& [name, value] : theirs.arrays) {
    std::ranges::replace(name, '.', '_');
    const std::size_t at = name.find("running_");
    name = at == std::string::npos
               ? fmt::format("arg:{}", name)
               : fmt::format("aux:{}moving_{}", name.substr(0, at), name.ends_with("mean") ? "mean" : "var");
  }
  io::save_arrays(folder / "net-0007.params", theirs);
  const Lines log = log_of(cifar10("--model-prefix net --load-epoch 7 --num-epochs 8 --lr 0"));
  CHECK(find_all(log, R"(Epoch\[(\d)\] Train)") == Lines{"7"});
  CHECK(find_all(log, "(holds only weights)").size() == 1);
  CHECK(io::load_arrays(folder / "net-0008.safetensors").at("fc1.weight").to_vector<float>() ==
        theirs.at("arg:fc1_weight").to_vector<float>());
  if (!find_all(log, "(built without ONNX)").empty()) SKIP("there is no ONNX");
  const auto bytes = read_file(folder / "net.onnx");
  CHECK_THAT(std::string(bytes.begin(), bytes.end()),
             Says("stage1_unit1.conv1.weight", "image_shape", "3,28,28"));
}

}  // namespace
}  // namespace sluice::training::testing::resume_test
