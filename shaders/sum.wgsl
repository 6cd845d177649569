// The second stage of reductions: adds up partial results, in a fixed order. One dispatch serves several jobs.
// A job's workgroups are `strips` rows of threads, each of which takes every `strips`-th part of one quad.

var<workgroup> scratch: array<vec4f, THREADS>;

#for job in jobs
  #set n = loop.index0
fn job{{n}}(group: u32, thread: u32) {
    const QUADS = THREADS / {{job.strips}}u;
    const ROW_QUADS = ({{job.width}}u + 3u) / 4u;
    let quad = group * QUADS + thread % QUADS;
    let row = quad / ROW_QUADS;
    let column = quad % ROW_QUADS * 4u;
    let lanes = {{job.width}}u - column;
    var sum = vec4f();
    if row < args.rows{{n}} {
        for (var part = thread / QUADS; part < args.parts{{n}}; part += {{job.strips}}u) {
            sum += partials{{n}}_4(part * args.part_stride{{n}} + {{job.start}}u + row * {{job.width}}u + column, lanes);
        }
    }
  #if job.strips > 1
    scratch[thread] = sum;
    workgroupBarrier();
    if thread < QUADS {
        for (var other = thread + QUADS; other < THREADS; other += QUADS) {
            sum += scratch[other];
        }
    }
  #endif
    if thread < QUADS && row < args.rows{{n}} {
        set_total{{n}}_4(row * {{job.total_stride}}u + {{job.total_column}}u + column, lanes, sum);
    }
}
#endfor

fn run(group: u32, thread: u32) {
#for job in jobs
    if group - args.first{{loop.index0}} < args.groups{{loop.index0}} {
        job{{loop.index0}}(group - args.first{{loop.index0}}, thread);
    }
#endfor
}
