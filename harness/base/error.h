/* Statuses and messages. The caller owns the message, so failing never allocates. */
#pragma once

#define OH_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define OH_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Returns from the calling function unless `expression` is OH_OK. */
#define OH_TRY(expression)                                                                         \
    do {                                                                                           \
        const oh_status tried_ = (expression);                                                     \
        if (tried_ != OH_OK) return tried_;                                                        \
    } while (0)

typedef enum {
    OH_OK,
    OH_INVALID,       /* bad input or usage */
    OH_DEVICE_OOM,    /* a result, not an error */
    OH_LIBRARY_LIMIT, /* cuDNN or cuBLAS refuses the size; more memory would not help */
    OH_DEVICE_FAILED, /* no device, or a kernel fault */
    OH_UNSUPPORTED,   /* sound input that needs an operator or a type that ophunt lacks */
} oh_status;

/* Whether the input is to blame, and not a device. */
#define OH_IS_REFUSAL(status) ((status) == OH_INVALID || (status) == OH_UNSUPPORTED)

typedef struct {
    char text[2048];
} oh_error;

void oh_error_set(oh_error *err, const char *format, ...) OH_PRINTF(2, 3);
/* Puts "<format>: " before the text. */
void oh_error_prefix(oh_error *err, const char *format, ...) OH_PRINTF(2, 3);

/* Macros, so that the static analyser sees which status comes back. */
#define oh_fail(err, status, ...) (oh_error_set(err, __VA_ARGS__), (status))
#define oh_wrap(err, status, ...) (oh_error_prefix(err, __VA_ARGS__), (status))
