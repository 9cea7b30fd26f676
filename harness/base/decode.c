#include "harness/base/decode.h"

#include <errno.h>
#include <iconv.h>

typedef enum { BYTES, UTF16_LITTLE, UTF16_BIG } encoding;

static encoding encoding_of(const uint8_t *bytes, size_t length) {
    if (length >= 2 && bytes[0] == 0xff && bytes[1] == 0xfe) return UTF16_LITTLE;
    if (length >= 2 && bytes[0] == 0xfe && bytes[1] == 0xff) return UTF16_BIG;
    if (length < 8) return BYTES;
    /* Without a mark: ASCII in every other byte. */
    bool little = true, big = true;
    for (int i = 0; i < 8; i += 2) {
        little &= bytes[i] && !bytes[i + 1];
        big &= !bytes[i] && bytes[i + 1];
    }
    return little ? UTF16_LITTLE : big ? UTF16_BIG : BYTES;
}

bool oh_looks_like_text(const uint8_t *bytes, size_t length) {
    if (encoding_of(bytes, length) != BYTES) return true;
    for (size_t i = 0; i < length && i < 4096; i++) {
        const bool blank = bytes[i] >= '\t' && bytes[i] <= '\r';
        const bool padding =
            !bytes[i] && i > 0 && !bytes[length - 1] && length - i < 16 && bytes[i - 1] == '\n';
        if (padding) break;
        if (bytes[i] < ' ' && !blank && bytes[i] != '\x1b' && bytes[i] != '\x1a') return false;
    }
    return true;
}

/* Appends `bytes` as UTF-8, leaving out each unit of `unit` bytes that is no character. */
static void convert(const char *from, size_t unit, const void *bytes, size_t length,
                    oh_text *text) {
    iconv_t converter = iconv_open("UTF-8", from);
    if ((intptr_t)converter == -1) return;
    char *in = (char *)bytes, chunk[4096];
    while (length >= unit) {
        char *out = chunk;
        size_t room = sizeof chunk;
        if (iconv(converter, &in, &length, &out, &room) == (size_t)-1 && errno != E2BIG &&
            length >= unit) { /* less is left of a file that was cut inside a character */
            in += unit;
            length -= unit;
        }
        oh_text_add(text, chunk, sizeof chunk - room);
    }
    iconv_close(converter);
}

void oh_text_add_character(oh_text *text, uint32_t code) {
    const wchar_t character = (wchar_t)code;
    convert("WCHAR_T", sizeof character, &character, sizeof character, text);
}

static void tidy(oh_text *text) {
    char *to = text->bytes;
    for (const char *at = text->bytes, *end = at + text->length; at < end; at++) {
        if ((signed char)*at > '\x1a') { /* nearly always, so it comes first */
            *to++ = *at;
            continue;
        }
        if (*at == '\r') {
            if (at[1] != '\n' && !(at[1] == '\r' && at[2] == '\n')) *to++ = '\n';
        } else if (oh_starts_with(at, "\xef\xbb\xbf") || oh_starts_with(at, "\xe2\x80\x8b")) {
            at += 2; /* a byte-order mark, or a space of no width */
        } else if (oh_starts_with(at, "\xc2\xa0")) {
            *to++ = ' ';
            at++;
        } else if (*at && *at != '\x1a') {
            *to++ = *at;
        }
    }
    *to = 0;
    text->length = (size_t)(to - text->bytes);
}

void oh_decode_text(const uint8_t *bytes, size_t length, oh_text *text) {
    const encoding found = encoding_of(bytes, length);
    if (found != BYTES)
        convert(found == UTF16_BIG ? "UTF-16BE" : "UTF-16LE", 2, bytes, length, text);
    else if (length)
        oh_text_add(text, bytes, length);
    oh_text_putc(text, '\n');
    tidy(text);
}

void oh_keep_fenced(oh_text *text) {
    if (!memchr(text->bytes, '`', text->length) && !memchr(text->bytes, '~', text->length)) return;
    bool seen = false, inside = false;
    for (char *line = text->bytes; *line;) {
        const size_t length = strcspn(line, "\n");
        const char *first = line + strspn(line, " \t");
        const bool fence = oh_starts_with(first, "```") || oh_starts_with(first, "~~~");
        /* A fence at the very end closes a block whose start was not copied. */
        const bool last = fence && !line[length + strspn(line + length, " \t\n")];
        for (char *at = text->bytes; fence && !seen && !last && at < line; at++)
            if (*at != '\n') *at = ' ';
        seen |= fence;
        if (fence || (seen && !inside)) memset(line, ' ', length);
        inside ^= fence;
        line += length + (line[length] != 0);
    }
}

int oh_utf8_length(const char *at) {
    const uint8_t *bytes = (const uint8_t *)at;
    if (bytes[0] < 0x80) return 1;
    const int length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4) return 0;
    uint32_t code = bytes[0] & (0xffu >> (length + 1));
    for (int i = 1; i < length; i++) {
        if (bytes[i] >> 6 != 2) return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    return code >= least[length] && code <= 0x10ffff && code >> 11 != 0x1b ? length : 0;
}
