// The transformer's activations, in the units of the engine's integers, with the slopes that pass gradients straight
// through their rounding. nnue/model/head.py is the torch twin.
//
// Macros:
//     ACTIVATION  one of the names below, where c = clamp(a, 0, CEILING), and d is the same of b
//     CEILING     the clamp's upper end
//     SHIFT       the right shift of the result
//     ROUNDED     accumulators are int16 and the shift rounds down; otherwise they are float16, and it does not
//     COLUMNS     values that it gives for one perspective; b stands COLUMNS after a
//     and those of runtime/instructions.cuh
#include "runtime/instructions.cuh"

enum {
    CRELU,     // c >> SHIFT
    SCRELU,    // c * c >> SHIFT
    PAIRWISE,  // c * d >> SHIFT
};

constexpr int OPERANDS = ACTIVATION == PAIRWISE ? 2 : 1;

typedef Number<ROUNDED>::Type Value;

// The low (0) or the high (1) accumulator of a word.
DEVICE Value accumulator_of(u32 word, int i) {
    if constexpr (ROUNDED) return i ? (int)word >> 16 : (short)word;
    else return half_of(word, i);
}

struct Activated {
    Value value;
    float as_float;   // the value again, from conversions that the slopes need anyway
    float slopes[2];  // by a and by b, in steps of SLOPE_UNIT
};

constexpr float SHIFT_UNIT = 1.f / (1ll << SHIFT), SLOPE_UNIT = (ACTIVATION == SCRELU ? 2 : 1) * SHIFT_UNIT;
DEVICE int after_shift(int x) { return x >> SHIFT; }
DEVICE float after_shift(float x) { return x * SHIFT_UNIT; }

DEVICE Activated activate(Value a, Value b) {
    Value c = clamp_to(a, (Value)CEILING), d = clamp_to(b, (Value)CEILING);
    Value factor = ACTIVATION == CRELU ? 1 : ACTIVATION == SCRELU ? c : d, value = after_shift(c * factor);
    float as_float = SHIFT ? value : (float)c * factor;
    return {value, as_float, {a == c ? (float)factor : 0, b == d ? (float)c : 0}};
}
