// Multi-head attention that never stores its scores. Heads are narrow, so a thread holds HELD whole positions of one
// head in registers, and the positions on the other side stream past through workgroup memory, TILE at a time.
//
// Forward, the thread holds queries and keeps an online softmax. The gradient makes two passes that recompute the
// weights: one holds queries and one holds keys, so nothing is added across threads.
//
// A workgroup has SLOTS pairs of a sequence and a head, and LANES threads for each. A long sequence fills BLOCKS
// workgroups by itself; short ones share one. Batch norm and its ReLU are applied as the operands are loaded.
//
// A wide head is cut into PIECES, on neighbouring threads. HEADS and HEAD_SIZE count pieces, and only dot products
// reach across them.

#include "reduce.wgsl"

const WIDTH = HEADS * HEAD_SIZE;
const SLOTS = ROW_THREADS * SEQUENCES;
const SCALE = inverseSqrt(f32(PIECES * HEAD_SIZE));
// Scores are kept in base 2, which is the exponential that hardware has.
const QUERY_SCALE = SCALE * 1.4426950408889634;
// The quads of one streamed position.
const STAGED = 2u * QUADS{{ " + 1u" if has.gradient }};

struct Place {
    slot: u32,
    lane: u32,
    sequence: u32,
    head: u32,
    first: u32, // The workgroup's first held position.
    is_real: bool,
}

// The row of a position in a tensor of [outer, length, INNER, _]. Past the end, it is that of the last position.
fn row_of(place: Place, position: u32, length: u32) -> u32 {
    return (place.sequence / INNER * length + min(position, length - 1u)) * INNER + place.sequence % INNER;
}

fn held_position(place: Place, held: u32) -> u32 {
    return place.first + held * LANES + place.lane;
}

fn staged_at(place: Place, position: u32, quad: u32) -> u32 {
    return (position * STAGED + quad) * SLOTS + place.slot;
}

// One quad of each of four streamed positions.
fn staged_block(place: Place, position: u32, quad: u32) -> mat4x4f {
    return mat4x4f(
#for r in range(4)
        scratch[staged_at(place, position + {{r}}u, quad)],
#endfor
    );
}

// What four scores start from: zero, or so little that their weights vanish.
fn mask(queries: vec4u, keys: vec4u) -> vec4f {
    return select(vec4f(LOWEST), vec4f(), {{ "(keys <= queries) & " if causal }}(keys < vec4u(KEYS)));
}

#for part in parts
  #set source = "source" ~ part.source ~ "_"
  #set affine = "affine" ~ part.source ~ "_"
fn {{part.name}}(place: Place, position: u32, quad: u32) -> vec4f {
    let column = {{part.column}}u + place.head * HEAD_SIZE + quad * 4u;
    let lanes = HEAD_SIZE - quad * 4u;
    var loaded = {{source}}4(row_of(place, position, {{part.length}}) * {{part.stride}}u + column, lanes);
  #if has[affine]
    let scale = {{affine}}4({{part.stride}}u + column, lanes);
    loaded = max(fma(loaded - {{affine}}4(column, lanes), scale, {{affine}}4(2u * {{part.stride}}u + column, lanes)), vec4f());
  #endif
    return loaded{{ " * QUERY_SCALE" if part.name == "query" }};
}

  #if has.gradient
// Stores one quad of the gradients of the held positions, and the workgroup's share in that of the affine.
fn store_{{part.name}}_gradient(place: Place, group: u32, thread: u32, quad: u32, gradients: array<vec4f, HELD>) {
    let channel = place.head * HEAD_SIZE + quad * 4u;
    let column = {{part.column}}u + channel;
    let lanes = HEAD_SIZE - quad * 4u;
    #if has[affine]
    let mean = {{affine}}4(column, lanes);
    let scale = {{affine}}4({{part.stride}}u + column, lanes);
    let shift = {{affine}}4(2u * {{part.stride}}u + column, lanes);
    var of_scale = vec4f();
    var of_shift = vec4f();
    #endif
    #for h in range(HELD)
    if place.is_real && held_position(place, {{h}}u) < {{part.length}} {
        let at = row_of(place, held_position(place, {{h}}u), {{part.length}}) * {{part.stride}}u + column;
      #if has[affine]
        let centred = {{source}}4(at, lanes) - mean;
        let passed = where_positive(fma(centred, scale, shift), gradients[{{h}}]);
        of_scale = fma(passed, centred, of_scale);
        of_shift += passed;
        set_of_{{source}}4(at, lanes, passed * scale);
      #else
        set_of_{{source}}4(at, lanes, gradients[{{h}}]);
      #endif
    }
    #endfor
    #if has[affine]
    of_scale = column_sum(of_scale, thread);
    of_shift = column_sum(of_shift, thread);
    if thread < ROW_THREADS {
        let at = (group / (HEADS / ROW_THREADS) * 3u + {{loop.index0}}u) * 3u * WIDTH + channel;
        set_partials4(at, lanes, -of_shift * scale);
        set_partials4(at + WIDTH, lanes, of_scale);
        set_partials4(at + 2u * WIDTH, lanes, of_shift);
    }
    #endif
}
  #endif
#endfor

fn stage_keys(place: Place, first: u32) {
    workgroupBarrier();
    for (var position = place.lane; position < min(TILE, (KEYS - first + 3u) & ~3u); position += LANES) {
#for q in range(QUADS)
        scratch[staged_at(place, position, {{q}}u)] = key(place, first + position, {{q}}u);
        scratch[staged_at(place, position, QUADS + {{q}}u)] = value(place, first + position, {{q}}u);
#endfor
    }
    workgroupBarrier();
}

// How many keys the workgroup's queries can see.
fn seen_keys(place: Place) -> u32 {
    return {{ "min(KEYS, place.first + LANES * HELD)" if causal else "KEYS" }};
}

fn output_at(place: Place, position: u32, quad: u32) -> u32 {
    return row_of(place, position, QUERIES) * WIDTH + place.head * HEAD_SIZE + quad * 4u;
}

// Where a query's highest score lies, followed by the inverse of its sum of exponentials.
fn softmax_at(place: Place, position: u32) -> u32 {
    return (row_of(place, position, QUERIES) * HEADS + place.head) / PIECES * 2u;
}

#if PIECES > 1 and not subgroups
var<workgroup> shares: array<vec4f, THREADS>;
#endif

fn over_pieces(place: Place, share: vec4f) -> vec4f {
    var sum = share;
#if subgroups
  #for distance in [1, 2, 4, 8] if distance < PIECES
    sum += subgroupShuffleXor(sum, {{distance}}u);
  #endfor
#elif PIECES > 1
    let thread = place.lane * SLOTS + place.slot;
    let first = thread - thread % PIECES;
    workgroupBarrier();
    shares[thread] = share;
    workgroupBarrier();
    sum = shares[first];
    for (var piece = 1u; piece < PIECES; piece++) {
        sum += shares[first + piece];
    }
#endif
    return sum;
}

// The dot products of a held vector with four streamed ones. Each piece adds `start`.
#macro dots(held, streamed, start)
over_pieces(place, {% for q in range(QUADS) %}add_weighted({% endfor %}{{start}}{% for q in range(QUADS) %}, {{held}}_{{q}}, transpose({{streamed}}{{q}})){% endfor %})
#endmacro

#macro load_blocks(first, second)
  #for q in range(QUADS)
            let {{first}}{{q}} = staged_block(place, step, {{q}}u);
            let {{second}}{{q}} = staged_block(place, step, QUADS + {{q}}u);
  #endfor
            let streamed = first + step + vec4u(0u, 1u, 2u, 3u);
#endmacro

// Runs its body on `scores`, `keys` and `values`, for each held query `h` and each four keys.
#macro each_query_and_four_keys()
    for (var first = 0u; first < seen_keys(place); first += TILE) {
        stage_keys(place, first);
        for (var step = 0u; step < min(TILE, seen_keys(place) - first); step += 4u) {
{{ load_blocks("keys", "values") }}
  #for h in range(HELD)
            {
                let scores = {{ dots("query" ~ h, "keys", "mask(vec4u(held_position(place, " ~ h ~ "u)), streamed)") }};
{{ caller(h) }}
            }
  #endfor
        }
    }
#endmacro

#macro store_gradients(part, sums, factor)
  #for q in range(QUADS)
    store_{{part}}_gradient(place, group, thread, {{q}}u, array({% for h in range(HELD) %}{{sums}}{{h}}_{{q}} * {{factor}}, {% endfor %}));
  #endfor
#endmacro

#if not has.gradient
fn attend(place: Place) {
  #for h in range(HELD)
    var highest{{h}} = LOWEST;
    var sum{{h}} = 0.0;
    #for q in range(QUADS)
    let query{{h}}_{{q}} = query(place, held_position(place, {{h}}u), {{q}}u);
    var mixed{{h}}_{{q}} = vec4f();
    #endfor
  #endfor
  #call(h) each_query_and_four_keys()
                let highest = max(max(max(scores.x, scores.y), max(scores.z, scores.w)), highest{{h}});
                let decay = exp2(highest{{h}} - highest);
                let weights = exp2(scores - highest);
                highest{{h}} = highest;
                sum{{h}} = fma(sum{{h}}, decay, total(weights));
    #for q in range(QUADS)
                mixed{{h}}_{{q}} = add_weighted(mixed{{h}}_{{q}} * decay, weights, values{{q}});
    #endfor
  #endcall
  #for h in range(HELD)
    if place.is_real && held_position(place, {{h}}u) < QUERIES {
        let inverse = 1.0 / sum{{h}};
    #for q in range(QUADS)
        set_output4(output_at(place, held_position(place, {{h}}u), {{q}}u), HEAD_SIZE - {{4 * q}}u, mixed{{h}}_{{q}} * inverse);
    #endfor
    #if has.softmax
        set_softmax(softmax_at(place, held_position(place, {{h}}u)), highest{{h}});
        set_softmax(softmax_at(place, held_position(place, {{h}}u)) + 1u, inverse);
    #endif
    }
  #endfor
}

#else
// The gradient of a query's output, divided by its sum of exponentials so that the weights need not be. Also the
// query's highest score, and its piece's share in the mean gradient of its weights.
// A query past the end has no gradient.
  #macro load_incoming(name, position)
    let {{name}}_inverse = select(0.0, softmax(softmax_at(place, {{position}}) + 1u), {{position}} < QUERIES);
    let {{name}}_highest = select(-LOWEST, softmax(softmax_at(place, {{position}})), {{position}} < QUERIES);
    var {{name}}_mean = 0.0;
    #for q in range(QUADS)
    let {{name}}_{{q}} = gradient4(output_at(place, {{position}}, {{q}}u), HEAD_SIZE - {{4 * q}}u) * {{name}}_inverse;
    {{name}}_mean += dot({{name}}_{{q}}, output4(output_at(place, {{position}}, {{q}}u), HEAD_SIZE - {{4 * q}}u));
    #endfor
  #endmacro

fn pass_to_queries(place: Place, group: u32, thread: u32) {
  #for h in range(HELD)
{{ load_incoming("incoming" ~ h, "held_position(place, " ~ h ~ "u)") }}
    #for q in range(QUADS)
    let query{{h}}_{{q}} = query(place, held_position(place, {{h}}u), {{q}}u);
    var of_query{{h}}_{{q}} = vec4f();
    #endfor
  #endfor
  #call(h) each_query_and_four_keys()
                let of_scores = exp2(scores - incoming{{h}}_highest) * {{ dots("incoming" ~ h, "values", "vec4f(-incoming" ~ h ~ "_mean)") }};
    #for q in range(QUADS)
                of_query{{h}}_{{q}} = add_weighted(of_query{{h}}_{{q}}, of_scores, keys{{q}});
    #endfor
  #endcall
{{ store_gradients("query", "of_query", "SCALE") }}
}

fn stage_queries(place: Place, first: u32) {
    workgroupBarrier();
    for (var position = place.lane; position < min(TILE, (QUERIES - first + 3u) & ~3u); position += LANES) {
{{ load_incoming("incoming", "(first + position)") }}
  #for q in range(QUADS)
        scratch[staged_at(place, position, {{q}}u)] = query(place, first + position, {{q}}u);
        scratch[staged_at(place, position, QUADS + {{q}}u)] = incoming_{{q}};
  #endfor
        scratch[staged_at(place, position, 2u * QUADS)] = vec4f(incoming_highest, -incoming_mean, 0.0, 0.0);
    }
    workgroupBarrier();
}

fn pass_to_keys(place: Place, group: u32, thread: u32) {
  #for h in range(HELD)
    #for q in range(QUADS)
    let key{{h}}_{{q}} = key(place, held_position(place, {{h}}u), {{q}}u);
    let value{{h}}_{{q}} = value(place, held_position(place, {{h}}u), {{q}}u);
    var of_key{{h}}_{{q}} = vec4f();
    var of_value{{h}}_{{q}} = vec4f();
    #endfor
  #endfor
    for (var first = {{ "place.first" if causal else "0u" }}; first < QUERIES; first += TILE) {
        stage_queries(place, first);
        for (var step = 0u; step < min(TILE, QUERIES - first); step += 4u) {
{{ load_blocks("queries", "incoming") }}
            let softmaxes = transpose(staged_block(place, step, 2u * QUADS));
  #for h in range(HELD)
            {
                let start = {{ "mask(streamed, vec4u(held_position(place, " ~ h ~ "u)))" if causal else "vec4f()" }};
                let weights = exp2({{ dots("key" ~ h, "queries", "start") }} - softmaxes[0]);
                let of_scores = weights * {{ dots("value" ~ h, "incoming", "softmaxes[1]") }};
    #for q in range(QUADS)
                of_value{{h}}_{{q}} = add_weighted(of_value{{h}}_{{q}}, weights, incoming{{q}});
                of_key{{h}}_{{q}} = add_weighted(of_key{{h}}_{{q}}, of_scores, queries{{q}});
    #endfor
            }
  #endfor
        }
    }
{{ store_gradients("key", "of_key", "(SCALE / QUERY_SCALE)") }}
{{ store_gradients("value", "of_value", "1.0") }}
}
#endif

fn run(group: u32, thread: u32) {
    const HEAD_GROUPS = HEADS / ROW_THREADS;
    let slot = thread % SLOTS;
    let sequence = group / (HEAD_GROUPS * BLOCKS) * SEQUENCES + slot / ROW_THREADS;
    let head = group % HEAD_GROUPS * ROW_THREADS + slot % ROW_THREADS;
    let first = group / HEAD_GROUPS % BLOCKS * LANES * HELD;
    let place = Place(slot, thread / SLOTS, min(sequence, args.sequences - 1u), head, first, sequence < args.sequences);
#if has.gradient
    pass_to_queries(place, group, thread);
    pass_to_keys(place, group, thread);
#else
    attend(place);
#endif
}
