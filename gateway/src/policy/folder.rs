//! Whether a path lies under a folder, by its text alone.

use icu_normalizer::DecomposingNormalizer;
use mcpwire_service::fold_case;

use super::uri::{decoded, fully_decoded};

#[derive(Debug)]
pub(crate) struct Folder {
    pub(super) shown: String,
    /// On Windows, the first is the drive.
    segments: Vec<String>,
    is_windows: bool,
}

/// How a path begins that is not relative.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Root {
    Slash,
    Drive,
    /// Two slashes, which may name another machine, or a drive that is no letter.
    Unclear,
}

impl Root {
    pub(super) fn of(path: &str) -> Option<Self> {
        match path.as_bytes() {
            [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic() => Some(Self::Drive),
            [_, b':', b'/' | b'\\', ..] | [b'/', b'/', ..] => Some(Self::Unclear),
            [b'/', ..] => Some(Self::Slash),
            _ => None,
        }
    }
}

impl Folder {
    /// `None` unless `path` is absolute, and has no `..` or wildcard.
    pub(crate) fn new(path: &str) -> Option<Self> {
        let is_windows = !path.starts_with('/');
        let segments: Vec<_> =
            split(path, is_windows)?.filter(|segment| *segment != ".").map(String::from).collect();
        let is_plain = !path.contains(['*', '?']) && segments.iter().all(|segment| segment != "..");
        is_plain.then(|| Self { shown: path.into(), segments, is_windows })
    }

    /// `None` if servers may differ on it. For a rule that `restricts`, names are compared as the most lenient
    /// file system would.
    pub(super) fn contains(&self, path: &str, restricts: bool) -> Option<bool> {
        let is_within = self.contains_as_written(path, restricts)?;
        let agrees = |reading: String| self.contains_as_written(&reading, restricts) == Some(is_within);
        // A server may take a path for part of a URL.
        (!path.contains('%') || agrees(decoded(path)) && agrees(fully_decoded(path)?)).then_some(is_within)
    }

    fn contains_as_written(&self, path: &str, restricts: bool) -> Option<bool> {
        // How deep the path is so far, and how many of its first segments are the folder's.
        let (mut depth, mut shared) = (0, 0);
        for segment in split(path, self.is_windows)? {
            match segment {
                "." => {}
                ".." if depth <= usize::from(self.is_windows) => {}
                ".." => (depth, shared) = (depth - 1, shared.min(depth - 1)),
                _ if self.is_unclear(segment, depth) => return None,
                _ => {
                    let is_same = |own: &String| {
                        own == segment
                            || self.is_windows && own.eq_ignore_ascii_case(segment)
                            || restricts && folded(own) == folded(segment)
                    };
                    shared += usize::from(shared == depth && self.segments.get(depth).is_some_and(is_same));
                    depth += 1;
                }
            }
        }
        Some(shared == self.segments.len())
    }

    fn is_unclear(&self, segment: &str, depth: usize) -> bool {
        // Servers trim white space and quotes, which would turn `.."` into `..`.
        let is_nearly_dots = segment.contains('.') && !segment.contains(char::is_alphanumeric);
        // Windows has streams after a colon, and short names such as `PROGRA~1`.
        let has_alias = self.is_windows && depth > 0 && segment.contains([':', '~']);
        is_nearly_dots || has_alias || segment.contains(|letter: char| letter.is_control() || letter == '\\')
    }
}

/// The segments of an absolute path.
fn split(path: &str, is_windows: bool) -> Option<impl Iterator<Item = &str>> {
    let is_absolute = Root::of(path) == Some(if is_windows { Root::Drive } else { Root::Slash });
    let segments = path.split(move |letter| letter == '/' || is_windows && letter == '\\');
    is_absolute.then(|| segments.filter(|segment| !segment.is_empty()))
}

/// A name without what macOS, Windows or a server may ignore: case, the form of accents, and what trails it.
fn folded(name: &str) -> String {
    let name = name.trim_end_matches(|last: char| last.is_whitespace() || "\"'.\u{feff}".contains(last));
    DecomposingNormalizer::new_nfd().normalize(name).chars().map(fold_case).collect()
}
