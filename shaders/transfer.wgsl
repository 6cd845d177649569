// Copies a tensor, repeating it if it is the shorter one, or clears one.

fn run(group: u32, thread: u32) {
    let at = group * THREADS + thread;
    if at < args.items {
        set_destination(at, {{ "source(at % args.period)" if has.source else "0.0" }});
    }
}
