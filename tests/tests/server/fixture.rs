//! The server that most tests talk to.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use mcpwire::Limits;
use mcpwire::prelude::*;

pub(crate) fn server() -> Server {
    [echo, add, sleep, count, running]
        .into_iter()
        .fold(Server::new("test", "1.2"), Server::tool)
        .state(Sleepers::default())
}

pub(crate) fn limited(change: impl FnOnce(&mut Limits)) -> Server {
    let mut limits = Limits::default();
    change(&mut limits);
    server().limits(limits)
}

type Sleepers = AtomicUsize;

#[tool(inline)]
pub(crate) fn echo(text: &str) -> &str {
    text
}

#[tool(inline)]
fn add(a: i64, b: i64) -> i64 {
    a + b
}

#[tool]
async fn sleep(ms: u64, sleepers: State<Sleepers>) -> u64 {
    struct Awake(State<Sleepers>);
    impl Drop for Awake {
        fn drop(&mut self) {
            self.0.fetch_sub(1, Ordering::SeqCst);
        }
    }
    sleepers.fetch_add(1, Ordering::SeqCst);
    let _awake = Awake(sleepers);
    tokio::time::sleep(Duration::from_millis(ms)).await;
    ms
}

/// How many calls of `sleep` have begun and not ended.
#[tool(inline)]
fn running(sleepers: State<Sleepers>) -> usize {
    sleepers.load(Ordering::SeqCst)
}

/// Reports each step as progress, 10 ms apart.
#[tool]
async fn count(steps: Vec<f64>, context: &Context) -> &'static str {
    for step in steps {
        context.progress_with_message(step, Some(10.0), "counting");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    "counted"
}
