#include <sluice/io/folder.h>
#include <sluice/io/loader.h>

#include "tests/io/support.h"

namespace sluice::io::testing::folder_test {
namespace {

class Pets {
 protected:
  Pets() {
    folder.write("pets/dog/été 2020/a.PNG", encode_png(dog));
    folder.write("pets/cat/b.JpEg", encode_jpeg(noise(20, 30, 3, 1)));
    for (const char* stray : {".DS_Store", "cat/.DS_Store", "cat/._b.JpEg", "__MACOSX/cat/b.jpg",
                              "cow/Thumbs.db", "labels.csv"}) {
      folder.write(fs::path("pets") / stray, bytes("no image"));
    }
  }

  Scratch folder;
  Image dog = noise(40, 10, 1, 2);
};

TEST_CASE_METHOD(Pets, "a folder's classes are sorted, and its strays are skipped") {
  fs::create_directory_symlink("..", folder / "pets/dog/up");
  const ImageFolder found = scan_image_folder(folder / "pets");
  CHECK(found.classes == std::vector<std::string>{"cat", "cow", "dog"});
  CHECK(found.skipped.at("hidden").size() == 4);
  CHECK(found.skipped.at("outside the class folders") == std::vector{folder / "pets/labels.csv"});
  CHECK(found.skipped.at("not named as images") == std::vector{folder / "pets/cow/Thumbs.db"});
  CHECK(found.skipped.at("linked in a loop") == std::vector{folder / "pets/dog/up"});

  const auto dataset = open_folder_dataset(folder / "pets");
  REQUIRE(dataset->size() == 2);
  CHECK(dataset->get(0).label == 0);
  CHECK(dataset->get(1).label == 2);
  CHECK(dataset->get(1).image.pixels == dog.pixels);
  CHECK_THROWS_WITH(dataset->get(2), Says("no image 2"));
}

TEST_CASE_METHOD(Pets, "a folder can take another's classes") {
  const ImageFolder found = scan_image_folder(folder / "pets", {"ant", "dog", "cow", "cat"});
  CHECK(found.images.at(0).label == 3);
  CHECK(found.images.at(1).label == 1);
  CHECK_THROWS_WITH(scan_image_folder(folder / "pets", {"cat", "dog"}), Says("pets/cow", "2 classes"));
}

TEST_CASE_METHOD(Pets, "an image that cannot be decoded is a bad sample, and is not left out") {
  folder.write("pets/cow/a.WebP", bytes("RIFF....WEBP"));
  const auto dataset = open_folder_dataset(folder / "pets");
  REQUIRE(dataset->size() == 3);
  CHECK_THROWS_WITH(dataset->get(1), Says("cannot decode the WebP"));
}

TEST_CASE_METHOD(Pets, "a folder without classes is refused") {
  CHECK_THROWS_WITH(open_folder_dataset(folder / "absent"), Says("absent", "No such file"));
  CHECK_THROWS_WITH(open_folder_dataset(folder / "pets/labels.csv"), Says("labels.csv", "Not a directory"));
  CHECK_THROWS_WITH(open_folder_dataset(folder / "pets/cat"), Says("pets/cat", "folders of their class"));
}

TEST_CASE_METHOD(Pets, "images of any size and kind make a batch, and a bad one is named once") {
  const fs::path empty = folder.write("pets/cow/empty.jpg", {});
  Loader loader(open_folder_dataset(folder / "pets"),
                {.image_shape = {3, 16, 16}, .shorter_side = 18, .skip_bad_samples = true});
  const Batch batch = loader.batch(0, 0);
  batch.images.wait();
  CHECK(batch.images.shape() == Shape{3, 3, 16, 16});
  CHECK(loader.skipped() == std::vector{empty.string() + ": the file is empty"});
}

}  // namespace
}  // namespace sluice::io::testing::folder_test
