// Packs images into a RecordIO file and its index:
//
//   sluice im2rec photos train.rec                   photos/ has a folder for each class
//   sluice im2rec train.lst train.rec --resize 256   each line has an id, labels and a path
#include <sluice/io/folder.h>
#include <sluice/io/image.h>
#include <sluice/io/recordio.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <iostream>
#include <thread>

#include "tools/image_list.h"
#include "tools/tool.h"
#include "train/outputs.h"

namespace {

namespace fs = std::filesystem;
namespace io = sluice::io;
namespace training = sluice::training;
using sluice::Error;
using sluice::tools::Entry;
using sluice::tools::printable;
using sluice::tools::read_file;
using sluice::tools::read_list;
using Bytes = std::vector<std::uint8_t>;

struct Options {
  fs::path input;
  fs::path output;
  std::string root;
  std::optional<int> resize;
  std::string format = "jpeg";
  int quality = 95;
  bool overwrite = false;
};

/// Lists a folder that has a folder for each class, and prints what it found.
std::vector<Entry> read_folder(const fs::path& path) {
  const io::ImageFolder folder = io::scan_image_folder(path);
  std::vector<Entry> entries;
  std::vector<std::size_t> counts(folder.classes.size());
  for (const io::ImageFolder::File& file : folder.images) {
    entries.push_back({.id = entries.size(), .labels = {static_cast<float>(file.label)}, .path = file.path});
    ++counts[file.label];
  }
  for (std::size_t label = 0; label < counts.size(); ++label) {
    std::cout << "label " << label << ": " << printable(folder.classes[label]) << " (" << counts[label]
              << " images)\n";
  }
  for (const auto& [reason, paths] : folder.skipped) {
    std::cout << "skipped " << paths.size() << ' ' << reason << ": " << printable(paths[0].string())
              << (paths.size() > 1 ? ", ...\n" : "\n");
  }
  std::cout << std::flush;
  return entries;
}

/// Decodes every image, even one whose bytes are kept, so that a bad one is found now and not in training.
Bytes pack(const Entry& entry, const Options& options) try {
  const std::string file = read_file(entry.path);
  io::ImageRecord record{.labels = entry.labels, .id = entry.id, .image = Bytes(file.begin(), file.end())};
  const io::Image image = io::decode_image(record.image);
  if (options.resize.has_value()) {
    const double scale = static_cast<double>(*options.resize) / std::min(image.height, image.width);
    const auto scaled = [&](int size) { return static_cast<int>(std::min(std::round(size * scale), 1e9)); };
    const io::Image resized = io::resize(image, scaled(image.height), scaled(image.width));
    record.image = options.format == "png" ? io::encode_png(resized)
                                           : io::encode_jpeg(resized, {.quality = options.quality});
  }
  return io::pack_image_record(record);
} catch (const Error& error) {
  throw Error(entry.origin + entry.path.string() + ": " + error.what());
}

/// Packs runs of entries on every core, and writes them in order.
void write_records(std::span<const Entry> entries, const Options& options, io::RecordWriter& writer) {
  constexpr std::size_t kRun = 32;
  const std::size_t cores = std::thread::hardware_concurrency();
  std::deque<std::future<std::vector<Bytes>>> runs;
  for (std::size_t started = 0, written = 0; written < entries.size(); runs.pop_front()) {
    for (; started < entries.size() && runs.size() <= cores; started += kRun) {
      const std::span run = entries.subspan(started, std::min(kRun, entries.size() - started));
      runs.push_back(std::async(std::launch::async, [run, &options] {
        std::vector<Bytes> records;
        for (const Entry& entry : run) records.push_back(pack(entry, options));
        return records;
      }));
    }
    for (const Bytes& record : runs.front().get()) writer.write(entries[written++].id, record);
  }
}

void check_output(const Options& options) {
  if (options.overwrite) return;
  training::check_vacant(options.output);
  training::check_vacant(fs::path(options.output).replace_extension(".idx"));
}

void run(const Options& options) {
  if (options.output.extension() != ".rec")
    throw Error(options.output.string() + ": the output's name must end in .rec");
  const bool folder = fs::is_directory(options.input);
  if (folder && !options.root.empty())
    throw Error("--root is for a list, but " + options.input.string() + " is a folder");
  const std::vector<Entry> entries =
      folder ? read_folder(options.input)
             : read_list(options.input,
                         options.root.empty() ? options.input.parent_path() : fs::path(options.root));
  check_output(options);
  io::RecordWriter writer(options.output);
  write_records(entries, options, writer);
  check_output(options);  // another run may have finished meanwhile
  writer.commit();
  std::cout << "wrote " << entries.size() << (entries.size() == 1 ? " image to " : " images to ")
            << printable(options.output.string()) << ", with its .idx\n";
}

}  // namespace

int main(int argc, char** argv) {
  sluice::tools::Tool tool("im2rec", "Packs images into a RecordIO file, and writes its .idx beside it.");
  Options options;
  std::vector<std::string> files;
  training::Flags& flags = tool.flags;
  flags.add_operands(
      "files", files,
      "The input, a folder with a folder for each class or a .lst file; and then the .rec file to write");
  flags.add_text("root", options.root, "Where a list's paths start; else the list's folder");
  flags.add_optional("resize", options.resize, {.min = 1, .max = 10000},
                     "Scale each image's shorter side to this many pixels");
  flags.add_choice("format", options.format, {"jpeg", "png"}, "The format of resized images");
  flags.add_number("quality", options.quality, {.min = 1, .max = 100}, "The quality of resized JPEG images");
  flags.add_switch("overwrite", options.overwrite, "Replace the .rec and .idx files if they exist");
  return tool.run(argc, argv, [&] {
    if (files.size() != 2) throw Error("give an input and an output; see --help");
    for (const std::string flag : {"format", "quality"}) {
      if (flags.given(flag) && !options.resize.has_value()) throw Error("--" + flag + " needs --resize");
    }
    options.input = files[0];
    options.output = files[1];
    run(options);
  });
}
