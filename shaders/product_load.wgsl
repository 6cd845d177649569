// How a product reads its two sides. `a_quad` and `b_quad` give four elements along whichever axis is contiguous in
// storage; `row` and `column` below are storage's own, whether or not the side is transposed.

#for side in sides
  #set name = side.name
  #set load = side.load

// Up to `lanes` elements that lie side by side in one tensor.
fn {{name}}_run(batch: u32, row: u32, column: u32, lanes: u32) -> vec4f {
  #if load.kind == "strided"
    let start = {{load.start}}u + batch * {{load.batch_stride}}u + row * {{load.row_stride}}u;
    #if load.segment
    let at = start + column / {{load.segment}}u * {{load.segment_stride}}u + column % {{load.segment}}u * {{load.step}}u;
    #else
    let at = start + column * {{load.step}}u;
    #endif
    var value = {{name}}4(at, lanes);
    #if has[name ~ "_affine"]
    // Rows of (mean, scale, shift): batch norm on the way forward, and what it adds to a gradient on the way back.
    let mean = {{name}}_affine4(column, lanes);
    let scale = {{name}}_affine4({{load.row_stride}}u + column, lanes);
    let shift = {{name}}_affine4(2u * {{load.row_stride}}u + column, lanes);
      #if has[name ~ "_raw"]
    value += fma({{name}}_raw4(at, lanes) - mean, scale, shift);
      #else
    value = max(fma(value - mean, scale, shift), vec4f());
      #endif
    #endif
    return value{{ " * dropout(at)" if side.drops }};

  #elif load.kind == "joined"
    if column < {{load.width}}u {
        return {{name}}4(row * {{load.width}}u + column, lanes);
    }
    return {{name}}_more4(row * {{load.width}}u + column - {{load.width}}u, lanes);

  #elif load.kind == "window"
    // A time convolution's input without an im2col buffer: three steps of the rectified signal, then the shortcut.
    let tap = column / {{load.width}}u;
    let centre = row * {{load.stride}}u;
    if tap >= 3u {
        return {{name}}_more4(centre * {{load.shortcut_width}}u + column - 3u * {{load.width}}u, lanes);
    }
    let inside = centre % {{load.steps}}u + tap - 1u < {{load.steps}}u;
    let value = {{name}}4(select(centre, centre + tap - 1u, inside) * {{load.width}}u + column % {{load.width}}u, lanes);
    return select(vec4f(), max(value, vec4f()), inside);

  #elif load.kind == "spread"
    // The transpose of a window: for an input step and each tap, the output step that read it, if one did.
    let tap = {{load.first_tap}}u + column / {{load.width}}u;
    let centre = row % {{load.steps}}u + 1u - tap;
    let inside = centre < {{load.steps}}u && centre % {{load.stride}}u == 0u;
    let output_row = select(row, row + 1u - tap, inside) / {{load.stride}}u;
    return select(vec4f(), {{name}}4(output_row * {{load.width}}u + column % {{load.width}}u, lanes), inside);
  #endif
}

// Past the last row or column of the output it repeats an earlier one, whose result is dropped. Past the depth it is zero.
fn {{name}}_quad(batch: u32, outer: u32, depth: u32) -> vec4f {
    let outers = {{ "args.rows" if name == "a" else "COLUMNS" }};
  #if side.depth_first
    let row = min(outer, outers - 1u);
    let column = {{ "min(depth, (args.depth - 1u) & ~3u)" if ragged_depth else "depth" }};
    let lanes = {{ "args.depth - column" if ragged_depth else "4u" }};
  #else
    let row = {{ "min(depth, args.depth - 1u)" if ragged_depth else "depth" }};
    let column = min(outer, (outers - 1u) & ~3u);
    let lanes = outers - column;
  #endif
  #if side.scattered
    let quad = vec4f(
    #for lane in range(4)
        {{name}}_run(batch, row, column + min({{lane}}u, lanes - 1u), 1u).x,
    #endfor
    );
  #else
    let quad = {{name}}_run(batch, row, column, lanes);
  #endif
  #if ragged_depth
    return keep(quad, select(0u, {{ "lanes" if side.depth_first else "4u" }}, depth < args.depth));
  #else
    return quad;
  #endif
}
#endfor
