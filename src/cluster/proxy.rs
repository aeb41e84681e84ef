//! Chooses the proxy to the API server by kubectl's rules, which are Go's. The `kubeconfig` module needs this, since
//! the kube client makes no exceptions to `HTTPS_PROXY`.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;

/// The kubeconfig's `proxy_url` is always used. Without one, the kube client has put `HTTPS_PROXY` into `config`, and
/// that is used unless the server is on loopback or in `NO_PROXY`.
pub(super) fn choose(proxy_url: Option<String>, config: &Config) -> Result<Option<Uri>> {
    if let Some(url) = proxy_url {
        return parse(&url, "the kubeconfig's proxy-url").map(Some);
    }
    match &config.proxy_url {
        Some(url) if !is_exempt(&config.cluster_url, &no_proxy()) => {
            parse(&url.to_string(), "HTTPS_PROXY").map(Some)
        }
        _ => Ok(None),
    }
}

/// Parses a proxy URL. An error names the `source` of the URL and never quotes the URL, which may contain a password.
fn parse(text: &str, source: &str) -> Result<Uri> {
    let with_scheme = if text.contains("://") {
        text.to_owned()
    } else {
        format!("http://{text}")
    };
    let url: Uri = with_scheme
        .parse()
        .with_context(|| format!("{source} is not a URL"))?;
    let is_supported = matches!(
        url.scheme_str(),
        Some("http" | "https" | "socks5" | "socks5h")
    );
    ensure!(
        is_supported,
        "{source} must start with http://, https:// or socks5://"
    );
    Ok(url)
}

fn no_proxy() -> String {
    ["NO_PROXY", "no_proxy"]
        .into_iter()
        .flat_map(std::env::var)
        .find(|list| !list.is_empty())
        .unwrap_or_default()
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    // The matcher is asked only whether it would use a proxy, so any name will do for that.
    let matcher = Matcher::builder().https("proxy").no(no_proxy).build();
    is_loopback || matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_the_subdomains_of_no_proxy_are_exempt() {
        for (server, expected) in [
            ("https://localhost:6443", true),
            ("https://127.0.0.2", true),
            ("https://[::1]:6443", true),
            ("http://example.org", true),
            ("https://api.example.com", true),
            ("https://192.0.2.7:6443", true),
            ("https://notexample.com", false),
            ("https://198.51.100.1", false),
        ] {
            let url = server.parse().unwrap();
            assert_eq!(
                is_exempt(&url, "example.com, 192.0.2.0/24"),
                expected,
                "{server}"
            );
        }
    }
}
