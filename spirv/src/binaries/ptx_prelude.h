/* Built-in functions that libclc lacks for PTX, or defines in a way that LLVM cannot compile for it. */

#define TIN_FUNCTION static inline __attribute__((overloadable, always_inline))
#define TIN_EACH_WIDTH(define, type) \
    define(type) define(type##2) define(type##3) define(type##4) define(type##8) define(type##16)

/* libclc knows nothing of the registers in which NVIDIA's OpenCL driver passes the global offset, and the place of each
   part of a grid that it has split. Register 9 is the number of dimensions. CUDA leaves it 0, and uses others for itself. */
#define TIN_REGISTER(number) ({ uint value; __asm__("mov.b32 %0, %%envreg" #number ";" : "=r"(value)); value; })
#define TIN_FROM_DRIVER(name, x, y, z, otherwise) \
    TIN_FUNCTION size_t name(uint axis) { \
        if (axis > 2 || TIN_REGISTER(9) == 0) return otherwise; \
        return axis == 0 ? TIN_REGISTER(x) : axis == 1 ? TIN_REGISTER(y) : TIN_REGISTER(z); \
    }
TIN_FROM_DRIVER(tin_first_group, 0, 1, 2, 0)
TIN_FROM_DRIVER(tin_first_item, 3, 4, 5, 0)
TIN_FROM_DRIVER(tin_num_groups, 6, 7, 8, axis > 2 ? 1 : get_num_groups(axis))
TIN_FUNCTION size_t tin_group_id(uint axis) { return tin_first_group(axis) + get_group_id(axis); }
TIN_FUNCTION size_t tin_global_id(uint axis) { return tin_first_item(axis) + get_global_id(axis); }
TIN_FUNCTION size_t tin_global_size(uint axis) { return axis > 2 ? 1 : tin_num_groups(axis) * get_local_size(axis); }
TIN_FUNCTION size_t tin_global_offset(uint axis) { return tin_first_item(axis) - tin_first_group(axis) * get_local_size(axis); }
#define get_num_groups(axis) tin_num_groups(axis)
#define get_group_id(axis) tin_group_id(axis)
#define get_global_id(axis) tin_global_id(axis)
#define get_global_size(axis) tin_global_size(axis)
#define get_global_offset(axis) tin_global_offset(axis)

/* Their precision is ours to choose. */
#define native_cos(x) cos(x)
#define native_sin(x) sin(x)
#define native_tan(x) tan(x)
#define native_exp(x) exp(x)
#define native_exp2(x) exp2(x)
#define native_exp10(x) exp10(x)
#define native_log(x) log(x)
#define native_log2(x) log2(x)
#define native_log10(x) log10(x)
#define native_powr(x, y) powr(x, y)

#define TIN_MAD_HI(type) TIN_FUNCTION type tin_mad_hi(type a, type b, type c) { return mul_hi(a, b) + c; }
TIN_EACH_WIDTH(TIN_MAD_HI, char) TIN_EACH_WIDTH(TIN_MAD_HI, uchar)
TIN_EACH_WIDTH(TIN_MAD_HI, short) TIN_EACH_WIDTH(TIN_MAD_HI, ushort)
TIN_EACH_WIDTH(TIN_MAD_HI, int) TIN_EACH_WIDTH(TIN_MAD_HI, uint)
TIN_EACH_WIDTH(TIN_MAD_HI, long) TIN_EACH_WIDTH(TIN_MAD_HI, ulong)
#define mad_hi(...) tin_mad_hi(__VA_ARGS__)

/* libclc has these for 32 bits only. */
#define atom_add(to, ...) __atomic_fetch_add(to, __VA_ARGS__, __ATOMIC_RELAXED)
#define atom_sub(to, ...) __atomic_fetch_sub(to, __VA_ARGS__, __ATOMIC_RELAXED)
#define atom_and(to, ...) __atomic_fetch_and(to, __VA_ARGS__, __ATOMIC_RELAXED)
#define atom_or(to, ...) __atomic_fetch_or(to, __VA_ARGS__, __ATOMIC_RELAXED)
#define atom_xor(to, ...) __atomic_fetch_xor(to, __VA_ARGS__, __ATOMIC_RELAXED)
#define atom_min(to, ...) __atomic_fetch_min(to, __VA_ARGS__, __ATOMIC_RELAXED)
#define atom_max(to, ...) __atomic_fetch_max(to, __VA_ARGS__, __ATOMIC_RELAXED)
#define atom_xchg(to, ...) __atomic_exchange_n(to, __VA_ARGS__, __ATOMIC_RELAXED)
#define atom_cmpxchg(...) __sync_val_compare_and_swap(__VA_ARGS__)
#define atom_inc(to) atom_add(to, 1)
#define atom_dec(to) atom_sub(to, 1)

#if __OPENCL_C_VERSION__ >= 200
TIN_FUNCTION void tin_fence(cl_mem_fence_flags flags, memory_order order, memory_scope scope) {
    if (scope == memory_scope_work_item || scope == memory_scope_work_group) __nvvm_membar_cta();
    else __nvvm_membar_sys();
}
#define atomic_work_item_fence(...) tin_fence(__VA_ARGS__)
#endif
