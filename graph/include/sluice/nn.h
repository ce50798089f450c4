#pragma once

#include <sluice/nn/layers.h>
#include <sluice/nn/module.h>
