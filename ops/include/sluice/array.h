#pragma once

#include <sluice/device.h>
#include <sluice/dtype.h>
#include <sluice/engine.h>
#include <sluice/error.h>
#include <sluice/shape.h>

#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace sluice {

namespace detail {
struct ArrayAccess;
struct ArrayData;
struct ArrayIndex;
struct BasicIndex;
}  // namespace detail

class ArraySelection;
class ArrayView;

/// An `Array` is a handle to an n-dimensional array. It is either concrete, with storage that the default
/// engine fills asynchronously, or symbolic: a value in a graph. Operators take both. Copies of a handle
/// refer to the same array, so `const` protects the handle and not the values.
///
/// Any number of threads may use an array at once, unless one of them makes an in-place write that is
/// differentiated. Only reading the values blocks.
class Array {
 public:
  /// Creates an undefined array.
  Array() = default;
  Array(const Array&) = default;
  Array(Array&&) noexcept = default;
  ~Array() = default;
  /// Assignment rebinds the handle to another array and changes no values. A temporary cannot be assigned to.
  Array& operator=(const Array&) & = default;
  Array& operator=(Array&&) & noexcept = default;

  /// Returns whether the handle refers to an array.
  [[nodiscard]] bool defined() const { return data_ != nullptr; }
  /// Returns whether the array is a value in a graph, which has a shape and a type but no elements yet.
  [[nodiscard]] bool is_symbolic() const;
  /// These return the sizes of the axes, the number of axes, the number of elements, their type and their
  /// device. They throw if the array is undefined, as do all the methods below.
  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] int rank() const { return shape().rank(); }
  [[nodiscard]] std::int64_t size() const { return shape().size(); }
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Device device() const;

  /// Waits until the values exist. This and the next three methods throw the error of any operator that the
  /// values depend on. They also throw for a symbolic array, inside a compiled function, and inside a node.
  void wait(Where where = Where::current()) const;

  /// Waits, and returns the values in row-major order, converted to `T`.
  template <Element T>
  [[nodiscard]] std::vector<T> to_vector(Where where = Where::current()) const {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    std::vector<Stored> values(static_cast<std::size_t>(readable_size(-1, where)));
    read(values.data(), dtype_of<T>, where);
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// Works like `to_vector`, but writes into memory of exactly `size()` elements.
  template <Element T, std::size_t Extent>
  void copy_to(std::span<T, Extent> destination, Where where = Where::current()) const {
    readable_size(static_cast<std::int64_t>(destination.size()), where);
    read(destination.data(), dtype_of<T>, where);
  }

  /// Waits, and returns the only value, converted to `T`.
  template <Element T>
  [[nodiscard]] T item(Where where = Where::current()) const {
    T value{};
    readable_size(1, where);
    read(&value, dtype_of<T>, where);
    return value;
  }

  /// Indexes as NumPy's `x[...]` does. <sluice/ops/indexing.h> defines these, and has the rules.
  template <typename... More>
  auto operator()(const detail::BasicIndex& first, const More&... more) const;
  template <typename... More>
  ArraySelection operator()(const detail::ArrayIndex& first, const More&... more) const;

  /// Overwrites this array's values, for every handle to it. `values` is broadcast to its shape and converted
  /// to its type, and may be on another device.
  Array& assign(const Array& values, Where where = Where::current()) &;
  /// Sets every element to `value`.
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Array& assign(Number value, Where where = Where::current()) & {
    const auto number = static_cast<double>(value);
    const bool is_whole = std::is_integral_v<Number> && (std::is_signed_v<Number> || number < 0x1p63);
    return is_whole ? fill(static_cast<std::int64_t>(value), where) : fill(number, where);
  }
  /// Assigning to a temporary does not compile. Most results are values of their own, so the write would be
  /// lost.
  void assign(const Array&, Where = Where::current()) && = delete;  // write x(Slice{...}) = values

 private:
  friend struct detail::ArrayAccess;
  /// Returns the size, and throws unless it equals `expected`. A negative `expected` accepts any size.
  std::int64_t readable_size(std::int64_t expected, Where where) const;
  Array& fill(double value, Where where);
  Array& fill(std::int64_t value, Where where);
  void read(void* destination, DType dtype, Where where) const;

  std::shared_ptr<detail::ArrayData> data_;
};

/// Waits for the values and prints them, with floats in the stream's precision and notation. Above 1,000
/// elements, it shows only the ends of each long axis. A symbolic array prints its type and shape.
std::ostream& operator<<(std::ostream& out, const Array& array);

/// New arrays and layers go to the default device unless they are given another. It starts as the CPU and is
/// shared by all threads, except that a rank of `parallel::launch` and an `OnDevice` scope have their own.
Device default_device();
/// Sets the default device. Throws for a GPU that does not exist.
void set_default_device(Device device);

/// Within this scope, this thread's operators run on `device` and copy in the operands that are elsewhere.
/// Gradients are copied back. `device` is the default device in the scope, and a module created there always
/// runs on it. An in-place write runs on its target's device. Throws if the device does not exist.
class OnDevice {
 public:
  [[nodiscard]] explicit OnDevice(Device device);
  ~OnDevice();
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

 private:
  std::optional<Device> device_before_;
  bool moved_before_;
};

}  // namespace sluice
