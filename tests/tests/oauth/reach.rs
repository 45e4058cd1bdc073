//! The rule for addresses. Nothing here connects to anything but the test's own listener.

use bytes::Bytes;
use mcpwire::http::call::{Fetcher, Reach};

#[test]
fn only_addresses_of_the_internet_are_public() {
    let not_public = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.2 169.254.0.1 172.16.0.0 \
        172.31.255.255 192.0.0.1 192.0.2.1 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 \
        ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1 fc00::1 \
        fd00::1 fe80::1 fec0::1 ff02::1";
    let public = "11.0.0.1 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 \
        ::ffff:11.0.0.1 64:ff9b::b00:1 2001:200::1 2a00::1";
    for (addresses, expected) in [(not_public, false), (public, true)] {
        for address in addresses.split_whitespace() {
            assert_eq!(Reach::Public.admits(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[tokio::test]
async fn a_name_is_judged_by_what_it_resolves_to_when_connecting() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://localhost:{}/", listener.local_addr().unwrap().port()).parse().unwrap();
    let fetcher = Fetcher::within(&url, Reach::Public).unwrap();
    let error = fetcher.fetch(http::Request::new(Bytes::new())).await.unwrap_err();
    assert!(error.to_string().contains("is not a public address"), "{error}");
    assert!(listener.accept().is_err());
}
