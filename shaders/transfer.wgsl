// Copies a tensor, or clears one.

fn run(group: u32, thread: u32) {
    let at = group * THREADS + thread;
    if at < args.items {
        set_destination(at, {{ "source(at)" if has.source else "0.0" }});
    }
}
