#pragma once

#include <sluice/array.h>

#include <initializer_list>
#include <span>

namespace sluice {

struct ArrayOptions {
  DType dtype = DType::float32;
  Device device = default_device();
};

Array zeros(const Shape& shape, const ArrayOptions& options = {}, Where where = Where::current());
Array ones(const Shape& shape, const ArrayOptions& options = {}, Where where = Where::current());
Array full(const Shape& shape, double value, const ArrayOptions& options = {},
           Where where = Where::current());

/// Copies `values`, given in row-major order. A list in braces makes a float32 array.
Array array(std::initializer_list<float> values, const Shape& shape, Device device = default_device(),
            Where where = Where::current());
Array array(std::span<const float> values, const Shape& shape, Device device = default_device(),
            Where where = Where::current());
Array array(std::span<const std::int64_t> values, const Shape& shape, Device device = default_device(),
            Where where = Where::current());

}  // namespace sluice
