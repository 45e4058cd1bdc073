//! A quick table of every contender on every shape.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    time::{Duration, Instant},
};

use clap::{Parser, builder::PossibleValuesParser};
use mcpwire_benches::{
    inputs::shapes,
    table::{Column, Table},
};
use parsers::contenders;

/// Prints the best of seven interleaved runs, and the allocations, for parsing one `tools/call`.
#[derive(Parser)]
struct Args {
    /// Only these shapes.
    #[arg(short, long, value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(shapes().iter().map(|shape| shape.name)))]
    shapes: Vec<String>,
    /// Only these contenders.
    #[arg(short, long, value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(contenders().iter().map(|contender| contender.name)))]
    contenders: Vec<String>,
    /// The length of each run.
    #[arg(long, default_value_t = 40)]
    millis: u64,
}

fn main() {
    let args = Args::parse();
    let selects = |names: &[String], name: &str| names.is_empty() || names.iter().any(|each| each == name);
    let (mut shapes, mut contenders) = (shapes(), contenders());
    shapes.retain(|shape| selects(&args.shapes, shape.name));
    contenders.retain(|contender| selects(&args.contenders, contender.name));

    let headings = shapes.iter().map(|shape| format!("{}, {} B", shape.name, shape.json.len()));
    let mut times = Table::new("Parsing, ns", headings.clone().map(Column::Cost).collect());
    let mut allocations = Table::new("Parsing, allocations", headings.map(Column::Count).collect());
    for (column, shape) in shapes.iter().enumerate() {
        for _ in 0..7 {
            for contender in &mut contenders {
                let name = contender.name;
                let Some(mut work) = contender.prepare(shape) else { continue };
                times.record(name, column, nanoseconds(&mut work, Duration::from_millis(args.millis)));
                ALLOCATIONS.set(0);
                work();
                allocations.record(name, column, ALLOCATIONS.get() as f64);
            }
        }
    }
    println!("{times}\n{allocations}");
}

/// The mean time of `work`, in growing batches so that the clock is seldom read.
fn nanoseconds(mut work: impl FnMut(), length: Duration) -> f64 {
    let start = Instant::now();
    let mut runs = 0_u64;
    loop {
        let batch = runs / 4 + 1;
        (0..batch).for_each(|_| work());
        runs += batch;
        let elapsed = start.elapsed();
        if elapsed >= length {
            return elapsed.as_nanos() as f64 / runs as f64;
        }
    }
}

thread_local! {
    /// Not an atomic, whose cost would count against the contenders that allocate.
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: every call goes to `System` unchanged, and the counter does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}
