// The gradient of what goes into a gate's sigmoid. The rest of the gate is in the product shader's loads and stores.

fn run(group: u32, thread: u32) {
    let at = (group * THREADS + thread) * 4u;
    if at < args.elements {
        let lanes = args.elements - at;
        let share = gate4(at, lanes);
        set_of_sum4(at, lanes, gradient4(at, lanes) * (left4(at, lanes) - right4(at, lanes)) * share * (1.0 - share));
    }
}
