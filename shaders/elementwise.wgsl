// A function of one or two numbers, on each element; or its gradient.

// The value, and its derivatives by `a` and by `b`.
fn evaluate(a: f32, b: f32) -> vec3f {
#if function == "add"
    return vec3f(a + b, 1.0, 1.0);
#elif function == "subtract"
    return vec3f(a - b, 1.0, -1.0);
#elif function == "multiply"
    return vec3f(a * b, b, a);
#elif function == "maximum"
    return select(vec3f(b, 0.0, 1.0), vec3f(a, 1.0, 0.0), a > b);
#elif function == "inversesqrt"
    return vec3f(inverseSqrt(a), -0.5 * inverseSqrt(a) / a, 0.0);
#elif function == "relu"
    return select(vec3f(), vec3f(a, 1.0, 0.0), a > 0.0);
#elif function == "elu"
    let decay = exp(min(a, 0.0));
    return vec3f(select(decay - 1.0, a, a > 0.0), decay, 0.0);
#elif function == "exp"
    return vec3f(exp(a), exp(a), 0.0);
#elif function == "tanh"
    // Some drivers give NaN for large arguments.
    let value = tanh(clamp(a, -15.0, 15.0));
    return vec3f(value, 1.0 - value * value, 0.0);
#elif function == "sigmoid"
    let value = sigmoid(vec4f(a)).x;
    return vec3f(value, value * (1.0 - value), 0.0);
#endif
}

fn run(group: u32, thread: u32) {
    let at = group * THREADS + thread;
    if at < args.items {
        let result = evaluate(x(at), {{ "other(at % args.period)" if has.other else "0.0" }});
#if has.y
        set_y(at, result.x);
#else
        set_of_x(at, gradient(at) * result.y);
#endif
#if has.of_other
        set_of_other(at, gradient(at) * result.z);
#endif
    }
}
