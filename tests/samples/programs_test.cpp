// The image classifiers' programs, and with them the flags and the log that all programs share.
#include <sluice/device.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "tests/samples/programs.h"

namespace sluice::training::testing::programs_test {
namespace {

TEST_CASE_METHOD(Programs, "train_cifar10 prints MXNet's log lines") {
  const Lines log =
      log_of(cifar10("--num-epochs 2 --disp-batches 4 --top-k 3 --num-examples 24 --lr-step-epochs 1"));
  Lines expected = {R"(start with arguments Namespace\(batch_size=4, .*network='resnet', .*wd=0\.0001\))",
                    R"(Training resnet with \d+ parameters on cpu)", R"(Memory plan: arena .+)"};
  for (const std::string epoch : {R"(Epoch\[0\] )", R"(Epoch\[1\] )"}) {
    const std::string share = R"([01]\.\d{6})";
    if (expected.size() > 3) expected.emplace_back(R"(Update\[7\]: Change learning rate to 5\.00000e-03)");
    for (const char* line :
         {R"(Batch \[4\]\tSpeed: \d+\.\d\d samples/sec\taccuracy={}\ttop_k_accuracy_3=1\.000000)",
          "Train-accuracy={}", R"(Train-top_k_accuracy_3=1\.000000)", R"(Time cost=\d+\.\d\d\d)",
          "Validation-accuracy={}", R"(Validation-top_k_accuracy_3=1\.000000)"}) {
      expected.push_back(epoch + fmt::format(fmt::runtime(line), share));
    }
  }
  CAPTURE(log);
  REQUIRE(log.size() == expected.size());
  for (std::size_t i = 0; i < log.size(); ++i) CHECK_THAT(log[i], Matches("INFO:root:" + expected[i]));
}

TEST_CASE_METHOD(Programs, "train_cifar10 has MXNet's defaults") {
  std::filesystem::create_directory(folder / "data");
  write_records("data/cifar10_train.rec", {0});
  write_records("data/cifar10_val.rec", {0});
  const Lines log = log_of(sample("train_cifar10", "--test-io 1"));
  const Lines settings = find_all({log.at(0)}, R"((\w+=('[^']*'|[^,)]*)))");
  std::istringstream expected(
      "batch_size=128 benchmark=0 brightness=0 contrast=0 data_nthreads=4 "
      "data_train='data/cifar10_train.rec' "
      "data_val='data/cifar10_val.rec' disp_batches=20 dtype='float32' fill_value=127 gc_threshold=0.5 "
      "gc_type='none' gpus=None image_shape='3,28,28' kv_store='device' load_epoch=None lr=0.05 "
      "lr_factor=0.1 "
      "lr_step_epochs='200,250' max_crop_size=-1 max_random_area=1 max_random_aspect_ratio=0 max_random_h=36 "
      "max_random_l=50 max_random_rotate_angle=0 max_random_s=50 max_random_scale=1 max_random_shear_ratio=0 "
      "min_crop_size=-1 min_random_area=1 min_random_scale=1 model_prefix=None mom=0.9 monitor=0 "
      "network='resnet' num_classes=10 num_epochs=300 num_examples=50000 num_layers=110 optimizer='sgd' "
      "pad_size=4 pca_noise=0 random_crop=1 random_mirror=1 random_resized_crop=0 "
      "rgb_mean='123.68,116.779,103.939' rgb_std='1,1,1' saturation=0 top_k=0 wd=0.0001 eager=False");
  for (std::string setting; expected >> setting;) {
    CAPTURE(setting);
    CHECK(std::ranges::count(settings, setting) == 1);
  }
}

TEST_CASE_METHOD(Programs, "flags may be shortened, joined to their values, and repeated") {
  const Lines log =
      log_of(cifar10("--test=1 --net mlp --batch=3 --lr 1e-3 --lr-st= --kv local --rgb-m -1,0,1 "
                     "--dtype float32 --max-random-scale 1.0 --data-val ''"));
  CHECK_THAT(log.at(0), Says("network='mlp'", "batch_size=3,", "lr=0.001,", "lr_step_epochs=None",
                             "kv_store='local'", "rgb_mean='-1,0,1'", "data_val=None"));
}

TEST_CASE_METHOD(Programs, "--help lists the flags") {
  const Outcome outcome = cifar10("--help");
  CHECK(outcome.status == 0);
  CHECK(find_all(outcome.output, "--(lr-step-epochs|monitor|eager)").size() == 3);
}

TEST_CASE_METHOD(Programs, "a bad flag gets one line") {
  const auto [flags, says] = GENERATE(table<std::string, std::string>({
      {"--learning-rate 1", "no flag --learning-rate"},
      {"--num 1", "--num-layers or --num-classes"},
      {"stray", "stray"},
      {"--lr", "--lr"},
      {"--lr nan", "--lr takes a number of 0 or more, not 'nan'"},
      {"--batch-size 0", "--batch-size takes a whole number of 1 or more, not '0'"},
      {"--batch-size 1.5", "'1.5'"},
      {"--seed -1", "'-1'"},
      {"--lr-step-epochs 1,x", "'1,x'"},
      {"--max-random-h 181", "from 0 to 180"},
      {"--image-shape 28,28", "'28,28'"},
      {"--rgb-mean 1,2", "'1,2'"},
      {"--network unet", "mlp or lenet or"},
      {"--optimizer lars", "sgd or nag or adam"},
      {"--num-layers 21", "depth 21"},
      {"--top-k 4", "3 classes"},
      {"--eager 1", "train_cifar10: unexpected '1'"},
      {"--lr", "--lr needs a value"},
      {"--gpus first", "'first'"},
      {"--gpus 99", "gpu:99"},
      {"--gpus 98,99", "gpu:9"},
      {"--gpus 0 --devices cpu", "not both"},
      {"--devices tpu:0", "'tpu:0'"},
      {"--devices cpu:0,cpu:1,cpu:2", "--batch-size 4 does not divide among 3"},
      {"--dtype int8", "not 'int8'"},
      {"--memory-budget lots", "not 'lots'"},
      {"--memory-budget 0", "above 0"},
      {"--memory-budget 1,5G", "not '1,5G'"},
      {"--memory-budget 1G --eager", "this run is eager"},
      {"--profile nowhere/trace.json", "--profile: cannot write nowhere/trace.json: No such file"},
      {"--profile a --graph-dot ./a", "--profile and --graph-dot both name ./a"},
      {"--profile a --test-io 1", "leave out --test-io"},
      {"--kv-store remote", "'remote'"},
      {"--kv-store nccl", "needs GPUs"},
      {"--kv-store dist_async", "--num-servers"},
      {"--kv-store dist_async --recipe fast", "give --optimizer nag"},
      {"--num-servers 1", "does not use servers"},
      {"--kv-store dist_sync --num-servers 1", "mpirun"},
      {"--model-prefix out/", "as in out/model"},
      {"--model-prefix train.rec/out", "cannot write to train.rec"},
      {"--load-epoch 3", "--load-epoch needs --model-prefix"},
      {"--load-epoch -1", "'-1'"},
      {"--save-steps 3", "--save-steps needs --model-prefix"},
      {"--model-prefix out --resume --load-epoch 1", "not both"},
      {"--monitor -1", "'-1'"},
      {"--random-crop yes", "0 or 1, not 'yes'"},
      {"--max-random-rotate-angle 200", "from 0 to 180"},
      {"--min-random-scale 2", "--min-random-scale 2 is above --max-random-scale 1"},
      {"--max-random-aspect-ratio 1.33", "--min-random-aspect-ratio"},
      {"--min-crop-size 20", "--max-crop-size"},
      {"--min-crop-size 20 --max-crop-size 50", "too small for a crop of 50"},
      {"--metrics train.rec", "--data-train and --metrics both name train.rec"},
      {"--report nowhere/run.html", "--report: cannot write nowhere/run.html"},
  }));
  CAPTURE(flags);
  CHECK_THAT(refusal(cifar10(flags)), Says(says));
}

TEST_CASE_METHOD(Programs, "several devices log what one does, once") {
  const auto scores = [&](const std::string& flags) {
    return find_all(log_of(cifar10("--network lenet --lr 0.0001 --num-epochs 2 --disp-batches 2 " + flags)),
                    R"((accuracy=\S+))");
  };
  const Lines alone = scores("");
  CHECK(alone.size() == 8);
  CHECK(scores("--devices 'CPU:0, cpu:1'") == alone);
  CHECK(scores("--devices cpu:0,cpu:1,cpu:2,cpu:3 --kv-store local --eager") == alone);
}

TEST_CASE_METHOD(Programs, "several processes log what one does, once, and say where they are", "[mpi]") {
  const std::string flags = "--network lenet --lr 0.0001 --num-epochs 2 --disp-batches 2";
  const Lines alone = find_all(log_of(cifar10(flags)), R"((accuracy=\S+))");
  for (const int servers : {0, 1}) {
    launcher = fmt::format("'{}' -n {}", path_from("SLUICE_MPIRUN").string(), 2 + servers);
    const Lines log = log_of(
        cifar10(fmt::format("{} --batch-size 2 --kv-store dist_sync --num-servers {}", flags, servers)));
    CHECK(find_all(log, R"((accuracy=\S+))") == alone);
    CHECK(std::ssize(find_all(log, R"(((rank|server) \d: .*pid \d+ on ))")) == 2 + servers);
  }
  const Outcome missing = cifar10("--data-train absent.rec");
  CHECK(missing.status == 1);
  CHECK(find_all(missing.errors, "(absent.rec)").size() == 1);
}

TEST_CASE_METHOD(Programs, "--gpus 0 trains on a GPU, or says that there is none") {
  const Outcome outcome = cifar10("--gpus 0");
  if (gpu_count() == 0) {
    CHECK_THAT(refusal(outcome), Says("cannot use gpu:0"));
  } else {
    CHECK_THAT(log_of(outcome).at(1), Says("on gpu:0"));
  }
}

TEST_CASE_METHOD(Programs, "a bad file gets one line, before any training") {
  const io::testing::Bytes whole = io::testing::read_file(folder / "train.rec");
  folder.write("empty.rec", {});
  folder.write("cut.rec", io::testing::head(whole, whole.size() - 100));
  write_records("tiny.rec", {0}, false, 8);
  for (const char* flag : {"--data-train ", "--data-val "}) {
    for (const std::string file : {"missing.rec", "empty.rec", "cut.rec", "tiny.rec"}) {
      CHECK_THAT(refusal(cifar10(flag + file)), Says(file));
    }
  }
  CHECK_THAT(refusal(sample("train_mnist", "--data-dir nowhere")), Says("nowhere/train-"));
}

TEST_CASE_METHOD(Programs, "a label outside the classes, or a diverging loss, ends the run") {
  write_records("eleven.rec", {0, 11, 1, 2});
  const auto [flags, says] = GENERATE(table<std::string, std::string>(
      {{"--data-train eleven.rec", "eleven.rec, record 1: its label is 11, but --num-classes 3"},
       {"--data-val eleven.rec", "record 1"},
       {"--network mlp --lr 1e30", "diverged"},
       {"--network mlp --lr 1e38 --max-steps 1", "the validation loss is"}}));
  const Outcome outcome = cifar10(flags);
  CAPTURE(outcome.errors);
  CHECK(outcome.status == 1);
  CHECK(find_all(outcome.errors, "^(?!INFO:root:)(.*)").size() == 1);
  CHECK_THAT(outcome.errors.back(), StartsWith("train_cifar10: ") && Says(says));
}

TEST_CASE_METHOD(Programs, "validation counts each sample once") {
  // The same image gets the same class every time, so 2 or 5 of these 7 are right.
  write_records("alike.rec", {0, 0, 1, 1, 1, 1, 1}, true);
  const Lines log = log_of(cifar10("--data-train alike.rec --data-val alike.rec --num-classes 2"));
  CHECK_THAT(log.back(), Matches(R"(.*Validation-accuracy=0\.(285714|714286))"));
}

TEST_CASE_METHOD(Programs, "the seed decides a run, and the loader's threads do not") {
  const auto accuracies = [&](const std::string& flags) {
    return find_all(log_of(cifar10("--num-epochs 3 --disp-batches 1 " + flags)), "accuracy=(.*)");
  };
  const Lines first = accuracies("--seed 5 --data-nthreads 1");
  CHECK(accuracies("--seed 5 --data-nthreads 8") == first);
  CHECK(accuracies("--seed 6") != first);
}

TEST_CASE_METHOD(Programs, "one seed gives the same weights at 1, 2 and 8 loader threads") {
  const auto weights = [&](int seed, int threads) {
    const Lines log = log_of(cifar10(
        fmt::format("--num-epochs 2 --deterministic --seed {0} --data-nthreads {1} --model-prefix run{0}x{1}",
                    seed, threads)));
    const io::ArrayFile saved =
        io::load_arrays(folder / find_all(log, "Saved checkpoint to \"(.*)\"").back());
    std::map<std::string, std::vector<float>> all;
    for (const auto& [name, value] : saved.arrays) {
      if (!name.starts_with("state:")) all[name] = value.to_vector<float>();
    }
    return all;
  };
  const auto first = weights(5, 1);
  CHECK((weights(5, 2) == first));
  CHECK((weights(5, 8) == first));
  CHECK((weights(6, 1) != first));
}

TEST_CASE_METHOD(Programs, "a budget that is refused names one that works, however it is spelt") {
  const Outcome refused = cifar10("--memory-budget 1k");
  CHECK(refused.status == 1);
  const std::string least = find_all(refused.errors, R"(can be met is (\d+ .iB))").at(0);
  const auto scores = [&](const std::string& flags) {
    return find_all(log_of(cifar10("--deterministic " + flags)), "accuracy=(.*)");
  };
  const Lines expected = scores("");
  for (const std::string& budget : {least, std::string("0.5gb"), std::string("1073741824")}) {
    CHECK(scores("--memory-budget '" + budget + "'") == expected);
  }
}

TEST_CASE_METHOD(Programs, "a run writes its profile, its graph and its memory plan") {
  const Lines log =
      log_of(cifar10("--profile trace.json --profile-steps 2 --graph-dot step.dot --memory-svg plan.svg"));
  CHECK(find_all(log, "Profile of (.*):") == Lines{"steps 3 to 4, in trace.json"});
  CHECK(find_all(log, R"(  conv2d +(\d+) )").at(0) == "20");
  CHECK(find_all(read_lines(folder / "trace.json"), R"("name":"(load batch))").size() == 2);
  CHECK_THAT(read_lines(folder / "step.dot").at(0), StartsWith("digraph"));
  CHECK(read_lines(folder / "plan.svg").back() == "</svg>");
}

TEST_CASE_METHOD(Programs, "each process has a profile, which shows its communication", "[mpi]") {
  launcher = fmt::format("'{}' -n 2", path_from("SLUICE_MPIRUN").string());
  CHECK(find_all(log_of(cifar10("--dtype float16 --profile trace.json")), "(Communication, hidden or not)")
            .size() == 1);
  CHECK_FALSE(find_all(read_lines(folder / "trace.1.json"), "(all_reduce)").empty());
}

TEST_CASE_METHOD(Programs, "--max-steps stops within an epoch, and still validates") {
  const Lines log = log_of(cifar10("--num-epochs 9 --max-steps 8 --disp-batches 1 --eager"));
  CHECK(find_all(log, R"(Batch \[(\d+)\])") == Lines{"1", "2", "3", "4", "5", "1"});
  CHECK_THAT(log.back(), StartsWith("INFO:root:Epoch[1] Validation-accuracy="));
}

TEST_CASE_METHOD(Programs, "--benchmark reads no file, and has epochs of 500 batches") {
  const Lines log = log_of(cifar10("--benchmark 1 --data-train missing.rec --network mlp --lr 0.001"));
  CHECK(find_all(log, R"(Batch \[(\d+)\])").back() == "480");
  CHECK_THAT(log.back(), StartsWith("INFO:root:Epoch[0] Time cost="));
}

TEST_CASE_METHOD(Programs, "--monitor logs sizes, and changes nothing") {
  const std::string flags =
      std::string("--network lenet --lr 0.0001 --disp-batches 1 ") + GENERATE("", "--eager");
  const Lines log = log_of(cifar10(flags + " --monitor 3"));
  CHECK(find_all(log, "accuracy=(.*)") == find_all(log_of(cifar10(flags)), "accuracy=(.*)"));
  CHECK(find_all(log, R"(Batch: +(\d+) convolution0.output)") == Lines{"3", "6"});
  CHECK(find_all(log, R"(Batch: +(\d+) convolution1.weight)") == Lines{"3", "6"});
  CHECK(std::abs(std::stod(find_all(log, "convolution1.weight +(.*)").at(0)) - std::sqrt(2.0 / 500)) < 0.002);
}

TEST_CASE_METHOD(Programs, "each initialiser gives weights of MXNet's size") {
  const double fan = (2352 + 128) / 2.0;
  const auto [name, size] = GENERATE_COPY(table<std::string, double>({{"default", std::sqrt(2.0 / 2352)},
                                                                      {"xavier", std::sqrt(1 / fan)},
                                                                      {"msra", std::sqrt(2 / 1.0625 / fan)},
                                                                      {"orthogonal", 1.414 / std::sqrt(2352)},
                                                                      {"normal", 0.01},
                                                                      {"uniform", 0.07 / std::sqrt(3)},
                                                                      {"one", 1},
                                                                      {"zero", 0}}));
  CAPTURE(name);
  const Lines log = log_of(cifar10("--network mlp --lr 0 --max-steps 1 --monitor 1 --initializer " + name));
  CHECK(std::abs(std::stod(find_all(log, "fc1.weight +(.*)").at(0)) - size) <= 0.01 * size);
}

TEST_CASE_METHOD(Programs, "each optimiser takes the first step of its formula") {
  // From zero weights, only the last biases have gradients: -2/3, 1/3 and 1/3, as every label is 0.
  write_records("zeros.rec", {0, 0, 0, 0});
  const double gradient = std::sqrt(2.0 / 9);
  const auto [name, size] = GENERATE_COPY(table<std::string, double>(
      {{"sgd", gradient}, {"nag", 1.9 * gradient}, {"adam", 1}, {"adamw", 1}, {"rmsprop", 10}}));
  CAPTURE(name);
  const Lines log = log_of(cifar10(
      "--data-train zeros.rec --network mlp --initializer zero --lr 1 --monitor 1 --optimizer " + name));
  CHECK(std::abs(std::stod(find_all(log, "fc3.bias +(.*)").at(0)) - size) < 1e-3);
}

TEST_CASE_METHOD(Programs, "--summary lists the layers, and changes nothing") {
  const std::string flags = "--network lenet --lr 0.0001 --disp-batches 1";
  const Lines log = log_of(cifar10(flags + " --summary"));
  CHECK_THAT(find_all(log, "(convolution1 .*)").at(0), Says("(4, 50, 8, 8)", "25,050"));
  CHECK(find_all(log, "accuracy=(.*)") == find_all(log_of(cifar10(flags)), "accuracy=(.*)"));
}

TEST_CASE_METHOD(Programs, "--test-io only loads") {
  const Lines log = log_of(cifar10("--test-io 1 --disp-batches 3"));
  CHECK(log.size() == 4);
  CHECK_THAT(log.back(), StartsWith("INFO:root:Epoch[0] Time cost="));
  CHECK(find_all(log, R"(^INFO:root:Batch \[(\d+)\]\tSpeed: \d+\.\d\d samples/sec$)") == Lines{"2", "5"});
}

TEST_CASE_METHOD(Programs, "train_mnist learns the bundled images, from any folder") {
  const std::string dtype = GENERATE("float32", "float16", "bfloat16");
  const Lines log =
      log_of(sample("train_mnist", "--num-epochs 2 --lr-schedule one-cycle --gpus auto --dtype " + dtype));
  CHECK(std::stod(find_all(log, "Validation-accuracy=(.*)").at(1)) > 0.78);
}

TEST_CASE_METHOD(Programs, "train_imagenet learns the bundled images when it is given none") {
  const Lines log = log_of(sample("train_imagenet", "--network lenet --lr 0.02 --num-epochs 1"));
  CHECK_THAT(log.at(0), Says("image_shape='3,32,32'", "num_epochs=1,", "random_resized_crop=1"));
  CHECK(std::stod(find_all(log, "Validation-accuracy=(.*)").at(0)) > 0.6);
}

TEST_CASE_METHOD(Programs, "CIFAR's binary batches train as the same images in records do") {
  const auto batch = [](int first, int count) {
    io::testing::Bytes file;
    for (int i = first; i < first + count; ++i) {
      file.push_back(static_cast<std::uint8_t>(i % 3));
      const io::Image image = io::testing::noise(32, 32, 3, i);
      for (std::size_t at = 0; at < 3072; ++at) file.push_back(image.pixels[(at % 1024 * 3) + (at / 1024)]);
    }
    return file;
  };
  folder.write("cifar/data_batch_1.bin", batch(0, 10));
  folder.write("cifar/data_batch_2.bin", batch(10, 14));
  folder.write("cifar/test_batch.bin", batch(0, 5));
  folder.write("all.bin", batch(0, 24));
  const auto figures = [&](const std::string& flags) {
    return find_all(log_of(cifar10("--network mlp --lr 0.0001 --disp-batches 1 " + flags)), "accuracy=(.*)");
  };
  const Lines expected = figures("");
  REQUIRE(expected.size() > 3);
  CHECK(figures("--data-train cifar --data-val cifar") == expected);
  CHECK(figures("--data-train all.bin --data-val cifar/test_batch.bin") == expected);
}

TEST_CASE_METHOD(Programs, "train_imagenet reads folders, and validation follows the training classes") {
  for (int i = 0; i < 24; ++i) {
    io::Image image = io::testing::noise(10 + i, 40 - i, 3, i);
    for (std::size_t at = 0; at < image.pixels.size(); ++at)
      image.pixels[at] /= std::cmp_equal(at % 3, i % 3) ? 1 : 8;
    const std::string name = fmt::format("{}/{}.PNG", std::array{"red", "green", "blue"}.at(i % 3), i);
    folder.write("train/" + name, io::encode_png(image));
    if (i % 3 == 0) folder.write("val/" + name, io::encode_png(image));
  }
  folder.write("train/.DS_Store", {0});
  const std::string flags =
      "--data-train train --data-val val --network mlp --image-shape 3,8,8 --resize 9 --batch-size 8 --lr "
      "0.01 "
      "--num-epochs 6 --max-random-rotate-angle 10 --brightness 0.1 --pca-noise 0.1";
  const Lines log = log_of(sample("train_imagenet", flags));
  CHECK_THAT(log.at(0), Says(R"(train: 24 images in 3 classes: "blue", "green", "red")"));
  CHECK_THAT(log.at(1), Says("Skipped 1 (hidden)", ".DS_Store"));
  CHECK_THAT(log.at(4), Says(std::to_string((193 * 128) + (129 * 64) + (65 * 3))));
  CHECK(find_all(log, "Validation-accuracy=(.*)").back() == "1.000000");
  folder.write("val/pink/1.png", {});
  const Outcome refused = sample("train_imagenet", flags);
  CHECK(refused.status == 1);
  CHECK(find_all(refused.errors, "^(?!INFO:root:)(.*)").size() == 1);
  CHECK_THAT(refused.errors.back(), StartsWith("train_imagenet: ") && Says("val/pink", "3 classes"));
}

}  // namespace
}  // namespace sluice::training::testing::programs_test
