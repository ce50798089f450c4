// train_lstm, train_gpt and train_gan.
#include <algorithm>
#include <catch2/matchers/catch_matchers_vector.hpp>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/samples/programs.h"
#include "train/images.h"

namespace sluice::training::testing::generative_test {
namespace {

using io::testing::bytes;

constexpr const char* kSmallLstm = "--num-hidden 32 --num-embed 16 --lr 0.02 ";
constexpr const char* kSmallGpt = "--num-layers 1 --num-embed 32 --lr 0.01 --warmup-steps 5 ";

/// The model's held-out perplexity, then the bigram model's.
std::pair<double, double> perplexities(const Outcome& outcome) {
  CAPTURE(outcome.errors);
  REQUIRE(outcome.status == 0);
  const Lines figures = find_all({outcome.errors.back()}, R"(([\d.]+) for)");
  return {std::stod(figures.at(0)), std::stod(figures.at(1))};
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

TEST_CASE_METHOD(Programs, "small language models beat a bigram model on the bundled text") {
  const auto [name, flags] =
      GENERATE(table<std::string, std::string>({{"train_lstm", kSmallLstm}, {"train_gpt", kSmallGpt}}));
  const auto [model, bigram] =
      perplexities(sample(name, flags + "--seq-len 16 --batch-size 32 --max-steps 400"));
  CHECK(bigram > 8);
  CHECK(model < 0.9 * bigram);
}

TEST_CASE_METHOD(Programs, "no language model sees the character that it predicts") {
  const auto [name, flags] =
      GENERATE(table<std::string, std::string>({{"train_lstm", kSmallLstm}, {"train_gpt", kSmallGpt}}));
  std::mt19937 random = io::testing::seeded(1);
  std::string text(20'000, ' ');
  for (char& letter : text) letter = static_cast<char>('a' + (random() % 4));
  folder.write("random.txt", bytes(text));
  const auto [model, bigram] =
      perplexities(sample(name, flags + "--data random.txt --seq-len 8 --num-epochs 1"));
  CHECK(std::abs(model - 4) < 0.05);
  CHECK(std::abs(bigram - 4) < 0.05);
}

TEST_CASE_METHOD(Programs, "the LSTM carries its state from batch to batch") {
  // One character of this tells as much as a bigram model knows.
  folder.write("text", bytes(repeated("aab", 2000)));
  const std::string mode = GENERATE("", " --eager", " --dtype bfloat16");
  const auto [model, bigram] = perplexities(
      sample("train_lstm", kSmallLstm + ("--data text --seq-len 1 --batch-size 8 --max-steps 200" + mode)));
  CHECK(bigram > 1.5);
  CHECK(model < 1.1);
}

TEST_CASE_METHOD(Programs, "an LSTM on several devices computes what it does on one") {
  const auto losses = [&](const std::string& flags) {
    log_of(sample(
        "train_lstm",
        kSmallLstm +
            ("--num-layers 3 --seq-len 10 --held-out 0.001 --max-steps 6 --disp-batches 1 --metrics m " +
             flags)));
    std::vector<double> all;
    for (const std::string& line : read_lines(folder / "m"))
      all.push_back(nlohmann::json::parse(line).value("loss", 0.0));
    return all;
  };
  const std::vector<double> alone = losses("");
  for (const char* flags : {"--devices cpu:0,cpu:1,cpu:2 --pipeline-steps 4",
                            "--devices cpu:1,cpu:0 --pipeline-steps 1 --eager"}) {
    CHECK_THAT(losses(flags), Catch::Matchers::Approx(alone).margin(1e-3));
  }
}

TEST_CASE_METHOD(Programs, "the transformer writes what it has learnt, however the text's lines end") {
  folder.write("text", bytes("\xEF\xBB\xBF" + repeated("où est le café\r\n", 400)));
  const Outcome outcome =
      sample("train_gpt", kSmallGpt + std::string("--data text --seq-len 8 --num-epochs 3 --prompt 'le c' "
                                                  "--write 33 --temperature 0 --devices cpu:0,cpu:1"));
  CAPTURE(outcome.errors);
  CHECK(outcome.output == Lines{"le café", "où est le café", "où est le café"});
}

TEST_CASE_METHOD(Programs, "the language models and the GAN refuse what they cannot use") {
  folder.write("short.txt", bytes("To be"));
  folder.write("empty.txt", {});
  CHECK_THAT(refusal(sample("train_lstm", "--data short.txt")), Says("short.txt", "5 characters", "32 rows"));
  CHECK_THAT(refusal(sample("train_gpt", "--data empty.txt")), Says("empty.txt", "0 characters"));
  CHECK_THAT(refusal(sample("train_lstm", "--data train.rec")), Says("train.rec", "not text"));
  CHECK_THAT(refusal(sample("train_lstm", "--devices cpu:0,cpu:1,cpu:2")),
             Says("--num-layers 2", "3 devices"));
  CHECK_THAT(refusal(sample("train_gpt", "--prompt 'So €'")), Says("--prompt", "\"€\""));
  CHECK_THAT(refusal(sample("train_gpt", "--num-heads 3")), Says("128", "3"));
  CHECK_THAT(refusal(sample("train_gan", "--picture nowhere/a.png")), Says("--picture", "nowhere/a.png"));
  CHECK_THAT(refusal(sample("train_gan", "--picture a.jpg")), Says("--picture", ".png", "a.jpg"));
  CHECK_FALSE(std::filesystem::exists(folder / "a.jpg"));
}

TEST_CASE_METHOD(Programs, "the GAN, which is always eager, lists no flags for a compiled step") {
  const Outcome outcome = sample("train_gan", "--help");
  CHECK(find_all(outcome.output, "--(picture|eager|replay|memory-budget|graph-dot|memory-svg)") ==
        Lines{"picture"});
}

/// Each pixel's mean and standard deviation over some 28x28 pictures.
class Moments {
 public:
  void add(std::size_t pixel, double value) {
    sums_[pixel] += value;
    squares_[pixel] += value * value;
    count_ += 1.0 / kPixels;
  }

  /// The root mean square of the differences in both.
  [[nodiscard]] double distance(const Moments& other) const {
    double total = 0;
    for (std::size_t i = 0; i < kPixels; ++i) {
      total += std::pow(mean(i) - other.mean(i), 2) + std::pow(deviation(i) - other.deviation(i), 2);
    }
    return std::sqrt(total / kPixels);
  }

  static constexpr std::size_t kPixels = 28 * 28;

 private:
  [[nodiscard]] double mean(std::size_t i) const { return sums_[i] / count_; }
  [[nodiscard]] double deviation(std::size_t i) const {
    return std::sqrt(std::max((squares_[i] / count_) - (mean(i) * mean(i)), 0.0));
  }

  std::array<double, kPixels> sums_{};
  std::array<double, kPixels> squares_{};
  double count_ = 0;
};

TEST_CASE_METHOD(Programs, "the GAN's samples take on the real images' mean and variety") {
  const auto draw = [&](int steps) {
    const Lines log =
        log_of(sample("train_gan", "--summary --batch-size 16 --max-steps " + std::to_string(steps)));
    CHECK(find_all(log, R"(Epoch\[0\] Train-(\w+))") == Lines{"generator_loss", "discriminator_loss"});
    const io::Image grid = io::decode_image(io::testing::read_file(folder / "gan_samples.png"));
    REQUIRE(grid.pixels.size() == 280 * 280);
    Moments drawn;
    for (std::size_t at = 0; at < grid.pixels.size(); ++at)
      drawn.add((at / 280 % 28 * 28) + (at % 28), grid.pixels[at]);
    return drawn;
  };
  const auto images = open_mnist(path_from("SLUICE_FASHION_MNIST"), "t10k");
  Moments real;
  for (std::size_t i = 0; i < 500; ++i) {
    const io::Image image = images->get(i).image;
    for (std::size_t pixel = 0; pixel < Moments::kPixels; ++pixel) real.add(pixel, image.pixels[pixel]);
  }
  // Drawing the mean image every time would leave a distance of about 75.
  CHECK(real.distance(draw(1)) > 90);
  CHECK(real.distance(draw(500)) < 45);
}

}  // namespace
}  // namespace sluice::training::testing::generative_test
