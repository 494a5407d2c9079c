// Everything that a kernel and its host code need. C++17.
#pragma once

#include "muster/barrier.cuh"
#include "muster/check.cuh"
#include "muster/coop.cuh"
#include "muster/dependent_launch.cuh"
#include "muster/flag.cuh"
#include "muster/gin.cuh"
#include "muster/gin_barrier.cuh"
#include "muster/grid_barrier.cuh"
#include "muster/helper_warp.cuh"
#include "muster/lsa_barrier.cuh"
#include "muster/mailbox.cuh"
#include "muster/muster.hpp"
#include "muster/tile_flags.cuh"
