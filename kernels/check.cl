// What the worker runs to judge a trial without reading it back. A work-item takes RUN items in a row, and again
// after all the others. Each kernel adds to counters in `totals`, which the host has cleared.

#if RUN == 1
// NVIDIA's compiler would unroll an inner loop, and take twice as long.
#define EACH(i, count) for (ulong i = get_global_id(0); i < (count); i += get_global_size(0))
#else
#define EACH(i, count) \
    for (ulong first = get_global_id(0) * (ulong)RUN; first < (count); first += get_global_size(0) * (ulong)RUN) \
        for (ulong i = first; i < min(first + RUN, (count)); i++)
#endif

ulong element(__global const uchar *data, ulong i, uint size)
{
    if (size == 1) return data[i];
    if (size == 2) return ((__global const ushort *)data)[i];
    if (size == 4) return ((__global const uint *)data)[i];
    return ((__global const ulong *)data)[i];
}

#ifdef COMPARE

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
#else
typedef float real;
#endif

// Some compilers know vload_half only with the extension for half arithmetic.
float from_half(uint bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                                      : ldexp((float)(exponent ? fraction + 1024 : fraction), max(exponent, 1) - 25);
    return bits >> 15 ? -size : size;
}

real number(__global const uchar *data, ulong i, uint size, uint kind)
{
    if (kind == 'u') return element(data, i, size);
    if (kind == 'i') return as_long(element(data, i, size) << (64 - 8 * size)) >> (64 - 8 * size);
    if (size == 2) return from_half(element(data, i, size));
    return size == 4 ? ((__global const float *)data)[i] : ((__global const real *)data)[i];
}

// Counts in totals[0] the elements that differ by more than the limits: x relative, y * 2^w absolute, and z as a cap
// on both. totals[1] gets the first one's number. With a `kind` of 0, bits are compared.
__kernel void compare(__global const uchar *found, __global const uchar *expected, ulong begin, ulong count,
                      uint size, uint kind, float4 limits, __global uint *totals)
{
    const real absolute = ldexp((real)limits.y, (int)limits.w);
    uint differing = 0, earliest = UINT_MAX;
    EACH(i, count) {
        if (element(found, begin + i, size) == element(expected, begin + i, size))
            continue;
        if (kind && size <= sizeof(real)) {
            const real a = number(found, begin + i, size, kind), b = number(expected, begin + i, size, kind);
            const real allowed = fmin(absolute + limits.x * fabs(b), (real)limits.z);
            if ((isnan(a) && isnan(b)) || (isfinite(a) && isfinite(b) && fabs(a - b) <= allowed))
                continue;
        }
        differing++;
        earliest = min(earliest, (uint)min(i, (ulong)UINT_MAX));
    }
    if (differing) {
        atomic_add(totals, differing);
        atomic_min(totals + 1, earliest);
    }
}

#else

// One to one for each place, so a change of a single word always changes a sum of these.
uint4 mixed(uint4 words, ulong place)
{
    words = (words ^ (((uint)place * 4 + (uint4)(0, 1, 2, 3)) * 0x9e3779b1u)) * 0x85ebca6bu;
    words = (words ^ (words >> 15)) * 0xc2b2ae35u;
    return words ^ (words >> 16);
}

// Sums a buffer's content, `whole` 16-byte words from `margin` on, and apart from it the canaries on both sides.
// The word after those is shared: `mask` has its content's bits. `read` is `whole`, or 0 to leave them out.
// `layout` holds margin, whole and read.
__kernel void checksum(__global const uint4 *words, ulong4 layout, uint4 mask, __global uint *totals, uint slot)
{
    const ulong margin = layout.x, whole = layout.y;
    uint4 content = 0, canaries = 0;
    EACH(i, layout.z)
        content += mixed(words[margin + i], i);
    EACH(i, 2 * margin + 1) {
        const uint4 word = words[i < margin ? i : i + whole];
        canaries += mixed(i == margin ? word & ~mask : word, i);
        if (i == margin)
            content += mixed(word & mask, whole);
    }
    __local uint sums[2];
    if (!get_local_id(0))
        sums[0] = sums[1] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(sums, content.x + content.y + content.z + content.w);
    atomic_add(sums + 1, canaries.x + canaries.y + canaries.z + canaries.w);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!get_local_id(0)) {
        atomic_add(totals + slot, sums[0]);
        atomic_add(totals + slot + 1, sums[1]);
    }
}

void set_element(__global uchar *data, ulong i, uint size, ulong bits)
{
    if (size == 1) data[i] = bits;
    else if (size == 2) ((__global ushort *)data)[i] = bits;
    else if (size == 4) ((__global uint *)data)[i] = bits;
    else ((__global ulong *)data)[i] = bits;
}

// The default has turned `initial` into `expected`, and a constant `fill` into `outcome`. Where both runs wrote the
// same, `initial` gets the answer's complement. The totals are the fields of `Writes` in instruments.py.
__kernel void spoil_answer(__global uchar *initial, __global const uchar *expected, __global const uchar *outcome,
                           ulong begin, ulong count, uint size, ulong fill, __global uint *totals)
{
    uint overwritten = 0, dependent = 0, hidden = 0, untouched = 0;
    EACH(n, count) {
        const ulong i = begin + n, answer = element(expected, i, size), left = element(outcome, i, size);
        const bool unchanged = element(initial, i, size) == answer;
        if (left == answer && left != fill) {
            overwritten++;
            set_element(initial, i, size, ~answer);
        } else if (left != answer && (!unchanged || left != fill)) {
            dependent++;
        }
        hidden += unchanged && left != fill;
        untouched += unchanged && left == fill;
    }
    if (overwritten) atomic_add(totals, overwritten);
    if (dependent) atomic_add(totals + 1, dependent);
    if (hidden) atomic_add(totals + 2, hidden);
    if (untouched) atomic_add(totals + 3, untouched);
}

// Takes a time that the caller sets, to compare the device's clock with the host's or to hold up a queue.
__kernel void spin(__global uint *sink, uint turns)
{
    uint state = turns;
    for (uint turn = 0; turn < turns; turn++)
        state = (state ^ state >> 7) * 1664525u + turn;
    if (!state)
        sink[0] = 0;
}

#endif
