#include <sluice/io/dataset.h>
#include <sluice/io/recordio.h>
#include <zlib.h>

#include <cmath>
#include <numeric>

#include "tests/io/support.h"

namespace sluice::io::testing::dataset_test {
namespace {

Bytes idx(const std::vector<std::uint32_t>& sizes, const Bytes& values) {
  Bytes file{0, 0, 0x08, static_cast<std::uint8_t>(sizes.size())};
  for (const std::uint32_t size : sizes) file = file + big_endian(size);
  return file + values;
}

Bytes gzipped(const Bytes& contents) {
  const Scratch folder;
  gzFile file = gzopen((folder / "a.gz").c_str(), "wb");
  gzwrite(file, contents.data(), static_cast<unsigned>(contents.size()));
  gzclose(file);
  return read_file(folder / "a.gz");
}

Bytes two_images() { return idx({2, 2, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}); }

TEST_CASE("IDX files are read, plain or gzipped") {
  const bool zip = GENERATE(false, true);
  const Scratch folder;
  const auto dataset = open_idx_dataset(folder.write("images", zip ? gzipped(two_images()) : two_images()),
                                        folder.write("labels", idx({2}, {4, 200})));
  REQUIRE(dataset->size() == 2);
  const Sample sample = dataset->get(1);
  CHECK(sample.label == 200);
  CHECK(std::vector{sample.image.height, sample.image.width, sample.image.channels} == std::vector{2, 3, 1});
  CHECK(sample.image.pixels == Bytes{7, 8, 9, 10, 11, 12});
  CHECK_THROWS_WITH(dataset->get(2), Says("images", "no image 2"));
}

TEST_CASE("bad IDX files are refused when they are opened") {
  const Scratch folder;
  const fs::path labels = folder.write("labels", idx({2}, {4, 5}));
  const auto open = [&](const Bytes& images) {
    return open_idx_dataset(folder.write("pictures", images), labels);
  };
  CHECK_THROWS_WITH(open_idx_dataset(folder / "absent", labels), Says("absent", "No such file"));
  CHECK_THROWS_WITH(open_idx_dataset(folder / ".", labels), Says("directory"));
  CHECK_THROWS_WITH(open({}), Says("pictures", "empty"));
  CHECK_THROWS_WITH(open(bytes("<html>")), Says("pictures", "not an IDX file"));
  CHECK_THROWS_WITH(open({0, 0, 0x0D, 1}), Says("pictures", "0x0d"));
  CHECK_THROWS_WITH(open(two_images() + Bytes{0}), Says("pictures", "too long"));
  CHECK_THROWS_WITH(open(idx({1U << 31U, 1U << 31U, 4}, {})), Says("pictures", "cut off"));
  CHECK_THROWS_WITH(open(idx({2, 0, 3}, {})), Says("pictures", "no values"));
  CHECK_THROWS_WITH(open(idx({2}, {4, 5})), Says("pictures", "3 axes"));
  CHECK_THROWS_WITH(open(idx({3, 1, 1}, {1, 2, 3})), Says("3 images", "2 labels"));
  for (const Bytes& file : {two_images(), gzipped(two_images())}) {
    for (std::size_t size = 4; size < file.size(); ++size)
      CHECK_THROWS_WITH(open(head(file, size)), Says("pictures", "cut off"));
  }
  Bytes damaged = gzipped(two_images());
  damaged[damaged.size() - 6] ^= 1U;  // in the checksum
  CHECK_THROWS_WITH(open(damaged), Says("pictures", "incorrect data check"));
}

TEST_CASE("the Fashion-MNIST subset holds the first images of the full set") {
  // The sums are of the same images and labels in the full files.
  const auto [name, size, pixels, labels] =
      GENERATE(table<std::string, std::size_t, std::int64_t, std::int64_t>(
          {{"train", 10'000, 572'388'787, 45'157}, {"t10k", 2'000, 114'763'281, 8'878}}));
  const fs::path folder = path_from("SLUICE_FASHION_MNIST");
  const auto dataset =
      open_idx_dataset(folder / (name + "-images-idx3-ubyte.gz"), folder / (name + "-labels-idx1-ubyte.gz"));
  REQUIRE(dataset->size() == size);
  std::int64_t pixel_sum = 0;
  std::int64_t label_sum = 0;
  for (std::size_t i = 0; i < size; ++i) {
    const Sample sample = dataset->get(i);
    pixel_sum = std::accumulate(sample.image.pixels.begin(), sample.image.pixels.end(), pixel_sum);
    label_sum += sample.label;
  }
  CHECK(pixel_sum == pixels);
  CHECK(label_sum == labels);
}

TEST_CASE("a record is a sample if it has one whole label") {
  const Scratch folder;
  const Image image = noise(3, 4, 3, 1);
  RecordWriter writer(folder / "a.rec");
  for (const std::vector<float>& labels :
       std::vector<std::vector<float>>{{7}, {2.5}, {NAN}, {INFINITY}, {1, 2}}) {
    writer.write(0, pack_image_record({.labels = labels, .image = encode_png(image)}));
  }
  writer.commit();
  const auto dataset = open_record_dataset(folder / "a.rec");
  CHECK(dataset->get(0).label == 7);
  CHECK(dataset->get(0).image.pixels == image.pixels);
  CHECK_THROWS_WITH(dataset->get(1), Says("2.5 is not a whole number"));
  CHECK_THROWS_WITH(dataset->get(2), Says("nan is not a whole number"));
  CHECK_THROWS_WITH(dataset->get(3), Says("out of range"));
  CHECK_THROWS_WITH(dataset->get(4), Says("2 labels"));
}

}  // namespace
}  // namespace sluice::io::testing::dataset_test
