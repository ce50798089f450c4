// The portable kernels of linear algebra copy matrices into the column-major form of a `Solver`, run it, and
// copy the results back. `On` is `OnCpu` or `cuda::OnGpu` with two more functions: `plan`, which makes a
// `Solver`, and `each_entry(call, count, rows, columns, body)`, which calls `body(matrix, row, column)`.
#pragma once

#include <string>

#include "ops/linalg/entries.h"
#include "ops/linalg/linalg.h"

namespace sluice::detail {

inline MatrixStrides row_major_strides(std::int64_t rows, std::int64_t columns) {
  return {rows * columns, columns, 1};
}
inline MatrixStrides column_major_strides(std::int64_t rows, std::int64_t columns) {
  return {rows * columns, 1, rows};
}
inline MatrixStrides transposed_strides(const MatrixStrides& strides) {
  return {strides.matrix, strides.column, strides.row};
}

/// Returns the error for a fault that `ReportStatus` raised after `routine`, in a batch of this shape.
std::string explain_status(const Fault& fault, Routine routine, const Shape& batch);

template <typename On, typename T>
class FactorizeKernel final : public Kernel {
 public:
  FactorizeKernel(const Factorize& op, const KernelRequest& request)
      : kind_(op.kind),
        is_lu_(op.is_lu()),
        is_cholesky_(op.is_cholesky()),
        batch_(batch_of(request.inputs[0].shape)),
        outputs_(request.outputs.begin(), request.outputs.end()),
        problem_{.routine = routine_for(op),
                 .dtype = request.inputs[0].dtype,
                 .device = request.device,
                 .count = batch_.size(),
                 .rows = static_cast<int>(request.inputs[0].shape[-2]),
                 .columns = static_cast<int>(request.inputs[0].shape[-1]),
                 .vectors = op.vectors},
        input_(row_major_strides(problem_.rows, problem_.columns)),
        is_turned_(On::kKind == Device::Kind::gpu && kind_ == Factorization::svd &&
                   problem_.rows < problem_.columns) {
    // This also keeps the kernel out of CUDA graphs, as cuSOLVER may wait for its stream.
    needs_.checks_values = true;
    if (problem_.least() == 0) return;
    if (is_turned_) {
      std::swap(problem_.rows, problem_.columns);
      input_ = transposed_strides(input_);
    }
    solver_ = On::plan(problem_);
    if (kind_ == Factorization::qr) {
      SolverProblem second = problem_;
      second.routine = Routine::orgqr;
      forms_q_ = On::plan(second);
    }
    const auto for_each_matrix = [&](std::int64_t elements, std::size_t bytes) {
      return Scratch(needs_.workspace, problem_.count * elements * bytes);
    };
    status_ = for_each_matrix(2, sizeof(int));
    a_ = for_each_matrix(is_lu_ ? 0 : problem_.stride(), sizeof(T));
    values_ = for_each_matrix(problem_.least(), sizeof(T));
    u_ = for_each_matrix(solver_->u.matrix, sizeof(T));
    vt_ = for_each_matrix(solver_->vt.matrix, sizeof(T));
    work_ = Scratch(needs_.workspace, std::max(solver_->workspace, forms_q_ ? forms_q_->workspace : 0));
  }

  void run(const KernelCall& call) const override {
    if (solver_ == nullptr) {  // Only the full bases of an empty matrix have entries.
      for (std::size_t i = kind_ == Factorization::svd ? 1 : 0; i < outputs_.size(); ++i)
        store(call, i, {}, {}, MatrixPart::identity);
      return;
    }
    int* const flags = status_.in<int>(call.workspace);
    const MatrixStatus status{flags, flags + problem_.count};
    const Matrices<T> a{is_lu_ ? call.output<T>(0) : a_.in<T>(call.workspace),
                        {problem_.stride(), 1, problem_.rows}};
    const bool is_symmetric = is_cholesky_ || kind_ == Factorization::eigh;
    On::each(call, problem_.count, ClearStatus{status});
    On::each_entry(call, problem_.count, problem_.rows, problem_.columns,
                   LoadEntry<T>{{call.input<T>(0), input_}, a, is_symmetric, status.is_not_finite});
    const SolverCall operands{.a = a.data,
                              .values = values_.in<T>(call.workspace),
                              .u = u_.in<T>(call.workspace),
                              .vt = vt_.in<T>(call.workspace),
                              .pivots = is_lu_ ? call.output<int>(1) : nullptr,
                              .info = status.info,
                              .workspace = work_.in<std::byte>(call.workspace),
                              .stream = call.stream};
    solver_->run(operands);
    store_results(call, operands, {a.data, a.strides}, status);
    if (kind_ == Factorization::any_lu || kind_ == Factorization::any_cholesky) return;
    const bool needs_finite = is_symmetric || kind_ == Factorization::svd;
    On::each(call, problem_.count, ReportStatus{status, needs_finite, call.fault}, 0);
  }

  [[nodiscard]] std::string explain(const Fault& fault) const override {
    return explain_status(fault, problem_.routine, batch_);
  }

 private:
  static Routine routine_for(const Factorize& op) {
    if (op.is_lu()) return Routine::getrf;
    if (op.is_spectral()) return op.kind == Factorization::svd ? Routine::gesvd : Routine::syevd;
    return op.kind == Factorization::qr ? Routine::geqrf : Routine::potrf;
  }

  void store(const KernelCall& call, std::size_t output, const Matrices<const T>& from,
             const MatrixStatus& status, MatrixPart part = MatrixPart::whole) const {
    const Shape& shape = outputs_[output].shape;
    const std::int64_t rows = shape.rank() == batch_.rank() + 1 ? 1 : shape[-2];
    const Matrices<T> to{call.output<T>(output), row_major_strides(rows, shape[-1])};
    On::each_entry(call, problem_.count, rows, shape[-1], StoreEntry<T>{from, to, part, status});
  }

  void store_results(const KernelCall& call, const SolverCall& operands, const Matrices<const T>& a,
                     MatrixStatus status) const {
    if (is_lu_) {  // The factors are in place already, and change only if they failed.
      if (kind_ == Factorization::any_lu) status.info = nullptr;
      return store(call, 0, {a.data, transposed_strides(a.strides)}, status);
    }
    if (is_cholesky_) return store(call, 0, a, status, MatrixPart::lower);
    if (kind_ == Factorization::qr) {
      store(call, 1, a, status, MatrixPart::upper);
      forms_q_->run(operands);
      return store(call, 0, a, status);
    }
    store(call, 0, {static_cast<const T*>(operands.values), row_major_strides(1, problem_.least())}, status);
    if (problem_.vectors == Vectors::none) return;
    if (kind_ == Factorization::eigh) return store(call, 1, a, status);
    const auto side = [&](const void* data, const MatrixStrides& strides) {
      return Matrices<const T>{static_cast<const T*>(data),
                               is_turned_ ? transposed_strides(strides) : strides};
    };
    store(call, is_turned_ ? 2 : 1, side(operands.u, solver_->u), status);
    store(call, is_turned_ ? 1 : 2, side(operands.vt, solver_->vt), status);
  }

  Factorization kind_;
  bool is_lu_;
  bool is_cholesky_;
  Shape batch_;
  std::vector<TensorType> outputs_;
  SolverProblem problem_;
  MatrixStrides input_;
  /// A GPU takes the SVD of a wide matrix from that of its transpose.
  bool is_turned_;
  std::unique_ptr<Solver> solver_;
  std::unique_ptr<Solver> forms_q_;
  Scratch status_;
  Scratch a_;
  Scratch values_;
  Scratch u_;
  Scratch vt_;
  Scratch work_;
};

template <typename On, typename T>
class SolveKernel final : public Kernel {
 public:
  SolveKernel(const Solve& op, const KernelRequest& request) : batch_(batch_of(request.outputs[0].shape)) {
    const TensorType& x = request.outputs[0];
    // A row-major triangle is read as it lies, which is as its transpose.
    solver_ = On::plan({.routine = op.triangle ? Routine::trsm : Routine::getrs,
                        .dtype = x.dtype,
                        .device = request.device,
                        .count = batch_.size(),
                        .rows = static_cast<int>(x.shape[-2]),
                        .columns = static_cast<int>(x.shape[-1]),
                        .transposed = op.transposed != op.triangle.has_value(),
                        .upper = op.triangle && !op.triangle->upper,
                        .unitriangular = op.triangle && op.triangle->has_unit_diagonal});
    needs_.checks_values = true;
    info_ = Scratch(needs_.workspace, batch_.size() * sizeof(int));
    b_ = Scratch(needs_.workspace, x.bytes());
    work_ = Scratch(needs_.workspace, solver_->workspace);
  }

  void run(const KernelCall& call) const override {
    const SolverProblem& problem = solver_->problem;
    const int rows = problem.rows;
    const bool is_triangular = problem.routine == Routine::trsm;
    const T* a = call.input<T>(is_triangular ? 0 : 2);
    MatrixStatus status;
    if (is_triangular && !problem.unitriangular) {
      status.info = info_.in<int>(call.workspace);
      On::each(call, problem.count, FindZeroPivot<T>{{a, row_major_strides(rows, rows)}, rows, status.info},
               rows);
      On::each(call, problem.count, ReportStatus{status, false, call.fault}, 0);
    }
    const MatrixStrides outside = row_major_strides(rows, problem.columns);
    const Matrices<T> b{b_.in<T>(call.workspace), column_major_strides(rows, problem.columns)};
    On::each_entry(call, problem.count, rows, problem.columns, StoreEntry<T>{{call.input<T>(1), outside}, b});
    // These routines only read the matrices and the pivots.
    solver_->run({.a = const_cast<T*>(a),
                  .b = b.data,
                  .pivots = is_triangular ? nullptr : const_cast<int*>(call.input<int>(3)),
                  .workspace = work_.in<std::byte>(call.workspace),
                  .stream = call.stream});
    On::each_entry(
        call, problem.count, rows, problem.columns,
        StoreEntry<T>{{b.data, b.strides}, {call.output<T>(0), outside}, MatrixPart::whole, status});
  }

  [[nodiscard]] std::string explain(const Fault& fault) const override {
    return explain_status(fault, Routine::trsm, batch_);
  }

 private:
  Shape batch_;
  std::unique_ptr<Solver> solver_;
  Scratch info_;
  Scratch b_;
  Scratch work_;
};

template <typename On, typename T>
class DeterminantKernel final : public Kernel {
 public:
  DeterminantKernel(const Determinant& op, const KernelRequest& request)
      : count_(request.outputs[0].shape.size()),
        size_(static_cast<int>(request.inputs[1].shape[-1])),
        logarithm_(op.logarithm) {}

  void run(const KernelCall& call) const override {
    const Matrices<const T> factors{call.input<T>(1), column_major_strides(size_, size_)};
    On::each(call, count_,
             MultiplyPivots<T>{factors, call.input<int>(2), size_, logarithm_, call.output<T>(0),
                               call.output<T>(1)},
             16 * (size_ + 1));
  }

 private:
  std::int64_t count_;
  int size_;
  bool logarithm_;
};

template <typename On, typename T>
class PseudoInverseKernel final : public Kernel {
 public:
  PseudoInverseKernel(const PseudoInverse& /*op*/, const KernelRequest& request)
      : size_(request.outputs[0].shape.size()) {}

  void run(const KernelCall& call) const override {
    const MatrixStrides flat = row_major_strides(size_, 1);
    On::each_entry(call, 1, size_, 1, StoreEntry<T>{{call.input<T>(1), flat}, {call.output<T>(0), flat}});
  }

 private:
  std::int64_t size_;
};

template <typename On, typename OpType, template <typename, typename> typename KernelType>
bool register_for_both_floats() {
  return register_kernel({typeid(OpType), On::kKind, [](const Op& op, const KernelRequest& request) {
                            return request.outputs[0].dtype == DType::float64
                                       ? construct_kernel<OpType, KernelType<On, double>>(op, request)
                                       : construct_kernel<OpType, KernelType<On, float>>(op, request);
                          }});
}

template <typename On>
bool register_linalg_kernels() {
  return register_for_both_floats<On, Factorize, FactorizeKernel>() &&
         register_for_both_floats<On, Solve, SolveKernel>() &&
         register_for_both_floats<On, Determinant, DeterminantKernel>() &&
         register_kernel<PseudoInverse, PseudoInverseKernel<On, double>>(On::kKind);
}

}  // namespace sluice::detail
