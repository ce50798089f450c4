// Solves Burgers' equation, u_t + u·u_x = ν·u_xx for x from −1 to 1 and t from 0 to 1, with a
// physics-informed network. The network is told u only at the start and at the two ends, and the equation
// decides the rest. It shows float64, second derivatives, and Adam followed by L-BFGS.
//
//   c++ -O2 physics_informed.cpp $(pkg-config --cflags --libs sluice) -o physics_informed
//   ./physics_informed [STEPS]
#include <sluice/sluice.h>

#include <cstdlib>
#include <iostream>

namespace sl = sluice;
namespace nn = sl::nn;
using sl::Array;

constexpr double kViscosity = 0.05;
constexpr int kWidth = 24;

// This solution is a steep front that moves right at a speed of 1/2.
Array exact(const Array& x, const Array& t) { return sigmoid((0.5 * t - 0.25 - x) / (2 * kViscosity)); }

// Maps the vectors x and t to the vector u.
struct Field : nn::Module {
  nn::Sequential& layers = add("layers", nn::Sequential());

  Field() {
    for (const int inputs : {2, kWidth, kWidth}) {
      layers.append(nn::Linear(inputs, kWidth));
      layers.append(nn::Tanh());
    }
    layers.append(nn::Linear(kWidth, 1));
    to(sl::DType::float64);  // PyTorch's `double()`
    nn::initialize(*this, nn::init::xavier());
  }

  Array at(const Array& x, const Array& t) { return squeeze(layers(sl::stack({x, t}, 1)), 1); }
};

// Returns how far the field is from the equation at each point. A point's u depends only on its own x and t,
// so the gradient of the sum holds every point's derivative. `differentiable` is PyTorch's `create_graph`.
Array residual(Field& field, const Array& x, const Array& t) {
  const Array u = field.at(x, t);
  const std::vector<Array> first = grad(sum(u), {x, t}, {.differentiable = true});
  const Array& u_x = first[0];
  const Array& u_t = first[1];
  const Array u_xx = grad(sum(u_x), {x}, {.differentiable = true})[0];
  return u_t + u * u_x - kViscosity * u_xx;
}

Array draw(double low, double high, int count) {
  return sl::uniform(low, high, {count}, {.dtype = sl::DType::float64});
}

int main(int argc, char** argv) {
  const std::int64_t steps = argc > 1 ? std::strtoll(argv[1], nullptr, 10) : 1000;
  if (steps < 1) {
    std::cerr << "usage: physics_informed [STEPS]\n";
    return 2;
  }
  if (sl::gpu_count() > 0) sl::set_default_device(sl::gpu(0));

  // The equation must hold at these points. `parameter` is `requires_grad_()`: `grad` can differentiate by
  // them, but they do not move, since no optimiser is given them.
  const Array x = parameter(draw(-1, 1, 1000));
  const Array t = parameter(draw(0, 1, 1000));
  // The solution is given at t = 0, at x = −1 and at x = 1.
  const Array side = draw(0, 1, 100);
  const Array given_x = sl::concatenate({draw(-1, 1, 100), -ones_like(side), ones_like(side)});
  const Array given_t = sl::concatenate({zeros_like(side), side, side});
  const Array given_u = exact(given_x, given_t);

  Field field;
  const auto loss = sl::compile(
      [&] { return mean(square(residual(field, x, t))) + mse_loss(field.at(given_x, given_t), given_u); });

  // Adam finds the rough shape.
  sl::optim::Adam adam(field.parameters(), {.learning_rate = 0.005});
  const auto adam_step = sl::compile([&] { adam.minimize(loss()); });
  for (std::int64_t step = 0; step < steps; ++step) adam_step();
  std::cout << "Loss after Adam: " << loss().item<double>() << '\n';

  // L-BFGS then gains several digits. As in PyTorch, it takes a closure, which its line search calls often.
  sl::optim::Lbfgs lbfgs(field.parameters(),
                         {.max_iterations = static_cast<int>(steps), .change_tolerance = 1e-14});
  lbfgs.minimize(loss);
  std::cout << "Loss after L-BFGS: " << loss().item<double>() << '\n';

  const sl::NoGrad no_grad;
  const Array test_x = draw(-1, 1, 10'000);
  const Array test_t = draw(0, 1, 10'000);
  const Array truth = exact(test_x, test_t);
  const auto error = [&](const Array& u) { return (norm(u - truth) / norm(truth)).item<double>(); };
  std::cout << "Held-out relative error: " << error(field.at(test_x, test_t)) << ", against "
            << error(exact(test_x, zeros_like(test_t))) << " for a front that stays where it began\n";
}
