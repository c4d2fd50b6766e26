/* Optimiser steps in one pass over memory: the RMSProp of algorithm/optimizers.py, and Adam. */
#include <math.h>

#include "common.h"

#define CHUNK 32768 /* weights in a task */
/* A dead unit's averages would decay into denormals, which are slow on many CPUs. */
#define FLUSHED(x, smallest) (fabsf(x) < (smallest) ? 0 : (x))
#define ARRAYS \
    float *restrict weight, const float *restrict grad, float *restrict mean, float *restrict square

typedef struct { float lr, mean_rate, square_rate, eps; } Settings;
typedef struct { float *weight, *grad, *mean, *square; intptr_t size; } Parameter;
typedef void Rule(ARRAYS, int size, Settings s);
typedef struct { Rule *rule; const Parameter *parameters; Settings settings; } Job;

static void uncentred_rmsprop_rule(ARRAYS, int size, Settings s) {
    EACH(i, size) {
        float g = grad[i], v = square[i];
        v += s.square_rate * (g * g - v), square[i] = v = FLUSHED(v, 1e-36f);
        weight[i] -= s.lr * g / sqrtf(v + s.eps);
    }
}

static void rmsprop_rule(ARRAYS, int size, Settings s) {
    EACH(i, size) {
        float g = grad[i], m = mean[i], v = square[i];
        m += s.mean_rate * (g - m), v += s.square_rate * (g * g - v);
        mean[i] = m = FLUSHED(m, 1e-18f), square[i] = v = FLUSHED(v, 1e-36f);
        const float variance = v - m * m;
        weight[i] -= s.lr * g / sqrtf((variance < 0 ? 0 : variance) + s.eps);
    }
}

/* torch's own, centred, which adds eps outside the root. */
static void torch_rmsprop_rule(ARRAYS, int size, Settings s) {
    EACH(i, size) {
        float g = grad[i], m = mean[i], v = square[i];
        m += s.mean_rate * (g - m), v += s.square_rate * (g * g - v);
        mean[i] = m = FLUSHED(m, 1e-18f), square[i] = v = FLUSHED(v, 1e-36f);
        const float variance = v - m * m;
        weight[i] -= s.lr * g / (sqrtf(variance < 0 ? 0 : variance) + s.eps);
    }
}

/* The caller folds both bias corrections into lr and eps. */
static void adam_rule(ARRAYS, int size, Settings s) {
    EACH(i, size) {
        float g = grad[i], m = mean[i], v = square[i];
        m += s.mean_rate * (g - m), v += s.square_rate * (g * g - v);
        mean[i] = m = FLUSHED(m, 1e-30f), square[i] = v = FLUSHED(v, 1e-36f);
        weight[i] -= s.lr * m / (sqrtf(v) + s.eps);
    }
}

static void step_chunk(void *argument, int chunk) {
    const Job *job = argument;
    const Parameter *p = job->parameters;
    for (; chunk >= PARTS(p->size, CHUNK); p++) chunk -= PARTS(p->size, CHUNK);
    const intptr_t at = (intptr_t)chunk * CHUNK;
    job->rule(p->weight + at, p->grad + at, p->mean + at, p->square + at, MIN(CHUNK, p->size - at), job->settings);
}

static void step(Rule *rule, const Parameter *parameters, int count, int threads, const Settings *settings) {
    Job job = {rule, parameters, *settings};
    intptr_t chunks = 0, weights = 0;
    EACH(n, count) chunks += PARTS(parameters[n].size, CHUNK), weights += parameters[n].size;
    run_tasks(step_chunk, &job, chunks, MIN(threads, 1 + weights / (4 * CHUNK)));
}

void rmsprop(const Parameter *parameters, int count, int threads, const Settings *settings) {
    step(settings->mean_rate ? rmsprop_rule : uncentred_rmsprop_rule, parameters, count, threads, settings);
}

void torch_rmsprop(const Parameter *parameters, int count, int threads, const Settings *settings) {
    step(torch_rmsprop_rule, parameters, count, threads, settings);
}

void adam(const Parameter *parameters, int count, int threads, const Settings *settings) {
    step(adam_rule, parameters, count, threads, settings);
}
