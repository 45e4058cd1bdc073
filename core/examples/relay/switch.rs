//! The relay's logic, with no I/O: give each request an id of its own, and give it back on the way out.

use mcpwire_core::protocol::{Connection, Method, RpcError};
use mcpwire_core::{Frame, Id, Json, Message, write};

/// The calls in flight. A call's id toward the server, and its progress token, is its `number`.
pub(crate) struct Switch {
    calls: Vec<Call>,
    free: Vec<usize>,
}

#[derive(Default)]
struct Call {
    /// Its index, plus a multiple of the table's size that tells it from the earlier calls there.
    number: usize,
    client: Option<usize>,
    id: Vec<u8>,
    token: Vec<u8>,
}

impl Switch {
    pub(crate) fn new() -> Self {
        let calls = (0..CALLS).map(|number| Call { number, ..Call::default() }).collect();
        Self { calls, free: (0..CALLS).collect() }
    }

    /// Takes a client's line. It goes on to `server`, or an error goes `back`.
    pub(crate) fn inbound(&mut self, client: usize, line: &[u8], server: &mut Vec<u8>, back: &mut Vec<u8>) {
        let frame = match Frame::parse(line) {
            Ok(frame) => frame,
            Err(error) => return refuse(back, None, &error.into()),
        };
        match frame.view() {
            Message::Request(request) => {
                let stateless = Connection::default().admit(request).and_then(|_| match request.method() {
                    Some(Method::Initialize | Method::Listen) => {
                        Err(RpcError::method_not_found(request.method_name()))
                    }
                    _ => self.free.pop().ok_or_else(|| RpcError::internal("Too many calls are in flight")),
                });
                let call = match stateless {
                    Ok(index) => &mut self.calls[index],
                    Err(error) => return refuse(back, Some(request.id()), &error),
                };
                let (id, token) =
                    (request.id().json(), request.params().meta().progress_token().map(Id::json));
                (call.number, call.client) = (call.number + CALLS, Some(client));
                id.as_bytes().clone_into(&mut call.id);
                token.map_or(&[][..], Json::as_bytes).clone_into(&mut call.token);

                let mut digits = itoa::Buffer::new();
                let number = digits.format(call.number).as_bytes();
                let mut edits = [(id, number), (token.unwrap_or(id), number)];
                write::splice(server, frame.json(), &mut edits[..1 + usize::from(token.is_some())]);
                server.push(b'\n');
            }
            Message::Notification(notice) if notice.method() == Some(Method::Cancelled) => {
                let id = notice.params().get("requestId").map_or(&[][..], Json::as_bytes);
                self.cancel(server, |call| call.client == Some(client) && call.id == id);
            }
            Message::Invalid(invalid) if invalid.expects_answer() => {
                refuse(back, invalid.id(), &invalid.flaw().into())
            }
            _ => {}
        }
    }

    /// Takes a line of the server's, and appends it to the buffer of the client that it belongs to.
    pub(crate) fn outbound<'a>(
        &mut self,
        line: &[u8],
        buffer_of: impl FnOnce(usize) -> Option<&'a mut Vec<u8>>,
    ) -> Option<()> {
        let frame = Frame::parse(line).ok()?;
        let (number, is_last) = match frame.view() {
            Message::Response(response) => (response.id()?.json(), true),
            Message::Notification(notice) => (notice.params().get("progressToken")?, false),
            _ => return None,
        };
        let wanted = usize::try_from(number.as_integer()?).ok()?;
        let call = Some(&mut self.calls[wanted % CALLS]).filter(|call| call.number == wanted)?;
        let original =
            Some(if is_last { &call.id } else { &call.token }).filter(|original| !original.is_empty())?;
        let out = buffer_of(call.client?)?;
        write::splice(out, frame.json(), &mut [(number, original)]);
        out.push(b'\n');
        if is_last {
            call.client = None;
            self.free.push(wanted % CALLS);
        }
        Some(())
    }

    /// Cancels the calls of a client that has gone.
    pub(crate) fn forget(&mut self, client: usize, server: &mut Vec<u8>) {
        self.cancel(server, |call| call.client == Some(client));
    }

    fn cancel(&mut self, server: &mut Vec<u8>, chosen: impl Fn(&Call) -> bool) {
        for call in self.calls.iter_mut().filter(|call| chosen(call)) {
            write::notification(server, Method::Cancelled.name(), |params| {
                _ = params.integer("requestId", call.number as u64)
            });
            server.push(b'\n');
            call.client = None;
            self.free.push(call.number % CALLS);
        }
    }
}

pub(crate) fn refuse(out: &mut Vec<u8>, id: Option<Id<'_>>, error: &RpcError) {
    write::error(out, id, error);
    out.push(b'\n');
}

const CALLS: usize = 1024;

#[cfg(test)]
mod tests {
    use super::Switch;

    const REQUEST: &str = concat!(
        r#"{"jsonrpc":"2.0","id":"a","method":"tools/list","params":{"_meta":{"#,
        r#""io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}"#
    );

    #[test]
    fn a_warm_switch_returns_each_reply_to_its_client_without_allocating() {
        let (mut switch, mut server, mut client) = (Switch::new(), Vec::new(), Vec::new());
        let mut relay = |reply: &[u8]| {
            server.clear();
            client.clear();
            switch.inbound(7, REQUEST.as_bytes(), &mut server, &mut client);
            switch.outbound(reply, |number| (number == 7).then_some(&mut client));
            assert_eq!(client, b"{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"result\":{}}\n");
        };
        relay(br#"{"jsonrpc":"2.0","id":2047,"result":{}}"#);
        let counted = allocation_counter::measure(|| relay(br#"{"jsonrpc":"2.0","id":3071,"result":{}}"#));
        assert_eq!(counted.count_total, 0);
    }
}
