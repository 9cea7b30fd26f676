#pragma once

#include "ops/math/walk.h"

/* In elements. `item` runs along one vector. */
typedef struct {
    int64_t image, head, row, item;
} attention_strides;

/* Each head has `rows` queries and `keys` keys of length `depth`, and values of length `width`. */
typedef struct {
    int64_t heads, rows, depth, keys, width;
    int64_t group; /* neighbouring heads that share their keys and values */
    attention_strides q, k, v, y;
    float scale, cap;      /* a cap of 0 is none */
    int64_t past;          /* keys that come before the first query */
    int64_t before, after; /* keys that a query sees on each side of its own; negative: all */
    math_walk mask_walk;   /* from a query to its row of the mask */
    int64_t mask_step, mask_keys;
    bool mask_is_bool;
} attention_layout;

typedef struct {
    const float *q, *k, *v;
    const void *mask;
    const int64_t *lengths; /* of each image's keys, without padding */
} attention_inputs;

/* Where one query finds its things. It sees the keys from `first` to `end` - 1. */
typedef struct {
    int64_t q, k, v, y, mask;
    int64_t first, end;
} attention_query;

OH_SHARED attention_query attention_query_at(const attention_layout *l, const attention_inputs *in,
                                             int64_t i) {
    const int64_t row = i % l->rows, head = i / l->rows % l->heads, image = i / l->rows / l->heads;
    attention_query at = {image * l->q.image + head * l->q.head + row * l->q.row,
                          image * l->k.image + head / l->group * l->k.head,
                          image * l->v.image + head / l->group * l->v.head,
                          image * l->y.image + head * l->y.head + row * l->y.row,
                          math_walk_at(&l->mask_walk, i).at[0],
                          0,
                          l->mask_keys};
    int64_t own = row + l->past;
    if (in->lengths) {
        const int64_t given = in->lengths[image];
        const int64_t length = given < 0 ? 0 : given < l->keys ? given : l->keys;
        own = row + length - l->rows;
        if (length < at.end) at.end = length;
    }
    if (l->before >= 0 && own > l->before) at.first = own - l->before;
    if (l->after >= 0 && own + l->after + 1 < at.end) at.end = own + l->after + 1;
    return at;
}

OH_SHARED float attention_product(const attention_layout *l, const attention_inputs *in,
                                  const attention_query *at, int64_t key) {
    float sum = 0;
    for (int64_t d = 0; d < l->depth; d++)
        sum += in->q[at->q + d] * in->k[at->k + key * l->k.row + d * l->k.item];
    return sum * l->scale;
}

OH_SHARED float attention_capped(const attention_layout *l, float product) {
    return l->cap > 0 ? l->cap * tanhf(product / l->cap) : product;
}

OH_SHARED float attention_bias(const attention_layout *l, const attention_inputs *in,
                               const attention_query *at, int64_t key) {
    if (key < at->first || key >= at->end) return -INFINITY;
    if (!in->mask) return 0;
    const int64_t place = at->mask + key * l->mask_step;
    if (!l->mask_is_bool) return ((const float *)in->mask)[place];
    return ((const uint8_t *)in->mask)[place] ? 0 : -INFINITY;
}

OH_SHARED float attention_score(const attention_layout *l, const attention_inputs *in,
                                const attention_query *at, int64_t key) {
    const float bias = attention_bias(l, in, at, key);
    return bias == -INFINITY ? bias : attention_capped(l, attention_product(l, in, at, key)) + bias;
}

/* One item for each query. No score is stored, so each is computed twice. */
OH_KERNEL(attention, 7, attention_inputs in; float *y, *log_sum; attention_layout l;) {
    const attention_query at = attention_query_at(&a.l, &a.in, i);
    float largest = -FLT_MAX, sum = 0, *y = a.y + at.y;
    for (int64_t key = at.first; key < at.end; key++)
        largest = fmaxf(largest, attention_score(&a.l, &a.in, &at, key));
    for (int64_t e = 0; e < a.l.width; e++) y[e] = 0;
    for (int64_t key = at.first; key < at.end; key++) {
        const float weight = expf(attention_score(&a.l, &a.in, &at, key) - largest);
        sum += weight;
        for (int64_t e = 0; e < a.l.width && weight != 0; e++)
            y[e] += weight * a.in.v[at.v + key * a.l.v.row + e];
    }
    for (int64_t e = 0; e < a.l.width && sum > 0; e++) y[e] /= sum;
    if (a.log_sum) a.log_sum[i] = sum > 0 ? largest + logf(sum) : 0;
}

/* ONNX's qk_matmul_output_mode. */
typedef enum { STAGE_PRODUCTS, STAGE_CAPPED, STAGE_MASKED, STAGE_WEIGHTS } attention_stage;

/* One item for each score. */
OH_KERNEL(attention_scores, 7, attention_inputs in; const float *log_sum; float *scores; attention_stage stage; attention_layout l;) {
    const int64_t query = i / a.l.keys, key = i % a.l.keys;
    const attention_query at = attention_query_at(&a.l, &a.in, query);
    if (a.stage >= STAGE_MASKED) {
        const float score = attention_score(&a.l, &a.in, &at, key);
        a.scores[i] = a.stage == STAGE_MASKED ? score : expf(score - a.log_sum[query]);
    } else {
        const float product = attention_product(&a.l, &a.in, &at, key);
        a.scores[i] = a.stage == STAGE_CAPPED ? attention_capped(&a.l, product) : product;
    }
}

OH_SCATTER_KERNEL(attention_gradient, 12, attention_inputs in; const float *y, *log_sum, *dy; float *dq, *dk, *dv, *dmask; attention_layout l;) {
    const attention_query at = attention_query_at(&a.l, &a.in, i);
    const float *dy = a.dy + at.y;
    float along = 0;
    for (int64_t e = 0; e < a.l.width; e++) along += dy[e] * a.y[at.y + e];
    for (int64_t key = at.first; key < at.end; key++) {
        const float capped = attention_capped(&a.l, attention_product(&a.l, &a.in, &at, key));
        const float weight = expf(capped + attention_bias(&a.l, &a.in, &at, key) - a.log_sum[i]);
        const int64_t value = at.v + key * a.l.v.row;
        float slope = -along;
        for (int64_t e = 0; e < a.l.width; e++) {
            slope += dy[e] * a.in.v[value + e];
            if (a.dv) OH_ATOMIC_ADD(&a.dv[value + e], weight * dy[e]);
        }
        slope *= weight;
        if (a.dmask) OH_ATOMIC_ADD(&a.dmask[at.mask + key * a.l.mask_step], slope);
        slope *= a.l.scale * (a.l.cap > 0 ? 1 - capped * capped / (a.l.cap * a.l.cap) : 1);
        for (int64_t d = 0; d < a.l.depth; d++) {
            const int64_t place = at.k + key * a.l.k.row + d * a.l.k.item;
            if (a.dq) a.dq[at.q + d] += slope * a.in.k[place];
            if (a.dk) OH_ATOMIC_ADD(&a.dk[place], slope * a.in.q[at.q + d]);
        }
    }
}
