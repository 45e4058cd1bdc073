//! The work that goes over pipes.

use anyhow::{Result, ensure};

use super::{Bench, LENGTH, Place, REPEATS, Usage, call, check_text, code, request, result};
use crate::{
    drivers::{Program, process::Process, stdio::ask},
    fixtures::{self, SMALL_TEXT},
    inputs,
};

pub(super) fn idle(bench: &Bench, words: &Program) -> Result<[[usize; 2]; 2]> {
    let resident = |server: &Process| anyhow::Ok([server.memory("VmRSS:")?, server.memory("RssAnon:")?]);
    let mut server = words.start(bench.core, LENGTH)?;
    ensure!(list(&mut server)? == 1, "the README's server has one tool");
    let listed = resident(&server)?;
    check_text(&ask(&mut server, &(call("count_words", &inputs::text(SMALL_TEXT)) + "\n"))?, "2")?;
    Ok([listed, resident(&server)?])
}

pub(super) fn message(bench: &Bench, bytes: usize) -> Result<Usage> {
    let text = code(bytes);
    repeat(bench, &call("echo", &inputs::text(&text)), |reply| check_text(reply, &text))
}

pub(super) fn members(bench: &Bench, place: Place, count: usize) -> Result<Usage> {
    let value = match place {
        Place::QuotedArguments => r#""1""#,
        Place::WrongArguments => r#""x""#,
        _ => "1",
    };
    let members = (0..count).map(|index| format!(r#""key{index:07}":{value}"#)).collect::<Vec<_>>().join(",");
    let opening = match place {
        Place::Envelope => "{",
        Place::Params => r#""params":{"#,
        Place::Meta => r#""_meta":{"#,
        _ => {
            return repeat(bench, &call("sum", &format!("{{{members}}}")), |reply| {
                if place != Place::WrongArguments {
                    return check_text(reply, &count.to_string());
                }
                ensure!(
                    result(reply)?["isError"] == true && reply.contains("key0"),
                    "no refusal: {reply:.400}"
                );
                Ok(())
            });
        }
    };
    let message = small_echo().replacen(opening, &format!("{opening}{members},"), 1);
    ensure!(message.len() > members.len(), "the call has no {opening}");
    repeat(bench, &message, |reply| check_text(reply, SMALL_TEXT))
}

pub(super) fn tools(bench: &Bench, count: usize) -> Result<Usage> {
    let mut without = start(bench, 0)?;
    let (usual, idle) = (list(&mut without)?, Usage::of(&without)?);
    let mut server = start(bench, count)?;
    ensure!(list(&mut server)? == usual + count, "tools are missing from the list");
    for tool in fixtures::generated_tools(count) {
        let arguments = format!(r#"{{"query":"{}"}}"#, tool.name);
        check_text(&ask(&mut server, &(call(&tool.name, &arguments) + "\n"))?, &arguments)?;
    }
    Ok(Usage::of(&server)?.beyond(idle))
}

fn repeat(bench: &Bench, message: &str, check: impl Fn(&str) -> Result<()>) -> Result<Usage> {
    let (mut server, line) = (start(bench, 0)?, format!("{message}\n"));
    let idle = Usage::of(&server)?;
    (0..REPEATS).try_for_each(|_| check(&ask(&mut server, &line)?))?;
    Ok(Usage::of(&server)?.beyond(idle))
}

fn start(bench: &Bench, tools: usize) -> Result<Process> {
    let mut server = bench.server.with(["--tools", &tools.to_string()]).start(bench.core, LENGTH)?;
    rustix::io::ioctl_fionbio(&server.input, true)?;
    check_text(&ask(&mut server, &(small_echo() + "\n"))?, SMALL_TEXT)?;
    Ok(server)
}

/// Reads every page, and returns the number of tools.
fn list(server: &mut Process) -> Result<usize> {
    let (mut tools, mut cursor) = (0, String::new());
    loop {
        let page = result(&ask(server, &(request("tools/list", &cursor) + "\n"))?)?;
        tools += page["tools"].as_array().map_or(0, Vec::len);
        let Some(next) = page.get("nextCursor") else { return Ok(tools) };
        cursor = format!(r#""cursor":{next},"#);
    }
}

fn small_echo() -> String {
    call("echo", &inputs::text(SMALL_TEXT))
}
