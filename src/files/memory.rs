//! Large buffers.

use std::io;

/// Zeros whose pages the system supplies on first use, by whichever thread uses them.
pub fn zeroed<T: Copy + Default>(count: usize) -> io::Result<Vec<T>> {
    // Such memory is only to be had from a call that aborts when there is none.
    Vec::<T>::new().try_reserve_exact(count)?;
    let mut zeros = vec![T::default(); count];
    prefer_huge_pages(&mut zeros);
    Ok(zeros)
}

/// Faults on small pages take as long as parsing what is put in them.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<T>(buffer: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = buffer.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let length = size_of_val(buffer).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range lies within `buffer`, and this advice changes neither its contents nor its protection.
        unsafe { libc::madvise(start.add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<T>(_: &mut [T]) {}
