// Requantization of u8 and s8, as a table of all 256 answers.

// Floats travel as their bits.
typedef struct {
    Index scale, zero_point;
} Quantization;

typedef struct {
    Quantization quantization;
    Index reciprocal;  // of the scale, correctly rounded
    Index is_signed;
} Rescaling;

INLINE float float_of(Index bits) { return as_float((uint)bits); }

INLINE uchar requantized(uchar bits, Quantization in, Rescaling out) {
    float level = out.is_signed ? (float)as_char(bits) : (float)bits;
    float real = (level - float_of(in.zero_point)) * float_of(in.scale);
    // OpenCL's division may be off by 2.5 ulp, which changes ties. Two of Markstein's corrections make it exact.
    float scale = float_of(out.quantization.scale), reciprocal = float_of(out.reciprocal);
    float quotient = real * reciprocal;
    quotient = fma(fma(-quotient, scale, real), reciprocal, quotient);
    quotient = fma(fma(-quotient, scale, real), reciprocal, quotient);
    float lowest = out.is_signed ? -128.0f : 0.0f;
    return (int)rint(clamp(quotient + float_of(out.quantization.zero_point), lowest, lowest + 255.0f));
}
