// What the worker runs to judge a trial without reading it back. Each work-item takes `run` items in a row.

// Stamps flags[slot] if the two buffers differ. A new stamp for each check saves clearing the flags.
__kernel void differ(__global const uint4 *a, __global const uint4 *b, ulong count, uint run,
                     __global uint *flags, uint slot, uint stamp)
{
    const ulong first = (ulong)get_global_id(0) * run, end = min(first + run, count);
    uint4 seen = 0;
    for (ulong i = first; i < end; i++)
        seen |= a[i] ^ b[i];
    if (seen.x | seen.y | seen.z | seen.w)
        atomic_xchg(flags + slot, stamp);
}

ulong element(__global const uchar *data, ulong i, uint size)
{
    if (size == 1) return data[i];
    if (size == 2) return ((__global const ushort *)data)[i];
    if (size == 4) return ((__global const uint *)data)[i];
    return ((__global const ulong *)data)[i];
}

// The default has run on the caller's data (`initial` became `expected`) and on two constant fills (`low` and
// `high` are what it left). Where it overwrites an element whatever was there, `disguised` gets the answer's
// complement. Flags: 0, some element is overwritten; 1, some element's outcome depends on what was there;
// 2 and 3, that fill shows a write which the caller's data hides.
__kernel void disguise(__global const uchar *initial, __global const uchar *expected, __global const uchar *low,
                       __global const uchar *high, __global uchar *disguised, ulong low_fill, ulong high_fill,
                       uint size, ulong begin, ulong count, uint run, __global uint *flags, uint stamp)
{
    const ulong first = (ulong)get_global_id(0) * run, end = min(first + run, count);
    uint found = 0;
    for (ulong i = begin + first; i < begin + end; i++) {
        const ulong answer = element(expected, i, size), a = element(low, i, size), b = element(high, i, size);
        const bool unchanged = element(initial, i, size) == answer;
        if (a == answer && b == answer) {
            found |= 1;
            for (uint byte = 0; byte < size; byte++)
                disguised[i * size + byte] = ~expected[i * size + byte];
        } else if (!unchanged || a != low_fill || b != high_fill) {
            found |= 2;
        }
        if (unchanged)
            found |= (a != low_fill ? 4 : 0) | (b != high_fill ? 8 : 0);
    }
    for (uint flag = 0; flag < 4; flag++)
        if (found >> flag & 1 && flags[flag] != stamp)
            atomic_xchg(flags + flag, stamp);
}

// Takes a time that the caller sets, to compare the device's clock with the host's or to hold up a queue.
__kernel void spin(__global uint *flags, uint turns)
{
    uint state = turns;
    for (uint turn = 0; turn < turns; turn++)
        state = (state ^ state >> 7) * 1664525u + turn;
    if (!state)
        flags[0] = 0;
}
