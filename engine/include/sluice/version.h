// These macros give the release that the headers belong to.
#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): they are for #if
#define SLUICE_VERSION_MAJOR 1
#define SLUICE_VERSION_MINOR 0
#define SLUICE_VERSION_PATCH 0
// NOLINTEND(modernize-macro-to-enum)
#define SLUICE_VERSION "1.0.0"
