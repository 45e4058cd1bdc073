//! mcpwire's columns: validating and viewing on each back end, and a whole call.

use mcpwire::wire::{Backend, Scanner};
use mcpwire_benches::hot_paths::{view, whole_call};

use crate::Contender;

pub(crate) fn contenders() -> Vec<Contender> {
    let on = |name, scanner| Contender::new(name, move |json, is_reply| view(json, is_reply, scanner));
    let mut contenders = vec![on("mcpwire", Scanner::default())];
    contenders.extend(Backend::available().skip(1).map(|backend| {
        on(format!("mcpwire-{}", backend.name()).leak(), Scanner::default().backend(backend))
    }));
    let mut call = whole_call();
    let call = Contender::new("mcpwire-call", move |json, _| call(json));
    contenders.push(Contender { only: Some(&["small", "code"]), ..call });
    contenders
}
