// Batched matrix products, `out = a @ b`, with what comes before them folded into the loads (product_load.wgsl) and
// what comes after into the stores (product_store.wgsl).
//
// A workgroup computes TILE_ROWS x TILE_COLUMNS outputs, over all of the depth or over one split of it. Each thread
// holds HELD_ROWS x HELD_COLUMNS blocks of 4 x 4 in registers. It gets its operands straight from storage, or from
// tiles in workgroup memory (`staged`), or it leaves the multiplying to `cooperative` matrices.

#include "reduce.wgsl"
#if has.seed
#include "dropout.wgsl"
#endif
#include "product_load.wgsl"

const COLUMN_THREADS = THREADS / ROW_THREADS;
const TILE_ROWS = COLUMN_THREADS * HELD_ROWS * 4u;
const TILE_COLUMNS = ROW_THREADS * HELD_COLUMNS * 4u;
const COLUMN_TILES = (COLUMNS + TILE_COLUMNS - 1u) / TILE_COLUMNS;

// A workgroup's share of the product.
struct Tile {
    batch: u32,
    part: u32, // Which matrix of the output: one for each split and batch.
    row: u32,
    column: u32,
}

// A thread's blocks are interleaved with its neighbours', so that their loads and stores coalesce.
fn block_row(thread: u32, held: u32) -> u32 {
    return (held * COLUMN_THREADS + thread / ROW_THREADS) * 4u;
}

fn block_column(thread: u32, held: u32) -> u32 {
    return (held * ROW_THREADS + thread % ROW_THREADS) * 4u;
}

fn multiply_add(sum: mat4x4f, a: mat4x4f, b: mat4x4f) -> mat4x4f {
    return mat4x4f(
#for r in range(4)
        add_weighted(sum[{{r}}], a[{{r}}], b),
#endfor
    );
}

#for side in sides
  #set name = side.name
  #set extent = "TILE_ROWS" if name == "a" else "TILE_COLUMNS"
  #if staged
// Which quad of the tile a thread copies, as (row or column, depth). Neighbouring threads read neighbouring memory.
fn {{name}}_copied(item: u32) -> vec2u {
    #if side.depth_first
    return vec2u(item / (TILE_DEPTH / 4u), item % (TILE_DEPTH / 4u) * 4u);
    #else
    return vec2u(item % ({{extent}} / 4u) * 4u, item / ({{extent}} / 4u));
    #endif
}

fn {{name}}_fetch(tile: Tile, item: u32, depth: u32) -> vec4f {
    let at = {{name}}_copied(min(item, {{extent}} * TILE_DEPTH / 4u - 1u));
    return {{name}}_quad(tile.batch, tile.{{ "row" if name == "a" else "column" }} + at.x, depth + at.y);
}

    #if cooperative
var<workgroup> {{name}}_halves: array<f16, {{extent}} * TILE_DEPTH>;

fn {{name}}_stage(item: u32, quad: vec4f) {
      #for lane in range(4)
    {{name}}_halves[item * 4u + {{lane}}u] = f16(quad[{{lane}}]);
      #endfor
}

fn {{name}}_slot(outer: u32, depth: u32) -> u32 {
    return {{ "outer * TILE_DEPTH + depth" if side.depth_first else "depth * " ~ extent ~ " + outer" }};
}
    #else
// The tile keeps the layout of storage. Where that runs along the depth, rows are padded and dealt out in fours,
// so that the threads of a subgroup read different banks.
fn {{name}}_slot(outer: u32, depth: u32) -> u32 {
    const START = {{ "0u" if name == "a" else "TILE_ROWS * (TILE_DEPTH / 4u + 1u)" }};
      #if side.depth_first
    return START + (outer % 4u * ({{extent}} / 4u) + outer / 4u) * (TILE_DEPTH / 4u + 1u) + depth / 4u;
      #else
    return START + depth * ({{extent}} / 4u) + outer / 4u;
      #endif
}

fn {{name}}_stage(item: u32, quad: vec4f) {
    if item < {{extent}} * TILE_DEPTH / 4u {
        let at = {{name}}_copied(item);
        scratch[{{name}}_slot(at.x, at.y)] = quad;
    }
}
    #endif
  #endif

  #if not cooperative
fn {{name}}_block(tile: Tile, outer: u32, depth: u32) -> mat4x4f {
    let quads = mat4x4f(
    #for r in range(4)
      #set at = ("outer + " ~ r ~ "u, depth") if side.depth_first else ("outer, depth + " ~ r ~ "u")
      #if staged
        scratch[{{name}}_slot({{at}})],
      #else
        {{name}}_quad(tile.batch, tile.{{ "row" if name == "a" else "column" }} + {{at}}),
      #endif
    #endfor
    );
    return {{ "quads" if side.depth_first == (name == "a") else "transpose(quads)" }};
}
  #endif
#endfor

#if sides and shares_b
// All eight threads need the same blocks of `b`. Each loads one quad of two blocks, and they pass them around.
fn b_share(tile: Tile, held: u32, depth: u32, thread: u32) -> vec4f {
    let column = tile.column + (held + thread / 4u) * 4u;
    return b_quad(tile.batch, {{ "column + thread % 4u, depth" if sides[1].depth_first else "column, depth + thread % 4u" }});
}

fn b_shared_block(own: vec4f, first: u32) -> mat4x4f {
    let quads = mat4x4f(
  #for r in range(4)
        subgroupShuffle(own, first + {{r}}u),
  #endfor
    );
    return {{ "transpose(quads)" if sides[1].depth_first else "quads" }};
}
#endif

#macro multiply_blocks(depth)
  #for j in range(HELD_COLUMNS)
    #if shares_b
      #if j % 2 == 0
            let own{{j}} = b_share(tile, {{j}}u, {{depth}}, thread);
      #endif
            let b{{j}} = b_shared_block(own{{j - j % 2}}, {{j % 2 * 4}}u);
    #else
            let b{{j}} = b_block(tile, block_column(thread, {{j}}u), {{depth}});
    #endif
    #if has.b_sums
            b_sum{{j}} += (b{{j}}[0] + b{{j}}[1]) + (b{{j}}[2] + b{{j}}[3]);
    #endif
  #endfor
  #for i in range(HELD_ROWS)
            let a{{i}} = a_block(tile, block_row(thread, {{i}}u), {{depth}});
    #for j in range(HELD_COLUMNS)
            sum{{i}}_{{j}} = multiply_add(sum{{i}}_{{j}}, a{{i}}, b{{j}});
    #endfor
  #endfor
#endmacro

#if cooperative
  #set matrix = "coop_mat" ~ MATRIX ~ "x" ~ MATRIX
var<workgroup> results: array<f32, TILE_ROWS * TILE_COLUMNS>;

fn result_block(row: u32, column: u32) -> mat4x4f {
    let at = row * TILE_COLUMNS + column;
    return mat4x4f(
  #for r in range(4)
    #for c in range(4)
        results[at + {{r}}u * TILE_COLUMNS + {{c}}u],
    #endfor
  #endfor
    );
}
#endif

#import "product_store.wgsl" as store
{{ store.functions() }}

fn run(group: u32, thread: u32) {
    let batch = group / (COLUMN_TILES * args.row_tiles * args.splits);
    let split = group / (COLUMN_TILES * args.row_tiles) % args.splits;
    let row = group / COLUMN_TILES % args.row_tiles * TILE_ROWS;
    let tile = Tile(batch, split * args.batches + batch, row, group % COLUMN_TILES * TILE_COLUMNS);
    let first = split * args.split_depth;
    let end = min(first + args.split_depth, args.depth);

#for j in range(HELD_COLUMNS)
  #if has.b_sums
    var b_sum{{j}} = vec4f();
  #endif
  #for i in range(HELD_ROWS)
    var sum{{i}}_{{j}} = mat4x4f();
  #endfor
#endfor

#if sides and staged
  #if cooperative
    // Each of the first WORKERS subgroups takes a band of rows.
    let band = subgroup * (TILE_ROWS / WORKERS);
    #for i in range(MATRIX_ROWS)
      #for j in range(MATRIX_COLUMNS)
    var matrix{{i}}_{{j}}: {{matrix}}<f32, C>;
      #endfor
    #endfor
  #endif
  #for side in sides
    #for n in range(side.copies)
    var next_{{side.name}}{{n}} = {{side.name}}_fetch(tile, thread + {{n}}u * THREADS, first);
    #endfor
  #endfor
    for (var depth = first; depth < end; depth += TILE_DEPTH) {
        workgroupBarrier();
  #for side in sides
    #for n in range(side.copies)
        {{side.name}}_stage(thread + {{n}}u * THREADS, next_{{side.name}}{{n}});
    #endfor
  #endfor
        workgroupBarrier();
        // The next tile's loads are in flight while this one is multiplied.
        if depth + TILE_DEPTH < end {
  #for side in sides
    #for n in range(side.copies)
            next_{{side.name}}{{n}} = {{side.name}}_fetch(tile, thread + {{n}}u * THREADS, depth + TILE_DEPTH);
    #endfor
  #endfor
        }
  #if cooperative
        if subgroup < WORKERS {
            for (var step = 0u; step < TILE_DEPTH; step += MATRIX) {
                let a_stride = {{ "TILE_DEPTH" if sides[0].depth_first else "TILE_ROWS" }};
                let b_stride = {{ "TILE_DEPTH" if sides[1].depth_first else "TILE_COLUMNS" }};
    #for j in range(MATRIX_COLUMNS)
                let b_at{{j}} = b_slot({{j}}u * MATRIX, step);
                let b{{j}} = coopLoad{{ "T" if not sides[1].depth_first }}<{{matrix}}<f16, B>>(&b_halves[b_at{{j}}], b_stride);
    #endfor
    #for i in range(MATRIX_ROWS)
                let a_at{{i}} = a_slot(band + {{i}}u * MATRIX, step);
                let a{{i}} = coopLoad{{ "T" if sides[0].depth_first }}<{{matrix}}<f16, A>>(&a_halves[a_at{{i}}], a_stride);
      #for j in range(MATRIX_COLUMNS)
                matrix{{i}}_{{j}} = coopMultiplyAdd(a{{i}}, b{{j}}, matrix{{i}}_{{j}});
      #endfor
    #endfor
            }
        }
    #if has.b_sums
        if tile.row + block_row(thread, 0u) == 0u {
            for (var step = 0u; step < TILE_DEPTH; step++) {
      #for j in range(HELD_COLUMNS)
        #for c in range(4)
                b_sum{{j}}[{{c}}] += f32(b_halves[b_slot(block_column(thread, {{j}}u) + {{c}}u, step)]);
        #endfor
      #endfor
            }
        }
    #endif
  #else
        for (var step = 0u; step < TILE_DEPTH; step += 4u) {
{{ multiply_blocks("step") }}
        }
  #endif
    }
  #if cooperative
    if subgroup < WORKERS {
        let stride = TILE_COLUMNS;
    #for i in range(MATRIX_ROWS)
      #for j in range(MATRIX_COLUMNS)
        let at{{i}}_{{j}} = (band + {{i}}u * MATRIX) * TILE_COLUMNS + {{j}}u * MATRIX;
        coopStoreT(matrix{{i}}_{{j}}, &results[at{{i}}_{{j}}], stride);
      #endfor
    #endfor
    }
    workgroupBarrier();
    #for i in range(HELD_ROWS)
      #for j in range(HELD_COLUMNS)
    sum{{i}}_{{j}} = result_block(block_row(thread, {{i}}u), block_column(thread, {{j}}u));
      #endfor
    #endfor
  #endif
#elif sides
    for (var depth = first; depth < end; depth += 4u) {
{{ multiply_blocks("depth") }}
    }
#endif

{{ store.epilogue() }}
}
