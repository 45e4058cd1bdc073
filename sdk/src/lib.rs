//! Servers and clients for the Model Context Protocol.

pub mod model;
