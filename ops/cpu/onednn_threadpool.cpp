// This file serves oneDNN's threadpool build, which runs on whatever threads it is given.
#include <sluice/engine.h>

#include <oneapi/dnnl/dnnl_threadpool.hpp>

#include "engine/scheduler/parallel.h"
#include "ops/cpu/onednn.h"

namespace sluice::detail {
namespace {

struct EngineThreads final : dnnl::threadpool_interop::threadpool_iface {
  [[nodiscard]] int get_num_threads() const override { return default_engine().threads(); }
  [[nodiscard]] bool get_in_parallel() const override { return thread_role().in_shared_loop; }
  [[nodiscard]] std::uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)>& body) override {
    detail::parallel_for(count, 1, [&](std::int64_t begin, std::int64_t end) {
      const ScopedRole role({.in_node = true, .in_shared_loop = true});
      for (std::int64_t part = begin; part < end; ++part) body(static_cast<int>(part), count);
    });
  }
};

EngineThreads* engine_threads() {
  static auto* const threads = new EngineThreads;  // never freed, like the engine
  return threads;
}

}  // namespace

dnnl::stream onednn_stream(const dnnl::engine& engine) {
  return dnnl::threadpool_interop::make_stream(engine, engine_threads());
}

void set_onednn_threads(int threads) { dnnl_threadpool_interop_set_max_concurrency(threads); }

}  // namespace sluice::detail
