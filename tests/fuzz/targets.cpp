#include "tests/fuzz/targets.h"

#include <sluice/io.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <fstream>
#include <numeric>

#include "tools/image_list.h"
#include "train/flags/config.h"

namespace sluice::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using Bytes = std::vector<std::uint8_t>;

template <typename Contents>
void write(const fs::path& path, const Contents& contents) {
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(contents.data()), std::ssize(contents));
}

io::Image picture(int channels) {
  io::Image image{.height = 4, .width = 5, .channels = channels, .pixels = Bytes(std::size_t{20} * channels)};
  std::iota(image.pixels.begin(), image.pixels.end(), 0);
  return image;
}

nn::Sequential network() {
  return nn::Sequential(
      nn::Conv2d(2, 2, 3, {.padding = 1}), nn::BatchNorm(2), nn::Relu(), nn::MaxPool2d(),
      nn::Function([](const Array& x) { return concatenate({x, slice(x, 1, {1}) * 2}, 1); }), nn::Flatten(),
      nn::Linear(12, 2), nn::Function([](const Array& x) { return softmax(x); }));
}

Array example() { return zeros({1, 2, 4, 4}); }

void read_samples(const std::shared_ptr<io::Dataset>& dataset) {
  for (std::size_t i = 0; i < std::min<std::size_t>(dataset->size(), 4); ++i) std::ignore = dataset->get(i);
}

/// The last id is RecordIO's magic number, which splits its record.
void write_records(const fs::path& path, bool has_header) {
  const Bytes image = io::encode_png(picture(1));
  io::RecordWriter writer(path);
  if (has_header) writer.write(0, io::pack_image_record({.labels = {3, 3}}));  // as InsightFace's have
  writer.write(1, io::pack_image_record({.labels = {1}, .image = image}));
  writer.write(2, io::pack_image_record({.labels = {2}, .id = 0xced7230a, .image = image}));
  writer.commit();
}

FuzzTarget arrays(const std::string& extension) {
  return {.prepare =
              [extension](const fs::path& seeds) {
                io::save_array(seeds / ("one" + extension), ones({2, 3}));
                if (extension == ".npy") return;
                io::save_arrays(seeds / ("several" + extension),
                                {.arrays = {{"a", ones({2}, {.dtype = DType::float16})}, {"b", arange(3)}},
                                 .metadata = {{"key", "value"}}});
              },
          .read = [](const fs::path& file) { io::load_arrays(file); }};
}

FuzzTarget text(const std::vector<std::string>& examples, std::function<void(const fs::path&)> read) {
  return {.prepare =
              [examples](const fs::path& seeds) {
                for (std::size_t i = 0; i < examples.size(); ++i)
                  write(seeds / std::to_string(i), examples[i]);
              },
          .read = std::move(read)};
}

/// Returns {"w": a transposed matrix} as torch.save's older form has it, which has no checksum to stop a
/// mutant.
std::string state_dictionary() {
  return "\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.M\xe9\3.}."
         "ccollections\nOrderedDict\n)Rq\0(U\1wctorch._utils\n_rebuild_tensor_v2\n"
         "((U\7storagectorch\nByteStorage\nU\1kq\1U\3cpuK\7NtQK\1K\2K\3\x86K\1K\2\x86tRu."
         "]U\1ka.\7\0\0\0\0\0\0\0zyxwvut"s;
}

/// Returns a BMP of runs, a GIF, a TIFF and a WebP, of one or two pixels.
std::vector<std::string> rare_images() {
  return {"BM\0\0\0\0\0\0\0\0\x3a\0\0\0\x28\0\0\0\2\0\0\0\1\0\0\0\1\0\x08\0\1\0\0\0"s +
              std::string(12, '\0') + "\1\0\0\0\0\0\0\0rgb\0\2\0\0\1"s,
          "GIF89a\1\0\1\0\x80\0\0rgbxyz!\xf9\4\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"s,
          "II*\0\x0a\0\0\0xy\6\0\0\1\3\0\1\0\0\0\2\0\0\0\1\1\3\0\1\0\0\0\1\0\0\0\2\1\3\0\1\0\0\0\x08\0\0\0"
          "\6\1\3\0\1\0\0\0\1\0\0\0\x11\1\4\0\1\0\0\0\x08\0\0\0\x17\1\4\0\1\0\0\0\2\0\0\0\0\0\0\0"s,
          "RIFF\x1a\0\0\0WEBPVP8L\x0d\0\0\0/\0\0\0\x10\7\x10\x11\x11\x88\x88\xfe\7\0"s};
}

struct Run {
  Run() {
    checkpoints.track("adam", adam);
    checkpoints.track("step", step);
    checkpoints.track("note", note);
  }

  nn::Linear model{2, 1};
  optim::Adam adam{model.parameters()};
  std::int64_t step = 3;
  std::string note = "text";
  io::Checkpointer checkpoints{model};
};

void write_checkpoint(const fs::path& seeds) {
  Run run;
  run.checkpoints.save("whole.safetensors");
  run.checkpoints.wait();
  io::ArrayFile file = io::load_arrays("whole.safetensors");
  file.metadata.erase("sluice_checksum");  // or no change to an array would get past it
  io::save_arrays(seeds / "run.safetensors", file);
}

/// The model is traced too, which runs each layer's rules but computes nothing.
void trace(io::Model model) { nn::summary(model, example().shape()); }

}  // namespace

std::map<std::string, FuzzTarget> fuzz_targets() {
  std::map<std::string, FuzzTarget> all;
  for (const std::string format : {"npy", "npz", "params", "safetensors"}) all[format] = arrays("." + format);
  all["checkpoint"] = {write_checkpoint, [](const fs::path& file) { Run().checkpoints.restore(file); }};
  all["csv"] =
      text({"Title\nx;y;kind\r\n1;2,5;\"a; b\"\r\n3;1.234,5;c\r\n", "sep=,\n# a,b\n1e3,nan\n,nan\n2,NA\n"},
           [](const fs::path& file) {
             const io::Table table = io::read_csv(file, {.missing = 0});
             std::vector<std::string> names = table.names();
             if (names.empty()) return;
             std::ignore = table.categories(names.back());
             names.pop_back();
             std::ignore = table.columns(names);
             if (!names.empty()) std::ignore = table.column(names[0], {.dtype = DType::int32});
           });
  all["config"] = text({"My run\n\nlr = 0.1\n[data]\nimage_shape = [3, 28, 28]\neager = true\nname = 'a'\n"},
                       [](const fs::path& file) {
                         training::read_config(file, [](const std::string& key) { return key == "lr"; });
                       });
  all["pytorch"] = text({state_dictionary()}, [](const fs::path& file) { io::load_arrays(file); });
  all["list"] = text({"0\t1.0\ta b.jpg\r\n1,2,3,\"c.png\"\n"},
                     [](const fs::path& file) { tools::read_list(file, ""); });
  all["image"] = {[](const fs::path& seeds) {
                    write(seeds / "grey.png", io::encode_png(picture(1)));
                    for (int i = 0; const std::string& file : rare_images())
                      write(seeds / std::to_string(++i), file);
                    Bytes jpeg = io::encode_jpeg(picture(3));
                    const std::string turned =
                        "\xff\xe1\0\x22"
                        "Exif\0\0II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0\0\0\0\0"s;
                    jpeg.insert(jpeg.begin() + 2, turned.begin(), turned.end());
                    write(seeds / "turned.jpg", jpeg);
                  },
                  [](const fs::path& file) {
                    const std::string contents = tools::read_file(file);
                    io::decode_image(Bytes(contents.begin(), contents.end()));
                  }};
  all["records"] = {[](const fs::path& seeds) {
                      for (const std::string name : {"plain.rec", "faces.rec"}) {
                        write_records(name, name == "faces.rec");
                        fs::rename(name, seeds / name);
                      }
                    },
                    [](const fs::path& file) { read_samples(io::open_record_dataset(file)); }};
  all["record_index"] = {
      [](const fs::path& seeds) {
        write_records("faces.rec", true);
        fs::rename("faces.idx", seeds / "faces.idx");
      },
      [](const fs::path& file) { read_samples(io::open_record_dataset("faces.rec", file)); }};
  all["idx"] = {[](const fs::path& seeds) {
                  write("labels", "\0\0\x08\1\0\0\0\2\1\2"s);
                  write(seeds / "images", "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\2wxyz"s);
                },
                [](const fs::path& file) { read_samples(io::open_idx_dataset(file, "labels")); }};
  all["cifar"] = text({std::string(3073, '\1'), std::string(3074, '\1')},
                      [](const fs::path& file) { read_samples(io::open_cifar_dataset({file})); });
  all["symbol"] = {[](const fs::path& seeds) {
                     nn::Sequential net = network();
                     io::save_mxnet(seeds / "net-symbol.json", "net.params", net, example());
                   },
                   [](const fs::path& file) { trace(io::load_mxnet(file, "net.params")); }};
  all["onnx"] = {[](const fs::path& seeds) {
                   nn::Sequential net = network();
                   io::save_onnx(seeds / "net.onnx", net, example());
                 },
                 [](const fs::path& file) { trace(io::load_onnx(file)); }};
  return all;
}

}  // namespace sluice::testing
