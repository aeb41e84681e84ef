//! Kubernetes versions. What an update may change differs between them, so a write carries the API server's version,
//! and a constraint carries the versions that it applies to.

use std::fmt;
use std::str::FromStr;

/// A minor version of Kubernetes: `Release(34)` is 1.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u16);

impl Release {
    pub const OLDEST_SUPPORTED: Self = Self(29);
    /// The newest Kubernetes version that the table of immutable fields was written for. `docs/kubernetes-versions.md`
    /// says which versions were tested.
    pub const NEWEST_KNOWN: Self = Self(37);
}

#[derive(Debug, thiserror::Error)]
#[error("expected a Kubernetes version such as 1.34")]
pub struct ReleaseError;

impl FromStr for Release {
    type Err = ReleaseError;

    /// Takes `1.34`, and vendors' spellings such as `v1.34.3-eks-1` and `1.34+`.
    fn from_str(text: &str) -> Result<Self, ReleaseError> {
        let version = text.strip_prefix('v').unwrap_or(text);
        let after_major = version.strip_prefix("1.").ok_or(ReleaseError)?;
        let minor = after_major
            .split(['.', '+', '-'])
            .next()
            .unwrap_or_default();
        minor.parse().map(Self).map_err(|_| ReleaseError)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

/// A range of Kubernetes versions, with both ends included. An end that is `None` is open.
#[derive(Clone, Copy, Debug, Default)]
pub struct Releases {
    pub since: Option<Release>,
    pub until: Option<Release>,
}

impl Releases {
    /// Whether `release` is in the range. An unknown version is in it only if the range covers every supported version.
    pub fn contain(self, release: Option<Release>) -> bool {
        let Some(release) = release else {
            let covers_oldest = self
                .since
                .is_none_or(|since| since <= Release::OLDEST_SUPPORTED);
            return covers_oldest && self.until.is_none();
        };
        let has_begun = self.since.is_none_or(|since| since <= release);
        let has_ended = self.until.is_some_and(|until| until < release);
        has_begun && !has_ended
    }
}

impl fmt::Display for Releases {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.since, self.until) {
            (None, None) => f.write_str("all"),
            (Some(since), None) => write!(f, "from {since}"),
            (None, Some(until)) => write!(f, "up to {until}"),
            (Some(since), Some(until)) => write!(f, "{since} to {until}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_vendor_versions() {
        for text in ["1.34", "v1.34.3-gke.1", "1.34+"] {
            assert_eq!(text.parse::<Release>().unwrap(), Release(34));
        }
        assert!("2.0".parse::<Release>().is_err());
    }
}
