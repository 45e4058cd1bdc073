//! Which addresses a connection may go to.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper_util::client::legacy::connect::dns::Name;
use tower_service::Service;
use url::{Host, Url};

/// The addresses that a [`Fetcher`](super::Fetcher) may connect to. The rule is applied to the very
/// addresses that are then dialled, so a name cannot change its meaning in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// Every address.
    Any,
    /// Those of the internet: none that is loopback, private, link-local, shared, multicast or reserved.
    Public,
    /// Those of this machine.
    Loopback,
}

impl Reach {
    /// Whether `address` is one of them.
    pub fn admits(self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        match self {
            Self::Any => true,
            Self::Public => is_public(address),
            Self::Loopback => address.is_loopback() || address.is_unspecified(),
        }
    }

    /// The addresses of a host name or literal. If any is out of reach, the error is `PermissionDenied`.
    pub async fn resolve(self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        let found: Vec<_> = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await?.collect();
        found.iter().try_for_each(|address| self.require(address.ip()))?;
        Ok(found)
    }

    pub(super) fn require(self, address: IpAddr) -> io::Result<()> {
        if self.admits(address) {
            return Ok(());
        }
        let kind = if self == Self::Public { "public" } else { "loopback" };
        Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("{address} is not a {kind} address")))
    }
}

/// Whether a URL names this machine, by a loopback address or as `localhost`.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => Reach::Loopback.admits(address.into()),
        Some(Host::Ipv6(address)) => Reach::Loopback.admits(address.into()),
        None => false,
    }
}

/// Looks names up for hyper, which does not ask it about literal addresses.
#[derive(Clone)]
pub(super) struct Resolver(pub(super) Reach);

impl Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let reach = self.0;
        Box::pin(async move { Ok(reach.resolve(name.as_str(), 0).await?.into_iter()) })
    }
}

/// By IANA's registries of special-purpose addresses. `IpAddr::is_global` is not stable.
fn is_public(address: IpAddr) -> bool {
    let embedded = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into();
    match address {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 0, 0 | 2, _]
                | [192, 168, ..]
                | [198, 18 | 19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address inside.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => is_public(embedded(high, low)),
            [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}
