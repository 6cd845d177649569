// The gradients of a dense layer's two tables, in one pass over the output's gradient [samples, STEPS, NODES, WIDTH].
// A thread takes four columns of a patch of PATCH_STEPS steps and PATCH_NODES nodes, and sums it along both.

const QUADS = (WIDTH + 3u) / 4u;
const STEP_PATCHES = (STEPS + PATCH_STEPS - 1u) / PATCH_STEPS;
const NODE_PATCHES = (NODES + PATCH_NODES - 1u) / PATCH_NODES;

fn run(group: u32, thread: u32) {
    let item = group * THREADS + thread;
    if item >= args.items {
        return;
    }
    let column = item % QUADS * 4u;
    let lanes = WIDTH - column;
    let node_patch = item / QUADS % NODE_PATCHES;
    let band = item / (QUADS * NODE_PATCHES);
    let first_step = band % STEP_PATCHES * PATCH_STEPS;
    let first_row = band / STEP_PATCHES * STEPS + first_step;
#if has.correction
    let mean = correction4(column, lanes);
    let scale = correction4(WIDTH + column, lanes);
    let shift = correction4(2u * WIDTH + column, lanes);
#endif

#for t in range(PATCH_STEPS)
    var of_step{{t}} = vec4f();
#endfor
    for (var node = node_patch * PATCH_NODES; node < min(NODES, (node_patch + 1u) * PATCH_NODES); node++) {
        var of_node = vec4f();
#for t in range(PATCH_STEPS)
        if STEPS % PATCH_STEPS == 0u || first_step + {{t}}u < STEPS {
            let at = ((first_row + {{t}}u) * NODES + node) * WIDTH + column;
            let value = gradient4(at, lanes){{ " + fma(raw4(at, lanes) - mean, scale, shift)" if has.correction }};
            of_node += value;
            of_step{{t}} += value;
        }
#endfor
        set_node_partials4((band * NODES + node) * WIDTH + column, lanes, of_node);
    }
#for t in range(PATCH_STEPS)
    if first_step + {{t}}u < STEPS {
        set_step_partials4((node_patch * args.step_rows + first_row + {{t}}u) * WIDTH + column, lanes, of_step{{t}});
    }
#endfor
}
