// Checks linear algebra by the identities that define each result, and by finite differences.
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "tests/ops/science/support.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::linalg_test {
namespace {

using Catch::Matchers::ContainsSubstring;
using std::int64_t;

Array turned(const Array& a) { return swapaxes(a, -1, -2); }
Array gram(const Array& a) { return matmul(turned(a), a); }
Array symmetric(const Array& a) { return a + turned(a); }
Array identity_like(const Array& a) { return broadcast_to(eye(a.shape()[-1], {a.dtype()}), a.shape()); }
/// Keeps a random square matrix far from singular.
Array regular(const Array& a) { return a + (identity_like(a) * (2 * std::sqrt(a.shape()[-1]))); }
Array scaled_columns(const Array& a, const Array& scales) { return a * expand_dims(scales, -2); }
double from_orthonormal(const Array& q) { return gap(gram(q), identity_like(gram(q))); }
bool holds(const Array& condition) { return all(condition).item<bool>(); }

// A GPU has other routines for a single matrix, for batches of up to 32 rows, and for larger ones.
std::vector<Shape> squares() {
  return {{1, 1}, {5, 5}, {2, 3, 4, 4}, {2, 35, 35}, {0, 0}, {2, 0, 0}, {0, 3, 3}};
}
std::vector<Shape> rectangles() {
  return {{1, 1},    {6, 6},      {7, 3},      {3, 7},    {1, 4}, {2, 2, 5, 3},
          {3, 2, 5}, {2, 36, 33}, {2, 33, 36}, {2, 3, 0}, {0, 3}, {0, 3, 2}};
}

void for_each_type(const std::vector<Shape>& shapes, const std::function<void(const Shape&, DType)>& check) {
  for (const Shape& shape : shapes) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      CAPTURE(shape, dtype);
      check(shape, dtype);
    }
  }
}

void check_fault(const Array& bad, const std::function<Array(const Array&)>& call, const std::string& named) {
  CHECK_THAT(error_of([&] { call(bad).wait(); }), ContainsSubstring(named));
  CHECK_THAT(error_of([&] { compile([&](const Array& x) { return call(x); })(bad).wait(); }),
             ContainsSubstring(named));
  CHECK_NOTHROW(wait_all());
}

TEST_CASE_METHOD(Science, "solve, inv and the triangular solves undo a product") {
  for_each_type(squares(), [&](const Shape& shape, DType dtype) {
    const double tolerance = tolerance_of(dtype);
    const Array a = flip(regular(draw(shape, dtype)), -1);  // It needs pivoting.
    Shape columns = shape;
    columns[-1] = 3;
    const Array x = draw(columns, dtype);
    CHECK(linalg::solve(a, x).dtype() == dtype);
    CHECK(gap(linalg::solve(a, matmul(a, x)), x) < tolerance);
    CHECK(gap(matmul(a, linalg::inv(a)), identity_like(a)) < tolerance);
    const Array both = regular(draw(shape, dtype) / 4);
    CHECK(gap(linalg::solve_triangular(both, matmul(tril(both), x), {}), x) < tolerance);
    CHECK(gap(linalg::solve_triangular(both, matmul(triu(both), x), {.upper = true}), x) < tolerance);
    const Array unit = tril(both, -1) + identity_like(both);
    CHECK(gap(linalg::solve_triangular(both, matmul(turned(x), unit), {.left = false, .unitriangular = true}),
              turned(x)) < tolerance);
  });
}

TEST_CASE_METHOD(Science, "solve broadcasts its batches, and takes one vector or many columns") {
  const std::vector<std::pair<Shape, Shape>> calls{
      {{3, 3}, {2, 4, 3, 2}}, {{1, 1, 3, 3}, {5, 3, 2}}, {{2, 1, 3, 3}, {4, 3, 1}}, {{2, 3, 3}, {3, 2}},
      {{3, 3}, {0, 3, 2}},    {{3, 3}, {3, 0}},          {{64, 64}, {64, 300}}};
  for (const auto& [left, right] : calls) {
    CAPTURE(left, right);
    const Array a = regular(draw(left));
    const Array b = draw(right);
    const Array expected = b + zeros_like(matmul(a, b));
    CHECK(gap(matmul(a, linalg::solve(a, b)), expected) < 1e-12);
    CHECK(gap(matmul(tril(a), linalg::solve_triangular(a, b, {})), expected) < 1e-12);
  }
  const Array a = regular(draw({2, 3, 3}));
  const Array b = draw({3});
  CHECK(gap(linalg::solve(a, b), matmul(linalg::inv(a), b)) < 1e-12);
}

TEST_CASE_METHOD(Science, "cholesky and eigh read one triangle, and their factors multiply back") {
  for_each_type(squares(), [&](const Shape& shape, DType dtype) {
    const double tolerance = tolerance_of(dtype);
    const Array a = gram(regular(draw(shape, dtype)));
    const Array lower = tril(a) + triu(full_like(a, NAN), 1);
    const Array l = linalg::cholesky(lower);
    CHECK(gap(gram(turned(l)), a) < tolerance);
    CHECK(gap(l, tril(l)) == 0);
    const Array u = linalg::cholesky(turned(lower), {.upper = true});
    CHECK(gap(u, turned(l)) == 0);
    CHECK(gap(linalg::cholesky_solve(a, l), identity_like(a)) < tolerance);
    CHECK(gap(linalg::cholesky_solve(a, u, {.upper = true}), identity_like(a)) < tolerance);

    const auto [w, v] = linalg::eigh(lower);
    CHECK(gap(matmul(a, v), scaled_columns(v, w)) < tolerance);
    CHECK(from_orthonormal(v) < tolerance);
    CHECK(holds(slice(w, -1, {.start = 1}) >= slice(w, -1, {.stop = -1})));
    CHECK(gap(linalg::eigvalsh(turned(lower), {.upper = true}), w) < tolerance);
  });
}

TEST_CASE_METHOD(Science, "qr and svd give orthonormal factors that multiply back, at any rank") {
  for_each_type(rectangles(), [&](const Shape& shape, DType dtype) {
    const double tolerance = tolerance_of(dtype);
    const int64_t least = std::min(shape[-1], shape[-2]);
    const Array full_rank = draw(shape, dtype);
    const Array rank_one = sum(full_rank, {{-1}, true}) * sum(full_rank, {{-2}, true});
    for (const bool is_full : {false, true}) {
      const Array a = is_full ? rank_one : full_rank;
      const auto [q, r] = linalg::qr(a, {is_full ? linalg::QrMode::complete : linalg::QrMode::reduced});
      CHECK(q.shape()[-1] == (is_full ? shape[-2] : least));
      CHECK(gap(matmul(q, r), a) < tolerance);
      CHECK(gap(r, triu(r)) == 0);
      CHECK(from_orthonormal(q) < tolerance);

      const auto [u, s, vh] = linalg::svd(a, {is_full});
      CHECK(u.shape()[-1] == (is_full ? shape[-2] : least));
      CHECK(vh.shape()[-2] == (is_full ? shape[-1] : least));
      CHECK(gap(matmul(scaled_columns(slice(u, -1, {.stop = least}), s), slice(vh, -2, {.stop = least})), a) <
            tolerance);
      CHECK(from_orthonormal(u) < tolerance);
      CHECK(from_orthonormal(turned(vh)) < tolerance);
      CHECK(holds(slice(s, -1, {.start = 1}) <= slice(s, -1, {.stop = -1})));
      CHECK(gap(linalg::svdvals(a), s) < tolerance);
    }
  });
}

TEST_CASE_METHOD(Science, "a batch of more matrices than a library call takes keeps them apart") {
  const Array a = regular(draw({17000, 2, 2}));
  CHECK(gap(matmul(a, linalg::inv(a)), identity_like(a)) < 1e-12);
  CHECK(gap(prod(linalg::svdvals(a), -1), linalg::det(a)) < 1e-12);
}

TEST_CASE_METHOD(Science, "determinants have their sign, and overflow only if the result does") {
  const Array a = doubles({0, 2, 3, 1, 4, 1, 2, 3, 1, 2, 2, 4}, {3, 2, 2});
  CHECK(gap(linalg::det(a), doubles({-6, 10, 0}, {3})) < 1e-15);
  const auto [sign, logarithm] = linalg::slogdet(a);
  CHECK(sign.to_vector<double>() == std::vector<double>{-1, 1, 0});
  CHECK(gap(exp(logarithm), doubles({6, 10, 0}, {3})) < 1e-15);
  CHECK(values(linalg::det(zeros({2, 0, 0}))) == Floats{1, 1});
  CHECK(linalg::slogdet(eye(50)).logabsdet.item<double>() == 0);
  CHECK(gap(linalg::det(diag(doubles({1e200, 1e200, 1e-200, 1e-200}, {4}))), ones({})) < 1e-14);
  CHECK(gap(linalg::slogdet(eye(40) * 1e30).logabsdet, full({}, 40 * std::log(1e30))) < 1e-6);
}

TEST_CASE_METHOD(Science, "the gradient of a singular matrix's determinant is its cofactors") {
  const std::vector<std::pair<Array, Array>> cases{
      {doubles({1, 2, 2, 4}, {2, 2}), doubles({4, -2, -2, 1}, {2, 2})},
      {doubles({0, 1, 0, 0, 0, 1, 0, 0, 0}, {3, 3}), doubles({0, 0, 0, 0, 0, 0, 1, 0, 0}, {3, 3})},
      {diag(doubles({1e4, 0, 1e-4}, {3})), diag(doubles({0, 1, 0}, {3}))},
      {zeros({1, 1}), ones({1, 1})},
      {ones({4, 4}), zeros({4, 4})}};
  for (const auto& [matrix, cofactors] : cases) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      const Array a = parameter(astype(matrix, dtype));
      CHECK(gap(grad(linalg::det(a), {a})[0], cofactors) < tolerance_of(dtype) / 100);
    }
  }
}

TEST_CASE_METHOD(Science, "pinv meets Penrose's conditions, and lstsq gives the solution of least norm") {
  for_each_type(rectangles(), [&](const Shape& shape, DType dtype) {
    const int64_t rank = std::min<int64_t>({shape[-1], shape[-2], 2});
    const Array a = matmul(slice(draw(shape, dtype), -1, {.stop = rank}), draw({rank, shape[-1]}, dtype));
    const double tolerance = 10 * tolerance_of(dtype);
    const Array p = linalg::pinv(a);
    CHECK(gap(matmul(a, matmul(p, a)), a) < tolerance);
    CHECK(gap(matmul(p, matmul(a, p)), p) < tolerance);
    CHECK(gap(matmul(a, p), turned(matmul(a, p))) < tolerance);
    CHECK(gap(matmul(p, a), turned(matmul(p, a))) < tolerance);
    const Array b = draw({shape[-2], 2}, dtype);
    const linalg::LstsqResult fit = linalg::lstsq(a, b);
    CHECK(fit.solution.dtype() == dtype);
    CHECK(gap(fit.solution, matmul(p, b)) < tolerance);
    CHECK(gap(fit.residuals, sum(square(matmul(a, fit.solution) - b), -2)) < tolerance);
    CHECK(holds(fit.rank == rank));
    CHECK(holds(linalg::matrix_rank(a) == rank));
  });
  CHECK(linalg::matrix_rank(diag(array({4, 2, 1})), {.rcond = 0.4}).item<int64_t>() == 2);
}

TEST_CASE_METHOD(Science, "lstsq keeps the small columns of a long table, and fits an ill-conditioned one") {
  const Array table = draw({20000, 2}, DType::float32) * array({1000, 1});
  const Array weights = array({0.002F, 3});
  CHECK(gap(linalg::lstsq(table, matmul(table, weights)).solution, weights) < 1e-5);
  const Array powers = power(expand_dims(linspace(0.1, 1, 40, {DType::float64}), 1), arange(13));
  CHECK(linalg::lstsq(powers, sum(powers, 1)).residuals.item<double>() < 1e-24);
}

TEST_CASE_METHOD(Science, "the derivatives of solves and determinants match finite differences") {
  for (const auto& [left, right] : std::vector<std::pair<Shape, Shape>>{
           {{3, 3}, {3}}, {{2, 1, 3, 3}, {2, 3, 2}}, {{1, 3, 3}, {2, 3, 2}}}) {
    CAPTURE(left, right);
    const Arrays operands{regular(draw(left)), draw(right)};
    check_derivatives([](const Arrays& x) { return linalg::solve(x[0], x[1]); }, operands);
    check_derivatives([](const Arrays& x) { return linalg::solve_triangular(x[0], x[1], {.upper = true}); },
                      operands);
    check_derivatives([](const Arrays& x) { return linalg::cholesky_solve(x[1], x[0]); }, operands);
  }
  const Array a = draw({2, 3, 3});
  check_derivatives(
      [](const Arrays& x) {
        return linalg::solve_triangular(x[0], x[1], {.left = false, .unitriangular = true});
      },
      {a, draw({2, 3})});
  check_derivatives([](const Arrays& x) { return linalg::inv(x[0]); }, {regular(a)});
  check_derivatives([](const Arrays& x) { return linalg::det(x[0]); }, {a});
  check_derivatives([](const Arrays& x) { return linalg::slogdet(x[0]).logabsdet; }, {a});
}

TEST_CASE_METHOD(Science, "the derivatives of factorizations match finite differences") {
  // Squares of the vectors do not depend on their signs.
  const auto of_one = [&](const Array& a, const std::function<Array(const Array&)>& function) {
    check_derivatives([&](const Arrays& x) { return function(x[0]); }, {a});
  };
  const Array square_ones = draw({2, 4, 4});
  of_one(regular(square_ones), [](const Array& a) { return linalg::cholesky(gram(a)); });
  of_one(square_ones, [](const Array& a) { return linalg::eigvalsh(symmetric(a)); });
  of_one(square_ones, [](const Array& a) {
    const auto [w, v] = linalg::eigh(symmetric(a));
    return scaled_columns(square(v), w);
  });
  for (const Shape& shape : {Shape{3, 3}, {2, 5, 3}, {2, 3, 5}}) {
    CAPTURE(shape);
    const Array given = draw(shape);
    of_one(given, [](const Array& a) { return linalg::qr(a).q; });
    of_one(given, [](const Array& a) { return linalg::qr(a, {linalg::QrMode::complete}).r; });
    of_one(given, [](const Array& a) { return linalg::svdvals(a); });
    of_one(given, [](const Array& a) { return square(linalg::svd(a, {false}).u); });
    of_one(given, [](const Array& a) {
      const auto [u, s, vh] = linalg::svd(a, {false});
      return matmul(scaled_columns(u, sin(s)), vh);
    });
    of_one(given, [](const Array& a) { return linalg::pinv(a); });
    check_derivatives([](const Arrays& x) { return linalg::lstsq(x[0], x[1]).solution; },
                      {given, draw({shape[-2]})});
  }
  // These are projections onto a null space.
  of_one(draw({2, 5}), [](const Array& a) { return gram(slice(linalg::svd(a).vh, 0, {.start = 2})); });
  of_one(draw({5, 2}), [](const Array& a) {
    return gram(turned(slice(linalg::qr(a, {linalg::QrMode::complete}).q, 1, {.start = 2})));
  });
  check_derivatives([](const Arrays& x) { return linalg::pinv(matmul(x[0], x[1])); },
                    {draw({5, 2}), draw({2, 4})});
}

TEST_CASE_METHOD(Science, "equal singular values and empty matrices leave finite gradients") {
  const Array a = parameter(eye(3) * 2);
  CHECK(gap(grad(sum(linalg::eigh(a).eigenvalues), {a})[0], eye(3)) < 1e-6);
  CHECK(gap(grad(sum(linalg::svd(a).s), {a})[0], eye(3)) < 1e-6);
  CHECK(gap(grad(sum(linalg::pinv(a)), {a})[0], full({3, 3}, -0.25)) < 1e-6);
  const Array none = parameter(zeros({2, 0, 0}));
  const Array total = sum(linalg::det(none)) + sum(linalg::inv(none)) + sum(linalg::svd(none).u) +
                      sum(linalg::pinv(none)) + sum(linalg::cholesky(none));
  CHECK(grad(total, {none})[0].shape() == none.shape());
}

TEST_CASE_METHOD(Science, "a matrix that cannot be factorized is an error that gives its place") {
  const Array singular = reshape(stack({eye(2), eye(2), array({1, 2, 2, 4}, {2, 2}), eye(2)}), {2, 2, 2, 2});
  const Array b = ones({2});
  check_fault(
      singular, [&](const Array& a) { return linalg::solve(a, b); }, "the matrix at (1, 0) is singular");
  check_fault(
      ones({3, 3}), [](const Array& a) { return linalg::inv(a); }, "the matrix is singular, as column 1");
  check_fault(
      diag(array({1, 0})), [&](const Array& a) { return linalg::solve_triangular(a, b, {}); },
      "the diagonal of its triangle is 0 in row 1");
  check_fault(
      singular, [](const Array& a) { return linalg::cholesky(a); },
      "the matrix at (1, 0) is not positive definite, as its leading minor of order 2");
  for (const float bad : {NAN, INFINITY}) {
    const Array a = array({1, 0, 0, 1, 1, 0, bad, 1}, {2, 2, 2});
    const std::string named = "the matrix at (1) holds NaN or infinity";
    check_fault(a, [](const Array& x) { return linalg::cholesky(x); }, named);
    check_fault(a, [](const Array& x) { return linalg::svd(x).u; }, named);
    check_fault(a, [](const Array& x) { return linalg::eigvalsh(x); }, named);
    check_fault(a, [&](const Array& x) { return linalg::lstsq(x, b).solution; }, named);
    for (const Array& y :
         {linalg::solve(a, b), linalg::inv(a), linalg::det(a), linalg::slogdet(a).sign, linalg::qr(a).r}) {
      CHECK(holds(isfinite(slice(y, 0, {.stop = 1}))));
      CHECK(holds(isnan(slice(y, 0, {.start = 1}))));
    }
  }
}

TEST_CASE_METHOD(Science, "cholesky_ex marks the matrices that have no factor") {
  const auto [factor, is_definite] =
      linalg::cholesky_ex(array({4, 2, 2, 10, 1, 2, 2, 1, 1, 0, NAN, 1}, {3, 2, 2}));
  CHECK(values(is_definite) == Floats{1, 0, 0});
  CHECK(values(take(factor, 0)) == Floats{2, 0, 1, 3});
  CHECK(holds(isnan(linalg::diagonal(slice(factor, 0, {.start = 1})))));
}

TEST_CASE_METHOD(Science, "L-BFGS backs away from a covariance that cholesky_ex refuses") {
  // The likeliest variance of one sample is its square. The first trial step goes below 0.
  const Array variance = parameter(full({1, 1}, 0.5, {DType::float64}));
  const Array sample = full({1}, 0.1, {DType::float64});
  optim::Lbfgs lbfgs({{"variance", variance}}, {.max_iterations = 100});
  int refused = 0;
  lbfgs.minimize([&] {
    const auto [factor, is_definite] = linalg::cholesky_ex(variance);
    refused += is_definite.item<bool>() ? 0 : 1;
    return sum(sample * linalg::cholesky_solve(sample, factor)) + (2 * sum(log(factor)));
  });
  CHECK(refused > 0);
  CHECK(std::abs(variance.item<double>() - 0.01) < 1e-5);
}

TEST_CASE_METHOD(Science, "linear algebra works in float32 at least, even under mixed precision") {
  const Array a = array(std::vector<int64_t>{2, 1, 1, 3}, {2, 2});
  CHECK(linalg::det(a).dtype() == DType::float32);
  CHECK(linalg::inv(astype(a, DType::bfloat16)).dtype() == DType::float32);
  CHECK(linalg::solve(a, draw({2})).dtype() == DType::float64);
  const Array expected = array({0.6F, -0.2F, -0.2F, 0.4F}, {2, 2});
  const MixedPrecision scope(DType::bfloat16);
  CHECK(gap(linalg::pinv(a), expected) < 1e-6);
  CHECK(gap(linalg::lstsq(a, eye(2)).solution, expected) < 1e-6);
}

TEST_CASE_METHOD(Science, "norms, traces and diagonals are NumPy's") {
  const Array a = doubles({3, 0, 0, 0, -4, 0}, {2, 3});
  CHECK(values(linalg::diagonal(a)) == Floats{3, -4});
  CHECK(values(linalg::trace(stack({turned(a), turned(a * 2)}))) == Floats{-1, -2});
  CHECK(linalg::norm(a).item<double>() == 5);
  CHECK(gap(linalg::norm(a, {.nuclear = true, .keepdims = true}), full({1, 1}, 7)) < 1e-12);
  for (const auto& [order, expected] : {std::pair{1.0, 4}, {-1, 0}, {2, 4}, {-2, 3}, {-INFINITY, 3}})
    CHECK(gap(linalg::norm(a, {.ord = order}), full({}, expected)) < 1e-12);
  CHECK(values(linalg::norm(a, {.ord = 0, .axes = {0}})) == Floats{1, 1, 0});
  const Array x = parameter(array({0, 0, 0, -1e30F}, {2, 2}));
  const Array cubic = linalg::norm(x, {.ord = 3, .axes = {1}});
  CHECK(values(cubic) == Floats{0, 1e30F});
  CHECK(gap(grad(sum(cubic), {x})[0], array({0, 0, 0, -1}, {2, 2})) < 1e-6);
  check_derivatives([](const Arrays& v) { return linalg::norm(v[0], {.ord = 3}); }, {draw({4})});
}

TEST_CASE_METHOD(Science, "mistakes in linear algebra name the function, the shapes and the line") {
  const Array a = ones({4, 3, 3});
  check_throws([&] { linalg::inv(ones({2, 3})); }, {"inv: needs square matrices", "(2, 3)"});
  check_throws([&] { linalg::qr(ones({3})); }, {"qr: needs matrices", "(3)"});
  check_throws([&] { linalg::solve(a, ones({4, 3})); }, {"solve: ", "(4, 3)", "a batch of vectors"});
  check_throws([&] { linalg::solve(a, ones({2, 3, 1})); }, {"solve: ", "do not broadcast"});
  check_throws([&] { linalg::lstsq(a, ones({2})); }, {"lstsq: ", "(4, 3, 3)", "(2)"});
  check_throws([&] { linalg::pinv(a, {.rcond = -1}); }, {"pinv: rcond", "-1"});
  check_throws([&] { linalg::svd(ones({50000, 1})); }, {"svd: ", "the reduced factorization"});
  check_throws([&] { linalg::norm(a, {.ord = 1}); }, {"norm: ", "one axis or two"});
  check_throws([&] { linalg::norm(eye(2), {.ord = 3}); }, {"norm: ", "matrix norm", "3"});
}

}  // namespace
}  // namespace sluice::testing::linalg_test
