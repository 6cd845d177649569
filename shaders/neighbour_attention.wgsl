// Attention of a node over its own run of edges, or its gradient. A workgroup takes one node in one frame. Its threads
// first take an edge each, and leave a number in `scores`; then they take a quad of channels each.
// One more workgroup in each frame takes the edges that are padding, whose gradients are zero.

fn run(group: u32, thread: u32) {
    let frame = group / (args.nodes + 1u);
    let node = group % (args.nodes + 1u);
    let is_padding = node == args.nodes;
    let own = frame * args.nodes + min(node, args.nodes - 1u);
    let first = frame * args.edges + min(u32(starts(node)), args.edges);
    let end = frame * args.edges + select(min(u32(starts(min(node + 1u, args.nodes))), args.edges), args.edges, is_padding);

#if has.y
    for (var edge = first + thread; edge < end; edge += THREADS) {
        var sum = vec4f();
        for (var c = 0u; c < SIZE; c += 4u) {
            sum += queries4(own * SIZE + c, SIZE - c) * keys4(edge * SIZE + c, SIZE - c);
        }
        set_scores(edge, select(total(sum) * scales(edge), LOWEST, scales(edge) == 0.0 || is_padding));
    }
    storageBarrier();
    var highest = LOWEST;
    for (var edge = first; edge < end; edge++) {
        highest = max(highest, scores(edge));
    }
    var weight_sum = 0.0;
    for (var edge = first; edge < end; edge++) {
        weight_sum += exp(scores(edge) - highest);
    }
    let inverse = select(0.0, 1.0 / max(weight_sum, 1.0), highest > LOWEST);
    for (var edge = first + thread; edge < end; edge += THREADS) {
        set_weights(edge, exp(scores(edge) - highest) * inverse);
    }
    storageBarrier();
    for (var c = thread * 4u; c < WIDTH && !is_padding; c += THREADS * 4u) {
        var sum = vec4f();
        for (var edge = first; edge < end; edge++) {
            sum += weights(edge) * values4(edge * WIDTH + c, WIDTH - c);
        }
        set_y4(own * WIDTH + c, WIDTH - c, sum);
    }

#else
    for (var edge = first + thread; edge < end; edge += THREADS) {
        var sum = vec4f();
        for (var c = 0u; c < WIDTH; c += 4u) {
            sum += gradient4(own * WIDTH + c, WIDTH - c) * values4(edge * WIDTH + c, WIDTH - c);
        }
        set_scores(edge, total(sum));
    }
    storageBarrier();
    var mean = 0.0;
    for (var edge = first; edge < end; edge++) {
        mean += weights(edge) * scores(edge);
    }
    for (var c = thread * 4u; c < WIDTH; c += THREADS * 4u) {
        let incoming = gradient4(own * WIDTH + c, WIDTH - c);
        for (var edge = first; edge < end; edge++) {
            set_of_values4(edge * WIDTH + c, WIDTH - c, weights(edge) * incoming);
        }
    }
    for (var c = thread * 4u; c < SIZE; c += THREADS * 4u) {
        let query = queries4(own * SIZE + c, SIZE - c);
        var sum = vec4f();
        for (var edge = first; edge < end; edge++) {
            let of_product = scales(edge) * weights(edge) * (scores(edge) - mean);
            sum += of_product * keys4(edge * SIZE + c, SIZE - c);
            set_of_keys4(edge * SIZE + c, SIZE - c, of_product * query);
        }
        if !is_padding {
            set_of_queries4(own * SIZE + c, SIZE - c, sum);
        }
    }
#endif
}
