#include "harness/graph/constant.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool oh_constant_has_values(const oh_constant *constant) {
    if (constant->format == OH_STORED_EXTERNAL) return access(constant->path, R_OK) == 0;
    return constant->format != OH_STORED_NOWHERE;
}

static bool read_raw(const oh_constant *constant, uint8_t *out, int64_t count, int64_t item) {
    const int64_t step = item + constant->tagged;
    if (constant->length != oh_size_mul(count, step)) return false;
    if (!constant->tagged) memcpy(out, constant->bytes, (size_t)constant->length);
    for (int64_t i = 0; constant->tagged && i < count; i++)
        memcpy(out + i * item, constant->bytes + i * step + 1, (size_t)item);
    return true;
}

static bool read_varints(const oh_constant *constant, uint8_t *out, int64_t count, int64_t item) {
    int64_t at = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t value = 0;
        at += constant->tagged;
        for (int shift = 0;; shift += 7) {
            if (at >= constant->length || shift > 63) return false;
            const uint8_t byte = constant->bytes[at++];
            value |= (uint64_t)(byte & 0x7f) << shift;
            if (byte < 0x80) break;
        }
        memcpy(out + i * item, &value, (size_t)item); /* little-endian: the low bytes */
    }
    return at == constant->length;
}

static oh_status read_external(const oh_constant *constant, void *out, size_t bytes,
                               oh_error *err) {
    FILE *file = fopen(constant->path, "rb");
    const bool whole =
        file && fseeko(file, constant->offset, SEEK_SET) == 0 && fread(out, bytes, 1, file) == 1;
    if (file) fclose(file);
    return whole ? OH_OK
                 : oh_fail(err, OH_INVALID, "%s is missing or too short; copy it again",
                           constant->path);
}

oh_status oh_constant_read(const oh_constant *constant, void *out, oh_error *err) {
    const int64_t item = oh_dtype_bytes(constant->dtype);
    const int64_t bytes = oh_dtype_size(constant->dtype, oh_shape_count(&constant->shape));
    if (bytes == 0) return OH_OK;
    const int64_t count = bytes / item; /* elements that share a byte are stored as one */
    if (constant->format == OH_STORED_EXTERNAL)
        return read_external(constant, out, (size_t)bytes, err);
    if (constant->format == OH_STORED_RAW && read_raw(constant, out, count, item)) return OH_OK;
    if (constant->format == OH_STORED_VARINTS && read_varints(constant, out, count, item))
        return OH_OK;
    return oh_fail(err, OH_INVALID, "the stored values do not fill a %s tensor of shape %s",
                   oh_dtype_name(constant->dtype), oh_shape_text(&constant->shape).text);
}
