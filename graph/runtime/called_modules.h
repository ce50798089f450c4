#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>

#include "graph/nn/module.h"

namespace sluice::detail {

/// Tracks the modules that a function calls. It can be called again only while they keep their addresses.
class CalledModules {
 public:
  /// Runs `function` and records the modules that it calls, except those that it creates and destroys.
  void watch(const std::function<void()>& function) {
    Addresses called;
    const Watcher watcher(called);
    function();
    std::erase_if(called, has_left);
    modules_.merge(called);
  }

  void add(const nn::Module& module) { modules_[&module] = ModuleAccess::address(module); }

  [[nodiscard]] bool are_in_place() const { return std::ranges::none_of(modules_, has_left); }

 private:
  using Addresses = std::map<const nn::Module*, std::weak_ptr<const nn::Module*>>;

  class Watcher final : public ModuleObserver {
   public:
    explicit Watcher(Addresses& modules) : modules_(modules) {}

   private:
    void see(const nn::Module& module, const Array& /*output*/, Where /*where*/) override {
      modules_[&module] = ModuleAccess::address(module);
    }

    Addresses& modules_;
  };

  static bool has_left(const Addresses::value_type& module) {
    const std::shared_ptr<const nn::Module*> now = module.second.lock();
    return now == nullptr || *now != module.first;
  }

  Addresses modules_;
};

}  // namespace sluice::detail
