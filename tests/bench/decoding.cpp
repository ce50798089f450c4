// decoding MODEL TYPE [TEXT]: times the decoding of one stream, and the reading of as many bytes by a plain
// loop. With a text, it gives the perplexity instead, and TYPE may be `predictor` for `Predictor::quantized`.
#include <fmt/format.h>
#include <sluice/io.h>
#include <sluice/sluice.h>

#include <sys/mman.h>
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <thread>

namespace {

using namespace sluice;
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// A core reads several streams at once faster than it reads one.
[[gnu::target_clones("avx512f", "avx2", "default")]] std::uint64_t add_up(const std::uint64_t* words,
                                                                          std::size_t count) {
  const std::size_t part = count / 4;
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < part; ++i)
    total += words[i] + words[part + i] + words[(2 * part) + i] + words[(3 * part) + i];
  return total;
}

double reads_per_second(std::int64_t bytes) {
  // Huge pages serve it as they do the weights.
  const std::span values(static_cast<std::uint64_t*>(std::aligned_alloc(1 << 21, bytes)), bytes / 8);
  madvise(values.data(), bytes, MADV_HUGEPAGE);
  std::ranges::fill(values, 1);
  const std::size_t share = values.size() / default_engine().threads();
  std::atomic<std::uint64_t> total = 0;
  double best = 0;
  for (int turn = 0; turn < 20; ++turn) {
    const auto start = Clock::now();
    std::vector<std::jthread> threads;
    for (std::size_t first = 0; first + share <= values.size(); first += share)
      threads.emplace_back([&, first] { total += add_up(&values[first], share); });
    threads.clear();
    best = std::max(best, 1 / seconds_since(start));
  }
  std::free(values.data());
  return best;
}

double tokens_per_second(io::Transformer& model) {
  constexpr int kTokens = 128;
  double best = 0;
  for (int turn = 0; turn < 2; ++turn) {
    Clock::time_point start;
    io::generate(model, std::vector<std::int64_t>{1}, {.max_tokens = kTokens + 1},
                 [&](std::int64_t /*token*/) {
                   if (start == Clock::time_point()) start = Clock::now();
                 });
    best = std::max(best, kTokens / seconds_since(start));
  }
  return best;
}

double perplexity(io::Transformer& model, const std::vector<std::int64_t>& tokens, bool as_predictor) {
  constexpr std::int64_t kLength = 256;
  constexpr int kPieces = 8;
  const auto piece = [&](int index, int shift) {
    return array(std::span(tokens).subspan((index * kLength) + shift, kLength), {1, kLength});
  };
  const NoGrad constant;
  Predictor::Function scores = [&](const std::vector<Array>& x) {
    return std::vector{model.logits(model(x[0]))};
  };
  if (as_predictor) scores = Predictor::quantized(scores, {{piece(kPieces, 0)}, {piece(kPieces + 1, 0)}});
  double total = 0;
  for (int i = 0; i < kPieces; ++i)
    total += cross_entropy(scores({piece(i, 0)})[0], piece(i, 1)).item<double>();
  return std::exp(total / kPieces);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw Error("usage: decoding MODEL TYPE [TEXT]");
  const std::string_view type = argv[2];
  io::Transformer model(
      argv[1], {.dtype = type == "bfloat16" ? DType::bfloat16 : DType::float32, .int8 = type == "int8"});
  if (argc > 3) {
    std::string text(20000, ' ');
    std::ifstream(argv[3]).read(text.data(), std::ssize(text));
    fmt::print("{{\"perplexity\": {}}}\n",
               perplexity(model, io::Tokenizer(argv[1]).encode(text), type == "predictor"));
    return 0;
  }
  std::int64_t weights = 0;
  for (const nn::Parameter& each : io::Transformer(argv[1]).parameters()) weights += each.value.size();
  const std::int64_t bytes = type == "int8" ? weights * 17 / 16 : weights * (type == "bfloat16" ? 2 : 4);
  fmt::print("{{\"tokens_per_sec\": {}, \"limit\": {}}}\n", tokens_per_second(model),
             reads_per_second(bytes));
} catch (const std::exception& error) {
  fmt::print(stderr, "decoding: {}\n", error.what());
  return 1;
}
