#include <sluice/autograd.h>
#include <sluice/io/onnx.h>

#include <algorithm>
#include <fstream>
#include <unordered_map>

#include "io/file.h"
#include "io/model/builder.h"
#include "io/model/formats.h"
#include "io/onnx/conventions.h"
#include "io/onnx/read/layer.h"
#include "io/onnx/read/stages.h"

namespace sluice::detail::onnx {
namespace {

namespace fs = std::filesystem;

io::ModelInput input_of(const ValueInfo& info) {
  try {
    require(info.type != 0, "it is not a tensor");
    io::ModelInput input{.name = info.name, .dtype = loaded_type_of(stored_type_for(info.type))};
    if (!info.shape.has_value()) return input;
    input.shape.emplace();
    for (const Dimension& size : *info.shape) {
      const auto* fixed = std::get_if<std::int64_t>(&size);
      input.shape->push_back(fixed != nullptr && *fixed >= 0 ? *fixed : -1);
    }
    return input;
  } catch (const Error& error) {
    throw Error(fmt::format("input {:?}: {}", info.name, error.what()));
  }
}

class Importer {
 public:
  Importer(Document& document, const Conventions& conventions, const fs::path& path)
      : document_(document), conventions_(conventions), path_(path) {
    for (Tensor& tensor : document.initializers) tensors_.emplace(tensor.name, &tensor);
    for (const auto& [alias, value] : conventions.aliases) aliases_.emplace(value, alias);
  }

  io::Model run() && {
    for (const ValueInfo& input : document_.inputs) {
      if (!tensors_.contains(input.name)) values_[input.name] = builder_.add_input(input_of(input));
    }
    std::set<std::string> weights;
    for (const auto& [name, options] : conventions_.weights) weights.insert(name);
    const std::vector<bool> on_host = find_host_nodes(document_, weights);
    for (std::size_t i = 0; i < on_host.size(); ++i) add_node(std::move(document_.nodes[i]), on_host[i]);
    std::vector<ValueIndex> outputs;
    for (const ValueInfo& output : document_.outputs) {
      if (host_values_.contains(output.name) && !values_.contains(output.name))
        add_node({.op = "Identity", .inputs = {output.name}, .outputs = {output.name}}, false);
      outputs.push_back(on_device(output.name));
    }
    return builder_.finish(outputs, std::move(document_.metadata));
  }

 private:
  [[nodiscard]] bool is_constant(const std::string& name) const {
    return tensors_.contains(name) && !conventions_.weights.contains(name);
  }

  ValueIndex on_device(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const Array values = load_tensor(*tensors_.at(name), path_, default_device());
    const auto weight = conventions_.weights.find(name);
    if (weight == conventions_.weights.end()) return values_[name] = builder_.add_constant(name, values);
    std::string().swap(tensors_.at(name)->bytes);
    return values_[name] = weight->second.has_value() ? builder_.add_parameter(name, values, *weight->second)
                                                      : builder_.add_buffer(name, values);
  }

  /// Returns the value on the host, or on the device if it is neither a constant nor computed on the host.
  ValueIndex on_host(const std::string& name) {
    if (const auto found = host_values_.find(name); found != host_values_.end()) return found->second;
    if (!is_constant(name)) return on_device(name);
    return host_values_[name] = builder_.add_constant(name, load_tensor(*tensors_.at(name), path_, cpu()));
  }

  /// Returns a constant float scalar as a number, which fuses with nearby operators where an array would not.
  std::optional<double> number_called(const std::string& name) {
    if (!is_constant(name) || !tensors_.at(name)->sizes.empty()) return std::nullopt;
    const Array value = builder_.array_of(on_host(name));
    return is_floating(value.dtype()) ? std::optional(value.item<double>()) : std::nullopt;
  }

  void add_node(Node node, bool runs_on_host) {
    Layer layer{.node = {}, .opset = document_.opset, .op = find_operator(node.op), .on_host = runs_on_host};
    std::vector<ValueIndex> inputs;
    bool reads_values = has_subgraph(node);
    for (const std::string& name : node.inputs) {
      const std::size_t index = inputs.size();
      const bool may_be_number =
          layer.op->takes_numbers && !is_constant(node.inputs[index == 0 ? node.inputs.size() - 1 : 0]);
      layer.numbers.push_back(may_be_number ? number_called(name) : std::nullopt);
      const bool is_read = runs_on_host || contains(layer.op->reads, index);
      const bool uploads = !is_read && host_values_.contains(name) && !tensors_.contains(name);
      reads_values =
          reads_values || (is_read && !name.empty() && !is_constant(name) && !host_values_.contains(name));
      if (uploads) layer.uploads.push_back(index);
      inputs.push_back(name.empty() ? kNoValue : is_read || uploads ? on_host(name) : on_device(name));
    }
    const io::ModelLayer about{name_of(node), node.op};
    const std::vector<std::string> names = node.outputs;
    layer.node = std::move(node);
    const std::vector<ValueIndex> outputs = builder_.add_layer(about, inputs, names, std::move(layer));
    if (runs_on_host) builder_.mark_static();
    if (reads_values && !runs_on_host) builder_.mark_reads_values();
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (!names[i].empty()) (runs_on_host ? host_values_ : values_)[names[i]] = outputs[i];
      if (!runs_on_host) add_aliases(names[i]);
    }
  }

  /// Adds each alias as an Identity layer ahead of the value's consumers, so that the model keeps it.
  void add_aliases(const std::string& name) {
    for (auto [alias, end] = aliases_.equal_range(name); alias != end && !name.empty(); ++alias) {
      values_[name] = builder_.add_layer({alias->second, "Identity"}, {values_[name]}, {name},
                                         [](const LayerCall& call) { return call.inputs; })[0];
    }
  }

  Document& document_;
  const Conventions& conventions_;
  const fs::path& path_;
  ModelBuilder builder_;
  std::unordered_map<std::string, Tensor*> tensors_;
  std::multimap<std::string, std::string> aliases_;
  std::unordered_map<std::string, ValueIndex> values_;
  std::unordered_map<std::string, ValueIndex> host_values_;
};

io::Model load(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  Document document = decode(file, [](std::string_view op) { return find_operator(op) == nullptr; });
  std::optional<Conventions> conventions = take_conventions(document.metadata);
  std::set<std::string> constants = expand_contrib_operators(document);
  constants.merge(lift_constants(document));
  close_subgraphs(document, constants);
  validate(document);
  follow_narrow_types(document);
  store_int8_as_bytes(document);
  if (!conventions.has_value()) separate_weights(document, constants);
  check_external_totals(document, path);
  if (!conventions.has_value()) conventions = guess_conventions(document, constants, path);
  fuse_patterns(document, *conventions);
  return Importer(document, *conventions, path).run();
}

}  // namespace

io::Model load_file(const std::filesystem::path& path) {
  const InputFile file(path);
  if (file.size() > kLargestFile) throw_file_error(path, "it is over ONNX's limit of 2 GB for a file");
  try {
    return load(path);
  } catch (const Error& error) {
    throw_file_error(path, error.what());
  }
}

extern "C" const Exports* sluice_onnx() {
  static constexpr Exports kExports{load_file, save_file};
  return &kExports;
}

}  // namespace sluice::detail::onnx
