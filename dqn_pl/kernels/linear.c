/* The fully connected layer after the convolutions, whose input repeats from sample to sample.
 *
 * Most features are zero, or equal to what the background gives. So each feature has a usual value,
 * which is multiplied once, and a sample adds only its differences from that.
 *
 * Compiled with -DOUTPUTS (a multiple of 32). Weights are [input][output], and the number of
 * inputs is a multiple of BLOCK.
 */
#include <stdint.h>
#include <string.h>

#include "common.h"

#define VECTORS (OUTPUTS / LANES)
#define BLOCK 32 /* features, and samples, that are scanned together */
/* The vectors of a row that are summed at once, in registers: a CPU has twice LANES of those. */
#define TILE MIN(VECTORS & -VECTORS, LANES)
#define UNROLLED(i, n) _Pragma("GCC unroll 64") EACH(i, n)
#define EACH_TILE(t) for (int t = 0; t < VECTORS; t += TILE)
#define EACH_BIT(n, mask) \
    for (uint32_t left = (mask), n; left && (n = __builtin_ctz(left), 1); left &= left - 1)

/* A block's usual values and each sample's differences from them. Bits mark what is not zero. */
typedef struct {
    float usual[BLOCK], by[BLOCK][BLOCK];
    uint32_t usual_features, unusual_features[BLOCK], unusual_samples[BLOCK];
} Scan;

INLINE uint32_t nonzero(const float *values) {
    uint32_t bits = 0;
#pragma omp simd reduction(| : bits)
    EACH(k, BLOCK) bits |= (uint32_t)(values[k] != 0) << k;
    return bits;
}

INLINE void scan(Scan *restrict found, const float *x, int batch, size_t inputs, int first) {
    EACH(k, BLOCK) found->usual[k] = 0, found->unusual_samples[k] = 0;
    if (batch > 2) EACH(k, BLOCK) found->usual[k] = MEDIAN(x[k], x[inputs + k], x[2 * inputs + k]);
    found->usual_features = nonzero(found->usual);
    EACH(n, MIN(BLOCK, batch - first)) {
#pragma omp simd
        EACH(k, BLOCK) {
            found->by[n][k] = x[(first + n) * inputs + k] - found->usual[k];
            found->unusual_samples[k] |= (uint32_t)(found->by[n][k] != 0) << n;
        }
        found->unusual_features[n] = nonzero(found->by[n]);
    }
}

/* into = scale * from, plus by[i * step] times each row i that `which` marks, over one tile. */
INLINE void combine(vec *into, float scale, const vec *from, uint32_t which, const float *by, int step,
                    const vec *rows) {
    vec sum[TILE];
    UNROLLED(v, TILE) sum[v] = scale * from[v];
    EACH_BIT(i, which) {
        const vec *row = rows + i * VECTORS;
        UNROLLED(v, TILE) sum[v] += by[i * step] * row[v];
    }
    UNROLLED(v, TILE) into[v] = sum[v];
}

INLINE void add(vec *restrict into, const vec *restrict row) { EACH(v, VECTORS) into[v] += row[v]; }

/* Each thread sums its share of the inputs into a [batch + 1][OUTPUTS] part of `sums`. */
void forward(const float *x, const vec *w, const vec *bias, int batch, int inputs, int threads,
             vec *sums, vec *out) {
    const size_t part = (size_t)(batch + 1) * VECTORS;
#pragma omp parallel for num_threads(threads)
    EACH(t, threads) {
        vec *own = sums + t * part, *shared = own + batch * VECTORS;
        memset(own, 0, part * sizeof(vec));
        for (int block = t * BLOCK; block < inputs; block += threads * BLOCK)
            for (int first = 0; first < batch; first += BLOCK) {
                Scan found;
                scan(&found, x + block, batch, inputs, first);
                EACH_TILE(tile) {
                    const vec *rows = w + block * VECTORS + tile;
                    if (!first)
                        combine(shared + tile, 1, shared + tile, found.usual_features, found.usual, 1, rows);
                    EACH(n, MIN(BLOCK, batch - first)) {
                        vec *sum = own + (first + n) * VECTORS + tile;
                        if (found.unusual_features[n])
                            combine(sum, 1, sum, found.unusual_features[n], found.by[n], 1, rows);
                    }
                }
            }
    }
    EACH(n, batch) {
        memcpy(out + n * VECTORS, bias, VECTORS * sizeof(vec));
        EACH(t, threads) {
            add(out + n * VECTORS, sums + t * part + n * VECTORS);
            add(out + n * VECTORS, sums + t * part + batch * VECTORS);
        }
    }
}

INLINE float dot(const vec *a, const vec *b) {
    vec sum[4] = {0};
    UNROLLED(v, VECTORS) sum[v % 4] += a[v] * b[v];
    return total((sum[0] + sum[1]) + (sum[2] + sum[3]));
}

/* dx is computed only where x is not zero: x comes from a ReLU, which discards the rest. */
void backward(const float *x, const vec *w, const vec *grad, int batch, int inputs, int threads,
              float *dx, vec *dw, vec *dbias) {
    const size_t stride = inputs;
    memset(dbias, 0, VECTORS * sizeof(vec));
    EACH(n, batch) add(dbias, grad + n * VECTORS);
    memset(dx, 0, batch * stride * sizeof(float));
#pragma omp parallel for num_threads(threads)
    for (int block = 0; block < inputs; block += BLOCK)
        for (int first = 0; first < batch; first += BLOCK) {
            Scan found;
            scan(&found, x + block, batch, stride, first);
            EACH_TILE(tile) EACH(k, BLOCK) {
                vec *sum = dw + (block + k) * VECTORS + tile;
                combine(sum, first ? 1 : found.usual[k], first ? sum : dbias + tile,
                        found.unusual_samples[k], &found.by[0][k], BLOCK, grad + first * VECTORS + tile);
            }
            for (int n = first; n < MIN(first + BLOCK, batch); n++)
                EACH_BIT(k, nonzero(x + n * stride + block))
                    dx[n * stride + block + k] = dot(w + (block + k) * VECTORS, grad + n * VECTORS);
        }
}
