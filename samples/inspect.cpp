// Describes files of models, weights and data. See docs/tools.md.
//
//   sluice inspect net.onnx net-0010.safetensors train.rec
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/io.h>
#include <sluice/io/weights.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tools/source.h"
#include "tools/table_flags.h"
#include "train/files.h"

namespace sluice::tools {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

struct Options {
  Words files;
  bool all = false;
  TableFlags table;
};

/// What is said of a file: a line, and lists under headings.
struct Description {
  struct List {
    std::string heading;
    std::vector<Words> rows{};
    /// Whether only its start is shown without `--all`.
    bool is_long = false;
  };

  std::string summary;
  std::vector<List> lists{};
};

std::string counted(std::uint64_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Description::List list_of(const Metadata& metadata) {
  Description::List list{.heading = "Metadata"};
  for (const auto& [key, value] : metadata) list.rows.push_back({key, value});
  return list;
}

Description::List tally(const Words& kinds) {
  std::map<std::string, int> counts;
  for (const std::string& kind : kinds) ++counts[kind];
  Description::List list{.heading = "Operators"};
  for (const auto& [kind, count] : counts) list.rows.push_back({kind, std::to_string(count)});
  return list;
}

Description describe_arrays(const fs::path& path) {
  const io::ArrayFileDescription file = io::describe_arrays(path);
  const bool is_checkpoint = file.metadata.contains("sluice_checkpoint");
  Description::List arrays{.heading = is_checkpoint ? "Weights" : "Arrays"};
  Description::List state{.heading = "State", .is_long = true};
  std::uint64_t values = 0;
  for (const io::ArrayDescription& array : file.arrays) {
    const bool in_state = is_state(array.name, file.metadata);
    (in_state ? state : arrays).rows.push_back({array.name, array.stored_type, to_string(array.shape)});
    if (!in_state) values += array.shape.size();
  }
  return {.summary = fmt::format(
              "{}{}, with {} of {}", to_string(file.format), is_checkpoint ? " checkpoint" : "",
              counted(arrays.rows.size(), is_checkpoint ? "weight" : "array"), counted(values, "value")),
          .lists = {list_of(file.metadata), arrays, state}};
}

/// Formats a shape with "?" for each dynamic axis: "(?, 3, 28, 28)".
std::string describe_sizes(const Shape& shape) {
  Words sizes;
  for (const std::int64_t size : shape) sizes.push_back(size < 0 ? "?" : std::to_string(size));
  return fmt::format("({})", fmt::join(sizes, ", "));
}

Description describe_onnx(const fs::path& path) {
  const io::Model model = io::load_model(path);
  Description::List inputs{.heading = "Inputs"};
  for (const io::ModelInput& input : model.inputs()) {
    inputs.rows.push_back({input.name, to_string(input.dtype),
                           input.shape.has_value() ? describe_sizes(*input.shape) : "any shape"});
  }
  Description::List outputs{.heading = "Outputs"};
  for (const std::string& name : model.outputs()) outputs.rows.push_back({name});
  Description::List layers{.heading = "Layers"};
  Words kinds;
  for (const auto& [name, kind] : model.layers()) {
    layers.rows.push_back({name, kind});
    kinds.push_back(kind);
  }
  Description::List weights{.heading = "Weights", .is_long = true};
  std::uint64_t values = 0;
  for (const auto& [name, value] : io::weights_of(model).arrays) {
    weights.rows.push_back({name, to_string(value.dtype()), to_string(value.shape())});
    values += value.size();
  }
  return {.summary = fmt::format("ONNX model, with {} and {} of {}", counted(kinds.size(), "layer"),
                                 counted(weights.rows.size(), "weight"), counted(values, "value")),
          .lists = {list_of(model.metadata()), inputs, outputs, tally(kinds), layers, weights}};
}

/// From the JSON alone, so that it needs no weights, and serves for operators that Sluice lacks.
Description describe_symbol(const fs::path& path) {
  using Json = nlohmann::json;
  const std::string text = training::read_text(path);
  Description::List layers{.heading = "Layers, and what they read"};
  Description::List outputs{.heading = "Outputs"};
  Words names;
  Words kinds;
  std::string place = "not an MXNet symbol";
  const auto name_in = [&](const Json& reference) {
    const auto node = reference.at(0).get<std::size_t>();
    if (node < names.size()) return names[node];
    throw Error(
        fmt::format("{}: {}: it reads node {}, which does not come before it", path.string(), place, node));
  };
  try {
    const Json symbol = Json::parse(text);
    for (const Json& node : symbol.at("nodes")) {
      place = fmt::format("node {}", names.size());
      Words reads;
      for (const Json& input : node.at("inputs")) reads.push_back(name_in(input));
      names.push_back(node.at("name").get<std::string>());
      const auto kind = node.at("op").get<std::string>();
      if (kind == "null") continue;
      layers.rows.push_back({names.back(), kind, fmt::to_string(fmt::join(reads, ", "))});
      kinds.push_back(kind);
    }
    place = "the list of heads";
    for (const Json& head : symbol.at("heads")) outputs.rows.push_back({name_in(head)});
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw Error(fmt::format("{}: {}: {}", path.string(), place, cause.substr(cause.find(' ') + 1, 200)));
  }
  Description::List params{.heading = "Weights beside it"};
  for (const fs::path& file : io::params_beside(path)) params.rows.push_back({file.string()});
  return {.summary = fmt::format("MXNet symbol, with {} and {}", counted(kinds.size(), "layer"),
                                 counted(names.size() - kinds.size(), "variable")),
          .lists = {params, outputs, tally(kinds), layers}};
}

std::string describe_image(const io::Image& image) {
  return fmt::format("{} high, {} wide, {}", image.height, image.width, image.channels == 1 ? "grey" : "RGB");
}

/// The first few, or with `all` every one.
Description::List list_samples(const io::Dataset& dataset, bool all) {
  constexpr std::size_t kShown = 3;
  Description::List list{.heading = all ? "Images" : "First images"};
  for (std::size_t index = 0; index < (all ? dataset.size() : std::min(kShown, dataset.size())); ++index) {
    const io::Sample sample = dataset.get(index);
    list.rows.push_back(
        {std::to_string(index), fmt::format("label {}", sample.label), describe_image(sample.image)});
  }
  return list;
}

Description describe_cifar(const fs::path& path, bool all) {
  const std::shared_ptr<io::Dataset> dataset = io::open_cifar_dataset({path});
  return {.summary = "CIFAR batch, with " + counted(dataset->size(), "image"),
          .lists = {list_samples(*dataset, all)}};
}

/// Records need not be images, nor have one label.
Words describe_record(const std::vector<std::uint8_t>& bytes) {
  Words row{counted(bytes.size(), "byte")};
  try {
    const io::ImageRecord record = io::unpack_image_record(bytes);
    const auto shown = std::span(record.labels).first(std::min<std::size_t>(record.labels.size(), 8));
    row.push_back(
        fmt::format("label {}{}", fmt::join(shown, " "), shown.size() < record.labels.size() ? " ..." : ""));
    row.push_back(describe_image(io::decode_image(record.image)));
  } catch (const Error& error) {
    row.emplace_back(error.what());
  }
  return row;
}

Description describe_records(const fs::path& path, bool all) {
  constexpr std::size_t kShown = 3;
  const fs::path index = fs::path(path).replace_extension(".idx");
  const bool has_index = fs::exists(index);
  const io::RecordReader reader(path, has_index ? index : fs::path());
  if (reader.size() > 0) static_cast<void>(reader.read(reader.size() - 1));  // the index may outlast a cut
  Description::List list{.heading = all ? "Records" : "First records"};
  for (std::size_t record = 0; record < (all ? reader.size() : std::min(kShown, reader.size())); ++record) {
    Words& row = list.rows.emplace_back(describe_record(reader.read(record)));
    row.insert(row.begin(), std::to_string(record));
  }
  return {.summary = fmt::format("RecordIO, with {}{}", counted(reader.size(), "record"),
                                 has_index ? " in its index" : " and no index"),
          .lists = {list}};
}

Description describe_table(const fs::path& path, const TableFlags& flags) {
  const io::Table table = flags.read(path);
  Description::List columns{.heading = "Columns, and their first cells", .is_long = true};
  for (const std::string& name : table.names()) {
    Words row = table.text(name);
    row.resize(std::min<std::size_t>(row.size(), 3));
    row.insert(row.begin(), name);
    columns.rows.push_back(row);
  }
  return {.summary = fmt::format("table, with {} of {}", counted(table.rows(), "row"),
                                 counted(table.names().size(), "column")),
          .lists = {columns}};
}

/// Lists a folder that is no data set, such as a model's, by its files' names.
Description describe_files(const fs::path& path) {
  Description::List files{.heading = "Files", .is_long = true};
  for (const fs::path& file : fs::directory_iterator(path)) {
    std::error_code broken_link;
    const std::optional<FileKind> kind =
        fs::is_directory(file, broken_link) ? FileKind::folder : io::file_kind_of_name(file);
    Words& row = files.rows.emplace_back(1, file.filename().string());
    if (kind.has_value()) row.push_back(to_string(*kind));
  }
  std::ranges::sort(files.rows);
  return {.summary = fmt::format("folder, with {} and no images in folders of their class",
                                 counted(files.rows.size(), "file")),
          .lists = {files}};
}

Description describe_folder(const fs::path& path) {
  io::ImageFolder folder;
  try {
    folder = io::scan_image_folder(path);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(": no images in folders") == std::string_view::npos) throw;
    return describe_files(path);
  }
  std::vector<std::size_t> counts(folder.classes.size());
  for (const io::ImageFolder::File& file : folder.images) ++counts[file.label];
  Description::List classes{.heading = "Classes", .is_long = true};
  for (std::size_t label = 0; label < counts.size(); ++label) {
    classes.rows.push_back({std::to_string(label), folder.classes[label], counted(counts[label], "image")});
  }
  Description::List skipped{.heading = "Skipped"};
  for (const auto& [reason, files] : folder.skipped) {
    skipped.rows.push_back({reason, std::to_string(files.size()), "such as " + files.front().string()});
  }
  return {.summary = "folder, with " + counted(folder.images.size(), "image"), .lists = {classes, skipped}};
}

Description describe(const fs::path& path, const Options& options) {
  switch (io::file_kind_of(path)) {
    case FileKind::arrays:
      return describe_arrays(path);
    case FileKind::onnx:
      return describe_onnx(path);
    case FileKind::mxnet_symbol:
      return describe_symbol(path);
    case FileKind::table:
      return describe_table(path, options.table);
    case FileKind::image:
      return {.summary = "image, " + describe_image(io::load_image(path))};
    case FileKind::records:
      return describe_records(path, options.all);
    case FileKind::cifar:
      return describe_cifar(path, options.all);
    case FileKind::folder:
      break;
  }
  return describe_folder(path);
}

/// The text as it is printed. It is cut between characters.
std::string cell_of(const std::string& text, bool all) {
  constexpr std::size_t kLongest = 200;
  std::string cell = printable(text);
  if (all || cell.size() <= kLongest) return cell;
  std::size_t end = kLongest;
  while ((static_cast<unsigned char>(cell[end]) & 0xC0U) == 0x80U) --end;
  return cell.substr(0, end) + "...";
}

void print(Description::List list, bool all) {
  constexpr std::size_t kShown = 20;
  constexpr std::size_t kWidest = 60;
  if (list.rows.empty()) return;
  const std::size_t total = list.rows.size();
  if (list.is_long && !all) list.rows.resize(std::min(total, kShown));
  std::vector<std::size_t> widths;
  for (Words& row : list.rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = cell_of(row[i], all);
      widths[i] = std::max(widths[i], std::min(row[i].size(), kWidest));
    }
  }
  fmt::print("  {}:\n", list.heading);
  for (const Words& row : list.rows) {
    std::string line = "  ";
    for (std::size_t i = 0; i < row.size(); ++i)
      line += fmt::format("  {:{}}", row[i], i + 1 < row.size() ? widths[i] : 0);
    fmt::print("{}\n", line);
  }
  if (list.rows.size() < total) fmt::print("    and {} more, which --all shows\n", total - list.rows.size());
}

}  // namespace
}  // namespace sluice::tools

int main(int argc, char** argv) {
  using namespace sluice::tools;
  Tool tool("inspect", "Describes files of models, weights and data.");
  Options options;
  tool.flags.add_operands(
      "files", options.files,
      "Models, files of arrays, tables, records, CIFAR batches, images or folders of them");
  tool.flags.add_switch("all", options.all, "Cut no list or text short, and read every record");
  add_flags(tool.flags, options.table);
  return tool.run(argc, argv, [&] {
    if (options.files.empty()) throw sluice::Error("give a file; see --help");
    for (const std::string& file : options.files) {
      try {
        const Description description = describe(file, options);
        fmt::print("{}: {}\n", path_cell(file), description.summary);
        for (const Description::List& list : description.lists) print(list, options.all);
      } catch (const sluice::Error& error) {
        tool.fail(error.what());
      }
    }
  });
}
