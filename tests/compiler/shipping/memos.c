/* Counts a memoized pipeline's allocations, since only a miss allocates the stage that its curve is made from. */

#include "curve.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static void *allocate(void *count, int64_t bytes) {
    ++*(int *)count;
    return aligned_alloc(64, (size_t)bytes);
}

static void deallocate(void *count, void *data) {
    (void)count;
    free(data);
}

static int count;

static void call(tin_context *context, int32_t gain, bool is_shown) {
    int32_t values[4];
    tin_buffer output = {
        .version = TIN_ABI_VERSION, .element = TIN_I32, .rank = 1, .host = values, .dim = {{0, 4, 1}}};
    count = 0;
    if (curve(context, gain, &output) != TIN_OK || values[3] != 3 * gain + 1) exit(1);
    if (is_shown) printf("%d ", count);
}

int main(void) {
    const tin_context_options options = {
        .version = TIN_ABI_VERSION, .user = &count, .allocate = allocate, .deallocate = deallocate};
    tin_context *context = tin_context_new(&options);
    call(context, 1, true), call(context, 1, true), call(context, 2, true);
    /* More than a context keeps, with one that stays in use. */
    for (int32_t gain = 3; gain < 300; gain++) call(context, gain, false), call(context, 1, false);
    call(context, 1, true), call(context, 299, true), call(context, 2, true);
    tin_context_free(context);
}
