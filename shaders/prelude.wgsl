// What every kernel starts with: its constants, uniforms, bindings and entry point, and accessors for each operand.
// The accessors hide where a tensor lives (its offset, its element type, the buffers that it spans) and whether
// a write adds to what is there.
#if half or cooperative
enable f16;
#endif
#if cooperative
enable wgpu_cooperative_matrix;
diagnostic(off, derivative_uniformity);
#endif

#for name in constants
const {{ name }} = {{ constants[name] }}u;
#endfor

struct Args {
#for uniform in uniforms
    {{ uniform.name }}: {{ uniform.element }},
#endfor
}
@group(0) @binding(0) var<uniform> args: Args;

#for binding in bindings
@group(0) @binding({{ loop.index }}) var<storage, {{ "read_write" if binding.writable else "read" }}>
    buffer{{ loop.index0 }}: array<{{ "vec4<" ~ binding.element ~ ">" if binding.vector else binding.element }}>;
#endfor

#macro on_page(operand, before, after)
    let index = (at + args.{{ operand.name }}_offset){{ " / 4u" if operand.vector }};
  #if operand.pages | length == 1
    {{ before }}buffer{{ operand.pages[0] }}[index]{{ after }};
  #else
    #set page_size = operand.page_size // (4 if operand.vector else 1)
    switch index / {{ page_size }}u {
    #for page in operand.pages
        {{ "default" if loop.last else "case " ~ loop.index0 ~ "u" }}: {
            {{ before }}buffer{{ page }}[index % {{ page_size }}u]{{ after }};
        }
    #endfor
    }
  #endif
#endmacro

#for operand in operands
  #set name = operand.name
  #set stored = "vec4<" ~ operand.element ~ ">" if operand.vector else operand.element
  #set assign = " += " if operand.accumulates else " = "
  #if operand.element == "u32"
fn {{ name }}(at: u32) -> u32 {
{{ on_page(operand, "return ", "") }}
}
  #elif operand.vector
fn {{ name }}4(at: u32, lanes: u32) -> vec4f {
{{ on_page(operand, "return vec4f(", ")") }}
}
fn {{ name }}(at: u32) -> f32 {
{{ on_page(operand, "return f32(", "[at % 4u])") }}
}
    #if operand.writes
fn set_{{ name }}4(at: u32, lanes: u32, value: vec4f) {
{{ on_page(operand, "", assign ~ stored ~ "(value)") }}
}
    #endif
  #else
fn {{ name }}(at: u32) -> f32 {
{{ on_page(operand, "return f32(", ")") }}
}
// Up to four elements, of which `lanes` (at least one) are left in the row.
fn {{ name }}4(at: u32, lanes: u32) -> vec4f {
    let each = vec4u(at) + min(vec4u(0u, 1u, 2u, 3u), vec4u(lanes - 1u));
    return keep(vec4f({{ name }}(each.x), {{ name }}(each.y), {{ name }}(each.z), {{ name }}(each.w)), lanes);
}
    #if operand.writes
fn set_{{ name }}(at: u32, value: f32) {
{{ on_page(operand, "", assign ~ stored ~ "(value)") }}
}
fn set_{{ name }}4(at: u32, lanes: u32, value: vec4f) {
    for (var lane = 0u; lane < min(lanes, 4u); lane++) {
        set_{{ name }}(at + lane, value[lane]);
    }
}
    #endif
  #endif
#endfor

// Stands in for minus infinity, which WGSL may assume never to occur.
const LOWEST = -1e30f;

// Zeroes all but the first `lanes` elements.
fn keep(value: vec4f, lanes: u32) -> vec4f {
    return select(vec4f(), value, vec4u(0u, 1u, 2u, 3u) < vec4u(lanes));
}

fn total(value: vec4f) -> f32 {
    return (value.x + value.y) + (value.z + value.w);
}

// `sum + weights @ rows`. A block holds rows: `rows[r]` is row r.
fn add_weighted(sum: vec4f, weights: vec4f, rows: mat4x4f) -> vec4f {
    let half_way = fma(vec4f(weights.y), rows[1], fma(vec4f(weights.x), rows[0], sum));
    return fma(vec4f(weights.w), rows[3], fma(vec4f(weights.z), rows[2], half_way));
}

// Zeroes `value` wherever `gate` is not positive: the gradient of a ReLU.
fn where_positive(gate: vec4f, value: vec4f) -> vec4f {
    return select(vec4f(), value, gate > vec4f());
}

// The argument of `exp` is never positive, so nothing overflows.
fn sigmoid(x: vec4f) -> vec4f {
    let decay = exp(-abs(x));
    return select(decay, vec4f(1.0), x >= vec4f()) / (1.0 + decay);
}

#if subgroups
var<private> subgroup: u32;

// Threads are numbered along their subgroups, which `local_invocation_index` does not promise.
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(subgroup_id) id: u32,
    @builtin(subgroup_size) size: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    subgroup = id;
    run(args.first_group + group.x, id * size + lane);
}
#else
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    run(args.first_group + group.x, thread);
}
#endif

