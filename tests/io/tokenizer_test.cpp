#include <sluice/io/tokenizer.h>

#include <future>
#include <nlohmann/json.hpp>

#include "tests/io/support.h"

namespace sluice::io::testing::tokenizer_test {
namespace {

using Ids = std::vector<std::int64_t>;

// The letters Ã and © spell the two bytes of é.
constexpr std::string_view kByteLevel = R"({
  "added_tokens": [{"id": 9, "content": "<e>", "special": true}],
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "decoder": {"type": "ByteLevel"},
  "model": {"type": "BPE", "merges": ["b b", "a b", "Ġ a"],
            "vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3, "bb": 4, "Ġa": 5, "Ã": 6, "©": 7, "ba": 8}}})";

constexpr std::string_view kFallback = R"({
  "added_tokens": [{"id": 1, "content": "<s>", "special": true}],
  "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
  "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [1]}},
                     "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]},
  "decoder": {"type": "Sequence", "decoders": [
    {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
    {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
  "model": {"type": "BPE", "unk_token": "<unk>", "fuse_unk": true, "byte_fallback": true,
            "vocab": {"<unk>": 0, "<s>": 1, "<0xC3>": 2, "<0xA9>": 3, "▁": 4, "a": 5, "▁a": 6},
            "merges": [["▁", "a"]]}})";

constexpr std::string_view kBert = R"({
  "truncation": {"max_length": 2}, "padding": {"strategy": {"Fixed": 20}},
  "normalizer": {"type": "BertNormalizer"},
  "pre_tokenizer": {"type": "BertPreTokenizer"},
  "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
  "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
  "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 6,
            "vocab": {"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "cafe": 3, "##s": 4, "!": 5, "中": 6}}})";

class Tokenizers {
 protected:
  /// `changes` is a JSON merge patch.
  Tokenizer load(std::string_view text, std::string_view changes = "{}") {
    nlohmann::json description = nlohmann::json::parse(text);
    description.merge_patch(nlohmann::json::parse(changes));
    return Tokenizer(folder.write("tokenizer.json", bytes(description.dump())));
  }

  Scratch folder;
};

TEST_CASE_METHOD(Tokenizers, "byte-level BPE merges by rank, and decodes to the same text") {
  const Tokenizer tokenizer = load(kByteLevel);
  const Ids ids{0, 4, 2, 3, 9, 6, 7};
  CHECK(tokenizer.encode("abb ab<e>é") == ids);
  CHECK(tokenizer.decode(ids, {.skip_special_tokens = false}) == "abb ab<e>é");
  CHECK(tokenizer.decode(ids) == "abb abé");
  CHECK(tokenizer.encode("").empty());
  CHECK(tokenizer.size() == 10);
  CHECK(tokenizer.id_of("<e>") == 9);
  CHECK(!tokenizer.id_of("c"));
  CHECK(tokenizer.token_of(5) == "Ġa");
  CHECK(Tokenizer(folder / "").encode("ba") == Ids{1, 0});
  CHECK(load(kByteLevel, R"({"model": {"ignore_merges": true}})").encode("ba") == Ids{8});
}

TEST_CASE_METHOD(Tokenizers, "BPE falls back to bytes, and then to the unknown token") {
  const Tokenizer tokenizer = load(kFallback);
  CHECK(tokenizer.encode("a éxy") == Ids{1, 6, 4, 2, 3, 0});
  CHECK(tokenizer.encode("a<s>a", {.add_special_tokens = false}) == Ids{6, 1, 5});
  CHECK(tokenizer.decode(Ids{1, 6, 4, 2, 3}) == "a é");
  CHECK(load(kFallback, R"({"model": {"fuse_unk": false}})").encode("xy") == Ids{1, 4, 0, 0});
}

TEST_CASE_METHOD(Tokenizers, "WordPiece normalises, and neither truncates nor pads") {
  const Tokenizer tokenizer = load(kBert);
  CHECK(tokenizer.encode("CAFÉS!中cafex\tcafesss") == Ids{1, 3, 4, 5, 6, 0, 0, 2});
  CHECK(tokenizer.decode(Ids{3, 4, 5, 6}) == "cafes! 中");
}

TEST_CASE_METHOD(Tokenizers, "added tokens take the spaces beside them, or need a whole word") {
  const Tokenizer tokenizer = load(kByteLevel, R"({"normalizer": {"type": "Lowercase"}, "added_tokens": [
    {"content": "<l>", "lstrip": true}, {"content": "<r>", "rstrip": true, "normalized": false},
    {"content": "AA", "single_word": true}]})");
  CHECK(tokenizer.encode("b  <L> <r>  b") == Ids{1, 9, 2, 10, 1});
  CHECK(tokenizer.encode("aa baa") == Ids{11, 2, 1, 0, 0});
}

TEST_CASE_METHOD(Tokenizers, "a text stream yields whole characters, and does not repeat its context") {
  TextStream stream(load(kByteLevel));
  CHECK(stream.push(6).empty());
  CHECK(stream.push(7) == "é");
  CHECK(stream.push(7) == "\uFFFD");
  CHECK(stream.push(6).empty());
  CHECK(stream.finish() == "\uFFFD");
  CHECK_THROWS_WITH(stream.push(0), Says("after finish"));

  CHECK(TextStream(load(kByteLevel), Ids{0, 6}).push(7) == "é");
  CHECK(TextStream(load(kFallback), Ids{1}).push(6) == "a");
  CHECK(TextStream(load(kFallback), Ids{6, 2, 3}).push(6) == " a");
  CHECK(TextStream(load(kBert), Ids{3}).push(3) == " cafe");
}

TEST_CASE_METHOD(Tokenizers, "a tokenizer takes a very long word, run of spaces or run of marks") {
  constexpr std::size_t kCount = 1 << 20;
  const Tokenizer tokenizer = load(kByteLevel);
  CHECK(tokenizer.encode(std::string(kCount, 'b')).size() == kCount / 2);
  CHECK(tokenizer.encode(std::string(kCount, ' ') + 'a').size() == kCount);
  const Tokenizer grouped = load(kByteLevel, R"({"pre_tokenizer": {
    "type": "Split", "add_prefix_space": null, "pattern": {"Regex": "(?:ab|b)+"}}})");
  CHECK(grouped.encode(std::string(kCount / 8, 'b')).size() == kCount / 16);
  std::string marks = "cafe";
  while (marks.size() < kCount) marks += "\u0301\u0323";
  CHECK(load(kBert).encode(marks) == Ids{1, 3, 2});
}

TEST_CASE_METHOD(Tokenizers, "threads share a tokenizer") {
  const Tokenizer tokenizer = load(kByteLevel);
  std::string text;
  for (int i = 0; i < 5000; ++i) text += "abb é a";
  std::vector<std::future<bool>> results;
  for (int i = 0; i < 4; ++i)
    results.push_back(
        std::async(std::launch::async, [&] { return tokenizer.decode(tokenizer.encode(text)) == text; }));
  for (std::future<bool>& result : results) CHECK(result.get());
}

TEST_CASE_METHOD(Tokenizers, "a tokenizer names what is not supported or is damaged") {
  const auto refuses = [&](std::string_view changes, std::string_view cause) {
    CHECK_THROWS_WITH(load(kFallback, changes), Says("tokenizer.json", cause));
  };
  refuses(R"({"model": {"type": "Unigram"}})", "\"Unigram\" is not supported");
  refuses(R"({"model": {"dropout": 0.1}})", "\"dropout\" is not supported");
  refuses(R"({"model": {"novelty": true}})", "\"novelty\" is not supported");
  refuses(R"({"normalizer": {"type": "Precompiled"}})", "\"Precompiled\" is not supported");
  refuses(R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "\"UnicodeScripts\" is not supported");
  refuses(R"({"pre_tokenizer": {"prepend_scheme": "last"}})", "\"last\" is not supported");
  refuses(R"({"post_processor": {"type": "Other"}})", "\"Other\" is not supported");
  refuses(R"({"decoder": {"type": "CTC"}})", "\"CTC\" is not supported");
  refuses(R"({"normalizer": {"type": "Replace", "pattern": {"Regex": "[a&&b]"}, "content": ""}})", "&&");
  refuses(R"({"normalizer": {"type": "Replace", "pattern": {"Regex": "(a"}, "content": ""}})", "is invalid");
  refuses(R"({"normalizer": {"type": "Prepend"}})", "normalizer: \"prepend\" is missing");
  refuses(R"({"model": null})", "has no model");
  refuses(R"({"model": {"fuse_unk": 3}})", "\"fuse_unk\" cannot be this number");
  refuses(R"({"model": {"vocab": {"a": -1}}})", "the id of \"a\"");
  refuses(R"({"model": {"merges": ["a"]}})", "merge 0 is not a pair");
  refuses(R"({"model": {"merges": ["a a"]}})", "\"aa\" is not in the vocabulary");
  CHECK_THROWS_WITH(Tokenizer(folder / "absent.json"), Says("absent.json", "cannot open"));
  CHECK_THROWS_WITH(Tokenizer(folder.write("cut.json", bytes(kBert.substr(0, 50)))),
                    Says("cut.json", "not valid JSON"));
}

TEST_CASE_METHOD(Tokenizers, "a tokenizer refuses invalid UTF-8 and ids out of range") {
  const Tokenizer tokenizer = load(kByteLevel);
  for (const char* text : {"é\xFF", "ab\xC3", "ab\xC0\x80", "ab\xED\xA0\x80"})
    CHECK_THROWS_WITH(tokenizer.encode(text), Says("UTF-8 at byte 2"));
  CHECK_THROWS_WITH(tokenizer.decode(Ids{0, 10}), Says("id 10", "0 to 9"));
  CHECK_THROWS_WITH(tokenizer.token_of(-1), Says("id -1"));
  CHECK_THROWS_WITH(TextStream(tokenizer).push(std::int64_t{1} << 32), Says("id 4294967296"));
}

}  // namespace
}  // namespace sluice::io::testing::tokenizer_test
