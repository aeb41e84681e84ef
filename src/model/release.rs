use std::fmt;
use std::str::FromStr;

/// A minor version of Kubernetes 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u16);

impl Release {
    pub const OLDEST_SUPPORTED: Self = Self(29);
    /// The newest release that the table was written for. `docs/kubernetes-versions.md` says which were tested.
    pub const NEWEST_KNOWN: Self = Self(37);
}

#[derive(Debug, thiserror::Error)]
#[error("expected a Kubernetes version such as 1.34")]
pub struct ReleaseError;

impl FromStr for Release {
    type Err = ReleaseError;

    /// Takes `1.34`, and vendors' spellings such as `v1.34.3-eks-1` and `1.34+`.
    fn from_str(text: &str) -> Result<Self, ReleaseError> {
        let minor = text
            .strip_prefix('v')
            .unwrap_or(text)
            .strip_prefix("1.")
            .ok_or(ReleaseError)?;
        let digits = minor.split(['.', '+', '-']).next().unwrap_or_default();
        digits.parse().map(Self).map_err(|_| ReleaseError)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

/// The releases that something holds for, both ends included.
#[derive(Clone, Copy, Debug, Default)]
pub struct Releases {
    pub since: Option<Release>,
    pub until: Option<Release>,
}

impl Releases {
    /// With no known release, only what holds for all supported ones counts.
    pub fn contain(self, release: Option<Release>) -> bool {
        self.since
            .is_none_or(|since| since <= release.unwrap_or(Release::OLDEST_SUPPORTED))
            && self
                .until
                .is_none_or(|until| release.is_some_and(|release| release <= until))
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
