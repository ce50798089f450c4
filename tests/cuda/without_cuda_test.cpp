// Reports the tests that a build without CUDA leaves out.
#include <catch2/catch_test_macros.hpp>

TEST_CASE("cuDNN plans and the CUDA module") { SKIP("Sluice was built without CUDA"); }
