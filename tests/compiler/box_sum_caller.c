/* Calls the pipeline `box_sum`, first on plain memory and then on buffers that stay on the GPU. It is both C and C++. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "box_sum.h"

enum { WIDTH = 37, HEIGHT = 19 };
static uint16_t pixels[HEIGHT][WIDTH], sums[HEIGHT][WIDTH];

static int clamp(int i, int extent) {
    return i < 0 ? 0 : i < extent ? i : extent - 1;
}

static int count_right(int gain) {
    int right = 0;
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) {
            int total = 0;
            for (int tap = 0; tap < 9; tap++) total += pixels[clamp(y + tap / 3 - 1, HEIGHT)][clamp(x + tap % 3 - 1, WIDTH)];
            right += sums[y][x] == (uint16_t)(total * gain);
        }
    }
    return right;
}

static void check(tin_context *context, int32_t status) {
    if (status == TIN_OK) return;
    fprintf(stderr, "error %d: %s\n", (int)status, tin_error_message(context));
    exit(1);
}

int main(void) {
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) pixels[y][x] = (uint16_t)(7919 * x * x + 104729 * y + 1);
    }
    tin_context *context = tin_context_new(NULL);
    const int64_t extents[] = {WIDTH, HEIGHT};
    tin_buffer input = tin_buffer_dense(pixels, TIN_U16, 2, extents);
    tin_buffer output = tin_buffer_dense(sums, TIN_U16, 2, extents);

    check(context, box_sum(context, &input, 3, &output));
    printf("plain: %d right\n", count_right(3));

    memset(sums, 0, sizeof sums);
    check(context, tin_buffer_track(context, &input, &input));
    check(context, tin_buffer_track(context, &output, &output));
    check(context, box_sum(context, &input, 5, &output));
    printf("still on the GPU: %d right\n", count_right(5));
    check(context, tin_copy_to_host(context, &output));
    printf("copied back: %d right\n", count_right(5));

    tin_buffer_release(context, &input);
    tin_buffer_release(context, &output);
    tin_context_free(context);
    return 0;
}
