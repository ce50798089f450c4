// Detects what a file holds, and which files make up a model.
#include <sluice/io/arrays.h>
#include <sluice/io/file_kind.h>
#include <sluice/io/image.h>
#include <sluice/io/model.h>
#include <sluice/io/mxnet.h>
#include <sluice/io/onnx.h>
#include <sluice/io/weights.h>

#include <array>
#include <map>

#include "io/file.h"
#include "io/image/codecs.h"
#include "io/mxnet/files.h"

namespace sluice::io {
namespace {

namespace fs = std::filesystem;

/// A batch has no mark. It is whole images with one or two labels each, or has a batch's name and is cut off.
bool is_cifar(const detail::InputFile& file) {
  constexpr std::uint64_t kPixels = 3072;
  return detail::lower_case_extension(file.path()) == ".bin" &&
         (file.size() % (kPixels + 1) == 0 || file.size() % (kPixels + 2) == 0 ||
          file.path().stem().string().find("_batch") != std::string::npos);
}

/// ONNX has no magic number, but its writers put the version field first.
bool starts_like_onnx(const fs::path& path) { return detail::InputFile(path).first_bytes(1) == "\x08"; }

std::optional<FileKind> detect_kind(const fs::path& path) {
  std::error_code reported_below;
  if (fs::is_directory(path, reported_below)) return FileKind::folder;
  if (array_format_of(path).has_value()) return FileKind::arrays;
  const detail::InputFile file(path);
  const std::string start = file.first_bytes(std::size_t{1} << 16U);
  if (image_format_of({reinterpret_cast<const std::uint8_t*>(start.data()), start.size()}))
    return FileKind::image;
  if (start.starts_with("\x0A\x23\xD7\xCE")) return FileKind::records;
  if (detail::mxnet::looks_like_symbol(path) && start.find(R"("nodes")") != std::string::npos)
    return FileKind::mxnet_symbol;
  if (const std::optional<FileKind> named = file_kind_of_name(path)) return named;
  if (start.starts_with("version https://git-lfs")) return FileKind::arrays;  // whose reader says what it is
  if (is_cifar(file)) return FileKind::cifar;
  return starts_like_onnx(path) ? std::optional(FileKind::onnx) : std::nullopt;
}

/// Returns the graph that was saved with PREFIX-NNNN.params or PREFIX-NNNN.safetensors, or an empty path.
fs::path graph_beside(const fs::path& weights) {
  const std::string stem = weights.stem().string();
  const std::size_t dash = stem.find_last_not_of("0123456789");
  if (dash == std::string::npos || stem[dash] != '-' || dash + 1 == stem.size()) return {};
  const fs::path extension = weights.extension();
  if (extension != ".params" && extension != ".safetensors") return {};
  const fs::path graph =
      weights.parent_path() / (stem.substr(0, dash) + (extension == ".params" ? "-symbol.json" : ".onnx"));
  std::error_code missing;
  return fs::exists(graph, missing) ? graph : fs::path();
}

}  // namespace

std::optional<FileKind> file_kind_of_name(const fs::path& path) {
  using enum FileKind;
  static const std::map<std::string, FileKind> kinds = {
      {".safetensors", arrays}, {".npy", arrays}, {".npz", arrays}, {".params", arrays},
      {".onnx", onnx},          {".csv", table},  {".tsv", table},  {".txt", table},
      {".rec", records},        {".pt", arrays},  {".pth", arrays}};
  if (detail::is_named_as_image(path)) return image;
  if (path.filename().string().ends_with("-symbol.json")) return mxnet_symbol;
  const auto found = kinds.find(detail::lower_case_extension(path));
  return found == kinds.end() ? std::nullopt : std::optional(found->second);
}

FileKind file_kind_of(const fs::path& path) {
  if (const std::optional<FileKind> kind = detect_kind(path)) return *kind;
  detail::throw_file_error(path, "neither its contents nor its name say what format it has");
}

std::string to_string(FileKind kind) {
  constexpr std::array kNames{"a file of arrays", "an ONNX model",   "an MXNet symbol", "a table",
                              "an image",         "a RecordIO file", "a CIFAR batch",   "a folder"};
  return kNames.at(static_cast<std::size_t>(kind));
}

ModelFiles find_model(const fs::path& path, const fs::path& weights) {
  std::error_code reported_below;
  if (!fs::is_regular_file(path, reported_below)) {
    for (const char* ending : {"-symbol.json", ".onnx"}) {
      const fs::path graph = path.string() + ending;
      if (fs::is_regular_file(graph, reported_below)) return {.graph = graph, .weights = weights};
    }
    for (const char* name : {"model.onnx", "onnx/model.onnx", "model.safetensors"}) {
      if (!path.empty() && fs::is_regular_file(path / name, reported_below))
        return find_model(path / name, weights);
    }
  }
  const std::optional<FileKind> kind = detect_kind(path);
  // A graph may have any name, and a symbol that is damaged is still best left to its own reader.
  const bool is_graph = kind == FileKind::onnx || kind == FileKind::mxnet_symbol ||
                        (kind != FileKind::folder && !array_format_of(path).has_value() &&
                         (starts_like_onnx(path) || detail::mxnet::looks_like_symbol(path)));
  if (is_graph) return {.graph = path, .weights = weights};
  if (!kind.has_value()) detail::throw_file_error(path, "it is not a model file of ONNX or MXNet");
  if (kind != FileKind::arrays) detail::throw_file_error(path, "it is " + to_string(*kind) + ", not a model");
  if (!weights.empty())
    detail::throw_file_error(path, "it has weights itself, so it cannot take those of " + weights.string());
  return {.graph = graph_beside(path), .weights = path};
}

Model load_model(const fs::path& path, const fs::path& weights, const std::vector<std::string>& outputs) {
  const ModelFiles files = find_model(path, weights);
  if (files.graph.empty()) {
    static_cast<void>(describe_arrays(files.weights));  // throws if the file is not what its name says
    detail::throw_file_error(files.weights,
                             "it has weights, but no graph; load them into a module with load_weights, or "
                             "name an ONNX file or an MXNet symbol for them");
  }
  if (detail::mxnet::looks_like_symbol(files.graph) ||
      file_kind_of_name(files.graph) == FileKind::mxnet_symbol)
    return load_mxnet(files.graph, files.weights, {.outputs = outputs});
  Model model = load_onnx(files.graph);
  if (!files.weights.empty()) load_weights(model, files.weights);
  return outputs.empty() ? std::move(model) : model.up_to(outputs);
}

}  // namespace sluice::io
