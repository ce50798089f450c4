// Tests format detection, preprocessing and batching. The models are MXNet's files, which need no module.
#include <sluice/io.h>
#include <sluice/sluice.h>

#include <catch2/catch_approx.hpp>
#include <thread>

#include "tests/io/support.h"

namespace sluice::io::testing::serving_test {
namespace {

/// The folder holds net-symbol.json and net-0002.params, which are `net` with the metadata of `images`.
class Serving {
 protected:
  Serving() {
    seed(5);
    net.append("conv", nn::Conv2d(3, 2, 3));
    net.append("norm", nn::BatchNorm(2));
    net.append("flat", nn::Flatten());
    net.append("fc", nn::Linear(2 * 2 * 4, 3));
    net.eval();
    save_mxnet(folder / "net-symbol.json", folder / "net-0002.params", net, zeros({2, 3, 4, 6}),
               {.metadata = image_metadata(images, {"ant", "bee", "cat"})});
  }

  static float distance(const Array& found, const Array& expected) {
    REQUIRE(found.shape() == expected.shape());
    return max(abs(found - expected)).item<float>();
  }

  NoGrad no_grad;
  Scratch folder;
  nn::Sequential net;
  LoaderOptions images{.image_shape = {3, 4, 6}, .shorter_side = 7, .mean = {90, 100, 110}, .stddev = {64}};
};

TEST_CASE_METHOD(Serving, "a file's kind follows from its contents before its name") {
  save_array(folder / "x.npy", ones({2}));
  fs::copy(folder / "x.npy", folder / "arrays.csv");
  fs::copy(folder / "net-symbol.json", folder / "symbol.txt");
  CHECK(file_kind_of(folder / "arrays.csv") == FileKind::arrays);
  CHECK(file_kind_of(folder / "symbol.txt") == FileKind::mxnet_symbol);
  CHECK(file_kind_of(folder.write("image.onnx", encode_png(noise(2, 2, 1, 0)))) == FileKind::image);
  CHECK(file_kind_of(folder.write("a.CSV", bytes("1,2\n"))) == FileKind::table);
  CHECK(file_kind_of(folder / ".") == FileKind::folder);
  CHECK_THROWS_WITH(file_kind_of(folder.write("odd", bytes("odd"))), Says("odd: neither"));
  CHECK_THROWS_WITH(file_kind_of(folder / "absent.npy"), Says("absent.npy", "No such file"));
  CHECK(file_kind_of_name("absent.JPG") == FileKind::image);
}

TEST_CASE_METHOD(Serving, "a model opens by any of its names") {
  const Array x = randn({2, 3, 4, 6});
  for (const char* name : {"net", "net-symbol.json", "net-0002.params"})
    CHECK(distance(load_model(folder / name)(x), net(x)) < 1e-5);
  CHECK(distance(load_model(folder / "net", {}, {"conv"})(x), net.child("conv")(x)) < 1e-5);

  for (const char* name : {"net-10000.params", "net-9999.params", "net-b-0001.params", "net-.params"})
    fs::copy(folder / "net-0002.params", folder / name);
  CHECK(params_beside(folder / "net-symbol.json") ==
        std::vector{folder / "net-0002.params", folder / "net-9999.params", folder / "net-10000.params"});

  save_weights(folder / "lone.safetensors", net);
  CHECK_THROWS_WITH(load_model(folder / "lone.safetensors"), Says("lone.safetensors", "no graph"));
  CHECK_THROWS_WITH(load_model(folder / "net-0002.params", folder / "lone.safetensors"), Says("itself"));
  CHECK_THROWS_WITH(load_model(folder.write("a.png", encode_png(noise(2, 2, 1, 0)))),
                    Says("a.png", "an image, not a model"));
}

TEST_CASE("preprocess crops the centre, and normalises each channel") {
  const Image image = noise(5, 8, 3, 1);
  const std::vector<float> found =
      preprocess(image, {{"image_shape", "[3, 4, 6]"}, {"mean", "1,2,3"}, {"stddev", "4"}})
          .to_vector<float>();
  std::vector<float> expected;
  for (int channel = 0; channel < 3; ++channel) {
    for (int y = 0; y < 4; ++y) {
      for (int x = 1; x < 7; ++x)
        expected.push_back(static_cast<float>(image.pixels[(((y * 8) + x) * 3) + channel] - channel - 1) / 4);
    }
  }
  CHECK(found == expected);
  for (const Image& odd : {noise(1, 1, 1, 0), noise(300, 2, 3, 0), noise(90, 90, 3, 0)})
    CHECK(preprocess(odd, {{"image_shape", "1,4,6"}}).shape() == Shape{1, 4, 6});
}

TEST_CASE("metadata that is malformed is refused with its key and its value") {
  const auto [key, value] = GENERATE(table<std::string, std::string>({{"image_shape", "3,4"},
                                                                      {"image_shape", "3,4.5,4"},
                                                                      {"shorter_side", "-1"},
                                                                      {"mean", "1,2"},
                                                                      {"mean", "1e99"},
                                                                      {"mean", "red"},
                                                                      {"stddev", "0"}}));
  Metadata metadata{{key, value}};
  metadata.try_emplace("image_shape", "3,4,4");
  CHECK_THROWS_WITH(loader_options_of(metadata), Says(key == "image_shape" ? "shape" : key, value));
  CHECK_THROWS_WITH(classes_of({{"classes", "[\"a\", 1]"}}), Says("JSON list"));
  CHECK_THROWS_WITH(image_metadata({.image_shape = {8, 8, 3}}), Says("(8, 8, 3)"));
  CHECK(classes_of(image_metadata({}, {"a\"b", "\xFF"})) == std::vector<std::string>{"a\"b", "\uFFFD"});
}

TEST_CASE_METHOD(Serving, "a pipeline gives any number of rows the model's results") {
  const int batch_size = GENERATE(0, 1, 4);
  const Pipeline pipeline(folder / "net", {.batch_size = batch_size});
  const Array x = randn({300, 3, 4, 6});
  for (const std::int64_t rows : {1, 4, 9, 300}) {
    const Array some = slice(x, 0, {.stop = rows});
    CHECK(distance(pipeline(some), net(some)) < 1e-4);
  }
  CHECK(pipeline(zeros({0, 3, 4, 6})).shape() == Shape{0, 3});
  CHECK(distance(pipeline(astype(reshape(x, {300, -1}), DType::float64)), net(x)) < 1e-4);
  CHECK(distance(pipeline(take(x, 0)), net(slice(x, 0, {.stop = 1}))) < 1e-4);
  CHECK_THROWS_WITH(pipeline(astype(x, DType::float64) * 1e300), Says("float32", "cannot hold"));
  CHECK_THROWS_WITH(pipeline({x, x}), Says("given 2", "serving_test.cpp"));
}

TEST_CASE_METHOD(Serving, "a pipeline leaves a module that is being trained as it was") {
  const Array x = randn({9, 3, 4, 6}) + 3;
  const Array expected = net(x);
  net.train();
  CHECK(distance(Pipeline(net, {.batch_size = 2})(x), expected) < 1e-4);
  CHECK(net.training());
  net.eval();
  CHECK(distance(net(x), expected) == 0);
}

TEST_CASE("a pipeline pads a fixed batch, and never cuts rows that depend on each other") {
  using Arrays = std::vector<Array>;
  const auto doubled = [](const Arrays& in) {
    REQUIRE(in[0].shape() == Shape{4, 2});
    return Arrays{in[0] * 2};
  };
  const auto centred = [](const Arrays& in) { return Arrays{in[0] - mean(in[0], {.axes = {0}})}; };
  const std::vector<ModelInput> fixed{{.name = "x", .shape = Shape{4, 2}}};
  const Array x = reshape(arange(0, 600, 1), {300, 2}) + 1;
  for (const std::int64_t rows : {1, 3, 9}) {
    const Array some = slice(x, 0, {.stop = rows});
    CHECK(Pipeline(doubled, fixed)(some).to_vector<float>() == (some * 2).to_vector<float>());
    CHECK_THROWS_WITH(Pipeline(centred, fixed)(some), Says("exactly 4 rows"));
  }
  CHECK(Pipeline(doubled, fixed)(full({5, 2}, NAN)).shape() == Shape{5, 2});

  // Equal rows cannot show that they depend on each other, so they must not settle it.
  const Pipeline whole(centred, {});
  CHECK(sum(abs(whole(ones({300, 2})))).item<float>() == 0);
  CHECK(max(abs(whole(x) - centred({x})[0])).item<float>() < 1e-3);
  const Array spike = astype(x == 15, DType::float32) * 300;
  CHECK(max(abs(whole(spike) - centred({spike})[0])).item<float>() < 1e-3);
  CHECK_THROWS_WITH(Pipeline(centred, {}, {.batch_size = 8})(x), Says("batch_size"));
}

TEST_CASE_METHOD(Serving, "a pipeline gives images what the validation loader gave them") {
  for (int i = 0; i < 5; ++i)
    folder.write("photos/a/" + std::to_string(i) + ".png",
                 encode_png(noise(9 + i, 30 - (4 * i), 1 + (i % 2 * 2), i)));
  const Array scores = net(Loader(open_folder_dataset(folder / "photos"), images).batch(0, 0).images);
  const Pipeline pipeline(folder / "net-0002.params", {.batch_size = 2});
  CHECK(distance(pipeline.run_images({folder / "photos"}).outputs.at(0), scores) < 1e-4);

  const std::vector<Classification> results = pipeline.classify({folder / "photos"}, 2);
  REQUIRE(results.size() == 5);
  for (std::int64_t i = 0; i < 5; ++i) {
    const auto& [path, top] = results[i];
    const Array probabilities = softmax(take(scores, i));
    REQUIRE(top.size() == 2);
    CHECK(top[0].label == argmax(probabilities, 0).item<std::int64_t>());
    CHECK(top[0].name == std::vector{"ant", "bee", "cat"}[top[0].label]);
    CHECK(top[0].probability == Catch::Approx(max(probabilities).item<float>()).margin(1e-4));
    CHECK(pipeline.classify(load_image(path))[0].probability ==
          Catch::Approx(top[0].probability).margin(1e-4));
  }
  const Array rough =
      pipeline.quantized_on_images({folder / "photos"}).run_images({folder / "photos"}).outputs[0];
  CHECK(distance(rough, scores) > 0);
  CHECK(distance(rough, scores) < 0.1 * max(abs(scores)).item<float>());

  folder.write("photos/a/2.png", bytes("<html>"));
  CHECK_THROWS_WITH(pipeline.classify({folder / "photos"}), Says("2.png", "web page"));
  std::vector<std::string> faults;
  const ImageOutputs rest =
      Pipeline(folder / "net", {.on_bad_image = [&](const std::string& fault) { faults.push_back(fault); }})
          .run_images({folder / "photos"});
  CHECK(faults.size() == 1);
  CHECK(rest.paths.at(2).filename() == "3.png");
  CHECK(distance(rest.outputs.at(0), take(scores, array(std::vector<std::int64_t>{0, 1, 3, 4}), 0)) < 1e-4);
}

TEST_CASE("a pipeline gives images the layout and the type of the model's input") {
  const Scratch folder;
  const Image image = noise(4, 5, 3, 1);
  const fs::path path = folder.write("a.png", encode_png(image));
  const auto same = [](const std::vector<Array>& in) { return std::vector{in[0] + 0}; };
  const Pipeline channels_last(same, {{.name = "x", .dtype = DType::uint8, .shape = Shape{-1, 4, 5, 3}}});
  CHECK(channels_last.metadata().at("image_shape") == "3,4,5");
  CHECK(channels_last.run_images({path}).outputs.at(0).to_vector<std::uint8_t>() == image.pixels);

  const Metadata metadata{{"image_shape", "3,4,5"}};
  const Pipeline flat(same, {{.name = "x", .shape = Shape{-1, 60}}}, {.metadata = metadata});
  CHECK(flat.run_images({path}).outputs.at(0).to_vector<float>() ==
        preprocess(image, metadata).to_vector<float>());
}

TEST_CASE("list_images looks into every folder but those that are hidden or the system's") {
  const Scratch folder;
  for (const char* name : {"p/v1.txt/a.png", "p/b", "p/@eaDir/b.jpg", "p/.cache/c.png"})
    folder.write(name, encode_png(noise(1, 1, 1, 0)));
  folder.write("p/notes.txt", bytes("notes"));
  CHECK(list_images({folder / "z.jpg", folder / "p"}) ==
        std::vector{folder / "z.jpg", folder / "p/b", folder / "p/v1.txt/a.png"});
}

TEST_CASE("top_classes applies softmax only to scores that are not probabilities") {
  CHECK(top_classes(array({0.25, 0.75}, {1, 2, 1}))[0][0].probability == 0.75F);
  CHECK(top_classes(array({0.25, 0.75, NAN, NAN}, {2, 2}))[0][0].probability == 0.75F);
  const ClassScore best = top_classes(array({3, 1}, {1, 2}), {}, 1)[0].at(0);
  CHECK(best.name == "0");
  CHECK(best.probability == Catch::Approx(1 / (1 + std::exp(-2.0))));
  CHECK(top_classes(argmax(array({1, 3}, {1, 2}), 1), {"a", "b"})[0].at(0).name == "b");
  CHECK_THROWS_WITH(top_classes(zeros({1, 2, 2})), Says("(1, 2, 2)"));
  CHECK_THROWS_WITH(top_classes(zeros({1, 2}), {"a"}), Says("1 names", "2 scores"));
}

TEST_CASE_METHOD(Serving, "threads share a pipeline from its first call") {
  const Pipeline pipeline(folder / "net", {.batch_size = 4});
  const Array x = randn({10, 3, 4, 6});
  std::vector<Array> results(4);
  {
    std::vector<std::jthread> threads;
    for (Array& result : results) threads.emplace_back([&] { result = pipeline(x); });
  }
  for (const Array& result : results) CHECK(distance(result, net(x)) < 1e-4);
}

}  // namespace
}  // namespace sluice::io::testing::serving_test
