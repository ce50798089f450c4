// A recurrent model of a text's characters. Its layers are spread over --devices, and each device starts on
// the next few time steps while the one above it works on the last. See docs/training.md.
#include <sluice/sluice.h>

#include <vector>

#include "models/lstm.h"
#include "train/language.h"

using namespace sluice;
using namespace sluice::training;

int main(int argc, char** argv) {
  Program program("train_lstm", "Trains an LSTM to predict the next character of a text.",
                  {.num_epochs = 2,
                   .batch_size = 32,
                   .optimizer = "adam",
                   .lr = 0.005,
                   .lr_schedule = "cosine",
                   .wd = 0,
                   .clip_norm = 1,
                   .disp_batches = 50,
                   .spread_layers = true});
  TextOptions text;
  models::LstmOptions options;
  Flags& flags = program.flags;
  add_flags(flags, text);
  flags.add_number("num-layers", options.layers, {.min = 1}, "LSTM layers, which --devices share out");
  flags.add_number("num-hidden", options.hidden, {.min = 1}, "Units in each");
  flags.add_number("num-embed", options.embedding, {.min = 1}, "The width of a character's embedding");
  flags.add_number("dropout", options.dropout, {.min = 0, .max = 0.99}, "Applied after each layer");
  flags.add_number("pipeline-steps", options.pipeline_steps, {.min = 1},
                   "Time steps that a device takes at once");
  return program.run(argc, argv, [&](const Run& run) {
    const std::vector<Device> devices = layer_devices(run.options, run.world);
    if (std::ssize(devices) > options.layers) {
      throw Error("--num-layers " + std::to_string(options.layers) + " is too few for " +
                  std::to_string(devices.size()) + " devices");
    }
    const Corpus corpus(run, text);
    models::LstmModel model(corpus.alphabet.size(), run.options.batch_size, options, devices);
    Task task{.model = model,
              .before_epoch = [&](std::int64_t /*epoch*/) { model.forget(); },
              .before_validation = [&] { model.forget(); },
              .name = "lstm"};
    std::vector<nn::Buffer> carried = model.carried();
    for (nn::Buffer& each : carried) task.state.emplace_back(each.name, each.value);
    task.save_onnx = [&](const std::string& path, const auto& metadata) {
      model.save_onnx(path, {run.options.batch_size, corpus.seq_len}, {.metadata = metadata});
    };
    fit_language_model(run, corpus, task);
  });
}
