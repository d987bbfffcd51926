// AdamW. nnue/step/optimizers/adamw.py is the torch twin, and gives the formula. It has no macros of its own.

constexpr int RULE_BLOCKS = 4;

DEVICE void scale_decay(Step&, float, float*, float) {}

template <typename Values> struct Rule {
    Values first{};

    __device__ void read(const State& state, i64 at, bool has_moments) {
        if (has_moments) load(first, state.firsts + at);
    }
    __device__ void begin_step(const State&, i64, const Step&) {}
    __device__ float move(int i, float weight, float gradient, float& second, const Step& step, const Pace& pace) {
        add_to_moments(first.at[i], second, gradient);
        return descend(weight, first.at[i], second, step, pace);
    }
    __device__ void end_step(const Step&, const Values&) {}
    __device__ void write(const State& state, i64 at, bool has_moments, int) const {
        if (has_moments) store(state.firsts + at, first);
    }
};
