// Loops over runs of bytes at any alignment, for CPUs. The moves at a run's ends overlap their neighbours.

typedef struct __attribute__((packed)) { uchar bits; } Loose1;
typedef struct __attribute__((packed)) { ushort bits; } Loose2;
typedef struct __attribute__((packed)) { uint bits; } Loose4;
typedef struct __attribute__((packed)) { ulong bits; } Loose8;
typedef struct __attribute__((packed)) { ulong2 bits; } Loose16;
typedef struct __attribute__((packed)) { ulong4 bits; } Loose32;
typedef struct __attribute__((packed)) { ulong8 bits; } Loose64;

#define LOOSE(size, address) (((__global Loose##size *)(address))->bits)

// Does MOVE(size, row, at) all over `rows` runs of `bytes` bytes, in the largest size that fits. Between the two
// ends of a long run, moves are aligned with the addresses `to + row * pitch`.
#define COVER_LONG(size, MOVE, to, pitch, rows, bytes)                                                        \
    for (long row = 0; row < (rows); row++) {                                                                 \
        long head = (bytes) >= 8 * size ? (size_t)((to) + row * (pitch)) % size : 0;                          \
        MOVE(size, row, 0);                                                                                   \
        _Pragma("unroll 1") for (long at = size - head; at + size < (bytes); at += size) MOVE(size, row, at); \
        if ((bytes) > size) MOVE(size, row, (bytes) - size);                                                  \
    }
#define COVER_SHORT(size, MOVE, rows, bytes)                      \
    _Pragma("unroll 1") for (long row = 0; row < (rows); row++) { \
        MOVE(size, row, 0);                                       \
        if ((bytes) > size) MOVE(size, row, (bytes) - size);      \
    }
#define COVER(MOVE, to, pitch, rows, bytes)           \
    if ((bytes) >= VEC) {                             \
        COVER_LONG(VEC, MOVE, to, pitch, rows, bytes) \
    } else if (VEC > 32 && (bytes) >= 32) {           \
        COVER_SHORT(32, MOVE, rows, bytes)            \
    } else if (VEC > 16 && (bytes) >= 16) {           \
        COVER_SHORT(16, MOVE, rows, bytes)            \
    } else if ((bytes) >= 8) {                        \
        COVER_SHORT(8, MOVE, rows, bytes)             \
    } else if ((bytes) >= 4) {                        \
        COVER_SHORT(4, MOVE, rows, bytes)             \
    } else if ((bytes) >= 2) {                        \
        COVER_SHORT(2, MOVE, rows, bytes)             \
    } else {                                          \
        COVER_SHORT(1, MOVE, rows, 1)                 \
    }

// A store that passes the caches by need not read its line first, which saves a third of a large copy's traffic.
#ifdef __has_builtin
#if __has_builtin(__builtin_nontemporal_store)
#define STREAM_STORE __builtin_nontemporal_store
#endif
#endif
#ifndef STREAM_STORE
#define STREAM_STORE(value, address) (*(address) = (value))
#endif
// The two ends of a run are ordinary stores, which would undo the gain on a shorter one.
#define MIN_STREAM 384

// Sets the dense `block` to VALUE(size, row, at), where MOVE stores that same value in the ordinary way.
#define COVER_BLOCK(MOVE, VALUE, block, bytes)                                                   \
    if (block.streams && (bytes) >= MIN_STREAM) {                                                \
        for (long row = 0; row < block.rows; row++) {                                            \
            __global uchar *start = block.to + row * block.pitch;                                \
            long at = -(size_t)start % 64;                                                       \
            if (at) MOVE(64, row, 0);                                                            \
            _Pragma("unroll 1") for (; at + 64 <= (bytes); at += 64)                             \
                STREAM_STORE(VALUE(64, row, at), (__global ulong8 *)(start + at));               \
            if (at < (bytes)) MOVE(64, row, (bytes) - 64);                                       \
        }                                                                                        \
    } else {                                                                                     \
        COVER(MOVE, block.to, block.pitch, block.rows, bytes)                                    \
    }

// Rows of units in the output.
typedef struct {
    __global uchar *to;
    long pitch, stride;
    long rows, run, unit;
    bool streams;
} Block;

#define COPIED(size, row, at) LOOSE(size, from + row * from_pitch + at)
#define COPY_PART(size, row, at) LOOSE(size, block.to + row * block.pitch + at) = COPIED(size, row, at)
#define FILL_PART(size, row, at) LOOSE(size, to + row * pitch + at) = value

static void copy_runs(__global uchar *to, long to_pitch, __global const uchar *from, long from_pitch, long rows,
                      long bytes, bool streams) {
    Block block = {.to = to, .pitch = to_pitch, .rows = rows, .streams = streams};
    COVER_BLOCK(COPY_PART, COPIED, block, bytes)
}

static void fill_runs(__global uchar *to, long pitch, ulong value, long rows, long bytes) {
    // Aligning could start a move in the middle of an element.
    COVER(FILL_PART, 0, 0, rows, bytes)
}

INLINE ulong repeated(__global const uchar *from, long unit) {
    if (unit == 1) return LOOSE(1, from) * 0x0101010101010101ul;
    if (unit == 2) return LOOSE(2, from) * 0x0001000100010001ul;
    if (unit == 4) return LOOSE(4, from) * 0x0000000100000001ul;
    return LOOSE(8, from);
}

// Fills a block with a constant, or copies it from a source with any strides.
INLINE void move_block(Block block, Source source) {
    bool dense = block.stride == block.unit;
    long bytes = block.run * block.unit;
    if (dense && source.is_constant) {
        fill_runs(block.to, block.pitch, source.value, block.rows, bytes);
    } else if (dense && source.stride == block.unit) {
        copy_runs(block.to, block.pitch, source.from, source.pitch, block.rows, bytes, block.streams);
    } else if (dense && source.stride == 0 && block.run > 4) {
        for (long row = 0; row < block.rows; row++)
            fill_runs(block.to + row * block.pitch, 0, repeated(source.from + row * source.pitch, block.unit), 1,
                      bytes);
    } else {
        // Unit by unit, with the longer side of the block in the inner loop.
        bool down = block.rows > block.run;
        long lines = down ? block.run : block.rows, length = down ? block.rows : block.run;
        long to_step = down ? block.pitch : block.stride, from_step = down ? source.pitch : source.stride;
        for (long line = 0; line < lines; line++) {
            __global uchar *to = block.to + line * (down ? block.stride : block.pitch);
            __global const uchar *from = source.from + line * (down ? source.stride : source.pitch);
            if (source.is_constant) fill_runs(to, to_step, source.value, length, block.unit);
            else copy_runs(to, to_step, from, from_step, length, block.unit, false);
        }
    }
}
