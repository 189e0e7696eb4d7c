// Apart from platform.cuh, because CUB is slow to compile.
#pragma once

#include <cub/block/block_reduce.cuh>
