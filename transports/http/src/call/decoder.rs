//! Decompresses a body that a server has compressed unasked. No I/O.

use std::io::{self, Write};

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, HeaderMap};
use mcpwire_service::upstream::{Cause, LinkError};

/// It gives its output in small pieces, however much the input expands to. So whoever reads those applies the limits
/// on size and memory as to any other body.
pub(super) struct Decoder {
    /// The error names a coding that cannot be decoded.
    gzip: Result<MultiGzDecoder<Vec<u8>>, &'static str>,
    input: Bytes,
    has_begun: bool,
}

impl Decoder {
    /// `None` if the header names no compression. Servers put such things as `utf-8` there.
    pub(super) fn of(headers: &HeaderMap) -> Option<Box<Self>> {
        let lists = headers.get_all(CONTENT_ENCODING).iter().filter_map(|list| list.to_str().ok());
        let known = |name: &str| CODINGS.into_iter().find(|known| name.trim().eq_ignore_ascii_case(known));
        let gzip = match lists.flat_map(|list| list.split(',')).filter_map(known).collect::<Vec<_>>()[..] {
            [] => return None,
            ["gzip" | "x-gzip"] => Ok(MultiGzDecoder::new(Vec::new())),
            [other] => Err(other),
            _ => Err("several codings"),
        };
        Some(Box::new(Self { gzip, input: Bytes::new(), has_begun: false }))
    }

    pub(super) fn needs_input(&self) -> bool {
        self.input.is_empty()
    }

    pub(super) fn feed(&mut self, input: Bytes) {
        (self.input, self.has_begun) = (input, true);
    }

    /// The next piece of the output. It may be empty.
    pub(super) fn take(&mut self) -> Result<Bytes, LinkError> {
        let gzip = self.gzip.as_mut().map_err(|&mut coding| Cause::Compressed(coding))?;
        while !self.input.is_empty() && gzip.get_ref().len() < PIECE {
            match gzip.write(&self.input).map_err(corrupt)? {
                0 => return Err(corrupt(io::ErrorKind::WriteZero.into())),
                taken => self.input.advance(taken),
            }
        }
        // An event must not wait in the decoder for the next one.
        gzip.flush().map_err(corrupt)?;
        Ok(std::mem::take(gzip.get_mut()).into())
    }

    /// Checks the length and the checksum at the end of the body, and gives any output that was left.
    pub(super) fn finish(&mut self) -> Result<Option<Bytes>, LinkError> {
        let (Ok(gzip), true) = (&mut self.gzip, std::mem::take(&mut self.has_begun)) else { return Ok(None) };
        gzip.try_finish().map_err(corrupt)?;
        Ok(Some(Bytes::from(std::mem::take(gzip.get_mut()))).filter(|rest| !rest.is_empty()))
    }
}

fn corrupt(error: io::Error) -> LinkError {
    Cause::Disconnected(format!("its gzipped response cannot be read: {error}")).into()
}

const CODINGS: [&str; 6] = ["gzip", "x-gzip", "br", "compress", "deflate", "zstd"];
const PIECE: usize = 16 << 10;
