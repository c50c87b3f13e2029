//! Prints what a mark takes, in nanoseconds, as `boards/virtual/marks/cost.c` does for C.

use std::time::Instant;

const MARKS: u32 = 20;

fn main() -> std::io::Result<()> {
    let _attached = dovetrace_marks::attach()?;
    let mut batches = [(); 101].map(|()| {
        let start = Instant::now();
        (0..MARKS).for_each(|_| dovetrace_marks::mark("control"));
        start.elapsed() / MARKS
    });
    batches.sort_unstable();
    println!("{:6}  dovetrace_marks::mark()", batches[batches.len() / 2].as_nanos());
    Ok(())
}
