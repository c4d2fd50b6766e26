/* The papers' convolutions (8x8/4, 4x4/2 and, for Nature, 3x3/1), each followed by a ReLU.
 *
 * Atari screens differ from each other in few pixels, and a convolution is linear. So one
 * reference observation is computed in full, and each sample adds only the effect of what differs
 * from it. The reference is itself a difference from a blank input, so one routine serves both.
 *
 * Level 0 is the screen, cut into blocks of 4x4 pixels, which makes the first convolution 2x2/1.
 * A block's channels are the steps from pixel to pixel and from frame to frame, so they are nearly
 * all zero in an area of one colour, or one that stands still.
 *
 * Level l is the output of convolution l. Of each level, a sample keeps a row of channels for each
 * position that may differ from the reference. A link joins an input row to an output row through
 * one tap, that is one (ky, kx) of the weights.
 *
 * Compiled with -DSTACK (input frames) and -DC1, -DC2, -DC3 (channels: 16, 32, 48 or 64; C3 may be
 * 0), for frames of 84x84. -DPADDED=1 pads as TensorFlow's "same" does, and -DFLOATS=1 takes pixels
 * as floats instead of bytes.
 * Features are [y][x][channel], and weights [ky][kx][input][output].
 */
#include "common.h"

#define FRAME 84
#define SIDE (FRAME + 4 * PADDED)
#define DEPTH (C3 ? 3 : 2)
#define GROUP 4 /* samples that go through a tap together, while its weights are in the fastest cache */
enum { C0 = 16 * STACK, S0 = SIDE / 4, S1 = S0 - 1, S2 = PADDED ? 11 : 9, S3 = PADDED ? 11 : 7 };
enum { P0 = S0 * S0, P1 = S1 * S1, P2 = S2 * S2, P3 = S3 * S3, POSITIONS = P0 + P1 + P2 + P3 };
enum { U1 = P1 * C1, U2 = P2 * C2, U3 = P3 * C3, UNITS = U1 + U2 + U3 };
enum { W1 = 4 * C0 * C1, W2 = 16 * C1 * C2, W3 = 9 * C2 * C3, WEIGHTS = W1 + W2 + W3 };
enum { TAPS = 4 + 16 + (C3 ? 9 : 0), PIXELS = STACK * FRAME * FRAME, FEATURES = C3 ? U3 : U2 };

#if FLOATS
typedef float Pixel;
#else
typedef uint8_t Pixel;
#endif

typedef struct {
    int side, channels, kernel, stride, padding; /* of the convolution that makes the level */
    int position, unit, weight, tap, link;       /* where it begins in the arrays of all levels */
} Level;
static const Level LEVELS[] = {
    {S0, C0, 0, 0, 0, 0, UNITS},
    {S1, C1, 2, 1, 0, P0, 0, 0, 0, 0},
    {S2, C2, 4, 2, PADDED, P0 + P1, U1, W1, 4, 4 * P1},
    {S3, C3, 3, 1, PADDED, P0 + P1 + P2, U1 + U2, W1 + W2, 20, 4 * P1 + 16 * P2},
};
#define AREA(l) (LEVELS[l].side * LEVELS[l].side)
#define EACH_TAP(tap, l) EACH(tap, LEVELS[l].kernel * LEVELS[l].kernel)
/* Along one axis: each output o of a level that sees input i, and the kernel offset k of i in it. */
#define OUTPUTS(o, k, i, level)                                                                  \
    UNROLLED(back, level.kernel / level.stride)                                                  \
        for (unsigned o = ((i) + level.padding) / level.stride - back, once = 1,                 \
                      k = ((i) + level.padding) % level.stride + back * level.stride;            \
             once && o < (unsigned)level.side; once = 0)

typedef struct { uint16_t from, to; } Link;
typedef struct {
    _Alignas(64) float z[GROUP * UNITS];      /* before the ReLU; going back, its gradient */
    float change[GROUP * (UNITS + P0 * C0)];  /* after the ReLU, minus the reference's */
    float gradient[GROUP * (U1 + U2)];        /* of `change` */
    uint16_t place[GROUP * POSITIONS + 1];    /* each row's sample * AREA + position */
    Link link[GROUP * (4 * P1 + 16 * P2 + 9 * P3)];
    int rows[4], links[TAPS];
} Group;
#define ROW(array, l, row) ((array) + GROUP * LEVELS[l].unit + (row) * LEVELS[l].channels)
#define VECTORS(array, l, row) ((vec *)ROW(array, l, row))
#define EACH_VECTOR(v, l) UNROLLED(v, LEVELS[l].channels / LANES)
#define PLACES(group, l) ((group)->place + GROUP * LEVELS[l].position)
#define LINKS(group, l, tap) ((group)->link + GROUP * (LEVELS[l].link + (tap) * AREA(l)))

typedef struct Workspace Workspace;
typedef struct { const float *weight, *bias; } Parameters;
typedef struct {
    Workspace *work;
    Parameters layers[3];
    const Pixel *pixels, *background;
    int batch;
    float scale, *features;
    const float *grad;
} Job;

/* The reference has a row for every position of levels 1 and up, in order. */
struct Workspace {
    Job job;                           /* first, so that a workspace stands for it in the pool */
    _Alignas(64) float first[W1];      /* the first layer's weights, as [tap][block's pixel][output] */
    float transposed[WEIGHTS];         /* the later layers', as [tap][output][input] */
    float sums[2][WEIGHTS];            /* the weights' gradients: through the samples, and the reference */
    float through_samples[GROUP * UNITS]; /* what the samples add to the gradient of the reference's z */
    Pixel median[PIXELS];
    Group reference, groups[];
};

static const Pixel BLACK[PIXELS];
static const float ZEROS[MAX(C0, 64)];

INLINE vec relu(vec z) { return WHERE(~(z < 0), z); } /* NaN passes, as in torch */

/* Where the first layer's weights keep row `row` of Workspace.first. */
INLINE int stored_row(int row) {
    const int tap = row / C0, frame = row % C0 / 16, y = row / 4 % 4, x = row % 4;
    return ((tap / 2 * 4 + y) * 8 + tap % 2 * 4 + x) * STACK + frame;
}

/* The frames as SIDE x SIDE: themselves, or a copy in `room` with a border of two pixels. */
INLINE const Pixel *with_border(const Pixel *pixels, Pixel *room) {
    if (!PADDED) return pixels;
    memset(room, 0, STACK * SIDE * SIDE * sizeof(Pixel));
    EACH(frame, STACK) EACH(y, FRAME)
        memcpy(room + (frame * SIDE + y + 2) * SIDE + 2, pixels + (frame * FRAME + y) * FRAME, FRAME * sizeof(Pixel));
    return room;
}

/* Where a block's line lies from its first. Lines are numbered through all its frames. */
INLINE int line_start(int line) { return (line / 4 * SIDE + line % 4) * SIDE; }

/* A block's channels: a - b, less the same for the pixel to the left, and then for the frame before. */
INLINE void subtract_block(float *restrict change, const Pixel *a, const Pixel *b, float scale) {
#if FLOATS
    typedef float Line __attribute__((vector_size(16), aligned(4), may_alias));
    Line before[4] = {0};
    UNROLLED(line, 4 * STACK) {
        const Line pixels = *(const Line *)(a + line_start(line)) - *(const Line *)(b + line_start(line));
        const Line steps = pixels - (Line){0, pixels[0], pixels[1], pixels[2]};
        ((Line *)change)[line] = (steps - before[line % 4]) * scale, before[line % 4] = steps;
    }
#else
    union { uint32_t lines[C0 / 4]; uint8_t pixels[C0]; } own, base, own_left, base_left;
    UNROLLED(line, 4 * STACK)
        memcpy(own.lines + line, a + line_start(line), 4), memcpy(base.lines + line, b + line_start(line), 4);
    EACH(line, 4 * STACK) { /* little-endian, so this moves each pixel one to the right */
        own_left.lines[line] = own.lines[line] << 8;
        base_left.lines[line] = base.lines[line] << 8;
    }
    int16_t steps[16 + C0] = {0};
    EACH(c, C0) steps[16 + c] = own.pixels[c] - own_left.pixels[c] - base.pixels[c] + base_left.pixels[c];
    EACH(c, C0) change[c] = (int16_t)(steps[16 + c] - steps[c]) * scale;
#endif
}

/* A bit for each block in which two rows of blocks differ. */
INLINE uint64_t unequal_blocks(const Pixel *a, const Pixel *b) {
    enum { WORDS = sizeof(Pixel), ACROSS = LANES / WORDS }; /* in a block's line; blocks in a vector */
    uint64_t unequal = 0;
    UNROLLED(v, PARTS(S0, ACROSS)) {
        const int x = MIN(v * ACROSS, S0 - ACROSS); /* the last vector overlaps */
        ints differs = {0};
        UNROLLED(line, 4 * STACK)
            differs |= *(const ints *)(a + line_start(line) + 4 * x) ^ *(const ints *)(b + line_start(line) + 4 * x);
        const vec flags = (vec)(differs != 0);
        const uint64_t words = nonzero((const float *)&flags, LANES);
        if (!FLOATS) unequal |= words << x;
        else UNROLLED(block, ACROSS) unequal |= (uint64_t)((words >> 4 * block & 15) != 0) << (x + block);
    }
    return unequal;
}

/* A step in the input lasts to the end of its line and of the stack, so its weight is the sum of
 * the weights from there on. Going back, `direction` is -1 and the sums run the other way. */
INLINE void sum_over_steps(float *weights, int direction) {
    typedef vec Tap[STACK][4][4][C1 / LANES];
    const int last_x = direction > 0 ? 3 : 0, last_frame = direction > 0 ? STACK - 1 : 0;
    for (Tap *w = (Tap *)weights; w < (Tap *)weights + 4; w++) EACH(y, 4) EACH(v, C1 / LANES) {
        vec later_frames[4] = {0};
        EACH(f, STACK) {
            vec line = {0};
            UNROLLED(x, 4) {
                vec *at = &(*w)[last_frame - direction * f][y][last_x - direction * x][v];
                *at = later_frames[x] += line += *at;
            }
        }
    }
}

/* Level 0: a row for each block in which a sample differs from `base`. */
static void find_blocks(Group *g, const Pixel *pixels, int samples, const Pixel *base, float scale) {
    Pixel room[2][PADDED ? STACK * SIDE * SIDE : 1];
    base = with_border(base, room[0]);
    int rows = 0;
    EACH(sample, samples) {
        const Pixel *own = with_border(pixels + sample * PIXELS, room[1]);
        EACH(y, S0) EACH_BIT(x, unequal_blocks(own + 4 * y * SIDE, base + 4 * y * SIDE)) {
            const int at = 4 * (y * SIDE + x);
            subtract_block(ROW(g->change, 0, rows), own + at, base + at, scale);
            PLACES(g, 0)[rows++] = sample * P0 + y * S0 + x;
        }
    }
    g->rows[0] = rows;
}

/* Makes level l's rows, which are all of one sample's if `whole`, and links them to the level before. */
INLINE void link_rows(Group *g, int l, int whole) {
    const Level in = LEVELS[l - 1], out = LEVELS[l];
    int16_t row_at[GROUP * P1];
    int rows = 0, links[16] = {0};
    memset(row_at, -1, GROUP * AREA(l) * sizeof *row_at);
    if (whole) for (; rows < AREA(l); rows++) row_at[rows] = PLACES(g, l)[rows] = rows;
    EACH(from, g->rows[l - 1]) {
        const unsigned place = PLACES(g, l - 1)[from], sample = place / AREA(l - 1), at = place % AREA(l - 1);
        OUTPUTS(y, ky, at / in.side, out) OUTPUTS(x, kx, at % in.side, out) {
            const int reached = sample * AREA(l) + y * out.side + x, tap = ky * out.kernel + kx;
            const int is_new = row_at[reached] < 0, to = row_at[reached] + (-is_new & (rows + 1));
            PLACES(g, l)[rows] = reached, row_at[reached] = to, rows += is_new; /* without a branch */
            LINKS(g, l, tap)[links[tap]++] = (Link){from, to};
        }
    }
    g->rows[l] = rows;
    EACH_TAP(tap, l) g->links[out.tap + tap] = links[tap];
}

/* Leaves in level l's z the effect of the changes in the level before. */
INLINE void convolve(Group *g, int l, const float *weights, int whole) {
    const int inputs = LEVELS[l - 1].channels, outputs = LEVELS[l].channels;
    link_rows(g, l, whole);
    memset(ROW(g->z, l, 0), 0, g->rows[l] * outputs * sizeof(float));
    for (int first = 0; first < inputs; first += 64) {
        uint64_t changed[GROUP * P0];
        EACH(row, g->rows[l - 1])
            changed[row] = nonzero(ROW(g->change, l - 1, row) + first, MIN(64, inputs - first));
        EACH_TAP(tap, l) {
            const float *w = weights + (tap * inputs + first) * outputs;
            EACH(n, g->links[LEVELS[l].tap + tap]) {
                const Link link = LINKS(g, l, tap)[n];
                const float *change = ROW(g->change, l - 1, link.from) + first;
                ADD_ROWS(ROW(g->z, l, link.to), outputs / LANES, changed[link.from], c, change[c],
                         w + c * outputs);
            }
        }
    }
}

/* Completes level l's z, from the reference's or, in the reference itself, from the bias. */
INLINE void activate(Group *g, int l, const Job *job) {
    const Group *reference = &job->work->reference;
    EACH(row, g->rows[l]) {
        const int at = PLACES(g, l)[row] % AREA(l);
        const vec *z = g == reference ? (const vec *)job->layers[l - 1].bias : VECTORS(reference->z, l, at);
        const vec *a = g == reference ? (const vec *)ZEROS : VECTORS(reference->change, l, at);
        EACH_VECTOR(v, l) VECTORS(g->change, l, row)[v] = relu(VECTORS(g->z, l, row)[v] += z[v]) - a[v];
    }
}

/* This part of the forward pass needs only the reference's pixels, so the two can run side by side. */
static void begin_forward(Group *g, const Job *job, const Pixel *pixels, int samples, const Pixel *base) {
    find_blocks(g, pixels, samples, base, job->scale);
    convolve(g, 1, job->work->first, g == &job->work->reference);
}

static void finish_forward(Group *g, const Job *job) {
    const int whole = g == &job->work->reference;
    activate(g, 1, job), convolve(g, 2, job->layers[1].weight, whole), activate(g, 2, job);
    if (C3) convolve(g, 3, job->layers[2].weight, whole), activate(g, 3, job);
}

INLINE int samples_in(const Job *job, int group) { return MIN(GROUP, job->batch - group * GROUP); }

static void begin_task(void *argument, int index) {
    const Job *job = argument;
    Workspace *work = job->work;
    if (index == 0) {
        begin_forward(&work->reference, job, work->median, 1, job->background ? job->background : BLACK);
        finish_forward(&work->reference, job);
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
    finish_forward(g, job);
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

int features(void) { return FEATURES; }
int workspace_kilobytes(int batch) { return PARTS(sizeof(Workspace) + PARTS(batch, GROUP) * sizeof(Group), 1024); }

/* Sets up a pass, and returns its number of deferred tasks. `background` is subtracted from the
 * pixels, and may be null. */
int plan_forward(Workspace *work, const Parameters *layers, const Pixel *pixels, const Pixel *background,
                 float *features, int batch, float scale) {
    work->job = (Job){work, {layers[0], layers[1], layers[2]}, pixels, background, batch, scale, features};
    return 1 + PARTS(batch, GROUP);
}

static void prepare(Workspace *work) {
    const Job *job = &work->job;
    EACH(row, 4 * C0) memcpy(work->first + row * C1, job->layers[0].weight + stored_row(row) * C1, 4 * C1);
    sum_over_steps(work->first, 1);
    find_median(work->median, job->pixels, job->batch);
}

void forward(Workspace *work, int threads) {
    const int groups = PARTS(work->job.batch, GROUP);
    prepare(work);
    run_tasks(begin_task, &work->job, 1 + groups, groups > 1 ? threads : 1);
    run_tasks(finish_task, &work->job, groups, threads);
}

/* The same pass, for the pool's `defer`: the reference, and then a group at a time. */
void deferred_forward(void *work, int index) {
    if (index == 0) prepare(work);
    begin_task(work, index);
    if (index > 0) finish_task(work, index - 1);
}

/* From the gradient of level l's z to that of the level before, which replaces its z. */
INLINE void propagate(Group *g, int l, const Workspace *work) {
    const int inputs = LEVELS[l - 1].channels, outputs = LEVELS[l].channels;
    uint64_t active[GROUP * P2];
    EACH(row, g->rows[l]) active[row] = nonzero(ROW(g->z, l, row), outputs);
    memset(ROW(g->gradient, l - 1, 0), 0, g->rows[l - 1] * inputs * sizeof(float));
    EACH_TAP(tap, l) {
        const float *w = work->transposed + LEVELS[l].weight + tap * inputs * outputs;
        EACH(n, g->links[LEVELS[l].tap + tap]) {
            const Link link = LINKS(g, l, tap)[n];
            const float *dz = ROW(g->z, l, link.to);
            ADD_ROWS(ROW(g->gradient, l - 1, link.from), inputs / LANES, active[link.to], o, dz[o], w + o * inputs);
        }
    }
    EACH(row, g->rows[l - 1]) EACH_VECTOR(v, l - 1) {
        vec *z = VECTORS(g->z, l - 1, row) + v;
        *z = WHERE(*z > 0, VECTORS(g->gradient, l - 1, row)[v]);
        if (g == &work->reference) *z += VECTORS(work->through_samples, l - 1, row)[v];
    }
}

static void propagate_all(Group *g, const Workspace *work) {
    if (C3) propagate(g, 3, work);
    propagate(g, 2, work);
}

/* Adds to one tap's gradient the outer products of up to 64 input rows with their outputs' gradients. */
INLINE void add_outer_products(float *sums, int l, const float **change, const float **dz, int count) {
    const int inputs = LEVELS[l - 1].channels, outputs = LEVELS[l].channels;
    uint32_t low[MAX(C0, 64)], high[MAX(C0, 64)];
    if (count % 2) change[count] = dz[count] = ZEROS; /* see ADD_ROWS */
    nonzero_rows(low, change, MIN(count, 32), inputs), nonzero_rows(high, change + 32, count - 32, inputs);
    EACH(c, inputs)
        ADD_ROWS(sums + c * outputs, outputs / LANES, low[c] | (uint64_t)high[c] << 32, n, change[n][c], dz[n]);
}

INLINE void level_tap_gradient(float *sums, const Group *groups, int group_count, int l, int tap) {
    const int size = LEVELS[l - 1].channels * LEVELS[l].channels;
    const float *change[64], *dz[64];
    int count = 0;
    sums += LEVELS[l].weight + tap * size;
    memset(sums, 0, size * sizeof(float));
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
    if (tap < LEVELS[2].tap) level_tap_gradient(sums, groups, group_count, 1, tap);
    else if (tap < LEVELS[3].tap) level_tap_gradient(sums, groups, group_count, 2, tap - LEVELS[2].tap);
    else if (C3) level_tap_gradient(sums, groups, group_count, 3, tap - LEVELS[3].tap);
}

INLINE void transpose(const Job *job, int l) {
    const int inputs = LEVELS[l - 1].channels, outputs = LEVELS[l].channels;
    float *restrict into = job->work->transposed + LEVELS[l].weight;
    EACH_TAP(tap, l) EACH(o, outputs) EACH(c, inputs)
        *into++ = job->layers[l - 1].weight[(tap * inputs + c) * outputs + o];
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
    EACH(group, PARTS(job->batch, GROUP)) {
        add_to_reference(work, &work->groups[group], 1);
        if (C3) add_to_reference(work, &work->groups[group], 2);
    }
    propagate_all(&work->reference, work);
    EACH(tap, TAPS) tap_gradient(work->sums[1], &work->reference, 1, tap);
}

static void weights_task(void *argument, int index) {
    const Job *job = argument;
    if (index == 0) reference_backward(job);
    else tap_gradient(job->work->sums[0], job->work->groups, PARTS(job->batch, GROUP), index - 1);
}

/* Spends the workspace of `forward`. `gradients` are laid out like `layers`. */
void backward(Workspace *work, const Parameters *layers, float *features, const float *grad,
              float *const gradients[][2], int batch, int threads) {
    Job job = {work, {layers[0], layers[1], layers[2]}, .batch = batch, .features = features, .grad = grad};
    transpose(&job, 2);
    if (C3) transpose(&job, 3);
    run_tasks(propagate_task, &job, PARTS(batch, GROUP), threads);
    run_tasks(weights_task, &job, 1 + TAPS, threads);
    float *sums = work->sums[0];
    EACH(i, WEIGHTS) sums[i] += work->sums[1][i];
    sum_over_steps(sums, -1);
    EACH(row, 4 * C0) memcpy(gradients[0][0] + stored_row(row) * C1, sums + row * C1, C1 * sizeof(float));
    memcpy(gradients[1][0], sums + W1, W2 * sizeof(float));
    if (C3) memcpy(gradients[2][0], sums + W1 + W2, W3 * sizeof(float));
    UNROLLED(layer, DEPTH) {
        const int l = layer + 1;
        vec bias[64 / LANES] = {0};
        EACH(at, AREA(l)) EACH_VECTOR(v, l) bias[v] += VECTORS(work->reference.z, l, at)[v];
        memcpy(gradients[layer][1], bias, LEVELS[l].channels * sizeof(float));
    }
}
