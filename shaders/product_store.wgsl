// What a product does with its sums: additions, then one `finish` from a closed list, then the store.

#macro functions()
fn output_index(tile: Tile, row: u32, column: u32) -> u32 {
    return (tile.part * args.rows + row) * OUTPUT_STRIDE + column;
}

fn is_inside(row: u32, column: u32) -> bool {
    return row < args.rows && column < COLUMNS;
}

// The part of the epilogue that needs no other element. It gives zeros outside the output.
fn finish(tile: Tile, any_row: u32, any_column: u32, sum: vec4f) -> vec4f {
    let row = min(any_row, args.rows - 1u);
    let column = min(any_column, (COLUMNS - 1u) & ~3u);
    let lanes = COLUMNS - column;
    let at = output_index(tile, row, column);
    var value = sum;
  #if has.bias
    #for row in range(BIAS_ROWS)
    value += bias4({{row}}u * COLUMNS + column, lanes);
    #endfor
  #endif
  #if has.node_table
    value += node_table4(row % NODES * COLUMNS + column, lanes) + step_table4(row / NODES * COLUMNS + column, lanes);
  #endif
  #if has.addend
    value += addend4(row * OUTPUT_STRIDE + column, lanes);
  #endif
  #if drops
    value *= dropout(at);
  #endif

  #if finish == "relu" or finish == "layer_norm"
    value = max(value, vec4f());
  #elif finish == "sigmoid" or finish == "blend"
    value = sigmoid(value);
  #elif finish == "relu_gradient"
    value = where_positive(gate4(at, lanes), value);
  #elif finish == "sigmoid_gradient"
    let gate = gate4(at, lanes);
    value *= gate * (1.0 - gate);
  #elif finish == "blend_gradient"
    value += blend_gradient4(at, lanes) * ({{ "1.0 - " if complement }}gate4(at, lanes));
  #elif finish == "pool_gradient"
    // Rows are (sample, node, step), and the pool summed over the nodes.
    let pooled_row = row / (NODES * STEPS) * STEPS + row % STEPS;
    value += pool_weights(row / STEPS % NODES) * pool_gradient4(pooled_row * COLUMNS + column, lanes);
  #endif
    return keep(value, select(0u, lanes, is_inside(any_row, any_column)));
}

fn finish_block(tile: Tile, row: u32, column: u32, block: mat4x4f) -> mat4x4f {
    return mat4x4f(
  #for r in range(4)
        finish(tile, row + {{r}}u, column, block[{{r}}]),
  #endfor
    );
}

fn store(tile: Tile, row: u32, column: u32, value: vec4f) {
    if is_inside(row, column) {
        let at = output_index(tile, row, column);
        let lanes = COLUMNS - column;
  #if finish == "blend"
        set_out4(at, lanes, mix(a_more4(at, lanes), a4(at, lanes), value));
    #if has.kept
        set_kept4(at, lanes, value);
    #endif
  #else
        set_out4(at, lanes, value);
  #endif
    }
}

  #if finish == "layer_norm"
fn row_totals(block: mat4x4f) -> vec4f {
    return vec4f(total(block[0]), total(block[1]), total(block[2]), total(block[3]));
}

// The squared distances of four rows from their means.
fn row_spreads(block: mat4x4f, column: u32, mean: vec4f) -> vec4f {
    let lanes = COLUMNS - min(column, COLUMNS);
    #for r in range(4)
    let deviation{{r}} = keep(block[{{r}}] - mean[{{r}}], lanes);
    #endfor
    return row_totals(mat4x4f(deviation0 * deviation0, deviation1 * deviation1, deviation2 * deviation2, deviation3 * deviation3));
}

fn store_normalised(tile: Tile, row: u32, column: u32, value: vec4f, mean: f32, inverse_spread: f32) {
    if is_inside(row, column) {
        let at = output_index(tile, row, column);
        let lanes = COLUMNS - column;
        set_out4(at, lanes, fma((value - mean) * inverse_spread, gain4(column, lanes), offset4(column, lanes)));
    #if has.kept
        set_kept4(at, lanes, value);
        if column == 0u {
            set_moments(2u * row, mean);
            set_moments(2u * row + 1u, inverse_spread);
        }
    #endif
    }
}

  #elif finish == "moments"
// How many of the four rows from `row` on exist.
fn rows_from(row: u32) -> u32 {
    return min(4u, args.rows - min(row, args.rows));
}

fn column_totals(block: mat4x4f) -> vec4f {
    return (block[0] + block[1]) + (block[2] + block[3]);
}

fn column_spreads(block: mat4x4f, row: u32, mean: vec4f) -> vec4f {
    var sum = vec4f();
    #for r in range(4)
    sum += select(vec4f(), (block[{{r}}] - mean) * (block[{{r}}] - mean), row + {{r}}u < args.rows);
    #endfor
    return sum;
}

fn held_rows(tile: Tile, thread: u32) -> f32 {
    return f32({% for i in range(HELD_ROWS) %}rows_from(tile.row + block_row(thread, {{i}}u)){{ " + " if not loop.last }}{% endfor %});
}

// Merges each thread's mean and squared deviations into the tile's. Sums of squares would cancel when the mean is large.
fn store_moments(tile: Tile, thread: u32, column: u32, mean: vec4f, spread: vec4f) {
    workgroupBarrier();
    scratch[thread] = mean;
    scratch[THREADS + thread] = spread;
    workgroupBarrier();
    if thread < ROW_THREADS && column < COLUMNS {
        var count = held_rows(tile, thread);
        var tile_mean = mean;
        var tile_spread = spread;
        for (var other = thread + ROW_THREADS; other < THREADS; other += ROW_THREADS) {
            let more = held_rows(tile, other);
            let gap = scratch[other] - tile_mean;
            let share = more / (count + more);
            tile_mean += gap * share;
            tile_spread += scratch[THREADS + other] + gap * gap * count * share;
            count += more;
        }
        let at = tile.row / TILE_ROWS * 2u * COLUMNS + column;
        set_partials4(at, COLUMNS - column, tile_mean);
        set_partials4(at + COLUMNS, COLUMNS - column, tile_spread);
    }
}

  #elif finish == "batch_norm_gradient"
// Stores the gradient of a raw input from that of its activation. Returns its share in those of the scale and shift.
fn store_raw_gradient(tile: Tile, row: u32, any_column: u32, gradient: vec4f) -> mat2x4f {
    let column = min(any_column, (COLUMNS - 1u) & ~3u);
    let lanes = COLUMNS - column;
    let centred = gate4(output_index(tile, min(row, args.rows - 1u), column), lanes) - affine4(column, lanes);
    let scale = affine4(COLUMNS + column, lanes);
    let passed = where_positive(fma(centred, scale, affine4(2u * COLUMNS + column, lanes)), gradient);
    store(tile, row, any_column, passed * scale);
    return mat2x4f(passed * centred, passed);
}

fn store_affine_gradient(tile: Tile, thread: u32, column: u32, shares: mat2x4f) {
    let of_scale = column_sum(shares[0], thread);
    let of_shift = column_sum(shares[1], thread);
    if thread < ROW_THREADS && column < COLUMNS {
        let at = tile.row / TILE_ROWS * 3u * COLUMNS + column;
        let lanes = COLUMNS - column;
        set_partials4(at, lanes, -of_shift * affine4(COLUMNS + column, lanes));
        set_partials4(at + COLUMNS, lanes, of_scale);
        set_partials4(at + 2u * COLUMNS, lanes, of_shift);
    }
}
  #endif
#endmacro

#macro epilogue()
  #for i in range(HELD_ROWS)
    let row{{i}} = tile.row + block_row(thread, {{i}}u);
  #endfor
  #for j in range(HELD_COLUMNS)
    let column{{j}} = tile.column + block_column(thread, {{j}}u);
    #for i in range(HELD_ROWS)
    let block{{i}}_{{j}} = finish_block(tile, row{{i}}, column{{j}}, sum{{i}}_{{j}});
    #endfor
    #if has.b_sums
    if row0 == 0u && column{{j}} < COLUMNS {
        set_b_sums4(tile.part * COLUMNS + column{{j}}, COLUMNS - column{{j}}, b_sum{{j}});
    }
    #endif

    #if finish == "batch_norm_gradient"
    var shares{{j}} = mat2x4f();
      #for i in range(HELD_ROWS)
        #for r in range(4)
    shares{{j}} += store_raw_gradient(tile, row{{i}} + {{r}}u, column{{j}}, block{{i}}_{{j}}[{{r}}]);
        #endfor
      #endfor
    store_affine_gradient(tile, thread, column{{j}}, shares{{j}});
    #elif finish != "layer_norm"
      #for i in range(HELD_ROWS)
        #for r in range(4)
    store(tile, row{{i}} + {{r}}u, column{{j}}, block{{i}}_{{j}}[{{r}}]);
        #endfor
      #endfor
    #endif

    #if finish == "moments"
    let mean{{j}} = ({% for i in range(HELD_ROWS) %}column_totals(block{{i}}_{{j}}){{ " + " if not loop.last }}{% endfor %}) / max(held_rows(tile, thread), 1.0);
    let spread{{j}} = {% for i in range(HELD_ROWS) %}column_spreads(block{{i}}_{{j}}, row{{i}}, mean{{j}}){{ " + " if not loop.last }}{% endfor %};
    store_moments(tile, thread, column{{j}}, mean{{j}}, spread{{j}});
    #endif
  #endfor

  #if finish == "layer_norm"
    // The tile spans whole rows.
    #for i in range(HELD_ROWS)
    let mean{{i}} = row_sum({% for j in range(HELD_COLUMNS) %}row_totals(block{{i}}_{{j}}){{ " + " if not loop.last }}{% endfor %}, thread) / f32(COLUMNS);
    let spread{{i}} = row_sum({% for j in range(HELD_COLUMNS) %}row_spreads(block{{i}}_{{j}}, column{{j}}, mean{{i}}){{ " + " if not loop.last }}{% endfor %}, thread);
    let inverse_spread{{i}} = inverseSqrt(spread{{i}} / f32(COLUMNS) + args.epsilon);
      #for j in range(HELD_COLUMNS)
        #for r in range(4)
    store_normalised(tile, row{{i}} + {{r}}u, column{{j}}, block{{i}}_{{j}}[{{r}}], mean{{i}}[{{r}}], inverse_spread{{i}}[{{r}}]);
        #endfor
      #endfor
    #endfor
  #endif
#endmacro
