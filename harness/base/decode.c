#include "harness/base/decode.h"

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

static void put_utf8(oh_text *text, uint32_t code) {
    const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    static const uint32_t lead[] = {0, 0xc0, 0xe0, 0xf0};
    oh_text_putc(text, (char)(lead[more] | code >> 6 * more));
    for (int i = more - 1; i >= 0; i--) oh_text_putc(text, (char)(0x80 | (code >> 6 * i & 0x3f)));
}

static void from_utf16(const uint8_t *bytes, size_t length, bool big, oh_text *text) {
    uint32_t high = 0;
    for (size_t i = 0; i + 1 < length; i += 2) {
        const uint32_t unit = (uint32_t)bytes[i + big] | (uint32_t)bytes[i + !big] << 8;
        if (unit >> 10 == 0x37 && high)
            put_utf8(text, 0x10000 + ((high & 0x3ff) << 10) + (unit & 0x3ff));
        else if (unit >> 11 != 0x1b)
            put_utf8(text, unit);
        high = unit >> 10 == 0x36 ? unit : 0;
    }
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
        from_utf16(bytes, length, found == UTF16_BIG, text);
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
