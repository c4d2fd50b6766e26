/* The fully connected layer after the convolutions, whose input repeats from sample to sample.
 *
 * Most features are zero, or equal to what the background gives. So each feature has a usual value,
 * which is multiplied once, and a sample adds only its differences from that.
 *
 * A noisy layer's weights are perturbed as they are read, so it takes one product instead of two.
 *
 * Compiled with -DOUTPUTS (a multiple of 128) and -DNOISY (0 or 1). Weights are [input][output],
 * and the number of inputs is a multiple of 32.
 */
#include <stdlib.h>

#include "common.h"

#define SHARES 8            /* of the inputs, each a task with sums of its own */
#define SAMPLES 32          /* that are worked on together */
#define TILE (8 * LANES)    /* outputs that are in registers at once */
#define BLOCK (4096 / TILE) /* features whose tiles fit in the fastest cache together */
#define SPAN (NOISY ? OUTPUTS : TILE) /* outputs read at once: two arrays stream well only by whole rows */
#define EACH_TILE(tile) for (int tile = 0; tile < OUTPUTS; tile += TILE)
#define VEC(floats) ((vec *)(floats))

/* `sigma` and `noise` count only if NOISY. The noise is that of the inputs, then of the outputs. */
typedef struct { float *x, *weight, *bias, *sigma, *noise; } Arrays;

/* The outputs' gradient for the samples in hand, in the two orders that the two products want. */
typedef struct {
    _Alignas(64) float tiles[OUTPUTS / TILE][SAMPLES][TILE];
    float columns[OUTPUTS][SAMPLES]; /* only of the `count` outputs that have any gradient */
    int output[OUTPUTS], count;
} OutputGradient;

typedef struct {
    Arrays in;
    int batch, inputs;
    float *sums;      /* going forward */
    Arrays gradients; /* going back, as are the rest */
    const OutputGradient *grad;
    int first; /* of the samples in hand */
} Job;

/* A block's usual values, and each sample's differences from them. */
typedef struct { _Alignas(64) float usual[BLOCK], change[SAMPLES][BLOCK]; } Scan;

INLINE void scan(Scan *restrict found, const Job *job, int block, int first) {
    const size_t stride = job->inputs;
    const int width = MIN(BLOCK, job->inputs - block), samples = MIN(SAMPLES, job->batch - first);
    const float *x = job->in.x + block;
    memset(found->usual, 0, sizeof found->usual);
    if (job->batch > 2) EACH(k, width) found->usual[k] = MEDIAN(x[k], x[stride + k], x[2 * stride + k]);
    if (width < BLOCK) memset(found->change, 0, samples * sizeof *found->change);
    EACH(n, samples) EACH(v, width / LANES)
        VEC(found->change[n])[v] = VEC(x + (first + n) * stride)[v] - VEC(found->usual)[v];
}

INLINE void add(float *restrict into, float factor, const float *restrict row) {
    EACH(v, OUTPUTS / LANES) VEC(into)[v] += factor * VEC(row)[v];
}

INLINE float input_noise(const Job *job, int input) { return NOISY ? job->in.noise[input] : 0; }

/* Copies `count` of an input's weights, from output `first` on, with their noise. */
INLINE void read_weights(float *restrict into, const Job *job, int input, int first, int count) {
    const size_t at = (size_t)input * OUTPUTS + first;
    const vec *weight = VEC(job->in.weight + at);
    const float noise = input_noise(job, input);
    if (noise) {
        const vec *sigma = VEC(job->in.sigma + at), *output_noise = VEC(job->in.noise + job->inputs + first);
        UNROLLED(v, count / LANES) VEC(into)[v] = weight[v] + noise * output_noise[v] * sigma[v];
    } else UNROLLED(v, count / LANES) VEC(into)[v] = weight[v];
}

/* The weights outgrow the faster caches, and a CPU does not foresee reads that hop from row to row. */
INLINE void prefetch(const Arrays *arrays, size_t at, int count) {
    UNROLLED(line, count / 16) __builtin_prefetch(arrays->weight + at + 16 * line, 0, 2);
    if (NOISY) UNROLLED(line, count / 16) __builtin_prefetch(arrays->sigma + at + 16 * line, 0, 2);
}

/* A bit for each of a block's features that is active in any of the samples in hand. */
INLINE uint64_t active_features(const Job *job, int block, int first) {
    uint64_t active = 0;
    if (block + BLOCK <= job->inputs) EACH(n, MIN(SAMPLES, job->batch - first))
        active |= nonzero(job->in.x + (size_t)(first + n) * job->inputs + block, BLOCK);
    return active;
}

INLINE void add_block(float *sums, const Job *job, int block, int first) {
    const int samples = MIN(SAMPLES, job->batch - first);
    Scan found;
    scan(&found, job, block, first);
    const uint64_t usual = first ? 0 : nonzero(found.usual, BLOCK);
    uint64_t changed[SAMPLES], needed = usual;
    EACH(n, samples) needed |= changed[n] = nonzero(found.change[n], BLOCK);
    if (job->batch <= 2) { /* a row is hardly used twice, so it is read straight through */
        EACH_BIT(k, needed) {
            _Alignas(64) float row[OUTPUTS];
            const float *weights = job->in.weight + (block + k) * OUTPUTS;
            if (input_noise(job, block + k)) read_weights(row, job, block + k, 0, OUTPUTS), weights = row;
            EACH(n, samples) add(sums + n * OUTPUTS, found.change[n][k], weights);
        }
        return;
    }
    /* Copied, because whole rows lie a power of two apart and would evict each other. The spare
     * row keeps the tiles from doing the same. */
    _Alignas(64) float rows[SPAN / TILE][BLOCK + 1][TILE];
    for (int span = 0; span < OUTPUTS; span += SPAN) {
        EACH_BIT(k, needed) EACH(t, SPAN / TILE) read_weights(rows[t][k], job, block + k, span + t * TILE, TILE);
        const int last = span + SPAN == OUTPUTS;
        const size_t next = last ? (size_t)(block + BLOCK) * OUTPUTS : (size_t)block * OUTPUTS + span + SPAN;
        uint64_t ahead = last ? active_features(job, block + BLOCK, first) : needed;
        int part = 0; /* of the first row in `ahead`, which is fetched next */
        EACH(t, SPAN / TILE) {
            const int tile = span + t * TILE;
            ADD_ROWS(sums + (size_t)job->batch * OUTPUTS + tile, TILE / LANES, usual, k, found.usual[k], rows[t][k]);
            EACH(n, samples) {
                for (int tiles = NOISY ? 1 : 2; tiles && ahead; tiles--) {
                    prefetch(&job->in, next + __builtin_ctzll(ahead) * OUTPUTS + part, TILE);
                    part = (part + TILE) % SPAN;
                    if (part == 0) ahead &= ahead - 1;
                }
                float *into = sums + (size_t)(first + n) * OUTPUTS + tile;
                if (changed[n]) ADD_ROWS(into, TILE / LANES, changed[n], k, found.change[n][k], rows[t][k]);
            }
        }
    }
}

/* Sums one share of the inputs into its [batch + 1][OUTPUTS] part of `sums`. The last row is the usual. */
static void forward_task(void *argument, int share) {
    const Job *job = argument;
    const int blocks = PARTS(job->inputs, BLOCK);
    const size_t part = (size_t)(job->batch + 1) * OUTPUTS;
    memset(job->sums + share * part, 0, part * sizeof(float));
    for (int block = blocks * share / SHARES; block < blocks * (share + 1) / SHARES; block++)
        for (int first = 0; first < job->batch; first += SAMPLES)
            add_block(job->sums + share * part, job, block * BLOCK, first);
}

/* Returns whether there was memory enough. */
int forward(const Arrays *in, float *out, int batch, int inputs, int threads) {
    const size_t part = (size_t)(batch + 1) * OUTPUTS;
    Job job = {*in, batch, inputs, aligned_alloc(64, SHARES * part * sizeof(float))};
    if (!job.sums) return 0;
    run_tasks(forward_task, &job, SHARES, threads);
    float usual[OUTPUTS];
    memcpy(usual, job.in.bias, sizeof usual);
    EACH(share, SHARES) add(usual, 1, job.sums + (share + 1) * part - OUTPUTS);
    for (size_t row = 0; row < part - OUTPUTS; row += OUTPUTS) {
        memcpy(out + row, usual, sizeof usual);
        EACH(share, SHARES) add(out + row, 1, job.sums + share * part + row);
    }
    free(job.sums);
    return 1;
}

static void arrange(OutputGradient *into, const float *grad, int samples) {
    if (samples < SAMPLES) memset(into->columns, 0, sizeof into->columns);
    int any[OUTPUTS] = {0};
    EACH(n, samples) {
        EACH_TILE(tile) memcpy(into->tiles[tile / TILE][n], grad + n * OUTPUTS + tile, TILE * sizeof(float));
        EACH(o, OUTPUTS) any[o] |= grad[n * OUTPUTS + o] != 0;
    }
    into->count = 0;
    EACH(o, OUTPUTS) into->output[into->count] = o, into->count += any[o];
    EACH(i, into->count) {
        const int o = into->output[i];
        EACH(n, samples) into->columns[i][n] = into->tiles[o / TILE][n][o % TILE];
    }
}

INLINE void weight_gradients(const Job *job, int block, int width, int samples) {
    enum { AHEAD = 8 };
    Scan found;
    scan(&found, job, block, job->first);
    const float *changes[SAMPLES];
    uint32_t changed[BLOCK];
    EACH(n, samples) changes[n] = found.change[n];
    nonzero_rows(changed, changes, samples, BLOCK);
    EACH_TILE(tile) EACH(k, width) {
        const size_t at = (size_t)(block + k) * OUTPUTS + tile;
        const size_t later = at + AHEAD * OUTPUTS;
        prefetch(&job->gradients, k + AHEAD < width ? later : later - width * OUTPUTS + TILE, TILE);
        vec *weight = VEC(job->gradients.weight + at), row[TILE / LANES];
        if (job->first) UNROLLED(v, TILE / LANES) row[v] = weight[v];
        else UNROLLED(v, TILE / LANES) row[v] = found.usual[k] * VEC(job->gradients.bias + tile)[v];
        ADD_ROWS(row, TILE / LANES, changed[k], n, found.change[n][k], job->grad->tiles[tile / TILE][n]);
        UNROLLED(v, TILE / LANES) weight[v] = row[v];
        if (!NOISY) continue;
        const float noise = job->in.noise[block + k];
        vec *sigma = VEC(job->gradients.sigma + at), *output_noise = VEC(job->in.noise + job->inputs + tile);
        UNROLLED(v, TILE / LANES) sigma[v] = noise * output_noise[v] * row[v];
    }
}

/* A dense product, with the samples side by side in the vectors. It leaves out the features that
 * are zero in every sample: they come from a ReLU, which discards their gradient. */
INLINE void input_gradients(const Job *job, int block, int width, int samples) {
    enum { ACROSS = SAMPLES / LANES, TOGETHER = 12 / ACROSS };
    const size_t start = (size_t)job->first * job->inputs + block;
    int active[BLOCK] = {0}, feature[BLOCK + 2 * TOGETHER] = {0}, count = 0;
    EACH(n, samples) EACH(k, width) active[k] |= job->in.x[start + (size_t)n * job->inputs + k] != 0;
    EACH(k, width) if (active[k]) feature[count++] = k;
    _Alignas(64) float dx[BLOCK][SAMPLES] = {0}, rows[TOGETHER][OUTPUTS];
    for (int at = 0; at < count; at += TOGETHER) {
        EACH(j, TOGETHER) read_weights(rows[j], job, block + feature[at + j], 0, OUTPUTS);
        vec sum[TOGETHER][ACROSS] = {0};
        EACH(i, job->grad->count) {
            const int o = job->grad->output[i], line = i * 16;
            if (line < TOGETHER * OUTPUTS) { /* the next rows, a cache line at a time */
                const size_t next = block + feature[at + TOGETHER + line / OUTPUTS];
                prefetch(&job->in, next * OUTPUTS + line % OUTPUTS, 16);
            }
            UNROLLED(v, ACROSS) {
                const vec column = VEC(job->grad->columns[i])[v];
                UNROLLED(j, TOGETHER) sum[j][v] += rows[j][o] * column;
            }
        }
        UNROLLED(j, TOGETHER) UNROLLED(v, ACROSS) VEC(dx[feature[at + j]])[v] = sum[j][v];
    }
    EACH(n, samples) EACH(k, width) job->gradients.x[start + (size_t)n * job->inputs + k] = dx[k][n];
}

static void backward_task(void *argument, int index) {
    const Job *job = argument;
    const int block = index * BLOCK, width = MIN(BLOCK, job->inputs - block);
    const int samples = MIN(SAMPLES, job->batch - job->first);
    weight_gradients(job, block, width, samples);
    input_gradients(job, block, width, samples);
}

void backward(const Arrays *in, const float *grad, const Arrays *gradients, int batch, int inputs, int threads) {
    OutputGradient arranged;
    Job job = {*in, batch, inputs, .gradients = *gradients, .grad = &arranged};
    memset(job.gradients.bias, 0, OUTPUTS * sizeof(float));
    EACH(n, batch) add(job.gradients.bias, 1, grad + (size_t)n * OUTPUTS);
    for (job.first = 0; job.first < batch; job.first += SAMPLES) {
        arrange(&arranged, grad + (size_t)job.first * OUTPUTS, MIN(SAMPLES, batch - job.first));
        run_tasks(backward_task, &job, PARTS(inputs, BLOCK), threads);
    }
}
