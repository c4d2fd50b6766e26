#ifdef __AVX512F__
#define LANES 16
#else
#define LANES 8
#endif
/* Floats side by side, in whatever vector registers the compiler finds. */
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float eight __attribute__((vector_size(32), aligned(4), may_alias));

#define EACH(i, n) for (int i = 0; i < (n); i++)
#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MEDIAN(a, b, c) MAX(MIN(a, b), MIN(MAX(a, b), c))

INLINE float total(vec all) {
    eight v = *(eight *)&all;
    if (LANES == 16) v += ((eight *)&all)[LANES / 16];
    return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
}
