#pragma once

#include <sluice/array.h>

#include <concepts>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace sluice::nn {

struct ParameterOptions {
  /// Whether weight decay applies to it.
  bool decay = true;
  /// Whether optimisers change it.
  bool trainable = true;
};

struct Parameter {
  /// The path from the module that was asked, such as "stage1.conv.weight".
  std::string name;
  Array value;
  ParameterOptions options{};
};

/// State that is not learned, such as batch norm's running statistics.
struct Buffer {
  std::string name;
  Array value;
};

/// A function of one array, with named parameters and child modules. It serves eager and compiled
/// code alike.
///
///     struct Residual : nn::Module {
///       nn::Linear& inner = add("inner", nn::Linear(64, 64));
///       Array forward(const Array& x) override { return x + relu(inner(x)); }
///     };
class Module {
 public:
  Module();
  Module(Module&& other) noexcept;
  Module& operator=(Module&& other) noexcept;
  virtual ~Module();

  Array operator()(const Array& x, Where where = Where::current());

  /// Its own, then its children's, in the order in which they were added.
  [[nodiscard]] std::vector<Parameter> parameters() const;
  [[nodiscard]] std::vector<Buffer> buffers() const;

  /// Sets the mode of this module and all below it. A module starts in training mode.
  void train(bool on = true);
  void eval() { train(false); }
  [[nodiscard]] bool training() const;

 protected:
  virtual Array forward(const Array& x) = 0;

  /// These take names that are new in this module, not empty, and without a dot.
  Array add_parameter(const std::string& name, const Array& initial, const ParameterOptions& options = {},
                      Where where = Where::current());
  Array add_buffer(const std::string& name, const Array& value, Where where = Where::current());
  /// Takes over a child. The reference lasts as long as this module, even if that is moved.
  template <std::derived_from<Module> Child>
  Child& add(const std::string& name, Child child, Where where = Where::current()) {
    return static_cast<Child&>(add(name, std::make_unique<Child>(std::move(child)), where));
  }
  Module& add(const std::string& name, std::unique_ptr<Module> child, Where where = Where::current());

  /// In `forward`, the line that called this module. Passing it on makes errors name that line.
  static Where caller();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Applies modules one after the other. Those without a name are called "0", "1" and so on.
class Sequential : public Module {
 public:
  Sequential() = default;
  template <std::derived_from<Module>... Layers>
    requires(sizeof...(Layers) > 0)
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  template <std::derived_from<Module> Layer>
  Layer& append(Layer layer, Where where = Where::current()) {
    return append(std::to_string(layers_.size()), std::move(layer), where);
  }
  template <std::derived_from<Module> Layer>
  Layer& append(const std::string& name, Layer layer, Where where = Where::current()) {
    Layer& added = add(name, std::move(layer), where);
    layers_.push_back(&added);
    return added;
  }

 protected:
  Array forward(const Array& x) override;

 private:
  std::vector<Module*> layers_;
};

}  // namespace sluice::nn
