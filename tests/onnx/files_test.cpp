// What survives the way through a file, and what is said when it cannot be written or read.
#include <sluice/io/weights.h>

#include <algorithm>

#include "tests/onnx/support.h"

namespace sluice::testing::files_test {
namespace {

namespace fs = std::filesystem;
using io::testing::Bytes;
using io::testing::bytes;
using io::testing::read_file;

/// It is also the network of version_1.onnx.
nn::Sequential small_network(std::uint32_t salt = 1) {
  nn::Sequential net;
  net.append("stem", nn::Sequential(nn::Conv2d(2, 4, 3, {.padding = 1}),
                                    nn::BatchNorm(4, {.fix_gamma = true}), nn::Relu()));
  net.append("pool", nn::MaxPool2d());
  net.append("flat", nn::Flatten());
  net.append("drop", nn::Dropout(0.5));
  net.append("hidden", nn::Sequential(nn::Linear(36, 8), nn::Tanh()));
  net.append("fc", nn::Linear(8, 3));
  Generator generator(salt);
  io::ArrayFile weights = io::weights_of(net);
  for (auto& [name, value] : weights.arrays)
    value.assign((0.3 * generator.array(value.shape())) + (value.rank() == 1 ? 0.4 : 0));
  io::load_weights(net, weights);
  net.eval();
  return net;
}

Array images(std::int64_t count) { return Generator(9).array({count, 2, 6, 6}); }

Bytes replaced(Bytes all, std::string_view from, std::string_view to) {
  const Bytes pattern = bytes(from);
  REQUIRE(!std::ranges::search(all, pattern).empty());
  for (auto at = all.begin(); (at = std::search(at, all.end(), pattern.begin(), pattern.end())) != all.end();)
    at = std::ranges::copy(bytes(to), at).out;
  return all;
}

struct Saved {
  explicit Saved(const io::SaveOnnxOptions& options = {}) { io::save_onnx(path, net, images(1), options); }
  [[nodiscard]] std::string error_for(const Bytes& contents) const {
    return error_of([&] { io::load_onnx(scratch.write("net.onnx", contents)); });
  }

  Scratch scratch;
  nn::Sequential net = small_network();
  fs::path path = scratch / "net.onnx";
};

std::string error_of_saving(const std::function<Arrays(const Arrays&)>& function, const Arrays& examples,
                            const io::SaveOnnxOptions& options = {}) {
  const Scratch scratch;
  nn::Module none;
  const fs::path path = scratch.write("f.onnx", bytes("old"));
  std::string error = error_of([&] { io::save_onnx(path, none, function, examples, options); });
  CHECK(read_file(path) == bytes("old"));
  CHECK(scratch.names().size() == 1);
  return error;
}

void check_small_network(io::Model& model) {
  nn::Sequential net = small_network();
  const nn::Probe probe(net);
  CHECK(relative_error(model(images(5)), net(images(5))) < convolution_tolerance());
  for (const std::string& name : probe.names()) {
    CAPTURE(name);
    CHECK(relative_error(model.up_to({name})(images(5)), probe.at(name)) < convolution_tolerance());
  }
  const auto listed = [](const nn::Module& module) {
    std::set<std::tuple<std::string, std::string, bool, bool>> all;
    for (const auto& [name, value, options] : module.parameters())
      all.emplace(name, to_string(value.shape()), options.trainable, options.decay || !options.trainable);
    for (const auto& [name, value] : module.buffers()) all.emplace(name, "buffer", false, false);
    return all;
  };
  CHECK(listed(model) == listed(net));
}

TEST_CASE("an imported model has the names, the weights and the metadata that were saved") {
  const Saved saved(
      {.input_names = {"images"}, .output_names = {"scores"}, .metadata = {{"classes", "[\"thé\"]"}}});
  io::Model model = io::load_model(saved.path);
  check_small_network(model);
  CHECK(model.inputs().at(0).name == "images");
  CHECK(model.inputs().at(0).shape == Shape{-1, 2, 6, 6});
  CHECK(model.outputs() == std::vector<std::string>{"scores"});
  CHECK(model.metadata() == std::map<std::string, std::string>{{"classes", "[\"thé\"]"}});

  nn::Sequential other = small_network(2);
  io::save_weights(saved.scratch / "other.safetensors", other);
  model = io::load_model(saved.path, saved.scratch / "other.safetensors");
  CHECK(relative_error(model(images(2)), other(images(2))) < convolution_tolerance());
}

TEST_CASE("a file of version 1 still loads, and a later one is refused") {
  const fs::path kept = io::testing::path_from("SLUICE_ONNX_SAMPLE");
  io::Model model = io::load_onnx(kept);
  check_small_network(model);
  const Bytes later = replaced(read_file(kept),
                               "sluice.version\x12\x01"
                               "1",
                               "sluice.version\x12\x01"
                               "2");
  CHECK_THAT(Saved().error_for(later), Says("net.onnx", "sluice.version is \"2\""));
}

TEST_CASE("a predictor keeps a model that it is given as a temporary") {
  Saved saved;
  const Predictor one(io::load_onnx(saved.path), images(1));
  const Predictor several(io::load_onnx(saved.path), Arrays{images(1)});
  CHECK(relative_error(one(images(3)), saved.net(images(3))) < convolution_tolerance());
  CHECK(relative_error(several(images(2)), saved.net(images(2))) < convolution_tolerance());
}

TEST_CASE("a predictor that owns its model recovers the weights that it has freed") {
  // A batch of several derives the weights in another way than the example does.
  struct Adaptive : io::Model {
    explicit Adaptive(io::Model model) : io::Model(std::move(model)) {}
    Arrays operator()(const Arrays& inputs) const {
      const MixedPrecision precision(inputs[0].shape()[0] == 1 ? DType::float32 : DType::bfloat16);
      return Model::operator()(inputs);
    }
  };
  const Scratch scratch;
  nn::Sequential net(nn::Conv2d(2, 5, 3), nn::Flatten(), nn::Linear(80, 37), nn::Tanh(), nn::Linear(37, 3));
  io::save_onnx(scratch / "net.onnx", net, images(1));
  const Predictor predictor(Adaptive(io::load_onnx(scratch / "net.onnx")), Arrays{images(1)});
  CHECK(relative_error(predictor(images(1)), net(images(1))) < convolution_tolerance());
  CHECK(relative_error(predictor(images(4)), net(images(4))) < 3e-2);
}

TEST_CASE("a predictor that owns its model leaves the weights that others share") {
  const Scratch scratch;
  nn::Sequential net(nn::Flatten(), nn::Linear(72, 37), nn::Linear(37, 9), nn::Linear(9, 3));
  io::save_onnx(scratch / "net.onnx", net, images(1));
  io::Model model = io::load_onnx(scratch / "net.onnx");
  const io::Model part = model.up_to({"1"});
  const Array before = part(images(2));
  const Array handle = model.parameters("2.weight")[0].value;
  const Array alias = detach(model.parameters("3.weight")[0].value);
  const Predictor predictor(std::move(model), images(1));
  CHECK(relative_error(predictor(images(3)), net(images(3))) < convolution_tolerance());
  CHECK(relative_error(part(images(2)), before) == 0);
  CHECK(relative_error(handle, net.parameters("2.weight")[0].value) == 0);
  CHECK(relative_error(alias, net.parameters("3.weight")[0].value) == 0);
}

TEST_CASE("a predictor runs a model whose shapes depend on values in stages") {
  const Scratch scratch;
  nn::Sequential net(nn::Flatten(), nn::Linear(72, 9));
  for (int layer = 0; layer < 5; ++layer) net.append(nn::Sequential(nn::Tanh(), nn::Linear(9, 9)));
  const auto function = [&](const Arrays& x) { return Arrays{softmax(relu(net(x[0])))}; };
  io::save_onnx(scratch / "net.onnx", net, function, {images(1)});
  io::Model model = io::load_onnx(
      scratch.write("net.onnx", replaced(read_file(scratch / "net.onnx"), "Softmax", "NonZero")));
  const Predictor predictor([&](const Arrays& x) { return Arrays{model(x[0] * 2)}; }, {zeros({1, 2, 6, 6})});
  for (const Array& x : {images(3), -images(3), images(5)}) {
    const Array expected = model(x * 2);
    CHECK(expected.shape()[1] == sum(net(x * 2) > 0).item<std::int64_t>());
    CHECK(predictor(x).to_vector<std::int64_t>() == expected.to_vector<std::int64_t>());
  }
  CHECK_THAT(predictor.dump(), Says("matmul"));
  model.parameters()[0].value.assign(zeros({9, 72}));
  CHECK_THAT(error_of([&] { predictor(images(3)); }), Says("those have changed; make another"));
}

TEST_CASE("a learned temperature stays a parameter, though attention is fused") {
  struct Tempered : nn::Module {
    Array temperature = add_parameter("temperature", full({}, 0.3));
    Array forward(const Array& x) override {
      return matmul(softmax(matmul(x, swapaxes(x, -1, -2)) * temperature), x);
    }
  } net;
  const Scratch scratch;
  io::save_onnx(scratch / "net.onnx", net, images(1));
  CHECK(io::load_onnx(scratch / "net.onnx").parameters().size() == 1);
}

TEST_CASE("a constant that holds sizes follows the free axes", "[exports]") {
  const auto function = [](const Arrays& x) {
    const std::array sizes{x[0].shape()[0] * x[0].shape()[1], x[0].shape()[1] - 1,
                           x[0].shape()[0] + x[0].shape()[1]};
    return Arrays{sum(x[0]) * array(sizes)};
  };
  const Exports exports;
  nn::Module none;
  io::save_onnx(exports / "sizes.onnx", none, function, {ones({2, 5})}, {.free_axes = {{{1, "sequence"}}}});
  Exports::check(exports / "sizes.onnx", {{{ones({3, 4})}, {array({144, 36, 84})}}});
}

TEST_CASE("an imported model can be exported again") {
  const Saved saved;
  io::Model first = io::load_onnx(saved.path);
  io::save_onnx(saved.scratch / "again.onnx", first, images(1));
  io::Model second = io::load_onnx(saved.scratch / "again.onnx");
  check_small_network(second);
}

TEST_CASE("an imported model trains as the original does") {
  const Scratch scratch;
  nn::Sequential net = small_network();
  io::save_onnx(scratch / "net.onnx", net, images(1));
  io::Model model = io::load_onnx(scratch / "net.onnx");
  const Array labels = Generator(4).labels(6, 3);
  for (nn::Module* each : std::initializer_list<nn::Module*>{&net, &model}) {
    each->train();
    net.child("drop").eval();
    optim::Sgd sgd(each->parameters(), {.learning_rate = 0.1, .weight_decay = 0.1});
    const auto step =
        compile([&](const Array& x, const Array& y) { sgd.minimize(cross_entropy((*each)(x), y)); });
    for (int i = 0; i < 3; ++i) step(images(6), labels);
  }
  const io::ArrayFile before = io::weights_of(small_network());
  const io::ArrayFile trained = io::weights_of(model);
  for (const auto& [name, value] : io::weights_of(net).arrays) {
    CAPTURE(name);
    CHECK(relative_error(trained.at(name), value) < 10 * convolution_tolerance());
    if (name.ends_with("weight") || name.ends_with("mean"))
      CHECK(relative_error(before.at(name), value) > 1e-2);
  }
}

TEST_CASE("saving leaves each layer in its mode") {
  Saved saved;
  saved.net.train();
  saved.net.child("stem.1").eval();
  io::save_onnx(saved.path, saved.net, images(1));
  CHECK(saved.net.child("stem").training());
  CHECK(!saved.net.child("stem.1").training());
  CHECK(relative_error(io::load_onnx(saved.path)(images(3)), small_network()(images(3))) <
        convolution_tolerance());
}

TEST_CASE("every module that a saved function calls is in evaluation mode") {
  Saved saved;
  nn::Dropout apart(0.5);
  io::save_onnx(saved.path, saved.net, [&](const Arrays& in) { return Arrays{apart(saved.net(in[0]))}; },
                {images(1)});
  CHECK(relative_error(io::load_onnx(saved.path)(images(3)), saved.net(images(3))) < convolution_tolerance());
}

TEST_CASE("the batch may lie on any axis, and sizes may be lines in it", "[exports]") {
  const Exports folder;
  nn::Gru gru(3, 4, {.layers = 2, .bidirectional = true});
  const auto function = [&](const Arrays& x) {
    const RecurrentResult result = gru(x[0], {}, x[1]);
    const std::int64_t batch = x[1].size();
    const Array rows = slice(reshape(result.output, {5 * batch, 8}), 0, {1, (4 * batch) + 1});
    return Arrays{pad(rows, {{batch, 2}}) / batch, result.state.hidden, x[0], x[0], x[2] * 2};
  };
  const auto run_for = [&](std::int64_t batch) {
    Generator generator(6);
    const Arrays inputs{generator.array({5, batch, 3}), generator.labels(batch, 5) + 1, generator.array({2})};
    return Run{inputs, function(inputs)};
  };
  io::save_onnx(folder / "gru.onnx", gru, function, run_for(1).inputs, {.batch_axes = {1, 0, std::nullopt}});
  Exports::check(folder / "gru.onnx", {run_for(1), run_for(6)});
}

TEST_CASE("random draws keep their distributions") {
  const Scratch scratch;
  nn::Module none;
  const auto function = [](const Arrays& x) {
    return Arrays{x[0] + randn(x[0].shape()), rand(x[0].shape())};
  };
  io::save_onnx(scratch / "noise.onnx", none, function, {zeros({1, 1000})});
  const Arrays drawn = io::load_onnx(scratch / "noise.onnx")(Arrays{zeros({20, 1000})});
  CHECK(std::abs(stddev(drawn[0]).item<float>() - 1) < 0.03);
  CHECK(std::abs(mean(drawn[1]).item<float>() - 0.5) < 0.01);
}

TEST_CASE("a network that cannot be saved is refused with the reason") {
  const Arrays x{zeros({2, 3})};
  const auto error_for = [&](Array (*function)(const Array&)) {
    return error_of_saving([=](const Arrays& given) { return Arrays{function(given[0])}; }, x);
  };
  CHECK_THAT(error_for([](const Array& a) { return matmul(a, zeros({3, 2})) + zeros({2, 2}); }),
             Says("f.onnx: the batch size cannot be left free", "fails for 11"));
  CHECK_THAT(error_for([](const Array& a) { return a.shape()[0] > 2 ? relu(a) : exp(a); }),
             Says("operators change", "exp", here(0).substr(0, here(0).rfind(':'))));
  CHECK_THAT(error_for([](const Array& a) { return stack(unstack(a)); }), Says("cannot be left free"));
  CHECK_THAT(error_for([](const Array& a) { return a * (a.shape()[0] * (a.shape()[0] + 1) / 2); }),
             Says("goes from 3 to 66 with batch from 2 to 11"));
  CHECK_THAT(error_for([](const Array& a) { return a * std::sqrt(a.shape()[0]); }),
             Says("the number 1.41", "changes"));
  CHECK_THAT(error_for([](const Array& a) { return a + expand_dims(linspace(0, 1, a.shape()[0]), 1); }),
             Says("a constant of the shape (2) changes"));

  Array state = zeros({3});
  CHECK_THAT(error_of_saving([&](const Arrays& a) { return Arrays{a[0] + (state += 1)}; }, x),
             Says("writes into an array (3)"));
  const auto unknown = [](const Arrays& a) {
    const Array labels = argmax(a[0], 1);
    return Arrays{in_top_k(a[0], labels), in_top_k(a[0], labels, 2),
                  batch_norm(a[0], {ones({3}), ones({3}), ones({3}), ones({3})})};
  };
  CHECK_THAT(error_of_saving(unknown, x), Says("ONNX cannot express batch_norm in training (at "
                                               "\"output_2\"); in_top_k (at \"output_0\", \"output_1\")"));

  const auto same = [](const Arrays& a) { return a; };
  CHECK_THAT(error_of_saving(same, {x[0], zeros({5})}), Says("batches of 2 and 5"));
  CHECK_THAT(error_of_saving(same, x, {.input_names = {"a"}, .output_names = {"a"}}),
             Says("output cannot be called \"a\""));
  CHECK_THAT(error_of_saving(same, x, {.metadata = {{"sluice.version", "9"}}}), Says("reserved"));
}

TEST_CASE("unknown operators are named with their nodes, all at once") {
  const Saved saved;
  const Bytes unknown = replaced(replaced(read_file(saved.path), "Gemm", "Gimm"), "Tanh", "Tonh");
  CHECK_THAT(saved.error_for(unknown),
             Says("net.onnx: Sluice cannot run Gimm (at \"hidden.0\", \"output\"); Tonh (at \"hidden.1\")"));
}

TEST_CASE("a cut-off file is refused with the place") {
  const Saved saved;
  const Bytes whole = read_file(saved.path);
  int loaded = 0;
  for (std::size_t size = 0; size < whole.size(); size += size < 100 ? 1 : 13) {
    const std::string error = saved.error_for(io::testing::head(whole, size));
    CAPTURE(size, error);
    loaded += error.empty() ? 1 : 0;
    if (error.empty() || size == 0) continue;
    REQUIRE(error.starts_with(saved.path.string()));
    REQUIRE((error.find("at byte ") != std::string::npos || error.find("opset_import") != std::string::npos));
  }
  CHECK(loaded <= 3);  // it may end just before one of the three entries of metadata
  const auto last_weight = std::ranges::find_end(whole, bytes("hidden.0.weightJ"));
  CHECK_THAT(
      saved.error_for({whole.begin(), last_weight.end() + 12}),
      Says("graph.initializer[", "].raw_data, at byte", "takes 1152 bytes, but the file ends after 10"));
}

TEST_CASE("a damaged file is refused or runs, and does no harm") {
  const Saved saved;
  const Bytes whole = read_file(saved.path);
  CHECK_THAT(saved.error_for(replaced(whole, "\x08\x08\x08\x24", "\x08\x7f\x08\x7f")),
             Says("net.onnx", "tensor \"hidden.0.weight\"", "1152"));
  CHECK_THAT(saved.error_for(replaced(whole, "\x12\x04pool", "\x12\x04poor")),
             Says("node \"flat\" reads \"pool\""));
  Generator generator(5);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    Bytes damaged = whole;
    damaged[generator.below(std::ssize(whole))] ^= static_cast<std::uint8_t>(1 << generator.below(8));
    const std::string error = saved.error_for(damaged);
    refused += error.empty() ? 0 : 1;
    if (error.empty()) error_of([&] { io::load_onnx(saved.path)(images(1)).wait(); });
    REQUIRE((error.empty() || error.starts_with(saved.path.string())));
  }
  CHECK(refused > 30);
}

TEST_CASE("weights may lie in a second file, in the model's folder", "[exports]") {
  Saved saved({.external_data = true});
  CHECK(saved.scratch.names() == std::set<std::string>{"net.onnx", "net.onnx.data"});
  const Exports folder;
  io::save_onnx(folder / "two files.onnx", saved.net, images(1), {.external_data = true});
  Exports::check(folder / "two files.onnx", {{{images(3)}, {saved.net(images(3))}}});

  const Bytes whole = read_file(saved.path);
  const Bytes data = read_file(saved.scratch / "net.onnx.data");
  saved.scratch.write("other.data", data);
  const fs::path inner =
      saved.scratch.write("inner/net.onnx", replaced(whole, "net.onnx.data", "../other.data"));
  CHECK_THAT(error_of([&] { io::load_onnx(inner); }),
             Says("\"../other.data\" is outside the model's folder"));
  saved.scratch.write("inner/net.onnx", whole);
  CHECK_THAT(error_of([&] { io::load_onnx(inner); }),
             Says("tensor \"hidden.0.weight\"", "inner/net.onnx.data"));
  fs::create_symlink("../net.onnx.data", saved.scratch / "inner/net.onnx.data");
  CHECK_THAT(error_of([&] { io::load_onnx(inner); }), Says("outside the model's folder"));
  fs::remove(inner);
  fs::create_symlink("../net.onnx", inner);
  CHECK_NOTHROW(io::load_onnx(inner));

  saved.scratch.write("net.onnx.data", io::testing::head(data, 100));
  CHECK_THAT(saved.error_for(whole), Says("takes 1152 bytes from byte 0", "net.onnx.data, which has 100"));
}

}  // namespace
}  // namespace sluice::testing::files_test
