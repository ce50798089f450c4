// Renders each case in the JSON file that it is given, and prints the texts and errors as JSON.
#include <sluice/error.h>
#include <sluice/io/chat_template.h>

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <vector>

int main(int count, char** words) {
  if (count != 2) return 2;
  nlohmann::json results = nlohmann::json::array();
  for (const auto& one : nlohmann::json::parse(std::ifstream(words[1]))) {
    std::vector<sluice::io::ChatMessage> messages;
    for (const auto& message : one["messages"]) messages.push_back({message["role"], message["content"]});
    try {
      const sluice::io::ChatTemplate chat(one["folder"].get<std::string>());
      results.push_back({{"text", chat.render(messages, {.add_generation_prompt = one["prompt"]})}});
    } catch (const sluice::Error& error) {
      results.push_back({{"error", error.what()}});
    }
  }
  std::cout << results << '\n';
}
