#include <fmt/ranges.h>

#include <catch2/catch_approx.hpp>

#include "models/models.h"
#include "tests/samples/tools.h"

namespace sluice::training::testing::predict_test {
namespace {

namespace fs = std::filesystem;
using io::testing::noise;
using Arrays = std::vector<Array>;

TEST_CASE_METHOD(Tools, "predict writes a model's outputs, whatever form the input has") {
  const Array expected = net(x);
  CHECK(gap(predicted("--model net.onnx --input x.npy"), expected) < 1e-5);
  CHECK(gap(predicted("--model net.onnx --input x.npy --batch-size 2"), expected) < 1e-5);

  io::save_array(folder / "wide.npy", astype(x, DType::float64));
  const Array from_wide = predicted("--model net.onnx wide.npy");
  CHECK(from_wide.dtype() == DType::float32);
  CHECK(gap(from_wide, expected) < 1e-5);

  io::save_array(folder / "one.npy", take(x, 1));
  CHECK(gap(predicted("--model net.onnx one.npy"), slice(expected, {{1, 2}})) < 1e-5);

  std::string table = "\xEF\xBB\xBF";
  std::size_t count = 0;
  for (const float value : x.to_vector<float>())
    table += fmt::format("{:.7f}{}", value, ++count % 192 == 0 ? "\r\n" : ";");
  write("rows é.csv", table);
  CHECK(gap(predicted("--model net.onnx 'rows é.csv'"), expected) < 1e-5);

  io::save_onnx(folder / "fixed.onnx", net, slice(x, {{0, 2}}), {.batch_axes = {std::nullopt}});
  CHECK(gap(predicted("--model fixed.onnx x.npy"), expected) < 1e-5);

  const nn::Probe probe(net);
  net(x);
  CHECK(gap(predicted("--model net.onnx x.npy --layer active --layer conv"), probe.at("active")) < 1e-5);
  CHECK(gap(io::load_array(folder / "out/1.npy"), probe.at("conv")) < 1e-5);
}

TEST_CASE_METHOD(Tools, "predict prints every value, with a line for each sample") {
  const Array many = randn({400, 3, 8, 8});
  io::save_array(folder / "many.npy", many);
  const Lines lines = tool("predict", "--model net.onnx many.npy");
  REQUIRE(lines.size() == 401);
  CHECK(lines[0] == "output:");
  write("printed.tsv", fmt::format("{}\n", fmt::join(std::span(lines).subspan(1), "\n")));
  CHECK(gap(io::read_csv(folder / "printed.tsv").to_array(), net(many)) < 1e-5);
  CHECK(tool("predict", "--version") == Lines{"Sluice " SLUICE_VERSION});
}

TEST_CASE_METHOD(Tools, "predict gives several inputs their places") {
  nn::Embedding embedding(9, 2);
  const auto call = [&](const Arrays& in) { return Arrays{embedding(in[0]) - in[1], in[1] * 2}; };
  const Arrays inputs{randint(0, 9, {3}), randn({3, 2})};
  io::save_onnx(folder / "two.onnx", embedding, call, inputs, {.input_names = {"ids", "shift"}});
  io::save_array(folder / "ids.npy", astype(inputs[0], DType::float64));
  io::save_array(folder / "shift.npy", inputs[1]);
  io::save_arrays(folder / "both.npz", {.arrays = {{"shift", inputs[1]}, {"labels", x}, {"ids", inputs[0]}}});
  for (const std::string words :
       {"--input ids.npy --input shift.npy", "shift=shift.npy ids.npy", "both.npz"}) {
    CAPTURE(words);
    CHECK(gap(predicted("--model two.onnx " + words), call(inputs)[0]) < 1e-6);
    CHECK(gap(io::load_array(folder / "out/1.npy"), call(inputs)[1]) < 1e-6);
  }
  CHECK_THAT(refused("predict", "--model two.onnx ids.npy"), Says("ids, shift", "given 1"));
  CHECK_THAT(refused("predict", "--model two.onnx id=ids.npy shift.npy"), Says("no input id,"));
  CHECK_THAT(refused("predict", "--model two.onnx ids=ids.npy ids=ids.npy"), Says("twice"));
  io::save_array(folder / "ids.npy", array({1, 2.5, 3}, {3}));
  CHECK_THAT(refused("predict", "--model two.onnx ids.npy shift.npy"), Says("ids.npy", "int64"));
}

TEST_CASE_METHOD(Tools, "predict does not cut up rows that depend on each other") {
  nn::Function centre([](const Array& rows) { return rows - mean(rows, {.axes = {0}}); });
  const Array rows = randn({300, 2}) + expand_dims(arange(0, 300, 1), 1);
  io::save_onnx(folder / "centre.onnx", centre, rows);
  io::save_array(folder / "rows.npy", rows);
  CHECK(gap(predicted("--model centre.onnx rows.npy"), centre(rows)) < 1e-5);
  CHECK_THAT(refused("predict", "--model centre.onnx rows.npy --batch-size 4"),
             Says("leave out --batch-size"));
}

TEST_CASE_METHOD(Tools, "predict works in 8 and 16 bits") {
  for (const std::string flags : {"--dtype int8 --calibration x.npy", "--dtype bfloat16"}) {
    CAPTURE(flags);
    const double error = gap(predicted("--model net.onnx x.npy " + flags), net(x));
    CHECK(error > 1e-4);
    CHECK(error < 0.05);
  }
}

TEST_CASE_METHOD(Tools, "predict prints each image's classes, and names those that it cannot read") {
  const io::Image image = noise(8, 8, 3, 1);
  write_image("photos/a.PNG", image);
  write("photos/b.jpg", "\xFF\xD8\xFF cut off");
  write_image("photos/more/c\n.png", noise(40, 25, 1, 2));
  write_image("photos/more/d.png", noise(3, 5, 3, 2));
  write("photos/._a.PNG", "stray");
  const Outcome outcome =
      sample("predict", "--model net.onnx missing.jpg photos --top-k 3 --batch-size 2 --output out");
  CHECK(outcome.status == 1);
  REQUIRE(outcome.errors.size() == 3);
  CHECK_THAT(outcome.errors[0], Says("missing.jpg", "No such file"));
  CHECK_THAT(outcome.errors[1], Says("photos/b.jpg"));
  REQUIRE(find_all(outcome.output, R"(^(photos\S+))") ==
          Lines{"photos/a.PNG", "photos/more/c\\n.png", "photos/more/d.png"});

  const Array pixels = astype(transpose(array(image.pixels, {1, 8, 8, 3}), {0, 3, 1, 2}), DType::float32);
  const Array scores = net((pixels - array({100, 110, 120}, {3, 1, 1})) / 60);
  const Array written = io::load_array(folder / "out/0.npy");
  CHECK(written.shape() == Shape{3, 3});
  CHECK(gap(slice(written, {{0, 1}}), scores) < 1e-5);
  const Lines names{"ant", "b\\x1bee", "cat"};
  const auto best = argmax(scores, 1).item<std::int64_t>();
  CHECK(find_all({outcome.output[0]}, R"(PNG\t(\S+))") == Lines{names[best]});
  CHECK(std::stod(find_all({outcome.output[0]}, R"(\t(\d\.\d+))").at(0)) ==
        Catch::Approx(max(softmax(scores)).item<float>()).margin(1e-4));
  CHECK_THAT(outcome.output[0], Says(names[0], names[1], names[2]));

  write("names.txt", "\xEF\xBB\xBFone\r\n\r\ntwo words\r\nthree\r\n");
  CHECK_THAT(tool("predict", "--model net.onnx photos/a.PNG --labels names.txt").at(0),
             Says("\tone\t", "\ttwo words\t"));
  CHECK(gap(predicted("--model net.onnx photos/a.PNG --rgb-mean 0 --rgb-std 255"), net(pixels / 255)) < 1e-5);
  write("names.txt", "one\n");
  CHECK_THAT(refused("predict", "--model net.onnx photos/a.PNG --labels names.txt"),
             Says("1 names", "3 scores"));
  CHECK_THAT(refused("predict", "--model net.onnx photos/more/d.png --resize 0"), Says("d.png", "3 high"));
}

TEST_CASE_METHOD(Tools,
                 "predict ranks only an output that is chosen, and mixes no files with an earlier run's") {
  write_image("a.png", noise(8, 8, 3, 1));
  CHECK_THAT(refused("predict", "--model net.onnx a.png --layer flat --layer fc"),
             Says("several outputs", "flat, output"));
  CHECK(tool("predict", "--model net.onnx a.png --layer fc") == tool("predict", "--model net.onnx a.png"));
  CHECK(tool("predict", "--model net.onnx a.png --layer fc --layer flat --output out") == Lines{"a.png"});
  const auto earlier = contents("out/0.npy");
  CHECK_THAT(refused("predict", "--model net.onnx x.npy --output out"), Says("out/0.npy", "--overwrite"));
  CHECK_THAT(refused("predict", "--model net.onnx x.npy --output out --overwrite"), Says("out/1.npy"));
  CHECK(contents("out/0.npy") == earlier);
  fs::remove(folder / "out/1.npy");
  tool("predict", "--model net.onnx x.npy --output out --overwrite");
  CHECK(gap(io::load_array(folder / "out/0.npy"), net(x)) < 1e-5);
  refused("predict", "--model net.onnx missing.png --output out --overwrite");
  CHECK_FALSE(fs::exists(folder / "out/0.npy"));
}

TEST_CASE_METHOD(Tools, "predict accounts for every file of a folder, whatever its name") {
  for (const char* name :
       {"photos/.hidden.png", "photos/nameless", "photos/misnamed.webp", "elsewhere/a.png"})
    write_image(name, noise(8, 8, 3, 1));
  for (const char* name :
       {"b.bmp", "c.HEIC", "deep/d.gif", "notes.txt", ".DS_Store", "Thumbs.db", ".git/e.png"})
    write(std::string("photos/") + name, "something else");
  fs::create_directory_symlink("../elsewhere", folder / "photos/linked");
  fs::create_directory_symlink("..", folder / "photos/deep/loop");
  fs::create_symlink("nowhere", folder / "photos/broken");
  const Outcome outcome = sample("predict", "--model net.onnx photos");
  CHECK(outcome.status == 1);
  CHECK(find_all(outcome.output, R"(^photos/(\S+))") ==
        Lines{".hidden.png", "linked/a.png", "misnamed.webp", "nameless"});
  CHECK(find_all(outcome.errors, "^predict: photos/(.*?):") ==
        Lines{"b.bmp", "broken", "c.HEIC", "deep/d.gif"});
}

TEST_CASE_METHOD(Tools, "no cell of predict's tables is a formula to a spreadsheet") {
  write_image("=a.png", noise(8, 8, 3, 1));
  const auto row = [&](const char* names) {
    write("names.txt", names);
    return tool("predict", "--model net.onnx =a.png --labels names.txt").at(0);
  };
  CHECK_THAT(row("=cmd|x\n@sum(1)\n-1+x\n"),
             StartsWith("./=a.png\t") && Says("\t'=cmd|x\t", "\t'@sum(1)\t", "\t'-1+x\t"));
  CHECK_THAT(row("\"=1\"\n-1\na=b\n"), Says("\t'\"=1\"\t", "\t-1\t", "\ta=b\t"));
  io::save_onnx(folder / "odd.onnx", net, x, {.output_names = {"+cmd"}});
  CHECK(tool("predict", "--model odd.onnx x.npy").at(0) == "'+cmd:");
}

TEST_CASE_METHOD(Tools, "a symbol is found by its prefix, and is not replaced under its weights") {
  tool("convert", "net.onnx pair-symbol.json");
  CHECK(io::load_model(folder / "pair-symbol.json").inputs().at(0).name == "data");
  CHECK(gap(predicted("--model pair x.npy"), net(x)) < 1e-5);
  fs::rename(folder / "pair-0000.params", folder / "pair-0010.params");
  CHECK_THAT(refused("convert", "net.onnx pair-symbol.json"), Says("is the graph of", "pair-0010.params"));
  fs::remove(folder / "pair-symbol.json");
  CHECK_THAT(refused("convert", "net.onnx pair-symbol.json"), Says("would pass for", "pair-0010.params"));
}

TEST_CASE_METHOD(Tools, "predict runs a checkpoint, and a network of the zoo with its weights") {
  log_of(cifar10("--model-prefix run"));
  nn::Sequential trained = models::resnet({.classes = 3, .layers = 8});
  io::load_weights(trained, folder / "run-0001.safetensors");
  trained.eval();
  const Array images = randn({2, 3, 28, 28});
  io::save_array(folder / "images.npy", images);
  const nn::Probe probe(trained);
  const Array expected = trained(images);
  CHECK(gap(predicted("--model run-0001.safetensors images.npy"), expected) < 1e-4);
  CHECK(gap(predicted("--model run-0001.safetensors images.npy --layer stage2_unit1"),
            probe.at("stage2_unit1")) < 1e-4);

  tool("convert", "run-0001.safetensors plain.npz");
  CHECK(io::load_arrays(folder / "plain.npz").arrays.size() == io::weights_of(trained).arrays.size());
  CHECK(gap(predicted("--model resnet --weights plain.npz images.npy"), expected) < 1e-4);
  CHECK_THAT(refused("predict", "--model plain.npz images.npy"), Says("plain.npz", "names no network"));
  CHECK_THAT(refused("predict", "--model lenet --weights plain.npz images.npy"),
             Says("plain.npz", "not the weights of lenet"));

  for (const std::string model : {"made.onnx", "made-symbol.json"}) {
    tool("convert", "run-0001.safetensors " + model);
    CHECK(gap(predicted("images.npy --model " + model), expected) < 1e-4);
    CHECK(io::load_model(folder / model).metadata().at("image_shape") == "3,28,28");
  }
  CHECK_THAT(joined(tool("inspect", "run-0001.safetensors")),
             Says("checkpoint", "network", "conv0.weight", "State:"));
}

TEST_CASE_METHOD(Tools, "a checkpoint of any network runs in the graph that lies beside it") {
  const Array first = net(x);
  nn::initialize(net, nn::init::normal(0.5));
  io::Checkpointer(net).save(folder / "net-0003.safetensors");
  CHECK(gap(io::Pipeline(folder / "net-0003.safetensors")(x), net(x)) < 1e-5);
  CHECK(gap(predicted("--model net-0003.safetensors x.npy"), net(x)) < 1e-5);
  CHECK(gap(predicted("--model net x.npy"), first) < 1e-5);
  io::save_weights(folder / "net-0004.safetensors", nn::Linear(2, 2));
  CHECK_THAT(refused("predict", "--model net-0004.safetensors x.npy"), Says("conv.weight"));
}

TEST_CASE_METHOD(Tools, "predict serves a user's model with the preprocessing of its loader") {
  write_image("photos/a/1.png", noise(31, 45, 3, 1));
  write_image("photos/b/2.png", noise(20, 13, 1, 2));
  const io::LoaderOptions options{
      .image_shape = {3, 8, 8}, .shorter_side = 11, .mean = {90, 100, 110}, .stddev = {50, 60, 70}};
  io::save_onnx(folder / "mine.onnx", net, x, {.metadata = io::image_metadata(options, {"p", "q", "r"})});
  const Array expected =
      net(io::Loader(io::open_folder_dataset(folder / "photos"), options).batch(0, 0).images);
  CHECK(gap(predicted("--model mine.onnx photos"), expected) < 1e-5);
  fs::create_directories(folder / "hub/onnx");
  fs::copy(folder / "mine.onnx", folder / "hub/onnx/model.onnx");
  CHECK(gap(predicted("--model hub input=photos"), expected) < 1e-5);
  Lines best;
  for (const std::int64_t label : argmax(expected, 1).to_vector<std::int64_t>())
    best.emplace_back(1, "pqr"[label]);
  CHECK(find_all(tool("predict", "--model mine.onnx photos"), R"(png\t(\w))") == best);
}

TEST_CASE_METHOD(Tools, "the fast recipe's network gives the same scores from each kind of file") {
  log_of(cifar10("--recipe fast --image-shape 3,10,10 --model-prefix run"));
  nn::Sequential trained = models::fastnet({.classes = 3});
  io::load_weights(trained, folder / "run-0001.safetensors");
  trained.eval();
  const Array images = randn({2, 3, 10, 10});
  io::save_array(folder / "images.npy", images);
  tool("convert", "run-0001.safetensors made-symbol.json");
  for (const std::string model : {"run-0001.safetensors", "run.onnx", "made-symbol.json",
                                  "fastnet --weights made-0000.params --image-shape 3,10,10"}) {
    CAPTURE(model);
    CHECK(gap(predicted("images.npy --model " + model), trained(images)) < 1e-4);
  }
}

TEST_CASE_METHOD(Tools, "predict refuses bad input with one line, and writes nothing") {
  io::save_array(folder / "last.npy", transpose(x, {0, 2, 3, 1}));
  folder.write("cut.npy", io::testing::head(contents("x.npy"), 300));
  folder.write("cut.onnx", io::testing::head(contents("net.onnx"), 300));
  write("gap.csv", "1,2\n3,\n");
  fs::create_directory(folder / "empty");
  const auto refusal = [&](const std::string& flags) { return refused("predict", "--output out " + flags); };
  CHECK_THAT(refusal("x.npy"), Says("--model"));
  CHECK_THAT(refusal("--model none.onnx x.npy"), Says("none.onnx", "No such file"));
  CHECK_THAT(refusal("--model resnet18 x.npy"), Says("resnet18", "resnet_v1"));
  CHECK_THAT(refusal("--model resnet x.npy"), Says("--weights"));
  CHECK_THAT(refusal("--model train.rec x.npy"), Says("train.rec", "not a model"));
  CHECK_THAT(refusal("--model cut.onnx x.npy"), Says("cut.onnx"));
  CHECK_THAT(refusal("--model net.onnx cut.npy"), Says("cut.npy"));
  CHECK_THAT(refusal("--model net.onnx last.npy"), Says("last.npy", "(5, 8, 8, 3)", "(?, 3, 8, 8)"));
  CHECK_THAT(refusal("--model net.onnx gap.csv"), Says("gap.csv", "line 2", "--missing"));
  write("ids.csv", "id,x\na,1\nb,2\n");
  CHECK_THAT(refusal("--model net.onnx ids.csv"), Says("ids.csv", "--columns"));
  CHECK_THAT(refusal("--model net.onnx x.npy --rgb-mean 0.5 --rgb-std 0.2"), Says("multiply both by 255"));
  CHECK_THAT(refusal("--model net.onnx empty"), Says("empty", "no images"));
  CHECK_THAT(refusal("--model net.onnx x.npy --layer activ"), Says("active"));
  CHECK_THAT(refusal("--model net.onnx x.npy --dtype int8"), Says("--calibration"));
  CHECK_THAT(refusal("--model net.onnx x.npy --gpus 99"), Says("99"));
  CHECK_THAT(refusal("--model net.onnx x.npy --output x.npy"), Says("--output", "x.npy"));
  CHECK_FALSE(fs::exists(folder / "out/0.npy"));

  fs::copy(folder / "x.npy", folder / "0.npy");
  CHECK_THAT(refusal("--model net.onnx 0.npy --output ."), Says("would replace the input"));
  CHECK(contents("0.npy") == contents("x.npy"));
}

TEST_CASE_METHOD(Tools, "predict gives the known results of files that MXNet wrote") {
  fs::create_directory_symlink(path_from("SLUICE_TEST_DATA") / "mxnet", folder / "mxnet");
  const auto on_sines = [&](const std::string& flags, const Shape& shape) {
    io::save_array(folder / "sin.npy", reshape(sin(arange(shape.size(), {.dtype = DType::float64})), shape));
    return flatten(predicted(flags + " --input sin.npy"));
  };
  write("pair.csv", "1,2\n");
  CHECK(predicted("--model mxnet/linreg/model-symbol.json pair.csv").item<double>() ==
        Catch::Approx(4.9999919).margin(1e-6));
  CHECK(gap(on_sines("--model mxnet/mtcnn/det1-symbol.json --weights mxnet/mtcnn/det1-0001.params",
                     {1, 3, 12, 12}),
            array({0.070059, -0.001065, -0.170772, 0.149720}, {1, 4})) < 1e-4);
  CHECK(gap(flatten(io::load_array(folder / "out/1.npy")), array({0.995798, 0.004202}, {1, 2})) < 1e-4);
  CHECK(gap(on_sines("--model mxnet/mtcnn/det2-0001.params", {1, 3, 24, 24}),
            array({-0.002481, -0.242652, 0.176966, 0.152626}, {1, 4})) < 1e-4);
  tool("convert", "mxnet/lenet/LeNet-symbol.json lenet.onnx --input-shape 1,1,28,28");
  for (const std::string model : {"mxnet/lenet/LeNet-symbol.json", "lenet.onnx"}) {
    CHECK(on_sines("--model " + model, {1, 1, 28, 28}).to_vector<double>().at(3) ==
          Catch::Approx(0.820171).margin(1e-5));
  }
}

}  // namespace
}  // namespace sluice::training::testing::predict_test
