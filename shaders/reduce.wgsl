// Sums across a workgroup whose threads form rows of ROW_THREADS. The order is fixed, so the bits are too.
// Every thread must make the same calls. Between them, a kernel may use `scratch` for itself.

var<workgroup> scratch: array<vec4f, SCRATCH>;

// The sum over the threads of this thread's row.
fn row_sum(value: vec4f, thread: u32) -> vec4f {
    var sum = value;
#if ROW_THREADS > 1 and shuffles
    for (var distance = 1u; distance < ROW_THREADS; distance *= 2u) {
        sum += subgroupShuffleXor(sum, distance);
    }
#elif ROW_THREADS > 1
    workgroupBarrier();
    scratch[thread] = value;
    workgroupBarrier();
    let first = thread - thread % ROW_THREADS;
    sum = scratch[first];
    for (var other = 1u; other < ROW_THREADS; other++) {
        sum += scratch[first + other];
    }
#endif
    return sum;
}

// The sum over all rows. Only the threads of the first row get it.
fn column_sum(value: vec4f, thread: u32) -> vec4f {
    var sum = value;
#if THREADS > ROW_THREADS
    workgroupBarrier();
    scratch[thread] = value;
    workgroupBarrier();
  #if THREADS > 16 * ROW_THREADS
    // Eight rows take a share each first, which shortens the longest chain of loads.
    const LEFT = 8u * ROW_THREADS;
    if thread < LEFT {
        for (var other = thread + LEFT; other < THREADS; other += LEFT) {
            sum += scratch[other];
        }
        scratch[thread] = sum;
    }
    workgroupBarrier();
  #else
    const LEFT = THREADS;
  #endif
    if thread < ROW_THREADS {
        for (var other = thread + ROW_THREADS; other < LEFT; other += ROW_THREADS) {
            sum += scratch[other];
        }
    }
#endif
    return sum;
}

// As `column_sum`, for the threads of every row.
fn column_sum_for_all(value: vec4f, thread: u32) -> vec4f {
    let sum = column_sum(value, thread);
    workgroupBarrier();
    if thread < ROW_THREADS {
        scratch[thread] = sum;
    }
    workgroupBarrier();
    return scratch[thread % ROW_THREADS];
}
