// Builds a batch from indices: rows of a series that stays on the device, or one-hot rows.

fn run(group: u32, thread: u32) {
    let at = group * THREADS + thread;
    if at >= args.items {
        return;
    }
#if has.table
    let cell = at / CHANNELS;
    let step = {{ "cell % STEPS" if nodes_first else "cell / NODES % STEPS" }};
    let node = {{ "cell / STEPS % NODES" if nodes_first else "cell % NODES" }};
    let row = min(u32(rows(cell / (NODES * STEPS) * STEPS + step)), args.last_row);
    set_y(at, table((row * NODES + node) * CHANNELS + at % CHANNELS));
#else
    var is_hot = false;
    for (var index = 0u; index < INDICES; index++) {
        is_hot |= u32(indices(at / WIDTH * INDICES + index)) == at % WIDTH;
    }
    set_y(at, f32(is_hot));
#endif
}
