// The optimizer, over every tensor of a net at once. nnue/step/backends/torch/optimizer.py is the torch twin.
//
// Macros:
//     BLOCK        values for each thread block
//     ROW_THREADS  threads in a block of update_rows
//     CLIP         the largest norm of the gradients; 0 for no limit
//     NEEDS_NORM   whether anything reads that norm
//     and those of move.cuh
// Tensors:
//     segments                   Segment (count)    one for each tensor
//     arrays                     float   (values)   the weights, their gradients and the rule's state, as flat arrays
//                                                   that the segments cut up
//     touched, kept              bool    (rows)     the transformer's rows that may have a gradient
//     started                    bool    (rows)     those that ever had one, and so may have moments
//     wanted                     bool    (rows)     those that may not wait; null for all
//     clocks                     u32     (rows)     the last step that each has taken
//     totals                     float   (2)        the loss's sum, and the sum of its weights
//     step, history              Step, History      the numbers that change from step to step
//     norm, losses, mean_square  float   (1)
//     scale                      float   (1)
//     norms                      float   (threads)  their norm is that of all factors and their weights
// The kernels, in the order of this file, equal:
//     losses += totals[0] / totals[1]
//     for each factor: gradients[factor's row] = the sum of gradients[row] over the rows that it is added to
//     scale = 1 / totals[1], or less if the gradients' norm would then pass CLIP
//     for segment in segments, the factors first:
//         for i in segment:
//             weights[i] = Rule.move(weights[i], gradients[i] * scale)
//             weights[i] = clamp(weights[i], segment.low - its factor, segment.high - its factor)
//             segment.copy[i] = (weights[i] + its factor) * segment.scale, rounded if the segment says so
//             gradients[i] = 0
//
// Where a weight has several factors, "its factor" is their sum, which is worked out once they have moved.
// All of that last loop is one pass over memory, whose bandwidth sets the speed. A batch leaves over half of a large
// table's rows untouched, and many stand for impossible features. So `update_rows` reads nothing that is known to be
// zero, and lets a row that is not wanted wait, to take several steps in one pass.
#include "optimizer/move.cuh"

KERNEL begin_step(Step* step, float lr, float first_correction, float second_correction, float odd, float look_ahead) {
    *step = {lr, first_correction, second_correction, odd, look_ahead};
}

// Keeps all that the later kernels need to know of a step. Its gradients are sums over the batch.
KERNEL record_step(const Step* step, float* totals, float* losses, History* history, float* scale, const bool* touched,
                   i64 rows, bool* kept) {
    if (thread_id() < rows) kept[thread_id()] = touched[thread_id()];
    if (thread_id()) return;
    Step recorded = *step;
    *scale = recorded.gradient_scale = 1 / totals[1], recorded.decay_scale = 1;
    *losses += totals[0] * recorded.gradient_scale;
    totals[0] = totals[1] = 0;
    history->steps[++history->latest % HISTORY] = recorded;
}

// Each row becomes the sum of a run of its partner's rows. Among the gradients, a factor's is the sum over the rows
// that it is added to. Among the weights, this adds up the factors of a weight that has several.
// The factorised rows can be half of a net, so their norm is taken on the way, unless `norms` is null.
// With a null `touched`, every row is read.
KERNEL __launch_bounds__(THREADS, 6)
sum_runs(const Segment* __restrict__ segments, i64 count, const bool* __restrict__ touched, float* flat, float* norms) {
    float all_squares = 0;
    each_vector(segments, count, [&](const Segment& segment, i64 index, auto sum) {
        typedef decltype(sum) Values;
        constexpr int COUNT = sizeof(Values) / 4, TOGETHER = 8;  // rows whose loads are in flight at once
        bool all = !touched || segment.first_row < 0, shares_row = segment.columns % (32 * COUNT) == 0;
        Values squares{};
        i64 row = row_of(segment, index);
        const float* column = flat + segment.partner + index - row * segment.columns;
#pragma unroll 1
        for (int first = segment.runs[row], end = segment.runs[row + 1]; first < end; first += 32) {
            auto has_values = [&](int i) {
                return first + i < end && (all || touched[segment.first_row + segment.rows[first + i]]);
            };
            u32 left = shares_row ? __ballot_sync(WHOLE_WARP, has_values(lane_id())) : 0;
#pragma unroll 8
            for (int i = 0; i < (shares_row ? 0 : min(end - first, 32)); ++i) left |= (u32)has_values(i) << i;
            while (left) {
                Values terms[TOGETHER] = {};
#pragma unroll
                for (int j = 0; j < TOGETHER; ++j, left &= left - 1) {
                    int from = __ldg(segment.rows + first + max(__ffs(left) - 1, 0));
                    if (left) terms[j] = *(const Values*)(column + from * segment.columns);
                }
#pragma unroll
                for (int i = 0; i < TOGETHER * COUNT; ++i) {
                    float term = terms[i / COUNT].at[i % COUNT];
                    sum.at[i % COUNT] += term, squares.at[i % COUNT] += term * term;
                }
            }
        }
        *(Values*)(flat + segment.start + index) = sum;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) all_squares += sum.at[i] * sum.at[i] + squares.at[i] * segment.scale;
    });
    if (NEEDS_NORM && norms) norms[(i64)blockIdx.x * THREADS + threadIdx.x] = sqrtf(all_squares);
}

// One thread. Only a step that needs the gradients' norm has this launch. It also gives the final `scale`.
KERNEL apply_norm(History* history, const float* norm, float* mean_square, float values, float* scale) {
    Step& step = history->steps[history->latest % HISTORY];
    if (CLIP > 0) step.gradient_scale *= fminf(CLIP / (*norm * step.gradient_scale + 1e-6f), 1);
    scale_decay(step, *norm, mean_square, values);
    *scale = step.gradient_scale;
}

DEVICE i64 factor_row_of(const Segment& segment, i64 row) {
    return segment.partner >= 0 && !segment.runs ? __ldg(segment.rows + row) : -1;
}

// Tensors whose rows never wait. Factors take a launch of their own first, since the weights' clipping and copies need
// their new values.
KERNEL __launch_bounds__(THREADS, 8)
update(const Segment* __restrict__ segments, i64 count, const History* __restrict__ history, Arrays arrays) {
    each_vector(segments, count, [&](const Segment& segment, i64 index, auto zero) {
        i64 row = row_of(segment, index);
        auto moved = move<decltype(zero)>(segment, row, factor_row_of(segment, row), index, {1, true, true}, *history,
                                          arrays);
        if (segment.past) remember(segment, history->latest, index, moved);
    });
}

// The large tensors of the transformer's table, in `parts` of `part_rows` rows each. The rows of a part lie far apart,
// so that all parts hold about as much work. Without `touched`, no row has a gradient.
KERNEL __launch_bounds__(ROW_THREADS, RULE_BLOCKS)
update_rows(const Segment* __restrict__ segments, i64 count, i64 parts, i64 part_rows,
            const History* __restrict__ history, const bool* __restrict__ wanted, const bool* __restrict__ touched,
            bool* started, u32* clocks, Arrays arrays) {
    __shared__ struct Due {
        int row, factor_row;
        Debt debt;
    } due[32];
    __shared__ u32 due_count;
#pragma unroll 1
    for (int part = blockIdx.x; part < (int)parts; part += gridDim.x) {
        const Segment& segment = segment_of(segments, count, part);
        if (threadIdx.x < 32) {
            int rows = row_of(segment, segment.size - 1) + 1;
            int row = part - segment.first_block + lane_id() * ((rows - 1) / (int)part_rows + 1);
            Due mine = {row};
            if (i64 at = segment.first_row + row; lane_id() < part_rows && row < rows) {
                bool has_gradient = touched && touched[at], is_wanted = !wanted || wanted[at];
                mine = {row, (int)factor_row_of(segment, row), {(int)(history->latest - clocks[at]), has_gradient}};
                mine.debt.has_moments = has_gradient | started[at];
                if (is_wanted || mine.debt.steps == HISTORY)
                    clocks[at] = history->latest, started[at] = mine.debt.has_moments;
                else mine.debt.steps = 0;
            }
            bool is_due = mine.debt.steps && (mine.debt.has_moments || mine.factor_row >= 0 || segment.decay != 0);
            u32 all_due = __ballot_sync(WHOLE_WARP, is_due);
            if (is_due) due[__popc(all_due & ((1u << lane_id()) - 1))] = mine;
            if (lane_id() == 0) due_count = __popc(all_due);
        }
        __syncthreads();
        auto move_all = [&](auto zero) {
            constexpr u32 COUNT = sizeof(zero) / 4;
            u32 columns = segment.columns;
#pragma unroll 1
            for (u32 i = COUNT * threadIdx.x; i < due_count * columns; i += COUNT * ROW_THREADS) {
                auto [row, factor_row, debt] = due[i / columns];
                i64 index = (i64)row * columns + i % columns;
                move<decltype(zero)>(segment, row, factor_row, index, debt, *history, arrays);
            }
        };
        if (is_aligned(segment)) move_all(Vector<float, 4>{});
        else move_all(Vector<float, 1>{});
        __syncthreads();
    }
}
