// The softmax down each column of dense logits [batch, NODES, STRIDE], kept only on the cells of a pattern; or its
// gradient, which is dense. A workgroup takes ROW_THREADS quads of columns, and its rows of threads share the rows out.

#include "reduce.wgsl"

const STRIDE = (NODES + 3u) & ~3u;
const STRIPS = THREADS / ROW_THREADS;
const GROUPS = (STRIDE / 4u + ROW_THREADS - 1u) / ROW_THREADS;

fn run(group: u32, thread: u32) {
    let sample = group / GROUPS;
    let strip = thread / ROW_THREADS;
    let own_column = (group % GROUPS * ROW_THREADS + thread % ROW_THREADS) * 4u;
    let column = min(own_column, STRIDE - 4u);
    let top = sample * NODES * STRIDE + column;
    // What turns an entry of the table into the place of its cell.
    let cells = sample * CELLS - NODES - 1u;
    // Where the entries of each column start. Those of a column past the end are empty.
#for lane in range(5)
    let start{{lane}} = by_column(min(column + {{lane}}u, NODES));
#endfor

#if has.of_logits
    var mean = vec4f();
  #for lane in range(4)
    for (var entry = start{{lane}} + strip; entry < start{{lane + 1}}; entry += STRIPS) {
        mean[{{lane}}] += weights(cells + entry) * gradient(cells + entry);
    }
  #endfor
    mean = column_sum_for_all(mean, thread);
    if own_column >= STRIDE {
        return;
    }
    let highest = columns4(sample * 2u * STRIDE + column, 4u);
    let factor = keep(-mean * columns4((sample * 2u + 1u) * STRIDE + column, 4u), NODES - column);
    for (var row = strip; row < NODES; row += STRIPS) {
        set_of_logits4(top + row * STRIDE, 4u, factor * exp(logits4(top + row * STRIDE, 4u) - highest));
    }
    // A cell is corrected by the thread that wrote its row.
  #for lane in range(4)
    for (var entry = start{{lane}}; entry < start{{lane + 1}}; entry++) {
        let row = by_column(entry);
        if row % STRIPS == strip {
            var quad = of_logits4(top + row * STRIDE, 4u);
            quad[{{lane}}] = weights(cells + entry) * (gradient(cells + entry) - mean[{{lane}}]);
            set_of_logits4(top + row * STRIDE, 4u, quad);
        }
    }
  #endfor

#else
    var highest = vec4f(LOWEST);
    var sum = vec4f();
    for (var row = strip; row < NODES; row += STRIPS) {
        let logit = logits4(top + row * STRIDE, 4u);
        // Either the sum so far or the new term is scaled down, so one exponential serves.
        let smaller = exp(-abs(logit - highest));
        sum = select(sum + smaller, fma(sum, smaller, vec4f(1.0)), logit > highest);
        highest = max(highest, logit);
    }
    scratch[thread] = highest;
    workgroupBarrier();
    let own_highest = highest;
    for (var other = thread % ROW_THREADS; other < THREADS; other += ROW_THREADS) {
        highest = max(highest, scratch[other]);
    }
    let inverse = 1.0 / column_sum_for_all(sum * exp(own_highest - highest), thread);
    if own_column >= STRIDE {
        return;
    }
    if strip == 0u {
        set_columns4(sample * 2u * STRIDE + column, 4u, highest);
        set_columns4((sample * 2u + 1u) * STRIDE + column, 4u, inverse);
    }
  #for lane in range(4)
    for (var entry = start{{lane}} + strip; entry < start{{lane + 1}}; entry += STRIPS) {
        let logit = logits(top + by_column(entry) * STRIDE + {{lane}}u);
        set_weights(cells + entry, exp(logit - highest[{{lane}}]) * inverse[{{lane}}]);
    }
  #endfor
#endif
}
