// The sparse half of a Chebyshev graph convolution, with the attention Hadamard product formed in registers.
// A workgroup takes one node of one sample and walks its neighbours. Each thread holds HELD quads of the node's
// signal [STEPS, CHANNELS]; a signal too long for that is dealt out to PARTS workgroups.

const ROW_QUADS = (CHANNELS + 3u) / 4u;
const QUADS = STEPS * ROW_QUADS;
const SIGNAL = STEPS * CHANNELS;

#if has.attention_gradient
// Threads' shares in the dot products of this many cells wait here. An odd stride spreads a column over the banks.
const CHUNK = 8u;
const STRIDE = THREADS | 1u;
var<workgroup> dots: array<f32, CHUNK * STRIDE>;
#endif

fn run(group: u32, thread: u32) {
    let part = group % PARTS;
    let node = group / PARTS % NODES;
    let sample = group / (PARTS * NODES);
#for h in range(HELD)
    let is_real{{h}} = (part * HELD + {{h}}u) * THREADS + thread < QUADS;
    let quad{{h}} = min((part * HELD + {{h}}u) * THREADS + thread, QUADS - 1u);
    let lanes{{h}} = CHANNELS - quad{{h}} % ROW_QUADS * 4u;
    let in_x{{h}} = quad{{h}} / ROW_QUADS * CHANNELS + quad{{h}} % ROW_QUADS * 4u;
    let in_z{{h}} = quad{{h}} / ROW_QUADS * TERMS * CHANNELS + quad{{h}} % ROW_QUADS * 4u;
#endfor
    let own = (sample * NODES + node) * SIGNAL;

#if has.z
  #for h in range(HELD)
    #for k in range(TERMS)
    var sum{{h}}_{{k}} = vec4f();
    #endfor
  #endfor
    let end = by_column(node + 1u);
    for (var entry = by_column(node); entry < end; entry++) {
        let cell = entry - NODES - 1u;
        let source = (sample * NODES + by_column(entry)) * SIGNAL;
        let share = args.factor{{ " * attention(sample * CELLS + cell)" if has.attention }};
  #for k in range(TERMS)
        let weight{{k}} = vec4f(share * polynomials(cell * TERMS + {{k}}u));
  #endfor
  #for h in range(HELD)
        let signal{{h}} = x4(source + in_x{{h}}, lanes{{h}});
    #for k in range(TERMS)
        sum{{h}}_{{k}} = fma(weight{{k}}, signal{{h}}, sum{{h}}_{{k}});
    #endfor
  #endfor
    }
  #for h in range(HELD)
    if is_real{{h}} {
    #for k in range(TERMS)
        set_z4(own * TERMS + in_z{{h}} + {{k}}u * CHANNELS, lanes{{h}}, sum{{h}}_{{k}});
    #endfor
    }
  #endfor

#else
  #for h in range(HELD)
    var sum{{h}} = vec4f();
    #if has.attention_gradient
    let signal{{h}} = select(vec4f(), x4(own + in_x{{h}}, lanes{{h}}), is_real{{h}});
    #endif
  #endfor
    let first = by_row(node);
    let cells = (by_row(node + 1u) - first) / 2u;
    for (var index = 0u; index < cells; index++) {
        let cell = by_row(first + 2u * index + 1u);
        let reached = (sample * NODES + by_row(first + 2u * index)) * SIGNAL * TERMS;
        let share = vec4f({{ "attention(sample * CELLS + cell)" if has.attention else "1.0" }});
  #for h in range(HELD)
        var mixed{{h}} = vec4f();
  #endfor
  #for k in range(TERMS)
        // Most cells of a matrix polynomial belong to the highest term alone.
        let weight{{k}} = args.factor * polynomials(cell * TERMS + {{k}}u);
        if weight{{k}} != 0.0 {
    #for h in range(HELD)
            mixed{{h}} = fma(vec4f(weight{{k}}), z_gradient4(reached + in_z{{h}} + {{k}}u * CHANNELS, lanes{{h}}), mixed{{h}});
    #endfor
        }
  #endfor
  #for h in range(HELD)
        sum{{h}} = fma(share, mixed{{h}}, sum{{h}});
  #endfor
  #if has.attention_gradient
        let slot = index % CHUNK;
        dots[slot * STRIDE + thread] = total({% for h in range(HELD) %}signal{{h}} * mixed{{h}}{{ " + " if not loop.last }}{% endfor %});
        if slot + 1u == CHUNK || index + 1u == cells {
            workgroupBarrier();
            for (var waiting = thread; waiting <= slot; waiting += THREADS) {
                var whole = 0.0;
                for (var other = 0u; other < THREADS; other++) {
                    whole += dots[waiting * STRIDE + other];
                }
                set_attention_gradient((part * args.batch + sample) * CELLS + by_row(first + 2u * (index - slot + waiting) + 1u), whole);
            }
            workgroupBarrier();
        }
  #endif
    }
  #for h in range(HELD)
    if is_real{{h}} {
        set_x_gradient4(own + in_x{{h}}, lanes{{h}}, sum{{h}});
    }
  #endfor
#endif
}
