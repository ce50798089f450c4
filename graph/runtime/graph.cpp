#include <fmt/format.h>
#include <sluice/graph.h>

#include "graph/ir/trace.h"
#include "graph/plan/plan.h"
#include "graph/runtime/executable.h"
#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice {

CompiledGraph::CompiledGraph(std::shared_ptr<detail::Executable> executable)
    : executable_(std::move(executable)) {}

std::vector<Array> CompiledGraph::operator()(const std::vector<Array>& inputs, Where where) const {
  return executable_->run(inputs, where);
}

MemoryPlan CompiledGraph::memory_plan() const { return executable_->plan().memory; }
std::string CompiledGraph::dump(DumpFormat format) const { return detail::dump(executable_->plan(), format); }

Graph::Graph() : trace_(std::make_shared<detail::Trace>(detail::TraceOptions{.reports_nans = true})) {}

Array Graph::input(const std::string& name, const Shape& shape, const ArrayOptions& options, Where where) {
  return detail::checked_call("input", where, [&] {
    detail::check_shape(shape);
    if (options.device.is_gpu()) detail::gpu_backend(options.device);
    return trace_->add_argument({.shape = shape, .dtype = options.dtype, .device = options.device},
                                fmt::format("the input {:?}", name));
  });
}

Array Graph::capture(const Array& array, Where where) {
  return detail::checked_call("capture", where, [&] {
    detail::require(array.defined(), "the Array is undefined");
    const detail::RecordingScope scope(trace_);
    detail::recorder_for({&array, 1});  // a symbolic array must belong to this graph
    return array.is_symbolic() ? array : detail::as_recorded(array);
  });
}

CompiledGraph Graph::compile(const std::vector<Array>& outputs, const CompileOptions& options,
                             Where where) const {
  return detail::checked_call("compile", where, [&] {
    detail::Plan plan = detail::make_plan(trace_->finish(outputs), {.compile = options});
    return CompiledGraph(std::make_shared<detail::Executable>(std::move(plan),
                                                              std::make_shared<detail::SharedArenas>(),
                                                              detail::ResultEdges(*trace_, outputs, where)));
  });
}

}  // namespace sluice
