// Inverted dropout from a counter-based generator: the mask is a function of the seed and the index, and is never stored.

fn scramble(input: vec4u) -> vec4u {
    var bits = (input ^ (input >> vec4u(16u))) * 0x7feb352du;
    bits = (bits ^ (bits >> vec4u(15u))) * 0x846ca68bu;
    return bits ^ (bits >> vec4u(16u));
}

// The factors of the four elements from `at` on.
fn dropout(at: u32) -> vec4f {
    let key = scramble(scramble(vec4u(u32(seed(0u)))) + vec4u(u32(seed(1u)) + (args.salt << 24u)));
    let draw = scramble(scramble(vec4u(at) + vec4u(0u, 1u, 2u, 3u)) ^ key);
    return select(vec4f(), vec4f(args.survivor_scale), draw >= vec4u(args.drop_below));
}
