//! Reads an HTTP/1.1 response out of a buffer: its head, by httparse, and then its body. No I/O.

use std::mem::MaybeUninit;

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use httparse::{Header, ParserConfig, Status};

/// The head of a final response. Only what every call needs is picked out.
pub(super) struct Head {
    pub(super) status: StatusCode,
    pub(super) is_event_stream: bool,
    /// Whether it has a `Content-Encoding`.
    pub(super) is_encoded: bool,
    pub(super) sets_cookies: bool,
    /// Whether the connection may carry another request once the body has been read.
    pub(super) keeps_alive: bool,
    pub(super) body: Body,
    bytes: Bytes,
}

/// What is left of a body.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Body {
    Length(u64),
    UntilClose,
    ChunkSize,
    /// The rest of a chunk's data, before its line break.
    Chunk(u64),
    /// With the bytes of those so far.
    Trailers(usize),
}

/// Why the bytes are no response.
pub(super) type Malformed = &'static str;

impl Head {
    /// Takes a head from the front of `input`, after any interim responses. `None` if it is not whole yet.
    #[inline]
    pub(super) fn take(input: &mut BytesMut, expects_body: bool) -> Result<Option<Self>, Malformed> {
        loop {
            let mut headers = [const { MaybeUninit::uninit() }; MOST_HEADERS];
            let Some((length, response)) = parse(input, &mut headers)? else { return Ok(None) };
            let status = response.code.and_then(|code| StatusCode::from_u16(code).ok());
            match status.ok_or("its status is not valid")? {
                StatusCode::SWITCHING_PROTOCOLS => return Err("it switches protocols"),
                status if status.is_informational() => input.advance(length),
                status => {
                    let head = Self::read(status, &response, expects_body)?;
                    return Ok(Some(Self { bytes: input.split_to(length).freeze(), ..head }));
                }
            }
        }
    }

    /// A connection on which a request was not sent whole cannot carry another.
    #[inline]
    pub(super) fn after_request(self, was_sent_whole: bool) -> Self {
        Self { keeps_alive: self.keeps_alive && was_sent_whole, ..self }
    }

    pub(super) fn headers(&self) -> HeaderMap {
        let mut headers = [const { MaybeUninit::uninit() }; MOST_HEADERS];
        let Ok(Some((_, response))) = parse(&self.bytes, &mut headers) else { return HeaderMap::new() };
        let pair = |header: &Header<'_>| {
            HeaderName::try_from(header.name).ok().zip(HeaderValue::from_bytes(header.value).ok())
        };
        response.headers.iter().filter_map(pair).collect()
    }

    #[inline]
    fn read(
        status: StatusCode,
        response: &httparse::Response<'_, '_>,
        expects_body: bool,
    ) -> Result<Self, Malformed> {
        let is_1_0 = response.version == Some(0);
        let (mut length, mut is_chunked, mut kind) = (Ok(None), None, None);
        let (mut says_close, mut says_keep_alive) = (false, false);
        let (mut is_encoded, mut sets_cookies) = (false, false);
        for Header { name, value } in response.headers.iter() {
            let mut list = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
            if name.eq_ignore_ascii_case("content-length") {
                length = length.and_then(|known| list.try_fold(known, same_length));
            } else if name.eq_ignore_ascii_case("content-type") {
                kind = kind.or(Some(*value));
            } else if name.eq_ignore_ascii_case("transfer-encoding") {
                // Parsers differ on whether such a list ends in `chunked`.
                if !value.is_ascii() {
                    return Err("its Transfer-Encoding is not ASCII");
                }
                is_chunked = list.next_back().map(|coding| coding.eq_ignore_ascii_case(b"chunked"));
            } else if name.eq_ignore_ascii_case("connection") {
                for option in list {
                    says_close |= option.eq_ignore_ascii_case(b"close");
                    says_keep_alive |= option.eq_ignore_ascii_case(b"keep-alive");
                }
            } else {
                is_encoded |= name.eq_ignore_ascii_case("content-encoding");
                sets_cookies |= name.eq_ignore_ascii_case("set-cookie");
            }
        }
        let body = match is_chunked {
            _ if !expects_body || matches!(status.as_u16(), 204 | 304) => Body::Length(0),
            Some(_) if is_1_0 => return Err("it has a Transfer-Encoding under HTTP/1.0"),
            Some(true) => Body::ChunkSize,
            Some(false) => Body::UntilClose,
            None => length?.map_or(Body::UntilClose, Body::Length),
        };
        // With both, whatever stands between the two ends may have framed it the other way.
        let is_framed_twice = is_chunked.is_some() && length != Ok(None);
        let kind = kind.and_then(|kind| kind.get(..EVENT_STREAM.len()));
        Ok(Self {
            status,
            is_event_stream: status.is_success()
                && kind.is_some_and(|kind| kind.eq_ignore_ascii_case(EVENT_STREAM)),
            is_encoded,
            sets_cookies,
            keeps_alive: !says_close
                && (says_keep_alive || !is_1_0)
                && !is_framed_twice
                && body != Body::UntilClose,
            body,
            bytes: Bytes::new(),
        })
    }
}

impl Body {
    pub(super) const OVER: Self = Self::Length(0);

    /// Whether all of it is known to have come.
    pub(super) fn is_in(self, input: &[u8]) -> bool {
        matches!(self, Self::Length(left) if left <= input.len() as u64)
    }

    /// Takes the next data from the front of `input`. `None` if more is needed, or if the body is [over](Self::OVER).
    #[inline]
    pub(super) fn take(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>, Malformed> {
        while !input.is_empty() {
            match self {
                Self::Length(0) => break,
                Self::UntilClose => return Ok(Some(input.split().freeze())),
                Self::Length(left) | Self::Chunk(left @ 1..) => {
                    let data = input.split_to((*left).min(input.len() as u64) as usize);
                    *left -= data.len() as u64;
                    return Ok(Some(data.freeze()));
                }
                _ => {
                    let Some(line) = line(input)? else { break };
                    let length = line.len();
                    *self = self.after(line)?;
                    input.advance(length);
                }
            }
        }
        Ok(None)
    }

    /// What follows a line of the chunked coding.
    fn after(self, line: &[u8]) -> Result<Self, Malformed> {
        match (self, line) {
            (Self::Chunk(_), b"\r\n") => Ok(Self::ChunkSize),
            (Self::Chunk(_), _) => Err("a chunk is longer than its size"),
            (Self::Trailers(_), b"\r\n") => Ok(Self::OVER),
            (Self::Trailers(_), _)
                if httparse::parse_headers(line, &mut [httparse::EMPTY_HEADER]).is_err() =>
            {
                Err("a line of its chunked coding is not valid")
            }
            (Self::Trailers(bytes), _) if bytes < LONGEST_HEAD => Ok(Self::Trailers(bytes + line.len())),
            (Self::Trailers(_), _) => Err("its trailers are too long"),
            _ => match httparse::parse_chunk_size(line) {
                Ok(Status::Complete((_, size))) if line[0].is_ascii_hexdigit() => {
                    Ok(if size == 0 { Self::Trailers(0) } else { Self::Chunk(size) })
                }
                _ => Err("a chunk's size is not valid"),
            },
        }
    }
}

#[inline]
fn parse<'h, 'b>(
    input: &'b [u8],
    headers: &'h mut [MaybeUninit<Header<'b>>],
) -> Result<Option<(usize, httparse::Response<'h, 'b>)>, Malformed> {
    let mut response = httparse::Response::new(&mut []);
    match ParserConfig::default().parse_response_with_uninit_headers(&mut response, input, headers) {
        Ok(Status::Complete(length)) => Ok(Some((length, response))),
        Ok(Status::Partial) if input.len() < LONGEST_HEAD => Ok(None),
        Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => Err("its head is too long"),
        // The first byte of a TLS alert, which may be all that has come.
        Err(_) if input.starts_with(b"\x15") => {
            Err("the server speaks TLS, so its URL must start with https")
        }
        Err(_) => Err("its head is not valid HTTP/1.1"),
    }
}

#[inline]
fn same_length(known: Option<u64>, digits: &[u8]) -> Result<Option<u64>, Malformed> {
    let add =
        |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into());
    let length = digits.iter().try_fold(0, add).filter(|_| !digits.is_empty());
    length
        .filter(|&length| known.is_none_or(|known| known == length))
        .map(Some)
        .ok_or("its Content-Length is not valid")
}

/// The first line with its CR LF, if it is whole.
fn line(input: &[u8]) -> Result<Option<&[u8]>, Malformed> {
    match input.iter().take(LONGEST_LINE).position(|&byte| byte == b'\n') {
        Some(end) if input[..end].ends_with(b"\r") => Ok(Some(&input[..=end])),
        None if input.len() < LONGEST_LINE => Ok(None),
        _ => Err("a line of its chunked coding is not valid"),
    }
}

const EVENT_STREAM: &[u8] = b"text/event-stream";
const MOST_HEADERS: usize = 100;
const LONGEST_HEAD: usize = 64 << 10;
const LONGEST_LINE: usize = 16 << 10;
