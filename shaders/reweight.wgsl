// Applies ASTGCN's temporal attention E to the narrow `readings = X @ [W2 ; W3 ; U3]` instead of to X, which gives the two
// factors of the spatial scores:
//
//     left[n, s]  = sum_t step_weights[t] * readings[n, t, s]       step_weights = E @ W1
//     right[n, u] = sum_t readings[n, t, STEPS] * E[t, u]
//
// W1 is `step_pool` here, and the transpose of U2 is `node_keys`. The other two kernels give the gradients of E and W1,
// and that of the readings. Each sample has GROUPS workgroups.

#include "reduce.wgsl"

const QUADS = (STEPS + 3u) / 4u;
const WIDTH = (STEPS + 5u) & ~3u;

// E[t, u] for four values of u from `first` on. Storage holds its transpose.
fn attention(sample: u32, t: u32, first: u32) -> vec4f {
    let at = (sample * STEPS + min(first + vec4u(0u, 1u, 2u, 3u), vec4u(STEPS - 1u))) * STEPS + t;
    return keep(vec4f(temporal(at.x), temporal(at.y), temporal(at.z), temporal(at.w)), STEPS - first);
}

#if has.left
var<workgroup> shares: array<f32, STEPS>;

// A thread takes one quad of one node's factors.
fn run(group: u32, thread: u32) {
    let sample = group / GROUPS;
    for (var t = thread; t < STEPS; t += THREADS) {
        var sum = vec4f();
        for (var u = 0u; u < STEPS; u += 4u) {
            sum += attention(sample, t, u) * step_pool4(u, STEPS - u);
        }
        shares[t] = total(sum);
        if group % GROUPS == 0u {
            set_step_weights(sample * STEPS + t, total(sum));
        }
    }
    workgroupBarrier();
    let item = group % GROUPS * THREADS + thread;
    if item < NODES * QUADS {
        let node = sample * NODES + item / QUADS;
        let column = item % QUADS * 4u;
        var left_sum = vec4f();
        var right_sum = vec4f();
        for (var t = 0u; t < STEPS; t++) {
            let row = (node * STEPS + t) * WIDTH;
            left_sum += shares[t] * readings4(row + column, 4u);
            right_sum += readings(row + STEPS) * attention(sample, t, column);
        }
        set_left4(node * QUADS * 4u + column, 4u, keep(left_sum, STEPS - column));
        set_right4(node * QUADS * 4u + column, 4u, right_sum);
    }
}

#elif has.of_temporal
// A workgroup takes one step t, and its threads share the nodes out.
fn run(group: u32, thread: u32) {
    let sample = group / STEPS;
    let t = group % STEPS;
    var sum = vec4f();
    for (var node = sample * NODES + thread; node < (sample + 1u) * NODES; node += THREADS) {
        for (var column = 0u; column < STEPS; column += 4u) {
            sum += of_left4(node * QUADS * 4u + column, 4u) * readings4((node * STEPS + t) * WIDTH + column, 4u);
        }
    }
    let of_share = total(column_sum(sum, thread));
    for (var column = 0u; column < STEPS; column += 4u) {
        sum = vec4f();
        for (var node = sample * NODES + thread; node < (sample + 1u) * NODES; node += THREADS) {
            sum += of_right4(node * QUADS * 4u + column, 4u) * readings((node * STEPS + t) * WIDTH + STEPS);
        }
        sum = column_sum(sum, thread);
        if thread == 0u {
            sum += of_share * step_pool4(column, STEPS - column);
            for (var u = column; u < min(STEPS, column + 4u); u++) {
                set_of_temporal((sample * STEPS + u) * STEPS + t, sum[u - column]);
            }
            set_w1_partials4(group * STEPS + column, STEPS - column, of_share * attention(sample, t, column));
        }
    }
}

#else
// A thread takes one row of the readings. Its column for U3 fed the temporal attention's probes.
fn run(group: u32, thread: u32) {
    let sample = group / GROUPS;
    let item = group % GROUPS * THREADS + thread;
    if item >= NODES * STEPS {
        return;
    }
    let t = item % STEPS;
    let factors = (sample * NODES + item / STEPS) * QUADS * 4u;
    var of_w3 = vec4f();
    for (var u = 0u; u < STEPS; u += 4u) {
        of_w3 += of_right4(factors + u, 4u) * attention(sample, t, u);
    }
    var of_u3 = vec4f();
    for (var c = 0u; c < CHANNELS; c += 4u) {
        of_u3 += node_keys4(item / STEPS * CHANNELS + c, CHANNELS - c) * of_probes4((sample * STEPS + t) * CHANNELS + c, CHANNELS - c);
    }
    let share = step_weights(sample * STEPS + t);
    for (var column = 0u; column < WIDTH; column += 4u) {
        let each = column + vec4u(0u, 1u, 2u, 3u);
        var quad = keep(share * of_left4(factors + min(column, QUADS * 4u - 4u), 4u), STEPS - min(column, STEPS));
        quad = select(quad, vec4f(total(of_w3)), each == vec4u(STEPS));
        quad = select(quad, vec4f(total(of_u3)), each == vec4u(STEPS + 1u));
        set_of_readings4((sample * NODES * STEPS + item) * WIDTH + column, 4u, quad);
    }
}
#endif
