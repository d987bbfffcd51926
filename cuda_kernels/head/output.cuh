// From the last layer's sums to the net's output, its loss, and the gradient of that layer's y. A lane takes a seat.
//
// Macros:
//     STACKS                     the number of buckets
//     ROUNDED                    products and PSQT sums are whole numbers; otherwise nothing is rounded
//     EXACT                      the output is the engine's integer; otherwise it is a float that is not truncated
//     SKIP                       what of the first layer's y goes straight to the output
//     OUTPUT_SCALE, SCORE_SCALE  what stands for 1.0 in the raw output, and in the data's scores
//     FIRST_SCALE, FINAL_SCALE   the same in the first and in the last layer's y, as integers
//     PENALTY                    what one unit of the sum of the first layer's inputs adds to the error
//     CROSS_ENTROPY              the factor of the result's cross-entropy
//     SPARE_ROW                  the first of a tile's rows that is no layer's
//     and those of layers.cuh, loss.cuh and runtime/gradient.cuh
#include "head/hidden.cuh"
#include "head/loss.cuh"
#include "positions/board.cuh"

enum { NONE, LAST, DIFFERENCE };  // SKIP

typedef Number<ROUNDED>::Type Product;

constexpr int FIRST_OUTPUTS = layers[0].outputs, FINAL_OUTPUTS = layers[FINAL].outputs;
constexpr float FIRST_UNIT = OUTPUT_SCALE / layers[0].bias_scale, FINAL_UNIT = OUTPUT_SCALE / layers[FINAL].bias_scale;
// The spare rows hold the gradient of the raw output, and then each warp's share of the last layer's sums.
constexpr int RAW_ROW = SPARE_ROW, SHARES_ROW = SPARE_ROW + 1;

// The tensors that go by position or by place. tail.cu describes them.
struct Batch {
    i64 positions;
    const Record* records;
    const float *lambda_, *psqt_sums;
    float *psqt_gradients, *raw;
};

// What the loss needs to know of a position, or of an unused seat.
struct Sample {
    int position;
    i64 own, other;  // where its PSQT sums stand
    Label label;
    float psqt[2];
};

DEVICE Sample sample_of(int position, i64 own_place, i64 other_place, int bucket, const Batch& batch) {
    Sample sample = {position, own_place * STACKS + bucket, (batch.positions + other_place) * STACKS + bucket};
    if (position < 0) return sample;
    sample.label = label_of(batch.records[position], batch.lambda_[position]);
    if (batch.psqt_sums) sample.psqt[0] = batch.psqt_sums[sample.own], sample.psqt[1] = batch.psqt_sums[sample.other];
    return sample;
}

template <int L = FINAL> DEVICE Sum<L>& share_of(const Tile& tile, int warp, int output) {
    return (Sum<L>&)tile.rows[SHARES_ROW + warp * FINAL_OUTPUTS + output].mine();
}

DEVICE auto first_y(const Tile& tile, const Product* products, int output) {
    return y_of<0>(products[output * TILE + lane_id()], tile.bias<0>(output));
}

template <int L = FINAL> DEVICE auto final_y(const Tile& tile, const Product* products, int output) {
    if constexpr (L == 0) {
        return first_y(tile, products, output);
    } else {
        Sum<L> sum = 0;
#pragma unroll
        for (int warp = 0; warp < WARPS; ++warp) sum += share_of(tile, warp, output);
        return y_of<L>((typename Number<EXACT>::Type)sum, tile.bias<L>(output));
    }
}

// The raw positional output, from the last layer's y and the skip.
DEVICE float positional_output(const Tile& tile, const Product* products, float y) {
    auto from_end = [&](int i) { return (float)first_y(tile, products, FIRST_OUTPUTS - i); };
    float output = (y + (SKIP == DIFFERENCE ? from_end(2) - from_end(1) : 0)) * FINAL_UNIT;
    return SKIP == LAST ? output + from_end(1) * FIRST_UNIT : output;
}
DEVICE float positional_output(const Tile& tile, const Product* products, int y) {
    if (!EXACT) return positional_output(tile, products, (float)y);
    auto from_end = [&](int i) { return (i64)first_y(tile, products, FIRST_OUTPUTS - i); };
    i64 output = OUTPUT_SCALE * (y + (SKIP == DIFFERENCE ? from_end(2) - from_end(1) : 0)) / FINAL_SCALE;
    return output + (SKIP == LAST ? OUTPUT_SCALE * from_end(1) / FIRST_SCALE : 0);
}

// This lane's position, from the last layer's sums to the gradients of its y, of the raw output and of the PSQT sums.
DEVICE Error take_loss(const Tile& tile, const Product* products, const Sample& sample, const Batch& batch) {
    constexpr float SCORE_UNIT = SCORE_SCALE / OUTPUT_SCALE;
    constexpr bool THREE = FINAL_OUTPUTS == 3;
    Error error = {};
    float dy[FINAL_OUTPUTS] = {};
    if (sample.position >= 0) {
        float own = sample.psqt[0], other = sample.psqt[1];
        float psqt = ROUNDED ? ((i64)own - (i64)other) / 2 : (own - other) / 2, positional;
        OfLogits output = {0, {1}}, entropy = {};
        if constexpr (THREE) {
            auto logit = [&](int i) { return (float)final_y(tile, products, i); };
            float logits[3] = {logit(0), logit(1), logit(2)};
            output = expected_logit(logits);
            if (sample.label.result != NO_RESULT) entropy = surprise(logits, sample.label.result);
            positional = positional_output(tile, products, output.value);
        } else {
            positional = positional_output(tile, products, final_y(tile, products, 0));
        }
        batch.raw[sample.position] = psqt, batch.raw[batch.positions + sample.position] = positional;

        error = weighted_error((psqt + positional) * SCORE_UNIT, sample.label, THREE ? 0 : CROSS_ENTROPY);
        if (PENALTY) error.value += PENALTY * products[FIRST_OUTPUTS * TILE + lane_id()];
        if (THREE && CROSS_ENTROPY) error.value += CROSS_ENTROPY * entropy.value;
#pragma unroll
        for (int i = 0; i < FINAL_OUTPUTS; ++i)
            dy[i] = error.slope * (SCORE_UNIT * FINAL_UNIT) * output.slopes[i] + CROSS_ENTROPY * entropy.slopes[i];
        float by_psqt = error.slope * SCORE_UNIT * (OUTPUT_SCALE / 2.f);
        if (batch.psqt_sums) batch.psqt_gradients[sample.own] = by_psqt, batch.psqt_gradients[sample.other] = -by_psqt;
    }
#pragma unroll
    for (int i = 0; i < FINAL_OUTPUTS; ++i) tile.rows[layers[FINAL].y_row + i].mine() = dy[i];
    tile.rows[RAW_ROW].mine() = error.slope * SCORE_UNIT;
    return error;
}

// By a whole warp.
DEVICE void add_errors(Total* totals, const Error& error) {
    float value = warp_sum(error.value), weight = warp_sum(error.weight);
    if (lane_id() == 0) add_total(totals, to_total(value)), add_total(totals + 1, to_total(weight));
}
