#include "ops/custom/guarded.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include "engine/scheduler/checking.h"
#include "memory/pool.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

std::size_t bytes_of(const custom::ArrayType& type) {
  return static_cast<std::size_t>(type.shape.size()) * size_of(type.dtype);
}

/// Runs the kernel once, with all memory other than its inputs set to `filler`.
class Trial {
 public:
  Trial(const custom::Definition& definition, const custom::KernelCall& call, std::size_t workspace,
        unsigned char filler, bool in_place) {
    std::vector<const void*> inputs;
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      const auto copy = add(fmt::format("input {}", i), bytes_of(call.input_types[i]), filler);
      std::copy_n(static_cast<const unsigned char*>(call.inputs[i]), copy.size(), copy.data());
      inputs.push_back(copy.data());
    }
    std::vector<void*> outputs;
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      results_.push_back(in_place && i == 0
                             ? buffers_[0].contents()
                             : add(fmt::format("output {}", i), bytes_of(call.output_types[i]), filler));
      outputs.push_back(results_.back().data());
    }
    custom::KernelCall guarded = call;
    guarded.inputs = inputs;
    guarded.outputs = outputs;
    guarded.workspace = workspace > 0 ? add("its workspace", workspace, filler).data() : nullptr;
    const Declared nothing({});
    definition.cpu(guarded);
    for (Guarded& buffer : buffers_) buffer.check_bands();
    for (std::size_t i = in_place ? 1 : 0; i < inputs.size(); ++i)
      buffers_[i].check_unchanged(call.inputs[i]);
  }

  [[nodiscard]] std::span<const unsigned char> result(std::size_t index) const { return results_[index]; }

 private:
  std::span<unsigned char> add(std::string name, std::size_t bytes, unsigned char filler) {
    return buffers_.emplace_back(std::move(name), bytes, filler).contents();
  }

  std::deque<Guarded> buffers_;
  std::vector<std::span<unsigned char>> results_;
};

}  // namespace

Guarded::Guarded(std::string name, std::size_t bytes, unsigned char filler)
    : name_(std::move(name)),
      bytes_(bytes),
      filler_(filler),
      lines_(((bytes + (2 * kBand)) / sizeof(Line)) + 1) {
  std::memset(lines_.data(), filler, lines_.size() * sizeof(Line));
}

void Guarded::check_bands() {
  const auto is_whole = [&](const unsigned char* band) {
    return std::all_of(band, band + kBand, [&](unsigned char byte) { return byte == filler_; });
  };
  require(is_whole(start() - kBand), "it writes before the start of {}", name_);
  require(is_whole(start() + bytes_), "it writes past the end of {}", name_);
}

void Guarded::check_unchanged(const void* original) {
  require(std::equal(start(), start() + bytes_, static_cast<const unsigned char*>(original)),
          "it writes to {}, which it may only read", name_);
}

void run_checked(const custom::Definition& definition, const custom::KernelCall& call,
                 std::size_t workspace) {
  constexpr unsigned char kOtherFiller = 0x5a;  // large and finite
  const Trial first(definition, call, workspace, kPoison, false);
  const auto compare = [&](const Trial& other, const char* cause) {
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      const auto ours = first.result(i);
      const auto place =
          static_cast<std::size_t>(std::ranges::mismatch(ours, other.result(i)).in1 - ours.begin());
      require(place == ours.size(), "element {} of output {} {}", place / size_of(call.output_types[i].dtype),
              i, cause);
    }
  };
  compare(Trial(definition, call, workspace, kOtherFiller, false),
          "is left unwritten, or depends on something other than the inputs");
  if (definition.in_place && bytes_of(call.input_types[0]) == bytes_of(call.output_types[0]))
    compare(Trial(definition, call, workspace, kPoison, true), "changes when it is computed in_place");
  for (std::size_t i = 0; i < call.outputs.size(); ++i)
    std::ranges::copy(first.result(i), static_cast<unsigned char*>(call.outputs[i]));
}

}  // namespace sluice::detail
