// Measures an adapter's peaks: a copy, with ROUNDS of multiply-adds that the compiler cannot see through.

fn run(group: u32, thread: u32) {
    let at = (group * THREADS + thread) * 4u;
    let value = x4(at, 4u);
#for c in range(CHAINS)
    var chain{{c}} = value + {{c}}.0;
#endfor
    for (var round = 0u; round < ROUNDS; round++) {
#for _ in range(UNROLLED)
  #for c in range(CHAINS)
        chain{{c}} = fma(chain{{c}}, vec4f(args.half), vec4f(args.half));
  #endfor
#endfor
    }
    // Every chain ends at 1, and so adds nothing.
    set_y4(at, 4u, value{% for c in range(CHAINS) if ROUNDS %} + (chain{{c}} - 1.0){% endfor %});
}
