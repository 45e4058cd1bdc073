//! Reads any bytes as a script. Each byte that chooses among `n` things counts modulo `n`, from `0`.
//!
//! The first line has a byte for the limits, one for the revision of the gateway's far upstream, two for each of four
//! callers (its transport and its revision), and one each for the far upstream's transport, the gateway's policy and
//! the store. Each further line is a caller, a verb and operands.

use mcpwire::Revision;
use serde_json::json;

use super::draft::Draft;
use super::policy::Policy;

pub(super) struct Script<'a> {
    /// Only two calls of a connection run at once, and the others wait in its queue.
    pub(super) tight: bool,
    pub(super) far_revision: Revision,
    pub(super) callers: [(Transport, Revision); 4],
    pub(super) far_transport: FarTransport,
    pub(super) policy: Policy,
    /// Legacy sessions over HTTP are kept in a store, so they outlive a restart.
    pub(super) has_store: bool,
    pub(super) steps: Vec<(usize, Step<'a>)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transport {
    Stream,
    Http,
    AuthenticatedHttp,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FarTransport {
    Stream,
    Http,
    SharedHttp,
}

pub(super) enum Step<'a> {
    Act(Action<'a>),
    Yield,
    Wait(u64),
    Announce,
    Reload(Policy),
    /// The HTTP endpoint drains, while a new one takes the requests.
    Restart,
    LoseFarSessions,
    RestartFar {
        downtime: u64,
        changes_era: bool,
    },
}

/// What one caller does. An operand that is a `usize` chooses among the caller's open calls or questions.
pub(super) enum Action<'a> {
    Call(Tool),
    Batch(Vec<Tool>),
    Request(Draft),
    BrokenLine(&'a [u8]),
    Cancel(usize),
    /// Cancels an id that only other callers may be using.
    CancelUnused,
    /// Stops reading the HTTP response of one call.
    HangUp(usize),
    Answer(usize, &'static str),
    Close,
    Vanish,
}

#[derive(Clone, Copy)]
pub(super) struct Tool {
    pub(super) name: &'static str,
    pub(super) upstream: usize,
    pub(super) ms: Option<u64>,
}

impl<'a> Script<'a> {
    pub(super) fn read(input: &'a [u8]) -> Self {
        let mut lines = input.split(|&byte| byte == b'\n').map(Bytes);
        let mut setup = lines.next().unwrap();
        let transports = [Transport::Stream, Transport::Http, Transport::AuthenticatedHttp];
        // Half of all callers and upstreams speak 2026-07-28.
        let revision =
            |bytes: &mut Bytes<'_>| *Revision::ALL.get(bytes.below(8)).unwrap_or(&Revision::LATEST);
        Self {
            tight: setup.below(4) == 1,
            far_revision: revision(&mut setup),
            callers: std::array::from_fn(|_| (setup.pick(&transports), revision(&mut setup))),
            far_transport: setup.pick(&[FarTransport::Stream, FarTransport::Http, FarTransport::SharedHttp]),
            policy: setup.pick(&Policy::ALL),
            has_store: setup.below(4) == 1,
            steps: lines.take(MOST_STEPS).map(|mut line| (line.below(4), line.step())).collect(),
        }
    }
}

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn step(mut self) -> Step<'a> {
        const VERBS: &[u8] = b"tbqj!cuhaevywnrslx";
        let verb = self.0.split_off_first().copied().unwrap_or(b'y');
        Step::Act(match if VERBS.contains(&verb) { verb } else { VERBS[usize::from(verb) % VERBS.len()] } {
            b't' => Action::Call(self.tool()),
            b'b' => Action::Batch((0..self.0.len().div_ceil(3).clamp(1, 4)).map(|_| self.tool()).collect()),
            b'q' => {
                let (method, params) = self.pick(&REQUESTS);
                Action::Request(Draft::new(method, params.parse().unwrap()))
            }
            // Any method and parameters, short of forging a tag or starting a second session.
            b'j' => match serde_json::from_slice::<(String, serde_json::Map<_, _>)>(self.0) {
                Ok(request) if request.0 != "initialize" && !json!(request).to_string().contains('@') => {
                    Action::Request(Draft::new(&request.0, request.1))
                }
                _ => return Step::Yield,
            },
            b'!' => Action::BrokenLine(self.0),
            b'c' => Action::Cancel(self.below(256)),
            b'u' => Action::CancelUnused,
            b'h' => Action::HangUp(self.below(256)),
            b'a' => Action::Answer(self.below(256), self.pick(&["accept", "decline", "nonsense"])),
            b'e' => Action::Close,
            b'v' => Action::Vanish,
            b'w' => return Step::Wait(self.pick(&WAITS).max(1)),
            b'n' => return Step::Announce,
            b'r' => return Step::Reload(self.pick(&Policy::ALL)),
            b's' => return Step::Restart,
            b'l' => return Step::LoseFarSessions,
            b'x' => {
                return Step::RestartFar { downtime: self.pick(&[0, 50]), changes_era: self.below(2) == 1 };
            }
            _ => return Step::Yield,
        })
    }

    fn tool(&mut self) -> Tool {
        let (name, upstream) = (self.pick(&["echo", "work", "ask", "guarded"]), self.below(3));
        Tool { name, upstream, ms: WAITS.get(self.below(WAITS.len() + 1)).copied() }
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    fn below(&mut self, count: usize) -> usize {
        self.0.split_off_first().map_or(0, |byte| usize::from(byte.wrapping_sub(b'0')) % count)
    }
}

const MOST_STEPS: usize = 32;

/// In milliseconds. The last is long enough for a pending HTTP reply to become a stream.
const WAITS: [u64; 7] = [0, 1, 2, 4, 50, 600, 16_000];

const REQUESTS: [(&str, &str); 10] = [
    ("ping", "{}"),
    ("server/discover", "{}"),
    ("tools/list", "{}"),
    ("resources/templates/list", "{}"),
    ("resources/read", r#"{"uri":"note://a"}"#),
    ("resources/subscribe", r#"{"uri":"note://a"}"#),
    ("resources/unsubscribe", r#"{"uri":"note://a"}"#),
    (
        "subscriptions/listen",
        r#"{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["note://a"]}}"#,
    ),
    ("logging/setLevel", r#"{"level":"debug"}"#),
    ("tools/call", r#"{"name":"missing"}"#),
];
