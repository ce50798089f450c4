#include "train/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "train/report/chart.h"
#include "train/report/json.h"

namespace sluice::training {
namespace {

using Kind = Record::Kind;

constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2129; --soft: #5a6472; --rule: #dfe3e9;
  --batch: #9dbfe8; --train: #1c5fb8; --validation: #d4590b; --fault: #b3261e; }
@media (prefers-color-scheme: dark) {
  :root { --page: #14171c; --card: #1e232b; --ink: #e6e9ee; --soft: #9ba5b4; --rule: #343c48;
    --batch: #527bb0; --train: #7cb3ff; --validation: #ffa15c; --fault: #ff8a80; } }
* { box-sizing: border-box; }
body { max-width: 1120px; margin: 0 auto; padding: 28px 16px 48px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; }
h1 { margin: 0; font-size: 26px; overflow-wrap: anywhere; }
h2 { margin: 32px 0 10px; font-size: 19px; }
p { margin: 4px 0 12px; color: var(--soft); overflow-wrap: anywhere; }
.fault { padding: 10px 14px; border-left: 4px solid; background: var(--card); color: var(--fault); }
.card, figure { margin: 0; padding: 14px; border: 1px solid var(--rule); border-radius: 8px; background: var(--card); }
.figures, .charts { display: grid; gap: 12px; margin: 16px 0 0; }
.figures { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); }
.figures dt { color: var(--soft); font-size: 13px; overflow-wrap: anywhere; }
.figures dd { margin: 0; font-size: 24px; font-weight: 600; }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(100%, 340px), 1fr)); }
figcaption { margin-bottom: 6px; font-weight: 600; }
figcaption::first-letter { text-transform: uppercase; }
svg { display: block; width: 100%; }
.chart text { fill: var(--soft); font-size: 13px; }
.chart .grid { stroke: var(--rule); }
.chart polyline { fill: none; stroke: var(--colour); stroke-width: 1.6; stroke-linejoin: round; }
.chart circle { fill: var(--colour); }
.batch { --colour: var(--batch); } .train { --colour: var(--train); } .validation { --colour: var(--validation); }
.key span { display: inline-block; margin-right: 18px; }
.key span::before { content: ""; display: inline-block; width: 18px; margin: 0 6px 4px 0; border-top: 3px solid var(--colour); }
.scroll { max-height: 620px; overflow: auto; }
.scroll svg { min-width: 960px; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 10px; text-align: right; }
th { color: var(--soft); font-size: 13px; font-weight: 500; vertical-align: bottom; }
td { border-top: 1px solid var(--rule); white-space: nowrap; }
.flags { columns: 300px; column-gap: 32px; margin: 0; font: 13px/1.7 ui-monospace, monospace; }
.flags div { display: flex; gap: 12px; justify-content: space-between; break-inside: avoid; }
.flags dt { color: var(--soft); white-space: nowrap; }
.flags dd { margin: 0; overflow-wrap: anywhere; text-align: right; }
summary { margin: 12px 0; color: var(--soft); cursor: pointer; }
</style>
)";

/// Escapes text for HTML. The page is UTF-8 but a path need not be, so a JSON round trip replaces bad bytes.
std::string escaped(std::string_view text) {
  const auto valid = nlohmann::json::parse(json_text(nlohmann::json(text))).get<std::string>();
  std::string html;
  for (const char c : valid) {
    const bool special = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    html += special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return html;
}

/// Turns a metric's name into a readable title.
std::string title_of(std::string name) {
  constexpr std::string_view kTopK = "top_k_accuracy_";
  if (name.starts_with(kTopK)) name = fmt::format("top-{} accuracy", name.substr(kTopK.size()));
  std::ranges::replace(name, '_', ' ');
  return escaped(name);
}

std::string format_bytes(std::size_t bytes) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{} {}", format_number(amount), kUnits.at(unit));
}

std::string format_seconds(double seconds) {
  if (seconds < 100) return fmt::format("{:.1f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.1f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

double speed_of(const Record& record) { return record.samples / record.seconds; }

class Page {
 public:
  explicit Page(const History& history) : history_(history), records_(history.records) {}

  [[nodiscard]] std::string render() const {
    const std::string title = escaped(history_.program + ": " + history_.model);
    std::string html = fmt::format(
        "{}<title>{}</title>\n<h1>{}</h1>\n<p>{} parameters on {}. Step {} of {}.</p>\n", kHead, title, title,
        format_number(static_cast<double>(history_.parameters)), escaped(history_.place),
        format_number(steps()), format_number(static_cast<double>(history_.total_steps)));
    if (!history_.failure.empty()) {
      html += fmt::format("<p class=\"fault\">The run failed: {}</p>\n", escaped(history_.failure));
    }
    if (last(Kind::train) != nullptr) html += figures();
    if (!records_.empty()) html += charts();
    if (last(Kind::train) != nullptr) html += epochs();
    return html + memory() + flags() + "</html>\n";
  }

 private:
  [[nodiscard]] double steps() const {
    return records_.empty() ? 0 : static_cast<double>(records_.back().step);
  }

  [[nodiscard]] const Record* last(Kind kind) const {
    const auto found = std::ranges::find(records_.rbegin(), records_.rend(), kind, &Record::kind);
    return found == records_.rend() ? nullptr : &*found;
  }

  [[nodiscard]] std::string figures() const {
    std::string html = "<dl class=\"figures\">\n";
    const auto add = [&](const std::string& name, const std::string& value) {
      html += fmt::format("<div class=\"card\"><dt>{}</dt><dd>{}</dd></div>\n", name, value);
    };
    const bool validated = last(Kind::validation) != nullptr;
    for (const Reading& reading : last(validated ? Kind::validation : Kind::train)->readings) {
      add((validated ? "Validation " : "Training ") + title_of(reading.name), format_number(reading.value));
    }
    Record whole;
    for (const Record& record : records_) {
      if (record.kind != Kind::train) continue;
      whole.samples += record.samples;
      whole.seconds += record.seconds;
    }
    add("Samples a second", format_number(speed_of(whole)));
    add("Training time", format_seconds(whole.seconds));
    return html + "</dl>\n";
  }

  [[nodiscard]] std::string chart(const std::string& title, const std::vector<Kind>& kinds, bool from_zero,
                                  const std::function<double(const Record&)>& value) const {
    constexpr std::array kStyles{"batch", "train", "validation"};
    std::vector<Curve> curves;
    for (const Kind kind : kinds) {
      Curve curve{.style = kStyles.at(static_cast<std::size_t>(kind)), .dotted = kind != Kind::batch};
      for (const Record& record : records_) {
        if (record.kind == kind)
          curve.points.push_back({.x = static_cast<double>(record.step), .y = value(record)});
      }
      curves.push_back(std::move(curve));
    }
    return fmt::format("<figure><figcaption>{}</figcaption>\n{}</figure>\n", title,
                       draw_chart(std::move(curves), steps(), from_zero));
  }

  [[nodiscard]] std::string charts() const {
    std::string html = "<h2>Curves</h2>\n<p class=\"key\">";
    if (last(Kind::batch) != nullptr) html += R"(<span class="batch">Recent batches</span>)";
    if (last(Kind::train) != nullptr) html += R"(<span class="train">Training, by epoch</span>)";
    if (last(Kind::validation) != nullptr) html += R"(<span class="validation">Validation</span>)";
    html += "</p>\n<div class=\"charts\">\n";
    const std::vector<Reading>& readings = records_.front().readings;
    for (std::size_t i = 0; i < readings.size(); ++i) {
      html += chart(title_of(readings[i].name), {Kind::batch, Kind::train, Kind::validation}, false,
                    [i](const Record& record) { return record.readings.at(i).value; });
    }
    html += chart("Samples a second", {Kind::batch, Kind::train}, true, speed_of);
    html += chart("Learning rate", {last(Kind::batch) != nullptr ? Kind::batch : Kind::train}, true,
                  &Record::learning_rate);
    return html + "</div>\n";
  }

  [[nodiscard]] std::string epochs() const {
    std::string html =
        "<h2>Epochs</h2>\n<div class=\"card scroll\" tabindex=\"0\"><table>\n<tr><th>Epoch<th>Time";
    for (const Kind kind : {Kind::train, Kind::validation}) {
      if (last(kind) == nullptr) continue;
      for (const Reading& reading : last(kind)->readings) {
        html +=
            fmt::format("<th>{} {}", kind == Kind::train ? "Training" : "Validation", title_of(reading.name));
      }
    }
    for (const Record& record : records_) {
      if (record.kind == Kind::batch) continue;
      if (record.kind == Kind::train) {
        html += fmt::format("\n<tr><td>{}<td>{}", record.epoch, format_seconds(record.seconds));
      }
      for (const Reading& reading : record.readings) html += fmt::format("<td>{:#.4g}", reading.value);
    }
    return html + "\n</table></div>\n";
  }

  [[nodiscard]] std::string memory() const {
    const std::string heading = "<h2>Memory plan</h2>\n";
    if (!history_.memory.has_value()) return heading + "<p>Only a compiled step has one.</p>\n";
    return fmt::format(
        "{}<p>A step's inner values share an arena of {}. Without sharing they would take {}.</p>\n"
        "<div class=\"card scroll\" tabindex=\"0\">\n{}</div>\n",
        heading, format_bytes(history_.memory->arena), format_bytes(history_.memory->unshared),
        history_.memory_svg);
  }

  [[nodiscard]] std::string flags() const {
    const auto list = [&](bool changed) {
      std::string rows;
      for (const Setting& setting : history_.settings) {
        if (setting.changed != changed) continue;
        rows += fmt::format("<div><dt>--{}</dt><dd>{}</dd></div>\n", setting.name, escaped(setting.value));
      }
      return rows.empty() ? rows : "<div class=\"card\"><dl class=\"flags\">\n" + rows + "</dl></div>\n";
    };
    return fmt::format(
        "<h2>Flags</h2>\n{}<details><summary>Those left at their defaults</summary>\n{}</details>\n",
        list(true), list(false));
  }

  const History& history_;
  const std::vector<Record>& records_;
};

}  // namespace

std::string render_report(const History& history) { return Page(history).render(); }

}  // namespace sluice::training
