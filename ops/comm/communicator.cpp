// Implements `Communicator`, the public interface of a rank, and its collectives.
#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>
#include <sluice/parallel/communicator.h>

#include "ops/comm/communicate.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice::parallel {
namespace {

using detail::Collective;
using detail::Combine;
using detail::CommunicatorAccess;
using detail::require;
using Kind = Collective::Kind;

detail::JobSize size_of_job(const Communicator& world) {
  const auto& rank = CommunicatorAccess::rank(world);
  return rank == nullptr ? detail::JobSize{} : rank->team().size();
}

Array run(Collective collective, const Array& x, const Communicator& world, Reduce how, Where where) {
  const detail::Attribution attribution(where);
  const detail::NoImplicitConversions placed;
  return detail::checked_call(name_of(collective.kind), where, [&]() -> Array {
    require(collective.root >= 0 && collective.root < world.size(),
            "the root must be a rank from 0 to {}, but is {}", world.size() - 1, collective.root);
    if (size_of(x.dtype()) == 2)
      return astype(run(collective, astype(x, DType::float32), world, how, where), x.dtype());
    require(is_floating(x.dtype()) || how != Reduce::mean, "a mean needs floats, but got {}",
            to_string(x.dtype()));
    if (!is_floating(x.dtype()) && x.dtype() != DType::int64)
      return astype(run(collective, astype(x, DType::int64), world, how, where), x.dtype());
    require(x.rank() > 0 || collective.kind != Kind::reduce_scatter,
            "needs at least one axis, but got a scalar");
    if (world.size() == 1)
      return copy(collective.kind == Kind::all_gather && x.rank() == 0 ? reshape(x, {1}) : x);

    if (x.dtype() == DType::int64 || x.dtype() == DType::float64) collective.dtype = x.dtype();
    if (how == Reduce::max) collective.combine = Combine::max;
    if (how == Reduce::min) collective.combine = Combine::min;
    const Array result = communicate(CommunicatorAccess::rank(world), collective, x);
    return how == Reduce::mean ? result / world.size() : result;
  });
}

}  // namespace

int Communicator::rank() const { return rank_ == nullptr ? 0 : rank_->number(); }
int Communicator::size() const { return size_of_job(*this).members * processes(); }
Device Communicator::device() const { return rank_ == nullptr ? default_device() : rank_->device(); }
int Communicator::process() const { return size_of_job(*this).process; }
int Communicator::processes() const { return size_of_job(*this).processes; }
int Communicator::servers() const { return size_of_job(*this).servers; }
Traffic Communicator::traffic() const { return rank_ == nullptr ? Traffic{} : rank_->traffic(); }

std::string Communicator::describe() const {
  return rank_ == nullptr ? "rank 0: " + to_string(device()) + "\n" : rank_->description;
}

Array all_reduce(const Array& x, const Communicator& world, Reduce how, Where where) {
  return run({.kind = Kind::all_reduce}, x, world, how, where);
}

Array broadcast(const Array& x, const Communicator& world, int root, Where where) {
  return run({.kind = Kind::broadcast, .root = root}, x, world, Reduce::sum, where);
}

Array reduce_scatter(const Array& x, const Communicator& world, Reduce how, Where where) {
  return run({.kind = Kind::reduce_scatter}, x, world, how, where);
}

Array all_gather(const Array& x, const Communicator& world, Where where) {
  return run({.kind = Kind::all_gather}, x, world, Reduce::sum, where);
}

void barrier(const Communicator& world, Where where) {
  const bool waits = detail::active_recorder() == nullptr;
  if (waits) wait_all(where);
  if (world.size() == 1) return;
  const Array met = meet(CommunicatorAccess::rank(world), Kind::barrier, where);
  if (waits) met.wait(where);
}

}  // namespace sluice::parallel
