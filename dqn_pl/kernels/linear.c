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
#define EACH_BIT(n, mask) \
    for (uint32_t left = (mask), n; left && (n = __builtin_ctz(left), 1); left &= left - 1)

/* For each feature of a block: its usual value, and a bit for each sample that is unlike it. */
typedef struct { float usual[BLOCK]; uint32_t unusual[BLOCK], nonzero[BLOCK]; } Scan;

INLINE Scan scan(const float *x, int batch, size_t inputs, int first) {
    Scan found = {0};
    if (batch > 2) EACH(k, BLOCK) found.usual[k] = MEDIAN(x[k], x[inputs + k], x[2 * inputs + k]);
    EACH(n, MIN(BLOCK, batch - first)) {
        const float *row = x + (first + n) * inputs;
#pragma omp simd
        EACH(k, BLOCK) {
            found.unusual[k] |= (uint32_t)(row[k] != found.usual[k]) << n;
            found.nonzero[k] |= (uint32_t)(row[k] != 0) << n;
        }
    }
    return found;
}

INLINE void add(vec *restrict into, float by, const vec *restrict row) {
#pragma GCC unroll 64
    EACH(v, VECTORS) into[v] += by * row[v];
}

INLINE float dot(const vec *a, const vec *b) {
    vec sum[4] = {0};
#pragma GCC unroll 64
    EACH(v, VECTORS) sum[v % 4] += a[v] * b[v];
    return total((sum[0] + sum[1]) + (sum[2] + sum[3]));
}

/* Each thread sums its share of the inputs into a [batch + 1][OUTPUTS] part of `sums`. */
void forward(const float *x, const vec *w, const vec *bias, int batch, int inputs, int threads,
             vec *sums, vec *out) {
    const size_t part = (size_t)(batch + 1) * VECTORS, stride = inputs;
#pragma omp parallel for num_threads(threads)
    EACH(t, threads) {
        vec *own = sums + t * part;
        memset(own, 0, part * sizeof(vec));
        for (int block = t * BLOCK; block < inputs; block += threads * BLOCK)
            for (int first = 0; first < batch; first += BLOCK) {
                const Scan found = scan(x + block, batch, stride, first);
                EACH(k, BLOCK) {
                    const vec *row = w + (block + k) * VECTORS;
                    if (!first && found.usual[k] != 0) add(own + batch * VECTORS, found.usual[k], row);
                    EACH_BIT(n, found.unusual[k])
                        add(own + (first + n) * VECTORS, x[(first + n) * stride + block + k] - found.usual[k], row);
                }
            }
    }
    EACH(n, batch) {
        memcpy(out + n * VECTORS, bias, VECTORS * sizeof(vec));
        EACH(t, threads) {
            add(out + n * VECTORS, 1, sums + t * part + n * VECTORS);
            add(out + n * VECTORS, 1, sums + t * part + batch * VECTORS);
        }
    }
}

/* dx is computed only where x is not zero: x comes from a ReLU, which discards the rest. */
void backward(const float *x, const vec *w, const vec *grad, int batch, int inputs, int threads,
              float *dx, vec *dw, vec *dbias) {
    const size_t stride = inputs;
    memset(dbias, 0, VECTORS * sizeof(vec));
    EACH(n, batch) add(dbias, 1, grad + n * VECTORS);
    memset(dx, 0, batch * stride * sizeof(float));
#pragma omp parallel for num_threads(threads)
    for (int block = 0; block < inputs; block += BLOCK)
        for (int first = 0; first < batch; first += BLOCK) {
            const Scan found = scan(x + block, batch, stride, first);
            EACH(k, BLOCK) {
                const int at = (block + k) * VECTORS;
                if (!first) EACH(v, VECTORS) dw[at + v] = found.usual[k] * dbias[v];
                EACH_BIT(n, found.unusual[k])
                    add(dw + at, x[(first + n) * stride + block + k] - found.usual[k], grad + (first + n) * VECTORS);
                EACH_BIT(n, found.nonzero[k])
                    dx[(first + n) * stride + block + k] = dot(w + at, grad + (first + n) * VECTORS);
            }
        }
}
