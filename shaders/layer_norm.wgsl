// Layer norm on its own, and the gradient of any layer norm. ROW_THREADS threads share a row and hold HELD quads of it
// each. A workgroup takes TURNS rows for each of its rows of threads.

#include "reduce.wgsl"

const ROWS_AT_ONCE = THREADS / ROW_THREADS;

fn run(group: u32, thread: u32) {
#for h in range(HELD)
    let is_real{{h}} = ({{h}}u * ROW_THREADS + thread % ROW_THREADS) * 4u < WIDTH;
    let column{{h}} = min(({{h}}u * ROW_THREADS + thread % ROW_THREADS) * 4u, (WIDTH - 1u) & ~3u);
    let lanes{{h}} = WIDTH - column{{h}};
    let real_lanes{{h}} = select(0u, lanes{{h}}, is_real{{h}});
    let gains{{h}} = gain4(column{{h}}, lanes{{h}});
  #if has.gradient
    var of_gain{{h}} = vec4f();
    var of_offset{{h}} = vec4f();
  #else
    let offsets{{h}} = offset4(column{{h}}, lanes{{h}});
  #endif
#endfor

    for (var turn = 0u; turn < TURNS; turn++) {
        let any_row = (group * TURNS + turn) * ROWS_AT_ONCE + thread / ROW_THREADS;
        let exists = any_row < args.rows;
        let row = min(any_row, args.rows - 1u);
#for h in range(HELD)
        let at{{h}} = row * WIDTH + column{{h}};
        let value{{h}} = keep(x4(at{{h}}, lanes{{h}}), real_lanes{{h}});
#endfor

#if has.gradient
        let mean = moments(2u * row);
        let inverse = moments(2u * row + 1u);
        var sum = vec4f();
        var along = vec4f();
  #for h in range(HELD)
        let incoming{{h}} = keep(gradient4(at{{h}}, lanes{{h}}), select(0u, real_lanes{{h}}, exists));
        let normal{{h}} = (value{{h}} - mean) * inverse;
        let scaled{{h}} = incoming{{h}} * gains{{h}};
        sum += scaled{{h}};
        along = fma(scaled{{h}}, normal{{h}}, along);
        of_gain{{h}} = fma(incoming{{h}}, normal{{h}}, of_gain{{h}});
        of_offset{{h}} += incoming{{h}};
  #endfor
        let means = row_sum(vec4f(total(sum), total(along), 0.0, 0.0), thread) / f32(WIDTH);
  #for h in range(HELD)
        if exists && is_real{{h}} {
            let passed = inverse * (scaled{{h}} - means.x - normal{{h}} * means.y);
            set_x_gradient4(at{{h}}, lanes{{h}}, {{ "where_positive(value" ~ h ~ ", passed)" if rectified else "passed" }});
        }
  #endfor

#else
        let mean = total(row_sum({% for h in range(HELD) %}value{{h}}{{ " + " if not loop.last }}{% endfor %}, thread)) / f32(WIDTH);
        var squares = vec4f();
  #for h in range(HELD)
        let centred{{h}} = keep(value{{h}} - mean, real_lanes{{h}});
        squares = fma(centred{{h}}, centred{{h}}, squares);
  #endfor
        let inverse = inverseSqrt(total(row_sum(squares, thread)) / f32(WIDTH) + args.epsilon);
  #for h in range(HELD)
        if exists && is_real{{h}} {
            set_y4(at{{h}}, lanes{{h}}, fma(centred{{h}} * inverse, gains{{h}}, offsets{{h}}));
        }
  #endfor
        if exists && thread % ROW_THREADS == 0u {
            set_moments(2u * row, mean);
            set_moments(2u * row + 1u, inverse);
        }
#endif
    }

#if has.gradient
  #for h in range(HELD)
    of_gain{{h}} = column_sum(of_gain{{h}}, thread);
    of_offset{{h}} = column_sum(of_offset{{h}}, thread);
    if thread < ROW_THREADS && is_real{{h}} {
        set_partials4(group * 2u * WIDTH + column{{h}}, lanes{{h}}, of_gain{{h}});
        set_partials4((group * 2u + 1u) * WIDTH + column{{h}}, lanes{{h}}, of_offset{{h}});
    }
  #endfor
#endif
}
