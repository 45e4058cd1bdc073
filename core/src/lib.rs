//! The core of mcpwire.
