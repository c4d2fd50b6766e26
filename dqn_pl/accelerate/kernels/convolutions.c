/* A stack of convolutions, each followed by a ReLU.
 *
 * Atari screens differ from each other in few pixels, and a convolution is linear. So one
 * reference observation is computed in full, and each sample adds only the effect of what differs
 * from it. The reference is itself a difference from a blank input, so one routine serves both.
 *
 * Level 0 is the screen, cut into square blocks as wide as the first stride, which turns a first
 * convolution of 8x8/4 into 2x2/1. A block's channels are the steps from pixel to pixel and from
 * frame to frame, so they are nearly all zero in an area of one colour, or one that stands still.
 *
 * Level l is the output of convolution l. Of each level, a sample keeps a row of channels for each
 * position that may differ from the reference. A link joins an input row to an output row through
 * one tap, that is one (ky, kx) of the weights.
 *
 * convolutions.py works out the sizes, and compiles this file for them. Weights and their gradients
 * are in torch's order. Features are [y][x][channel], with channels of zeros up to whole vectors.
 */
#include "common.h"

#define GROUP 4 /* samples that go through a tap together, while its weights are in the fastest cache */
#define STEPS (BLOCK > 1) /* blocks of one pixel are a grid's, whose channels have nothing in common */
enum { PIXELS = STACK * HEIGHT * WIDTH, BLOCK_PIXELS = STACK * BLOCK * BLOCK };

#if FLOATS
typedef float Pixel;
#else
typedef uint8_t Pixel;
#endif

typedef struct {
    int height, width, channels;
    int kernel, stride, top, left;         /* of the convolution that makes the level */
    int outputs, inputs, window;           /* the shape of its weights in torch */
    int position, unit, weight, tap, link; /* where it begins in the arrays of all levels */
} Level;
static const Level LEVELS[7] = {LAYOUT};

/* Written out, so that each copy of the statement is compiled for its level's sizes. */
#define AT_LEVEL(l, number, ...) { const int l = number; if (0 < l && l <= DEPTH) { __VA_ARGS__; } }
#define SIX_LEVELS(l, from, by, ...)                                                   \
    AT_LEVEL(l, from, __VA_ARGS__) AT_LEVEL(l, from + by, __VA_ARGS__)                 \
    AT_LEVEL(l, from + 2 * by, __VA_ARGS__) AT_LEVEL(l, from + 3 * by, __VA_ARGS__)    \
    AT_LEVEL(l, from + 4 * by, __VA_ARGS__) AT_LEVEL(l, from + 5 * by, __VA_ARGS__)
#define UPWARDS(l, ...) SIX_LEVELS(l, 1, 1, __VA_ARGS__)
#define DOWNWARDS(l, ...) SIX_LEVELS(l, 6, -1, __VA_ARGS__)
#define AREA(l) (LEVELS[l].height * LEVELS[l].width)
#define FEATURES (AREA(DEPTH) * LEVELS[DEPTH].channels)
#define EACH_TAP(tap, l) EACH(tap, LEVELS[l].kernel * LEVELS[l].kernel)
/* A row of channels is cut into equal tiles, each of which fits in the registers. */
#define TILE(l) (LEVELS[l].channels / PARTS(LEVELS[l].channels, 8 * LANES))
#define EACH_TILE(tile, l) for (int tile = 0; tile < LEVELS[l].channels; tile += TILE(l))
/* Along one axis: each of a level's outputs o that sees padded input i, and the kernel offset k of i in it. */
#define OUTPUTS(o, k, i, level, side)                                                                    \
    UNROLLED(back, PARTS(level.kernel, level.stride))                                                    \
        for (unsigned o = (i) / level.stride - back, k = (i) % level.stride + back * level.stride, once = 1; \
             once && o < (unsigned)level.side && k < (unsigned)level.kernel; once = 0)

typedef struct { uint16_t from, to; } Link;
typedef struct {
    _Alignas(64) float z[GROUP * UNITS];      /* before the ReLU; going back, its gradient */
    float change[GROUP * (UNITS + INPUTS)];   /* after the ReLU, minus the reference's */
    float gradient[GROUP * UNITS];            /* of `change` */
    Pixel bordered[2][BORDER ? STACK * TALL * WIDE : 1];
    uint16_t place[GROUP * POSITIONS + 1];    /* each row's sample * AREA + position */
    Link link[GROUP * ALL_LINKS];
    int rows[DEPTH + 1], links[TAPS];
} Group;
#define ROW(array, l, row) ((array) + GROUP * LEVELS[l].unit + (row) * LEVELS[l].channels)
#define VECTORS(array, l, row) VEC(ROW(array, l, row))
#define EACH_VECTOR(v, l) UNROLLED(v, LEVELS[l].channels / LANES)
#define PLACES(group, l) ((group)->place + GROUP * LEVELS[l].position)
#define LINKS(group, l, tap) ((group)->link + GROUP * (LEVELS[l].link + (tap) * AREA(l)))
#define TAP(weights, l, tap) ((weights) + LEVELS[l].weight + (tap) * LEVELS[l - 1].channels * LEVELS[l].channels)

/* The reference has a row for every position of levels 1 and up, in order. */
typedef struct {
    _Alignas(64) float weights[WEIGHTS];  /* as [tap][input][output] */
    float transposed[WEIGHTS];            /* as [tap][output][input] */
    float sums[2][WEIGHTS];               /* the weights' gradients: through the samples, and the reference */
    float biases[DEPTH][MOST_CHANNELS];
    float through_samples[GROUP * UNITS]; /* what the samples add to the gradient of the reference's z */
    Pixel median[PIXELS];
    Group reference, groups[];
} Workspace;

typedef struct { float *weight, *bias; } Parameters;
typedef struct {
    Workspace *work;
    const Parameters *layers; /* going back, their gradients */
    float *features;
    int batch;
    const Pixel *pixels, *background;
    float scale;
    const float *grad;
} Job;

static const Pixel BLACK[PIXELS];
static const float ZEROS[MOST_CHANNELS];

INLINE vec relu(vec z) { return WHERE(~(z < 0), z); } /* NaN passes, as in torch */

/* The frames as TALL x WIDE: themselves, or a copy in `room` with a border of zeros. */
INLINE const Pixel *with_border(const Pixel *pixels, Pixel *room) {
    if (!BORDER) return pixels;
    memset(room, 0, STACK * TALL * WIDE * sizeof(Pixel));
    EACH(frame, STACK) EACH(y, HEIGHT)
        memcpy(room + (frame * TALL + y + TOP) * WIDE + LEFT, pixels + (frame * HEIGHT + y) * WIDTH, WIDTH * sizeof(Pixel));
    return room;
}

/* Where a block's line lies from its first. Lines are numbered through all its frames. */
INLINE int line_start(int line) { return (line / BLOCK * TALL + line % BLOCK) * WIDE; }

/* A block's channels: a - b, less the same for the pixel to the left, and then for the frame before. */
INLINE void subtract_block(float *restrict change, const Pixel *a, const Pixel *b, float scale) {
#if BLOCK == 4 && !FLOATS /* a line is one word */
    union { uint32_t lines[4 * STACK]; uint8_t pixels[BLOCK_PIXELS]; } own, base, own_left, base_left;
    UNROLLED(line, 4 * STACK)
        memcpy(own.lines + line, a + line_start(line), 4), memcpy(base.lines + line, b + line_start(line), 4);
    EACH(line, 4 * STACK) { /* little-endian, so this moves each pixel one to the right */
        own_left.lines[line] = own.lines[line] << 8;
        base_left.lines[line] = base.lines[line] << 8;
    }
    int16_t steps[16 + BLOCK_PIXELS] = {0};
    EACH(c, BLOCK_PIXELS) steps[16 + c] = own.pixels[c] - own_left.pixels[c] - base.pixels[c] + base_left.pixels[c];
    EACH(c, BLOCK_PIXELS) change[c] = (int16_t)(steps[16 + c] - steps[c]) * scale;
#else
    float steps[BLOCK * BLOCK + BLOCK_PIXELS] = {0};
    UNROLLED(line, BLOCK * STACK) UNROLLED(x, BLOCK) {
        const int at = line_start(line) + x;
        steps[(BLOCK + line) * BLOCK + x] = (a[at] - b[at]) - (x ? a[at - 1] - b[at - 1] : 0);
    }
    EACH(c, BLOCK_PIXELS) change[c] = (steps[BLOCK * BLOCK + c] - (STEPS ? steps[c] : 0)) * scale;
#endif
    for (int c = BLOCK_PIXELS; c < LEVELS[0].channels; c++) change[c] = 0;
}

/* Lists the blocks in which two rows of blocks differ, and returns their number. */
INLINE int unequal_blocks(int *columns, const Pixel *a, const Pixel *b) {
    enum { BYTES = WIDE * sizeof(Pixel), SPAN = MIN(BYTES, sizeof(ints)), BLOCK_BYTES = BLOCK * sizeof(Pixel) };
    char differs[BYTES];
    EACH(part, PARTS(BYTES, SPAN)) {
        const int at = MIN(part * SPAN, BYTES - SPAN); /* the last vector overlaps */
        ints any = {0}, own = {0}, base = {0};
        UNROLLED(line, BLOCK * STACK) {
            memcpy(&own, (const char *)(a + line_start(line)) + at, SPAN);
            memcpy(&base, (const char *)(b + line_start(line)) + at, SPAN);
            any |= own ^ base;
        }
        memcpy(differs + at, &any, SPAN);
    }
    int count = 0;
    EACH(x, LEVELS[0].width) {
        uint64_t words[PARTS(BLOCK_BYTES, 8)] = {0}, any = 0;
        memcpy(words, differs + x * BLOCK_BYTES, BLOCK_BYTES);
        EACH(i, PARTS(BLOCK_BYTES, 8)) any |= words[i];
        columns[count] = x, count += any != 0; /* without a branch */
    }
    return count;
}

/* A step in the input lasts to the end of its line and of the stack, so its weight is the sum of
 * the weights from there on. Going back, `direction` is -1 and the sums run the other way. */
INLINE void sum_over_steps(float *weights, int direction) {
    const int last_x = direction > 0 ? BLOCK - 1 : 0, last_frame = direction > 0 ? STACK - 1 : 0;
    if (STEPS) EACH_TAP(tap, 1) EACH(y, BLOCK) EACH(v, LEVELS[1].channels / LANES) {
        vec later_frames[BLOCK] = {0};
        EACH(f, STACK) {
            vec line = {0};
            UNROLLED(x, BLOCK) {
                const int input = ((last_frame - direction * f) * BLOCK + y) * BLOCK + last_x - direction * x;
                vec *at = VEC(TAP(weights, 1, tap) + input * LEVELS[1].channels) + v;
                *at = later_frames[x] += line += *at;
            }
        }
    }
}

/* Where [tap][input][output] keeps the weights that torch has at [output][input][at / window][at % window]. */
INLINE float *packed_row(float *weights, int l, int input, int at) {
    const int block = l == 1 ? BLOCK : 1, y = at / LEVELS[l].window, x = at % LEVELS[l].window;
    const int channel = (input * block + y % block) * block + x % block;
    return TAP(weights, l, y / block * LEVELS[l].kernel + x / block) + channel * LEVELS[l].channels;
}

INLINE void pack(Workspace *work, int l, Parameters layer) {
    const int outputs = LEVELS[l].outputs, inputs = LEVELS[l].inputs, size = LEVELS[l].window * LEVELS[l].window;
    const int packed = LEVELS[l].kernel * LEVELS[l].kernel * LEVELS[l - 1].channels * LEVELS[l].channels;
    _Alignas(64) float rows[MOST_WINDOW * MOST_WINDOW * MOST_CHANNELS];
    if (packed > outputs * inputs * size) memset(TAP(work->weights, l, 0), 0, packed * sizeof(float));
    EACH(input, inputs) {
        transpose(rows, outputs, layer.weight + input * size, inputs * size, outputs, size);
        EACH(at, size) EACH(o, outputs) packed_row(work->weights, l, input, at)[o] = rows[at * outputs + o];
    }
    if (l == 1) sum_over_steps(work->weights, 1);
    EACH(o, LEVELS[l].channels) work->biases[l - 1][o] = o < outputs ? layer.bias[o] : 0;
}

/* Level 0: a row for each block in which a sample differs from `base`. */
static void find_blocks(Group *g, const Pixel *pixels, int samples, const Pixel *base, float scale) {
    base = with_border(base, g->bordered[0]);
    int rows = 0, columns[WIDE];
    EACH(sample, samples) {
        const Pixel *own = with_border(pixels + sample * PIXELS, g->bordered[1]);
        EACH(y, LEVELS[0].height) {
            const int line = BLOCK * y * WIDE, count = unequal_blocks(columns, own + line, base + line);
            EACH(n, count) {
                const int at = line + BLOCK * columns[n];
                subtract_block(ROW(g->change, 0, rows), own + at, base + at, scale);
                PLACES(g, 0)[rows++] = sample * AREA(0) + y * LEVELS[0].width + columns[n];
            }
        }
    }
    g->rows[0] = rows;
}

/* Makes level l's rows, which are all of one sample's if `whole`, and links them to the level before. */
INLINE void link_rows(Group *g, int l, int whole) {
    const Level in = LEVELS[l - 1], out = LEVELS[l];
    int16_t row_at[GROUP * MOST_AREA];
    int rows = 0, links[MOST_WINDOW * MOST_WINDOW] = {0};
    memset(row_at, -1, GROUP * AREA(l) * sizeof *row_at);
    if (whole) for (; rows < AREA(l); rows++) row_at[rows] = PLACES(g, l)[rows] = rows;
    EACH(from, g->rows[l - 1]) {
        const unsigned place = PLACES(g, l - 1)[from], sample = place / AREA(l - 1), at = place % AREA(l - 1);
        OUTPUTS(y, ky, at / in.width + out.top, out, height) OUTPUTS(x, kx, at % in.width + out.left, out, width) {
            const int reached = sample * AREA(l) + y * out.width + x, tap = ky * out.kernel + kx;
            const int is_new = row_at[reached] < 0, to = row_at[reached] + (-is_new & (rows + 1));
            PLACES(g, l)[rows] = reached, row_at[reached] = to, rows += is_new; /* without a branch */
            LINKS(g, l, tap)[links[tap]++] = (Link){from, to};
        }
    }
    g->rows[l] = rows;
    EACH_TAP(tap, l) g->links[out.tap + tap] = links[tap];
}

/* Sends each row of level `from` through its links, to the level above or below. Sets `into` to the sums. */
INLINE void follow_links(const Group *g, const float *values, int from, float *into, int to, const float *weights) {
    const int l = MAX(from, to), inputs = LEVELS[from].channels, outputs = LEVELS[to].channels;
    memset(ROW(into, to, 0), 0, g->rows[to] * outputs * sizeof(float));
    for (int first = 0; first < inputs; first += 64) {
        uint64_t used[GROUP * MOST_AREA];
        EACH(row, g->rows[from]) used[row] = nonzero(ROW(values, from, row) + first, MIN(64, inputs - first));
        EACH_TAP(tap, l) EACH_TILE(tile, to) {
            const float *w = TAP(weights, l, tap) + first * outputs + tile;
            EACH(n, g->links[LEVELS[l].tap + tap]) {
                const Link link = LINKS(g, l, tap)[n];
                const int source = from < to ? link.from : link.to, sink = from < to ? link.to : link.from;
                const float *factors = ROW(values, from, source) + first;
                ADD_ROWS(ROW(into, to, sink) + tile, TILE(to) / LANES, used[source], c, factors[c], w + c * outputs);
            }
        }
    }
}

/* Leaves in level l's z the effect of the changes in the level before. */
INLINE void convolve(Group *g, int l, const Workspace *work) {
    link_rows(g, l, g == &work->reference);
    follow_links(g, g->change, l - 1, g->z, l, work->weights);
}

/* Completes level l's z, from the reference's or, in the reference itself, from the bias. */
INLINE void activate(Group *g, int l, const Workspace *work) {
    const Group *reference = &work->reference;
    EACH(row, g->rows[l]) {
        const int at = PLACES(g, l)[row] % AREA(l);
        const vec *z = g == reference ? VEC(work->biases[l - 1]) : VECTORS(reference->z, l, at);
        const vec *a = g == reference ? VEC(ZEROS) : VECTORS(reference->change, l, at);
        EACH_VECTOR(v, l) VECTORS(g->change, l, row)[v] = relu(VECTORS(g->z, l, row)[v] += z[v]) - a[v];
    }
}

/* This part of the forward pass needs only the reference's pixels, so the two can run side by side. */
static void begin_forward(Group *g, const Job *job, const Pixel *pixels, int samples, const Pixel *base) {
    find_blocks(g, pixels, samples, base, job->scale);
    convolve(g, 1, job->work);
}

static void finish_forward(Group *g, const Workspace *work) {
    UPWARDS(l, if (l > 1) convolve(g, l, work); activate(g, l, work))
}

INLINE int samples_in(const Job *job, int group) { return MIN(GROUP, job->batch - group * GROUP); }

static void begin_task(void *argument, int index) {
    const Job *job = argument;
    Workspace *work = job->work;
    if (index == 0) {
        begin_forward(&work->reference, job, work->median, 1, job->background ? job->background : BLACK);
        finish_forward(&work->reference, work);
    } else {
        const int group = index - 1;
        const Pixel *pixels = job->pixels + (size_t)group * GROUP * PIXELS;
        begin_forward(&work->groups[group], job, pixels, samples_in(job, group), work->median);
    }
}

static void finish_task(void *argument, int group) {
    const Job *job = argument;
    Group *g = &job->work->groups[group];
    vec *features = (vec *)(job->features + (size_t)group * GROUP * FEATURES);
    finish_forward(g, job->work);
    EACH(sample, samples_in(job, group))
        memcpy(features + sample * FEATURES / LANES, ROW(job->work->reference.change, DEPTH, 0), 4 * FEATURES);
    EACH(row, g->rows[DEPTH]) EACH_VECTOR(v, DEPTH)
        features[PLACES(g, DEPTH)[row] * LEVELS[DEPTH].channels / LANES + v] = relu(VECTORS(g->z, DEPTH, row)[v]);
}

INLINE Pixel median_pixel(Pixel a, Pixel b, Pixel c) { return MEDIAN(a, b, c); }

/* The median of three medians of three samples: nearly always the background, where there is one. */
static void find_median(Pixel *restrict median, const Pixel *pixels, int batch) {
    const Pixel *p[9];
    EACH(n, 9) p[n] = pixels + (size_t)(n % batch) * PIXELS;
    EACH(i, PIXELS)
        median[i] = median_pixel(median_pixel(p[0][i], p[1][i], p[2][i]), median_pixel(p[3][i], p[4][i], p[5][i]),
                                 median_pixel(p[6][i], p[7][i], p[8][i]));
}

static void prepare_task(void *argument, int index) {
    const Job *job = argument;
    if (index == 0) find_median(job->work->median, job->pixels, job->batch);
    UPWARDS(l, if (l == index) pack(job->work, l, job->layers[l - 1]))
}

int workspace_kilobytes(int batch) { return PARTS(sizeof(Workspace) + PARTS(batch, GROUP) * sizeof(Group), 1024); }

/* `background` is subtracted from the pixels, and may be null. */
void forward(Workspace *work, const Parameters *layers, float *features, int batch, int threads,
             const Pixel *pixels, const Pixel *background, float scale) {
    Job job = {work, layers, features, batch, pixels, background, scale};
    const int groups = PARTS(batch, GROUP);
    if (groups == 1) threads = 1;
    run_tasks(prepare_task, &job, 1 + DEPTH, threads);
    run_tasks(begin_task, &job, 1 + groups, threads);
    run_tasks(finish_task, &job, groups, threads);
}

/* From the gradient of level l's z to that of the level before, which replaces its z. */
INLINE void propagate(Group *g, int l, const Workspace *work) {
    follow_links(g, g->z, l, g->gradient, l - 1, work->transposed);
    EACH(row, g->rows[l - 1]) EACH_VECTOR(v, l - 1) {
        vec *z = VECTORS(g->z, l - 1, row) + v;
        *z = WHERE(*z > 0, VECTORS(g->gradient, l - 1, row)[v]);
        if (g == &work->reference) *z += VECTORS(work->through_samples, l - 1, row)[v];
    }
}

static void propagate_all(Group *g, const Workspace *work) { DOWNWARDS(l, if (l > 1) propagate(g, l, work)) }

/* Adds to one tap's gradient the outer products of up to 64 input rows with their outputs' gradients. */
INLINE void add_outer_products(float *sums, int l, const float **change, const float **dz, int count) {
    const int inputs = LEVELS[l - 1].channels, outputs = LEVELS[l].channels;
    uint64_t changed[MOST_CHANNELS];
    if (count % 2) change[count] = dz[count] = ZEROS; /* see `paired` */
    nonzero_rows(changed, change, count, inputs);
    EACH_TILE(tile, l) EACH(c, inputs)
        ADD_ROWS(sums + c * outputs + tile, TILE(l) / LANES, changed[c], n, change[n][c], dz[n] + tile);
}

INLINE void level_tap_gradient(float *sums, const Group *groups, int group_count, int l, int tap) {
    const float *change[64], *dz[64];
    int count = 0;
    sums = TAP(sums, l, tap);
    memset(sums, 0, LEVELS[l - 1].channels * LEVELS[l].channels * sizeof(float));
    for (const Group *g = groups; g < groups + group_count; g++)
        EACH(n, g->links[LEVELS[l].tap + tap]) {
            change[count] = ROW(g->change, l - 1, LINKS(g, l, tap)[n].from);
            dz[count] = ROW(g->z, l, LINKS(g, l, tap)[n].to);
            for (int c = 0; c < LEVELS[l].channels; c += 16) __builtin_prefetch(dz[count] + c);
            if (++count == 64) add_outer_products(sums, l, change, dz, count), count = 0;
        }
    if (count) add_outer_products(sums, l, change, dz, count);
}

/* Here taps are numbered through all levels. */
static void tap_gradient(float *sums, const Group *groups, int group_count, int tap) {
    DOWNWARDS(l, if (tap >= LEVELS[l].tap) return level_tap_gradient(sums, groups, group_count, l, tap - LEVELS[l].tap))
}

static void propagate_task(void *argument, int group) {
    const Job *job = argument;
    Group *g = &job->work->groups[group];
    const vec *grad = (const vec *)(job->grad + (size_t)group * GROUP * FEATURES);
    EACH(row, g->rows[DEPTH]) EACH_VECTOR(v, DEPTH) {
        vec *z = VECTORS(g->z, DEPTH, row) + v;
        *z = WHERE(*z > 0, grad[PLACES(g, DEPTH)[row] * LEVELS[DEPTH].channels / LANES + v]);
    }
    propagate_all(g, job->work);
}

/* The reference's z is a term of each sample's z, and its ReLU is subtracted in each `change`. */
INLINE void add_to_reference(Workspace *work, const Group *g, int l) {
    EACH(row, g->rows[l]) {
        const int at = PLACES(g, l)[row] % AREA(l);
        EACH_VECTOR(v, l) VECTORS(work->through_samples, l, at)[v] += VECTORS(g->z, l, row)[v] -
            WHERE(VECTORS(work->reference.change, l, at)[v] > 0, VECTORS(g->gradient, l, row)[v]);
    }
}

static void reference_backward(const Job *job) {
    Workspace *work = job->work;
    vec *last = VECTORS(work->reference.z, DEPTH, 0);
    memset(last, 0, FEATURES * sizeof(float));
    EACH(n, job->batch) {
        const size_t first = (size_t)n * FEATURES;
        const vec *features = (const vec *)(job->features + first), *grad = (const vec *)(job->grad + first);
        EACH(v, FEATURES / LANES) last[v] += WHERE(features[v] > 0, grad[v]);
    }
    for (int l = 1; l < DEPTH; l++) memset(ROW(work->through_samples, l, 0), 0, 4 * AREA(l) * LEVELS[l].channels);
    EACH(group, PARTS(job->batch, GROUP)) { UPWARDS(l, if (l < DEPTH) add_to_reference(work, &work->groups[group], l)) }
    propagate_all(&work->reference, work);
    EACH(tap, TAPS) tap_gradient(work->sums[1], &work->reference, 1, tap);
}

static void weights_task(void *argument, int index) {
    const Job *job = argument;
    if (index == 0) reference_backward(job);
    else tap_gradient(job->work->sums[0], job->work->groups, PARTS(job->batch, GROUP), index - 1);
}

INLINE void unpack_gradients(Workspace *work, int l, Parameters into) {
    const int outputs = LEVELS[l].outputs, inputs = LEVELS[l].inputs, size = LEVELS[l].window * LEVELS[l].window;
    _Alignas(64) float rows[MOST_WINDOW * MOST_WINDOW * MOST_CHANNELS];
    for (float *sum = TAP(work->sums[0], l, 0); sum < TAP(work->sums[0], l, LEVELS[l].kernel * LEVELS[l].kernel); sum++)
        *sum += work->sums[1][sum - work->sums[0]];
    if (l == 1) sum_over_steps(work->sums[0], -1);
    EACH(input, inputs) {
        EACH(at, size) EACH(o, outputs) rows[at * outputs + o] = packed_row(work->sums[0], l, input, at)[o];
        transpose(into.weight + input * size, inputs * size, rows, outputs, size, outputs);
    }
    memset(into.bias, 0, outputs * sizeof(float));
    EACH(at, AREA(l)) EACH(o, outputs) into.bias[o] += ROW(work->reference.z, l, at)[o];
}

static void unpack_task(void *argument, int index) {
    const Job *job = argument;
    UPWARDS(l, if (l == index + 1) unpack_gradients(job->work, l, job->layers[l - 1]))
}

/* Spends the workspace of `forward`. */
void backward(Workspace *work, const Parameters *gradients, float *features, int batch, int threads, const float *grad) {
    Job job = {work, gradients, features, batch, .grad = grad};
    UPWARDS(l, if (l > 1) EACH_TAP(tap, l) {
        const int inputs = LEVELS[l - 1].channels, outputs = LEVELS[l].channels;
        transpose(TAP(work->transposed, l, tap), inputs, TAP(work->weights, l, tap), outputs, inputs, outputs);
    })
    run_tasks(propagate_task, &job, PARTS(batch, GROUP), threads);
    run_tasks(weights_task, &job, 1 + TAPS, threads);
    run_tasks(unpack_task, &job, DEPTH, threads);
}
