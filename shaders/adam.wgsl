// Adam. With loss scaling, a check for overflow comes before the update, and a new scale after it.
// `scaling` holds the scale, the steps since it changed, and whether this step's gradients overflowed.

fn run(group: u32, thread: u32) {
#if has.gradients
    let at = (group * THREADS + thread) * 4u;
    if at >= args.elements {
        return;
    }
    let lanes = args.elements - at;
    var gradient = gradients4(at, lanes);
#endif

#if has.values
  #if has.scaling
    if scaling(2u) > 0.0 {
        return;
    }
    gradient /= scaling(0u);
  #endif
    let mean = mix(first4(at, lanes), gradient, args.take_first);
    let square = mix(second4(at, lanes), gradient * gradient, args.take_second);
    set_first4(at, lanes, mean);
    set_second4(at, lanes, square);
    let kept = values4(at, lanes){{ " * settings(2u)" if SETTINGS == 3 }};
    set_values4(at, lanes, kept - settings(0u) * mean / (sqrt(square) + settings(1u)));

#elif has.gradients
    // A compiler may assume that no number is infinite, so the test is on the bits. All writers agree on the value.
    const EXPONENT = vec4u(0x7f800000u);
    if any((bitcast<vec4u>(gradient) & EXPONENT) == EXPONENT) {
        set_scaling(2u, 1.0);
    }

#else
    let calm_steps = scaling(1u) + 1.0;
    let factor = select(select(1.0, 2.0, calm_steps == f32(PATIENCE)), 0.5, scaling(2u) > 0.0);
    set_scaling(0u, min(scaling(0u) * factor, args.largest));
    set_scaling(1u, select(0.0, calm_steps, factor == 1.0));
    set_scaling(2u, 0.0);
#endif
}
