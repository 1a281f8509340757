#pragma once

// What every test file includes.

#ifdef TIRFLAT_CATCH2_V3
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include "tool.h"
