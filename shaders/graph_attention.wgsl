// Graph attention in two stages each way: threads walk chunks of at most CHUNK edges, and then each node merges its chunks.
// A chunk table lists each node's first chunk and then, from NODES + 1 on, each chunk's node.

#if has.seed
#include "dropout.wgsl"
#endif

// The score gradient needs whole dot products, so there a thread takes a head. Elsewhere it takes a quad of one.
const QUADS = {{ "1u" if stage == "score_gradient" else "(SIZE + 3u) / 4u" }};

fn quad_at(row: u32, head: u32, column: u32) -> u32 {
    return (row * HEADS + head) * SIZE + column;
}

fn run(group: u32, thread: u32) {
    let item = group * THREADS + thread;
    if item >= args.items {
        return;
    }
    // A chunk or, in a merge, a node.
    let row = item / (HEADS * QUADS);
    let head = item / QUADS % HEADS;
    let column = item % QUADS * 4u;
    let lanes = SIZE - column;
    let own = row * HEADS + head;

#if stage == "collect" or stage == "score_gradient"
    let node = entering(NODES + 1u + row);
    let first = by_column(node) + (row - entering(node)) * CHUNK;
    let target_score = targets(node * HEADS + head);
  #if stage == "collect"
    var highest = LOWEST;
    var weight_sum = 0.0;
    var sum = vec4f();
  #else
    let highest = softmax(2u * (node * HEADS + head));
    let inverse = softmax(2u * (node * HEADS + head) + 1u);
    var mean = 0.0;
    for (var c = 0u; c < SIZE; c += 4u) {
        mean += dot(gradient4(quad_at(node, head, c), SIZE - c), y4(quad_at(node, head, c), SIZE - c));
    }
    var of_target = 0.0;
  #endif
    for (var entry = first; entry < min(first + CHUNK, by_column(node + 1u)); entry++) {
        let source = by_column(entry);
        let edge = (entry - NODES - 1u) * HEADS + head;
        let both = sources(source * HEADS + head) + target_score;
        let slope = select(args.slope, 1.0, both > 0.0);
        let factor = {{ "dropout(edge).x" if has.seed else "1.0" }};
  #if stage == "collect"
        let decay = exp(min(highest - both * slope, 0.0));
        highest = max(highest, both * slope);
        let weight = exp(both * slope - highest);
        weight_sum = fma(weight_sum, decay, weight);
        sum = sum * decay + weight * factor * values4(quad_at(source, head, column), lanes);
    }
    set_sums4(quad_at(row, head, column), lanes, sum);
    if column == 0u {
        set_parts(2u * own, highest);
        set_parts(2u * own + 1u, weight_sum);
    }
  #else
        var of_weight = 0.0;
        for (var c = 0u; c < SIZE; c += 4u) {
            of_weight += dot(gradient4(quad_at(node, head, c), SIZE - c), values4(quad_at(source, head, c), SIZE - c));
        }
        let weight = exp(both * slope - highest) * inverse;
        let of_score = slope * weight * (factor * of_weight - mean);
        of_target += of_score;
        set_edges(2u * edge, weight * factor);
        set_edges(2u * edge + 1u, of_score);
    }
    set_target_parts(own, of_target);
  #endif

#elif stage == "merge"
    var highest = LOWEST;
    var weight_sum = 0.0;
    var sum = vec4f();
    for (var chunk = entering(row); chunk < entering(row + 1u); chunk++) {
        let chunk_highest = parts(2u * (chunk * HEADS + head));
        let decay = exp(min(highest - chunk_highest, 0.0));
        highest = max(highest, chunk_highest);
        let share = exp(chunk_highest - highest);
        weight_sum = weight_sum * decay + share * parts(2u * (chunk * HEADS + head) + 1u);
        sum = sum * decay + share * sums4(quad_at(chunk, head, column), lanes);
    }
    set_y4(quad_at(row, head, column), lanes, sum / weight_sum);
    if column == 0u {
        set_softmax(2u * own, highest);
        set_softmax(2u * own + 1u, 1.0 / weight_sum);
    }

#elif stage == "spread"
    let node = leaving(NODES + 1u + row);
    let first = by_row(node) + (row - leaving(node)) * CHUNK * 2u;
    var sum = vec4f();
    var of_source = 0.0;
    for (var entry = first; entry < min(first + CHUNK * 2u, by_row(node + 1u)); entry += 2u) {
        let edge = by_row(entry + 1u) * HEADS + head;
        sum += edges(2u * edge) * gradient4(quad_at(by_row(entry), head, column), lanes);
        of_source += edges(2u * edge + 1u);
    }
    set_sums4(quad_at(row, head, column), lanes, sum);
    if column == 0u {
        set_source_parts(own, of_source);
    }

#else
    var sum = vec4f();
    var of_source = 0.0;
    for (var chunk = leaving(row); chunk < leaving(row + 1u); chunk++) {
        sum += sums4(quad_at(chunk, head, column), lanes);
        of_source += source_parts(chunk * HEADS + head);
    }
    set_of_values4(quad_at(row, head, column), lanes, sum);
    if column == 0u {
        var of_target = 0.0;
        for (var chunk = entering(row); chunk < entering(row + 1u); chunk++) {
            of_target += target_parts(chunk * HEADS + head);
        }
        set_of_sources(own, of_source);
        set_of_targets(own, of_target);
    }
#endif
}
