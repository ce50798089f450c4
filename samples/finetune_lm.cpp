// Fine-tunes a language model from a Hugging Face folder, fully or with LoRA. See docs/language-models.md.
#include <fmt/format.h>
#include <sluice/io.h>
#include <sluice/sluice.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include <nlohmann/json.hpp>
#include "train/examples.h"
#include "train/fit.h"
#include "train/language.h"
#include "train/optimizers.h"

namespace {

using namespace sluice;
using namespace sluice::training;
namespace fs = std::filesystem;
using std::int64_t;

struct TuningOptions {
  std::string model;
  std::string data;
  std::string data_val;
  std::string output = "finetuned";
  int seq_len = 512;
  double held_out = 0.05;
  bool shuffle = true;
  bool dropout = false;
  int lora_rank = 0;
  double lora_alpha = 0;
  bool int8 = false;
};

void add_flags(Flags& flags, TuningOptions& tuning, Options& options) {
  flags.add_text("model", tuning.model, "A folder with config.json, the weights and tokenizer.json");
  flags.add_text("data", tuning.data,
                 "Plain text, or JSON Lines of texts, of prompts and answers, or of chat messages");
  flags.add_text("data-val", tuning.data_val, "A file to validate on, in place of --held-out");
  flags.add_number("held-out", tuning.held_out, {.min = 0, .max = 0.9},
                   "The share of the data, at its end, that is kept for validation");
  flags.add_text("output", tuning.output, "The folder for the model or the adapter");
  flags.add_number("seq-len", tuning.seq_len, {.min = 1},
                   "The tokens in a piece of text. If it is given, longer answers and chats are cut to it");
  flags.add_number("micro-batches", options.micro_batches, {.min = 1},
                   "Run each batch in this many parts, for the same step in less memory");
  flags.add_toggle("shuffle", tuning.shuffle, "Take the examples in a new order in each epoch");
  flags.add_toggle("dropout", tuning.dropout, "Apply the dropout that config.json names");
  flags.add_number("lora-rank", tuning.lora_rank, {.min = 0, .max = 4096},
                   "Train an adapter of this rank, at --lr 0.0003 by default; 0 trains the whole model");
  flags.add_number("lora-alpha", tuning.lora_alpha, {.min = 0},
                   "The adapter's terms are scaled by this over the rank; 0 for twice the rank");
  flags.add_switch("int8", tuning.int8, "Keep the frozen matrices in 8 bits");
}

/// Returns whether the run goes on from a checkpoint of the run that writes to this folder.
bool resumes_into(const fs::path& output, const Options& options) try {
  const std::string start = checkpoint_to_resume(
      {.prefix = options.model_prefix, .resume = options.resume, .load_epoch = options.load_epoch});
  if (start.empty()) return false;
  const auto flags = nlohmann::json::parse(io::describe_arrays(start).metadata.at("flags"));
  return fs::equivalent(flags.at("output").get<std::string>(), output);
} catch (const std::exception&) {
  return false;  // Resuming will report what is wrong with the checkpoint.
}

/// Finds the mistakes that would otherwise show only after training.
void check(const TuningOptions& tuning, const Options& options) {
  if (tuning.model.empty() || tuning.data.empty() || tuning.output.empty())
    throw Error("--model, --data and an --output are needed; see --help");
  if (tuning.lora_rank == 0 && (tuning.int8 || tuning.lora_alpha > 0))
    throw Error("--int8 and --lora-alpha need --lora-rank");
  if (options.initializer != "default") throw Error("--initializer would discard the model's weights");
  std::error_code error;
  if (fs::equivalent(tuning.output, tuning.model, error))
    throw Error("--output must not be the --model folder");
  const bool may_replace = options.overwrite || resumes_into(tuning.output, options);
  const bool is_adapter = tuning.lora_rank > 0;
  const fs::path folder = tuning.output;
  if (fs::exists(folder / (is_adapter ? "config.json" : "adapter_config.json")))
    throw Error(fmt::format("{} holds {}; choose another --output", tuning.output,
                            is_adapter ? "a whole model" : "an adapter"));
  if (!may_replace && (fs::exists(folder / (is_adapter ? "adapter_config.json" : "config.json")) ||
                       fs::exists(folder / (is_adapter ? "adapter_model.safetensors" : "model.safetensors"))))
    throw Error(fmt::format("this run would replace the {} in {}; give --overwrite or another --output",
                            is_adapter ? "adapter" : "model", tuning.output));
  fs::path existing = fs::absolute(folder);
  while (!fs::exists(existing, error) && existing.has_relative_path()) existing = existing.parent_path();
  if (!fs::is_directory(existing) || access(existing.c_str(), W_OK) != 0)
    throw Error(
        fmt::format("--output {}: {} is not a folder that can be written", tuning.output, existing.string()));
}

io::TransformerOptions model_options(const TuningOptions& tuning, const Options& options) {
  if (tuning.lora_rank == 0) return {.dropout = tuning.dropout};
  return {.dtype = precision_of(options),
          .int8 = tuning.int8,
          .lora = io::LoraOptions{tuning.lora_rank,
                                  tuning.lora_alpha > 0 ? std::optional(tuning.lora_alpha) : std::nullopt},
          .dropout = tuning.dropout};
}

int64_t targets_in(const Example& example) {
  return std::ssize(example.targets) - std::ranges::count(example.targets, kIgnored);
}

/// Cuts examples into batches that all the ranks share. Padding fills the short rows, and the rows of a short
/// last batch.
class Batches {
 public:
  Batches(std::vector<Example> examples, const Run& run, bool shuffles, int64_t longest)
      : examples_(std::move(examples)),
        order_(examples_.size()),
        rows_(batch_of_rank(run.options, run.world)),
        ranks_(run.world.size()),
        rank_(run.world.rank()),
        longest_(longest),
        seed_(shuffles ? std::optional(run.options.seed) : std::nullopt) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  [[nodiscard]] int64_t count() const {
    return (std::ssize(examples_) + (rows_ * ranks_) - 1) / (rows_ * ranks_);
  }

  /// Returns this rank's rows, and the number of targets in all the ranks'.
  std::pair<Batch, int64_t> at(int64_t epoch, int64_t index) {
    if (seed_ && epoch != std::exchange(epoch_, epoch)) shuffle(*seed_);
    const int64_t first = index * rows_ * ranks_;
    const auto all = std::span(order_).subspan(first, std::min(rows_ * ranks_, std::ssize(order_) - first));
    int64_t total = 0;
    int64_t length = 0;
    for (const std::size_t each : all) {
      total += targets_in(examples_[each]);
      length = std::max(length, std::ssize(examples_[each].inputs));
    }
    // Few lengths need few plans.
    constexpr int64_t kStep = 16;
    length = std::min((length + kStep - 1) / kStep * kStep, longest_);
    Tokens inputs(rows_ * length, 0);
    Tokens targets(rows_ * length, kIgnored);
    int64_t own = 0;
    int64_t samples = 0;
    for (int64_t at = rank_; at < std::ssize(all); at += ranks_, ++samples) {
      const Example& example = examples_[all[at]];
      std::ranges::copy(example.inputs, inputs.begin() + (samples * length));
      std::ranges::copy(example.targets, targets.begin() + (samples * length));
      own += targets_in(example);
    }
    Batch batch{array(inputs, {rows_, length}), array(targets, {rows_, length})};
    batch.samples = samples;
    batch.weight = static_cast<double>(own);
    return {batch, total};
  }

 private:
  /// Unlike `std::shuffle`, this gives the same order with every standard library.
  void shuffle(std::uint64_t seed) {
    std::seed_seq seeds{seed, seed >> 32U, static_cast<std::uint64_t>(epoch_)};
    std::mt19937_64 bits(seeds);
    for (std::size_t i = 0; i < order_.size(); ++i) {
      order_[i] = i;
      std::swap(order_[i], order_[bits() % (i + 1)]);
    }
  }

  std::vector<Example> examples_;
  std::vector<std::size_t> order_;
  int64_t rows_;
  int64_t ranks_;
  int64_t rank_;
  int64_t longest_;
  std::optional<std::uint64_t> seed_;
  int64_t epoch_ = -1;
};

std::pair<Batches, Batches> read_data(const Run& run, const TuningOptions& tuning,
                                      const io::TransformerSizes& sizes) {
  const bool may_cut = run.flags.given("seq-len");
  if (may_cut && tuning.seq_len > sizes.positions)
    throw Error(
        fmt::format("--seq-len is {}, but the model has {} positions", tuning.seq_len, sizes.positions));
  const std::vector<int64_t> ends = io::generation_options_of(tuning.model).end_tokens;
  const ExampleSource source{tuning.model,
                             io::Tokenizer(tuning.model),
                             ends.empty() ? std::nullopt : std::optional(ends[0]),
                             std::min<int64_t>(tuning.seq_len, sizes.positions),
                             may_cut ? tuning.seq_len : sizes.positions,
                             may_cut};
  std::vector<Example> training = read_examples(tuning.data, source, run.console);
  std::vector<Example> held_out;
  if (!tuning.data_val.empty()) {
    held_out = read_examples(tuning.data_val, source, run.console);
  } else {
    const auto wanted =
        static_cast<int64_t>(std::ceil(tuning.held_out * static_cast<double>(training.size())));
    held_out.assign(training.end() - std::min(wanted, std::ssize(training) - 1), training.end());
    training.resize(training.size() - held_out.size());
  }
  run.console.log(
      fmt::format("{} examples for training and {} for validation", training.size(), held_out.size()));
  return {{std::move(training), run, tuning.shuffle, source.longest},
          {std::move(held_out), run, false, source.longest}};
}

void tune(const Run& run, const TuningOptions& tuning) {
  const int parts = run.options.micro_batches;
  if (const int rows = batch_of_rank(run.options, run.world); rows % parts != 0)
    throw Error(fmt::format("--micro-batches {} does not divide a device's batch of {}", parts, rows));
  io::Transformer model(tuning.model, model_options(tuning, run.options));
  if (!model.sizes().is_causal)
    throw Error(fmt::format("{} is a {} encoder, which does not predict the next token", tuning.model,
                            model.sizes().family));
  std::pair<Batches, Batches> data = read_data(run, tuning, model.sizes());
  optim::Optimizer optimizer = start_optimizer(model, run.options, run.world);

  // The optimiser averages over the parts and the ranks. This factor turns that into a mean over the batch's
  // targets.
  Array factor = ones({});
  const auto mean_loss = [&](const Batch& batch, bool trains) {
    const std::vector<Array> inputs = split(batch[0], parts, 0);
    const std::vector<Array> targets = split(batch[1], parts, 0);
    Array total = zeros({});
    for (int part = 0; part < parts; ++part) {
      const Array loss = model.loss(model(inputs[part]), targets[part],
                                    {.ignored_label = kIgnored, .reduction = LossReduction::sum});
      if (trains) part + 1 < parts ? optimizer.accumulate(loss * factor) : optimizer.minimize(loss * factor);
      total = total + detach(loss);
    }
    return total / maximum(sum(batch[1] != kIgnored), 1);
  };
  const auto training_batch = [&](int64_t epoch, int64_t index) {
    const auto [batch, targets] = data.first.at(epoch, index);
    factor.assign(full({}, static_cast<double>(parts) * run.world.size() / static_cast<double>(targets)));
    return batch;
  };
  Task task{.model = model,
            .optimizers = {optimizer},
            .training = {data.first.count(), training_batch},
            .loss = [&](const Batch& batch) { return mean_loss(batch, false); },
            .step = [&](const Batch& batch) { return mean_loss(batch, true); },
            .metrics = {perplexity()},
            .name = model.sizes().family};
  if (data.second.count() > 0)
    task.validation = {data.second.count(),
                       [&](int64_t /*epoch*/, int64_t index) { return data.second.at(0, index).first; }};
  fit(run, task);
  if (run.world.rank() != 0 || run.options.test_io) return;
  model.save(tuning.output);
  run.console.log(
      fmt::format("Saved the {} to \"{}\"", tuning.lora_rank > 0 ? "adapter" : "model", tuning.output));
}

}  // namespace

int main(int argc, char** argv) {
  Program program("finetune_lm", "Fine-tunes a language model from a Hugging Face folder.",
                  {.batch_size = 4,
                   .optimizer = "adamw",
                   .lr = 5e-5,
                   .lr_schedule = "linear",
                   .wd = 0,
                   .clip_norm = 1,
                   .disp_batches = 10,
                   .validate_first = true});
  TuningOptions tuning;
  add_flags(program.flags, tuning, program.options);
  program.adapt_defaults = [&] {
    if (tuning.lora_rank > 0) program.flags.change_defaults({{"lr", "0.0003"}});
  };
  program.after_flags = [&] { check(tuning, program.options); };
  return program.run(argc, argv, [&](const Run& run) { tune(run, tuning); });
}
