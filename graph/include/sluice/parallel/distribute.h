// In data parallelism, each rank trains a replica of the model on its own part of every batch.
#pragma once

#include <sluice/nn/module.h>
#include <sluice/optim.h>
#include <sluice/parallel/communicator.h>
#include <sluice/parallel/store.h>

#include <cstddef>

namespace sluice::parallel {

struct DistributeOptions {
  StoreType store = StoreType::device;
  Compression compression{};
  /// Overlaps communication with the backward pass. Otherwise nothing is sent until that pass has ended.
  bool overlap = true;
  /// Sets the size of one transfer. With 0, the size is chosen from the size of the model. That is about a
  /// twelfth of the model, and at most 25 MiB.
  std::size_t bucket_bytes = 0;
  /// Each rank keeps only its share of the summed gradients and of the optimiser's state, as in stage 2 of
  /// ZeRO. A bucket is reduce-scattered during the backward pass, each rank updates its share of the weights,
  /// and all-gathers bring the rest while the next forward pass begins. The losses are the same but for
  /// rounding. A compiled step also holds a few whole buckets, and the sums of `micro_batches` stay whole.
  /// `Traffic` counts a rank's share of the weights as pushed. A `Checkpointer` then needs the ranks'
  /// `Communicator`.
  bool shard = false;
};

/// Makes the optimiser use the mean of the ranks' gradients, in eager and compiled steps. Every rank calls it
/// before its first step. It blocks until the ranks have compared their models, throws if they differ, and
/// broadcasts the parameters, buffers and optimiser state of rank 0.
///
/// In the synchronous stores, a loss or a gradient that is not finite on one rank skips the step on all,
/// and a parameter that no rank's loss uses stays untouched.
///
/// The gradients of `sparse` and of float64 parameters are sent after the backward pass, uncompressed, and
/// work neither with `dist_async` nor with `shard`. Of a `sparse` one only the rows are sent. Each step waits
/// until the ranks have told their numbers of rows, except in a graph that is traced once, where the numbers
/// must be equal. A bucket whose parameters are all frozen is not sent.
///
/// After the backward pass, one small all-reduce shares each rank's loss, the norms of its gradients and
/// which parameters it used. Each bucket's update waits for that and for its own sum, and with `clip_norm` or
/// `loss_scale` for the norm of all the sums too. With `micro_batches`, only the last one is reduced.
void distribute(const nn::Module& model, optim::Optimizer& optimizer, const Communicator& world,
                const DistributeOptions& options = {}, Where where = Where::current());

/// Sets each float32 buffer to its mean over the ranks. Batch norm's statistics are each rank's own
/// until then, so call it before evaluating or saving.
void average_buffers(const nn::Module& model, const Communicator& world, Where where = Where::current());

}  // namespace sluice::parallel
