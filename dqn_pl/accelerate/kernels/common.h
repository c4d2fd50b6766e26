/* What the kernels share: vectors, the one inner loop, and the way to the threads of pool.c. */
#include <stdint.h>
#include <string.h>
#ifdef __AVX__
#include <immintrin.h>
#endif

#ifdef __AVX512F__
#define LANES 16
#elif !defined LANES
#define LANES 8
#endif
/* Floats side by side, in whatever vector registers the compiler finds. */
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

#define EACH(i, n) for (int i = 0; i < (n); i++)
#ifdef __clang__ /* which would unroll before it has inlined the count */
#define UNROLLED(i, n) EACH(i, n)
#else
#define UNROLLED(i, n) _Pragma("GCC unroll 16") EACH(i, n)
#endif
#define EACH_BIT(n, mask) \
    for (uint64_t left = (mask), n; left && (n = __builtin_ctzll(left), 1); left &= left - 1)
#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MEDIAN(a, b, c) MAX(MIN(a, b), MIN(MAX(a, b), c))
#define VEC(floats) ((vec *)(floats))
#define PARTS(whole, part) (((whole) + (part) - 1) / (part))

/* Runs task(job, 0) to task(job, count - 1) on up to `threads` threads, in any order. Tasks write
 * to separate memory, so a result depends neither on timing nor on the number of threads. */
typedef void Task(void *job, int index);
void (*run_tasks)(Task *task, void *job, int count, int threads);

/* `values` where `condition` is true, and zero elsewhere. */
#define WHERE(condition, values) ((vec)((ints)(condition) & (ints)(values)))

/* A bit for each value that is not zero. `count` is a multiple of LANES, and at most 64. */
INLINE uint64_t nonzero(const float *values, int count) {
    uint64_t bits = 0;
    UNROLLED(v, count / LANES) {
        const vec part = ((const vec *)values)[v];
#if defined __AVX512F__
        bits |= (uint64_t)_mm512_cmp_ps_mask(part, (vec){0}, _CMP_NEQ_UQ) << v * LANES;
#elif defined __AVX__
        bits |= (uint64_t)_mm256_movemask_ps((vec)(part != 0)) << v * LANES;
#else
        EACH(i, LANES) bits |= (uint64_t)(part[i] != 0) << (v * LANES + i);
#endif
    }
    return bits;
}

/* For each of `width` columns, a bit for each of up to 64 rows in which it is not zero. */
INLINE void nonzero_rows(uint64_t *bits, const float *const *rows, int count, int width) {
    typedef uint32_t words __attribute__((vector_size(4 * LANES)));
    for (int first = 0; first < width / LANES; first += 8) {
        const int vectors = MIN(8, width / LANES - first);
        union { words vectors[8]; uint32_t columns[8 * LANES]; } halves[2];
        EACH(half, 2) {
            words found[8] = {0}, bit = (words){0} + 1;
            for (int n = 32 * half; n < MIN(count, 32 * half + 32); n++, bit += bit)
                UNROLLED(v, MIN(8, width / LANES))
                    if (v < vectors) found[v] |= (words)(((const vec *)rows[n])[first + v] != 0) & bit;
            UNROLLED(v, 8) halves[half].vectors[v] = found[v];
        }
        EACH(c, vectors * LANES) bits[first * LANES + c] = halves[0].columns[c] | (uint64_t)halves[1].columns[c] << 32;
    }
}

/* into[column][row] = from[row][column]. Weights stay in torch's order, and the kernels want the other. */
INLINE void transpose(float *restrict into, size_t into_stride, const float *restrict from, size_t stride,
                      int rows, int columns) {
    int whole_rows = 0, whole_columns = 0;
#ifdef __AVX__
    whole_rows = rows & -8, whole_columns = columns & -4;
    for (int row = 0; row < whole_rows; row += 8) for (int column = 0; column < whole_columns; column += 4) {
        const float *in = from + row * stride + column;
        __m256 r[4];
        UNROLLED(i, 4) r[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(in + i * stride)),
                                                   _mm_loadu_ps(in + (i + 4) * stride), 1);
        const __m256 low[] = {_mm256_unpacklo_ps(r[0], r[1]), _mm256_unpackhi_ps(r[0], r[1])};
        const __m256 high[] = {_mm256_unpacklo_ps(r[2], r[3]), _mm256_unpackhi_ps(r[2], r[3])};
        UNROLLED(i, 2) {
            float *out = into + (column + 2 * i) * into_stride + row;
            _mm256_storeu_ps(out, _mm256_shuffle_ps(low[i], high[i], 0x44));
            _mm256_storeu_ps(out + into_stride, _mm256_shuffle_ps(low[i], high[i], 0xee));
        }
    }
#endif
    EACH(column, columns) for (int row = column < whole_columns ? whole_rows : 0; row < rows; row++)
        into[column * into_stride + row] = from[row * stride + column];
}

/* A CPU needs eight sums in flight, so rows of four vectors or fewer are added in pairs. An odd one is
 * paired with the first unset bit, whose factor must be zero. */
INLINE uint64_t paired(uint64_t which, int width) {
    return width > 4 ? which : which | ((which + 1) & -(uint64_t)__builtin_parityll(which));
}

/* The inner loop of every layer: into += FACTOR * ROW, for each bit i that is set in `which`.
 * A row is `width` vectors, at most 8, so the sum stays in registers. */
#define ADD_ROWS(into, width, which, i, FACTOR, ROW)                                       \
    do {                                                                                   \
        const int ways = (width) <= 4 ? 2 : 1;                                             \
        uint64_t left = paired(which, width);                                              \
        vec *const target = (vec *)(into), sum[8] = {0};                                   \
        UNROLLED(v, width) sum[v] = target[v];                                             \
        while (left) EACH(way, ways) {                                                     \
            const uint64_t i = __builtin_ctzll(left);                                      \
            const float factor = (FACTOR);                                                 \
            const vec *row = (const vec *)(ROW);                                           \
            __asm__("" : "+r"(row)); /* or GCC works out each vector's address anew */     \
            UNROLLED(v, width) sum[4 * way + v] += factor * row[v];                        \
            left &= left - 1;                                                              \
        }                                                                                  \
        if (ways == 2) UNROLLED(v, 4) sum[v] += sum[4 + v];                                \
        UNROLLED(v, width) target[v] = sum[v];                                             \
    } while (0)
