#pragma once

#include "harness/op/element.h"
#include "harness/op/random.h"

OH_KERNEL(random_labels, 1, void *y; oh_dtype dtype; int64_t classes; uint64_t seed;) {
    oh_store_int(a.y, a.dtype, i, oh_random_below(a.seed, i, a.classes));
}
