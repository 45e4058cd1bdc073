//! Times the `mcpwire` command from its start to its end, with a server as its child.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Answer, Program, Workload, answers::check_result, stdio};

/// The median time of `mcpwire call`, or of `mcpwire list` if the workload calls no tool.
pub fn mcpwire(
    command: &Program,
    server: &Program,
    workload: &Workload,
    core: usize,
    length: Duration,
) -> Result<Duration> {
    let arguments = workload.arguments_file()?;
    let command = match workload.tool() {
        Some(tool) => command.with(["call", tool, "--arguments"]).with([arguments.path()]),
        None => command.with(["list"]),
    };
    let command = command.with(["--json", "--"]).with(&server.words);
    median(length, || command.output(core), |printed| check_result(workload, &serde_json::from_str(printed)?))
}

/// The median time to start the server and have it answer, with no command and no handshake.
pub fn floor(server: &Program, workload: &Workload, core: usize, length: Duration) -> Result<Duration> {
    let request = workload.line();
    let ask = || stdio::ask(&mut server.start(core, Duration::ZERO)?, &request);
    median(length, ask, |reply| Answer::Result.check(workload, &request, reply))
}

fn median(
    length: Duration,
    run: impl Fn() -> Result<String>,
    check: impl Fn(&str) -> Result<()>,
) -> Result<Duration> {
    let (mut times, start) = (Vec::new(), Instant::now());
    while times.is_empty() || start.elapsed() < length {
        let began = Instant::now();
        let answer = run()?;
        times.push(began.elapsed());
        check(&answer)?;
    }
    times.sort_unstable();
    Ok(times[times.len() / 2])
}
