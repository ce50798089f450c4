// Replays the index expressions that numpy_indexing_test.py has drawn, eagerly and compiled.
#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "ops/core/apply.h"
#include "ops/core/primitives.h"
#include "tests/support/arrays.h"

namespace sluice::testing::numpy_indexing_test {
namespace {

using Json = nlohmann::json;
using detail::AxisIndex;
using Indices = std::initializer_list<AxisIndex>;

Shape shape_of(const Json& sizes) { return Shape(sizes.get<std::vector<std::int64_t>>()); }

Array array_of(const Json& each, DType dtype) {
  return astype(array(each["values"].get<Floats>(), shape_of(each["shape"])), dtype);
}

AxisIndex index_of(const Json& item) {
  const auto bound = [](const Json& value) {
    return value.is_null() ? std::nullopt : std::optional(value.get<std::int64_t>());
  };
  if (item.is_null()) return detail::axis_index(newaxis);
  if (item.is_string()) return detail::axis_index(ellipsis);
  if (item.is_number()) return detail::axis_index(item.get<std::int64_t>());
  if (item.is_array()) return detail::axis_index(Slice{bound(item[0]), bound(item[1]), item[2]});
  return detail::axis_index(array_of(item, item["mask"] ? DType::boolean : DType::int64));
}

/// Calls `use` with the indices as `x(...)` passes them on, for a count that is known only at run time.
template <typename... Taken>
void with_list(std::span<const AxisIndex> rest, const std::function<void(Indices)>& use,
               const Taken&... taken) {
  if (rest.empty()) return use({taken...});
  if constexpr (sizeof...(Taken) < 10) return with_list(rest.subspan(1), use, taken..., rest[0]);
  FAIL("too many indices");
}

struct Case {
  explicit Case(const std::string& line) : json(Json::parse(line)) {
    while (to_string(dtype) != json["dtype"].get<std::string>())
      dtype = static_cast<DType>(static_cast<int>(dtype) + 1);
    for (const Json& step : json["steps"]) {
      std::vector<AxisIndex>& list = indices.emplace_back();
      for (const Json& item : step.value("index", Json::array())) list.push_back(index_of(item));
    }
  }

  /// Returns the same values in an array that may be written, and that is stored in one of several ways.
  [[nodiscard]] Array base_from(const Array& x) const {
    if (json["origin"] == "transpose") return transpose(copy(transpose(x)));
    const bool is_image = json["origin"] == "image" && x.rank() == 4 && x.dtype() == DType::float32;
    return is_image ? detail::apply(detail::Copy(x.shape(), detail::Layout::channels_last), {x}) : copy(x);
  }

  template <typename Indexed>
  Array act(Indexed indexed, const Array& base, const Array& v) const {
    if (json["action"] == "read") return indexed;
    if (json["action"] == "=") {
      std::move(indexed) = v;
    } else if (json["action"] == "+=") {
      std::move(indexed) += v;
    } else {
      std::move(indexed) *= v;
    }
    return base;
  }

  [[nodiscard]] Array result(const Array& x, const Array& v) const {
    const Array base = base_from(x);
    Array view = base;
    for (std::size_t step = 0; step < indices.size(); ++step) {
      if (indices[step].empty()) {
        view = reshape(view, shape_of(json["steps"][step]["reshape"]));
        continue;
      }
      with_list(indices[step], [&](Indices list) {
        if (std::ranges::count(list, AxisIndex::Kind::array, &AxisIndex::kind) > 0) {
          view = act(ArraySelection(view, list), base, v);
        } else {
          view = detail::indexed_view(view, list);
          if (step + 1 == indices.size()) view = act(ArrayView(view), base, v);
        }
      });
    }
    return view;
  }

  [[nodiscard]] bool has_mask() const {
    return std::ranges::any_of(indices.back(), [](const AxisIndex& each) {
      return each.array.defined() && each.array.dtype() == DType::boolean;
    });
  }

  const Json json;
  DType dtype{};
  std::vector<std::vector<AxisIndex>> indices;
};

TEST_CASE("random index expressions read, write and differentiate as in NumPy", "[.numpy]") {
  const char* path = std::getenv("SLUICE_INDEX_CASES");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  REQUIRE(path != nullptr);
  std::ifstream file(path);
  int failures = 0;
  int compiled_masks = 0;
  for (std::string line; failures < 10 && std::getline(file, line);) {
    const Case each(line);
    // 16-bit sums of gradients would round.
    const bool differentiates = each.dtype == DType::float32 || each.dtype == DType::float64;
    const auto operand = [&](const char* name) {
      return differentiates ? parameter(array_of(each.json[name], each.dtype))
                            : array_of(each.json[name], each.dtype);
    };
    const Array x = operand("x");
    const Array v = operand("v");
    const Array weights = array_of(each.json["weights"], each.dtype);
    const auto with_gradients = [&](const Array& result) {
      std::vector all{result};
      if (differentiates) std::ranges::copy(grad(sum(result * weights), {x, v}), std::back_inserter(all));
      return all;
    };
    const auto inside = [&] { return with_gradients(each.result(x, v)); };
    const auto outside = [&] { return with_gradients(compile([&] { return each.result(x, v); })()); };
    const std::array<std::function<std::vector<Array>()>, 3> modes{inside, compile(inside), outside};
    for (std::size_t mode = 0; mode < modes.size(); ++mode) {
      Shape shape;
      std::vector<Floats> actual;
      const std::string error = error_of([&] {
        const std::vector<Array> all = modes[mode]();
        shape = all[0].shape();
        std::ranges::transform(all, std::back_inserter(actual), values);
      });
      if (mode > 0 && each.has_mask() && error.find("depends on its values") != std::string::npos) continue;
      compiled_masks += mode > 0 && each.has_mask() ? 1 : 0;
      std::vector<Floats> expected{each.json["result"]["values"].get<Floats>()};
      if (differentiates)
        expected.insert(expected.end(), {each.json["dx"].get<Floats>(), each.json["dv"].get<Floats>()});
      if (actual == expected && shape == shape_of(each.json["result"]["shape"])) continue;
      ++failures;
      CAPTURE(line, mode, error, to_string(shape), actual, expected);
      FAIL_CHECK("NumPy has another result");
      break;
    }
  }
  CHECK(compiled_masks > 0);
}

}  // namespace
}  // namespace sluice::testing::numpy_indexing_test
