// Masked sums of the absolute, squared and relative errors and of 1; or the gradient of those sums under `weights`.

#include "reduce.wgsl"

fn run(group: u32, thread: u32) {
    var sums = vec4f();
    for (var at = group * TURNS * THREADS + thread; at < min(args.items, (group + 1u) * TURNS * THREADS); at += THREADS) {
        let is_observed = targets(at) > args.missing;
        let truth = select(0.0, targets(at), is_observed);
        let error = select(0.0, fma(forecasts(at), args.scale, args.shift) - truth, is_observed);
        let relative = f32(truth != 0.0) / select(1.0, abs(truth), truth != 0.0);
#if has.gradient
        set_gradient(at, args.scale * (sign(error) * (weights(0u) + relative * weights(2u)) + 2.0 * error * weights(1u)));
#else
        sums += vec4f(abs(error), error * error, abs(error) * relative, f32(is_observed));
#endif
    }
#if has.partials
    sums = column_sum(sums, thread);
    if thread == 0u {
        set_partials4(group * 4u, 4u, sums);
    }
#endif
}
