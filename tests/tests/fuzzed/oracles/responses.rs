//! The HTTP client reads any response as hyper's client does, however it is cut.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use bytes::{Buf, Bytes};
use http::{HeaderMap, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use mcpwire_http::call::{Fetcher, test_util};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The first byte gives the size of the pieces, and the rest is what the server sends before it closes.
pub fn check(input: &[u8]) {
    let Some((&piece, response)) = input.split_first() else { return };
    let server =
        |piece| Playback { rest: Bytes::copy_from_slice(response), piece, was_asked: false, reader: None };
    super::virtual_time().block_on(async {
        let (whole, cut) = (ours(server(usize::MAX)).await, ours(server(1 + usize::from(piece % 32))).await);
        assert_eq!(whole, cut, "the pieces matter");
        match (whole, hypers(server(usize::MAX)).await) {
            (Ok(ours), Ok(hypers)) => assert_eq!(ours, hypers),
            (Ok(ours), Err(why)) => {
                assert!(only_hyper_refuses(&why), "hyper says {why}, and we read {ours:?}")
            }
            (Err(why), Ok(hypers)) => {
                assert!(only_we_refuse(&why), "we say {why}, and hyper reads {hypers:?}")
            }
            (Err(_), Err(_)) => {}
        }
    });
}

/// hyper has limits on chunk extensions and trailers, which cost us nothing to skip.
fn only_hyper_refuses(why: &str) -> bool {
    ["chunk extensions over limit", "chunk trailers"].iter().any(|known| why.contains(known))
}

/// No request asks for an upgrade. hyper lets a trailer begin with a line feed, takes a size of any number of
/// digits where httparse stops at sixteen, and reads to the end of the stream under a coding that is not ASCII.
fn only_we_refuse(why: &str) -> bool {
    ["it switches protocols", "a line of its chunked coding", "a chunk's size", "is not ASCII"]
        .iter()
        .any(|known| why.contains(known))
}

type Reading = Result<(StatusCode, HeaderMap, Bytes), String>;

async fn ours(server: Playback) -> Reading {
    let fetcher = Fetcher::new(&"http://localhost".parse().unwrap()).unwrap();
    test_util::dial_with(move || Ok(server.clone()));
    let explain = |error: mcpwire_service::upstream::LinkError| error.cause().to_string();
    let mut response = fetcher.fetch(request(Bytes::from_static(b"{}"))).await.map_err(explain)?;
    let body = response.bytes(usize::MAX).await.map_err(explain)?;
    Ok((response.status(), without_length(response.headers().clone()), body))
}

async fn hypers(server: Playback) -> Reading {
    let explain = |error: hyper::Error| format!("{error:?}");
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(server)).await.unwrap();
    tokio::spawn(connection);
    let request = request(Full::new(Bytes::from_static(b"{}")));
    let (head, body) = sender.send_request(request).await.map_err(explain)?.into_parts();
    Ok((head.status, without_length(head.headers), body.collect().await.map_err(explain)?.to_bytes()))
}

/// hyper rewrites this header once it has framed the body by it.
fn without_length(mut headers: HeaderMap) -> HeaderMap {
    headers.remove("content-length");
    headers
}

fn request<B>(body: B) -> Request<B> {
    Request::post("/mcp").body(body).unwrap()
}

/// A socket that is silent until it is written to.
#[derive(Clone)]
struct Playback {
    rest: Bytes,
    piece: usize,
    was_asked: bool,
    reader: Option<Waker>,
}

impl AsyncRead for Playback {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        to: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.was_asked {
            self.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let length = self.piece.min(self.rest.len()).min(to.remaining());
        to.put_slice(&self.rest[..length]);
        self.rest.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Playback {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.was_asked = true;
        self.reader.take().into_iter().for_each(Waker::wake);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
