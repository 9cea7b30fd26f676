/* What memory holds. Small copies and fills are real; all else is zeros that cost no host memory.
 */
#pragma once

#include "vgpu/api.h"

void oh_contents_copy(void *to, const void *from, size_t bytes);
/* Repeats the first `width` bytes of `pattern`, `count` times. */
void oh_contents_fill(void *to, uint32_t pattern, size_t width, size_t count);
bool oh_contents_are_kept(size_t bytes);
/* For oh_vgpu_take_received. */
void oh_contents_mark_received(const void *address);
