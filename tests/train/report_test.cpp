// Checks the plain log, the JSON lines and the report of a user's own run.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "tests/train/support.h"

namespace sluice::training::testing::report_test {
namespace {

/// Returns what `fit` writes to stderr.
std::string log_of(const Task& task, const FitOptions& options) {
  const Scratch folder;
  struct Redirection {
    explicit Redirection(int file) {
      dup2(file, STDERR_FILENO);
      close(file);
    }
    ~Redirection() {
      dup2(earlier, STDERR_FILENO);
      close(earlier);
    }
    int earlier = dup(STDERR_FILENO);
  };
  const Redirection redirection(creat((folder / "log").c_str(), 0600));
  fit(task, options);
  return text_of(folder / "log");
}

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST_CASE("the plain log has a line for each epoch, with the figures that it measured") {
  Regression data;
  Task task = data.task();
  task.loss = [&](const Batch& batch) { return (0 * data.loss(batch[0], batch[1])) + 0.5; };
  task.metrics = {{"twice", [](const Record& means) { return 2 * means.at("loss"); }},
                  {"unused", metrics::Mean()}};
  task.after_epoch = [](Progress& progress) { progress.stop = progress.epoch == 2; };
  const std::string log = log_of(task, {.epochs = 12, .validate_every = 2});
  CHECK_THAT(log, Says("with 26 parameters", "for 36 steps", "Epoch  1/12  loss 0.5000  twice 1.000  (",
                       "Epoch  2/12  loss 0.5000  twice 1.000  val_loss 0.5000  val_twice 1.000  (",
                       "Stopped early, after step 9\n"));
  CHECK(occurrences(log, "\n") == 5);
  CHECK(log_of(task, {.log = LogStyle::quiet}).empty());
}

TEST_CASE("names stay text in the report, and a figure that only some records have keeps its column") {
  const Scratch folder;
  Regression data;
  Task task = data.task();
  task.name = "</title><script>\xE2\x80\xAE";
  task.metrics = {{"mAP/<b>\xFF", data.absolute}};
  task.measure = [] { return std::vector<Reading>{{"auc", 0.75}, {"broken", NAN}}; };
  fit(task, {.epochs = 3,
             .checkpoints = {.prefix = folder / "net"},
             .report = folder / "run.html",
             .metrics_file = folder / "run.jsonl",
             .validate_every = 2,
             .log = LogStyle::quiet,
             .info = {.settings = {{"<i>", "<u>"}}}});
  const std::string page = text_of(folder / "run.html");
  for (const char* markup : {"<script", "<b>", "<i>", "<u>", "\xFF", "\xE2\x80\xAE", "nan"})
    CHECK(occurrences(page, markup) == 0);
  CHECK_THAT(page, Says("Finished at step 9 of 9.", "<th>Validation mAP/&#60;b&#62;\uFFFD<th>Validation auc",
                        "<td><td><td><td><td>", "<td>0.7500<td>NaN<td>", "marks what is not finite"));
  CHECK(occurrences(text_of(folder / "run.jsonl"), R"("auc":0.75,"broken":null)") == 2);
}

}  // namespace
}  // namespace sluice::training::testing::report_test
