#include <sluice/io/recordio.h>

#include <algorithm>

#include "tests/io/support.h"

namespace sluice::io::testing::im2rec_test {
namespace {

/// Runs the program in a folder of three images.
class Im2rec {
 protected:
  Im2rec() {
    folder.write("pets/cat/b.JPG", cat);
    folder.write("pets/dog/2020 trip/a, b.png", dog);
    folder.write("pets/dog/c.jpeg", puppy);
  }

  /// Returns what it prints. A failure must be one line on stderr and the status 1.
  std::string run(const std::string& arguments, bool succeeds = true, const std::string& before = "") {
    const Scratch output;
    const std::string command = "cd '" + (folder / "").string() + "' && " + before + "'" + program.string() +
                                "' " + arguments + " >'" + (output / "out").string() + "' 2>'" +
                                (output / "err").string() + "'";
    const int status = std::system(command.c_str());
    const Bytes errors = read_file(output / "err");
    const Bytes printed = succeeds ? read_file(output / "out") : errors;
    CAPTURE(arguments, std::string(errors.begin(), errors.end()));
    REQUIRE(WIFEXITED(status));
    REQUIRE(WEXITSTATUS(status) == (succeeds ? 0 : 1));
    CHECK(std::ranges::count(errors, '\n') == (succeeds ? 0 : 1));
    return {printed.begin(), printed.end()};
  }

  std::string fail(const std::string& arguments, const std::string& before = "") {
    return run(arguments, false, before);
  }

  void expect(const std::vector<ImageRecord>& records) {
    const RecordReader reader(folder / "out.rec", folder / "out.idx");
    REQUIRE(reader.size() == records.size());
    for (std::size_t i = 0; i < records.size(); ++i) CHECK(reader.read(i) == pack_image_record(records[i]));
  }

  fs::path program = path_from("SLUICE_IM2REC");
  Scratch folder;
  Bytes cat = encode_jpeg(noise(20, 30, 3, 1));
  Bytes dog = encode_png(noise(40, 10, 1, 2));
  Bytes puppy = encode_jpeg(noise(8, 8, 3, 3));
};

TEST_CASE_METHOD(Im2rec, "im2rec labels folders in sorted order, and keeps the bytes") {
  for (const char* stray : {".git/x.jpg", "cat/._b.JPG", "cat/Thumbs.db", "notes.txt", "cow/empty.txt"}) {
    folder.write(fs::path("pets") / stray, bytes("no image"));
  }
  CHECK_THAT(run("pets/ out.rec"), Says("label 0: cat (1", "label 1: cow (0", "label 2: dog (2",
                                        "skipped 2 hidden", "Thumbs.db", "notes.txt", "wrote 3 images"));
  expect({{.labels = {0}, .id = 0, .image = cat},
          {.labels = {2}, .id = 1, .image = dog},
          {.labels = {2}, .id = 2, .image = puppy}});
}

TEST_CASE_METHOD(Im2rec, "im2rec keeps the order of many images") {
  std::vector<ImageRecord> records;
  for (std::size_t i = 0; i < 200; ++i) {
    records.push_back({.labels = {0}, .id = i, .image = encode_png(noise(2, 2, 1, i))});
    folder.write("many/one/" + std::to_string(1000 + i) + ".png", records.back().image);
  }
  run("many out.rec");
  expect(records);
}

TEST_CASE_METHOD(Im2rec, "im2rec resizes the shorter side") {
  const std::string format = GENERATE("jpeg", "png");
  run("pets out.rec --resize 16 --format " + format);
  const RecordReader reader(folder / "out.rec");
  const Bytes wide = unpack_image_record(reader.read(0)).image;
  const Image tall = decode_image(unpack_image_record(reader.read(1)).image);
  const Image expected = resize(decode_image(cat), 16, 24);
  CHECK(wide == (format == "png" ? encode_png(expected) : encode_jpeg(expected)));
  CHECK(std::vector{tall.height, tall.width, tall.channels} == std::vector{64, 16, 1});
}

TEST_CASE_METHOD(Im2rec, "im2rec reads a list however it was saved") {
  const std::string list =
      GENERATE("7\t3.000000\tcat/b.JPG\n2\t1\t0.5\tdog/2020 trip/a, b.png\n",
               "\xEF\xBB\xBF"
               "7\t3\tcat\\b.JPG\r\n\r\n2\t1\t0.5\tdog\\2020 trip\\a, b.png\r\n\t\t\r\n",
               "7\t3\tcat/b.JPG\r2\t1\t0.5\tdog/2020 trip/a, b.png",
               " 7   3 cat/b.JPG \n# dogs\n#and more\r# 9 1 cat/b.JPG\r2 1\t.5  dog/2020 trip/a, b.png\n",
               "My pets,,,\nid,label,path,\n7.0,3,cat/b.JPG,\n2, 1, 0.5, \"dog/2020 trip/a, b.png\"\n,,,\n",
               "2024 pets\n\"7\";\"3\";\"cat/b.JPG\"\n\"2\";\"1\";\"0.5\";\"dog/2020 trip/a, b.png\"\n");
  CAPTURE(list);
  folder.write("pets/a.lst", bytes(list));
  run("pets/a.lst out.rec");
  expect({{.labels = {3}, .id = 7, .image = cat}, {.labels = {1, 0.5}, .id = 2, .image = dog}});
  CHECK(head(read_file(folder / "out.idx"), 6) == bytes("7\t0\n2\t"));
}

TEST_CASE_METHOD(Im2rec, "im2rec finds a list's images under --root") {
  folder.write("lists/a.lst", bytes("0\t5\t2020 trip/a, b.png\n"));
  run("lists/a.lst out.rec --root pets/dog");
  expect({{.labels = {5}, .image = dog}});
}

TEST_CASE_METHOD(Im2rec, "im2rec names the line of a list that is wrong") {
  const auto [line, cause] = GENERATE(table<std::string, std::string>({
      {"x\t1\tcat/b.JPG", "the id 'x'"},
      {"#REF!\t1\tcat/b.JPG", "the id '#REF!'"},
      {"#N/A\t#N/A\t#N/A", "the id '#N/A'"},
      {"#3\t1\tcat/b.JPG", "the id '#3'"},
      {"x\t1\tcat/b", "the id 'x'"},
      {"1\tcat\tcat/b", "the label 'cat'"},
      {"1.5\t1\tcat/b.JPG", "the id '1.5'"},
      {"cat/b.JPG 1", "the id 'cat/b.JPG'"},
      {"1\tcat\tcat/b.JPG", "the label 'cat'"},
      {"1\tcat/b.JPG", "the label 'cat/b.JPG'"},
      {"1;2,5;cat/b.JPG", "the label '2,5'"},
      {"1\tnan\tcat/b.JPG", "the label 'nan'"},
      {"1\t2", "path is missing"},
      {"1\t2\tcat/c.jpg", "cat/c.jpg: cannot open"},
      {"1\t2\tcat", "is a folder"},
  }));
  const std::string before = GENERATE("\n", "0\t0\tcat/b.JPG\n");
  folder.write("pets/a.lst", bytes(before + line + "\n5\t0\tcat/b.JPG\n"));
  CHECK_THAT(fail("pets/a.lst out.rec"), Says("a.lst, line 2", cause));
}

TEST_CASE_METHOD(Im2rec, "im2rec fails in one line, and leaves an earlier output alone") {
  folder.write("out.rec", bytes("old"));
  folder.write("pets/empty.lst", {});
  folder.write("pets/wide.lst", {0xFF, 0xFE, '0', 0});
  folder.write("pets/twice.lst", bytes("4\t0\tcat/b.JPG\n4\t0\tcat/b.JPG\n"));
  CHECK_THAT(fail(""), Says("input"));
  CHECK_THAT(fail("pets out.rec --shrink"), Says("--shrink"));
  CHECK_THAT(fail("pets out.rec --resize 0"), Says("--resize"));
  CHECK_THAT(fail("pets out.rec --quality 50"), Says("--quality", "--resize"));
  CHECK_THAT(fail("pets pets/empty.lst"), Says("must end in .rec"));
  CHECK_THAT(fail("pets no/out.rec"), Says("no/out.rec", "cannot create"));
  CHECK_THAT(fail("absent out.rec"), Says("absent", "No such file"));
  CHECK_THAT(fail("pets/cat out.rec"), Says("pets/cat", "no images"));
  CHECK_THAT(fail("pets/empty.lst out.rec"), Says("empty.lst", "no lines"));
  CHECK_THAT(fail("pets/wide.lst out.rec"), Says("wide.lst", "UTF-8"));
  CHECK_THAT(fail("pets/twice.lst out.rec"), Says("line 2", "line 1 has the id 4"));
  CHECK_THAT(fail("pets out.rec --overwrite", "trap '' XFSZ && ulimit -f 1 && "),
             Says("out.rec", "cannot write"));
  folder.write("pets/dog/z.jpg", head(cat, cat.size() / 2));
  CHECK_THAT(fail("pets out.rec"), Says("out.rec exists", "--overwrite"));
  CHECK_THAT(fail("pets out.rec --overwrite"), Says("z.jpg", "cannot decode"));
  CHECK(read_file(folder / "out.rec") == bytes("old"));
  CHECK(folder.names() == std::set<std::string>{"out.rec", "pets"});
}

}  // namespace
}  // namespace sluice::io::testing::im2rec_test
