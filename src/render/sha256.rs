//! SHA-256 as text. It names the folders of the chart cache, and shortens Helm release names as helm-controller does.

use sha2::{Digest, Sha256};

pub fn sha256_hex(text: &str) -> String {
    let digest = Sha256::digest(text);
    let pairs: Vec<String> = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    pairs.concat()
}
