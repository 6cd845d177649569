//! Ends in a message when the system refuses memory, as under `ulimit -v`. Rust would abort.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;
use std::sync::Once;

const MESSAGE: &str = "error: the machine ran out of memory; lower --batch-size or --memory, or use fewer readings. \
                       A run that was under way goes on with --resume\n";

struct Explaining;

#[global_allocator]
static ALLOCATOR: Explaining = Explaining;

fn granted(memory: *mut u8) -> *mut u8 {
    static TOLD: Once = Once::new();
    if memory.is_null() {
        // Standard error has no buffer, so this allocates nothing.
        TOLD.call_once(|| _ = std::io::stderr().write_all(MESSAGE.as_bytes()));
        std::process::exit(1);
    }
    memory
}

// SAFETY: each call goes to the system's allocator unchanged, and `granted` neither unwinds nor alters a pointer.
unsafe impl GlobalAlloc for Explaining {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` needs.
        granted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        granted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: `memory` came from `System`, with this layout.
        granted(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as for `realloc`.
        unsafe { System.dealloc(memory, layout) }
    }
}
