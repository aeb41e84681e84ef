//! Chooses a proxy by kubectl's rules, which are Go's.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;

/// A `proxy-url` is always used. `HTTPS_PROXY`, which the kube client has put into `config`, has its exceptions.
pub(super) fn choose(proxy_url: Option<String>, config: &Config) -> Result<Option<Uri>> {
    let no_proxy = ["NO_PROXY", "no_proxy"]
        .into_iter()
        .flat_map(std::env::var)
        .find(|list| !list.is_empty());
    let (text, source) = match (proxy_url, &config.proxy_url) {
        (Some(text), _) => (text, "the kubeconfig's proxy-url"),
        (None, Some(url)) if !is_exempt(&config.cluster_url, no_proxy) => {
            (url.to_string(), "HTTPS_PROXY")
        }
        (None, _) => return Ok(None),
    };
    // No message quotes the URL, since it may hold a password.
    let text = if text.contains("://") {
        text
    } else {
        format!("http://{text}")
    };
    let url: Uri = text
        .parse()
        .with_context(|| format!("{source} is no URL"))?;
    let is_supported = matches!(
        url.scheme_str(),
        Some("http" | "https" | "socks5" | "socks5h")
    );
    ensure!(
        is_supported,
        "{source} must start with http://, https:// or socks5://"
    );
    Ok(Some(url))
}

fn is_exempt(server: &Uri, no_proxy: Option<String>) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        || Matcher::builder()
            .https("proxy")
            .no(no_proxy.unwrap_or_default())
            .build()
            .intercept(server)
            .is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_the_subdomains_of_no_proxy_are_exempt() {
        for (server, exempt) in [
            ("https://localhost:6443", true),
            ("https://127.0.0.2", true),
            ("https://[::1]:6443", true),
            ("http://example.org", true),
            ("https://api.example.com", true),
            ("https://192.0.2.7:6443", true),
            ("https://notexample.com", false),
            ("https://198.51.100.1", false),
        ] {
            assert_eq!(
                is_exempt(
                    &server.parse().unwrap(),
                    Some("example.com, 192.0.2.0/24".into())
                ),
                exempt,
                "{server}"
            );
        }
    }
}
