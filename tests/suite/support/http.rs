//! HTTP replies as text, for the guard's own ports and for the health checks of other programs.

use std::net::SocketAddr;

use super::Authority;

/// Replaces ureq's limit of 10 MB, which some lists and replies in the tests exceed.
const LARGEST_BODY: u64 = 1 << 30;

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub code: u16,
    pub body: String,
}

impl Reply {
    pub(super) fn read(response: ureq::http::Response<ureq::Body>) -> Result<Self, ureq::Error> {
        let code = response.status().as_u16();
        let reader = response.into_body().into_with_config().limit(LARGEST_BODY);
        let body = reader.read_to_string()?;
        Ok(Self { code, body })
    }
}

/// Gets `path` over plain HTTP. `None` if nothing answers at `address`.
pub fn http_get(address: SocketAddr, path: &str) -> Option<Reply> {
    let client = Authority::new().client();
    let response = client.get(format!("http://{address}{path}")).call().ok()?;
    Reply::read(response).ok()
}

pub fn answers_with(address: SocketAddr, path: &str, code: u16) -> bool {
    http_get(address, path).is_some_and(|reply| reply.code == code)
}
