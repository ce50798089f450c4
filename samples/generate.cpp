// Continues a prompt with a language model from a Hugging Face folder. See docs/language-models.md.
#include <sluice/io.h>
#include <sluice/sluice.h>

#include <iostream>

#include "tools/tool.h"
#include "train/flags/options.h"
#include "train/outputs.h"

namespace {

using namespace sluice;

struct Options {
  std::string model;
  std::string adapter;
  std::string prompt;
  bool chat = false;
  int max_tokens = 128;
  double temperature = 0;
  int top_k = 50;
  double top_p = 1;
  double repetition_penalty = 1;
  std::uint64_t seed = 0;
  std::string dtype = "float32";
  std::string gpus;
};

void add_flags(training::Flags& flags, Options& options) {
  flags.add_text("model", options.model, "A folder with config.json, the weights and tokenizer.json");
  flags.add_text("adapter", options.adapter, "The folder of a LoRA adapter for that model");
  flags.add_text("prompt", options.prompt, "The text to continue");
  flags.add_switch("chat", options.chat, "Take the prompt as a user's message, in the model's chat template");
  flags.add_number("max-tokens", options.max_tokens, {.min = 0}, "The most tokens to write");
  flags.add_choice("dtype", options.dtype, {"float32", "bfloat16", "float16", "int8"},
                   "How the matrices are stored");
  flags.add_text("gpus", options.gpus, "A GPU's number; auto for the first if there is one; else the CPU");
  flags.heading("Sampling (the model's generation_config.json replaces these defaults)");
  flags.add_number("temperature", options.temperature, {.min = 0},
                   "Higher is bolder; 0 takes the likeliest token");
  flags.add_number("top-k", options.top_k, {.min = 0}, "Draw from only this many tokens; 0 for all");
  flags.add_number("top-p", options.top_p, {.min = 1e-6, .max = 1},
                   "Of those, only the fewest that have this probability");
  flags.add_number("repetition-penalty", options.repetition_penalty, {.min = 1e-6},
                   "Above 1, discourages the tokens so far");
  flags.add_number("seed", options.seed, {}, "Chooses the draws");
}

io::GenerationOptions generation_options(const Options& options, const training::Flags& flags) {
  io::GenerationOptions chosen = io::generation_options_of(options.model);
  chosen.max_tokens = options.max_tokens;
  if (flags.given("temperature")) chosen.temperature = options.temperature;
  if (flags.given("top-k")) chosen.top_k = options.top_k;
  if (flags.given("top-p")) chosen.top_p = options.top_p;
  if (flags.given("repetition-penalty")) chosen.repetition_penalty = options.repetition_penalty;
  // Asking for a way to draw means drawing.
  if (!flags.given("temperature") && chosen.temperature == 0 &&
      (flags.given("top-k") || flags.given("top-p")))
    chosen.temperature = 1;
  return chosen;
}

std::vector<std::int64_t> prompt_of(const Options& options, const io::Tokenizer& tokenizer) {
  if (!options.chat) return tokenizer.encode(options.prompt);
  const std::array messages{io::ChatMessage{"user", options.prompt}};
  return tokenizer.encode(io::ChatTemplate(options.model).render(messages, {.add_generation_prompt = true}),
                          {.add_special_tokens = false});
}

void run(const Options& options, tools::Tool& tool) {
  if (options.model.empty() || !tool.flags.given("prompt"))
    throw Error("--model and --prompt are needed; see --help");
  tools::use_gpu(options.gpus);
  seed(options.seed);

  const bool is_int8 = options.dtype == "int8";
  io::Transformer model(options.model,
                        {.dtype = is_int8 ? DType::float32 : training::precision_of({.dtype = options.dtype}),
                         .int8 = is_int8,
                         .adapter = options.adapter});
  const io::Tokenizer tokenizer(options.model);
  const std::vector<std::int64_t> prompt = prompt_of(options, tokenizer);
  io::TextStream stream(tokenizer, options.chat ? std::span<const std::int64_t>() : prompt);
  const std::vector<std::int64_t> text =
      io::generate(model, prompt, generation_options(options, tool.flags), [&](std::int64_t token) {
        // A model's table may be padded beyond its tokenizer's.
        if (token < tokenizer.size()) std::cout << stream.push(token);
        training::finish_printing();
      });
  std::cout << stream.finish() << '\n' << std::flush;
  if (std::ssize(prompt) + std::ssize(text) > model.sizes().positions &&
      std::ssize(text) < options.max_tokens)
    tool.note("the text ends here because the model has only " + std::to_string(model.sizes().positions) +
              " positions");
}

}  // namespace

int main(int argc, char** argv) {
  tools::Tool tool("generate", "Writes what a language model adds to a prompt.");
  Options options;
  add_flags(tool.flags, options);
  return tool.run(argc, argv, [&] { run(options, tool); });
}
