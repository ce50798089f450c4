// The files of --metrics and --report.
#include <catch2/catch_approx.hpp>
#include <cmath>
#include <nlohmann/json.hpp>

#include "io/train/report/chart.h"
#include "io/train/report/history.h"
#include "tests/samples/programs.h"

namespace sluice::training::testing::output_test {
namespace {

using Catch::Approx;
using detail::Curve;
using detail::draw_chart;
using detail::pack;
using detail::unpack_records;

TEST_CASE_METHOD(Programs, "the JSON lines hold what the log holds") {
  const std::string devices = GENERATE("cpu", "cpu:0,cpu:1");
  folder.write("run.jsonl", io::testing::bytes("an earlier run\n"));
  // With no learning, the two epochs have one loss.
  const Lines log =
      log_of(cifar10("--network mlp --lr 0 --num-epochs 2 --disp-batches 5 --metrics run.jsonl --overwrite "
                     "--data-val train.rec --pad-size 0 --random-crop 0 --random-mirror 0 "
                     "--max-random-h 0 --max-random-s 0 --max-random-l 0 --devices " +
                     devices));
  std::vector<nlohmann::json> lines;
  for (const std::string& line : read_lines(folder / "run.jsonl"))
    lines.push_back(nlohmann::json::parse(line));
  REQUIRE(lines.size() == 7);
  CHECK(lines[0]["flags"]["network"] == "mlp");
  CHECK(lines[0]["steps"] == 12);
  const Lines logged = find_all(log, "accuracy=(.*)");
  for (std::size_t i = 0; i < 6; ++i) {
    const nlohmann::json& line = lines[i + 1];
    CHECK(line["event"] == std::array{"batch", "train", "validation"}.at(i % 3));
    CHECK(line["epoch"] == i / 3);
    CHECK(line["step"] == 6 * (1 + (i / 3)));
    CHECK(fmt::format("{:f}", line["accuracy"].get<double>()) == logged.at(i));
    CHECK(line["loss"].get<double>() == Approx(lines[3]["loss"].get<double>()));
  }
  CHECK(lines[2]["samples_per_second"].get<double>() * lines[2]["seconds"].get<double>() == Approx(24));
}

TEST_CASE_METHOD(Programs, "the report stands alone, and a path in it stays text") {
  const std::string name = "<b>R&D \"\xE9\".rec";
  std::filesystem::rename(folder / "val.rec", folder / name);
  log_of(cifar10("--num-epochs 3 --disp-batches 2 --report run.html --metrics m --data-val '" + name + "'"));
  const Lines page = read_lines(folder / "run.html");
  CHECK(find_all(page, "<figcaption>([^<]*)") ==
        Lines{"loss", "accuracy", "Samples a second", "Learning rate"});
  CHECK(find_all(page, "(<svg)").size() == 5);
  CHECK(find_all(page, R"(<tr><td>(\d))") == Lines{"0", "1", "2"});
  CHECK(find_all(page, "--data-val</dt><dd>([^<]*)") == Lines{"&#60;b&#62;R&#38;D &#34;\uFFFD&#34;.rec"});
  CHECK(find_all(page, R"((<b>|<script|href|src=|url\(|\bnan\b))").empty());
  CHECK(nlohmann::json::parse(read_lines(folder / "m").at(0))["flags"]["data-val"] ==
        "<b>R&D \"\uFFFD\".rec");
}

TEST_CASE_METHOD(Programs, "the report of a run that fails says why") {
  CHECK(cifar10("--network mlp --lr 1e30 --disp-batches 1 --eager --report run.html").status == 1);
  CHECK_THAT(find_all(read_lines(folder / "run.html"), "The run failed: (.*)").at(0), Says("diverged"));
}

TEST_CASE("a chart puts each point where its axes say") {
  const auto [first, last, logarithmic] =
      GENERATE(table<double, double, bool>({{2.3, 0.4, false}, {-0.5, 0.25, false}, {900, 0.02, true}}));
  const Lines svg{
      draw_chart({{.style = "train", .points = {{10, first}, {20, NAN}, {100, last}}}}, 100, false)};
  const Lines values = find_all(svg, R"("end">([^<]*))");
  const Lines heights = find_all(svg, R"(d="M\d+ ([\d.]+)H)");
  const Lines points = find_all(svg, R"([\d.]+,([\d.]+) )");
  REQUIRE(points.size() == 2);
  const auto scaled = [is_log = logarithmic](double value) { return is_log ? std::log(value) : value; };
  const auto tick = [&](std::size_t i) { return scaled(std::stod(values.at(i))); };
  const double slope = (std::stod(heights.at(1)) - std::stod(heights[0])) / (tick(1) - tick(0));
  CHECK(std::stod(points[0]) ==
        Approx(std::stod(heights[0]) + (slope * (scaled(first) - tick(0)))).margin(0.5));
  CHECK(std::stod(points[1]) ==
        Approx(std::stod(heights[0]) + (slope * (scaled(last) - tick(0)))).margin(0.5));
  CHECK(find_all(svg, R"(([\d.]+),[\d.]+ )").back() == find_all(svg, R"re(x="([\d.]+)"[^>]*>100<)re").back());
}

TEST_CASE("a chart leaves room for its longest label, and breaks its line where a value is not finite") {
  const Lines svg{draw_chart(
      {{.style = "train", .points = {{1, -1.25e-9}, {2, 0}, {3, INFINITY}, {4, 0}, {5, 0}}}}, 5, false)};
  CHECK(find_all(svg, R"re(<polyline points="([\d.]+,[\d.]+ [\d.]+,[\d.]+ )")re").size() == 2);
  CHECK(find_all(svg, R"(class="(gap))").size() == 1);
  const Lines labels = find_all(svg, R"("end">([^<]*))");
  REQUIRE(labels.at(0) == "-1.5e-09");
  CHECK(std::stod(find_all(svg, R"re(x="([\d.]+)"[^>]*"end")re").at(0)) >= 7.5 * 8);
}

TEST_CASE("the history in a checkpoint is read with its elapsed times, and from release 1.0.0 without") {
  const std::vector<Record> records =
      unpack_records("[1,2,30,4.5,96.0,0.05,{\"loss\":0.75}]\n" + pack({.epoch = 3, .elapsed = 7.5}));
  REQUIRE(records.size() == 2);
  CHECK((records[0].step == 30 && records[0].readings.at(0).value == 0.75 && records[0].elapsed == 0));
  CHECK((records[1].epoch == 3 && records[1].elapsed == 7.5));
}

TEST_CASE("a chart of a flat, an empty or a very long curve stays small and finite") {
  const auto [count, value] = GENERATE(table<int, double>({{0, 0}, {1, 0}, {5, 0.05}, {100'000, 1e30}}));
  Curve curve{.style = "batch"};
  for (int i = 0; i < count; ++i) curve.points.push_back({.x = 1.0 * i, .y = value});
  const std::string svg = draw_chart({curve}, count, false);
  CHECK(svg.size() < 8000);
  CHECK_THAT(svg, !Says("nan") && !Says("inf"));
}

}  // namespace
}  // namespace sluice::training::testing::output_test
