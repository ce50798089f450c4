// These operators create an array from numbers.
#pragma once

#include <sluice/array.h>

#include <concepts>
#include <initializer_list>
#include <span>

namespace sluice {

struct ArrayOptions {
  DType dtype = DType::float32;
  Device device = default_device();
};

/// These options default to int64, for operators that produce integers.
struct IntegerOptions {
  DType dtype = DType::int64;
  Device device = default_device();
};

/// These return an array in which every element is 0, 1 or `value`.
Array zeros(const Shape& shape, const ArrayOptions& options = {}, Where where = Where::current());
Array ones(const Shape& shape, const ArrayOptions& options = {}, Where where = Where::current());
Array full(const Shape& shape, double value, const ArrayOptions& options = {},
           Where where = Where::current());

/// These create an array with the shape, type and device of `x`.
Array zeros_like(const Array& x, Where where = Where::current());
Array ones_like(const Array& x, Where where = Where::current());
Array full_like(const Array& x, double value, Where where = Where::current());

/// Returns 0, 1 and so on below `stop`.
Array arange(std::int64_t stop, const IntegerOptions& options = {}, Where where = Where::current());
/// A fractional `stop` does not compile. Write `arange(0, stop, 1)`.
template <std::floating_point Fraction>
Array arange(Fraction, const IntegerOptions& = {}) = delete;  // write arange(0, stop, 1)
/// Counts from `start` in increments of `step`, and ends before `stop`.
Array arange(double start, double stop, double step, const ArrayOptions& options = {},
             Where where = Where::current());
/// Returns `count` evenly spaced values, including both ends.
Array linspace(double start, double stop, std::int64_t count, const ArrayOptions& options = {},
               Where where = Where::current());
/// Returns the identity matrix.
Array eye(std::int64_t size, const ArrayOptions& options = {}, Where where = Where::current());

/// Copies `values`, given in row-major order, into an array of their type. They may be a vector, a span or a
/// `std::array`. A list in braces makes a float32 array.
Array array(std::initializer_list<float> values, const Shape& shape, Device device = default_device(),
            Where where = Where::current());
Array array(std::span<const float> values, const Shape& shape, Device device = default_device(),
            Where where = Where::current());
Array array(std::span<const double> values, const Shape& shape, Device device = default_device(),
            Where where = Where::current());
Array array(std::span<const std::int32_t> values, const Shape& shape, Device device = default_device(),
            Where where = Where::current());
Array array(std::span<const std::int64_t> values, const Shape& shape, Device device = default_device(),
            Where where = Where::current());
Array array(std::span<const std::uint8_t> values, const Shape& shape, Device device = default_device(),
            Where where = Where::current());
Array array(std::span<const bool> values, const Shape& shape, Device device = default_device(),
            Where where = Where::current());

/// These create a one-dimensional array on the default device.
Array array(std::initializer_list<float> values);
template <typename Values>
  requires requires(const Values& values) { std::span(values); }
Array array(const Values& values) {
  return array(values, Shape{std::ssize(values)});
}

}  // namespace sluice
