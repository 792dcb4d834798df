// Requantization of u8 and s8, which also makes the tables of all 256 answers.

// Floats travel as their bits.
typedef struct {
    Index scale, zero_point;
} Quantization;

typedef struct {
    Quantization quantization;
    Index reciprocal;  // of the scale, correctly rounded
    Index is_signed;
} Rescaling;

// Floats near this are the whole numbers, counted by their lowest bits. Going through it is exact, rounds half to
// even, and is faster on GPUs than a conversion.
#define ROUNDER 0x1.8p23f

INLINE float float_of(Index bits) { return as_float((uint)bits); }

INLINE uchar requantized(uchar bits, Quantization in, Rescaling out) {
    uint bias = out.is_signed ? 128 : 0;
    float level = as_float(as_uint(ROUNDER) ^ bias ^ bits);
    float real = (level - (ROUNDER + bias + float_of(in.zero_point))) * float_of(in.scale);
    // OpenCL's division may be off by 2.5 ulp, which changes ties. Two of Markstein's corrections make it exact.
    float scale = float_of(out.quantization.scale), reciprocal = float_of(out.reciprocal);
    float quotient = real * reciprocal;
    quotient = fma(fma(-quotient, scale, real), reciprocal, quotient);
    quotient = fma(fma(-quotient, scale, real), reciprocal, quotient);
    float lowest = out.is_signed ? -128.0f : 0.0f;
    return as_uint(clamp(quotient + float_of(out.quantization.zero_point), lowest, lowest + 255.0f) + ROUNDER);
}
