// Copies [outer, FIRST, SECOND, INNER] to [outer, SECOND, FIRST, INNER]. A thread moves one quad.

const QUADS = (INNER + 3u) / 4u;

fn run(group: u32, thread: u32) {
    let item = group * THREADS + thread;
    if item < args.items {
        let row = item / QUADS;
        let column = item % QUADS * 4u;
        let source_row = (row / (FIRST * SECOND) * FIRST + row % FIRST) * SECOND + row / FIRST % SECOND;
        set_destination4(row * INNER + column, INNER - column, source4(source_row * INNER + column, INNER - column));
    }
}
