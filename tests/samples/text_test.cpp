#include <catch2/catch_approx.hpp>
#include <cmath>
#include <numeric>

#include "tests/samples/support.h"
#include "train/language.h"

namespace sluice::training::testing::text_test {
namespace {

TEST_CASE("an alphabet has whole characters, and keeps stray bytes") {
  const std::string text = "bé€a\xE9 b\xF0\x9F\x99\x82\xC3";
  const Alphabet alphabet(text);
  CHECK(alphabet.size() == 8);
  CHECK(alphabet.encode("ab a") == Tokens{1, 2, 0, 1});
  std::string decoded;
  for (const std::int64_t token : alphabet.encode(text)) decoded += alphabet.decode(token);
  CHECK(decoded == text);
  CHECK_THROWS_WITH(alphabet.encode("aè"), Says("\"è\""));
}

TEST_CASE("the bigram model gives Witten and Bell's probabilities") {
  // Alone, with one added, the tokens have 4/8, 3/8 and 1/8. After 0 came 0 once and 1 twice; after 1, 0
  // once.
  const double product = ((2 + (2 * 3.0 / 8)) / 5) * ((1.0 / 8) / 2) * (4.0 / 8);
  CHECK(bigram_perplexity(Tokens{0, 0, 1, 0, 1}, Tokens{0, 1, 2, 0}, 3) ==
        Catch::Approx(std::pow(product, -1.0 / 3)));
}

TEST_CASE("each row of text goes on where it ended, and the shards cover the text once") {
  Tokens tokens(31);
  std::iota(tokens.begin(), tokens.end(), 0);
  const Feed second = text_feed(tokens, 3, 2, 1, 2);
  REQUIRE(second.batches_per_epoch() == 3);
  CHECK(text_feed(tokens, 3, 2, 0, 2).batch(0, 0)[0].to_vector<std::int64_t>() == Tokens{0, 1, 2, 7, 8, 9});
  CHECK(second.batch(0, 0)[0].to_vector<std::int64_t>() == Tokens{14, 15, 16, 21, 22, 23});
  CHECK(second.batch(0, 1)[0].to_vector<std::int64_t>() == Tokens{17, 18, 19, 24, 25, 26});
  CHECK(second.batch(0, 1)[1].to_vector<std::int64_t>() == Tokens{18, 19, 20, 25, 26, 27});
  CHECK(second.batch(0, 2)[1].to_vector<std::int64_t>() == Tokens{21, 28});
}

}  // namespace
}  // namespace sluice::training::testing::text_test
