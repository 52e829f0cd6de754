/* The tintype runtime for CPU pipelines, in C11. Link it once, in place of libtintype_runtime.a.
 *
 * Of tin_context_options it reads `threads` and the hooks. Without hooks, memory comes from aligned_alloc, and
 * parallel loops use OpenMP if this file is compiled with it, or else run on the calling thread. */

#if defined(__linux__) && !defined(_GNU_SOURCE)
#define _GNU_SOURCE /* for pthread_getattr_np */
#endif

#include "tintype_runtime.h"
#include "tintype_generated.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENMP
#include <omp.h>
#endif
#if defined(_OPENMP) || defined(__linux__)
#include <pthread.h>
#endif

enum { ALIGNMENT = 64, MESSAGE_BYTES = 2048, MAX_WARNINGS = 64 };
#define MAX_COORDINATE (INT64_C(1) << 30)
#define MAX_SPAN (UINT64_C(1) << 60)

static bool is_known(uint32_t version) {
    return version >= 1 && version <= TIN_ABI_VERSION;
}

/* The values of a memoized stage. Its key's words follow it, and then its bytes. */
typedef struct memo {
    struct memo *next;
    uint8_t digest[32];
    tin_value key[];
} memo;

struct tin_context {
    tin_context_options options;
    /* Until it is, a pipeline that has a GPU variant takes that, and fails. */
    _Atomic bool is_cpu_chosen;
    /* The formats of the warnings that have been printed, and then nulls. */
    _Atomic(const char *) warned[MAX_WARNINGS];
    /* The most recently used come first. A thread that finds them busy does without. */
    memo *memos;
    _Atomic bool are_memos_busy;
};

/* Messages */

/* A thread keeps only its last message, whichever context that was for. */
static _Thread_local const tin_context *message_context;
static _Thread_local char message[MESSAGE_BYTES];

static int32_t fail(const tin_context *context, int32_t code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    message_context = context;
    return code;
}

const char *tin_error_message(tin_context *context) {
    if (context) return context == message_context ? message : "";
    return "the context is null; create one with tin_context_new, and give its options the runtime's TIN_ABI_VERSION";
}

/* Fills `text`, and cuts off what does not fit. */
static void expand(tin_context *context, char text[MESSAGE_BYTES], const char *format, const tin_value *values) {
    size_t length = 0;
    text[0] = 0;
    for (const char *at = format; *at && length + 1 < MESSAGE_BYTES; at++) {
        char *end = text + length;
        const size_t room = MESSAGE_BYTES - length;
        const bool is_placeholder = at[0] == '%' && at[1] && (strchr("%m", at[1]) || (values && strchr("dufg", at[1])));
        switch (is_placeholder ? *++at : 0) {
        case 'd': snprintf(end, room, "%" PRId64, values++->i64); break;
        case 'u': snprintf(end, room, "%" PRIu64, values++->u64); break;
        case 'f': snprintf(end, room, "%.9g", (double)values++->f32); break;
        case 'g': snprintf(end, room, "%.17g", values++->f64); break;
        case 'm': snprintf(end, room, "%s", tin_error_message(context)); break;
        default: end[0] = *at, end[1] = 0;
        }
        length += strlen(end);
    }
}

int32_t tin_error(tin_context *context, int32_t code, const char *format, const tin_value *values) {
    char text[MESSAGE_BYTES];
    if (!context || !format) return fail(context, TIN_ERROR_ARGUMENT, "the message is null; pass a format");
    expand(context, text, format, values);
    return fail(context, code, "%s", text);
}

void tin_print(tin_context *context, const char *format, const tin_value *values) {
    char text[MESSAGE_BYTES];
    if (!context || !format) return;
    expand(context, text, format, values);
    fprintf(stderr, "%s\n", text);
}

/* Contexts and memory */

static bool is_cpu(const char *choice) {
    return choice && strlen(choice) == 3 && strchr("cC", choice[0]) && strchr("pP", choice[1]) && strchr("uU", choice[2]);
}

tin_context *tin_context_new(const tin_context_options *options) {
    if (options && (!is_known(options->version) || !options->allocate != !options->deallocate)) return NULL;
    tin_context *context = calloc(1, sizeof *context);
    if (!context) return NULL;
    /* The options of version 1 end here, and a caller's may be no longer. */
    const size_t bytes = offsetof(tin_context_options, parallel_for) + sizeof options->parallel_for;
    if (options) memcpy(&context->options, options, bytes);
    context->is_cpu_chosen = is_cpu(getenv("TINTYPE_DEVICE"));
    return context;
}

static void forget(memo **rest) {
    while (*rest) {
        memo *first = *rest;
        *rest = first->next;
        free(first);
    }
}

void tin_context_free(tin_context *context) {
    if (context == message_context) message_context = NULL;
    if (context) forget(&context->memos);
    free(context);
}

int32_t tin_synchronize(tin_context *context) {
    return context ? TIN_OK : TIN_ERROR_ARGUMENT;
}

/* What a request for 0 bytes gets. */
static _Alignas(ALIGNMENT) char nothing[ALIGNMENT];

void *tin_alloc(tin_context *context, int64_t bytes) {
    if (bytes == 0) return nothing;
    void *data = NULL;
    if (context && (uint64_t)bytes <= MAX_SPAN) {
        const tin_context_options *options = &context->options;
        const int64_t size = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        data = options->allocate ? options->allocate(options->user, size) : aligned_alloc(ALIGNMENT, (size_t)size);
    }
    if (!data) {
        fail(context, TIN_ERROR_MEMORY,
             "cannot allocate %" PRId64 " bytes for an intermediate stage; compute it in smaller pieces", bytes);
    } else if ((uintptr_t)data % ALIGNMENT) {
        fail(context, TIN_ERROR_MEMORY, "the hook `allocate` gave the address %p; align its memory to 64 bytes", data);
        tin_free(context, data);
        return NULL;
    }
    return data;
}

void tin_free(tin_context *context, void *data) {
    if (!context || !data || data == nothing) return;
    if (context->options.deallocate) context->options.deallocate(context->options.user, data);
    else free(data);
}

/* Float modes: the control bits that differ from IEEE 754's default */

enum { IEEE_MODE = 0 };

#if defined(__GNUC__) && defined(__x86_64__)
static const uint32_t DEFAULT_CONTROL = 0x1F80, CONTROL_BITS = 0xFFC0;

static uint32_t read_control(void) {
    uint32_t mxcsr;
    __asm__ volatile("stmxcsr %0" : "=m"(mxcsr));
    return mxcsr;
}

static void write_control(uint32_t mxcsr) {
    __asm__ volatile("ldmxcsr %0" : : "m"(mxcsr) : "memory");
}
#elif defined(__GNUC__) && defined(__aarch64__)
static const uint32_t DEFAULT_CONTROL = 0, CONTROL_BITS = UINT32_MAX;

static uint32_t read_control(void) {
    uint64_t fpcr;
    __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
    return (uint32_t)fpcr;
}

static void write_control(uint32_t fpcr) {
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)fpcr) : "memory");
}
#else
/* The rounding direction is all that ISO C gives a way to set. */
#include <fenv.h>
static const uint32_t DEFAULT_CONTROL = FE_TONEAREST, CONTROL_BITS = UINT32_MAX;

static uint32_t read_control(void) {
    return (uint32_t)fegetround();
}

static void write_control(uint32_t direction) {
    fesetround((int)direction);
}
#endif

uint32_t tin_swap_float_mode(tin_context *context, uint32_t mode) {
    const uint32_t control = read_control(), before = (control ^ DEFAULT_CONTROL) & CONTROL_BITS;
    (void)context;
    /* Writing the register stalls the CPU. */
    if (before != mode) write_control(control ^ ((before ^ mode) & CONTROL_BITS));
    return before;
}

/* Parallel loops */

typedef struct loop {
    tin_context *context;
    tin_task task;
    int64_t begin;
    const tin_value *closure;
    /* 0 if any thread has room for the task. */
    int64_t stack_bytes;
    /* Of the first task that failed. */
    _Atomic int32_t status;
    char message[MESSAGE_BYTES];
} loop;

static void note_status(loop *all, int32_t status) {
    int32_t first = TIN_OK;
    if (status != TIN_OK && atomic_compare_exchange_strong(&all->status, &first, status)) {
        strcpy(all->message, tin_error_message(all->context));
    }
}

static void run_task(loop *all, int64_t index) {
    const uint32_t mode = tin_swap_float_mode(all->context, IEEE_MODE);
    note_status(all, all->task(all->context, all->begin + index, all->closure));
    tin_swap_float_mode(all->context, mode);
}

#ifdef __linux__
/* What a task leaves for this file and for callbacks: at least, and on a new stack. */
enum { STACK_MARGIN = 32 << 10, NEW_STACK_MARGIN = 8 << 20 };

/* 0 on a stack that the thread did not start with, such as a coroutine's. */
static size_t stack_left(void) {
    static _Thread_local void *lowest;
    static _Thread_local size_t size;
    pthread_attr_t attributes;
    if (!size && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }
    const size_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)lowest;
    return left < size ? left : 0;
}

typedef struct iteration {
    loop *all;
    int64_t index;
} iteration;

static void *run_iteration(void *one) {
    run_task(((iteration *)one)->all, ((iteration *)one)->index);
    return NULL;
}

/* A thread is the only new stack that every C library offers. */
static void run_with_stack(loop *all, int64_t index) {
    if (stack_left() >= (size_t)all->stack_bytes + STACK_MARGIN) {
        run_task(all, index);
        return;
    }
    iteration one = {all, index};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)all->stack_bytes + NEW_STACK_MARGIN);
    const int error = pthread_create(&thread, &attributes, run_iteration, &one);
    pthread_attr_destroy(&attributes);
    if (!error) pthread_join(thread, NULL);
    else note_status(all, fail(all->context, TIN_ERROR_MEMORY, "cannot start a thread for a larger stack: %s", strerror(error)));
}
#else
#define run_with_stack run_task
#endif

static void work(void *job, int64_t index) {
    loop *all = job;
    if (all->status == TIN_OK) (all->stack_bytes > 0 ? run_with_stack : run_task)(all, index);
}

#ifdef _OPENMP
/* In a child of fork, gcc's OpenMP would wait for ever for the threads that it started in the parent. */
static bool has_lost_its_threads;

static void note_fork(void) {
    has_lost_its_threads = true;
}

static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}
#endif

static void run_without_hook(loop *all, int64_t count) {
#ifdef _OPENMP
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const uint32_t threads = all->context->options.threads;
    pthread_once(&once, watch_for_forks);
    if (!has_lost_its_threads) {
#pragma omp parallel for schedule(dynamic) num_threads(threads ? (int)threads : omp_get_max_threads())
        for (int64_t index = 0; index < count; index++) work(all, index);
        return;
    }
#endif
    for (int64_t index = 0; index < count; index++) work(all, index);
}

int32_t tin_parallel_for(tin_context *context, tin_task task, int64_t begin, int64_t end, const tin_value *closure) {
    return tin_parallel_for_with_stack(context, task, begin, end, closure, 0);
}

int32_t tin_parallel_for_with_stack(tin_context *context, tin_task task, int64_t begin, int64_t end,
                                    const tin_value *closure, int64_t stack_bytes) {
    if (!context || !task) return fail(context, TIN_ERROR_ARGUMENT, "tin_parallel_for was given no task; pass one");
    if (end <= begin) return TIN_OK;
    const tin_context_options *options = &context->options;
    const int64_t count = end - begin;
    loop all = {context, task, begin, closure, stack_bytes, TIN_OK, ""};
    if (count == 1) {
        /* Within a team of threads, OpenMP would run the task's own loops on one. */
        work(&all, 0);
    } else if (options->parallel_for) {
        /* A pool may leave a thread that joined it in the pool's own mode. */
        const uint32_t mode = tin_swap_float_mode(context, IEEE_MODE);
        options->parallel_for(options->user, count, work, &all);
        tin_swap_float_mode(context, mode);
    } else {
        run_without_hook(&all, count);
    }
    return all.status == TIN_OK ? TIN_OK : fail(context, all.status, "%s", all.message);
}

/* Repacking */

enum { WARNED_ELEMENTS = 1 << 14 };
/* The values of a shape, and those of each of its dimensions. */
enum { SHAPE_ELEMENT_BYTES = 2, SHAPE_IS_PARALLEL, SHAPE_RANK, SHAPE_DIMS };
enum { DIM_EXTENT, DIM_FROM, DIM_TO, DIM_VALUES };

static void warn_once(tin_context *context, const char *format, const tin_value *values) {
    for (int i = 0; i < MAX_WARNINGS; i++) {
        const char *earlier = NULL;
        if (atomic_compare_exchange_strong(&context->warned[i], &earlier, format)) tin_print(context, format, values);
        if (!earlier || earlier == format) return;
    }
}

/* With a constant for `bytes`, a copy is one move. */
static inline void copy_row(const char *from, char *to, const tin_value *dim, int64_t bytes) {
    const int64_t extent = dim[DIM_EXTENT].i64, from_step = dim[DIM_FROM].i64 * bytes, to_step = dim[DIM_TO].i64 * bytes;
    for (int64_t x = 0; x < extent; x++) memcpy(to + x * to_step, from + x * from_step, (size_t)bytes);
}

/* Copies all that has this position in dimension 1, so that the channels of a row follow each other. The closure has
 * the source, the destination and the shape. */
static int32_t repack_rows(tin_context *context, int64_t y, const tin_value *closure) {
    const tin_value *shape = closure[2].ptr, *dims = shape + SHAPE_DIMS;
    const int64_t bytes = shape[SHAPE_ELEMENT_BYTES].i64, rank = shape[SHAPE_RANK].i64;
    (void)context;
    for (int64_t row = 0;; row++) {
        const char *from = closure[0].ptr;
        char *to = closure[1].ptr;
        int64_t rest = row;
        for (int64_t d = 1; d < rank; d++) {
            const tin_value *dim = dims + d * DIM_VALUES;
            const int64_t at = d == 1 ? y : rest % dim[DIM_EXTENT].i64;
            if (d > 1) rest /= dim[DIM_EXTENT].i64;
            from += at * dim[DIM_FROM].i64 * bytes;
            to += at * dim[DIM_TO].i64 * bytes;
        }
        if (rest > 0) return TIN_OK;
        if (bytes == 1) copy_row(from, to, dims, 1);
        else if (bytes == 2) copy_row(from, to, dims, 2);
        else if (bytes == 4) copy_row(from, to, dims, 4);
        else copy_row(from, to, dims, 8);
    }
}

int32_t tin_repack(tin_context *context, uint64_t *words, const char *name, const char *warning, const void *from,
                   void *to, const tin_value *shape) {
    const tin_value *dims = shape + SHAPE_DIMS;
    const tin_value closure[] = {{.ptr = (void *)(uintptr_t)from}, {.ptr = to}, {.ptr = (void *)(uintptr_t)shape}};
    const int64_t rank = shape[SHAPE_RANK].i64, height = rank > 1 ? dims[DIM_VALUES + DIM_EXTENT].i64 : 1;
    int64_t elements = 1;
    (void)words, (void)name;
    if (!context) return TIN_ERROR_ARGUMENT;
    for (int64_t d = 0; d < rank; d++) elements *= dims[d * DIM_VALUES + DIM_EXTENT].i64;
    if (elements >= WARNED_ELEMENTS) {
        warn_once(context, warning, shape);
        if (shape[SHAPE_IS_PARALLEL].i64) return tin_parallel_for(context, repack_rows, 0, height, closure);
    }
    for (int64_t y = 0; y < height; y++) repack_rows(context, y, closure);
    return TIN_OK;
}

/* Memoized stages */

enum { KEY_BYTES, KEY_WORDS, KEY_HEAD, MEMO_BYTES = 32 << 20, MIN_MEMO_BYTES = 128 << 10 };

static size_t key_size(const tin_value *key) {
    return (size_t)(KEY_HEAD + key[KEY_WORDS].u64) * sizeof *key;
}

uint32_t tin_memo_fetch(tin_context *context, const uint8_t *digest, const tin_value *key, void *data) {
    if (!context || atomic_exchange(&context->are_memos_busy, true)) return 0;
    memo **link = &context->memos, *found;
    while ((found = *link) && (memcmp(found->digest, digest, sizeof found->digest) ||
                               key_size(found->key) != key_size(key) || memcmp(found->key, key, key_size(key)))) {
        link = &found->next;
    }
    if (found) {
        memcpy(data, (const char *)found->key + key_size(key), (size_t)key[KEY_BYTES].u64);
        *link = found->next, found->next = context->memos, context->memos = found;
    }
    context->are_memos_busy = false;
    return found != NULL;
}

void tin_memo_keep(tin_context *context, const uint8_t *digest, const tin_value *key, const void *data) {
    const uint64_t bytes = key[KEY_BYTES].u64;
    if (!context || !bytes || bytes > MEMO_BYTES || atomic_exchange(&context->are_memos_busy, true)) return;
    memo *entry = malloc(sizeof *entry + key_size(key) + (size_t)bytes), **link = &context->memos;
    if (entry) {
        memcpy(entry->digest, digest, sizeof entry->digest);
        memcpy(entry->key, key, key_size(key));
        memcpy((char *)entry->key + key_size(key), data, (size_t)bytes);
        entry->next = context->memos, context->memos = entry;
    }
    for (uint64_t total = 0; *link; link = &(*link)->next) {
        const uint64_t size = (*link)->key[KEY_BYTES].u64;
        total += size > MIN_MEMO_BYTES ? size : MIN_MEMO_BYTES;
        if (total > MEMO_BYTES) break;
    }
    forget(link);
    context->are_memos_busy = false;
}

/* Overlap: whether bounded multiples of some strides can add up to a distance. That is hard in general, so the
 * search has fuel, and answers "maybe" when it runs out. */

enum { FUEL = 1 << 16 };

/* Steps of `stride` bytes, of which fewer than `count` are taken. */
typedef struct term {
    uint64_t stride, count;
} term;

/* Ordered by stride, the smallest first. */
typedef struct terms {
    int count;
    term each[2 * TIN_MAX_RANK + 1];
} terms;

static void add_term(terms *all, uint64_t stride, uint64_t count) {
    int at = all->count++;
    for (; at > 0 && all->each[at - 1].stride > stride; at--) all->each[at] = all->each[at - 1];
    all->each[at] = (term){stride, count};
}

static uint64_t reach(const term *each, int count) {
    uint64_t total = 0;
    for (int i = 0; i < count; i++) total += each[i].stride * (each[i].count - 1);
    return total;
}

static bool search(const term *each, int count, uint64_t distance, int *fuel) {
    if (count == 0) return distance == 0;
    if (--*fuel < 0) return true;
    const term largest = each[count - 1];
    const uint64_t rest = reach(each, count - 1);
    uint64_t times = distance > rest ? (distance - rest - 1) / largest.stride + 1 : 0;
    for (; times < largest.count && times <= distance / largest.stride; times++) {
        if (search(each, count - 1, distance - times * largest.stride, fuel)) return true;
    }
    return false;
}

static bool may_add_up(const terms *all, uint64_t distance) {
    term merged[2 * TIN_MAX_RANK + 1] = {{0, 0}};
    int count = 0, fuel = FUEL;
    for (int i = 0; i < all->count; i++) {
        const term next = all->each[i];
        term *kept = &merged[count ? count - 1 : 0];
        if (next.stride == 0) continue;
        /* A term whose steps the one before it can fill only makes that one longer. */
        if (count && next.stride % kept->stride == 0 && next.stride / kept->stride <= kept->count) {
            kept->count += next.stride / kept->stride * (next.count - 1);
        } else {
            merged[count++] = next;
        }
    }
    return search(merged, count, distance, &fuel);
}

/* Buffers */

static const struct {
    const char *name;
    unsigned bytes;
} ELEMENTS[] = {
    [TIN_BOOL] = {"bool", 1}, [TIN_I8] = {"i8", 1},   [TIN_I16] = {"i16", 2}, [TIN_I32] = {"i32", 4},
    [TIN_I64] = {"i64", 8},   [TIN_U8] = {"u8", 1},   [TIN_U16] = {"u16", 2}, [TIN_U32] = {"u32", 4},
    [TIN_U64] = {"u64", 8},   [TIN_F16] = {"f16", 2}, [TIN_F32] = {"f32", 4}, [TIN_F64] = {"f64", 8},
};

static bool is_element(uint32_t element) {
    return element >= TIN_BOOL && element <= TIN_F64;
}

/* The bytes that a buffer occupies. */
typedef struct footprint {
    uintptr_t lowest;
    /* 0 for an empty buffer. */
    uint64_t span;
    unsigned element_bytes;
    /* The dimensions that have several elements. */
    terms axes;
} footprint;

/* Checks that a buffer's fields make sense. */
static int32_t measure(tin_context *context, const tin_buffer *buffer, const char *what, footprint *out) {
    *out = (footprint){0};
    if (!context || !buffer) return fail(context, TIN_ERROR_ARGUMENT, "%s is null; pass a buffer", what);
    if (!is_known(buffer->version)) {
        return fail(context, TIN_ERROR_VERSION,
                    "%s has ABI version %" PRIu32 ", but the runtime has %d; make it with tin_buffer_dense, and build "
                    "with the header that came with this runtime", what, buffer->version, TIN_ABI_VERSION);
    }
    if (!is_element(buffer->element)) {
        return fail(context, TIN_ERROR_ARGUMENT,
                    "%s has the unknown element type %" PRIu32 "; use one of TIN_BOOL to TIN_F64", what, buffer->element);
    }
    if (buffer->rank > TIN_MAX_RANK) {
        return fail(context, TIN_ERROR_ARGUMENT, "%s has %" PRIu32 " dimensions; use at most 6", what, buffer->rank);
    }
    bool is_empty = false;
    for (int d = 0; d < (int)buffer->rank; d++) {
        is_empty |= buffer->dim[d].extent == 0;
        if (buffer->dim[d].extent >= 0) continue;
        return fail(context, TIN_ERROR_BOUNDS, "%s has extent %" PRId64 " in dimension %d; an extent must be 0 or more",
                    what, buffer->dim[d].extent, d);
    }
    if (is_empty) return TIN_OK;

    const unsigned bytes = ELEMENTS[buffer->element].bytes;
    *out = (footprint){.lowest = (uintptr_t)buffer->host, .span = bytes, .element_bytes = bytes};
    for (const tin_dim *dim = buffer->dim; dim < buffer->dim + buffer->rank; dim++) {
        const uint64_t steps = (uint64_t)dim->extent - 1;
        const uint64_t stride = dim->stride < 0 ? 0 - (uint64_t)dim->stride : (uint64_t)dim->stride;
        if (steps == 0) continue;
        if (stride > (MAX_SPAN - out->span) / bytes / steps) {
            return fail(context, TIN_ERROR_BOUNDS, "%s spans more than 2^60 bytes; check its extents and strides", what);
        }
        out->span += stride * bytes * steps;
        if (dim->stride < 0) out->lowest -= stride * bytes * steps;
        add_term(&out->axes, stride * bytes, steps + 1);
    }
    return TIN_OK;
}

/* Two elements collide if some steps forward along an axis are undone by steps, either way, along the axes of
 * smaller stride. */
static bool may_alias_itself(const terms *axes) {
    terms inner = {0};
    for (int i = 0; i < axes->count; i++) {
        const term axis = axes->each[i];
        const uint64_t inner_reach = reach(axes->each, i);
        terms steps = inner;
        add_term(&steps, axis.stride, axis.count - 1);
        if (axis.stride == 0 || (inner_reach >= axis.stride && may_add_up(&steps, inner_reach - axis.stride))) return true;
        add_term(&inner, axis.stride, 2 * axis.count - 1);
    }
    return false;
}

/* Walks up from the lowest byte of `a` and down from the highest of `b`, and tries to meet. */
static bool may_intersect(const footprint *a, const footprint *b) {
    const uint64_t distance = b->lowest + b->span - 1 - a->lowest;
    if (a->span == 0 || b->span == 0 || distance > a->span + b->span - 2) return false;
    terms all = a->axes;
    for (int i = 0; i < b->axes.count; i++) add_term(&all, b->axes.each[i].stride, b->axes.each[i].count);
    add_term(&all, 1, a->element_bytes + b->element_bytes - 1);
    return may_add_up(&all, distance);
}

int32_t tin_check_version(tin_context *context, const char *what, uint32_t version) {
    if (!context) return TIN_ERROR_ARGUMENT;
    if (is_known(version)) return TIN_OK;
    return fail(context, TIN_ERROR_VERSION,
                "`%s` was built for ABI version %" PRIu32 ", but the runtime has %d; link a runtime that is as new "
                "as the pipeline", what ? what : "", version, TIN_ABI_VERSION);
}

int32_t tin_can_run(tin_context *context, uint32_t needs) {
    uint32_t has = context && context->is_cpu_chosen ? TIN_NEEDS_CPU_CHOSEN : TIN_NEEDS_GPU_CHOSEN;
#if defined(__x86_64__) && defined(__GNUC__)
#define HAS __builtin_cpu_supports
    __builtin_cpu_init();
    if (HAS("sse4.1")) has |= TIN_NEEDS_SSE41;
    /* clang cannot be asked for F16C, which every CPU with these has. */
    if (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2")) {
        has |= TIN_NEEDS_AVX2;
        if (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl")) has |= TIN_NEEDS_AVX512;
        if ((has & TIN_NEEDS_AVX512) && HAS("avx512vbmi")) has |= TIN_NEEDS_AVX512_VBMI;
    }
#endif
    return context && !(needs & ~has);
}

int32_t tin_check_buffer(tin_context *context, const tin_buffer *buffer, const char *what, uint32_t element,
                         uint32_t rank, uint32_t is_output) {
    footprint bytes;
    if (!what) what = "a buffer";
    const int32_t status = measure(context, buffer, what, &bytes);
    if (status != TIN_OK) return status;
    const char *held = ELEMENTS[buffer->element].name;
    if (buffer->element != element) {
        const char *wanted = is_element(element) ? ELEMENTS[element].name : "a type that this runtime lacks";
        return fail(context, TIN_ERROR_ARGUMENT, "%s holds %s elements; pass a buffer of %s", what, held, wanted);
    }
    if (buffer->rank != rank) {
        return fail(context, TIN_ERROR_ARGUMENT, "%s has rank %" PRIu32 "; pass a buffer of rank %" PRIu32, what,
                    buffer->rank, rank);
    }
    for (int d = 0; d < (int)rank; d++) {
        const tin_dim dim = buffer->dim[d];
        if (dim.min >= -MAX_COORDINATE && dim.min <= MAX_COORDINATE && dim.extent <= MAX_COORDINATE - dim.min) continue;
        return fail(context, TIN_ERROR_BOUNDS,
                    "%s has origin %" PRId64 " and extent %" PRId64 " in dimension %d; keep coordinates between -2^30 "
                    "and 2^30", what, dim.min, dim.extent, d);
    }
    if (bytes.span && !buffer->host) {
        return fail(context, TIN_ERROR_ARGUMENT, "%s has a null host pointer; point it at the first element", what);
    }
    if (bytes.span && (uintptr_t)buffer->host % bytes.element_bytes) {
        return fail(context, TIN_ERROR_ARGUMENT, "%s is misaligned: %s elements cannot start at %p; align them to %u bytes",
                    what, held, buffer->host, bytes.element_bytes);
    }
    if (is_output && (buffer->flags & TIN_BUFFER_READ_ONLY)) {
        return fail(context, TIN_ERROR_ARGUMENT, "%s is read-only; pass a buffer that may be written", what);
    }
    if (is_output && may_alias_itself(&bytes.axes)) {
        return fail(context, TIN_ERROR_ARGUMENT,
                    "%s has strides which give several elements one address; an output needs an address for each", what);
    }
    return TIN_OK;
}

int32_t tin_check_disjoint(tin_context *context, const tin_buffer *output, const char *what, const tin_buffer *other,
                           const char *other_what) {
    footprint a, b;
    if (!what) what = "a buffer";
    if (!other_what) other_what = "a buffer";
    int32_t status = measure(context, output, what, &a);
    if (status == TIN_OK) status = measure(context, other, other_what, &b);
    if (status != TIN_OK || !may_intersect(&a, &b)) return status;
    return fail(context, TIN_ERROR_ARGUMENT,
                "%s overlaps %s; a pipeline cannot work in place, so give the output memory of its own", what, other_what);
}

enum { ENTRY_BUFFER, ENTRY_NAME, ENTRY_PLACE, ENTRY_START, ENTRY_VALUES };

static int by_start(const void *a, const void *b) {
    const uint64_t first = ((const tin_value *)a)[ENTRY_START].u64, second = ((const tin_value *)b)[ENTRY_START].u64;
    return (first > second) - (first < second);
}

int32_t tin_check_all_disjoint(tin_context *context, tin_value *list, int64_t count, int64_t inputs) {
    const tin_value *end = list + ENTRY_VALUES * count;
    footprint bytes;
    for (tin_value *each = list; each < end; each += ENTRY_VALUES) {
        const int32_t status =
            measure(context, (tin_buffer *)each[ENTRY_BUFFER].ptr, (char *)each[ENTRY_NAME].ptr, &bytes);
        if (status != TIN_OK) return status;
        each[ENTRY_START].u64 = bytes.lowest;
    }
    qsort(list, (size_t)count, ENTRY_VALUES * sizeof *list, by_start);
    for (const tin_value *lower = list; lower < end; lower += ENTRY_VALUES) {
        measure(context, (tin_buffer *)lower[ENTRY_BUFFER].ptr, (char *)lower[ENTRY_NAME].ptr, &bytes);
        for (const tin_value *upper = lower + ENTRY_VALUES; upper < end; upper += ENTRY_VALUES) {
            if (upper[ENTRY_START].u64 - bytes.lowest >= bytes.span) break;
            const bool is_in_order = lower[ENTRY_PLACE].i64 < upper[ENTRY_PLACE].i64;
            const tin_value *later = is_in_order ? upper : lower, *other = is_in_order ? lower : upper;
            if (later[ENTRY_PLACE].i64 < inputs) continue;
            const int32_t status =
                tin_check_disjoint(context, (tin_buffer *)later[ENTRY_BUFFER].ptr, (char *)later[ENTRY_NAME].ptr,
                                   (tin_buffer *)other[ENTRY_BUFFER].ptr, (char *)other[ENTRY_NAME].ptr);
            if (status != TIN_OK) return status;
        }
    }
    return TIN_OK;
}

tin_buffer tin_buffer_dense(void *host, uint32_t element, uint32_t rank, const int64_t *extents) {
    tin_buffer buffer = {.version = TIN_ABI_VERSION, .element = element, .rank = rank, .host = host};
    int64_t stride = 1;
    for (uint32_t d = 0; d < rank && d < TIN_MAX_RANK; d++) {
        const int64_t extent = extents ? extents[d] : -1;
        buffer.dim[d] = (tin_dim){0, extent, stride};
        if (extent > 1) stride = stride > INT64_MAX / extent ? INT64_MAX : stride * extent;
    }
    return buffer;
}

/* Contents are always on the host, so what follows only checks its arguments. */

int32_t tin_copy_to_host(tin_context *context, const tin_buffer *buffer) {
    footprint bytes;
    return measure(context, buffer, "the buffer", &bytes);
}

int32_t tin_claim_on_host(tin_context *context, const tin_buffer *buffer) {
    return tin_copy_to_host(context, buffer);
}

int32_t tin_buffer_track(tin_context *context, const tin_buffer *from, tin_buffer *to) {
    if (!to) return fail(context, TIN_ERROR_ARGUMENT, "the buffer to fill in is null; pass its address");
    const int32_t status = tin_copy_to_host(context, from);
    if (status == TIN_OK) *to = *from;
    return status;
}

void tin_buffer_release(tin_context *context, tin_buffer *buffer) {
    (void)context, (void)buffer;
}

int32_t tin_buffer_finish(tin_context *context, tin_buffer *buffer) {
    return tin_copy_to_host(context, buffer);
}

void tin_begin_output(tin_context *context, const tin_buffer *buffer, tin_value *outputs) {
    (void)context, (void)buffer, (void)outputs;
}

int32_t tin_end_outputs(tin_context *context, tin_value *outputs) {
    (void)context, (void)outputs;
    return TIN_OK;
}

void tin_abandon_outputs(tin_context *context, tin_value *outputs) {
    (void)context, (void)outputs;
}

/* A GPU pipeline that is linked with this file gets an error. If these were missing, it could take them from the full
 * runtime, which would misread the context. */

static int32_t no_device(tin_context *context) {
    if (!context) return TIN_ERROR_ARGUMENT;
    return fail(context, TIN_ERROR_NO_DEVICE,
                "tin_runtime.c drives no GPU; link libtintype_runtime.a in its place, or, if the pipeline has a variant "
                "for the CPU, choose the device \"cpu\" with tin_choose_device or TINTYPE_DEVICE");
}

int32_t tin_choose_device(tin_context *context, const char *choice) {
    if (!context || !is_cpu(choice)) return no_device(context);
    context->is_cpu_chosen = true;
    return TIN_OK;
}

int32_t tin_buffer_scratch(tin_context *context, void *host, int64_t bytes, tin_buffer *to) {
    (void)host, (void)bytes, (void)to;
    return no_device(context);
}

int32_t tin_copy_to_device(tin_context *context, const tin_buffer *buffer) {
    (void)buffer;
    return no_device(context);
}

int32_t tin_claim_on_device(tin_context *context, const tin_buffer *buffer) {
    (void)buffer;
    return no_device(context);
}

int32_t tin_initialize_kernels(tin_context *context, const uint8_t *bundle, int64_t size, const tin_value *constants,
                               uint32_t count, tin_value *program) {
    (void)bundle, (void)size, (void)constants, (void)count, (void)program;
    return no_device(context);
}

int32_t tin_run(tin_context *context, void *program, int32_t kernel, int64_t blocks_x, int64_t blocks_y,
                int64_t blocks_z, const tin_value *arguments) {
    (void)program, (void)kernel, (void)blocks_x, (void)blocks_y, (void)blocks_z, (void)arguments;
    return no_device(context);
}

void tin_release_kernels(tin_context *context, void *program) {
    (void)context, (void)program;
}

/* Likewise for a profiled pipeline, which goes no further than tin_profile_begin. */

#define NO_PROFILER "tin_runtime.c has no profiler; link libtintype_runtime.a in its place, or build without `profile`"

const char *tin_take_profile(tin_context *context) {
    return context ? NO_PROFILER "\n" : "";
}

const tin_profile_row *tin_profile_row_at(tin_context *context, uint32_t position) {
    (void)context, (void)position;
    return NULL;
}

uint64_t *tin_profile_begin(tin_context *context, const char *description) {
    (void)description;
    fail(context, TIN_ERROR_REQUIREMENT, NO_PROFILER);
    return NULL;
}

void tin_profile_end(tin_context *context, uint64_t *words) {
    (void)context, (void)words;
}

uint64_t *tin_profile_begin_task(tin_context *context, uint64_t *parent) {
    (void)context;
    return parent;
}

void tin_profile_end_task(tin_context *context, uint64_t *words) {
    (void)context, (void)words;
}

void tin_profile_phase(tin_context *context, uint64_t *words, uint32_t stage) {
    (void)context, (void)words, (void)stage;
}

void tin_profile_memory(tin_context *context, uint64_t *words, uint32_t stage, int64_t bytes) {
    (void)context, (void)words, (void)stage, (void)bytes;
}

int32_t tin_profile_device(tin_context *context) {
    return no_device(context);
}

int32_t tin_profile_run(tin_context *context, uint64_t *words, void *program, int32_t kernel, int64_t blocks_x,
                        int64_t blocks_y, int64_t blocks_z, const tin_value *arguments) {
    (void)words;
    return tin_run(context, program, kernel, blocks_x, blocks_y, blocks_z, arguments);
}
