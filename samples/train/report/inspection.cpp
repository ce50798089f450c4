#include "train/report/inspection.h"

#include <fmt/format.h>
#include <fmt/ostream.h>

#include <algorithm>
#include <filesystem>

namespace sluice::training {
namespace {

constexpr std::int64_t kWarmUpSteps = 2;

std::string trace_path(const std::string& given, const parallel::Communicator& world) {
  if (given.empty() || world.rank() % (world.size() / world.processes()) != 0) return "";
  if (world.process() == 0) return given;
  std::filesystem::path path = given;
  return path.replace_extension(std::to_string(world.process()) + path.extension().string());
}

}  // namespace

Inspection::Inspection(const Options& options, const parallel::Communicator& world)
    : trace_("profile", trace_path(options.profile, world)),
      graph_("graph-dot", world.rank() == 0 ? options.graph_dot : ""),
      memory_("memory-svg", world.rank() == 0 ? options.memory_svg : ""),
      profile_steps_(options.profile_steps) {}

void Inspection::start(std::int64_t first_step, std::int64_t last_step) {
  if (first_step <= last_step) {
    for (const OutputFile* file : {&trace_, &graph_, &memory_}) file->clear();
  }
  first_step_ = first_step;
  first_profiled_ = std::min(first_step + kWarmUpSteps, last_step);
  last_profiled_ = std::min(first_profiled_ + profile_steps_ - 1, last_step);
}

void Inspection::before_step(std::int64_t step) {
  if (step != first_profiled_ || !trace_.wanted()) return;
  wait_all();
  profiler_.emplace();
}

void Inspection::after_step(std::int64_t step, const Trainer& trainer, const Console& console) {
  if (step == first_step_) {
    graph_.write([&](std::ostream& out) { out << trainer.dump(DumpFormat::dot); });
    memory_.write([&](std::ostream& out) { out << trainer.dump(DumpFormat::memory_svg); });
  }
  if (step != last_profiled_ || !profiler_.has_value()) return;
  const Profile profile = profiler_->stop();
  trace_.write([&](std::ostream& out) { profile.write_trace(out); });
  console.log(
      fmt::format("Profile of steps {} to {}, in {}:", first_profiled_, last_profiled_, trace_.path()));
  console.log_lines(fmt::to_string(fmt::streamed(profile.summary())));
}

}  // namespace sluice::training
