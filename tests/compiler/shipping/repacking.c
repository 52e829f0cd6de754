/* Calls `brighten`, which is compiled for RGB, with pixels of other layouts. */

#include <stdio.h>

#include "brighten.h"

enum { WIDTH = 101, HEIGHT = 70, COUNT = 4 * WIDTH * HEIGHT };
static uint16_t from[COUNT], to[COUNT];

static tin_buffer image(uint16_t *elements, int64_t height, const int64_t strides[3]) {
    const int64_t extents[] = {WIDTH, height, 3};
    tin_buffer buffer = tin_buffer_dense(elements, TIN_U16, 3, extents);
    for (int d = 0; d < 3; d++) buffer.dim[d].stride = strides[d];
    return buffer;
}

static void run(tin_context *context, int64_t height, const int64_t source[3], const int64_t destination[3]) {
    const tin_buffer input = image(from, height, source);
    tin_buffer output = image(to, height, destination);
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) from[i] = (uint16_t)i, to[i] = 0;
    const int32_t status = brighten(context, &input, &output);
    for (int i = 0; i < 3 * WIDTH * height; i++) {
        const int c = i % 3, x = i / 3 % WIDTH, y = i / 3 / WIDTH;
        to[x * destination[0] + y * destination[1] + c * destination[2]] -= from[x * source[0] + y * source[1] + c * source[2]] + 1;
    }
    for (int i = 0; i < COUNT; i++) wrong += to[i] != 0;
    fprintf(stderr, "status %d, %d wrong\n", (int)status, wrong);
}

int main(void) {
    const int64_t rgb[] = {3, 3 * WIDTH, 1}, rgbx[] = {4, 4 * WIDTH, 1}, planar[] = {1, WIDTH, WIDTH * HEIGHT};
    tin_context *context = tin_context_new(NULL);
    run(context, HEIGHT, rgb, rgb);
    run(context, 2, planar, rgbx);
    run(context, HEIGHT, rgbx, rgb);
    run(context, HEIGHT, rgbx, planar);
    tin_context_free(context);
    return 0;
}
