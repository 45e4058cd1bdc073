//! Many TCP clients share one stdio server, on a bare mio loop: no runtime, and no allocation per message.
//!
//! Usage: `relay HOST:PORT COMMAND...`. Clients write 2026-07-28 requests, one a line.

#[cfg(unix)]
mod event_loop;
mod switch;

#[cfg(unix)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let (address, program) =
        arguments.next().zip(arguments.next()).ok_or("Usage: relay HOST:PORT COMMAND...")?;
    Ok(event_loop::run(address.parse()?, std::process::Command::new(program).args(arguments))?)
}

#[cfg(not(unix))]
fn main() {
    eprintln!("This example needs Unix pipes.");
}
