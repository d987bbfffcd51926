// RangerLite. nnue/step/optimizers/rangerlite.py is the torch twin, and gives the formula.
//
// Macros:
//     ALTERNATE               whether two first moments take turns
//     OWN_SHARE, OTHER_SHARE  the direction's share of the moment whose turn it is, and of the other one
//     ALPHA                   how far the slow weights move toward the fast ones

constexpr int RULE_BLOCKS = 3;

DEVICE void scale_decay(Step& step, float norm, float* mean_square, float values) {
    norm *= step.gradient_scale;
    *mean_square = BETA2 * *mean_square + BETA2_REST * norm * norm / values;
    step.decay_scale = 1 / fmaxf(sqrtf(*mean_square / step.second_correction), EPSILON);
}

template <typename Values> struct Rule {
    Values first{}, other{}, slow{};  // `first` is the moment whose turn it is
    bool odd = true, has_slow = false;

    __device__ void read(const State& state, i64 at, bool has_moments) {
        if (has_moments) load(first, state.firsts + at);
        if (ALTERNATE && has_moments) load(other, state.other_firsts + at);
    }
    __device__ void begin_step(const State& state, i64 at, const Step& step) {
        if (step.look_ahead && !has_slow) load(slow, state.slows + at), has_slow = true;
        if (!ALTERNATE || odd == (bool)step.odd) return;
        Values resting = first;
        first = other, other = resting, odd = !odd;
    }
    __device__ float move(int i, float weight, float gradient, float& second, const Step& step, const Pace& pace) {
        add_to_moments(first.at[i], second, gradient);
        weight = descend(weight, fmaf(OWN_SHARE, first.at[i], -OTHER_SHARE * other.at[i]), second, step, pace);
        return step.look_ahead ? fmaf(ALPHA, weight - slow.at[i], slow.at[i]) : weight;
    }
    __device__ void end_step(const Step& step, const Values& weight) {
        if (step.look_ahead) slow = weight;
    }
    __device__ void write(const State& state, i64 at, bool has_moments, int steps) const {
        if (has_moments) store((odd ? state.firsts : state.other_firsts) + at, first);
        if (ALTERNATE && has_moments && steps > 1) store((odd ? state.other_firsts : state.firsts) + at, other);
        if (has_slow) store(state.slows + at, slow);
    }
};
