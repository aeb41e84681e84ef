//! The contents of the CA Secret, and the steps by which one CA gives way to the next: publish both, switch, prune.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::Authority;

#[derive(Clone)]
pub struct Authorities {
    /// Signs the serving certificates.
    pub current: Authority,
    stage: Stage,
}

#[derive(Clone)]
enum Stage {
    Steady,
    /// The next CA is trusted, and signs nothing yet.
    Publishing(Authority),
    /// The certificate of the last CA is still trusted, for replicas that have not switched yet.
    Retiring(String),
}

impl Authorities {
    /// The keys of the Secret. This is a stored format.
    pub const KEYS: [&str; 5] = ["ca.crt", "ca.key", "next.crt", "next.key", "previous.crt"];

    pub fn generate(now: SystemTime, lifetime: Duration) -> Result<Self> {
        Ok(Self {
            current: Authority::generate(now, lifetime)?,
            stage: Stage::Steady,
        })
    }

    /// `None` if the Secret holds no CA yet.
    pub fn read(value: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let [certificate, key, next_certificate, next_key, previous] =
            Self::KEYS.map(|key| value(key).filter(|v| !v.is_empty()));
        let pair =
            |certificate: Option<String>, key: Option<String>, name: &str| match (certificate, key)
            {
                (None, None) => Ok(None),
                (certificate, key) => {
                    Authority::from_pem(certificate.unwrap_or_default(), key.unwrap_or_default())
                        .map(Some)
                        .with_context(|| format!("{name}.crt and {name}.key are no usable pair"))
                }
            };
        let stage = match (pair(next_certificate, next_key, "next")?, previous) {
            (Some(next), _) => Stage::Publishing(next),
            (None, Some(previous)) => Stage::Retiring(previous),
            (None, None) => Stage::Steady,
        };
        Ok(pair(certificate, key, "ca")?.map(|current| Self { current, stage }))
    }

    pub fn entries(&self) -> BTreeMap<&'static str, &str> {
        let [certificate, key, next_certificate, next_key, previous] = Self::KEYS;
        let mut entries = BTreeMap::from([
            (certificate, &*self.current.certificate),
            (key, &*self.current.key),
        ]);
        match &self.stage {
            Stage::Steady => {}
            Stage::Publishing(next) => entries.extend([
                (next_certificate, &*next.certificate),
                (next_key, &*next.key),
            ]),
            Stage::Retiring(old) => entries.extend([(previous, &**old)]),
        }
        entries
    }

    /// What the API server must trust, oldest first.
    pub fn bundle(&self) -> String {
        let current = self.current.certificate.trim_end();
        match &self.stage {
            Stage::Steady => format!("{current}\n"),
            Stage::Publishing(next) => format!("{current}\n{}\n", next.certificate.trim_end()),
            Stage::Retiring(old) => format!("{}\n{current}\n", old.trim_end()),
        }
    }

    pub fn with_rotation_begun(&self, now: SystemTime, lifetime: Duration) -> Result<Self> {
        Ok(Self {
            current: self.current.clone(),
            stage: Stage::Publishing(Authority::generate(now, lifetime)?),
        })
    }

    /// The next step, if one is due. `settled` says that this state has been published for the whole overlap.
    pub fn advance(
        &self,
        now: SystemTime,
        lifetime: Duration,
        settled: bool,
    ) -> Result<Option<Self>> {
        let left = self.current.validity.time_left(now);
        Ok(match &self.stage {
            Stage::Publishing(next)
                if (settled || left.is_zero()) && !next.validity.time_left(now).is_zero() =>
            {
                Some(Self {
                    current: next.clone(),
                    stage: Stage::Retiring(self.current.certificate.clone()),
                })
            }
            // Nothing trusts an expired CA, so there is nothing to overlap with.
            _ if left.is_zero() => Some(Self::generate(now, lifetime)?),
            Stage::Retiring(_) if settled => Some(Self {
                current: self.current.clone(),
                stage: Stage::Steady,
            }),
            Stage::Steady if left < lifetime / 3 => Some(self.with_rotation_begun(now, lifetime)?),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::trusts;

    const YEAR: Duration = Duration::from_hours(365 * 24);

    fn through_secret(authorities: &Authorities) -> Authorities {
        let entries = authorities.entries();
        Authorities::read(|key| entries.get(key).map(ToString::to_string))
            .unwrap()
            .unwrap()
    }

    #[test]
    fn each_step_trusts_the_replicas_that_are_one_step_behind() {
        let now = SystemTime::now();
        let leaf = |state: &Authorities| state.current.issue(&["a".into()], now, YEAR).unwrap();
        let mut states = vec![Authorities::generate(now - YEAR * 3 / 4, YEAR).unwrap()];
        while let Some(next) = states.last().unwrap().advance(now, YEAR, true).unwrap() {
            states.push(through_secret(&next));
        }
        let keys: Vec<Vec<_>> = states
            .iter()
            .map(|state| state.entries().into_keys().collect())
            .collect();
        assert_eq!(keys[1], ["ca.crt", "ca.key", "next.crt", "next.key"]);
        assert_eq!(keys[2], ["ca.crt", "ca.key", "previous.crt"]);
        assert_eq!(keys[3..], [["ca.crt", "ca.key"]]);
        for [before, after] in states.array_windows() {
            assert!(trusts(after.bundle().as_bytes(), leaf(before).chain()));
            assert!(trusts(before.bundle().as_bytes(), leaf(after).chain()));
        }
        assert!(!trusts(
            states[3].bundle().as_bytes(),
            leaf(&states[0]).chain()
        ));
        assert!(
            states[1..3]
                .iter()
                .all(|state| state.advance(now, YEAR, false).unwrap().is_none())
        );
    }

    #[test]
    fn an_expired_authority_is_replaced_at_once() {
        let now = SystemTime::now();
        let expired = Authorities::generate(now - YEAR * 2, YEAR).unwrap();
        assert!(
            expired
                .advance(now, YEAR, false)
                .unwrap()
                .unwrap()
                .current
                .validity
                .end
                > now
        );
    }

    #[test]
    fn a_damaged_secret_is_named_and_not_taken_for_an_empty_one() {
        let error = Authorities::read(|key| (key == "ca.crt").then(|| "text".to_owned()))
            .err()
            .unwrap();
        assert_eq!(
            format!("{error:#}"),
            "ca.crt and ca.key are no usable pair: it holds no valid PEM certificate"
        );
    }
}
