#include "io/train/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "io/train/report/chart.h"
#include "io/train/report/history.h"
#include "io/train/report/json.h"

namespace sluice::training::detail {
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
body { max-width: 1000px; margin: 0 auto; padding: 28px 16px 48px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; }
h1 { margin: 0; font-size: 26px; overflow-wrap: anywhere; }
h2 { margin: 32px 0 10px; font-size: 19px; }
p { margin: 4px 0 12px; color: var(--soft); overflow-wrap: anywhere; }
.fault { padding: 10px 14px; border-left: 4px solid; background: var(--card); color: var(--fault); }
.card, figure { margin: 0; padding: 14px; border: 1px solid var(--rule); border-radius: 8px; background: var(--card); }
.figures, .charts { display: grid; gap: 12px; margin: 16px 0 0; }
.figures { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); }
.figures div { display: flex; flex-direction: column; justify-content: space-between; }
.figures dt { color: var(--soft); font-size: 13px; overflow-wrap: anywhere; }
.figures dd { margin: 0; font-size: 20px; font-weight: 600; white-space: nowrap; }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(100%, 340px), 1fr)); }
figcaption { margin-bottom: 6px; font-weight: 600; overflow-wrap: anywhere; }
.word figcaption::first-letter { text-transform: uppercase; }
svg { display: block; width: 100%; }
.chart text { fill: var(--soft); font-size: 12px; }
.chart .grid { stroke: var(--rule); }
.chart polyline { fill: none; stroke: var(--colour); stroke-width: 1.6; stroke-linejoin: round; }
.chart .gap { stroke: var(--fault); stroke-width: 1.4; }
.chart circle { fill: var(--colour); }
.batch { --colour: var(--batch); } .train { --colour: var(--train); } .validation { --colour: var(--validation); }
.key span { display: inline-block; margin-right: 18px; }
.key span::before { content: ""; display: inline-block; width: 18px; margin: 0 6px 4px 0; border-top: 3px solid var(--colour); }
.scroll { max-height: 620px; padding-top: 0; overflow: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 10px; text-align: right; }
th { position: sticky; top: 0; max-width: 11em; padding-top: 14px; background: var(--card); color: var(--soft);
  font-size: 13px; font-weight: 500; vertical-align: bottom; overflow-wrap: break-word; }
td { border-top: 1px solid var(--rule); white-space: nowrap; }
.best td { font-weight: 700; }
.flags { columns: 300px; column-gap: 32px; margin: 0; font: 13px/1.7 ui-monospace, monospace; }
.flags div { display: flex; gap: 12px; justify-content: space-between; break-inside: avoid; }
.flags dt { flex: none; max-width: 70%; color: var(--soft); overflow-wrap: anywhere; }
.flags dd { margin: 0; overflow-wrap: anywhere; text-align: right; }
summary { margin: 12px 0; color: var(--soft); cursor: pointer; }
@media (max-width: 480px) { .scroll { padding: 0 4px 6px; } th, td { padding-inline: 4px; } th { font-size: 11px; }
  td { font-size: 13px; } }
</style>
)";

/// Escapes text for HTML. A path or a name need not be UTF-8, so bad bytes are replaced, and so are the
/// control characters that would be invisible or would reverse the text around them.
std::string escaped(const std::string& text) {
  const std::string valid = valid_utf8(text);
  std::string html;
  for (std::size_t at = 0; at < valid.size(); ++at) {
    const char c = valid[at];
    const std::string_view three = std::string_view(valid).substr(at, 3);
    // These are U+202A to U+202E and U+2066 to U+2069.
    const bool sets_direction = (three >= "\xE2\x80\xAA" && three <= "\xE2\x80\xAE") ||
                                (three >= "\xE2\x81\xA6" && three <= "\xE2\x81\xA9");
    if (sets_direction || (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t')) {
      html += "\uFFFD";
      at += sets_direction ? 2 : 0;
    } else if (std::string_view("&<>\"'").find(c) != std::string_view::npos) {
      html += fmt::format("&#{};", static_cast<int>(c));
    } else {
      html += c;
    }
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

double speed_of(const Record& record) { return record.samples / record.seconds; }

class Page {
 public:
  Page(const Run& run, const RunFacts& facts, const History& history)
      : run_(run), facts_(facts), history_(history), records_(history.records) {}

  [[nodiscard]] std::string render() const {
    const std::string& program = run_.options.info.program;
    const std::string& model = run_.task.name;
    const std::string names = program + (program.empty() || model.empty() ? "" : ": ") + model;
    const std::string title = names.empty() ? "Training run" : escaped(names);
    std::string html =
        fmt::format("{}<title>{}</title>\n<h1>{}</h1>\n<p>{} parameters on {}. {}</p>\n", kHead, title, title,
                    count(facts_.parameters), escaped(facts_.place), status());
    if (!facts_.failure.empty())
      html += fmt::format("<p class=\"fault\">The run failed: {}</p>\n", escaped(facts_.failure));
    if (last(Kind::train) != nullptr) html += figures();
    if (!records_.empty()) html += charts();
    if (last(Kind::train) != nullptr) html += epochs();
    return html + memory() + settings() + "</html>\n";
  }

 private:
  static std::string count(std::int64_t number) { return format_number(static_cast<double>(number)); }
  [[nodiscard]] const Record* last(Kind kind) const { return last_record(history_, kind); }

  /// Returns the names of the figures that any record of these kinds has, as they first appear.
  [[nodiscard]] std::vector<std::string> names_in(const std::vector<Kind>& kinds) const {
    std::vector<std::string> names;
    for (const Record& record : records_) {
      if (std::ranges::count(kinds, record.kind) == 0) continue;
      for (const Reading& reading : record.readings) {
        if (std::ranges::count(names, reading.name) == 0) names.push_back(reading.name);
      }
    }
    return names;
  }

  [[nodiscard]] std::string status() const {
    std::string state = "Written during the run, at";
    if (facts_.has_ended) state = history_.stopped_early ? "Stopped early, at" : "Finished at";
    if (history_.signal != 0) state = "Stopped by a signal at";
    if (!facts_.failure.empty()) state = "Failed at";
    std::string text =
        fmt::format("{} step {} of {}.", state, count(facts_.steps), count(run_.planned_steps()));
    if (facts_.resumed_at > 0) text += fmt::format(" Resumed after step {}.", count(facts_.resumed_at));
    if (history_.best_epoch.has_value()) {
      text += fmt::format(" Epoch {} validated best{}.", run_.shown_epoch(*history_.best_epoch),
                          keeps_best() ? ", and the model has its weights" : "");
    }
    return text;
  }

  [[nodiscard]] bool keeps_best() const {
    return history_.best_epoch.has_value() && run_.options.early_stopping.restore_best;
  }

  /// Returns the validation of the weights that the model has, or null.
  [[nodiscard]] const Record* own_validation() const {
    for (const Record& record : records_) {
      if (keeps_best() && record.kind == Kind::validation && record.epoch == history_.best_epoch)
        return &record;
    }
    return last(Kind::validation);
  }

  [[nodiscard]] std::string figures() const {
    std::string html = "<dl class=\"figures\">\n";
    const auto add = [&](const std::string& name, const std::string& value) {
      html += fmt::format("<div class=\"card\"><dt>{}</dt><dd>{}</dd></div>\n", name, value);
    };
    const Record* validated = own_validation();
    for (const Reading& reading : last(Kind::train)->readings) {
      if (validated == nullptr || find_reading(*validated, reading.name) == nullptr)
        add("Training " + title_of(reading.name), format_figure(reading.value));
    }
    for (const Reading& reading : validated == nullptr ? std::vector<Reading>() : validated->readings)
      add("Validation " + title_of(reading.name), format_figure(reading.value));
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

  /// `value` returns nothing for a record that lacks the figure.
  [[nodiscard]] std::string chart(const std::string& title, const std::vector<Kind>& kinds, bool from_zero,
                                  const std::function<std::optional<double>(const Record&)>& value) const {
    constexpr std::array kStyles{"batch", "train", "validation"};
    std::vector<Curve> curves;
    for (const Kind kind : kinds) {
      Curve curve{.style = kStyles.at(static_cast<std::size_t>(kind)), .dotted = kind != Kind::batch};
      for (const Record& record : records_) {
        if (const std::optional<double> y = record.kind == kind ? value(record) : std::nullopt)
          curve.points.push_back({.x = static_cast<double>(record.step), .y = *y});
      }
      curves.push_back(std::move(curve));
    }
    // A capital letter would change the meaning of a name such as "mAP" or "r2".
    const bool is_word = title.find_first_not_of("abcdefghijklmnopqrstuvwxyz") >= 3 && title.size() >= 3;
    return fmt::format("<figure{}><figcaption>{}</figcaption>\n{}</figure>\n",
                       is_word ? " class=\"word\"" : "", title,
                       draw_chart(std::move(curves), static_cast<double>(records_.back().step), from_zero));
  }

  [[nodiscard]] std::string charts() const {
    std::string html = "<h2>Curves</h2>\n<p class=\"key\">";
    if (last(Kind::batch) != nullptr) html += R"(<span class="batch">Recent batches</span>)";
    if (last(Kind::train) != nullptr) html += R"(<span class="train">Training, by epoch</span>)";
    if (last(Kind::validation) != nullptr) html += R"(<span class="validation">Validation</span>)";
    html += "</p>\n<div class=\"charts\">\n";
    const std::vector all{Kind::batch, Kind::train, Kind::validation};
    for (const std::string& name : names_in(all)) {
      html += chart(title_of(name), all, false, [&](const Record& record) {
        const Reading* found = find_reading(record, name);
        return found == nullptr ? std::nullopt : std::optional(found->value);
      });
    }
    html += chart("Samples a second", {Kind::batch, Kind::train}, true, speed_of);
    if (!std::isnan(records_.back().learning_rate)) {
      html += chart("Learning rate", {last(Kind::batch) != nullptr ? Kind::batch : Kind::train}, true,
                    &Record::learning_rate);
    }
    return html + "</div>\n";
  }

  [[nodiscard]] std::string epochs() const {
    const std::vector<std::string> trained = names_in({Kind::train});
    const std::vector<std::string> validated = names_in({Kind::validation});
    std::string html = "<h2>Epochs</h2>\n<div class=\"card scroll\" tabindex=\"0\"><table>\n<tr><th>Epoch";
    for (const std::string& name : trained) html += "<th>Training " + title_of(name);
    for (const std::string& name : validated) html += "<th>Validation " + title_of(name);
    html += "<th>Time";
    // A run of very many epochs gets a row for every so many, and for its last and its best.
    constexpr std::int64_t kMostRows = 500;
    const std::int64_t final_epoch = last(Kind::train)->epoch;
    const std::int64_t stride = (final_epoch / kMostRows) + 1;
    const auto add_cells = [&](const Record* record, const std::vector<std::string>& names) {
      for (const std::string& name : names) {
        const Reading* found = record == nullptr ? nullptr : find_reading(*record, name);
        html += "<td>" + (found == nullptr ? "" : format_figure(found->value));
      }
    };
    for (std::size_t at = 0; at < records_.size(); ++at) {
      const Record& record = records_[at];
      const bool is_best = record.epoch == history_.best_epoch;
      const bool is_shown = (record.epoch + 1) % stride == 0 || record.epoch == final_epoch || is_best;
      if (record.kind != Kind::train || !is_shown) continue;
      html += fmt::format("\n<tr{}><td>{}", is_best ? " class=\"best\"" : "", run_.shown_epoch(record.epoch));
      add_cells(&record, trained);
      const bool is_validated = at + 1 < records_.size() && records_[at + 1].kind == Kind::validation;
      add_cells(is_validated ? &records_[at + 1] : nullptr, validated);
      html += "<td>" + format_seconds(record.seconds);
    }
    return html + "\n</table></div>\n";
  }

  [[nodiscard]] std::string memory() const {
    if (!facts_.memory.has_value()) return "";
    return fmt::format(
        "<h2>Memory plan</h2>\n<p>A step's inner values share an arena of {}. Without sharing they would "
        "take {}.</p>\n<div class=\"card\">\n{}</div>\n",
        format_bytes(facts_.memory->arena), format_bytes(facts_.memory->unshared), facts_.memory_svg);
  }

  [[nodiscard]] std::string settings() const {
    const auto list = [&](bool changed) {
      std::string rows;
      for (const Setting& setting : run_.options.info.settings) {
        if (setting.changed != changed) continue;
        rows += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>\n", escaped(run_.spell(setting.name)),
                            escaped(setting.value));
      }
      return rows.empty() ? rows : "<div class=\"card\"><dl class=\"flags\">\n" + rows + "</dl></div>\n";
    };
    std::string html = list(true);
    if (const std::string others = list(false); !others.empty())
      html += fmt::format("<details><summary>Those left at their defaults</summary>\n{}</details>\n", others);
    return html.empty() ? html : "<h2>Settings</h2>\n" + html;
  }

  const Run& run_;
  const RunFacts& facts_;
  const History& history_;
  const std::vector<Record>& records_;
};

}  // namespace

std::string render_report(const Run& run, const RunFacts& facts, const History& history) {
  return Page(run, facts, history).render();
}

}  // namespace sluice::training::detail
