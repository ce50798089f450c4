// What needs no MXNet: real files, old forms, what its CPU cannot run, and bad files.
#include <catch2/matchers/catch_matchers_vector.hpp>

#include "tests/mxnet/support.h"

namespace sluice::io::testing::import_test {
namespace {

/// It skips the test if there is none, so it cannot be called inside an assertion.
fs::path real_folder() { return path_from("SLUICE_TEST_DATA") / "mxnet"; }

Array sines(const Shape& shape) {
  Floats all;
  for (int i = 0; i < shape.size(); ++i) all.push_back(static_cast<float>(std::sin(i)));
  return array(all, shape);
}

auto near(const Floats& expected) {
  return Catch::Matchers::Approx(expected).epsilon(0).margin(on_real_gpu() ? 3e-3F : 5e-6F);
}

TEST_CASE("real checkpoints give their expected results") {
  const fs::path real = real_folder();
  CHECK_THAT(values(load_model(real / "linreg/model-symbol.json")(array({1, 2}, {1, 2}))),
             near({4.9999919F}));
  const std::vector<Array> first = load_model(real / "mtcnn/det1-symbol.json")({sines({1, 3, 12, 12})});
  CHECK_THAT(values(first.at(0)), near({0.070059F, -0.001065F, -0.170772F, 0.149720F}));
  CHECK_THAT(values(first.at(1)), near({0.995798F, 0.004202F}));
  CHECK_THAT(values(load_model(real / "mtcnn/det2-symbol.json")(sines({1, 3, 24, 24}))),
             near({-0.002481F, -0.242652F, 0.176966F, 0.152626F}));
  CHECK_THAT(values(take(load_model(real / "lenet/LeNet-symbol.json")(sines({1, 1, 28, 28})), 3, 1)),
             near({0.820171F}));
}

TEST_CASE("the real CIFAR-10 ResNet has its expected accuracy", "[large]") {
  const fs::path real = real_folder();
  Model model = load_model(real / "cifar/cifar_resnet20_v1-symbol.json");
  const Scratch scratch;
  const fs::path archive = path_from("SLUICE_TEST_DATA") / "cifar10-jpeg.tar.xz";
  const std::string unpack =
      "tar -xf '" + archive.string() + "' -C '" + (scratch / "").string() + "' cifar10/val";
  REQUIRE(std::system(unpack.c_str()) == 0);
  const ImageFolder folder = scan_image_folder(scratch / "cifar10/val");
  REQUIRE(folder.images.size() == 10000);
  const Array means = array({0.4914F, 0.4822F, 0.4465F}, {3});
  const Array deviations = array({0.2023F, 0.1994F, 0.2010F}, {3});
  const auto classify = compile([&](const Array& pixels) {
    return argmax(model(transpose(((pixels / 255) - means) / deviations, {0, 3, 1, 2})), 1);
  });
  constexpr int kBatch = 100;
  int right = 0;
  for (std::size_t first = 0; first < folder.images.size(); first += kBatch) {
    const auto files = std::span(folder.images).subspan(first, kBatch);
    Bytes pixels;
    for (const ImageFolder::File& file : files)
      pixels = std::move(pixels) + decode_image(read_file(file.path)).pixels;
    const std::vector<std::int64_t> classes =
        classify(array(pixels, {kBatch, 32, 32, 3})).to_vector<std::int64_t>();
    for (int i = 0; i < kBatch; ++i) right += classes[i] == files[i].label ? 1 : 0;
  }
  CHECK(std::abs(right - 8337) <= (on_real_gpu() ? 10 : 1));
}

TEST_CASE("real symbols run with random weights", "[large]") {
  const fs::path real = real_folder();
  const std::map<std::string, std::pair<Shape, Shape>> shapes{
      {"symbols/inceptionv3_ucf101-symbol.json", {{1, 3, 299, 299}, {1, 101}}},
      {"symbols/lstm_ptb-symbol.json", {{5, 3}, {15, 10000}}},
      {"symbols/resnet-18-symbol.json", {{2, 3, 64, 64}, {2, 1000}}},
      {"symbols/resnet50_v2-symbol.json", {{1, 3, 64, 64}, {1, 1000}}},
      {"symbols/squeezenet_v1.1-symbol.json", {{1, 3, 227, 227}, {1, 1000}}},
      {"symbols/vgg16_reduced-symbol.json", {{1, 3, 224, 224}, {1, 1000, 7, 7}}},
      {"legacy/save_000800.json", {{3, 7}, {3, 10}}}};
  CHECK(std::distance(fs::directory_iterator(real / "symbols"), {}) == std::ssize(shapes) - 1);
  const NoGrad constant;
  for (const auto& [name, pair] : shapes) {
    CAPTURE(name);
    const Array y = load_mxnet_symbol(real / name, {pair.first})(sines(pair.first));
    CHECK(y.shape() == pair.second);
    CHECK(all(isfinite(y)).item<bool>());
    CHECK(max(y).item<float>() > min(y).item<float>());
  }
}

TEST_CASE("a symbol from before 0.9 is brought up to date") {
  const Scratch folder;
  // It has a byte-order mark and Windows line ends as well.
  const fs::path path = folder.write("old.json", bytes("\xEF\xBB\xBF\r\n"
                                                       R"({"nodes": [
    {"op": "null", "param": {}, "name": "data", "inputs": [], "backward_source_id": -1, "attr": {"lr_mult": "0"}},
    {"op": "null", "param": {}, "name": "bn_gamma", "inputs": [], "attr": {"wd_mult": "0"}},
    {"op": "null", "param": {}, "name": "bn_beta", "inputs": []},
    {"op": "BatchNorm", "param": {"eps": "1", "fix_gamma": "False"}, "name": "bn", "inputs": [[0, 0], [1, 0], [2, 0]],
     "attr": {"beta_lr_mult": "0", "ctx_group": "one"}},
    {"op": "_Plus", "param": {}, "name": "_plus0", "inputs": [[3, 0], [0, 0]]},
    {"op": "argmax", "param": {"axis": "-1"}, "name": "where", "inputs": [[4, 0]]}],
    "arg_nodes": [0, 1, 2], "heads": [[4, 0], [5, 0]]})"));
  save_arrays(folder / "old.params", {{{"arg:bn_gamma", array({2, 4}, {2})},
                                       {"arg:bn_beta", array({1, 0}, {2})},
                                       {"aux:bn_moving_mean", array({1, 2}, {2})},
                                       {"aux:bn_moving_var", array({3, 15}, {2})}}});
  const Model model = load_model(path, folder / "old.params");
  const std::vector<Array> results = model({array({1, 2, 3, 5}, {2, 2})});
  CHECK_THAT(values(results[0]), near({2, 2, 6, 8}));
  CHECK(values(results[1]) == Floats{3});
  CHECK(!model.parameters()[0].options.decay);
  const auto contents = io::testing::read_file(path);
  std::string fixed(contents.begin(), contents.end());
  fixed.replace(fixed.find("False"), 5, "True");
  const Model with_fixed_gamma = load_model(folder.write("fixed.json", bytes(fixed)), folder / "old.params");
  CHECK(values(with_fixed_gamma.parameters()[0].value) == Floats{1, 1});
  CHECK(!nn::is_frozen(model.parameters()[0].value));
  CHECK(nn::is_frozen(model.parameters()[1].value));
}

TEST_CASE("weights are found under the names that each producer gives") {
  SymbolFile file;
  file.dense("net0_fc", file.variable("data"), 1);
  const Array weight = array({2, 3}, {1, 2});
  const Array bias = array({1}, {1});
  const Array x = array({1, 10}, {1, 2});
  for (const std::string stem : {"arg:net0_fc", "net0_fc", "fc"})
    CHECK(
        file.load({{{stem + "_weight", weight}, {stem + "_bias", bias}, {"arg:data", x}}})(x).item<float>() ==
        33);

  Model half = file.load({{{"arg:net0_fc_weight", astype(weight, DType::float16)},
                           {"arg:net0_fc_bias", astype(bias, DType::float16)}}});
  CHECK(half.parameters()[0].value.dtype() == DType::float32);
  CHECK(half(astype(x, DType::float16)).item<float>() == 33);

  save_arrays(file.folder / "net-10000.params",
              {{{"arg:net0_fc_weight", weight}, {"arg:net0_fc_bias", 2 * bias}}});
  save_arrays(file.folder / "net-9999.params", {});
  save_arrays(file.folder / "net-b-20000.params", {});
  CHECK(load_model(file.path())(x).item<float>() == 34);
}

TEST_CASE("missing weights are named") {
  SymbolFile file;
  file.dense("fc", file.variable("data"), 1);
  CHECK_THROWS_WITH(load_model(file.path()), Says("net-symbol.json", "no net-NNNN.params"));
  CHECK_THROWS_WITH(file.load({{{"arg:fc_bias", zeros({1})}}}),
                    Says("net-0000.params", "lacks 1", "\"fc_weight\""));
  CHECK_THROWS_WITH(file.load({{{"features.0.weight", zeros({1})}}}),
                    Says("lacks 2", "features.0.weight", "save_parameters"));
  CHECK_THROWS_WITH(load_mxnet_symbol(file.path(), {}), Says("net-symbol.json", "[\"data\"]", "0 shapes"));
}

TEST_CASE("unknown operators are reported all at once, unless the model ends before them") {
  SymbolFile file;
  const int body = file.op("relu", "body", {file.variable("data")});
  const int prior = file.op("_contrib_MultiBoxTarget", "anchors1", {body});
  file.op("Custom", "mine", {prior, file.op("_contrib_MultiBoxTarget", "anchors2", {body})});
  CHECK_THROWS_WITH(file.load(), Says("net-symbol.json", R"("Custom" at node "mine")",
                                      R"("_contrib_MultiBoxTarget" at nodes "anchors1", "anchors2")"));
  CHECK(values(load_mxnet(file.path(), {}, {.outputs = {"body"}})(array({-1, 2}, {2}))) == Floats{0, 2});
  CHECK_THROWS_WITH(load_mxnet(file.path(), {}, {.outputs = {"bodi"}}), Says("the nearest are \"body\""));
}

TEST_CASE("inputs have Gluon's order, their declared types, and a free batch") {
  SymbolFile file;
  const int second = file.variable("data10", {{"__shape__", "(1, 2)"}});
  file.op("broadcast_sub", "difference", {second, file.variable("data9", {{"__dtype__", "4"}})});
  const Model model = file.load();
  CHECK(names_of(model.inputs()) == Names{"data9", "data10"});
  const Array one = ones({1}, {.dtype = DType::int64});
  CHECK(values(model({one, full({2, 2}, 3)})[0]) == Floats(4, 2));
  CHECK(model.inputs()[1].shape == Shape{-1, 2});
  CHECK_THROWS_WITH(model({zeros({1}), zeros({2, 2})}), Says("\"data9\" must be int32"));
}

TEST_CASE("an input's declared shape gives way to the one that it has") {
  SymbolFile file;
  const int data = file.variable("data", {{"__shape__", "(32, 3, 640, 640)"}});
  file.op("Convolution", "conv", {data, file.variable("conv_weight")},
          {{"kernel", "(1, 1)"}, {"num_filter", "1"}, {"no_bias", "True"}});
  const Model model = file.load({.arrays = {{"conv_weight", ones({1, 3, 1, 1})}}});
  CHECK(values(model(ones({1, 3, 160, 200}))) == Floats(32'000, 3));
  CHECK_THROWS_WITH(model(ones({1, 4, 160, 200})), Says("conv_weight", "does not fit"));
}

TEST_CASE("a scalar parameter comes back from a .params file") {
  struct Scaled : nn::Module {
    explicit Scaled(double value) : scale(add_parameter("scale", full({}, value))) {}
    Array scale;
  };
  const Scratch folder;
  save_weights(folder / "net.params", Scaled(2.5));
  Scaled loaded(0);
  CHECK(load_weights(loaded, folder / "net.params").complete());
  CHECK((loaded.scale.rank() == 0 && loaded.scale.item<float>() == 2.5F));
}

TEST_CASE("a graph in NumPy's mode has scalars, and -1 for a size that is not known") {
  SymbolFile file;
  file.json["attrs"]["is_np_shape"] = Json::array({"int", 1});
  const int data = file.variable("data");
  file.op("sum", "total",
          {file.op("elemwise_add", "more", {data, file.op("_ones", "ones", {}, {{"shape", "(-1, 2)"}})})});
  const Array total = file.load()(zeros({3, 2}));
  CHECK(total.rank() == 0);
  CHECK(total.item<float>() == 6);
}

TEST_CASE("composed operators neither overflow in float16 nor round integers") {
  const auto run = [](const std::string& kind, const Json& attributes, const Array& x) {
    SymbolFile file;
    const int data = file.variable("data", {{"__dtype__", x.dtype() == DType::float16 ? "2" : "4"}});
    file.op(kind, "layer", {data}, attributes);
    const Array y = file.load()(x);
    CHECK(y.dtype() == x.dtype());
    return y.to_vector<double>()[0];
  };
  const Array large = full({1, 1, 2, 2}, 300, {.dtype = DType::float16});
  CHECK(run("L2Normalization", Json::object(), large) == 0.5);
  CHECK(run("Pooling", {{"pool_type", "lp"}, {"p_value", "2"}, {"kernel", "(2, 2)"}}, large) == 600);
  CHECK(run("LRN", {{"nsize", "1"}, {"alpha", "1"}, {"beta", "0.5"}, {"knorm", "0"}}, large) == 1);
  const Array odd = full({2}, 16'777'217, {.dtype = DType::int32});
  CHECK(run("_plus_scalar", {{"scalar", "2"}}, odd) == 16'777'219);
  CHECK(run("_div_scalar", {{"scalar", "1"}}, odd) == 16'777'217);
  CHECK(run("mean", Json::object(), odd) == 16'777'217);
}

TEST_CASE("the random operators draw as MXNet's do") {
  const Array x = full({50, 40, 3}, -1);
  const Array dropped = single("Dropout", 1, {{"p", "0.75"}, {"mode", "always"}, {"axes", "(2,)"}})(x);
  CHECK(values(min(dropped, {.axes = {2}})) == values(max(dropped, {.axes = {2}})));
  CHECK(all(logical_or(dropped == 0, dropped == -4)).item<bool>());
  CHECK(std::abs(mean(dropped == 0).item<double>() - 0.75) < 0.05);

  Model leaky =
      single("LeakyReLU", 1, {{"act_type", "rrelu"}, {"lower_bound", "0.25"}, {"upper_bound", "0.75"}});
  CHECK(values(leaky(x)) == Floats(x.size(), -0.5));
  leaky.train();
  const Array drawn = leaky(x);
  CHECK(std::abs(min(drawn).item<double>() + 0.75) < 0.01);
  CHECK(std::abs(max(drawn).item<double>() + 0.25) < 0.01);
}

TEST_CASE("pooling by the convention 'same', which MXNet 1.9.1 cannot run, gives ceil(size / stride)") {
  Model pool = single("Pooling", 1, {{"kernel", "(3,)"}, {"stride", "(2,)"}, {"pooling_convention", "same"}});
  CHECK(values(pool(array({1, 2, 3, -4, -5}, {1, 1, 5}))) == Floats{3, 3, -5});
}

TEST_CASE("SoftmaxOutput reads the gradient that it is handed only with out_grad") {
  const auto gradient_with = [](const char* out_grad) {
    const Array x = parameter(zeros({1, 2}));
    const Array y = single("SoftmaxOutput", 2, {{"out_grad", out_grad}})({x, ones({1})})[0];
    return values(grad(sum(y * array({2, 4}, {2})), {x})[0]);
  };
  CHECK_THAT(gradient_with("False"), near({0.5, -0.5}));
  CHECK_THAT(gradient_with("True"), near({1, -2}));
}

TEST_CASE("a loss layer's step does not depend on the loss scale") {
  const auto stepped = [](const char* out_grad, double scale) {
    const Array x = parameter(zeros({1, 2}));
    optim::Sgd sgd({{"x", x}}, {.learning_rate = 1}, {.loss_scale = scale});
    sgd.minimize(sum(single("SoftmaxOutput", 2, {{"out_grad", out_grad}})({x, ones({1})})[0]));
    return values(x);
  };
  CHECK_THAT(stepped("False", 256), near({-0.5, 0.5}));
  CHECK_THAT(stepped("True", 256), near({-0.5, 0.5}));
}

TEST_CASE("convolutions take channels last, which MXNet does only on a GPU") {
  Generator random(1);
  const Array x = random.array({2, 3, 6, 5});
  const Array weight = random.array({4, 3, 2, 3});
  const auto last = [](const Array& each) { return transpose(each, {0, 2, 3, 1}); };
  const Json attributes{{"kernel", "(2L, 3L)"}, {"num_filter", "4"}, {"no_bias", "1"}, {"layout", "NHWC"}};
  CHECK(relative_error(single("Convolution", 1, attributes, {{{"w", last(weight)}}})(last(x)),
                       last(conv2d(x, weight))) < convolution_tolerance());
}

TEST_CASE("RNN takes lengths and clips its cell, which MXNet does only on a GPU") {
  const std::string mode = GENERATE("rnn_tanh", "gru", "lstm");
  const std::int64_t gates = mode == "lstm" ? 4 : (mode == "gru" ? 3 : 1);
  Generator random(2);
  const ArrayFile weights{{{"w", random.array({2 * gates * 2 * (3 + 2 + 2)})}}};
  const std::vector<Array> states(mode == "lstm" ? 2 : 1, random.array({2, 1, 2}));
  const auto run = [&](const Array& x, const Json& more, const Array& lengths = {}) {
    Json attributes{{"mode", mode}, {"state_size", "2"}, {"num_layers", "1"}, {"bidirectional", "True"}};
    attributes.update(more);
    std::vector inputs{x};
    inputs.insert(inputs.end(), states.begin(), states.end());
    if (lengths.defined()) inputs.push_back(lengths);
    return single("RNN", static_cast<int>(inputs.size()), attributes, weights)(inputs)[0];
  };
  const Array x = random.array({5, 1, 3});
  const Array shorter = run(slice(x, 0, {0, 3}), Json::object());
  CHECK(relative_error(run(x, {{"use_sequence_length", "True"}}, array({3}, {1})),
                       pad(shorter, {{0, 2}, {}, {}})) < convolution_tolerance());
  if (mode != "lstm") return;
  const auto clipped = [&](const std::string& bound) {
    return run(x, {{"lstm_state_clip_min", "-" + bound}, {"lstm_state_clip_max", bound}});
  };
  CHECK(relative_error(clipped("100"), run(x, Json::object())) < convolution_tolerance());
  CHECK(max(abs(clipped("0.01"))).item<float>() <= 0.01F);
}

TEST_CASE("a wrong attribute is named, with its node and its text") {
  const auto refuses = [](const std::string& kind, int inputs, const Json& attributes,
                          const std::string& cause) {
    CHECK_THROWS_WITH(single(kind, inputs, attributes),
                      Says("net-symbol.json: node \"layer\" (" + kind + ")", cause));
  };
  refuses("Pooling", 1, {{"kernel", "(3, x)"}}, "kernel must be a tuple of integers, but is \"(3, x)\"");
  refuses("Pooling", 1, {{"kernel", "(3, 3)"}, {"stride", "2"}}, "stride must be 2 sizes");
  refuses("Pooling", 1, {{"kernel", "(3, 3)"}, {"stride", "(0, 1)"}}, "stride must be 2 sizes from 1");
  refuses("Pooling", 1, {{"global_pool", "yes"}}, "global_pool must be True or False");
  refuses("Pooling", 1, Json::object(), "needs the attribute kernel");
  refuses("Activation", 1, {{"act_type", "swish"}}, "one of relu, sigmoid");
  refuses("Cast", 1, {{"dtype", "complex64"}}, "an element type");
  refuses("Concat", 2, {{"num_args", "3"}}, "has 2 inputs, but with its attributes it takes 3");
  refuses("SliceChannel", 1, {{"num_outputs", "2000000000"}}, "from 1 to 65536");
  refuses("RNN", 3, {{"mode", "gru"}, {"state_size", "1"}, {"num_layers", "99999999999"}}, "32 bits");
  refuses("_zeros", 0, {{"shape", "(2000000000, 2000000000, 2000000000)"}}, "over the limit");
  refuses("_zeros", 0, {{"shape", "(1,1,1,1,1,1,1,1,1)"}}, "at most 8 axes");

  SymbolFile file;
  file.dense("huge", file.variable("data"), 2000000000);
  CHECK_THROWS_WITH(load_mxnet_symbol(file.path(), {{1, 1000}}), Says("node \"huge\"", "over the limit"));
}

TEST_CASE("a damaged symbol is refused, with the file and the place") {
  SymbolFile file;
  file.op("relu", "second", {file.op("relu", "first", {file.variable("data")})});
  const Json whole = file.json;
  const auto refuses = [&](const char* place, const Json& value, const std::string& cause) {
    file.json = whole;
    file.json[Json::json_pointer(place)] = value;
    CHECK_THROWS_WITH(file.load(), Says("net-symbol.json: ", cause));
  };
  refuses("/nodes/1/inputs/0/0", 2,
          "node 1 \"first\": it reads node 2, which does not come before it: the graph has a cycle");
  refuses("/nodes/1/inputs/0/0", 1, "cycle");
  refuses("/nodes/1/inputs/0/0", 3, "node 1 \"first\": it reads node 3, but the file has only 3");
  refuses("/nodes/1/inputs/0/0", -1, "negative");
  refuses("/nodes/2/inputs/0/1", 1, "output 1 of \"first\" is read, but that has 1");
  refuses("/nodes/2/inputs", "none", "node 2 \"second\": its \"inputs\" must be a JSON array");
  refuses("/nodes/2", 7, "node 2 \"\": it has no \"name\"");
  refuses("/heads/0/0", 1e30, "\"heads\": entry 0");
  refuses("/heads/0/1", 4, "output 4 of \"second\"");
  refuses("/heads", Json::array(), "\"heads\": it is empty");
  refuses("/attrs/mxnet_version", "new", "mxnet_version");

  const auto load_text = [&](const std::string& text) {
    return load_mxnet(file.folder.write("net-symbol.json", bytes(text)));
  };
  CHECK_THROWS_WITH(load_text("{\n\"nodes\": [,"), Says("net-symbol.json: ", "line 2, column 11"));
  CHECK_THROWS_WITH(load_text(R"({"model": 1})"), Says("not an MXNet symbol"));
  CHECK_THROWS_WITH(load_text(R"({"nodes": )" + std::string(100000, '[')), Says("at byte 73", "limit of 64"));
  fs::resize_file(file.path(), (128 << 20) + 1);
  CHECK_THROWS_WITH(load_model(file.folder / "net-symbol.json"), Says("may have 134217728"));
}

TEST_CASE("no cut or change of one byte does worse than an error") {
  SymbolFile file;
  const int data = file.variable("data");
  const int images =
      file.op("Convolution", "conv", {data, file.variable("w")},
              {{"kernel", "(3, 3)"}, {"num_filter", "4"}, {"no_bias", "1"}, {"num_group", "2"}});
  const int pooled = file.op(
      "Pooling", "pool", {images},
      {{"kernel", "(2, 2)"}, {"pad", "(1, 1)"}, {"stride", "(2, 2)"}, {"pooling_convention", "full"}});
  file.dense("fc", file.op("Reshape", "rows", {pooled}, {{"shape", "(0, -4, 2, -1, -3)"}}), 3);
  const Bytes whole = bytes(file.json.dump());
  const auto outcome = [&](const Bytes& text) {
    return error_of([&] {
      load_mxnet_symbol(file.folder.write("bad.json", text), {{1, 2, 5, 5}})(zeros({1, 2, 5, 5})).wait();
    });
  };
  REQUIRE(outcome(whole).empty());
  constexpr std::string_view kLetters = "0129-,\"[]{}(\xFF";
  std::mt19937 random = seeded(1);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    CAPTURE(at);
    if (at % 7 == 0) CHECK_THAT(outcome(head(whole, at)), Says("bad.json: "));
    Bytes changed = whole;
    changed[at] = kLetters[random() % kLetters.size()];
    const std::string error = outcome(changed);
    if (!error.empty()) CHECK_THAT(error, Says("bad.json: ") || Says("layer \""));
  }
}

}  // namespace
}  // namespace sluice::io::testing::import_test
