// A predictor offers these services to the imported models that its function calls.
//
// One trace cannot hold a model whose shapes depend on values. A predictor then calls its function eagerly,
// and the model runs as stages between the layers that read values. Each stage has plans of its own.
#pragma once

#include <sluice/predictor.h>

#include <memory>
#include <string>
#include <unordered_set>

namespace sluice::detail {

struct Storage;

class PredictorHooks {
 public:
  virtual ~PredictorHooks() = default;

  /// Returns null unless this thread is in a predictor's function.
  static PredictorHooks* active() { return current; }

  /// Returns whether the model was moved into the predictor, which is tracing it for the first time.
  [[nodiscard]] virtual bool wants_weights_of(const nn::Module& model) const = 0;
  /// Takes over weights that only that model has handles to.
  virtual void take_weights(std::unordered_set<const Storage*> weights) = 0;

  /// A model calls this before each run in stages, and when a layer that reads values has failed in a trace.
  /// It throws if the same `graph` has been seen with another `state` of its weights.
  virtual void admit(const nn::Module& model, std::shared_ptr<const void> graph, std::string state,
                     Where where) = 0;

  /// Runs `stage` through a plan. The key and the inputs' types must decide all that a trace of it holds.
  virtual std::vector<Array> run_stage(std::string key, const Predictor::Function& stage,
                                       const std::vector<Array>& inputs, Where where) = 0;

 protected:
  class Scope {
   public:
    explicit Scope(PredictorHooks* hooks) : before_(std::exchange(current, hooks)) {}
    ~Scope() { current = before_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    PredictorHooks* before_;
  };

 private:
  static inline thread_local constinit PredictorHooks* current = nullptr;
};

}  // namespace sluice::detail
