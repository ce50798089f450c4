#include <sluice/io/array_loader.h>

#include <algorithm>

#include "io/arrays/raw.h"
#include "io/data/sample_source.h"
#include "io/image/augment.h"
#include "ops/core/checks.h"

namespace sluice::io {
namespace {

using detail::require;
using detail::SampleDestination;

const Field& field_of(const SampleDestination& place, std::size_t field) {
  const std::vector<Field>& fields = place.source->fields();
  require(field < fields.size(), "there is no field {}: the data set has {}", field, fields.size());
  return fields[field];
}

std::span<std::byte> memory_of(const SampleDestination& place, std::size_t field) {
  const std::size_t bytes = detail::bytes_of(field_of(place, field));
  return {static_cast<std::byte*>(place.batch[field].data) + (place.row * bytes), bytes};
}

class RowsOfArrays final : public ArrayDataset {
 public:
  explicit RowsOfArrays(const std::vector<Array>& arrays) {
    require(!arrays.empty(), "make_array_dataset: needs at least one array");
    for (const Array& array : arrays) {
      require(array.rank() > 0, "make_array_dataset: a scalar has no rows");
      require(array.shape()[0] == arrays[0].shape()[0],
              "make_array_dataset: the arrays {} and {} differ in their number of rows", arrays[0].shape(),
              array.shape());
      fields_.push_back({.shape = detail::axes_of(array.shape(), 1, array.rank()), .dtype = array.dtype()});
      values_.emplace_back(array);
    }
    size_ = static_cast<std::size_t>(arrays[0].shape()[0]);
  }

  [[nodiscard]] std::size_t size() const override { return size_; }
  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }

  void get(std::size_t index, SampleWriter& sample) const override {
    require(index < size_, "the arrays have {} rows, and no row {}", size_, index);
    for (std::size_t field = 0; field < values_.size(); ++field) {
      const std::span<std::byte> row = sample.bytes(field);
      const std::size_t bytes = detail::bytes_of(fields_[field]);
      require(row.size() == bytes, "field {} takes {} bytes, but the array's rows have {}", field, row.size(),
              bytes);
      std::ranges::copy(values_[field].bytes().subspan(index * bytes, bytes), row.begin());
    }
  }

 private:
  std::vector<Field> fields_;
  std::vector<detail::ArrayBytes> values_;
  std::size_t size_ = 0;
};

}  // namespace

std::span<std::byte> SampleWriter::bytes(std::size_t field) {
  const std::span<std::byte> memory = memory_of(*place_, field);
  if (!place_->written[field]) std::ranges::fill(memory, std::byte{0});
  place_->written.set(field);
  return memory;
}

std::span<std::byte> SampleWriter::open(std::size_t field, DType dtype) {
  const DType own = field_of(*place_, field).dtype;
  if (own != dtype) {
    throw Error(
        fmt::format("field {} is {}, but was written as {}", field, to_string(own), to_string(dtype)));
  }
  return bytes(field);
}

void SampleWriter::set_image(std::size_t field, const Image& image) {
  require(field_of(*place_, field).is_image, "field {} is not an image", field);
  const LoaderOptions& options = place_->source->options();
  detail::render(image, detail::choose_edit(image, options, place_->draws.of_field(field), place_->sample),
                 options, reinterpret_cast<float*>(memory_of(*place_, field).data()));
  place_->written.set(field);
}

std::uint64_t SampleWriter::seed() const {
  return place_->draws.number(detail::Draws::Purpose::dataset, place_->sample);
}

std::string ArrayDataset::describe(std::size_t index) const { return fmt::format("sample {}", index); }

std::shared_ptr<ArrayDataset> make_array_dataset(const std::vector<Array>& arrays) {
  return std::make_shared<RowsOfArrays>(arrays);
}

}  // namespace sluice::io
