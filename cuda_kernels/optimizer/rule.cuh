// What the update rules share. Each rule's header defines
//
//     RULE_BLOCKS                                   the most blocks of update_rows that leave it enough registers
//     scale_decay(step, norm, mean_square, values)  may change step.decay_scale, the multiple of every decay
//     Rule<Values>                                  the state of a few neighbouring weights
//
// A Rule is read once and written once. Between those it takes any number of steps, each as `begin_step`, a `move` for
// each weight, and `end_step` with the clipped weights.
//
// Macros:
//     BETA1, BETA2            how much of the first and of the second moment is kept at each step
//     BETA1_REST, BETA2_REST  1 - BETA1 and 1 - BETA2
//     EPSILON                 added to the denominator
#include "optimizer/segments.cuh"
#include "runtime/instructions.cuh"

struct alignas(16) Step {
    float lr, first_correction, second_correction, odd, look_ahead;  // from the host
    float gradient_scale, decay_scale;                               // from the gradients
};

// The rules' state arrays. A rule that does not use one gets null for it.
struct State {
    float *seconds, *firsts, *other_firsts, *slows;
};

// How far one segment's weights go in this step.
struct Pace {
    float stride, decay;
};

DEVICE void add_to_moments(float& first, float& second, float gradient) {
    first = fmaf(BETA1, first, BETA1_REST * gradient);
    second = fmaf(BETA2, second, BETA2_REST * gradient * gradient);
}

// The weight after its decay and a step against `direction`.
DEVICE float descend(float weight, float direction, float second, const Step& step, const Pace& pace) {
    float denominator = fmaf(quick_sqrt(second), rsqrtf(step.second_correction), EPSILON);
    return fmaf(-pace.stride, __fdividef(direction, denominator), fmaf(-weight, pace.decay, weight));
}
