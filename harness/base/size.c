#include "harness/base/size.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

oh_size_string oh_size_text(int64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024 || value <= -1024; unit++) value /= 1024;
    oh_size_string out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit == 0 ? 0 : 1, value, units[unit]);
    return out;
}

oh_size_string oh_grouped_text(int64_t count) {
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    oh_size_string out = {{0}};
    for (int i = 0, at = 0; i < length; i++) {
        if (i > (count < 0) && (length - i) % 3 == 0) out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}

static bool is_thousands_comma(const char *at) {
    return *at == ',' && strspn(at + 1, "0123456789") == 3;
}

/* Bytes in one `unit`, or 0 if it is none. */
static int64_t unit_bytes(const char *unit) {
    static const char prefixes[] = "kmgt";
    if (!*unit || !strcasecmp(unit, "b") || !strcasecmp(unit, "bytes")) return 1;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*unit));
    if (!prefix || (unit[1] && strcasecmp(unit + 1, "b") != 0 && strcasecmp(unit + 1, "ib") != 0))
        return 0;
    return OH_KIB << (10 * (prefix - prefixes));
}

oh_status oh_size_parse(const char *text, int64_t *bytes, oh_error *err) {
    char compact[64] = "";
    size_t length = 0;
    for (const char *at = text; *at && length + 1 < sizeof compact; at++)
        if (!isspace((unsigned char)*at) && !is_thousands_comma(at)) compact[length++] = *at;
    char *unit;
    const double value = strtod(compact, &unit);
    const size_t digits = strspn(compact, "0123456789.");
    if (digits == 0 || unit != compact + digits || !unit_bytes(unit))
        return oh_fail(err, OH_INVALID, "'%s' is not a size; write it like 11GiB or 11178MiB",
                       text);
    *bytes = oh_size_from_double(value * (double)unit_bytes(unit));
    if (*bytes > OH_SIZE_LIMIT)
        return oh_fail(err, OH_INVALID, "'%s' is too large; the most is %s", text,
                       oh_size_text(OH_SIZE_LIMIT).text);
    return OH_OK;
}
