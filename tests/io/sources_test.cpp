// CIFAR's batches, InsightFace's records, and data sets of arrays.
#include <sluice/io.h>
#include <sluice/ops.h>

#include <algorithm>
#include <functional>

#include "tests/io/support.h"

namespace sluice::io::testing::sources_test {
namespace {

using Labels = std::vector<std::int64_t>;

Labels labels_of(const Dataset& dataset) {
  Labels labels;
  for (std::size_t i = 0; i < dataset.size(); ++i) labels.push_back(dataset.get(i).label);
  return labels;
}

/// The image is `noise(32, 32, 3, seed)`.
Bytes cifar_record(Bytes record, std::size_t seed) {
  const Image image = noise(32, 32, 3, seed);
  for (std::size_t c = 0; c < 3; ++c) {
    for (std::size_t i = c; i < image.pixels.size(); i += 3) record.push_back(image.pixels[i]);
  }
  return record;
}

TEST_CASE("CIFAR-10 and CIFAR-100 are told apart, and found in their folders") {
  const Scratch folder;
  folder.write("ten/data_batch_1.bin", cifar_record({3}, 0) + cifar_record({9}, 1));
  folder.write("ten/data_batch_2.bin", cifar_record({0}, 2));
  folder.write("ten/batches.meta.txt", bytes("a\r\nb\r\nc\r\nd\r\ne\r\nf\r\ng\r\nh\r\ni\r\nj\r\n\r\n"));
  const CifarFolder ten = scan_cifar_folder(folder / "ten").value();
  CHECK((ten.test.empty() && ten.classes.size() == 10 && ten.classes[9] == "j"));
  const auto dataset = open_cifar_dataset(ten.train);
  CHECK(labels_of(*dataset) == Labels{3, 9, 0});
  CHECK(dataset->get(2).image.pixels == noise(32, 32, 3, 2).pixels);
  CHECK_THAT(dataset->describe(2), Says("data_batch_2.bin, image 0"));
  CHECK_THROWS_WITH(dataset->get(3), Says("no image 3"));

  const fs::path test = folder.write("hundred/test.bin", cifar_record({4, 99}, 0) + cifar_record({19, 7}, 1));
  CHECK(scan_cifar_folder(folder / "hundred")->test == std::vector{test});
  CHECK(scan_cifar_folder(folder / "hundred")->classes.back() == "99");
  CHECK(scan_cifar_folder(folder / "hundred", CifarLabels::coarse)->classes.size() == 20);
  CHECK(labels_of(*open_cifar_dataset({test})) == Labels{99, 7});
  CHECK(labels_of(*open_cifar_dataset({test}, CifarLabels::coarse)) == Labels{4, 19});
  CHECK(open_cifar_dataset({test})->get(1).image.pixels == noise(32, 32, 3, 1).pixels);
  CHECK(!scan_cifar_folder(folder / "."));
  CHECK_THROWS_WITH(open_cifar_dataset({ten.train[0], test}), Says("test.bin: it is CIFAR-100, but"));
}

TEST_CASE("a cut-off or damaged CIFAR file is refused when it is opened") {
  const Scratch folder;
  const auto open = [&](const Bytes& file) { return open_cifar_dataset({folder.write("a.bin", file)}); };
  const Bytes labels = GENERATE(Bytes{1}, Bytes{11, 50});
  Bytes file = cifar_record(labels, 0) + cifar_record(labels, 1) + cifar_record(labels, 2);
  const std::size_t record = file.size() / 3;
  for (std::size_t size = 1; size < file.size(); size += 97) {
    CHECK_THROWS_WITH(open(head(file, size)),
                      Says("a.bin: the file is cut off at byte " + std::to_string(size),
                           "inside image " + std::to_string(size / record)));
  }
  file[2 * record] = 200;
  CHECK_THROWS_WITH(open(file),
                    Says("a.bin: image 2 has the label 200 at byte " + std::to_string(2 * record)));
  CHECK_THROWS_WITH(open({0x80, 2, '}'}), Says("a.bin: ", "Python version"));
}

TEST_CASE("a CIFAR folder with a batch that is lost or cut between two images is refused") {
  const Scratch folder;
  const Bytes record = cifar_record({3}, 0);
  fs::resize_file(folder.write("data_batch_1.bin", record), 10'000 * record.size());
  folder.write("data_batch_3.bin", record);
  CHECK_THROWS_WITH(scan_cifar_folder(folder / "."), Says("data_batch_2.bin: it is missing"));
  folder.write("data_batch_2.bin", record + record);
  CHECK_THROWS_WITH(scan_cifar_folder(folder / "."),
                    Says("data_batch_2.bin: the file is cut off", "2 images"));
}

/// Three images of two people. `order` lists the keys as they lie in the file.
void write_faces(const fs::path& path, const std::vector<std::uint64_t>& order) {
  const Bytes image = encode_png(noise(2, 2, 3, 0));
  const std::vector<ImageRecord> records = {{.labels = {4, 6}},
                                            {.labels = {7}, .image = image},
                                            {.labels = {7, 0.5}, .image = image},
                                            {.labels = {8, 1}, .image = image},
                                            {.labels = {1, 3}},
                                            {.labels = {3, 4}}};
  RecordWriter writer(path);
  for (const std::uint64_t key : order) writer.write(key, pack_image_record(records[key]));
  writer.commit();
}

TEST_CASE("InsightFace's header says which records are images, wherever it lies") {
  const Scratch folder;
  const fs::path index = GENERATE(false, true) ? folder / "faces.idx" : fs::path();
  using Keys = std::vector<std::uint64_t>;
  write_faces(folder / "faces.rec",
              GENERATE(Keys{0, 1, 2, 3, 4, 5}, Keys{1, 2, 3, 0, 4, 5}, Keys{0, 1, 2, 3}, Keys{1, 2, 3, 0}));
  const auto dataset = open_record_dataset(folder / "faces.rec", index);
  CHECK(labels_of(*dataset) == Labels{7, 7, 8});
  CHECK_THROWS_WITH(dataset->get(3), Says("no image 3"));
  write_faces(folder / "faces.rec", {0, 1, 2});
  CHECK_THROWS_WITH(open_record_dataset(folder / "faces.rec", index),
                    Says("faces.rec: record 0 is an InsightFace header for the images 1 to 3, but 2"));
}

class Made final : public ArrayDataset {
 public:
  using Get = std::function<void(std::size_t, SampleWriter&)>;
  Made(std::vector<Field> fields, Get get) : fields_(std::move(fields)), get_(std::move(get)) {}

  [[nodiscard]] std::size_t size() const override { return 10; }
  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  void get(std::size_t index, SampleWriter& sample) const override { get_(index, sample); }

 private:
  std::vector<Field> fields_;
  Get get_;
};

struct Numbered final : Dataset {
  [[nodiscard]] std::size_t size() const override { return 10; }
  [[nodiscard]] Sample get(std::size_t index) const override {
    return {.image = noise(6, 6, 3, index), .label = static_cast<std::int64_t>(index)};
  }
};

TEST_CASE("rows of arrays are shuffled and sharded as images are") {
  const LoaderOptions options{.batch_size = 2,
                              .image_shape = {3, 6, 6},
                              .shuffle = true,
                              .seed = 5,
                              .last_batch = GENERATE(LastBatch::smaller, LastBatch::wrap, LastBatch::drop),
                              .shard = GENERATE(0, 1),
                              .shards = 2};
  const Array rows = reshape(arange(30, {.dtype = DType::float16}), {10, 3});
  ArrayLoader loader(make_array_dataset({rows, arange(10), zeros({10, 0})}), options);
  Loader images(std::make_shared<Numbered>(), options);
  for (const int epoch : {0, 3}) {
    std::int64_t index = 0;
    for (const ArrayBatch& batch : loader.epoch(epoch)) {
      const Batch expected = images.batch(epoch, index++);
      CHECK(batch.arrays.at(1).to_vector<std::int64_t>() == expected.labels.to_vector<std::int64_t>());
      CHECK(batch.arrays[0].dtype() == DType::float16);
      CHECK(batch.arrays[0].to_vector<float>() == take(rows, expected.labels).to_vector<float>());
      CHECK(batch.filler == expected.filler);
    }
    CHECK(index == images.batches_per_epoch());
  }
  CHECK_THROWS_WITH(make_array_dataset({rows, arange(9)}), Says("(10, 3) and (9)"));
}

TEST_CASE("a pair of images gets two augmentations, whatever the threads") {
  const auto pairs = std::make_shared<Made>(
      std::vector<Field>{{.is_image = true}, {.is_image = true}, {.shape = {2}, .dtype = DType::int64}},
      [](std::size_t index, SampleWriter& sample) {
        sample.set_image(0, noise(6, 6, 3, index));
        sample.set_image(1, noise(6, 6, 3, index));
        sample.values<std::int64_t>(2)[0] = static_cast<std::int64_t>(sample.seed());
      });
  LoaderOptions options{
      .batch_size = 10, .image_shape = {3, 4, 4}, .augment = {.random_crop = true}, .threads = 1};
  const ArrayBatch batch = ArrayLoader(pairs, options).batch(1, 0);
  const std::vector<float> first = batch.arrays[0].to_vector<float>();
  CHECK(first == Loader(std::make_shared<Numbered>(), options).batch(1, 0).images.to_vector<float>());
  CHECK(first != batch.arrays[1].to_vector<float>());
  const Labels seeds = batch.arrays[2].to_vector<std::int64_t>();
  CHECK(std::ranges::count(seeds, 0) == 10);  // what was not written
  CHECK(std::set(seeds.begin(), seeds.end()).size() == 11);

  options.threads = 3;
  ArrayLoader again(pairs, options);
  CHECK(again.batch(1, 0).arrays[1].to_vector<float>() == batch.arrays[1].to_vector<float>());
  CHECK(again.batch(1, 0).arrays[2].to_vector<std::int64_t>() == seeds);
  CHECK(again.batch(2, 0).arrays[2].to_vector<std::int64_t>() != seeds);
}

TEST_CASE("a data set that misuses a field is told which, and a bad sample leaves nothing behind") {
  const auto load = [](const Made::Get& get, bool skip = false) {
    ArrayLoader loader(std::make_shared<Made>(std::vector<Field>{{.shape = {2}}}, get),
                       {.batch_size = 10, .skip_bad_samples = skip});
    return loader.batch(0, 0).arrays[0].to_vector<float>();
  };
  CHECK_THROWS_WITH(load([](std::size_t, SampleWriter&) {}), Says("sample 0: ", "did not write field 0"));
  CHECK_THROWS_WITH(load([](std::size_t, SampleWriter& s) { s.values<double>(0)[0] = 1; }),
                    Says("field 0 is float32, but was written as float64"));
  CHECK_THROWS_WITH(load([](std::size_t, SampleWriter& s) { s.values<float>(1)[0] = 1; }),
                    Says("no field 1"));
  CHECK_THROWS_WITH(load([](std::size_t, SampleWriter& s) { s.set_image(0, {}); }), Says("not an image"));
  const std::vector<float> values = load(
      [](std::size_t index, SampleWriter& sample) {
        sample.values<float>(0)[index == 4 ? 1 : 0] = 1;
        if (index == 4) throw Error("bad");
      },
      true);
  CHECK(std::ranges::count(values, 1) == 10);
  CHECK_THROWS_WITH(ArrayLoader(std::make_shared<Made>(std::vector<Field>{}, nullptr), {}), Says("fields"));
}

}  // namespace
}  // namespace sluice::io::testing::sources_test
