// What the layouts for GPUs share. The output is cut into aligned words of VEC bytes, made of lanes of UNIT bytes.

#define LANES (VEC / UNIT)
// The size of the aligned loads from which misaligned bytes are cut.
#define LOAD 8
// Steps whose loads are all issued before the first store.
#ifndef BATCH
#define BATCH (VEC == 1 && OPERANDS == 1 ? 8 : 4)
#endif

// Up to 16 bytes, from the lowest. Sizes and positions are constants, so the unused parts cost nothing. A union
// would be shorter, but NVIDIA's compiler keeps some unions in memory.
typedef uint4 Word;

INLINE Word load_bytes(int size, __global const uchar *from) {
    if (size == 16) return *(__global const uint4 *)from;
    if (size == 8) return (Word)(*(__global const uint2 *)from, 0, 0);
    return (Word)(size == 4   ? *(__global const uint *)from
                  : size == 2 ? *(__global const ushort *)from
                              : *from,
                  0, 0, 0);
}

INLINE void store_bytes(int size, __global uchar *to, Word word) {
    if (size == 16) *(__global uint4 *)to = word;
    else if (size == 8) *(__global uint2 *)to = word.xy;
    else if (size == 4) *(__global uint *)to = word.x;
    else if (size == 2) *(__global ushort *)to = word.x;
    else *to = word.x;
}

INLINE Word first_bytes(int size, Word word) {
    return (Word)(size < 4 ? word.x & ((1u << size % 4 * 8) - 1) : word.x, size > 4 ? word.y : 0,
                  size > 8 ? word.zw : (uint2)0);
}

// Moves a lane from the start of a word to `byte`.
INLINE Word moved_to(int byte, Word lane) {
    uint x = lane.x << byte % 4 * 8;
    return byte < 4    ? (Word)(x, lane.yzw)
           : byte < 8  ? (Word)(0, x, 0, 0)
           : byte < 12 ? (Word)(0, 0, x, lane.y)
                       : (Word)(0, 0, 0, x);
}

// Moves the lane at `byte` to the start of the word, and leaves anything after it.
INLINE Word moved_from(int byte, Word word) {
    word = byte < 4 ? word : byte < 8 ? word.yzww : byte < 12 ? word.zwww : word.wwww;
    word.x >>= byte % 4 * 8;
    return word;
}

// The answer for `size` bytes of the operands.
INLINE Word result_of(const Call *call, int size, uint table, Word a, Word b) {
#if OPERANDS == 2
    return COMBINE(call, a, b);
#elif REQUANTIZE
    Word result = 0;
    #pragma unroll
    for (int byte = 0; byte < size; byte++) {
        // Lookups are bound by local memory, which leaves time to compute one byte in four.
        uchar level = moved_from(byte, a).x;
        level = byte % 4 == 1 ? computed_level(call, table / 256, level) : call->tables[table + level];
        result |= moved_to(byte, (Word)(level, 0, 0, 0));
    }
    return result;
#else
    return a;
#endif
}

INLINE Word load_constant(int size, ulong value) { return first_bytes(size, as_uint4((ulong2)(value))); }

INLINE __global const uchar *address_at(Source source, int step) { return source.from + (long)step * source.pitch; }

// Asks for a byte's sector to be cached. NVIDIA's compiler drops OpenCL's own hint.
INLINE void fetch(__global const uchar *address) {
#ifdef __NV_CL_C_VERSION
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#else
    prefetch(address, 1);
#endif
}

// Narrow loads keep too few bytes in flight. So `sharers` neighbours take turns to ask for steps to be cached.
INLINE void fetch_steps(__global const uchar *from, Offset pitch, int first, int end, int sharers) {
    #pragma unroll 1
    for (int step = first + get_local_id(0) % sharers; step < end; step += sharers) fetch(from + (long)step * pitch);
}
