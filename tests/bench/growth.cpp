// growth WHAT SIZE FOLDER: does work of that size, and prints the time and the memory that it took as JSON.
// See bench.py.
#include <fmt/format.h>
#include <sluice/io.h>
#include <sluice/sluice.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <map>

#include "train/console.h"

namespace {

using namespace sluice;
using Folder = const std::filesystem::path&;

void expect(bool right) {
  if (!right) throw Error("the result is wrong");
}

/// Every node reads one variable, and has another to itself.
void nodes(int count, Folder /*unused*/) {
  Engine& engine = default_engine();
  const Variable shared = engine.new_variable();
  std::vector<int> done(count);
  for (int& mine : done)
    engine.push([&mine] { mine = 1; }, {.reads = {shared}, .writes = {engine.new_variable()}});
  engine.wait_all();
  expect(std::ranges::count(done, 1) == count);
}

void tape(int length, Folder /*unused*/) {
  const Array w = parameter(zeros({}));
  Array y = w;
  for (int i = 0; i < length; ++i) y = y + w;
  expect(grad(y, {w})[0].item<float>() == static_cast<float>(length + 1));
}

nn::Sequential perceptron(int layers) {
  nn::Sequential net;
  for (int layer = 0; layer < layers; ++layer) {
    net.append(nn::Linear(16, 16));
    net.append(nn::Relu());
  }
  return net;
}

void train(int layers, const CompileOptions& options) {
  nn::Sequential net = perceptron(layers);
  optim::Sgd sgd(net.parameters(), {.momentum = 0.9});
  const auto step = compile([&](const Array& x) { sgd.minimize(mean(net(x))); }, options);
  step(ones({64, 16}));
  wait_all();
}

void deep(int layers, Folder /*unused*/) { train(layers, {}); }
void unmerged(int layers, Folder /*unused*/) { train(layers, {.merge_nodes = false}); }
/// Half of what the activations take. The gradients, which all wait for the update, need half of that.
void budget(int layers, Folder /*unused*/) { train(layers, {.memory_budget = std::size_t{2048} * layers}); }

/// All its steps share their weights. The gate gives its saved values lifetimes that interleave.
void recurrence(int steps, Folder /*unused*/) {
  nn::Linear cell(16, 16);
  optim::Sgd sgd(cell.parameters(), {});
  const auto step = compile([&](const Array& x) {
    Array state = x;
    Array memory = x;
    for (int i = 0; i < steps; ++i) {
      const Array gate = sigmoid(cell(state));
      memory = (gate * memory) + x;
      state = gate * tanh(memory);
    }
    sgd.minimize(mean(state));
  });
  step(ones({8, 16}));
  wait_all();
}

void quantized(int layers, Folder /*unused*/) {
  nn::Sequential net = perceptron(layers);
  const Array x = randn({8, 16});
  expect(max(abs(Predictor::quantized(net, {x})(x) - net(x))).item<float>() < 0.05);
}

void wide(int branches, Folder /*unused*/) {
  const auto function = compile(
      [&](const Array& x) {
        std::vector<Array> parts;
        for (int branch = 0; branch < branches; ++branch) parts.push_back(sum(x + branch));
        return max(stack(parts));
      },
      {.merge_nodes = false});
  expect(function(zeros({4})).item<float>() == static_cast<float>(4 * (branches - 1)));
}

void records(int count, Folder folder) {
  const io::Image image{.height = 8, .width = 8, .channels = 1, .pixels = std::vector<std::uint8_t>(64)};
  const auto record = io::pack_image_record({.labels = {1}, .image = io::encode_png(image)});
  io::RecordWriter writer(folder / "growth.rec");
  for (int key = 0; key < count; ++key) writer.write(key, record);
  writer.commit();
  io::Loader loader(io::open_record_dataset(folder / "growth.rec", folder / "growth.idx"),
                    {.image_shape = {1, 8, 8}, .shuffle = true});
  std::int64_t total = 0;
  for (const io::Batch& batch : loader.epoch(0)) total += sum(batch.labels).item<std::int64_t>();
  expect(total == count);
}

void rows(int count, Folder folder) {
  std::ofstream file(folder / "growth.csv");
  file << "x,name\n";
  for (int row = 0; row < count; ++row) file << row << ",n" << row << '\n';
  file.close();
  const io::Table table = io::read_csv(folder / "growth.csv");
  expect(table.column("x").size() == count && std::ssize(table.categories("name").classes) == count);
}

void checkpoint(int layers, Folder folder) {
  nn::Sequential net = perceptron(layers);
  io::Checkpointer checkpoints(net);
  checkpoints.save(folder / "growth.safetensors");
  checkpoints.wait();
  expect(checkpoints.restore(folder / "growth.safetensors").exact());
}

void exchange(int layers, const std::filesystem::path& file) {
  nn::Sequential net = perceptron(layers);
  const Array x = ones({2, 16});
  if (file.extension() == ".onnx") {
    io::save_onnx(file, net, x);
  } else {
    io::save_mxnet(file, file.parent_path() / "growth-0000.params", net, x);
  }
  expect(max(abs(Predictor(io::load_model(file), x)(x) - net(x))).item<float>() < 1e-4);
}

void onnx(int layers, Folder folder) { exchange(layers, folder / "growth.onnx"); }
void mxnet(int layers, Folder folder) { exchange(layers, folder / "growth-symbol.json"); }

double peak_mib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(int, Folder)> works{
      {"nodes", nodes},           {"tape", tape}, {"deep", deep},       {"unmerged", unmerged},
      {"budget", budget},         {"wide", wide}, {"records", records}, {"rows", rows},
      {"checkpoint", checkpoint}, {"onnx", onnx}, {"mxnet", mxnet},     {"recurrence", recurrence},
      {"quantized", quantized}};
  if (argc != 4 || !works.contains(argv[1])) {
    fmt::print(stderr, "usage: growth WHAT SIZE FOLDER\n");
    return 2;
  }
  const auto work = works.at(argv[1]);
  work(100, argv[3]);  // pays for what starts once
  const double before = peak_mib();
  const training::Stopwatch time;
  work(std::stoi(argv[2]), argv[3]);
  fmt::print("{{\"seconds\": {}, \"mib\": {}}}\n", time.seconds(), peak_mib() - before);
}
