//! A quick table of every contender on every shape.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    error::Error,
    path::PathBuf,
    time::{Duration, Instant},
};

use clap::{Parser, builder::PossibleValuesParser};
use mcpwire_benches::{
    inputs::{replies, shapes},
    table::{Better, Table, label},
};
use parsers::contenders;

/// Prints the best of seven interleaved runs, and the allocations, for parsing one message.
#[derive(Parser)]
struct Args {
    /// Only these shapes.
    #[arg(short, long, value_delimiter = ',')]
    shapes: Vec<String>,
    /// Only these contenders.
    #[arg(short, long, value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(contenders().iter().map(|contender| contender.name)))]
    contenders: Vec<String>,
    /// The length of each run.
    #[arg(long, default_value_t = 40)]
    millis: u64,
    /// Also parse the replies in this folder, one to a file.
    #[arg(long, value_name = "DIR")]
    replies: Option<PathBuf>,
    /// Print the table of times alone, as JSON.
    #[arg(long)]
    json: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    let args = Args::parse();
    let selects = |names: &[String], name: &str| names.is_empty() || names.iter().any(|each| each == name);
    let (mut shapes, mut contenders) = (shapes(), contenders());
    shapes.extend(args.replies.as_deref().map(replies).transpose()?.unwrap_or_default());
    if let Some(unknown) = args.shapes.iter().find(|&name| shapes.iter().all(|shape| shape.name != *name)) {
        return Err(format!("there is no shape {unknown}").into());
    }
    shapes.retain(|shape| selects(&args.shapes, &shape.name));
    contenders.retain(|contender| selects(&args.contenders, contender.name));

    let mut times = Table::new("Nanoseconds for a message", Better::Less).with_floor("memcpy");
    let mut allocations = Table::new("Allocations for a message", Better::Unrelated);
    for shape in &shapes {
        let row = label(&shape.name, shape.json.len());
        for _ in 0..7 {
            for contender in &mut contenders {
                let name = contender.name;
                let Some(mut work) = contender.prepare(shape) else { continue };
                times.record(&row, name, nanoseconds(&mut work, Duration::from_millis(args.millis)));
                ALLOCATIONS.set(0);
                work();
                allocations.record(&row, name, ALLOCATIONS.get() as f64);
            }
        }
    }
    if args.json {
        println!("{}", serde_json::to_string(&[times])?);
    } else {
        println!("{times}\n{allocations}");
    }
    Ok(())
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
