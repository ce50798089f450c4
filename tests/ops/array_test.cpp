// What an array is apart from arithmetic: making, reading, writing, viewing and printing one.
#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <iomanip>
#include <limits>
#include <sstream>

#include "engine/scheduler/scheduler.h"
#include "ops/core/array_data.h"
#include "ops/core/eager.h"
#include "tests/support/arrays.h"

namespace sluice::testing::array_test {
namespace {

using Integers = std::vector<std::int64_t>;

std::string printed(const Array& array) { return (std::ostringstream() << array).str(); }

TEST_CASE("new arrays have the shape, type, device and values asked for") {
  const Array filled = full({2, 3}, 2.5);
  CHECK(filled.shape() == Shape{2, 3});
  CHECK(filled.dtype() == DType::float32);
  CHECK(filled.device() == default_device());
  CHECK(values(filled) == Floats(6, 2.5F));
  CHECK(values(zeros({100001})) == Floats(100001, 0));
  CHECK(ones({}).item<float>() == 1);
  CHECK(values(ones({4, 0})).empty());
  CHECK(full({2}, -0x1p40, {.dtype = DType::int64}).to_vector<std::int64_t>() == Integers(2, -(1LL << 40)));

  Integers exact{INT64_MAX, INT64_MIN, 3};
  const Array copied = array(exact, {3});
  const Integers before = std::exchange(exact, {0, 0, 0});
  CHECK(copied.to_vector<std::int64_t>() == before);
}

TEST_CASE("values that are given no shape make one axis") {
  CHECK(array({1, 2, 3}).shape() == Shape{3});
  CHECK(array(std::vector<std::int64_t>{4, 5}).to_vector<std::int64_t>() == std::vector<std::int64_t>{4, 5});
}

TEST_CASE("floats become integers towards zero, within the integers' range") {
  const Array floats =
      array({1.9F, -1.9F, 1e30F, -std::numeric_limits<float>::infinity(), std::nanf("")}, {5});
  const Integers expected{1, -1, INT64_MAX, INT64_MIN, 0};
  CHECK(floats.to_vector<std::int64_t>() == expected);
  CHECK(astype(floats, DType::int64).to_vector<std::int64_t>() == expected);
}

TEST_CASE("a write shows through every handle, and not in what was computed before it") {
  Array a = array({1, 2, 3}, {3});
  const Array handle = a;
  const Array copied = copy(a);
  const Array doubled = a * 2;
  a += 10;
  CHECK(values(handle) == Floats{11, 12, 13});
  CHECK(values(copied) == Floats{1, 2, 3});
  CHECK(values(doubled) == Floats{2, 4, 6});
}

TEST_CASE("queued reads and writes of large arrays keep the program's order") {
  Array counter = zeros({50000});
  std::vector<Array> seen;
  for (int i = 0; i < 50; ++i) {
    seen.push_back(to_device(counter + 0, cpu()));
    counter += 1;
  }
  for (int i = 0; i < 50; ++i) CHECK(values(seen[i]) == Floats(50000, static_cast<float>(i)));
}

TEST_CASE("assign broadcasts, converts and moves") {
  Array target = zeros({2, 2});
  CHECK(values(target.assign(array({1, 2}, {2, 1}))) == Floats{1, 1, 2, 2});
  CHECK(values(target.assign(array(Integers{3, 4}, {2}, cpu()))) == Floats{3, 4, 3, 4});
  CHECK(values(target.assign(target)) == Floats{3, 4, 3, 4});
  Array on_host = zeros({2, 2}, {.dtype = DType::int64, .device = cpu()});
  CHECK(on_host.assign(target / 2).to_vector<std::int64_t>() == Integers{1, 2, 1, 2});
  CHECK(on_host.device() == cpu());
}

TEST_CASE("a reshaped array shares its storage") {
  Array a = array({1, 2, 3, 4}, {4});
  Array view = reshape(a, {2, -1});
  view *= array({1, 10}, {2});
  CHECK(values(a) == Floats{1, 20, 3, 40});
  a -= 1;
  CHECK(values(view) == Floats{0, 19, 2, 39});
  Array row = reshape(a, {1, 4});
  row += a;
  CHECK(values(a) == Floats{0, 38, 4, 78});
}

TEST_CASE("a tiny call keeps the program's order, and is not taken for a like one") {
  const Array x = ones({4}, {.device = cpu()});
  CHECK(values(x + 2) == Floats(4, 3));
  CHECK(values(x + 3) == Floats(4, 4));
  CHECK(values(x - 3) == Floats(4, -2));
  CHECK(values(3 - x) == Floats(4, 2));
  CHECK(values(ones({2, 2}, {.device = cpu()}) + 2) == Floats(4, 3));

  std::optional<Completion> pending;
  detail::Storage& storage = *detail::data_of(x).storage;
  default_engine().push_async([&](Completion done) { pending = std::move(done); },
                              {.writes = {detail::EngineAccess::wrap(storage.variable)}, .cheap = true});
  const Array later = x + 2;
  std::fill_n(static_cast<float*>(storage.block.data()), 4, 10.0F);
  pending.value().finish();  // NOLINT(bugprone-unchecked-optional-access): the node was cheap and ready
  CHECK(values(later) == Floats(4, 12));
}

TEST_CASE("a layout orders memory as [N][C / block][H][W][block], and writes work between any two") {
  using detail::Layout;
  Generator generator(1);
  const Array x = generator.array({2, 32, 3, 5});
  const Floats plain = values(x);
  const auto stored = [&](Layout layout) { return detail::in_layout(copy(x), layout, Where::current()); };
  const std::vector<std::pair<Layout, int>> blocks = {
      {Layout::row_major, 1}, {Layout::blocked8, 8}, {Layout::blocked16, 16}, {Layout::channels_last, 32}};
  for (const auto& [layout, block] : blocks) {
    CAPTURE(block);
    const Array raw = detail::alias_of(stored(layout));
    detail::data_of(raw).type.layout = Layout::row_major;
    Floats expected;
    for (int first = 0; first < 2 * 32; first += block) {
      for (int i = 0; i < 15 * block; ++i)
        expected.push_back(plain[((first + (i % block)) * 15) + (i / block)]);
    }
    CHECK(values(raw) == expected);

    for (const auto& other : blocks) {
      Array target = stored(layout);
      CHECK(values(target += stored(other.first)) == values(x * 2));
      CHECK(values(target.assign(stored(other.first))) == plain);
    }
  }
}

TEST_CASE("values travel between two GPUs") {
  if (!default_device().is_gpu() || gpu_count() < 2) SKIP("it needs two GPUs");
  const Array w = parameter(array({1, 2}, {2}));
  const Array far = square(to_device(w, gpu(1)));
  CHECK(far.device() == gpu(1));
  CHECK(values(far) == Floats{1, 4});
  const Array slope = grad(sum(far), {w})[0];
  CHECK(slope.device() == gpu(0));
  CHECK(values(slope) == Floats{2, 4});
}

template <typename Target>
constexpr bool kTakesAssign = requires(const Array& x) { std::declval<Target>().assign(x); };

TEST_CASE("a write into a temporary, which would be lost, does not compile") {
  STATIC_CHECK(kTakesAssign<Array&>);
  STATIC_CHECK(!kTakesAssign<Array>);
  STATIC_CHECK(std::is_nothrow_assignable_v<Array&, Array>);
  STATIC_CHECK(!std::is_assignable_v<Array, Array>);
  STATIC_CHECK(!std::is_assignable_v<Array, const Array&>);
}

TEST_CASE("arrays print in nested brackets, with long axes cut") {
  CHECK(printed(full({}, 0.25)) == "0.25");
  CHECK(printed(array({1, 2.5F, -3, 4}, {2, 2})) == "[[  1, 2.5],\n [ -3,   4]]");
  CHECK(printed(array(Integers{1234567890123, -1}, {2})) == "[1234567890123, -1]");
  CHECK(printed(zeros({2, 0})) == "[]");
  CHECK(printed(Array()) == "<no array>");
  CHECK(printed(Graph().input("x", {2, 3})) == "<symbolic float32 (2, 3)>");
  Integers counting(1001);
  for (int i = 0; i < 1001; ++i) counting[i] = i;
  CHECK(printed(array(counting, {1001})) == "[0, 1, 2, ..., 998, 999, 1000]");
}

TEST_CASE("floats print in the stream's precision and notation") {
  const Array x = array({3.14159F, -20}, {2});
  std::ostringstream out;
  out << std::setprecision(3) << x << std::fixed << x << std::scientific << x << arange(2);
  CHECK(out.str() == "[3.14, -20][3.142, -20.000][3.142e+00, -2.000e+01][0, 1]");
}

}  // namespace
TEST_CASE("a number is assigned in the array's type") {
  Array x = zeros({2, 2});
  const Array handle = x;
  x.assign(1.5);
  CHECK(handle.to_vector<float>() == std::vector(4, 1.5F));
  Array wide = zeros({1}, {DType::int64});
  CHECK(wide.assign(INT64_MAX - 1).item<std::int64_t>() == INT64_MAX - 1);
  Array large = zeros({});
  CHECK(large.assign(UINT64_MAX).item<float>() == 0x1p64F);
  Array row = x(0);
  row.assign(0);
  CHECK(x.to_vector<float>() == std::vector{0.0F, 0.0F, 1.5F, 1.5F});
}

TEST_CASE("unique, masks, logarithms and sampling are right at their edges") {
  const Unique found = unique_all(array({NAN, 2, -1, 2, NAN, 2}));
  CHECK(found.indices.to_vector<int>() == std::vector{2, 1, 0});
  CHECK(found.counts.to_vector<int>() == std::vector{1, 3, 2});
  CHECK(found.inverse.to_vector<int>() == std::vector{2, 1, 0, 1, 2, 1});
  CHECK(error_of([] { return ones({3}) & 1; }).starts_with("&: needs booleans or integers, but got float32"));
  CHECK(lgamma(array({1, 2, 0, -3, INFINITY})).to_vector<float>() ==
        std::vector{0.0F, 0.0F, INFINITY, INFINITY, INFINITY});
  CHECK(log10(array(std::vector{1e3, 1e9})).to_vector<double>() == std::vector{3.0, 9.0});
  CHECK(std::isnan(grid_sample(ones({1, 1, 2, 2}), full({1, 1, 1, 2}, NAN)).item<float>()));
  CHECK(log2(array({8, 0.25})).to_vector<float>() == std::vector{3.0F, -2.0F});
}

}  // namespace sluice::testing::array_test
