// Gives internal access to a module's submodules, parameters and buffers, and to their dotted names.
#pragma once

#include <sluice/nn/module.h>

#include <string>
#include <string_view>
#include <vector>

namespace sluice::detail {

struct NamedModule {
  std::string name;
  nn::Module* module;
};

struct ModuleAccess {
  /// Returns all the descendants of `root`, each before its own children.
  static std::vector<NamedModule> descendants(const nn::Module& root);
  /// The pointer follows the module when it is moved, and expires if it is destroyed or assigned to.
  static std::weak_ptr<const nn::Module*> address(const nn::Module& module);

  /// Registers the given array itself, not a copy. It serves modules whose names come from a file and may
  /// hold dots. The caller must keep the names distinct.
  static void share(nn::Module& owner, nn::Parameter parameter);
  static void share(nn::Module& owner, nn::Buffer buffer);
  /// Adds a child whose name does not prefix the names of its parameters and buffers.
  static nn::Module& add_flat(nn::Module& parent, std::string name, std::unique_ptr<nn::Module> child);
  /// Makes `module` run on the device of `other`, if `other` was constructed under an `OnDevice`.
  static void place_like(nn::Module& module, const nn::Module& other);
};

/// Throws an error that no `kind` is called `name`, and suggests the closest names in `known`.
[[noreturn]] void throw_unknown_name(std::string_view kind, std::string_view name,
                                     std::vector<std::string> known);

/// While an observer exists, it sees the output of every module call on its thread, like a forward hook.
class ModuleObserver {
 public:
  ModuleObserver();
  virtual ~ModuleObserver();
  ModuleObserver(const ModuleObserver&) = delete;
  ModuleObserver& operator=(const ModuleObserver&) = delete;

  static void tell(const nn::Module& module, const Array& output, Where where);

 private:
  virtual void see(const nn::Module& module, const Array& output, Where where) = 0;

  ModuleObserver* older_;
};

/// While this guard exists, every module is in evaluation mode on this thread. Other threads are unaffected.
class Evaluating {
 public:
  Evaluating();
  ~Evaluating();
  Evaluating(const Evaluating&) = delete;
  Evaluating& operator=(const Evaluating&) = delete;

 private:
  bool before_;
};

}  // namespace sluice::detail
