//! A stand-in for a person at a browser.

use bytes::Bytes;
use mcpwire::http::call::{Fetcher, Reach};
use url::Url;

/// Plays a browser at an authorization server on loopback that asks no questions.
pub fn follow_redirects(url: &str) {
    let mut url = Url::parse(url).expect("the address is a URL");
    tokio::spawn(async move {
        for _ in 0..5 {
            let fetcher = Fetcher::within(&url, Reach::Loopback)?;
            let response = fetcher.fetch(http::Request::get(fetcher.uri(&url)?).body(Bytes::new())?).await?;
            let Some(location) = response.headers().get(http::header::LOCATION) else { break };
            url = url.join(location.to_str()?)?;
        }
        mcpwire::Result::<()>::Ok(())
    });
}
