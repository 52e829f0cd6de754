/* The kernel that `add_kernel` describes. */
kernel void tin_add(
    global const int *input, ulong input_offset, global int *output, ulong output_offset,
    long from_x, long from_y, long to_x, long to_y, long addend,
    ulong first_x, ulong first_y, ulong first_z
) {
    const long x = first_x + get_group_id(0), y = first_y + get_group_id(1);
    output[(long)output_offset / 4 + x * to_x + y * to_y] =
        input[(long)input_offset / 4 + x * from_x + y * from_y] + (int)addend;
}
