#include "engine/scheduler/scheduler.h"
#include "ops/core/array_data.h"
#include "ops/core/recorder.h"

namespace sluice {

const detail::TensorType& detail::type_of(const Array& array) {
  if (!array.defined()) throw Error("the Array is undefined");
  return data_of(array).type;
}

const detail::ArrayData& detail::ArrayData::holder() const {
  const ArrayData* data = this;
  while (data->is_indirect()) data = &data_of(data->view->base);
  return *data;
}

Array detail::alias_of(const Array& array) {  // NOLINT(misc-no-recursion): views of views are not deep
  const ArrayData& data = data_of(array);
  if (!data.is_indirect())
    return ArrayAccess::wrap({.type = data.type, .storage = data.storage, .symbol = data.symbol});
  return ArrayAccess::wrap(
      {.type = data.type,
       .view = std::make_shared<View>(View{alias_of(data.view->base), {}, data.view->slicing})});
}

const Shape& Array::shape() const { return detail::type_of(*this).shape; }
DType Array::dtype() const { return detail::type_of(*this).dtype; }
Device Array::device() const { return detail::type_of(*this).device; }

bool Array::is_symbolic() const {
  if (!defined()) return false;
  const detail::ArrayData& data = data_->holder();
  if (data.symbol != nullptr) return true;
  const detail::Recorder* recorder = detail::active_recorder();
  return recorder != nullptr && recorder->hides(*data.storage);
}

detail::HostArray detail::make_host_array(const Shape& shape, DType dtype, Device destination) {
  check_shape(shape);
  Array array = new_array({.shape = shape, .dtype = dtype}, destination);
  Storage& storage = *data_of(array).storage;
  return {.array = std::move(array),
          .data = storage.block.data(),
          .variable = EngineAccess::wrap(storage.variable)};
}

}  // namespace sluice
