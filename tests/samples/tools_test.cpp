#include "tests/samples/tools.h"
#include "models/models.h"

namespace sluice::training::testing::tools_test {
namespace {

namespace fs = std::filesystem;
using io::testing::head;
using io::testing::noise;

TEST_CASE_METHOD(Tools, "convert takes arrays through every format unchanged") {
  const Array counts = randint(-5, 1 << 30, {7});
  io::save_arrays(folder / "a.safetensors", {.arrays = {{"x", x}, {"counts", counts}}});
  for (const char* files :
       {"a.safetensors b.npz", "b.npz c.params", "c.params d.safetensors", "d.safetensors e.npy --array x"})
    tool("convert", files);
  CHECK(contents("e.npy") == contents("x.npy"));
  CHECK(io::load_arrays(folder / "d.safetensors").at("counts").to_vector<std::int64_t>() ==
        counts.to_vector<std::int64_t>());

  tool("convert", "a.safetensors half.npz --dtype float16");
  CHECK(io::load_arrays(folder / "half.npz").at("x").dtype() == DType::float16);
  CHECK(io::load_arrays(folder / "half.npz").at("counts").dtype() == DType::int64);

  write("table.csv", "name,a,b\nant,0.1,2\nbee,3,\n");
  tool("convert", "table.csv table.npy --columns b,a --missing -1");
  CHECK(io::load_array(folder / "table.npy").to_vector<double>() == std::vector<double>{2, 0.1, -1, 3});
}

TEST_CASE_METHOD(Tools, "convert keeps a checkpoint's weights loadable in a format without metadata") {
  io::save_arrays(folder / "run.safetensors",
                  {.arrays = {{"model.w", ones({2})}, {"optimizer.w", zeros({2})}},
                   .metadata = {{io::kWeightsPrefixKey, "model."}}});
  tool("convert", "run.safetensors all.npz");
  tool("convert", "run.safetensors one.npz --array w");
  for (const char* name : {"all.npz", "one.npz"}) {
    const io::ArrayFile file = io::load_arrays(folder / name);
    CHECK(file.arrays.size() == 1);
    CHECK(sum(file.at("w")).item<float>() == 2);
  }
}

TEST_CASE_METHOD(Tools, "convert takes a model to MXNet and back, and to its weights") {
  tool("convert", "net.onnx pair-symbol.json");
  tool("convert", "pair-0000.params back.onnx");
  const Array more = randn({7, 3, 8, 8});
  io::Model back = io::load_model(folder / "back.onnx");
  CHECK(gap(back(more), net(more)) < 1e-5);
  CHECK(back.metadata().at("mean") == "100,110,120");

  tool("convert", "pair-symbol.json part.onnx --layer conv");
  CHECK(gap(io::load_model(folder / "part.onnx")(more), net.child("conv")(more)) < 1e-5);

  tool("convert", "net.onnx weights.params");
  const io::ArrayFile weights = io::load_arrays(folder / "weights.params");
  CHECK(gap(weights.at("arg:conv.weight"), net.parameters("conv.weight")[0].value) == 0);
  CHECK(gap(weights.at("aux:norm.running_mean"), net.buffers()[0].value) == 0);
}

TEST_CASE_METHOD(Tools, "a conversion that is refused changes no file") {
  tool("convert", "net.onnx pair-symbol.json");
  fs::create_symlink("net.onnx", folder / "link.onnx");
  folder.write("cut.npy", head(contents("x.npy"), 300));
  write("old.npz", "old");
  io::save_array(folder / "large.npy", full({2}, 1e5));
  const auto snapshot = [&] {
    std::map<std::string, io::testing::Bytes> files;
    for (const std::string& name : folder.names()) {
      if (!name.starts_with('.')) files[name] = contents(name);
    }
    return files;
  };
  const auto before = snapshot();
  for (const char* files : {"x.npy ./x.npy", "link.onnx net.onnx", "pair-symbol.json pair-0000.params",
                            "pair-0000.params pair-symbol.json"})
    CHECK_THAT(refused("convert", files), Says("would replace the input"));
  CHECK_THAT(refused("convert", "cut.npy old.npz"), Says("cut.npy"));
  for (const char* files :
       {"x.npy old.npz", "net.onnx old.npz", "pair-symbol.json net.onnx", "net.onnx pair-symbol.json"})
    CHECK_THAT(refused("convert", files), Says("exists", "--overwrite"));
  CHECK_THAT(refused("convert", "large.npy half.npy --dtype float16"), Says("too large for float16"));
  CHECK_THAT(refused("convert", "x.npy"), Says("an input and an output"));
  CHECK_THAT(refused("convert", "x.npy x.pt"), Says("x.pt", ".safetensors"));
  CHECK_THAT(refused("convert", "x.npy x.onnx"), Says("x.npy", "names no network"));
  CHECK_THAT(refused("convert", "x.npy no/such/x.npz"), Says("no/such"));
  CHECK_THAT(refused("convert", "train.rec x.npz"), Says("train.rec", "RecordIO"));
  CHECK_THAT(refused("convert", "net.onnx w.npy"), Says("--array"));
  CHECK_THAT(refused("convert", "net.onnx w.npy --array fc"), Says("no array 'fc'"));
  CHECK_THAT(refused("convert", "net.onnx w.onnx --dtype float16"), Says("--dtype"));
  CHECK_THAT(refused("convert", "net.onnx w.onnx --input-shape 1,x"), Says("--input-shape", "1,x"));
  CHECK(snapshot() == before);
  tool("convert", "x.npy old.npz --overwrite");
  CHECK(io::load_arrays(folder / "old.npz").arrays.size() == 1);
}

TEST_CASE_METHOD(Tools, "a program whose output cannot be printed fails") {
  write_image("photos/cat/1.png", noise(8, 8, 3, 1));
  for (const auto& [name, flags] : {std::pair{"predict", "--model net.onnx x.npy"},
                                    {"predict", "--model net.onnx photos"},
                                    {"inspect", "x.npy"},
                                    {"convert", "--help"},
                                    {"finetune", "--version"},
                                    {"im2rec", "photos new.rec"}})
    CHECK_THAT(refused(name, std::string(flags) + " >/dev/full"), Says("cannot print"));
}

TEST_CASE_METHOD(Tools, "im2rec replaces records only when it is told to") {
  write_image("photos/cat/1.png", noise(8, 8, 3, 1));
  const auto earlier = contents("train.rec");
  CHECK_THAT(refused("im2rec", "photos train.rec"), Says("train.rec exists", "--overwrite"));
  CHECK(contents("train.rec") == earlier);
  tool("im2rec", "photos train.rec --overwrite");
  CHECK(io::RecordReader(folder / "train.rec").size() == 1);
}

TEST_CASE_METHOD(Tools, "inspect describes each kind of file") {
  const auto said = [&](const std::string& flags) { return joined(tool("inspect", flags)); };
  CHECK_THAT(said("x.npy"), Says(".npy", "960 values", "float32", "(5, 3, 8, 8)"));
  CHECK_THAT(said("net.onnx"), Says("ONNX", "(?, 3, 8, 8)", "100,110,120", "Conv", "fc.weight"));
  CHECK_THAT(said("train.rec"), Says("24 records", "label 2", "32 high"));
  CHECK(find_all(tool("inspect", "train.rec --all"), "(label)").size() == 24);

  fs::copy(folder / "net.onnx", folder / "nameless");
  CHECK_THAT(said("nameless"), Says("ONNX"));
  write("s.json", R"({"nodes": [{"op": "null", "name": "data", "inputs": []},
                                {"op": "Unheard", "name": "top", "inputs": [[0, 0]]}], "heads": [[1, 0]]})");
  CHECK_THAT(said("s.json"), Says("1 layer and 1 variable", "top  Unheard  data"));
  write("t.csv", "name;size\nant;1,5\nbee;2,5\n");
  CHECK_THAT(said("t.csv"), Says("2 rows of 2 columns", "ant"));
  write("batch.bin", '\7' + std::string(3072, 'a') + '\2' + std::string(3072, 'b'));
  CHECK_THAT(said("batch.bin"), Says("CIFAR", "2 images", "label 7"));
  write_image("photos/cat/1.png", noise(4, 9, 1, 0));
  CHECK_THAT(said("photos/cat/1.png photos"), Says("4 high, 9 wide, grey", "cat  1 image"));
  CHECK_THAT(said("photos/cat"), Says("1 file and no images in folders", "1.png  an image"));

  io::save_arrays(folder / "odd.safetensors",
                  {.arrays = {{"é\x1b[2J\n", x}}, .metadata = {{"a\rb", "\a\u009b"}}});
  CHECK_THAT(said("odd.safetensors"), Says("é\\x1b[2J\\n", "a\\rb", "\\x07\\x9b"));
}

TEST_CASE_METHOD(Tools, "inspect names a damaged file, and goes on to the next") {
  tool("convert", "net.onnx pair-symbol.json");
  tool("convert", "x.npy x.npz");
  tool("convert", "x.npy x.safetensors");
  write_image("a.png", noise(9, 9, 3, 0));
  write("batch.bin", std::string(2 * 3073, '\1'));
  write("unknown", "what is this?");
  Lines files{"net.onnx", "pair-symbol.json", "pair-0000.params", "x.npz",  "x.safetensors",
              "a.png",    "train.rec",        "batch.bin",        "unknown"};
  std::string words;
  for (const std::string& file : files) {
    fs::resize_file(folder / file, fs::file_size(folder / file) * 2 / 3 - 1);
    words += file + " ";
  }
  const Outcome outcome = sample("inspect", words + "x.npy");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.output.at(0), StartsWith("x.npy: "));
  CAPTURE(outcome.errors);
  REQUIRE(outcome.errors.size() == files.size());
  for (std::size_t i = 0; i < files.size(); ++i)
    CHECK_THAT(outcome.errors[i], Says(fs::path(files[i]).stem().string()));
}

/// The folder also has photos/, of dark and light images, with one more of each beside it.
class Finetune : public Tools {
 protected:
  Finetune() {
    for (int i = 0; i < 18; ++i) {
      const bool light = i % 2 == 1;
      io::Image image = noise(10 + i, 20, 3, i);
      for (std::uint8_t& value : image.pixels) value = (value / 4) + (light ? 190 : 0);
      const std::string name = light ? "light é" : "dark";
      write_image(i < 2 ? name + ".png" : fmt::format("photos/{}/{}.png", name, i), image);
    }
  }

  Lines finetune(const std::string& flags) {
    return log_of(sample("finetune", "--data-train photos --batch-size 8 " + flags));
  }

  Lines classes_by(const std::string& model) {
    return find_all(tool("predict", "dark.png 'light é.png' --model " + model), R"(png\t([^\t]+))");
  }
};

TEST_CASE_METHOD(Finetune, "finetune gives a file's model new classes, which predict names") {
  const bool frozen = GENERATE(false, true);
  const Lines log =
      finetune(frozen ? "--model net.onnx --data-val photos --freeze" : "--model net.onnx --lr 0.01");
  CHECK(find_all(log, "reads the layer \"(.*)\"") == Lines{"flat"});
  CHECK(classes_by("finetuned.onnx") == Lines{"dark", "light é"});
  const io::ArrayFile result = io::load_arrays(folder / "finetuned-0010.safetensors");
  for (const auto& [name, before] : io::weights_of(net).arrays) {
    CAPTURE(name);
    if (name.starts_with("fc")) continue;
    CHECK((max(abs(result.at("body." + name) - before)).item<float>() == 0) == frozen);
  }
}

TEST_CASE_METHOD(Finetune, "finetune keeps a zoo network's body, and resumes") {
  const nn::Sequential pretrained = models::resnet({.image_shape = {3, 8, 8}, .classes = 7, .layers = 8});
  io::save_weights(folder / "body.safetensors", pretrained);
  const std::string flags =
      "--model resnet --weights body.safetensors --image-shape 3,8,8 --rgb-mean 128 --rgb-std 64 "
      "--freeze --deterministic --save-period 5 --model-prefix mine";
  finetune(flags);
  CHECK(classes_by("mine-0010.safetensors") == Lines{"dark", "light é"});
  const io::ArrayFile result = io::load_arrays(folder / "mine-0010.safetensors");
  for (const auto& [name, before] : io::weights_of(pretrained).arrays) {
    CAPTURE(name);
    if (!name.starts_with("fc1")) CHECK(result.at(name).to_vector<float>() == before.to_vector<float>());
  }
  fs::remove(folder / "mine-0010.safetensors");
  CHECK_THAT(joined(finetune(flags + " --resume")), Says("mine-0005"));
  CHECK(gap(io::load_arrays(folder / "mine-0010.safetensors").at("fc1.weight"), result.at("fc1.weight")) ==
        0);
}

TEST_CASE_METHOD(Finetune, "a second finetune on other data costs no model") {
  finetune("--model net.onnx --num-epochs 2");
  const auto first = contents("finetuned.onnx");
  fs::rename(folder / "photos/dark", folder / "photos/black");
  const auto failure = [&](const std::string& flags) {
    const Outcome outcome = sample("finetune", "--data-train photos --batch-size 8 --num-epochs 1 " + flags);
    CHECK(outcome.status == 1);
    return outcome.errors.back();
  };
  CHECK_THAT(failure("--model net.onnx"), Says("--resume", "--overwrite"));
  CHECK_THAT(failure("--model net.onnx --resume"), Says("differ in their classes", "--overwrite"));
  CHECK_THAT(failure("--model finetuned.onnx --overwrite"), Says("would replace the input"));
  CHECK(contents("finetuned.onnx") == first);
}

TEST_CASE_METHOD(Finetune, "a failed export fails the run, and leaves no older network") {
  finetune("--model net.onnx --num-epochs 1");
  const std::string again = "--model net.onnx --num-epochs 1 --resume";
  launcher = "ulimit -f 1 &&";
  const Outcome outcome =
      sample("finetune", "--data-train photos --batch-size 8 " + again + " 2>&1 | tail -n 1");
  CHECK_THAT(outcome.output.at(0),
             StartsWith("finetune: ") && Says("not in finetuned.onnx", "File too large"));
  CHECK_FALSE(fs::exists(folder / "finetuned.onnx"));
  launcher = "";
  fs::create_directory(folder / "finetuned.onnx");
  CHECK(sample("finetune", "--data-train photos --batch-size 8 " + again).status == 1);
  fs::remove(folder / "finetuned.onnx");
  finetune(again);
  CHECK(classes_by("finetuned.onnx").size() == 2);
}

TEST_CASE_METHOD(Finetune, "a bad photo ends the run, unless it is to be skipped") {
  write("photos/dark/cut.jpg", "\xFF\xD8\xFF cut off");
  const Outcome stopped = sample("finetune", "--model net.onnx --data-train photos");
  CHECK(stopped.status == 1);
  CHECK_THAT(stopped.errors.back(), Says("cut.jpg"));
  CHECK(find_all(finetune("--model net.onnx --skip-bad-images"), "WARNING:root:Skipped .*/(\\w+.jpg)") ==
        Lines{"cut.jpg"});
}

TEST_CASE_METHOD(Finetune, "finetune refuses what would lose the pretrained weights") {
  const auto refusal = [&](const std::string& flags) {
    return refused("finetune", "--data-train photos " + flags);
  };
  CHECK_THAT(refusal(""), Says("--model"));
  CHECK_THAT(refusal("--model resnet_v1"), Says("--weights", "--from-scratch"));
  CHECK_THAT(refusal("--model net.onnx --from-scratch"), Says("zoo"));
  CHECK_THAT(refusal("--model net.onnx --model-prefix net"), Says("would replace the input net.onnx"));
  CHECK_THAT(refusal("--model net.onnx --initializer xavier"), Says("overwrite"));
  CHECK_THAT(refusal("--model net.onnx --layer flot"), Says("flat"));
  CHECK_THAT(refusal("--model net.onnx --data-train train.rec"), Says("--num-classes"));
}

}  // namespace
}  // namespace sluice::training::testing::tools_test
