/* 3 x 3 convolution with stride 1 and padding 1 by Winograd's F(4 x 4, 3 x 3), on channels-last
 * float32: 36 multiplications for each tile of 4 x 4 outputs where the direct sum takes 144.
 *
 * A tile's result depends on no other tile, so neither the batch nor the threads change a bit of it.
 * winograd.py transforms the filters, and defines LANES and the points A and B.
 */
#include <stddef.h>
#include <stdlib.h>

#define INLINE static inline __attribute__((always_inline))

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

enum {
    PANEL = 16,               /* output channels multiplied at once; both widths are multiples */
    WIDE = PANEL / LANES,
    ROWS = 12 / WIDE,         /* tiles multiplied at once: twelve sums stay in registers */
    SKEW = 16                 /* keeps the 36 planes off the same cache sets */
};

typedef struct { ptrdiff_t image, top, left; } tile;

static inline tile locate(ptrdiff_t index, ptrdiff_t down, ptrdiff_t across) {
    return (tile){index / (down * across), index / across % down * 4, index % across * 4};
}

/* Six values, as a polynomial, at the points 0, A, -A, B, -B and infinity. */
INLINE void spread(const vec d[6], vec *to, ptrdiff_t step) {
    vec even_a = d[4] - B * B * d[2], odd_a = d[3] - B * B * d[1];
    vec even_b = d[4] - A * A * d[2], odd_b = d[3] - A * A * d[1];
    to[0] = d[4] + A * A * B * B * d[0] - (A * A + B * B) * d[2];
    to[step] = even_a + A * odd_a;
    to[2 * step] = even_a - A * odd_a;
    to[3 * step] = even_b + B * odd_b;
    to[4 * step] = even_b - B * odd_b;
    to[5 * step] = d[5] + A * A * B * B * d[1] - (A * A + B * B) * d[3];
}

/* Four outputs from the products at those six points. */
INLINE void gather(const vec *m, ptrdiff_t step, vec y[4]) {
    vec sum_a = m[step] + m[2 * step], gap_a = m[step] - m[2 * step];
    vec sum_b = m[3 * step] + m[4 * step], gap_b = m[3 * step] - m[4 * step];
    y[0] = m[0] + sum_a + sum_b;
    y[1] = A * gap_a + B * gap_b;
    y[2] = A * A * sum_a + B * B * sum_b;
    y[3] = m[5 * step] + A * A * A * gap_a + B * B * B * gap_b;
}

static void read_tile(const float *maps, tile at, ptrdiff_t height, ptrdiff_t width,
                      ptrdiff_t channels, const float *zeros, float *planes, ptrdiff_t plane) {
    const float *pixel[6][6];
    for (int i = 0; i < 6; i++)
        for (int j = 0; j < 6; j++) {
            ptrdiff_t row = at.top + i - 1, column = at.left + j - 1;
            int inside = row >= 0 && row < height && column >= 0 && column < width;
            pixel[i][j] =
                inside ? maps + ((at.image * height + row) * width + column) * channels : zeros;
        }
    for (ptrdiff_t c = 0; c < channels; c += LANES) {
        vec half[6][6], d[6];
        for (int j = 0; j < 6; j++) {
#pragma GCC unroll 6
            for (int i = 0; i < 6; i++) d[i] = *(const vec *)(pixel[i][j] + c);
            spread(d, &half[0][j], 6);
        }
        for (int i = 0; i < 6; i++)
            spread(half[i], (vec *)(planes + 6 * i * plane + c), plane / LANES);
    }
}

static void write_tile(float *maps, tile at, ptrdiff_t height, ptrdiff_t width, ptrdiff_t channels,
                       const float *bias, const float *planes, ptrdiff_t plane) {
    float *corner = maps + ((at.image * height + at.top) * width + at.left) * channels;
    for (ptrdiff_t c = 0; c < channels; c += LANES) {
        vec half[6][4], y[4], shift = *(const vec *)(bias + c);
        for (int j = 0; j < 6; j++)
            gather((const vec *)(planes + j * plane + c), 6 * plane / LANES, half[j]);
        for (int i = 0; i < 4 && at.top + i < height; i++) {
            gather(&half[0][i], 4, y);
#pragma GCC unroll 4
            for (int j = 0; j < 4; j++)
                if (at.left + j < width)
                    *(vec *)(corner + (i * width + j) * channels + c) = y[j] + shift;
        }
    }
}

/* ROWS tiles by PANEL output channels, at one of the 36 points. Inlined, it runs out of registers. */
__attribute__((noinline))
static void multiply(const float *tiles, const float *panel, float *products, ptrdiff_t inputs,
                     ptrdiff_t outputs) {
    vec sums[ROWS][WIDE];
#pragma GCC unroll 12
    for (int k = 0; k < ROWS * WIDE; k++) sums[k / WIDE][k % WIDE] = (vec){0};
    for (ptrdiff_t c = 0; c < inputs; c++) {
        const vec *filter = (const vec *)(panel + c * PANEL);
#pragma GCC unroll 12
        for (int k = 0; k < ROWS * WIDE; k++)
            sums[k / WIDE][k % WIDE] += tiles[k / WIDE * inputs + c] * filter[k % WIDE];
    }
#pragma GCC unroll 12
    for (int k = 0; k < ROWS * WIDE; k++)
        ((vec *)(products + k / WIDE * outputs))[k % WIDE] = sums[k / WIDE][k % WIDE];
}

/* `filters` is 36 x (outputs / PANEL) x inputs x PANEL. Returns 1 when memory runs out. */
int convolve(const float *from, const float *filters, const float *bias, float *to,
             ptrdiff_t images, ptrdiff_t height, ptrdiff_t width, ptrdiff_t inputs,
             ptrdiff_t outputs, ptrdiff_t threads) {
    ptrdiff_t down = (height + 3) / 4, across = (width + 3) / 4, tiles = images * down * across;
    /* Narrow layers keep a block in the cache; wide ones need more tiles for each filter fetched. */
    ptrdiff_t block = inputs * outputs <= 32 * 32 ? 12 : inputs * outputs <= 128 * 128 ? 24 : 48;
    ptrdiff_t plane_in = block * inputs + SKEW, plane_out = block * outputs + SKEW;
    int failed = 0;

#pragma omp parallel num_threads(threads) reduction(| : failed)
    {
        float *zeros = aligned_alloc(64, sizeof(float) * (inputs + 36 * (plane_in + plane_out)));
        failed = !zeros;
        for (ptrdiff_t c = 0; !failed && c < inputs; c++) zeros[c] = 0;

#pragma omp for schedule(dynamic) nowait
        for (ptrdiff_t first = 0; first < tiles; first += block) {
            if (failed) continue;
            float *read = zeros + inputs, *products = read + 36 * plane_in;
            ptrdiff_t count = tiles - first < block ? tiles - first : block;
            /* The last tile is repeated to fill the last ROWS. */
            for (ptrdiff_t t = 0; t < count || t % ROWS; t++)
                read_tile(from, locate(first + (t < count ? t : count - 1), down, across), height,
                          width, inputs, zeros, read + t * inputs, plane_in);
            for (ptrdiff_t point = 0; point < 36; point++)
                for (ptrdiff_t o = 0; o < outputs; o += PANEL)
                    for (ptrdiff_t t = 0; t < count; t += ROWS)
                        multiply(read + point * plane_in + t * inputs,
                                 filters + (point * outputs + o) * inputs,
                                 products + point * plane_out + t * outputs + o, inputs, outputs);
            for (ptrdiff_t t = 0; t < count; t++)
                write_tile(to, locate(first + t, down, across), height, width, outputs, bias,
                           products + t * outputs, plane_out);
        }
        free(zeros);
    }
    return failed;
}
