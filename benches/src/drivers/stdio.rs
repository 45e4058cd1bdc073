//! Drives a server over its pipes from one thread, which must cost far less than any server.

use std::{
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use serde_json::Value;

use super::{
    Answer, Cores, Era, FIRST_ID, Program, Workload, answers::check_output_schema, process::Process,
};

/// A running server whose answer has been checked.
#[derive(Debug)]
pub struct Server {
    process: Process,
    /// One request, with its line ending.
    request: String,
    next_id: u32,
    /// Every line that it sent for one request.
    pub reply: String,
}

impl Server {
    /// Starts `program` for a run of about `length`, and checks one answer in full.
    pub fn start(
        program: &Program,
        answer: &Answer,
        workload: &Workload,
        cores: Cores,
        length: Duration,
    ) -> Result<Self> {
        let mut process = program.start(cores.measured, length * 2)?;
        rustix::io::ioctl_fionbio(&process.input, true)?;
        if let Answer::Result = answer {
            if workload.era == Era::Legacy {
                shake_hands(&mut process)?;
            }
            if let Some(tool) = workload.tool().filter(|_| workload.is_typed()) {
                check_output_schema(&ask(&mut process, &Workload::list().line())?, tool)?;
            }
        }
        let request = workload.line();
        let reply = ask(&mut process, &request)?;
        answer.check(workload, &request, &reply)?;
        Ok(Self { process, request, next_id: FIRST_ID + 1, reply })
    }

    /// The median time of a call when only one is in flight.
    pub fn round_trip(&mut self, length: Duration) -> Result<Duration> {
        self.pump(1, length / 10, |_| {})?;
        let mut ends = vec![Duration::ZERO];
        self.pump(1, length, |elapsed| ends.push(elapsed))?;
        let mut times: Vec<_> = ends.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let middle = times.len() / 2;
        Ok(*times.select_nth_unstable(middle).1)
    }

    /// Calls a second, with `window` of them in flight.
    pub fn rate(&mut self, window: usize, length: Duration) -> Result<f64> {
        self.pump(window, length / 10, |_| {})?;
        self.pump(window, length, |_| {})
    }

    /// Keeps the window full for `length`, then drains it. Tells `answered` when replies arrive.
    fn pump(&mut self, window: usize, length: Duration, mut answered: impl FnMut(Duration)) -> Result<f64> {
        let id_offsets: Vec<_> =
            self.request.match_indices(&FIRST_ID.to_string()).map(|(at, _)| at).collect();
        let mut requests = self.request.repeat(window).into_bytes();
        let mut unsent = 0..0;
        let mut tally = Tally::new(&self.reply);
        let mut buffer = vec![0; PIPE_SIZE];
        let (mut sent, mut elapsed, start) = (0, Duration::ZERO, Instant::now());

        while sent == 0 || elapsed < length || tally.calls() < sent {
            if unsent.is_empty() && (sent == 0 || elapsed < length) {
                let room = window - (sent - tally.calls());
                unsent = 0..room * self.request.len();
                for request in requests[unsent.clone()].chunks_exact_mut(self.request.len()) {
                    let mut digits = itoa::Buffer::new();
                    let id = digits.format(self.next_id).as_bytes();
                    id_offsets.iter().for_each(|&at| request[at..at + id.len()].copy_from_slice(id));
                    self.next_id += 1;
                }
                sent += room;
            }
            let (written, readable) = offer(&mut self.process, &requests[unsent.clone()])?;
            unsent.start += written;
            if readable {
                let read = self.process.output.read(&mut buffer)?;
                ensure!(read > 0, "{CLOSED}");
                let before = tally.calls();
                tally.feed(&buffer[..read])?;
                ensure!(tally.calls() <= sent, "the server sent more replies than it got calls");
                if tally.calls() > before {
                    elapsed = start.elapsed();
                    answered(elapsed);
                }
            }
        }
        let expected = sent * self.reply.len();
        ensure!(tally.bytes == expected, "{sent} calls brought {} bytes, not {expected}", tally.bytes);
        Ok(sent as f64 / elapsed.as_secs_f64())
    }
}

/// Writes what fits, and says how much that was and whether to read next.
///
/// A read may block only once all is written, or both sides could wait on full pipes.
fn offer(process: &mut Process, bytes: &[u8]) -> Result<(usize, bool)> {
    if bytes.is_empty() {
        return Ok((0, true));
    }
    let written = match process.input.write(bytes) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
        written => written?,
    };
    if written == bytes.len() {
        return Ok((written, true));
    }
    let mut pipes =
        [PollFd::new(&process.output, PollFlags::IN), PollFd::new(&process.input, PollFlags::OUT)];
    poll(&mut pipes, None)?;
    Ok((written, !pipes[0].revents().is_empty()))
}

/// Opens a 2025-11-25 session.
pub(super) fn shake_hands(process: &mut Process) -> Result<()> {
    ask(process, &format!("{INITIALIZE}\n"))?;
    Ok(writeln!(process.input, "{INITIALIZED}")?)
}

/// Sends one line, and returns the lines that come back, up to the first that has an id.
pub(super) fn ask(process: &mut Process, request: &str) -> Result<String> {
    let (mut unsent, mut early) = (request.as_bytes(), Vec::new());
    let mut buffer = vec![0; PIPE_SIZE];
    while !unsent.is_empty() {
        let (written, readable) = offer(process, unsent)?;
        unsent = &unsent[written..];
        if readable && !unsent.is_empty() {
            let read = process.output.read(&mut buffer)?;
            early.extend(&buffer[..read]);
        }
    }
    let mut lines = BufReader::new(early.chain(&mut process.output));
    let mut reply = String::new();
    loop {
        let start = reply.len();
        ensure!(lines.read_line(&mut reply)? > 0, "{CLOSED}");
        let message = serde_json::from_str::<Value>(&reply[start..]).unwrap_or_default();
        if message.get("method").is_none() || message.get("id").is_some() {
            return Ok(reply);
        }
    }
}

/// Counts answers by the lengths of their lines, which must be those of the answer that was checked.
struct Tally {
    lengths: Vec<usize>,
    last_length: usize,
    /// How many lines of one answer are as long as its last.
    last_per_call: usize,
    last_seen: usize,
    line_start: usize,
    bytes: usize,
}

impl Tally {
    fn new(reply: &str) -> Self {
        let mut lengths: Vec<_> = reply.split_inclusive('\n').map(str::len).collect();
        let last_length = lengths[lengths.len() - 1];
        let last_per_call = lengths.iter().filter(|&&length| length == last_length).count();
        lengths.dedup();
        Self { lengths, last_length, last_per_call, last_seen: 0, line_start: 0, bytes: 0 }
    }

    fn feed(&mut self, chunk: &[u8]) -> Result<()> {
        for at in memchr::memchr_iter(b'\n', chunk) {
            let end = self.bytes + at + 1;
            let length = end - std::mem::replace(&mut self.line_start, end);
            if length == self.last_length {
                self.last_seen += 1;
            } else {
                let tail = || String::from_utf8_lossy(&chunk[(at + 1).saturating_sub(length.min(400))..at]);
                ensure!(self.lengths.contains(&length), "an answer changed during the run: {}", tail());
            }
        }
        self.bytes += chunk.len();
        Ok(())
    }

    fn calls(&self) -> usize {
        self.last_seen / self.last_per_call
    }
}

/// The default on Linux, which hosts leave as it is.
const PIPE_SIZE: usize = 1 << 16;
const CLOSED: &str = "the server closed its output before it answered";
/// The request that opens a 2025-11-25 session.
pub const INITIALIZE: &str = concat!(
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","#,
    r#""capabilities":{},"clientInfo":{"name":"bench","version":"1.0.0"}}}"#,
);
/// The notification that follows its answer.
pub const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tally_counts_across_reads_and_refuses_another_line() {
        let reply = "event\nlonger event\nreply\n";
        let mut tally = Tally::new(reply);
        for chunk in reply.repeat(3).as_bytes().chunks(5) {
            tally.feed(chunk).unwrap();
        }
        assert_eq!(tally.calls(), 3);
        assert!(tally.feed(b"an error\n").unwrap_err().to_string().ends_with(": an error"));
    }
}
