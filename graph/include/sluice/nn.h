// Includes the modules, the standard layers and the initialisers.
#pragma once

#include <sluice/nn/freeze.h>
#include <sluice/nn/init.h>
#include <sluice/nn/inspect.h>
#include <sluice/nn/layers.h>
#include <sluice/nn/module.h>
#include <sluice/nn/sequence.h>
