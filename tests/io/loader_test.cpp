#include <sluice/compile.h>
#include <sluice/io.h>
#include <sluice/memory.h>
#include <sluice/ops.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <thread>

#include "engine/scheduler/scheduler.h"
#include "io/data/sample_cache.h"
#include "ops/core/array_data.h"
#include "tests/io/support.h"

namespace sluice::io::testing::loader_test {
namespace {

using Labels = std::vector<std::int64_t>;

/// Sample i is 6x6 noise with the label i.
class Numbered final : public Dataset {
 public:
  explicit Numbered(
      std::size_t size, std::function<void(std::size_t)> on_get = [](std::size_t) {}, bool cacheable = false)
      : size_(size), on_get_(std::move(on_get)), cacheable_(cacheable) {}

  [[nodiscard]] std::size_t size() const override { return size_; }
  [[nodiscard]] bool is_cacheable() const override { return cacheable_; }
  [[nodiscard]] Sample get(std::size_t index) const override {
    on_get_(index);
    return {.image = noise(6, 6, 3, index), .label = static_cast<std::int64_t>(index)};
  }

 private:
  std::size_t size_;
  std::function<void(std::size_t)> on_get_;
  bool cacheable_;
};

LoaderOptions plain(int batch_size) { return {.batch_size = batch_size, .image_shape = {3, 6, 6}}; }

LoaderOptions augmented(int threads, std::uint64_t seed = 1) {
  return {.batch_size = 16,
          .image_shape = {3, 5, 5},
          .shuffle = true,
          .seed = seed,
          .augment = {.pad = 2,
                      .random_crop = true,
                      .max_hue = 36,
                      .max_saturation = 50,
                      .max_lightness = 50,
                      .random_mirror = true},
          .threads = threads};
}

struct Values {
  std::vector<float> images{};
  Labels labels{};

  void add(const Batch& batch) {
    std::ranges::copy(batch.images.to_vector<float>(), std::back_inserter(images));
    std::ranges::copy(batch.labels.to_vector<std::int64_t>(), std::back_inserter(labels));
  }
  friend bool operator==(const Values&, const Values&) = default;
};

Values read_epoch(Loader& loader, std::int64_t epoch) {
  Values values;
  for (const Batch& batch : loader.epoch(epoch)) values.add(batch);
  return values;
}

Values read_epoch(const LoaderOptions& options, std::int64_t epoch) {
  Loader loader(std::make_shared<Numbered>(100), options);
  return read_epoch(loader, epoch);
}

/// Waits until `count` reaches `target`, and then gives it the chance to overshoot.
int settled(const std::atomic<int>& count, int target) {
  while (count < target) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  return count;
}

TEST_CASE("a compiled function may not load, as it would replay one batch") {
  Loader loader(std::make_shared<Numbered>(4), plain(2));
  CHECK_THROWS_WITH(compile([&] { return loader.batch(0, 0).labels; })(), Says("pass it in as an argument"));
}

TEST_CASE("shards split each batch of one loader, and are always equal") {
  for (const LastBatch last : {LastBatch::smaller, LastBatch::wrap, LastBatch::drop}) {
    for (const std::size_t size : {25, 31, 36}) {
      LoaderOptions options = augmented(1);
      options.last_batch = last;
      options.batch_size = 12;
      Loader whole(std::make_shared<Numbered>(size), options);
      options.batch_size = 4;
      options.shards = 3;
      for (std::int64_t index = 0; index < whole.batches_per_epoch(); ++index) {
        CAPTURE(last, size, index);
        const Batch all = whole.batch(1, index);
        Values expected;
        expected.add(all);
        Values joined;
        std::int64_t real = 0;
        for (options.shard = 0; options.shard < options.shards; ++options.shard) {
          Loader shard(std::make_shared<Numbered>(size), options);
          CHECK(shard.batches_per_epoch() == whole.batches_per_epoch());
          const Batch part = shard.batch(1, index);
          CHECK(part.labels.size() == (all.labels.size() + 2) / 3);
          real += part.labels.size() - part.filler;
          joined.add(part);
        }
        CHECK(real == all.labels.size() - all.filler);
        joined.images.resize(expected.images.size());
        CHECK(joined.images == expected.images);
      }
    }
  }
}

TEST_CASE("a batch is normalised NCHW images and int64 labels") {
  LoaderOptions options = plain(3);
  options.mean = {1, 2, 3};
  options.stddev = {2, 4, 8};
  Loader loader(std::make_shared<Numbered>(9), options);
  const Batch batch = loader.batch(0, 1);
  CHECK(batch.images.shape() == Shape{3, 3, 6, 6});
  CHECK(batch.images.dtype() == DType::float32);
  CHECK(batch.labels.dtype() == DType::int64);
  CHECK(batch.labels.to_vector<std::int64_t>() == Labels{3, 4, 5});
  std::vector<float> expected;
  for (std::size_t sample = 3; sample < 6; ++sample) {
    const Bytes pixels = noise(6, 6, 3, sample).pixels;
    for (std::size_t c = 0; c < 3; ++c) {
      for (std::size_t i = 0; i < 36; ++i) {
        expected.push_back((static_cast<float>(pixels[(3 * i) + c]) - options.mean[c]) / options.stddev[c]);
      }
    }
  }
  CHECK(batch.images.to_vector<float>() == expected);
}

TEST_CASE("the last batch is smaller, wrapped or dropped") {
  const auto [size, last, labels, filler] = GENERATE(table<std::size_t, LastBatch, Labels, int>({
      {6, LastBatch::smaller, {0, 1, 2, 3, 4, 5}, 0},
      {6, LastBatch::wrap, {0, 1, 2, 3, 4, 5, 0, 1}, 2},
      {6, LastBatch::drop, {0, 1, 2, 3}, 0},
      {4, LastBatch::wrap, {0, 1, 2, 3}, 0},
      {1, LastBatch::wrap, {0, 0, 0, 0}, 3},
  }));
  LoaderOptions options = plain(4);
  options.last_batch = last;
  Loader loader(std::make_shared<Numbered>(size), options);
  CHECK(read_epoch(loader, 0).labels == labels);
  CHECK(read_epoch(loader, 1).labels == labels);
  CHECK(loader.batch(2, loader.batches_per_epoch() - 1).filler == filler);
}

TEST_CASE("the seed decides every batch, at any number of threads and any budget") {
  LoaderOptions options = augmented(GENERATE(1, 2, 8));
  options.prefetch_bytes = GENERATE(0, 1 << 20);
  Loader loader(std::make_shared<Numbered>(100), options);
  for (int epoch = 0; epoch < 3; ++epoch)
    CHECK((read_epoch(loader, epoch) == read_epoch(augmented(1), epoch)));
}

TEST_CASE("epochs and seeds differ, in order and in augmentation") {
  Labels order = read_epoch(augmented(2), 0).labels;
  CHECK(order != read_epoch(augmented(2), 1).labels);
  CHECK(order != read_epoch(augmented(2, 2), 0).labels);
  std::ranges::sort(order);
  CHECK(order == read_epoch(plain(16), 0).labels);

  LoaderOptions options = augmented(2);
  options.shuffle = false;
  const Values first = read_epoch(options, 0);
  CHECK((first.images != read_epoch(options, 1).images));
  options.batch_size = 7;
  CHECK((first == read_epoch(options, 0)));
  options.seed = 2;
  CHECK((first.images != read_epoch(options, 0).images));
}

TEST_CASE("asking for a batch does not wait for it, and it outlives the loader") {
  std::promise<void> open;
  const std::shared_future gate = open.get_future().share();
  std::vector<Batch> batches;
  {
    Loader loader(std::make_shared<Numbered>(100, [gate](std::size_t) { gate.wait(); }),
                  augmented(GENERATE(1, 8)));
    for (const Batch& batch : loader.epoch(0)) batches.push_back(batch);
    open.set_value();
  }
  Values values;
  for (const Batch& batch : batches) values.add(batch);
  CHECK((values == read_epoch(augmented(1), 0)));
}

TEST_CASE("with the trainer stalled, the loader stays inside its budget") {
  constexpr std::size_t kBatchBytes = std::size_t{4} * ((3 * 64 * 64 * 4) + 8);
  LoaderOptions options{.batch_size = 4, .image_shape = {3, 64, 64}, .augment = {.pad = 29}};
  options.prefetch_bytes = (5 * kBatchBytes) + (kBatchBytes / 2);
  wait_all();
  trim_memory();
  const std::size_t before = memory_usage().in_use;
  std::atomic<int> loaded = 0;
  Loader loader(std::make_shared<Numbered>(400, [&](std::size_t) { ++loaded; }), options);

  SECTION("when it asks for nothing more") {
    loader.batch(0, 0).images.wait();
    CHECK(settled(loaded, 20) == 20);
  }
  SECTION("when it runs ahead of steps that do not finish") {
    const Variable weights = default_engine().new_variable();
    std::promise<Completion> stall;
    default_engine().push_async([&](Completion done) { stall.set_value(std::move(done)); },
                                {.writes = {weights}});
    std::atomic<int> steps = 0;
    std::thread trainer([&] {
      for (const Batch& batch : loader.epoch(0)) {
        const Variable images = detail::EngineAccess::wrap(detail::data_of(batch.images).storage->variable);
        default_engine().push([&steps, batch] { ++steps; }, {.reads = {images}, .writes = {weights}});
      }
    });
    CHECK(settled(loaded, 20) == 20);
    stall.get_future().get().finish();
    trainer.join();
    wait_all();
    CHECK(steps == 100);
  }
  CHECK(memory_usage().peak - before <= options.prefetch_bytes * 5 / 4);  // the pool rounds sizes up
}

TEST_CASE("a caller may keep more batches than the budget holds") {
  LoaderOptions options = augmented(2);
  options.prefetch_bytes = 0;
  Loader loader(std::make_shared<Numbered>(100), options);
  std::vector<Batch> kept;
  for (const Batch& batch : loader.epoch(0)) kept.push_back(batch);
  Values values;
  for (const Batch& batch : kept) values.add(batch);
  CHECK((values == read_epoch(augmented(1), 0)));
}

TEST_CASE("later epochs are prefetched, and not loaded again") {
  LoaderOptions options = plain(5);
  options.prefetch_bytes = std::size_t{6} * 5 * ((3 * 6 * 6 * 4) + 8);  // three epochs of two batches
  std::atomic<int> loaded = 0;
  Loader loader(std::make_shared<Numbered>(10, [&](std::size_t) { ++loaded; }), options);
  loader.batch(0, 0).images.wait();
  CHECK(settled(loaded, 30) == 30);
  loader.batch(0, 1).images.wait();
  loader.batch(1, 0).images.wait();
  CHECK(settled(loaded, 30) <= 40);  // at most a new batch for each that was used
}

TEST_CASE("a cacheable data set that fits is decoded once, and gives the same batches") {
  const auto [cacheable, bytes, kept] = GENERATE(table<bool, std::size_t, bool>(
      {{true, 1 << 20, true}, {true, 10'000, false}, {false, 1 << 20, false}}));
  LoaderOptions options = augmented(GENERATE(1, 8));
  options.cache_bytes = bytes;
  std::atomic<int> decoded = 0;
  Loader loader(std::make_shared<Numbered>(100, [&](std::size_t) { ++decoded; }, cacheable), options);
  for (int epoch = 0; epoch < 20; ++epoch)
    CHECK((read_epoch(loader, epoch) == read_epoch(augmented(1), epoch)));
  // Threads that want one sample for two epochs at once may both decode it.
  CHECK((kept ? decoded <= 100 * options.threads : decoded >= 2000));
}

TEST_CASE("the cache stays inside its bound when later images are larger than the first") {
  detail::SampleCache cache(100, 100'000);
  std::size_t kept_bytes = 0;
  for (std::size_t index = 0; index < 100; ++index) {
    cache.offer(index, {.image = noise(index == 0 ? 1 : 50, 50, 3, index)});
    if (const Sample* kept = cache.find(index)) kept_bytes += kept->image.pixels.size();
  }
  CHECK(kept_bytes > 90'000);
  CHECK(kept_bytes <= 100'000);
}

TEST_CASE("alternate mirroring shows each image both ways in any two epochs in a row") {
  LoaderOptions options = plain(100);
  const Array upright = Loader(std::make_shared<Numbered>(100), options).batch(0, 0).images;
  options.augment = {.random_mirror = true, .alternate_mirror = true};
  Loader loader(std::make_shared<Numbered>(100), options);
  for (int epoch = 0; epoch < 3; ++epoch) {
    const Array images = loader.batch(epoch, 0).images;
    CHECK(all(flip(images, 3) == loader.batch(epoch + 1, 0).images).item<bool>());
    const auto unchanged = sum(all(images == upright, {.axes = {1, 2, 3}})).item<std::int64_t>();
    CHECK((unchanged > 30 && unchanged < 70));
  }
}

TEST_CASE("reflected padding equals that of the operator, even if it is wider than the image") {
  const int width = GENERATE(2, 5, 13);
  const Array images = Loader(std::make_shared<Numbered>(3), plain(3)).batch(0, 0).images;
  Array expected = images;
  for (int left = width; left > 0; left -= 5) {
    const int now = std::min(left, 5);
    expected = pad(expected, {{now, now}, {now, now}}, {.mode = PadMode::reflect});
  }
  Loader loader(std::make_shared<Numbered>(3), {.image_shape = {3, 6 + (2 * width), 6 + (2 * width)},
                                                .augment = {.pad = width, .reflect_padding = true}});
  CHECK(loader.batch(0, 0).images.to_vector<float>() == expected.to_vector<float>());
}

TEST_CASE("epochs may be left, and loaders dropped, with work in flight") {
  wait_all();
  const std::size_t before = memory_usage().in_use;
  const Labels order = read_epoch(augmented(1), 3).labels;
  std::mt19937 random = seeded(1);
  for (int round = 0; round < 60; ++round) {
    LoaderOptions options = augmented(1 + (round % 8));
    options.prefetch_bytes = random() % 50'000;
    Loader loader(std::make_shared<Numbered>(100), options);
    for (int jump = 0; jump < 4; ++jump)
      static_cast<void>(loader.batch(jump % 2, static_cast<int>(random() % 7)));
    if (round % 2 == 0)
      CHECK(loader.batch(3, 6).labels.to_vector<std::int64_t>() == Labels(order.begin() + 96, order.end()));
  }
  wait_all();
  CHECK(memory_usage().in_use == before);
}

TEST_CASE("a bad record is named, or skipped and counted") {
  const Scratch folder;
  RecordWriter writer(folder / "a.rec");
  for (std::size_t i = 0; i < 12; ++i) {
    const Bytes image = encode_jpeg(noise(i == 9 ? 4 : 6, 6, 3, i));
    const float label = i == 6 ? 0.5F : static_cast<float>(i);
    writer.write(
        i, pack_image_record({.labels = {label}, .image = head(image, image.size() - (i == 5 ? 40 : 0))}));
  }
  writer.commit();
  LoaderOptions options = plain(4);
  options.threads = GENERATE(1, 2, 8);
  options.prefetch_bytes = 0;

  Loader strict(open_record_dataset(folder / "a.rec"), options);
  CHECK_THROWS_WITH(strict.batch(0, 1).images.wait(), Says("a.rec, record 5", "JPEG", "loader_test.cpp"));
  CHECK_THROWS_WITH(strict.batch(0, 2).labels.wait(), Says("a.rec, record 9", "too small"));
  CHECK(strict.batch(1, 0).labels.to_vector<std::int64_t>() == Labels{0, 1, 2, 3});
  CHECK_NOTHROW(wait_all());  // batches that were only prefetched report nothing
  for (const Batch& batch : strict.epoch(2)) CHECK(batch.images.defined());
  CHECK_THROWS_WITH(wait_all(), Says("a.rec, record"));

  options.skip_bad_samples = true;
  Loader lenient(open_record_dataset(folder / "a.rec"), options);
  const Values values = read_epoch(lenient, 0);
  const std::set<std::int64_t> labels(values.labels.begin(), values.labels.end());
  CHECK(values.labels.size() == 12);
  CHECK(labels == std::set<std::int64_t>{0, 1, 2, 3, 4, 7, 8, 10, 11});
  REQUIRE(lenient.skipped().size() == 3);
  CHECK_THAT(lenient.skipped()[1], Says("a.rec, record 6", "0.5"));
  options.threads = 1;
  Loader again(open_record_dataset(folder / "a.rec"), options);
  CHECK((read_epoch(again, 0) == values));
}

TEST_CASE("skipping gives up on a data set with no good sample") {
  LoaderOptions options = plain(2);
  options.skip_bad_samples = true;
  Loader loader(std::make_shared<Numbered>(4, [](std::size_t) { throw std::runtime_error("no disk"); }),
                options);
  CHECK_THROWS_WITH(loader.batch(0, 0).images.wait(), Says("sample", "no disk", "bad too"));
}

TEST_CASE("a bad option is refused at once") {
  const auto make = [](const LoaderOptions& options) {
    return Loader(std::make_shared<Numbered>(3), options);
  };
  const Shape shape{3, 6, 6};
  CHECK_THROWS_WITH(make({}), Says("image_shape"));
  CHECK_THROWS_WITH(make({.image_shape = {6, 6, 3}}), Says("image_shape", "(6, 6, 3)"));
  CHECK_THROWS_WITH(make({.batch_size = 0, .image_shape = shape}), Says("batch_size"));
  CHECK_THROWS_WITH(make({.image_shape = shape, .threads = 0}), Says("threads"));
  CHECK_THROWS_WITH(make({.image_shape = shape, .augment = {.pad = -1}}), Says("pad", "-1"));
  CHECK_THROWS_WITH(make({.image_shape = shape, .augment = {.max_hue = 181}}), Says("max_hue", "181"));
  CHECK_THROWS_WITH(make({.image_shape = shape, .mean = {1, 2}}), Says("mean has 2 values"));
  CHECK_THROWS_WITH(make({.image_shape = shape, .stddev = {0}}), Says("stddev"));
  CHECK_THROWS_WITH(make({.image_shape = shape, .last_batch = LastBatch::drop}), Says("3 samples", "128"));
  CHECK_THROWS_WITH(Loader(std::make_shared<Numbered>(0), plain(1)), Says("empty"));
  CHECK_THROWS_WITH(make(plain(2)).batch(0, 2), Says("no batch 2"));
  CHECK_THROWS_WITH(make({.image_shape = shape, .device = gpu(gpu_count())}).batch(0, 0), Says("gpu"));
}

TEST_CASE("batches arrive on a GPU") {
  if (gpu_count() == 0) SKIP("no GPU");
  LoaderOptions options = augmented(2);
  options.device = gpu();
  options.prefetch_bytes = 0;
  Loader loader(std::make_shared<Numbered>(100), options);
  CHECK(loader.batch(0, 0).images.device() == gpu());
  CHECK((read_epoch(loader, 0) == read_epoch(augmented(1), 0)));
}

}  // namespace
}  // namespace sluice::io::testing::loader_test
