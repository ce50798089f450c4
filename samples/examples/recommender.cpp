// Predicts ratings by matrix factorisation, and recommends items to a user. The program makes the ratings up.
// It shows row-sparse embeddings, a module with two inputs, arrays in memory as data, and early stopping.
//
//   c++ -O2 recommender.cpp $(pkg-config --cflags --libs sluice) -o recommender
//   ./recommender [EPOCHS]
#include <sluice/sluice.h>

#include <cmath>
#include <cstdlib>
#include <iostream>

namespace sl = sluice;
namespace nn = sl::nn;
using sl::Array;
using sl::Slice;

constexpr int kUsers = 20'000;
constexpr int kItems = 5'000;
constexpr int kFactors = 16;

// With `sparse`, a table's gradient holds only the rows that a batch looked up, and any optimiser updates
// only those. So a step costs the same however many users there are.
struct Factorization : nn::Module {
  nn::Module& user_factors = add("user_factors", nn::Embedding(kUsers, kFactors, {.sparse = true}));
  nn::Module& item_factors = add("item_factors", nn::Embedding(kItems, kFactors, {.sparse = true}));
  nn::Module& item_bias = add("item_bias", nn::Embedding(kItems, 1, {.sparse = true}));
  Array offset = add_parameter("offset", sl::full({}, 3), {.decay = false});

  Factorization() { nn::initialize(*this, nn::init::normal(0.1)); }

  // `forward` takes one array. A module with more inputs has a method of its own.
  Array predict(const Array& users, const Array& items) {
    return sum(user_factors(users) * item_factors(items), -1) + squeeze(item_bias(items), -1) + offset;
  }
};

struct Ratings {
  Array users;
  Array items;
  Array stars;

  [[nodiscard]] std::vector<Array> rows(const Slice& range) const {
    return {users(range), items(range), stars(range)};  // users[range], and so on
  }
};

// Each user has hidden tastes, and each item hidden traits and a quality. They decide a rating of one to five
// stars, up to some noise.
Ratings make_ratings(int count) {
  const Array tastes = sl::randn({kUsers, 4});
  const Array traits = sl::randn({kItems, 4});
  const Array quality = sl::randn({kItems});
  const Array users = sl::randint(0, kUsers, {count});
  const Array items = sl::randint(0, kItems, {count});
  const Array liking = sum(take(tastes, users) * take(traits, items), -1) + take(quality, items);
  return {users, items, clip(round(3 + 0.5 * liking + 0.3 * sl::randn({count})), 1, 5)};
}

// Prints the best items for a user, of those that they have not rated.
void recommend(Factorization& model, const Ratings& ratings, int user) {
  Array stars = model.predict(sl::full({1}, user, {.dtype = sl::DType::int64}), sl::arange(kItems));
  stars(ratings.items(ratings.users == user)) = -INFINITY;
  std::cout << "Items for user " << user << ": " << topk(stars, 5).indices << '\n';
}

int main(int argc, char** argv) {
  const std::int64_t epochs = argc > 1 ? std::strtoll(argv[1], nullptr, 10) : 20;
  if (epochs < 1) {
    std::cerr << "usage: recommender [EPOCHS]\n";
    return 2;
  }
  if (sl::gpu_count() > 0) sl::set_default_device(sl::gpu(0));

  const Ratings ratings = make_ratings(1'000'000);
  const std::vector<Array> train = ratings.rows({0, 900'000});
  const std::vector<Array> validation = ratings.rows({900'000, 950'000});
  const std::vector<Array> test = ratings.rows({950'000});
  Factorization model;
  sl::optim::AdamW adam(model.parameters(), {.learning_rate = 0.01, .weight_decay = 0.1});

  const auto loss = [&](const sl::training::Batch& batch) {
    return mse_loss(model.predict(batch[0], batch[1]), batch[2]);
  };
  // Training stops after two epochs without a better validation loss, and the best weights are put back.
  sl::training::fit({.model = model,
                     .optimizers = {adam},
                     .training = sl::training::batches(train, {.batch_size = 1024}),
                     .validation = sl::training::batches(validation, {.batch_size = 8192}),
                     .loss = loss},
                    {.epochs = epochs, .early_stopping = {.patience = 2}});

  const sl::NoGrad no_grad;
  recommend(model, ratings, 7);
  const auto rmse = [&](const Array& stars) { return sqrt(mean(square(stars - test[2]))).item<double>(); };
  std::cout << "Held-out RMSE: " << rmse(model.predict(test[0], test[1])) << ", against "
            << rmse(mean(train[2])) << " for the mean rating\n";
}
