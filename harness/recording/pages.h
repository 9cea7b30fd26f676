/* Pages of expandable segments are mapped and unmapped in runs that need not match, so what is
 * mapped is a sum over addresses. */
#pragma once

#include "harness/recording/recording.h"

typedef OH_VECTOR(oh_span) oh_spans;

/* Of one device. Zeroed is empty. */
typedef OH_VECTOR(struct oh_page_edge) oh_page_sum;

/* `times` is 1 or -1. */
void oh_page_sum_add(oh_page_sum *sum, const oh_span *pages, int times);
/* Appends each unbroken run of mapped pages, and frees the sum. */
void oh_page_sum_finish(oh_page_sum *sum, int device, oh_spans *runs);
