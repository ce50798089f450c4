// Files are built here from the formats' specifications. peers.py compares with the formats' own libraries.
#include <sluice/autograd.h>
#include <sluice/io/arrays.h>
#include <sluice/ops.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <numeric>

#include "io/arrays/raw.h"
#include "ops/core/eager.h"
#include "tests/io/support.h"

namespace sluice::io::testing::arrays_test {
namespace {

using Floats = std::vector<float>;
using Longs = std::vector<std::int64_t>;

template <typename T>
Bytes raw(const std::vector<T>& values) {
  const auto* start = reinterpret_cast<const std::uint8_t*>(values.data());
  return {start, start + (values.size() * sizeof(T))};
}
Bytes i32(const std::vector<std::int64_t>& values) {
  return raw(std::vector<std::int32_t>(values.begin(), values.end()));
}
Bytes i64(const Longs& values) { return raw(values); }
Bytes f32(const Floats& values) { return raw(values); }

Bytes bits_of(const Array& array) {
  const detail::ArrayBytes copy(array);
  return raw(std::vector(copy.bytes().begin(), copy.bytes().end()));
}

Bytes safetensors(const std::string& header, const Bytes& values = {}) {
  return i64({std::ssize(header)}) + bytes(header) + values;
}

Bytes npy(const std::string& header, const Bytes& values = {}) {
  return bytes("\x93NUMPY\2") + Bytes{0} + i32({std::ssize(header)}) + bytes(header) + values;
}

constexpr std::int64_t kV1 = 0xF993FAC8;
constexpr std::int64_t kV2 = 0xF993FAC9;
constexpr std::int64_t kV3 = 0xF993FACA;

Bytes mx_shape(const Longs& sizes) { return i32({std::ssize(sizes)}) + i64(sizes); }
/// On the fourth GPU.
Bytes mx_floats() { return i32({2, 3, 0}); }

Bytes params(const std::vector<Bytes>& entries, const std::vector<std::string>& names = {}) {
  Bytes file = i64({0x112, 0, std::ssize(entries)});
  for (const Bytes& entry : entries) file = file + entry;
  file = file + i64({std::ssize(names)});
  for (const std::string& name : names) file = file + i64({std::ssize(name)}) + bytes(name);
  return file;
}

Bytes row_sparse(const Longs& shape, const Longs& rows) {
  return i32({kV2, 1}) + mx_shape({2, 2}) + mx_shape(shape) + mx_floats() + i32({6}) + mx_shape({2}) +
         f32({1, 2, 3, 4}) + i64(rows);
}

/// With the stale count of values that MXNet writes while the array is still being computed.
Bytes csr(const Longs& starts) {
  return i32({kV2, 2}) + mx_shape({0}) + mx_shape({2, 3}) + mx_floats() + i32({6}) + mx_shape({3}) +
         i32({6}) + mx_shape({3}) + f32({7, 8, 9}) + i64(starts) + i64({2, 0, 1});
}

class Files {
 protected:
  ArrayFile load(const Bytes& contents) { return load_arrays(folder.write("a.bin", contents)); }

  Bytes saved(const std::string& extension) {
    save_arrays(folder / ("a" + extension),
                extension == ".npy" ? ArrayFile{.arrays = {small.arrays[0]}} : small);
    return read_file(folder / ("a" + extension));
  }

  Scratch folder;
  ArrayFile small{.arrays = {{"w", array({1, 2, 3, 4, 5, 6}, {2, 3})}, {"step", arange(2)}},
                  .metadata = {{"epoch", "3"}}};
};

TEST_CASE_METHOD(Files, "arrays of every type and shape come back bit for bit, in their order") {
  const std::string extension = GENERATE(".safetensors", ".npz", ".PARAMS");
  std::mt19937 random = seeded(1);
  ArrayFile file;
  std::vector<Bytes> expected;
  for (const DType dtype : {DType::uint8, DType::float32, DType::boolean, DType::float64, DType::float16,
                            DType::bfloat16, DType::int32, DType::int64}) {
    if (dtype == DType::bfloat16 && extension == ".npz") continue;
    for (const Shape& shape : {Shape{3}, Shape{0, 2}, Shape{2, 3, 4, 50}, Shape{1, 1, 2, 1, 1, 1, 3, 1}}) {
      Bytes& values = expected.emplace_back(shape.size() * size_of(dtype));
      for (std::uint8_t& byte : values) byte = random() % (dtype == DType::boolean ? 2 : 256);
      file.arrays.push_back({"größe/\"" + to_string(dtype) + "\" " + to_string(shape),
                             detail::array_from_bytes(std::as_bytes(std::span(values)),
                                                      detail::stored_type_of(dtype), shape, cpu())});
    }
  }
  const fs::path path = folder / ("été 1" + extension);
  save_arrays(path, file);
  const ArrayFile back = load_arrays(path, cpu(1));
  const ArrayFileDescription description = describe_arrays(path);
  CHECK(array_format_of(path) == description.format);
  REQUIRE(back.arrays.size() == file.arrays.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto& [name, value] = back.arrays[i];
    CAPTURE(extension, name);
    CHECK(name == file.arrays[i].name);
    CHECK(value.shape() == file.arrays[i].value.shape());
    CHECK(value.dtype() == file.arrays[i].value.dtype());
    CHECK(value.device() == cpu(1));
    CHECK(bits_of(value) == expected[i]);
    CHECK(description.arrays[i].shape == value.shape());
    CHECK(description.arrays[i].dtype == value.dtype());
  }
}

TEST_CASE_METHOD(Files, "what a format lacks is written as the nearest that it has") {
  save_array(folder / "a.npy", astype(parameter(array({1.5}, {})), DType::bfloat16));
  CHECK(load_array(folder / "a.npy").dtype() == DType::float32);
  CHECK(load_array(folder / "a.npy").shape() == Shape{});
  save_array(folder / "a.params", array({1.5}, {}));
  CHECK(read_file(folder / "a.params") ==
        params({i32({kV2, 0}) + mx_shape({1}) + i32({1, 0, 0}) + f32({1.5})}));
  CHECK(load(saved(".safetensors")).metadata == small.metadata);
  CHECK(load(saved(".npz")).metadata.empty());
  const std::string extension = GENERATE(".safetensors", ".npz", ".params");
  save_arrays(folder / ("none" + extension), {});
  CHECK(load_arrays(folder / ("none" + extension)).arrays.empty());
}

TEST_CASE_METHOD(Files, "an image that is stored with its channels last is saved in row-major order") {
  const Array plain = reshape(arange(24, {}), {1, 2, 3, 4});
  save_array(folder / "a.npy", detail::in_layout(plain, detail::Layout::channels_last, Where::current()));
  CHECK(load_array(folder / "a.npy").to_vector<float>() == plain.to_vector<float>());
}

TEST_CASE_METHOD(Files, "every version of .params is read") {
  const ArrayFile file = load(
      params({i32({2, 1, 2}) + mx_floats() + f32({1, 2}), i32({0}),
              i32({kV1}) + mx_shape({1}) + i32({1, 0, 5}) + Bytes{0xFE}, i32({kV2, 0, 0}),
              i32({kV3, 0}) + mx_shape({}) + mx_floats() + f32({3}), i32({kV3, 0, -1}),
              i32({kV3, 0}) + mx_shape({0, 2}) + mx_floats(), row_sparse({3, 2}, {2, 0}), csr({0, 1, 3})},
             {"v0", "none0", "v1", "none2", "scalar", "none3", "empty", "rows", "csr"}));
  CHECK(file.arrays.size() == 6);
  CHECK(!file.contains("none2"));
  CHECK(file.at("v0").shape() == Shape{1, 2});
  CHECK(file.at("v0").to_vector<float>() == Floats{1, 2});
  CHECK(file.at("v1").item<std::int32_t>() == -2);
  CHECK(file.at("scalar").shape() == Shape{});
  CHECK(file.at("empty").shape() == Shape{0, 2});
  CHECK(file.at("rows").to_vector<float>() == Floats{3, 4, 0, 0, 1, 2});
  CHECK(file.at("csr").to_vector<float>() == Floats{0, 0, 7, 8, 9, 0});
  CHECK(describe_arrays(folder / "a.bin").arrays.back().stored_type == "float32 (CSR)");
  CHECK_THROWS_WITH(file.at("v2"), Says(R"(no array is named "v2")", R"("v0", "v1")"));
}

TEST_CASE("MXNet's oldest file holds six arrays of 0 to 127") {
  const ArrayFile file = load_arrays(path_from("SLUICE_TEST_DATA") / "mxnet/legacy/legacy_ndarray.v0");
  Floats expected(128);
  std::iota(expected.begin(), expected.end(), 0);
  REQUIRE(file.arrays.size() == 6);
  for (int i = 0; i < 6; ++i) {
    CHECK(file.at("arr_" + std::to_string(i)).dtype() == DType::float32);
    CHECK(file.at("arr_" + std::to_string(i)).to_vector<float>() == expected);
  }
}

TEST_CASE_METHOD(Files, "headers may be written in other ways than ours") {
  CHECK(load(npy(R"({"shape":(2L,1L),"fortran_order":False,"descr":"=f4"})", f32({1, 2})))
            .at("arr_0")
            .shape() == Shape{2, 1});
  const ArrayFile file = load(safetensors(
      R"({"__metadata__":null, "a":{"extra":[{"shape":1.5}],"data_offsets":[0,2],"shape":[2],"dtype":"BOOL"}} )",
      {0, 7}));
  CHECK(bits_of(file.at("a")) == Bytes{0, 1});
  // These lengths start as the other formats' magic numbers do.
  std::string header = "{}";
  header.resize(0x112, ' ');
  CHECK(load(safetensors(header)).arrays.empty());
}

TEST_CASE_METHOD(Files, "a wrong header is refused with the file, the place and the cause") {
  const auto tensor = [](const std::string& type, const std::string& shape, const std::string& offsets) {
    return R"("a":{"dtype":")" + type + R"(","shape":[)" + shape + R"(],"data_offsets":[)" + offsets + "]}";
  };
  const auto one = [&](const std::string& type, const std::string& shape, const std::string& offsets) {
    return safetensors("{" + tensor(type, shape, offsets) + "}", i64({-1}));
  };
  const auto numpy = [](const std::string& type, const std::string& shape) {
    return npy("{'descr': " + type + ", 'fortran_order': False, 'shape': (" + shape + ")}", f32({1}));
  };
  const std::vector<std::pair<Bytes, std::string>> cases = {
      {bytes("<html>"), R"(at byte 0 it has "<html>")"},
      {bytes("version https://git-lfs.github.com/spec/v1"), "git lfs pull"},
      {one("F32", "2", "0,4"), R"(array "a": float32 (2) takes 8 bytes, but its offsets are 0 and 4)"},
      {one("F32", "250000000000", "0,1000000000000"), R"(array "a": the file is cut off at byte)"},
      {one("F32", "4294967296,4294967296", "0,0"), "too many elements"},
      {one("F32", "1,1,1,1,1,1,1,1,2", "0,8"), R"(array "a": a shape has at most 8 axes)"},
      {one("F32", "-2", "0,8"), "malformed shape"},
      {one("F32", "[2]", "0,8"), "malformed shape"},
      {one("F32", "2", "0"), "lacks dtype, shape or data_offsets"},
      {one("F32", "1", "4,8"), "but what comes before it ends at byte"},
      {one("F32", "1", "0,4"), "but the file goes on"},
      {one("C64", "1", "0,8"), R"(the type "C64")"},
      {one("U64", "1", "0,8"), "element 0 is 18446744073709551615"},
      {safetensors("{" + tensor("U8", "1", "0,1") + "," + tensor("U8", "1", "1,2") + "}", {1, 2}),
       "two arrays"},
      {safetensors("{" + tensor("U8", "1", "0,1") + "," + tensor("U8", "1", "0,1") + "}", {1}),
       "starts at byte"},
      {safetensors(R"({"a":3})"), "not a JSON object"},
      {safetensors(R"({"a"3})"), "not valid JSON at byte 12"},
      {safetensors(R"({"__metadata__":{"epoch":3}})"), R"("epoch" is not a string)"},
      {safetensors(R"({"a":{"b":)" + std::string(100'000, '[')), "nested more than 16 deep"},
      {numpy("'|O'", "1,"), "pickled Python objects"},
      {numpy("'<U1'", "1,"), "describes text"},
      {numpy("[('a', '<f4')]", "1,"), "structured array"},
      {numpy("'<f4'", "1000000000000,"), "cut off at byte"},
      {numpy("'<f4'", "-1,"), "negative size"},
      {numpy("'<f4'", "1,1,1,1,1,1,1,1,1"), "at most 8 axes"},
      {numpy("'<f2'", "1,"), "2 more bytes follow"},
      {npy("{'descr': '<f4', 'shape': ()}"), "fortran_order"},
      {i64({0x112, 0, 1LL << 60}), "byte 16 gives"},
      {params({i32({kV2, 0}) + mx_shape({1LL << 40}) + mx_floats()}),
       "array 0 at byte 24: the file is cut off"},
      {params({i32({kV2, 0, 9})}), "9 axes, and the limit is 8"},
      {params({i32({kV2, 0}) + mx_shape({1}) + i32({1, 0, 13})}), "unknown type 13"},
      {params({i32({0})}, {"a", "b"}), "there are 2 for 1 arrays"},
      {params({row_sparse({1LL << 31, 2}, {0, 1})}), "limit of 8 GiB"},
      {params({row_sparse({3, 2}, {0, 3})}), "the index 3 is outside the shape (3, 2)"},
      {params({row_sparse({3, 300}, {0, 1})}), "array 0 at byte 24: the file is cut off"},
      {params({csr({0, 4, 3})}), "row starts"},
  };
  for (const auto& [contents, cause] : cases) CHECK_THROWS_WITH(load(contents), Says("a.bin: ", cause));
}

TEST_CASE_METHOD(Files, "a zip archive's sizes and checksums are checked") {
  const Bytes file = saved(".npz");
  const auto directory = std::ranges::search(file, bytes("PK\1\2")).begin() - file.begin();
  Bytes bomb = file;
  bomb[directory + 10] = 8;     // deflated
  bomb[directory + 27] = 0x7F;  // to 2 GB
  CHECK_THROWS_WITH(load(bomb), Says(R"(a.bin: member "w.npy" at byte 0)", "cannot unpack to"));
  Bytes flipped = file;
  *std::ranges::search(flipped, f32({5, 6})).begin() ^= 1U;
  CHECK_THROWS_WITH(load(flipped), Says(R"(a.bin: array "w")", "checksum"));
}

TEST_CASE_METHOD(Files, "a cut-off file of arrays is an error, and a damaged one never a crash") {
  const std::string extension = GENERATE(".safetensors", ".npy", ".npz", ".params", "sparse");
  CAPTURE(extension);
  const Bytes file = extension == "sparse" ? params({row_sparse({3, 2}, {2, 0}), csr({0, 1, 3})}, {"a", "b"})
                                           : saved(extension);
  for (std::size_t size = 1; size < file.size(); ++size) {
    CHECK_THROWS_WITH(load(head(file, size)), Says("a.bin: ", "byte"));
  }
  std::mt19937 random = seeded(2);
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    Bytes damaged = file;
    for (int i = 0; i <= trial % 3; ++i) damaged[random() % file.size()] ^= 1U << (random() % 8);
    try {
      const ArrayFileDescription description = describe_arrays(folder.write("a.bin", damaged));
      const auto is_large = [](const ArrayDescription& array) { return array.shape.size() > 100'000; };
      if (std::ranges::any_of(description.arrays, is_large)) {
        CHECK(extension == "sparse");
      } else {
        load_arrays(folder / "a.bin");
      }
    } catch (const Error& error) {
      CHECK_THAT(error.what(), Says("a.bin: ") && !Says("\n"));
      ++refused;
    }
  }
  CHECK(refused > 300);
}

/// While it exists, writes fail as they do on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{.rlim_cur = bytes, .rlim_max = before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    static_cast<void>(std::signal(SIGXFSZ, handler_));
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;

 private:
  rlimit before_{};
  void (*handler_)(int);
};

TEST_CASE_METHOD(Files, "a save that runs out of room leaves the earlier file whole, and says so") {
  const std::string extension = GENERATE(".safetensors", ".npy", ".npz", ".params");
  const Array larger = ones({GENERATE(100, 100'000)});  // one fails as it is closed, one as it is written
  const Bytes earlier = saved(extension);
  const auto save = [&] {
    const FileSizeLimit limit(200);
    save_array(folder / ("a" + extension), larger);
  };
  CHECK_THROWS_WITH(save(), Says("a" + extension + ": cannot write", "the earlier file is unchanged"));
  CHECK(read_file(folder / ("a" + extension)) == earlier);
  CHECK(folder.names().size() == 1);
}

TEST_CASE_METHOD(Files, "what cannot be saved leaves no file") {
  const Array one = ones({1});
  const fs::path path = folder / "a.safetensors";
  CHECK_THROWS_WITH(save_arrays(folder / "a.pt", small), Says("a.pt: ", ".safetensors, .npy"));
  CHECK_THROWS_WITH(save_arrays(folder / "a.npy", small), Says("a.npy: ", "one array, but there are 2"));
  CHECK_THROWS_WITH(save_arrays(folder / "no/a.npz", small), Says("no/a.npz: cannot create"));
  CHECK_THROWS_WITH(save_arrays(path, {.arrays = {{"w", one}, {"w", one}}}), Says("two arrays", "\"w\""));
  CHECK_THROWS_WITH(save_arrays(path, {.arrays = {{"w", Array()}}}), Says("\"w\"", "is undefined"));
  CHECK_THROWS_WITH(save_arrays(path, {.arrays = {{"\xFF", one}}}), Says("a.safetensors: ", "UTF-8"));
  CHECK_THROWS_WITH(save_arrays(path, {.arrays = {{"__metadata__", one}}}), Says("reserves"));
  CHECK(folder.names().empty());
  save_arrays(path, small);
  CHECK_THROWS_WITH(load_array(path), Says("a.safetensors: one array is needed, but it holds 2"));
}

TEST_CASE("an index loads all its shards, and names one that is wrong") {
  const Scratch folder;
  save_arrays(folder / "1.safetensors", {.arrays = {{"b", ones({2})}, {"a", ones({3})}}});
  save_arrays(folder / "2.safetensors", {.arrays = {{"c", arange(4)}}});
  const auto load = [&](const std::string& entries) {
    folder.write("m.safetensors.index.json",
                 bytes(R"({"weight_map": {"a": "1.safetensors", )" + entries + "}}"));
    return load_arrays(folder / "m.safetensors.index.json");
  };
  const ArrayFile whole = load(R"("b": "1.safetensors", "c": "2.safetensors")");
  CHECK(whole.arrays.size() == 3);
  CHECK(whole.at("c").to_vector<std::int64_t>() == Longs{0, 1, 2, 3});
  CHECK(array_format_of(folder / "m.safetensors.index.json") == ArrayFormat::safetensors);
  CHECK_THROWS_WITH(load(R"("d": "2.safetensors")"), Says("2.safetensors", "lacks \"d\""));
  CHECK_THROWS_WITH(load(R"("c": "3.safetensors")"), Says("3.safetensors", "No such file"));
  CHECK_THROWS_WITH(load(R"("c": "../2.safetensors")"), Says("not in this folder"));
}

}  // namespace
}  // namespace sluice::io::testing::arrays_test
