// One trace cannot hold a model whose shapes depend on values. A predictor then calls its function eagerly,
// and the model runs as stages between the layers that read values. Each stage has plans of its own.
#pragma once

#include <sluice/predictor.h>

#include <memory>
#include <string>

namespace sluice::detail {

/// This is the predictor, as the models that its function calls see it.
class Stages {
 public:
  /// Returns null unless this thread is in a predictor's function.
  static Stages* active() { return current; }

  /// A model calls this before each run in stages, and when a layer that reads values has failed in a trace.
  /// It throws if the same `graph` has been seen with another `state` of its weights.
  virtual void admit(const nn::Module& model, std::shared_ptr<const void> graph, std::string state,
                     Where where) = 0;

  /// Runs `stage` through a plan. The key and the inputs' types must decide all that a trace of it holds.
  virtual std::vector<Array> run_stage(std::string key, const Predictor::Function& stage,
                                       const std::vector<Array>& inputs, Where where) = 0;

 protected:
  ~Stages() = default;

  class Scope {
   public:
    explicit Scope(Stages* stages) : before_(std::exchange(current, stages)) {}
    ~Scope() { current = before_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Stages* before_;
  };

 private:
  static inline thread_local constinit Stages* current = nullptr;
};

}  // namespace sluice::detail
