/* Supplies an extern stage to an emitted pipeline, and prints what that computes. */

#include <stdio.h>

#include "squares.h"

#ifdef __cplusplus
extern "C"
#endif
int32_t square(tin_context *context, const tin_buffer *buffers) {
    const tin_dim from = buffers[0].dim[0], to = buffers[1].dim[0];
    (void)context;
    for (int64_t i = 0; i < to.extent; i++) {
        int32_t value = ((const int32_t *)buffers[0].host)[(to.min + i - from.min) * from.stride];
        ((int32_t *)buffers[1].host)[i * to.stride] = value * value;
    }
    return TIN_OK;
}

int main(void) {
    int32_t out[3];
    const int64_t extent = 3;
    tin_context *context = tin_context_new(NULL);
    tin_buffer buffer = tin_buffer_dense(out, TIN_I32, 1, &extent);
    int32_t status = squares(context, &buffer);
    printf("%d: %d %d %d\n", status, out[0], out[1], out[2]);
    tin_context_free(context);
    return 0;
}
