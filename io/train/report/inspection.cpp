#include "io/train/report/inspection.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

namespace sluice::training::detail {
namespace {

constexpr std::int64_t kWarmUpSteps = 2;

std::string trace_path(const std::string& given, const parallel::Communicator& world) {
  if (given.empty() || world.rank() % (world.size() / world.processes()) != 0) return "";
  if (world.process() == 0) return given;
  std::filesystem::path path = given;
  return path.replace_extension(std::to_string(world.process()) + path.extension().string());
}

}  // namespace

Inspection::Inspection(const Run& run)
    : run_(run),
      trace_(run.spell("inspect.profile"), trace_path(run.options.inspect.profile, run.world)),
      graph_(run.spell("inspect.graph_dot"), run.on_first_rank(run.options.inspect.graph_dot)),
      memory_(run.spell("inspect.memory_svg"), run.on_first_rank(run.options.inspect.memory_svg)) {}

void Inspection::start(std::int64_t first_step, std::int64_t last_step) {
  if (first_step <= last_step) {
    for (const OutputFile* file : {&trace_, &graph_, &memory_}) file->clear();
  }
  first_step_ = first_step;
  first_profiled_ = std::min(first_step + kWarmUpSteps, last_step);
  last_profiled_ = std::min(first_profiled_ + run_.options.inspect.profile_steps - 1, last_step);
}

void Inspection::before_step(std::int64_t step) {
  if (step != first_profiled_ || !trace_.wanted()) return;
  wait_all();
  profiler_.emplace();
}

void Inspection::after_step(std::int64_t step, const Trainer& trainer) {
  if (step == first_step_ && graph_.wanted()) graph_.replace(trainer.dump(DumpFormat::dot));
  if (step == first_step_ && memory_.wanted()) memory_.replace(trainer.dump(DumpFormat::memory_svg));
  if (step == last_profiled_) finish(step);
}

void Inspection::finish(std::int64_t step) {
  if (!profiler_.has_value()) return;
  const Profile profile = profiler_->stop();
  profiler_.reset();
  std::ostringstream trace;
  profile.write_trace(trace);
  trace_.replace(trace.view());
  std::ostringstream summary;
  summary << profile.summary();
  run_.console.log(fmt::format("Profile of steps {} to {}, in {}:", first_profiled_, step, trace_.path()));
  run_.console.log_lines(summary.str());
}

}  // namespace sluice::training::detail
