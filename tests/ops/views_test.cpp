// Checks what views promise beyond NumPy's values: errors, aliasing, and which copies are not made.
#include <sluice/sluice.h>

#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <thread>

#include "ops/core/apply.h"
#include "ops/core/primitives.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::views_test {
namespace {

using Catch::Matchers::ContainsSubstring;
using detail::Layout;

Array counting(const Shape& shape) { return reshape(astype(arange(shape.size()), DType::float32), shape); }
Array indices(const std::vector<std::int64_t>& list) { return array(list, {std::ssize(list)}); }
bool is_uncopied(const Array& x) { return detail::data_of(x).storage->lazy.is_pending; }

/// Repeats the test with the function called eagerly and compiled.
void run_either_way(const std::function<void()>& function) {
  if (GENERATE(false, true)) return compile(function)();
  function();
}

TEST_CASE("a bad index is an error that names it") {
  const Array x = counting({3, 4});
  check_throws([&] { x(3); }, {"index 3", "axis 0", "(3, 4)"});
  check_throws([&] { x(0, -5) = 1; }, {"index -5", "axis 1"});
  check_throws([&] { x(0, 0, 0); }, {"3 axes", "(3, 4)"});
  check_throws([&] { x(ellipsis, ellipsis); }, {"ellipsis"});
  check_throws([&] { x(Slice{.step = 0}); }, {"step"});
  check_throws([&] { x(x); }, {"integers or booleans", "float32"});
  check_throws([&] { x(ones({4}) > 0); }, {"mask (4)", "(3, 4)"});
  check_throws([&] { x(0) = ones({3}); }, {"(3)"});
  check_throws([&] { x(indices({0, 1})) = ones({3, 4}); }, {"(3, 4)", "(2, 4)"});
  CHECK_THAT(error_of([&] { compile([&] { return x(x > 1); })(); }), ContainsSubstring("where"));
  CHECK(values(x) == values(counting({3, 4})));
}

TEST_CASE("an index array that is out of range fails the call, and the target keeps its other values") {
  const Array x = counting({3, 4});
  const auto read = [&] {
    x(Slice{}, indices({1, 4})).wait();
    wait_all();
  };
  CHECK_THAT(error_of(read), ContainsSubstring("the index 4 is outside axis 1, of size 4"));
  x(indices({-4})) = 7;
  CHECK_THAT(error_of([] { wait_all(); }), ContainsSubstring("the index -4 is outside axis 0, of size 3"));
  CHECK(values(x) == values(counting({3, 4})));
}

TEST_CASE("a write through a reshape or an index reaches an image in any layout") {
  const Layout layout = default_device().is_gpu() ? GENERATE(Layout::row_major, Layout::channels_last)
                                                  : GENERATE(Layout::row_major, Layout::channels_last,
                                                             Layout::blocked8, Layout::blocked16);
  const Shape shape{2, 16, 2, 3};
  Array image = detail::apply(detail::Copy(shape, layout), {counting(shape)});
  const Array earlier = flatten(image);
  Array later;
  run_either_way([&] {
    later = reshape(image, {-1});
    later += 1;
    later(7) = -1;
    image(1, 15, 1, 2) = -2;
    image *= 2;
  });
  later(0) = 5;
  Floats expected = values(2 * (counting(shape) + 1));
  expected[0] = 5;
  expected[7] = -2;
  expected.back() = -4;
  CHECK(values(image) == expected);
  CHECK(values(earlier) == expected);
  CHECK(values(later) == expected);
}

TEST_CASE("a view follows its base, and a slice, a transpose or a selection does not") {
  Array x = counting({2, 3});
  Array view;
  Array sliced;
  Array turned;
  Array picked;
  run_either_way([&] {
    view = x(1);
    sliced = slice(x, {{1}});
    turned = transpose(x);
    const auto selection = x(indices({1}));
    x += 10;
    picked = selection;
    Array own = slice(x, {{0, 1}});
    own *= 0;
  });
  x(1, 0) = -1;
  CHECK(values(view) == Floats{-1, 14, 15});
  CHECK(values(sliced) == Floats{3, 4, 5});
  CHECK(values(picked) == Floats{3, 4, 5});
  CHECK(values(turned) == Floats{0, 3, 1, 4, 2, 5});
  CHECK(values(x) == Floats{10, 11, 12, -1, 14, 15});
}

TEST_CASE("an assignment whose two sides overlap reads before it writes") {
  const Array x = counting({5});
  const Array y = counting({4});
  Array square = counting({2, 2});
  run_either_way([&] {
    x(Slice{1}) = x(Slice{.stop = -1});
    x(Slice{1}) += x(Slice{.stop = -1});
    y(indices({0, 1})) = y(indices({1, 0}));
    y(Slice{}) = y(Slice{.step = -1});
    square += transpose(square);
  });
  CHECK(values(x) == Floats{0, 0, 1, 3, 5});
  CHECK(values(y) == Floats{3, 2, 0, 1});
  CHECK(values(square) == Floats{0, 3, 3, 6});
}

TEST_CASE(
    "a slice or a transpose that feeds a matmul, a reduction or an element-wise operator is not copied") {
  using Function = std::function<Array(const Array&)>;
  Generator generator(1);
  const Array x = generator.array({192, 128});
  const std::vector<Function> views{[](const Array& a) { return transpose(a); },
                                    [](const Array& a) { return slice(a, {{64, 160}}); },
                                    [](const Array& a) { return slice(a, {{3}, {5, 120}}); },
                                    [](const Array& a) { return slice(a, {{.step = -1}, {.step = 2}}); }};
  const std::vector<Function> readers{[&](const Array& a) { return matmul(a, ones({a.shape()[1], 24})); },
                                      [&](const Array& a) { return matmul(ones({24, a.shape()[0]}), a); },
                                      [](const Array& a) { return sum(a); },
                                      [](const Array& a) { return max(a, {.axes = {0}}); },
                                      [](const Array& a) { return mean(a, {.axes = {1}}); },
                                      [](const Array& a) { return tanh(a); },
                                      [](const Array& a) { return a * a + 1; }};
  for (std::size_t v = 0; v < views.size(); ++v) {
    const Array dense = array(values(views[v](x)), views[v](x).shape());
    for (std::size_t r = 0; r < readers.size(); ++r) {
      CAPTURE(v, r);
      const Array view = views[v](x);
      const auto compiled = compile([&](const Array& a) { return readers[r](views[v](a)); });
      CHECK(relative_error(readers[r](view), readers[r](dense)) < 1e-4);
      CHECK(relative_error(compiled(x), readers[r](dense)) < 1e-4);
      if (r < 2 && v >= (default_device().is_gpu() ? 2 : 3))
        continue;  // the matmul libraries lack these strides
      CHECK(is_uncopied(view));
      CHECK_THAT(compiled.dump(), !ContainsSubstring("slice") && !ContainsSubstring("transpose(") &&
                                      !ContainsSubstring("copy"));
    }
  }
}

TEST_CASE("operators read strided views of every type") {
  const DType dtype = GENERATE(DType::float16, DType::bfloat16, DType::float64, DType::int32, DType::uint8);
  const Array x = astype(counting({2, 3}), dtype);
  std::vector<Array> results;
  run_either_way([&] {
    results = {max(transpose(x), {.axes = {1}}), sum(x(Slice{}, 1)), argmax(x(Slice{}, Slice{.step = -1}), 1),
               transpose(x) + 1, square(x(1, Slice{1}))};
  });
  CHECK(values(results[0]) == Floats{3, 4, 5});
  CHECK(values(results[1]) == Floats{5});
  CHECK(values(results[2]) == Floats{0, 0});
  CHECK(values(results[3]) == Floats{1, 4, 2, 5, 3, 6});
  CHECK(values(results[4]) == Floats{16, 25});
}

TEST_CASE("a view that a compiled call has made of an image can be written afterwards") {
  const Shape shape{2, 3, 2, 2};
  Array y = compile([&] {
    return detail::apply(detail::Copy(shape, Layout::channels_last), {counting(shape)})(ellipsis);
  })();
  y += 1;
  CHECK(values(y) == values(counting(shape) + 1));
}

TEST_CASE("a selection that was made eagerly may first be used in a compiled function") {
  const Array x = counting({4});
  const auto selected = x(x > 1);
  CHECK(values(compile([&] { return selected * 2; })()) == Floats{4, 6});
  CHECK(values(selected) == Floats{2, 3});
}

TEST_CASE("a predictor folds slices of a value that takes nothing from its input") {
  const Array weight = counting({4});
  const auto function = [&](const std::vector<Array>& in) {
    const Array x = copy(weight);
    x(Slice{0, 0}) = sum(in[0]);
    return std::vector{x(3) + x(1)};
  };
  CHECK(Predictor(function, {ones({2})})(ones({2})).item<float>() == 4);
}

TEST_CASE("a small slice does not keep its source's memory") {
  Array large = ones({1024, 64});
  const Array row = slice(large, {{0, 1}});
  CHECK(is_uncopied(row));
  large = {};
  CHECK_FALSE(is_uncopied(row));
  CHECK(values(row) == Floats(64, 1));
}

TEST_CASE("slices stay whole values while another thread writes their source") {
  Array x = zeros({128, 128});
  std::jthread writer([&] {
    for (int i = 0; i < 200; ++i) x += 1;
  });
  for (int i = 0; i < 100; ++i) {
    const Array part = transpose(x);
    const Array first = sum(part);
    REQUIRE(max(part).item<float>() * 128 * 128 == first.item<float>());
  }
}

TEST_CASE("one plan writes any position of a cache, and copies none of the rest") {
  const Array cache = zeros({2, 64, 256});
  const Array table = zeros({64, 256});
  const auto store = compile([&](int position, const Array& rows, const Array& value) {
    cache(0, position) = value;
    cache(1, position) += 2 * value;
    table(rows) = value;
    return sum(cache(1, position));
  });
  for (int position = 0; position < 64; ++position)
    CHECK(store(position, indices({63 - position}), full({256}, position)).item<float>() == 512 * position);
  CHECK(values(cache(0, Slice{}, 9)) == values(counting({64})));
  CHECK(values(table(Slice{.step = -1}, 9)) == values(counting({64})));
  CHECK(store.plans_made() == 2);  // the second takes the offsets as operands
  CAPTURE(store.dump());
  CHECK(store.memory_plan().arena < 32 * 1024);
}

TEST_CASE("a compiled function returns collections of views and selections") {
  const Array x = counting({2, 2});
  const Array last = indices({1});
  const std::vector<Array> rows = compile([&] { return std::vector{x(0), x(1)}; })();
  const auto [picked, column] = compile([&] { return std::pair{x(last), x(Slice{}, 0)}; })();
  x(1) += 10;
  CHECK(values(rows.at(1)) == Floats{12, 13});
  CHECK(values(picked) == Floats{2, 3});
  CHECK(values(column) == Floats{0, 12});
}

TEST_CASE("a compiled function writes through a view that it is given") {
  const Array x = counting({2, 3});
  const auto twice = compile([](Array row) { row *= 2; });
  twice(x(1));
  twice(x(Slice{}, 2));
  CHECK(values(x) == Floats{0, 1, 4, 6, 8, 20});
}

TEST_CASE("a gradient follows a write to the base into a view that was made before it") {
  const Array w = parameter(ones({2}));
  Array gradient;
  run_either_way([&] {
    const Array y = zeros({2, 2});
    const Array column = y(Slice{}, 1);
    const Array flat = reshape(y, {4});
    y(0) = 3 * w;
    gradient = grad(sum(column) + (10 * sum(flat)), {w})[0];
  });
  CHECK(values(gradient) == Floats{30, 33});
}

}  // namespace
}  // namespace sluice::testing::views_test
