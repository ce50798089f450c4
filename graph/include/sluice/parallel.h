// Includes the API for training on several devices and hosts. See docs/distributed.md.
#pragma once

#include <sluice/parallel/communicator.h>
#include <sluice/parallel/distribute.h>
#include <sluice/parallel/kvstore.h>
