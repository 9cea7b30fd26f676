/* Fourier transforms by their definition. */
#pragma once

#include "harness/op/kernel.h"

/* X is outer x samples x inner x x_parts, and Y is outer x frames x bins x inner x y_parts. Two
 * parts are a complex number. */
typedef struct {
    int64_t samples, frames, bins, inner, x_parts, y_parts;
    int64_t length, hop; /* of a frame, and from one to the next */
    int64_t taken;       /* samples of a frame that are there; the others are 0, or mirrored */
    bool inverse, mirrors;
} fourier_layout;

/* How much one part of a frame's sample adds to one part of a bin. */
OH_SHARED double fourier_factor(const fourier_layout *l, int64_t sample, int64_t x_part,
                                int64_t bin, int64_t y_part) {
    const double turn = 6.283185307179586;
    const double angle =
        (l->inverse ? turn : -turn) * (double)(sample * bin % l->length) / (double)l->length;
    const bool has_twin = l->mirrors && sample > 0 && 2 * sample < l->length;
    const double weight = (has_twin ? 2.0 : 1.0) / (l->inverse ? (double)l->length : 1.0);
    return weight * (x_part == y_part ? cos(angle) : y_part ? sin(angle) : -sin(angle));
}

/* One item for each element of Y. */
OH_KERNEL(fourier, 3, const float *x, *window; float *y; fourier_layout l;) {
    const int64_t part = i % a.l.y_parts, line = i / a.l.y_parts / a.l.inner;
    const int64_t frame = line / a.l.bins % a.l.frames, outer = line / a.l.bins / a.l.frames;
    double sum = 0;
    for (int64_t sample = 0; sample < a.l.taken; sample++) {
        const int64_t at = (outer * a.l.samples + frame * a.l.hop + sample) * a.l.inner +
                           i / a.l.y_parts % a.l.inner;
        for (int64_t x_part = 0; x_part < a.l.x_parts; x_part++)
            sum += a.x[at * a.l.x_parts + x_part] * (a.window ? a.window[sample] : 1) *
                   fourier_factor(&a.l, sample, x_part, line % a.l.bins, part);
    }
    a.y[i] = (float)sum;
}

/* One item for each element of dX. */
OH_KERNEL(fourier_gradient, 3, const float *dy, *window; float *dx; fourier_layout l;) {
    const int64_t part = i % a.l.x_parts, line = i / a.l.x_parts / a.l.inner;
    const int64_t at = line % a.l.samples, outer = line / a.l.samples;
    double sum = 0;
    for (int64_t frame = at < a.l.taken ? 0 : (at - a.l.taken) / a.l.hop + 1;
         frame < a.l.frames && frame * a.l.hop <= at; frame++) {
        const int64_t sample = at - frame * a.l.hop;
        for (int64_t bin = 0; bin < a.l.bins; bin++) {
            const int64_t place = ((outer * a.l.frames + frame) * a.l.bins + bin) * a.l.inner +
                                  i / a.l.x_parts % a.l.inner;
            for (int64_t y_part = 0; y_part < a.l.y_parts; y_part++)
                sum += a.dy[place * a.l.y_parts + y_part] * (a.window ? a.window[sample] : 1) *
                       fourier_factor(&a.l, sample, part, bin, y_part);
        }
    }
    a.dx[i] = (float)sum;
}
