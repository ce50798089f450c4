// Renders a plan as text, as a Graphviz graph or as an SVG memory map.
#include <fmt/format.h>

#include <algorithm>

#include "graph/plan/plan.h"
#include "memory/pool.h"

namespace sluice::detail {
namespace {

std::string to_dot(const Program& program) {
  const Dataflow flow(program);
  const auto source = [&](ValueId value) {
    return flow.producer[value] == kNoStep ? fmt::format("value{}", value)
                                           : fmt::format("step{}", flow.producer[value]);
  };
  std::string text =
      "digraph plan {\n  node [shape=box, fontname=Helvetica];\n  edge [fontname=Helvetica, fontsize=10];\n";
  const auto edge = [&](const ValueRef& ref, const std::string& to, const char* style) {
    text += fmt::format("  {} -> {} [label={:?}{}];\n", source(ref.value), to,
                        to_string(program.type_of(ref)), style);
  };
  for (const External& external : program.externals) {
    const char* kind = external.kind == External::Kind::captured ? "captured" : "random key";
    const std::string label =
        external.name.empty() ? fmt::format("{} %{}", kind, external.value) : external.name;
    text += fmt::format("  value{} [shape=ellipse, label={:?}];\n", external.value, label);
    if (external.written.has_value())
      edge(*external.written, source(external.value), ", style=dashed, constraint=false");
  }
  for (std::size_t index = 0; index < program.steps.size(); ++index) {
    const Step& step = program.steps[index];
    text += fmt::format("  step{} [label={:?}, tooltip={:?}{}];\n", index, step.op->name(),
                        to_string(*step.op), step.background ? ", style=filled" : "");
    for (const ValueRef& input : step.inputs) edge(input, fmt::format("step{}", index), "");
  }
  for (std::size_t index = 0; index < program.results.size(); ++index) {
    text += fmt::format("  result{0} [shape=ellipse, label=\"result {1}\"];\n", index, index + 1);
    edge(program.results[index], fmt::format("result{}", index), "");
  }
  return text + "}\n";
}

/// Draws the arenas stacked vertically. All of the text is Sluice's own, and needs no escaping.
class MemoryPicture {
 public:
  explicit MemoryPicture(const Plan& plan) : plan_(plan), steps_(plan.program.steps) {
    for (const BlockSize& arena : plan.arenas) starts_.push_back(starts_.back() + arena.bytes);
  }

  std::string draw() {
    std::size_t side_bytes = 0;
    for (const BlockSize& buffer : plan_.side_buffers) side_bytes += buffer.bytes;
    for (const Step& step : steps_) {
      if (std::ranges::find(names_, step.op->name()) == names_.end()) names_.push_back(step.op->name());
    }
    text_ = fmt::format(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {0} {1}\" font-family=\"sans-serif\" "
        "font-size=\"13\">\n"
        "<rect width=\"{0}\" height=\"{1}\" fill=\"white\"/>\n",
        kLeft + kWidth + 260, kTop + std::max(kHeight + 50, key_line(names_.size() + 1)));
    label(
        kLeft, 22, "start",
        fmt::format(
            "Arena {}; at most {} is live. Not drawn: {} of buffers for other streams. Each box is a value.",
            format_bytes(plan_.memory.arena), format_bytes(plan_.memory.peak_live),
            format_bytes(side_bytes)));
    draw_buffers();
    draw_key();
    constexpr std::size_t kTicks = 4;
    for (std::size_t tick = 0; tick <= kTicks; ++tick) {
      label(kLeft - 8, y(starts_.back() * tick / kTicks) + 4, "end",
            format_bytes(starts_.back() * tick / kTicks));
      label(x(steps_.size() * tick / kTicks), kTop + kHeight + 18, "middle",
            fmt::to_string(steps_.size() * tick / kTicks));
    }
    label(kLeft + (kWidth / 2), kTop + kHeight + 40, "middle", "Steps of the schedule");
    return text_ + fmt::format("<path d=\"M{} {}v{}h{}\" fill=\"none\" stroke=\"black\"/>\n</svg>\n", kLeft,
                               kTop, kHeight, kWidth);
  }

 private:
  static constexpr double kLeft = 90;
  static constexpr double kTop = 40;
  static constexpr double kWidth = 1000;
  static constexpr double kHeight = 560;

  static double share(std::size_t part, std::size_t whole) {
    return static_cast<double>(part) / static_cast<double>(std::max<std::size_t>(whole, 1));
  }
  [[nodiscard]] double x(std::size_t step) const { return kLeft + (kWidth * share(step, steps_.size())); }
  [[nodiscard]] double y(std::size_t offset) const {
    return kTop + (kHeight * (1 - share(offset, starts_.back())));
  }

  void label(double at_x, double at_y, const char* anchor, const std::string& words) {
    text_ += fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", at_x, at_y, anchor,
                         words);
  }

  static double key_line(std::size_t line) { return 18.0 * static_cast<double>(line); }

  [[nodiscard]] std::string colour_of(std::string_view name) const {
    return fmt::format("hsl({},60%,60%)",
                       (210 + ((std::ranges::find(names_, name) - names_.begin()) * 137)) % 360);
  }

  void draw_key() {
    for (std::size_t line = 0; line <= names_.size(); ++line) {
      const bool is_operator = line < names_.size();
      text_ += fmt::format("<circle cx=\"{}\" cy=\"{}\" r=\"6\" fill=\"{}\"/>\n", kLeft + kWidth + 30,
                           kTop + key_line(line) + 6, is_operator ? colour_of(names_[line]) : "grey");
      label(kLeft + kWidth + 42, kTop + key_line(line) + 10, "start",
            is_operator ? std::string(names_[line]) : "a workspace");
    }
  }

  void draw_buffers() {
    const Dataflow flow(plan_.program);
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      const Step& step = steps_[index];
      const std::string colour = colour_of(step.op->name());
      for (const ValueId value : step.outputs) {
        const TensorType& type = plan_.program.values[value];
        box(plan_.values[value], type.bytes(), index,
            flow.readers[value].empty() ? index : flow.readers[value].back(), colour,
            fmt::format("%{}: {} from {}", value, to_string(type), step.op->name()));
      }
      if (step.kernel == nullptr) continue;
      box(plan_.workspaces[index], step.kernel->needs().workspace, index, index, "grey",
          fmt::format("workspace of {}", step.op->name()));
    }
  }

  void box(const Address& address, std::size_t bytes, std::size_t first, std::size_t last,
           const std::string& colour, const std::string& what) {
    if (address.base == Address::kUnplaced || address.base < plan_.first_arena()) return;
    const std::size_t offset = starts_[address.base - plan_.first_arena()] + address.offset;
    text_ += fmt::format(
        "<rect x=\"{:.2f}\" y=\"{:.2f}\" width=\"{:.2f}\" height=\"{:.2f}\" fill=\"{}\" stroke=\"white\" "
        "stroke-width=\"0.2\">"
        "<title>{}, {}</title></rect>\n",
        x(first), y(offset + bytes), x(last + 1) - x(first), y(offset) - y(offset + bytes), colour, what,
        format_bytes(bytes));
  }

  const Plan& plan_;
  const std::vector<Step>& steps_;
  /// Holds the start offset of each arena, and then the end of the last arena.
  std::vector<std::size_t> starts_{0};
  /// Holds the operators' names, in order of first appearance.
  std::vector<std::string_view> names_;
  std::string text_;
};

}  // namespace

std::string dump(const Plan& plan, DumpFormat format) {
  if (format == DumpFormat::dot) return to_dot(plan.program);
  return format == DumpFormat::memory_svg ? MemoryPicture(plan).draw() : to_string(plan.program);
}

}  // namespace sluice::detail
