// Compiled to SPIR-V as OpenCL C 2.0. Few drivers take that, so the source also reads as 1.2.
#if __OPENCL_C_VERSION__ >= 200
#define ANYWHERE(name, space) name
#define EACH_SPACE(define) define(sum, )
#else
#define ANYWHERE(name, space) name##_##space
#define EACH_SPACE(define) define(sum_private, private) define(sum_local, local) define(sum_global, global)
#define get_global_linear_id() (get_global_id(1) * get_global_size(0) + get_global_id(0))
#define get_local_linear_id() (get_local_id(1) * get_local_size(0) + get_local_id(0))
#define ctz(x) ((x) ? 31 - clz((x) & -(x)) : 32)
#endif

#define DEFINE_SUM(name, space) \
    __attribute__((noinline)) uint name(const space uint *from, int count) { \
        uint total = 0; \
        while (count--) total += *from++; \
        return total; \
    }
EACH_SPACE(DEFINE_SUM)

kernel void generic_pointers(global uint *out, global const uint *a) {
    local uint shared[68];
    size_t i = get_global_id(0), own = get_local_id(0);
    uint three[3] = {a[i], 2, own};
    shared[own] = a[i] / 3;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = ANYWHERE(sum, private)(three, 3) ^ ANYWHERE(sum, local)(shared + own / 2, 4) ^ ANYWHERE(sum, global)(a + i, 5);
}

kernel void generic_vectors(global float *out, global uint *halves, global const float *a) {
    local float shared[128];
    size_t i = get_global_id(0), own = get_local_id(0);
#if __OPENCL_C_VERSION__ >= 200
    const float *from = a + i;
#else
    global const float *from = a + i;
#endif
    vstore2(vload2(1, from), own, shared);
    barrier(CLK_LOCAL_MEM_FENCE);
    vstore_half2_rtz(vload2(63 - own, shared), i, (global half *)halves);
    vstore3((float3)(vload_half2(i, (global const half *)halves), *from), i, out);
}

kernel void linear_places_2d(global uint2 *out, global const uint *a) {
    size_t i = get_global_linear_id();
    uint x = a[i] << 16 << i % 17;
    out[i] = (uint2)(get_local_linear_id(), ctz(x));
}

kernel void ordered_atomics(global int *out, global int *counts, global const int *a) {
    size_t i = get_global_id(0);
#if __OPENCL_C_VERSION__ >= 200
    global atomic_int *own = (global atomic_int *)out + i;
    atomic_fetch_max_explicit((global atomic_int *)counts + i / 8, a[i], memory_order_acq_rel, memory_scope_device);
    atomic_store(own, atomic_load(own) / 2);
#else
    atomic_max(counts + i / 8, a[i]);
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    atomic_xchg(out + i, atomic_add(out + i, 0) / 2);
#endif
}
