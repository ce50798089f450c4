#include <sluice/io/recordio.h>

#include <atomic>
#include <thread>

#include "tests/io/support.h"

namespace sluice::io::testing::recordio_test {
namespace {

Bytes magic() { return {0x0A, 0x23, 0xD7, 0xCE}; }

/// Records, and below them the file that the format's description gives for them.
std::vector<Bytes> example_records() {
  return {bytes("hello"), {}, bytes("abcd") + magic() + magic() + bytes("z"), bytes("x") + magic(), magic()};
}

Bytes example_file() {
  return magic() + Bytes{5, 0, 0, 0x00, 'h', 'e', 'l', 'l', 'o', 0, 0, 0} +      // at 0
         magic() + Bytes{0, 0, 0, 0x00} +                                        // at 16
         magic() + Bytes{4, 0, 0, 0x20, 'a', 'b', 'c', 'd'} +                    // at 24, in three parts
         magic() + Bytes{0, 0, 0, 0x40} +                                        //
         magic() + Bytes{1, 0, 0, 0x60, 'z', 0, 0, 0} +                          //
         magic() + Bytes{5, 0, 0, 0x00, 'x', 0x0A, 0x23, 0xD7, 0xCE, 0, 0, 0} +  // at 56, not aligned
         magic() + Bytes{0, 0, 0, 0x20} + magic() + Bytes{0, 0, 0, 0x60};        // at 72
}

std::vector<Bytes> read_all(const RecordReader& reader) {
  std::vector<Bytes> records(reader.size());
  for (std::size_t i = 0; i < records.size(); ++i) records[i] = reader.read(i);
  return records;
}

TEST_CASE("the writer makes MXNet's bytes and index") {
  const Scratch folder;
  RecordWriter writer(folder / "a.rec");
  std::uint64_t key = 50;
  for (const Bytes& record : example_records()) writer.write(key -= 10, record);
  writer.commit();
  CHECK(read_file(folder / "a.rec") == example_file());
  CHECK(read_file(folder / "a.idx") == bytes("40\t0\n30\t16\n20\t24\n10\t56\n0\t72\n"));
  CHECK(folder.names() == std::set<std::string>{"a.idx", "a.rec"});
  CHECK_THROWS_WITH(writer.write(0, {}), Says("a.rec", "closed"));
}

TEST_CASE("the reader joins parts, with or without an index") {
  const Scratch folder;
  const fs::path path = folder.write("a.rec", example_file());
  const std::vector<Bytes> records = example_records();
  CHECK(read_all(RecordReader(path)) == records);
  const fs::path subset = folder.write("a.idx", bytes("7\t56\r\n\r\n9 24"));
  CHECK(read_all(RecordReader(path, subset)) == std::vector{records[2], records[3]});
  CHECK_THROWS_WITH(RecordReader(path).read(5), Says("a.rec", "no record 5"));
}

TEST_CASE("random records come back, to several threads at once") {
  const Scratch folder;
  std::mt19937 random = seeded(1);
  std::vector<Bytes> records(300);
  RecordWriter writer(folder / "a.rec");
  for (Bytes& record : records) {
    for (auto pieces = random() % 12; pieces > 0; --pieces) {
      record =
          record + (random() % 2 == 0 ? magic() : Bytes(random() % 9, static_cast<std::uint8_t>(random())));
    }
    writer.write(0, record);
  }
  writer.commit();
  const RecordReader reader(folder / "a.rec");
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads)
      thread = std::jthread([&] { right += read_all(reader) == records ? 1 : 0; });
  }
  CHECK(right == 4);
}

TEST_CASE("a bad RecordIO file is refused when it is opened") {
  const Scratch folder;
  CHECK_THROWS_WITH(RecordReader(folder / "no.rec"), Says("no.rec", "No such file"));
  CHECK_THROWS_WITH(RecordReader(folder / "."), Says("is a folder"));
  CHECK_THROWS_WITH(RecordReader(folder.write("a.rec", {})), Says("a.rec", "empty"));
  CHECK_THROWS_WITH(RecordReader(folder.write("a.rec", bytes("0\t1\tcat.jpg\n"))),
                    Says("a.rec", "not a RecordIO"));

  const Bytes file = example_file();
  const fs::path index = folder.write("a.idx", bytes("0\t0\n4\t72\n"));
  for (std::size_t size = 1; size < file.size(); ++size) {
    CAPTURE(size);
    const fs::path path = folder.write("a.rec", head(file, size));
    CHECK_THROWS_WITH(RecordReader(path), Says("a.rec", "cut off"));
    CHECK_THROWS_WITH(RecordReader(path, index), Says("a.rec", "cut off", "a.idx"));
  }
}

TEST_CASE("an index that is cut off is refused, unless it is named as a subset") {
  const Scratch folder;
  const fs::path path = folder.write("a.rec", example_file());
  const Bytes first_two = bytes("0\t0\n1\t16\n");
  CHECK_THROWS_WITH(RecordReader(path, folder.write("a.idx", first_two)), Says("a.idx", "first 2 of the 5"));
  CHECK(RecordReader(path, folder.write("few.idx", first_two)).size() == 2);
  CHECK(RecordReader(path).size() == 5);
}

TEST_CASE("a damaged header names its record, and an index reaches the others") {
  // The magic, a first part that claims to be a middle one, the reverse, and an unknown kind.
  const auto [at, value] = GENERATE(table<std::size_t, int>({{24, 0}, {31, 0x40}, {43, 0x20}, {43, 0x80}}));
  const Scratch folder;
  Bytes file = example_file();
  file[at] = static_cast<std::uint8_t>(value);
  const fs::path path = folder.write("a.rec", file);
  CHECK_THROWS_WITH(RecordReader(path), Says("a.rec", "record 2 has no valid header"));
  const RecordReader reader(path, folder.write("a.idx", bytes("0\t0\n1\t16\n2\t24\n3\t56\n")));
  CHECK_THROWS_WITH(reader.read(2), Says("a.rec", "record 2"));
  CHECK(reader.read(3) == example_records()[3]);
}

TEST_CASE("a bad index names its line") {
  const std::string line = GENERATE("1", "1\tx", "1\t-4", "1\t18", "1\t16\tcat.jpg");
  const Scratch folder;
  CHECK_THROWS_WITH(
      RecordReader(folder.write("a.rec", example_file()), folder.write("a.idx", bytes("0\t0\n" + line))),
      Says("a.idx", "line 2"));
}

TEST_CASE("a writer that is not committed changes nothing") {
  const Scratch folder;
  folder.write("a.rec", bytes("old"));
  {
    RecordWriter writer(folder / "a.rec");
    writer.write(0, Bytes(100'000));
    CHECK(read_file(folder / "a.rec") == bytes("old"));
  }
  fs::create_directory(folder / "a.idx");
  CHECK_THROWS_WITH(RecordWriter(folder / "a.rec"), Says("a.idx", "is a folder"));
  CHECK_THROWS_WITH(RecordWriter(folder / "b.idx"), Says("b.idx", "index"));
  CHECK_THROWS_WITH(RecordWriter(folder / "no/a.rec"), Says("no/a.rec", "cannot create"));
  CHECK(read_file(folder / "a.rec") == bytes("old"));
  CHECK(folder.names() == std::set<std::string>{"a.idx", "a.rec"});
}

TEST_CASE("image records have MXNet's header") {
  const Bytes ids{7, 1, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 0};
  const Bytes three{0, 0, 0x40, 0x40};
  const Bytes half{0, 0, 0, 0x3F};
  const Bytes scalar = Bytes(4) + three + ids + bytes("img");
  const Bytes list_of_one = Bytes{1, 0, 0, 0} + Bytes(4) + ids + three + bytes("img");
  const Bytes list_of_two = Bytes{2, 0, 0, 0} + Bytes(4) + ids + three + half + bytes("img");
  CHECK(pack_image_record({.labels = {3}, .id = 263, .id2 = 9, .image = bytes("img")}) == scalar);
  CHECK(pack_image_record({.labels = {3, 0.5}, .id = 263, .id2 = 9, .image = bytes("img")}) == list_of_two);
  CHECK(unpack_image_record(scalar).labels == std::vector{3.0F});
  CHECK(unpack_image_record(list_of_one).labels == std::vector{3.0F});
  const ImageRecord record = unpack_image_record(list_of_two);
  CHECK(record.labels == std::vector{3.0F, 0.5F});
  CHECK(record.id == 263);
  CHECK(record.id2 == 9);
  CHECK(record.image == bytes("img"));

  CHECK_THROWS_WITH(pack_image_record({}), Says("no label"));
  CHECK_THROWS_WITH(unpack_image_record(head(scalar, 23)), Says("23 bytes"));
  CHECK_THROWS_WITH(unpack_image_record(Bytes(30, 0xFF)), Says("4294967295 labels"));
}

}  // namespace
}  // namespace sluice::io::testing::recordio_test
