// `SLUICE_VERSION` gives the release that the headers belong to, as text. `SLUICE_VERSION_MAJOR`,
// `SLUICE_VERSION_MINOR` and `SLUICE_VERSION_PATCH` give it as numbers, for `#if`.
#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): they are for #if
#define SLUICE_VERSION_MAJOR 1
#define SLUICE_VERSION_MINOR 1
#define SLUICE_VERSION_PATCH 0
// NOLINTEND(modernize-macro-to-enum)
#define SLUICE_VERSION "1.1.0"
