// The per-channel part of batch norm. The per-element part is in the loads of whatever reads the activation.

#if has.correction
// One thread a channel: the gradients of the parameters, and the map `(raw - mean) * scale + shift` that gives the
// gradient which reaches each raw value through the batch's mean and variance.
fn run(group: u32, thread: u32) {
    let channel = group * THREADS + thread;
    if channel < WIDTH {
        let of_scale = affine_gradient(WIDTH + channel);
        let inverse = inverse_spread(channel);
        set_gamma_gradient(channel, of_scale * inverse);
        set_beta_gradient(channel, affine_gradient(2u * WIDTH + channel));
        set_correction(channel, affine(channel));
        set_correction(WIDTH + channel, -of_scale * affine(WIDTH + channel) * inverse * inverse * args.share);
        set_correction(2u * WIDTH + channel, affine_gradient(channel) * args.share);
    }
}

#else
#include "reduce.wgsl"

// One workgroup for four channels.
fn run(group: u32, thread: u32) {
    let column = group * 4u;
    let lanes = WIDTH - column;
  #if has.partials
    // Tiles' means are measured from the first tile's, so that nothing cancels when the mean is far from zero.
    let origin = partials4(column, lanes);
    var gaps = vec4f();
    var squares = vec4f();
    for (var tile = thread; tile * args.tile_rows < args.rows; tile += THREADS) {
        let count = f32(min(args.tile_rows, args.rows - tile * args.tile_rows));
        gaps += count * (partials4(tile * 2u * WIDTH + column, lanes) - origin);
    }
    let mean = origin + column_sum_for_all(gaps, thread) / f32(args.rows);
    for (var tile = thread; tile * args.tile_rows < args.rows; tile += THREADS) {
        let count = f32(min(args.tile_rows, args.rows - tile * args.tile_rows));
        let gap = partials4(tile * 2u * WIDTH + column, lanes) - mean;
        squares += partials4((tile * 2u + 1u) * WIDTH + column, lanes) + count * gap * gap;
    }
    let variance = column_sum(squares, thread) / f32(args.rows);
  #else
    let mean = moving4(column, lanes);
    let variance = moving4(WIDTH + column, lanes);
  #endif
    if thread == 0u {
        let inverse = inverseSqrt(variance + args.epsilon);
        set_inverse_spread4(column, lanes, inverse);
        set_affine4(column, lanes, mean);
        set_affine4(WIDTH + column, lanes, gamma4(column, lanes) * inverse);
        set_affine4(2u * WIDTH + column, lanes, beta4(column, lanes));
  #if has.partials and has.moving
        set_moving4(column, lanes, mix(mean, moving4(column, lanes), decay(0u)));
        set_moving4(WIDTH + column, lanes, mix(variance, moving4(WIDTH + column, lanes), decay(0u)));
  #endif
    }
}
#endif
