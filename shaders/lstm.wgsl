// All the gates of an LSTM cell, or their gradients, which recompute them. A thread takes four units of one row.

const QUADS = (SIZE + 3u) / 4u;

// Some drivers give NaN for large arguments.
fn squash(x: vec4f) -> vec4f {
    return tanh(clamp(x, vec4f(-15.0), vec4f(15.0)));
}

fn run(group: u32, thread: u32) {
    let item = group * THREADS + thread;
    if item >= args.items {
        return;
    }
    let row = item / QUADS;
    let column = item % QUADS * 4u;
    let lanes = SIZE - column;
    let at = row * SIZE + column;
    let first_gate = row * 4u * SIZE + column;
    let rests = {{ "is_active(row) == 0.0" if has.is_active else "false" }};

    let input = sigmoid(gates4(first_gate, lanes));
    let forget = sigmoid(gates4(first_gate + SIZE, lanes));
    let candidate = squash(gates4(first_gate + 2u * SIZE, lanes));
    let output = sigmoid(gates4(first_gate + 3u * SIZE, lanes));
    let old = {{ "cell4(at, lanes)" if has.cell else "vec4f()" }};
    let updated = forget * old + input * candidate;
    let squashed = squash(updated);

#if has.of_gates
    let incoming = select(of_next_hidden4(at, lanes), vec4f(), rests);
    let whole = select(of_next_cell4(at, lanes), vec4f(), rests) + incoming * output * (1.0 - squashed * squashed);
    set_of_gates4(first_gate, lanes, whole * candidate * input * (1.0 - input));
    set_of_gates4(first_gate + SIZE, lanes, whole * old * forget * (1.0 - forget));
    set_of_gates4(first_gate + 2u * SIZE, lanes, whole * input * (1.0 - candidate * candidate));
    set_of_gates4(first_gate + 3u * SIZE, lanes, incoming * squashed * output * (1.0 - output));
  #if has.of_cell
    set_of_cell4(at, lanes, select(whole * forget, of_next_cell4(at, lanes), rests));
  #endif
  #if has.of_hidden
    set_of_hidden4(at, lanes, select(vec4f(), of_next_hidden4(at, lanes), rests));
  #endif
#else
    set_next_cell4(at, lanes, select(updated, old, rests));
    set_next_hidden4(at, lanes, select(output * squashed, {{ "hidden4(at, lanes)" if has.hidden else "vec4f()" }}, rests));
#endif
}
