// The public operators by name, for the comparison with PyTorch and for the sweep.
#pragma once

#include <sluice/array.h>

#include <functional>
#include <map>
#include <nlohmann/json.hpp>

namespace sluice {

using Json = nlohmann::json;
using Arrays = std::vector<Array>;
using In = const Arrays&;
using With = const Json&;
using Operator = std::function<Arrays(In, With)>;

Shape shape(With sizes);
DType dtype(With name);
std::map<std::string, Operator> operators();
std::map<std::string, Operator> science_operators();

}  // namespace sluice
