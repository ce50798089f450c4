// Declares tools that inspect a module's activations and structure.
#pragma once

#include <sluice/nn/module.h>
#include <sluice/ops/creation.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace sluice::nn {

/// While it exists, keeps what the modules below `root` return on this thread, which must also destroy it.
/// For compiled code, make it inside the function and return the values. To name any other value, pass it
/// through a child that is an empty `Sequential`.
///
///     nn::Probe probe(net, {"stage1.conv"});
///     net(images);
///     Array features = probe.at("stage1.conv");
class Probe {
 public:
  /// Keeps every module's output if `names` is empty. Throws for an unknown name.
  explicit Probe(const Module& root, const std::vector<std::string>& names = {},
                 Where where = Where::current());
  ~Probe();
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  /// Returns the named module's latest output, through which a gradient can flow. Throws if there is none.
  [[nodiscard]] Array at(const std::string& name, Where where = Where::current()) const;
  /// Returns the names of the modules that have an output, in the order in which they first returned.
  [[nodiscard]] std::vector<std::string> names() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Returns a table of each layer's class, output shape and number of parameters, for an input of this shape.
/// The module runs on symbolic arrays, so nothing is computed, allocated or changed.
std::string summary(Module& module, const Shape& input, const ArrayOptions& options = {},
                    Where where = Where::current());
/// Returns that table for any call of `module` that `call` makes. Arrays created inside `call` are symbolic.
std::string summary(const Module& module, const std::function<void()>& call);

}  // namespace sluice::nn
