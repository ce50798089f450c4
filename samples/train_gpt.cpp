// A small transformer that learns a text's characters, and then writes more. See docs/training.md.
#include <sluice/io/onnx.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <iostream>

#include "models/gpt.h"
#include "train/language.h"

namespace {

using namespace sluice;
using namespace sluice::training;
using models::Gpt;

struct WritingOptions {
  std::string prompt;
  int length = 500;
  double temperature = 0.7;
};

/// Draws each character given those before it, as far back as the model sees.
void write(Gpt& model, const Corpus& corpus, Tokens text, const WritingOptions& options) {
  const NoGrad no_grad;
  model.eval();
  for (const std::int64_t token : text) std::cout << corpus.alphabet.decode(token);
  for (int i = 0; i < options.length; ++i) {
    const std::int64_t seen = std::min<std::int64_t>(std::ssize(text), corpus.seq_len);
    const Array scores = take(model(array(std::span(text).last(seen), {1, seen})), -1, 1);
    const Array next =
        options.temperature > 0 ? categorical(scores / options.temperature) : argmax(scores, -1);
    std::cout << corpus.alphabet.decode(text.emplace_back(next.item<std::int64_t>())) << std::flush;
  }
  std::cout << '\n';
}

Tokens encode_prompt(const Corpus& corpus, const std::string& prompt) try {
  return prompt.empty() ? Tokens{corpus.training.front()} : corpus.alphabet.encode(prompt);
} catch (const Error& error) {
  throw Error(std::string("--prompt: ") + error.what() + ", which is read as UTF-8");
}

}  // namespace

int main(int argc, char** argv) {
  Program program("train_gpt", "Trains a small transformer on a text, and then writes with it.",
                  {.num_epochs = 2,
                   .batch_size = 16,
                   .optimizer = "adamw",
                   .lr = 0.003,
                   .lr_schedule = "cosine",
                   .warmup_steps = 100,
                   .wd = 0.01,
                   .clip_norm = 1,
                   .disp_batches = 100});
  TextOptions text;
  models::GptOptions options;
  WritingOptions writing;
  Flags& flags = program.flags;
  add_flags(flags, text);
  flags.add_number("num-layers", options.layers, {.min = 1}, "Blocks of attention and a perceptron");
  flags.add_number("num-embed", options.width, {.min = 1}, "Their width");
  flags.add_number("num-heads", options.heads, {.min = 1}, "Heads of attention, which share that width");
  flags.add_number("dropout", options.dropout, {.min = 0, .max = 0.99},
                   "Applied to what each part of a block adds");
  flags.add_text("prompt", writing.prompt,
                 "The start of what it writes; empty for the text's first character");
  flags.add_number("write", writing.length, {.min = 0}, "Characters to write after training");
  flags.add_number("temperature", writing.temperature, {.min = 0}, "Higher is bolder; 0 takes the likeliest");
  return program.run(argc, argv, [&](const Run& run) {
    const Corpus corpus(run, text);
    const Tokens prompt = encode_prompt(corpus, writing.prompt);
    Gpt model(corpus.alphabet.size(), corpus.seq_len, options);
    Task task{.model = model, .name = "gpt"};
    task.loss = [&](const Batch& batch) { return model.loss(batch[0], batch[1]); };
    task.save_onnx = [&](const std::string& path, const auto& metadata) {
      io::save_onnx(path, model, zeros({1, corpus.seq_len}, {.dtype = DType::int64}), {.metadata = metadata});
    };
    fit_language_model(run, corpus, task);
    if (run.world.rank() == 0 && writing.length > 0 && !run.options.test_io)
      write(model, corpus, prompt, writing);
  });
}
