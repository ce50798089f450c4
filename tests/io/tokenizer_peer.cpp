// tokenizer_peer TOKENIZER: answers the JSON list of requests on its input, for tokenizer_peer.py.
#include <sluice/io/tokenizer.h>

#include <ctime>
#include <iostream>
#include <nlohmann/json.hpp>

int main(int count, char** arguments) {
  if (count != 2) return 2;
  const sluice::io::Tokenizer tokenizer(arguments[1]);
  nlohmann::json answers = nlohmann::json::array();
  for (const nlohmann::json& request : nlohmann::json::parse(std::cin)) {
    const auto text = request.at("text").get<std::string>();
    const auto ids = request.at("ids").get<std::vector<std::int64_t>>();
    const auto context = request.at("context").get<std::size_t>();
    const bool special = request.at("special").get<bool>();

    const std::clock_t start = std::clock();
    const std::vector<std::int64_t> encoded = tokenizer.encode(text, {.add_special_tokens = special});
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;

    const sluice::io::TextDecodeOptions options{.skip_special_tokens = !special};
    sluice::io::TextStream stream(tokenizer, std::span(ids).first(context), options);
    // Writing JSON fails for a piece that is not whole UTF-8.
    std::vector<std::string> pieces;
    for (const std::int64_t id : std::span(ids).subspan(context)) pieces.push_back(stream.push(id));
    pieces.push_back(stream.finish());
    answers.push_back({{"ids", encoded},
                       {"text", tokenizer.decode(ids, options)},
                       {"pieces", pieces},
                       {"seconds", seconds}});
  }
  std::cout << answers;
}
