//! The serving side.

mod body;
mod budget;
mod endpoint;
mod gate;
mod head;
mod listener;
mod options;
mod respond;
mod sessions;
mod watch;

pub use body::ResponseBody;
pub use endpoint::Endpoint;
pub use listener::Listener;
pub use options::{HttpLimits, HttpOptions};
