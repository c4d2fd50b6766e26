/* The fully connected layer after the convolutions, whose input repeats from sample to sample.
 *
 * Most features are zero, or equal to what the background gives. So each feature has a usual value,
 * which is multiplied once, and a sample adds only its differences from that.
 *
 * Weights are in torch's order, [output][input]. They are worked on in square tiles, which are
 * transposed in the fastest cache. A noisy layer's are perturbed on the way, so it takes one product
 * instead of two.
 */
#include <stdlib.h>

#include "common.h"

#define SIDE 64    /* of a tile: a row of it fits in the registers, and its bits in a word */
#define SAMPLES 64 /* that are worked on together */
#define VECTORS (SIDE / LANES)
typedef float Row[SIDE] __attribute__((aligned(64)));

/* `sigma` and `noise` are null unless the layer is noisy. The noise is the inputs', then the outputs'. */
typedef struct { float *x, *weight, *bias, *sigma, *noise; } Arrays;

/* A block of features: what each sample changes and then the usual values, without the zeros. */
typedef struct { uint64_t which[SAMPLES + 1]; float values[(SAMPLES + 1) * SIDE]; } Changes;

/* A block of outputs: each sample's gradient and then their sum. */
typedef struct { Row rows[SAMPLES + 1]; uint64_t which[SAMPLES]; } OutputGradient;

typedef struct {
    Arrays in;
    int inputs, outputs, first, samples; /* the last two are of the samples in hand */
    float *out;
    Changes *changes;
    Arrays gradients; /* going back, as are the rest */
    OutputGradient *grad;
} Job;

/* Up to SIDE values, and zeros after them. */
INLINE void read_row(float *restrict into, const float *restrict from, int count) {
    if (count >= SIDE) UNROLLED(v, VECTORS) VEC(into)[v] = VEC(from)[v];
    else EACH(k, SIDE) into[k] = k < count ? from[k] : 0;
}

INLINE float *features(const Job *job, float *x, int n, int input) { return x + (size_t)(job->first + n) * job->inputs + input; }

/* Each sample's differences from the usual values, which follow them. */
INLINE void find_changes(Row *rows, const Job *job, int input) {
    float *usual = rows[job->samples];
    EACH(n, job->samples) read_row(rows[n], features(job, job->in.x, n, input), job->inputs - input);
    EACH(k, SIDE) usual[k] = job->samples < 3 ? 0 : MEDIAN(rows[0][k], rows[1][k], rows[2][k]);
    EACH(n, job->samples) UNROLLED(v, VECTORS) VEC(rows[n])[v] -= VEC(usual)[v];
}

INLINE int is_plain_tile(const Job *job, int output, int input) {
    return !job->in.sigma && output + SIDE <= job->outputs && input + SIDE <= job->inputs;
}

/* A tile of weights and its stride: where they lie, or a copy in `room` with their noise and a border of zeros. */
INLINE const float *tile_at(const Job *job, int output, int input, Row *room, size_t *stride) {
    const int width = job->inputs - input;
    *stride = is_plain_tile(job, output, input) ? job->inputs : SIDE;
    if (is_plain_tile(job, output, input)) return job->in.weight + (size_t)output * job->inputs + input;
    Row noise, sigma;
    if (job->in.sigma) read_row(noise, job->in.noise + input, width);
    EACH(o, SIDE) {
        const size_t at = (size_t)(output + o) * job->inputs + input;
        read_row(room[o], job->in.weight + at, output + o < job->outputs ? width : 0);
        if (!job->in.sigma || output + o >= job->outputs) continue;
        read_row(sigma, job->in.sigma + at, width);
        EACH(k, SIDE) room[o][k] += job->in.noise[job->inputs + output + o] * noise[k] * sigma[k];
    }
    return room[0];
}

/* The weights outgrow the faster caches, and a CPU does not foresee reads that hop from row to row.
 * So a tile is fetched while the one before is worked on, a part at a time. */
INLINE void prefetch(const Job *job, const Arrays *arrays, int output, int input, int part, int parts) {
    const int rows = PARTS(SIDE, parts);
    for (int o = part * rows; o < MIN(SIDE, (part + 1) * rows); o++) UNROLLED(line, SIDE / 16) {
        const size_t at = (size_t)(output + o) * job->inputs + input + 16 * line;
        __builtin_prefetch(arrays->weight + at, 0, 2);
        if (arrays->sigma) __builtin_prefetch(arrays->sigma + at, 0, 2);
    }
}

static void changes_task(void *argument, int block) {
    const Job *job = argument;
    Changes *changes = job->changes + block;
    Row rows[SAMPLES + 1];
    find_changes(rows, job, block * SIDE);
    float *value = changes->values;
    EACH(n, job->samples + 1)
        EACH_BIT(k, changes->which[n] = paired(nonzero(rows[n], SIDE), VECTORS)) *value++ = rows[n][k];
}

static void forward_task(void *argument, int block) {
    const Job *job = argument;
    const int output = block * SIDE, samples = job->samples;
    Row sums[SAMPLES + 1], room[SIDE], weights[SIDE];
    memset(sums, 0, samples * sizeof(Row));
    read_row(sums[samples], job->in.bias + output, job->outputs - output);
    for (int input = 0; input < job->inputs; input += SIDE) {
        size_t stride;
        const float *tile = tile_at(job, output, input, room, &stride);
        transpose(weights[0], SIDE, tile, stride, SIDE, SIDE);
        const Changes *changes = job->changes + input / SIDE;
        const float *value = changes->values;
        EACH(n, samples + 1) {
            prefetch(job, &job->in, output, input + SIDE, n, samples + 1);
            ADD_ROWS(sums[n], VECTORS, changes->which[n], k, *value++, weights[k]);
        }
    }
    EACH(n, samples) EACH(o, MIN(SIDE, job->outputs - output))
        job->out[(size_t)(job->first + n) * job->outputs + output + o] = sums[n][o] + sums[samples][o];
}

/* One sample, as when acting, does not repay transposing the weights. It takes eight rows at a time. */
static void one_sample_task(void *argument, int block) {
    const Job *job = argument;
    for (int output = block * SIDE; output < (block + 1) * SIDE; output += 8) {
        const float *rows = job->in.weight + (size_t)output * job->inputs;
        vec sums[8] = {0};
        for (int input = 0; input < job->inputs; input += LANES)
            UNROLLED(o, 8) sums[o] += *VEC(job->in.x + input) * *VEC(rows + (size_t)o * job->inputs + input);
        EACH(o, 8) {
            float sum = job->in.bias[output + o];
            EACH(lane, LANES) sum += sums[o][lane];
            job->out[output + o] = sum;
        }
    }
}

/* Returns whether there was memory enough, as does `backward`. */
int forward(const Arrays *in, int batch, int inputs, int outputs, int threads, float *out) {
    Job job = {*in, inputs, outputs, .out = out};
    if (batch == 1 && !in->sigma && inputs % LANES == 0 && outputs % SIDE == 0)
        return run_tasks(one_sample_task, &job, outputs / SIDE, threads), 1;
    if (!(job.changes = malloc(PARTS(inputs, SIDE) * sizeof(Changes)))) return 0;
    for (; (job.samples = MIN(SAMPLES, batch - job.first)) > 0; job.first += SAMPLES) {
        run_tasks(changes_task, &job, PARTS(inputs, SIDE), threads);
        run_tasks(forward_task, &job, PARTS(outputs, SIDE), threads);
    }
    free(job.changes);
    return 1;
}

/* From [input][output]. Samples after the first SAMPLES add to what is there. */
INLINE void store_gradients(const Job *job, int output, int input, Row *sums, Row *room) {
    const size_t start = (size_t)output * job->inputs + input;
    if (!job->first && is_plain_tile(job, output, input))
        return transpose(job->gradients.weight + start, job->inputs, sums[0], SIDE, SIDE, SIDE);
    transpose(room[0], SIDE, sums[0], SIDE, SIDE, SIDE);
    const int width = MIN(SIDE, job->inputs - input);
    EACH(o, MIN(SIDE, job->outputs - output)) {
        const size_t at = start + (size_t)o * job->inputs;
        if (job->first) EACH(k, width) room[o][k] += job->gradients.weight[at + k];
        EACH(k, width) job->gradients.weight[at + k] = room[o][k];
        if (job->in.sigma) EACH(k, width)
            job->gradients.sigma[at + k] = job->in.noise[job->inputs + output + o] * job->in.noise[input + k] * room[o][k];
    }
}

static void weight_gradients(const Job *job, int input) {
    Row changes[SAMPLES + 1], sums[SIDE], room[SIDE];
    find_changes(changes, job, input);
    Row usual;
    memcpy(usual, changes[job->samples], sizeof usual), memset(changes[job->samples], 0, sizeof usual); /* see `paired` */
    const float *rows[SAMPLES];
    uint64_t changed[SIDE];
    EACH(n, job->samples) rows[n] = changes[n];
    nonzero_rows(changed, rows, job->samples, SIDE);
    for (int output = 0; output < job->outputs; output += SIDE) {
        const Row *grad = job->grad[output / SIDE].rows;
        EACH(k, SIDE) {
            prefetch(job, &job->gradients, output, input, k, SIDE);
            UNROLLED(v, VECTORS) VEC(sums[k])[v] = usual[k] * VEC(grad[job->samples])[v];
            ADD_ROWS(sums[k], VECTORS, changed[k], n, changes[n][k], grad[n]);
        }
        store_gradients(job, output, input, sums, room);
    }
}

/* Skips the outputs that have no gradient. */
static void input_gradients(const Job *job, int input, Row *dx) {
    Row room[SIDE];
    for (int output = 0; output < job->outputs; output += SIDE) {
        const OutputGradient *grad = job->grad + output / SIDE;
        size_t stride;
        const float *tile = tile_at(job, output, input, room, &stride);
        EACH(n, job->samples) {
            prefetch(job, &job->in, output + SIDE, input, n, job->samples);
            ADD_ROWS(dx[n], VECTORS, grad->which[n], o, grad->rows[n][o], tile + o * stride);
        }
    }
}

static void backward_task(void *argument, int block) {
    const Job *job = argument;
    const int input = block * SIDE, width = MIN(SIDE, job->inputs - input);
    weight_gradients(job, input);
    Row dx[SAMPLES];
    memset(dx, 0, job->samples * sizeof(Row));
    input_gradients(job, input, dx);
    EACH(n, job->samples) memcpy(features(job, job->gradients.x, n, input), dx[n], width * sizeof(float));
}

int backward(const Arrays *in, int batch, int inputs, int outputs, int threads, const float *grad,
             const Arrays *gradients) {
    Job job = {*in, inputs, outputs, .gradients = *gradients};
    if (!(job.grad = aligned_alloc(64, PARTS(outputs, SIDE) * sizeof(OutputGradient)))) return 0;
    memset(job.gradients.bias, 0, outputs * sizeof(float));
    for (; (job.samples = MIN(SAMPLES, batch - job.first)) > 0; job.first += SAMPLES) {
        for (int output = 0; output < outputs; output += SIDE) {
            OutputGradient *block = job.grad + output / SIDE;
            float *total = memset(block->rows[job.samples], 0, sizeof(Row));
            EACH(n, job.samples) {
                read_row(block->rows[n], grad + (size_t)(job.first + n) * outputs + output, outputs - output);
                block->which[n] = nonzero(block->rows[n], SIDE);
                UNROLLED(v, VECTORS) VEC(total)[v] += VEC(block->rows[n])[v];
            }
            EACH(o, MIN(SIDE, outputs - output)) job.gradients.bias[output + o] += total[o];
        }
        run_tasks(backward_task, &job, PARTS(inputs, SIDE), threads);
    }
    free(job.grad);
    return 1;
}
