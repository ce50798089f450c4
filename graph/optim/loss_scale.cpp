#include "graph/optim/loss_scale.h"

#include <sluice/ops.h>

#include <utility>

#include "ops/core/recorder.h"
#include "ops/core/tape.h"
#include "ops/elementwise/elementwise.h"

namespace sluice::detail {
namespace {

constexpr double kFirst = 0x1p16;
constexpr double kHighest = 0x1p23;
constexpr double kStepsToDouble = 2000;

thread_local const Array* active_scale = nullptr;

}  // namespace

DynamicScale::DynamicScale(Device device)
    : value_(full({}, kFirst, {.device = device})), good_steps_(zeros({}, {.device = device})) {}

void DynamicScale::adapt(const Array& factor) {
  const Array near = to_device(factor, value_.device());
  const Array was_good = binary(BinaryFunction::at_least, near, near);
  const Array run = (good_steps_ + 1) * was_good;
  const Array doubles = relu(run - (kStepsToDouble - 1));
  good_steps_.assign((1 - doubles) * run);
  value_.assign(clip((was_good + 1) * 0.5 * (doubles + 1) * value_, 1, kHighest));
}

ActiveLossScale::ActiveLossScale(Array scale)
    : scale_(std::move(scale)), before_(std::exchange(active_scale, &scale_)) {}
ActiveLossScale::~ActiveLossScale() { active_scale = before_; }
Array ActiveLossScale::current() { return active_scale == nullptr ? Array() : *active_scale; }

bool came_through_float16(const Array& loss) {
  const std::shared_ptr<TapeNode> node = data_of(as_recorded(loss)).edge.node;
  return loss.dtype() == DType::float16 || (node != nullptr && node->through_float16);
}

}  // namespace sluice::detail
