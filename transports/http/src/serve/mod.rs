//! The serving side.

mod bearer;
mod body;
mod budget;
mod endpoint;
mod gate;
mod head;
mod listener;
mod options;
mod respond;
#[cfg(feature = "tls")]
mod tls;
mod watch;

pub use body::ResponseBody;
pub use endpoint::Endpoint;
pub use listener::{Listener, Unguarded};
pub use options::{HttpLimits, HttpOptions};
#[cfg(feature = "tls")]
pub use tls::Tls;
