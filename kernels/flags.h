// Truth values as bits, one for each lane. Broadcasting a byte, or repeating a short row, is then arithmetic.

typedef uint Flags;  // bit n is lane n

// Multiplying by this moves four neighbouring bits to the starts of four bytes, and the ends of bytes together.
#define SPREAD 0x00204081u

INLINE Flags flags_of(uint2 bytes) {
    bytes = TOP_BIT_IF_ANY(bytes) & EACH_BYTE(0x80);
    return ((bytes.x >> 4) + bytes.y) * SPREAD >> 24;
}

INLINE Word word_of(Flags flags) { return ((Word)flags >> (Word)(0, 4, 8, 12) & 15) * SPREAD & EACH_BYTE(1); }

// `count` is from 1 to 32.
INLINE Flags lowest_flags(uint count) { return UINT_MAX >> (32 - count); }

// The flags of `bytes` bytes. They and their address are multiples of LOAD.
INLINE ulong load_flags(__global const uchar *from, int bytes) {
    ulong flags = 0;
    #pragma unroll
    for (int part = 0; part < bytes / LOAD; part++)
        flags |= (ulong)flags_of(((__global const uint2 *)from)[part]) << LOAD * part;
    return flags;
}
