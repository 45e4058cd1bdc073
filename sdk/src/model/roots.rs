//! A server asking where it should work.

use super::object::object;

object! {
    /// A folder or a file that the client points a server to.
    #[derive(Default)]
    pub struct Root {
        /// A `file://` URI.
        pub uri: String,
        /// The name to show to people.
        pub name: Option<String>,
        ..meta,
    }
}

impl Root {
    /// The root at `uri`.
    pub fn new(uri: impl Into<String>) -> Self {
        Self { uri: uri.into(), ..Self::default() }
    }
}

object! {
    /// The result of `roots/list`.
    #[derive(Default)]
    pub struct ListRootsResult {
        /// All of the client's roots.
        pub roots: Vec<Root>,
        ..meta,
    }
}
