// Turns a function of arrays into a planned graph.
#pragma once

#include <sluice/graph.h>

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace sluice {

namespace detail {

/// Implements the part of `Compiled` that does not depend on the function's signature.
class CompiledFunction {
 public:
  /// Calls the function with these arrays in place of those among its arguments.
  using Body = std::function<std::vector<Array>(std::span<const Array>)>;
  explicit CompiledFunction(const CompileOptions& options);

  /// `plain_arguments` holds the bytes of the scalar arguments and of the vectors' lengths.
  [[nodiscard]] std::vector<Array> run(const Body& body, std::span<const Array> arguments,
                                       const std::string& plain_arguments, Where where) const;
  [[nodiscard]] std::size_t plans_made() const;
  [[nodiscard]] MemoryPlan memory_plan(Where where) const;
  [[nodiscard]] std::string dump(DumpFormat format, Where where) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// A compiled function returns plain `Array`s where its body returns the results of indexing.
template <typename Result>
struct WithArrays : std::conditional<std::is_convertible_v<Result, Array>, Array, Result> {};
template <typename Each>
struct WithArrays<std::vector<Each>> : std::type_identity<std::vector<Array>> {};
template <typename Each, std::size_t Count>
struct WithArrays<std::array<Each, Count>> : std::type_identity<std::array<Array, Count>> {};
template <typename First, typename Second>
struct WithArrays<std::pair<First, Second>> : std::type_identity<std::pair<Array, Array>> {};
template <typename... Each>
struct WithArrays<std::tuple<Each...>> : std::type_identity<std::tuple<typename WithArrays<Each>::type...>> {
};

template <typename Result>
std::vector<Array> pack_result(const Result& result) {
  if constexpr (std::is_same_v<Result, std::vector<Array>>) {
    return result;
  } else if constexpr (std::is_same_v<typename WithArrays<Result>::type, std::vector<Array>>) {
    return {result.begin(), result.end()};
  } else if constexpr (std::is_convertible_v<Result, Array>) {
    return {static_cast<Array>(result)};
  } else {
    return std::apply([](const auto&... arrays) { return std::vector<Array>{static_cast<Array>(arrays)...}; },
                      result);
  }
}

template <typename Result>
Result unpack_result([[maybe_unused]] std::vector<Array>&& arrays) {
  if constexpr (std::is_same_v<Result, std::vector<Array>>) {
    return std::move(arrays);
  } else if constexpr (std::is_same_v<Result, Array>) {
    return std::move(arrays[0]);
  } else if constexpr (!std::is_void_v<Result>) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return Result{std::move(arrays[I])...};
    }(std::make_index_sequence<std::tuple_size_v<Result>>());
  }
}

/// A number or a vector is copied on its way in, so a write through a reference to one would be lost.
template <typename T, typename Plain = std::remove_cvref_t<T>>
concept CompiledArgument =
    std::is_same_v<Plain, Array> ||
    ((std::is_same_v<Plain, std::vector<Array>> || std::is_arithmetic_v<Plain> || std::is_enum_v<Plain>) &&
     !std::is_same_v<T, Plain&>);

/// Splits a call's arguments into their arrays and the rest.
struct FlatArguments {
  void add(const Array& array) { arrays.push_back(array); }
  void add(const std::vector<Array>& list) {
    arrays.insert(arrays.end(), list.begin(), list.end());
    add(list.size());
  }
  template <typename Number>
    requires std::is_scalar_v<Number>
  void add(Number number) {
    plain.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }

  std::vector<Array> arrays;
  std::string plain;
};

/// Returns the argument with its arrays replaced by the next of `arrays`.
template <typename Argument>
Argument with_arrays(const Argument& argument, std::span<const Array>& arrays) {
  if constexpr (std::is_scalar_v<Argument>) {
    return argument;
  } else if constexpr (std::is_same_v<Argument, Array>) {
    return std::exchange(arrays, arrays.subspan(1)).front();
  } else {
    const std::span<const Array> own =
        std::exchange(arrays, arrays.subspan(argument.size())).first(argument.size());
    return {own.begin(), own.end()};
  }
}

}  // namespace detail

template <typename Signature>
class Compiled;

/// `compile` returns this callable. Copies share their plans, and any number of threads may call it.
template <typename Result, typename... Arguments>
class Compiled<Result(Arguments...)> {
  static_assert((detail::CompiledArgument<Arguments> && ...),
                "a compiled function takes arrays, and vectors of arrays and numbers by value or by const "
                "reference; capture anything else");

  using Returned = typename detail::WithArrays<Result>::type;

 public:
  explicit Compiled(std::function<Result(Arguments...)> function, const CompileOptions& options = {})
      : function_(std::make_shared<decltype(function)>(std::move(function))), plans_(options) {}

  /// Traces the function, queues its work and returns its results. If the function throws, the work recorded
  /// until then is queued first. Inside another graph, the function is inlined into that graph.
  Returned operator()(const std::remove_cvref_t<Arguments>&... arguments,
                      Where where = Where::current()) const {
    detail::FlatArguments flat;
    (flat.add(arguments), ...);
    const auto body = [&]([[maybe_unused]] std::span<const Array> arrays) -> std::vector<Array> {
      std::tuple<std::remove_cvref_t<Arguments>...> traced{detail::with_arrays(arguments, arrays)...};
      if constexpr (std::is_void_v<Result>) {
        std::apply(*function_, traced);
        return {};
      } else {
        return detail::pack_result(std::apply(*function_, traced));
      }
    };
    return detail::unpack_result<Returned>(plans_.run(std::cref(body), flat.arrays, flat.plain, where));
  }

  /// Counts the plans made. Planning costs far more than a step, so the count should soon stop growing.
  [[nodiscard]] std::size_t plans_made() const { return plans_.plans_made(); }
  /// These describe the plan of the latest call, and throw if there has been none.
  [[nodiscard]] MemoryPlan memory_plan(Where where = Where::current()) const {
    return plans_.memory_plan(where);
  }
  [[nodiscard]] std::string dump(DumpFormat format = DumpFormat::text, Where where = Where::current()) const {
    return plans_.dump(format, where);
  }

 private:
  std::shared_ptr<std::function<Result(Arguments...)>> function_;
  detail::CompiledFunction plans_;
};

/// Compiles a function that takes arrays, vectors of arrays and plain numbers. It returns nothing, an array,
/// or a vector, pair, tuple or `std::array` of them.
///
/// A call means what calling the function itself would. The function runs at every call, on one thread at a
/// time, but its operators are only recorded. That trace finds its plan among those of earlier calls, or gets
/// a new one, and is queued as a whole. Arrays that are still named then, through the results or through
/// captured handles, become concrete and keep their gradients. See docs/graphs.md.
///
/// Inside, reading values is an error, and `grad` can differentiate by any floating argument.
///
/// A number in an element-wise operator or in `full`, and the position of an index or a slice, become
/// operands of the plan once they change, so they cost one more plan however often they do. Other arrays of
/// the same shapes reuse the plan, but a slice's length and a layer's options are part of it.
///
/// The first gradient through a call recomputes the values that it needs, and later calls keep them. A result
/// that can be differentiated keeps its call's arguments alive. After a failure that depends on values, the
/// arrays that the rest of the call would have updated keep their values, and reading those that it would
/// have made throws.
template <typename Function>
auto compile(Function function, const CompileOptions& options = {}) {
  return [&]<typename Signature>(std::function<Signature> typed) {
    return Compiled<Signature>(std::move(typed), options);
  }(std::function(std::move(function)));
}

}  // namespace sluice
