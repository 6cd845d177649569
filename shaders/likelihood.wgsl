// A loss for each row, or its gradient: cross entropy, or that of a Gaussian in the plane. A thread takes a row.

fn run(group: u32, thread: u32) {
    let row = group * THREADS + thread;
    if row >= args.items {
        return;
    }
    let at = row * WIDTH;

#if kind == "cross_entropy"
    let label = min(u32(truth(row)), WIDTH - 1u);
    var highest = LOWEST;
    for (var column = 0u; column < WIDTH; column++) {
        highest = max(highest, x(at + column));
    }
    var sum = 0.0;
    for (var column = 0u; column < WIDTH; column++) {
        sum += exp(x(at + column) - highest);
    }
  #if has.losses
    set_losses(row, log(sum) + highest - x(at + label));
  #else
    for (var column = 0u; column < WIDTH; column++) {
        set_gradient(at + column, weights(row) * (exp(x(at + column) - highest) / sum - f32(column == label)));
    }
  #endif

#else
    // The clamps keep every number finite. Beyond them, the loss has long stopped at its worst.
    let logs = vec2f(x(at + 2u), x(at + 3u));
    let inverse = exp(-clamp(logs, vec2f(-20.0), vec2f(60.0)));
    let gap = clamp((vec2f(truth(2u * row), truth(2u * row + 1u)) - vec2f(x(at), x(at + 1u))) * inverse, vec2f(-1e9), vec2f(1e9));
    let angle = clamp(x(at + 4u), -15.0, 15.0);
    let rho = tanh(angle);
    let rest = 1.0 / (cosh(angle) * cosh(angle));
    let distance = (dot(gap, gap) - 2.0 * rho * gap.x * gap.y) / rest;
    let loss = 0.5 * (distance + log(rest)) + logs.x + logs.y + 1.8378770664093453;
  #if has.losses
    set_losses(row, min(loss, args.worst));
  #else
    let weight = select(weights(row), 0.0, loss > args.worst);
    let by_gap = weight * (gap - rho * gap.yx) / rest;
    set_gradient4(at, 4u, vec4f(-by_gap * inverse, weight - by_gap * gap));
    set_gradient(at + 4u, weight * (rho * (distance - 1.0) - gap.x * gap.y));
  #endif
#endif
}
