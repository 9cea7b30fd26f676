/* Random numbers as a function of (seed, index), so that every device draws the same ones. */
#pragma once

#include "harness/op/kernel.h"

/* SplitMix64. */
OH_SHARED uint64_t oh_random_bits(uint64_t seed, int64_t index) {
    uint64_t z = seed + ((uint64_t)index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* In [0, 1). */
OH_SHARED float oh_random_uniform(uint64_t seed, int64_t index) {
    return (float)(oh_random_bits(seed, index) >> 40) / 16777216.0f;
}

/* In 0..count-1. */
OH_SHARED int64_t oh_random_below(uint64_t seed, int64_t index, int64_t count) {
    return count > 0 ? (int64_t)(oh_random_bits(seed, index) % (uint64_t)count) : 0;
}

/* Mean 0, deviation 1 (Box-Muller). */
OH_SHARED float oh_random_normal(uint64_t seed, int64_t index) {
    const float radius = sqrtf(-2 * logf(1 - oh_random_uniform(seed, 2 * index)));
    return radius * cosf(6.2831853f * oh_random_uniform(seed, 2 * index + 1));
}
