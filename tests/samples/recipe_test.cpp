// train_cifar10 --recipe fast, on a few small images. `./run bench cifar` runs it on CIFAR-10.
#include <sluice/sluice.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "models/models.h"
#include "tests/samples/programs.h"

namespace sluice::training::testing::recipe_test {
namespace {

class Recipe : public Programs {
 protected:
  /// Faint noise, whose class is the direction of the stripes on it, if it has any.
  void write_stripes(const std::string& part, int count, std::size_t first_seed) {
    for (int i = 0; i < count; ++i) {
      io::Image image = io::testing::noise(12, 12, 3, first_seed + i);
      for (int at = 0; at < std::ssize(image.pixels); ++at) {
        const int across = std::array{0, at / 3 % 12, at / 36}.at(i % 3);
        image.pixels[at] = static_cast<std::uint8_t>((image.pixels[at] / 4) + (across % 4 < 2 ? 140 : 40));
      }
      folder.write(fmt::format("{}/{}/{}.png", part, i % 3, i), io::encode_png(image));
    }
  }

  Lines train(const std::string& flags) {
    write_stripes("train", 48, 0);
    write_stripes("val", 30, 100);
    return log_of(sample("train_cifar10",
                         "--recipe fast --data-train train --data-val val --image-shape 3,12,12 " + flags));
  }
};

TEST_CASE_METHOD(Recipe, "the fast recipe learns, and tells the time of each validation") {
  const std::string more = GENERATE("", "--devices cpu:0,cpu:1", "--dtype bfloat16");
  CAPTURE(more);
  const Lines log = train("--batch-size 16 --num-epochs 5 --metrics run.jsonl " + more);
  CHECK(find_all(log, R"(Epoch\[(\d)\] Validation)") == Lines{"3", "4"});
  CHECK(std::stod(find_all(log, "Validation-accuracy=(.*)").back()) > 0.75);  // chance is a third
  double spent = 0;
  Lines elapsed;
  for (const std::string& text : read_lines(folder / "run.jsonl")) {
    const nlohmann::json line = nlohmann::json::parse(text);
    if (line["event"] == "start") continue;
    spent += line["seconds"].get<double>();
    CHECK(line["elapsed"].get<double>() > spent);
    if (line["event"] == "validation")
      elapsed.push_back(fmt::format("{:.3f}", line["elapsed"].get<double>()));
  }
  CHECK(find_all(log, "Elapsed=(.*)") == elapsed);
}

TEST_CASE_METHOD(Recipe, "flags and files of flags win over the recipe, in any order") {
  folder.write("run.toml", io::testing::bytes("recipe = 'fast'\nnum-epochs = 3\n"));
  const Lines log =
      log_of(sample("train_cifar10", "--pad-size 4 --config run.toml --data-train train.rec --test-io 1"));
  CHECK_THAT(log.at(0), Says("pad_size=4", "num_epochs=3", "network='fastnet'", "optimizer='muon'"));
}

TEST_CASE_METHOD(Recipe, "the help shows the recipe's defaults") {
  const auto shown = [&](const std::string& flags) {
    return find_all(sample("train_cifar10", flags).output, R"(--(?:num-epochs N|lr X) ?\[(.*?)\])");
  };
  CHECK(shown("--help") == Lines{"300", "0.05"});
  CHECK(shown("--recipe fast --help") == Lines{"12", "1.25"});
  CHECK(shown("-h --recipe fast --optimizer adam") == Lines{"12", "0.001"});
  CHECK(shown("--help --lr fast") == Lines{"300", "0.05"});
}

TEST_CASE_METHOD(Recipe, "the default rate suits the optimiser, with the recipe or without") {
  const auto [flags, rate] =
      GENERATE(table<std::string, std::string>({{"--recipe fast --optimizer adam", "0.001"},
                                                {"--recipe fast --optimizer nag", "1.25"},
                                                {"--optimizer rmsprop", "0.001"},
                                                {"--optimizer adamw --lr 0.5", "0.5"}}));
  CAPTURE(flags);
  CHECK(find_all(log_of(cifar10(flags + " --test-io 1")), " lr=([^,]*)") == Lines{rate});
}

TEST_CASE("fastnet scores an image as it does its mirror image, but only in evaluation") {
  seed(0);
  const std::int64_t channels = GENERATE(1, 3);
  nn::Sequential net = models::fastnet({.image_shape = {channels, 9, 12}});
  const NoGrad no_grad;
  const Array x = randn({4, channels, 9, 12});
  const auto gap = [&] { return (max(abs(net(x) - net(flip(x, 3)))) / max(abs(net(x)))).item<float>(); };
  CHECK(gap() > 0.01);
  for (int pass = 0; pass < 20; ++pass) net(x);  // for the running statistics
  net.eval();
  CHECK(gap() < 1e-5);
}

}  // namespace
}  // namespace sluice::training::testing::recipe_test
