//! The contents of the CA Secret, and the stages of a rotation from one CA to the next. The `cluster` module stores
//! each stage and publishes its caBundle.
//!
//! Replicas see a new stage at different times. So a new CA is added to the caBundle before it signs any certificate,
//! and the old CA stays in the caBundle for a while after the new one has taken over the signing.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::Authority;

const CURRENT_CERTIFICATE: &str = "ca.crt";
const CURRENT_KEY: &str = "ca.key";
const NEXT_CERTIFICATE: &str = "next.crt";
const NEXT_KEY: &str = "next.key";
const PREVIOUS_CERTIFICATE: &str = "previous.crt";

/// The CAs in the Secret: one, or more during a rotation.
#[derive(Clone)]
pub struct Authorities {
    /// The CA that signs the serving certificates.
    pub current: Authority,
    stage: Stage,
}

#[derive(Clone)]
enum Stage {
    /// Only the current CA is trusted.
    Steady,
    /// The next CA is trusted too, and signs nothing yet.
    Publishing {
        next: Authority,
        /// The other CAs of a rotation that this one has interrupted, in PEM. It is usually empty.
        inherited_certificates: String,
    },
    /// The previous CA is still trusted, for the replicas that have not switched yet.
    Retiring { previous_certificate: String },
}

/// Whether a stage's bundle has been published for long enough that every replica and API server has seen it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    Running,
    Elapsed,
}

impl Authorities {
    /// The names of the entries in the Secret's `data`. Existing installations use them, so they cannot be renamed.
    pub const KEYS: [&str; 5] = [
        CURRENT_CERTIFICATE,
        CURRENT_KEY,
        NEXT_CERTIFICATE,
        NEXT_KEY,
        PREVIOUS_CERTIFICATE,
    ];

    pub fn generate(now: SystemTime, lifetime: Duration) -> Result<Self> {
        Ok(Self {
            current: Authority::generate(now, lifetime)?,
            stage: Stage::Steady,
        })
    }

    /// Reads the Secret through `value_of`, which looks up an entry by name. Returns `None` if it holds no CA yet.
    pub fn read(value_of: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let value_or_empty = |key: &str| value_of(key).unwrap_or_default();
        let next = read_authority(&value_or_empty, NEXT_CERTIFICATE, NEXT_KEY)?;
        let Some(current) = read_authority(&value_or_empty, CURRENT_CERTIFICATE, CURRENT_KEY)?
        else {
            return Ok(None);
        };
        let previous_certificate = value_or_empty(PREVIOUS_CERTIFICATE);
        let stage = match next {
            Some(next) => Stage::Publishing {
                next,
                inherited_certificates: previous_certificate,
            },
            None if previous_certificate.is_empty() => Stage::Steady,
            None => Stage::Retiring {
                previous_certificate,
            },
        };
        Ok(Some(Self { current, stage }))
    }

    /// The entries to store in the Secret, by name.
    pub fn entries(&self) -> BTreeMap<&'static str, &str> {
        let mut entries: BTreeMap<&str, &str> = BTreeMap::new();
        entries.insert(CURRENT_CERTIFICATE, &self.current.certificate);
        entries.insert(CURRENT_KEY, &self.current.key);
        match &self.stage {
            Stage::Steady => {}
            Stage::Publishing {
                next,
                inherited_certificates,
            } => {
                entries.insert(NEXT_CERTIFICATE, &next.certificate);
                entries.insert(NEXT_KEY, &next.key);
                if !inherited_certificates.is_empty() {
                    entries.insert(PREVIOUS_CERTIFICATE, inherited_certificates);
                }
            }
            Stage::Retiring {
                previous_certificate,
            } => {
                entries.insert(PREVIOUS_CERTIFICATE, previous_certificate);
            }
        }
        entries
    }

    /// The caBundle: the certificates that the API server must trust.
    pub fn bundle(&self) -> String {
        let current = &self.current.certificate;
        match &self.stage {
            Stage::Steady => joined(&[current]),
            Stage::Publishing {
                next,
                inherited_certificates,
            } => joined(&[inherited_certificates, current, &next.certificate]),
            Stage::Retiring {
                previous_certificate,
            } => joined(&[previous_certificate, current]),
        }
    }

    /// The first stage of a rotation: the same current CA, and a newly generated next one. If a rotation is under way
    /// already, its CAs stay trusted through this stage, because another replica may be serving with any of them.
    pub fn with_rotation_begun(&self, now: SystemTime, lifetime: Duration) -> Result<Self> {
        let inherited_certificates = match &self.stage {
            Stage::Steady => String::new(),
            Stage::Publishing {
                next,
                inherited_certificates,
            } => joined(&[inherited_certificates, &next.certificate]),
            Stage::Retiring {
                previous_certificate,
            } => previous_certificate.clone(),
        };
        let next = Authority::generate(now, lifetime)?;
        Ok(self.in_stage(Stage::Publishing {
            next,
            inherited_certificates,
        }))
    }

    /// The next contents of the Secret, if a change is due. A rotation begins when a third of `lifetime` is left.
    pub fn next_stage(
        &self,
        now: SystemTime,
        lifetime: Duration,
        overlap: Overlap,
    ) -> Result<Option<Self>> {
        let has_expired = self.current.validity.has_expired(now);
        if let Stage::Publishing { next, .. } = &self.stage {
            let is_switch_due = overlap == Overlap::Elapsed || has_expired;
            if is_switch_due && !next.validity.has_expired(now) {
                return Ok(Some(self.switched_to(next)));
            }
        }
        // No client trusts an expired CA, so it is replaced at once, with no period in which both are trusted.
        if has_expired {
            return Self::generate(now, lifetime).map(Some);
        }
        let expires_soon = self.current.validity.time_left(now) < lifetime / 3;
        match self.stage {
            Stage::Retiring { .. } if overlap == Overlap::Elapsed => {
                Ok(Some(self.in_stage(Stage::Steady)))
            }
            Stage::Steady if expires_soon => self.with_rotation_begun(now, lifetime).map(Some),
            _ => Ok(None),
        }
    }

    fn in_stage(&self, stage: Stage) -> Self {
        Self {
            current: self.current.clone(),
            stage,
        }
    }

    fn switched_to(&self, next: &Authority) -> Self {
        let previous_certificate = self.current.certificate.clone();
        Self {
            current: next.clone(),
            stage: Stage::Retiring {
                previous_certificate,
            },
        }
    }
}

/// Joins PEM texts, and ends each with one line break. Empty ones are left out.
fn joined(texts: &[&str]) -> String {
    let mut joined = String::new();
    for text in texts.iter().filter(|text| !text.is_empty()) {
        joined.push_str(text.trim_end());
        joined.push('\n');
    }
    joined
}

/// Reads a CA from two entries of the Secret. Returns `None` if both are empty, and an error if only one is.
fn read_authority(
    value_of: &impl Fn(&str) -> String,
    certificate_name: &str,
    key_name: &str,
) -> Result<Option<Authority>> {
    let certificate = value_of(certificate_name);
    let key = value_of(key_name);
    if certificate.is_empty() && key.is_empty() {
        return Ok(None);
    }
    let authority = Authority::from_pem(certificate, key).with_context(|| {
        format!("{certificate_name} and {key_name} are not a usable certificate and key")
    })?;
    Ok(Some(authority))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::trusts;

    const YEAR: Duration = Duration::from_hours(365 * 24);

    fn stored_and_read_back(authorities: &Authorities) -> Authorities {
        let entries = authorities.entries();
        let read = Authorities::read(|key| entries.get(key).map(ToString::to_string));
        read.unwrap().unwrap()
    }

    /// Whether the bundle of one stage trusts a replica that serves with the CA of another.
    fn bundle_trusts(published: &Authorities, serving: &Authorities) -> bool {
        let certificate = serving
            .current
            .issue(&["a".into()], SystemTime::now(), YEAR)
            .unwrap();
        trusts(published.bundle().as_bytes(), certificate.chain())
    }

    #[test]
    fn each_step_trusts_the_replicas_that_are_one_step_behind() {
        let now = SystemTime::now();
        let mut stages = vec![Authorities::generate(now - YEAR * 3 / 4, YEAR).unwrap()];
        loop {
            let latest = stages.last().unwrap();
            let Some(next) = latest.next_stage(now, YEAR, Overlap::Elapsed).unwrap() else {
                break;
            };
            stages.push(stored_and_read_back(&next));
        }

        let keys: Vec<Vec<_>> = stages
            .iter()
            .map(|stage| stage.entries().into_keys().collect())
            .collect();
        assert_eq!(keys[1], ["ca.crt", "ca.key", "next.crt", "next.key"]);
        assert_eq!(keys[2], ["ca.crt", "ca.key", "previous.crt"]);
        assert_eq!(keys[3..], [["ca.crt", "ca.key"]]);
        for [before, after] in stages.array_windows() {
            assert!(bundle_trusts(after, before));
            assert!(bundle_trusts(before, after));
        }
        assert!(!bundle_trusts(&stages[3], &stages[0]));
        for rotating in &stages[1..3] {
            let too_early = rotating.next_stage(now, YEAR, Overlap::Running).unwrap();
            assert!(too_early.is_none());
        }
    }

    #[test]
    fn a_rotation_that_begins_during_another_drops_no_authority_early() {
        let now = SystemTime::now();
        let next_stage = |stage: &Authorities| {
            let next = stage.next_stage(now, YEAR, Overlap::Elapsed).unwrap();
            stored_and_read_back(&next.unwrap())
        };
        let begin_rotation = |stage: &Authorities| {
            stored_and_read_back(&stage.with_rotation_begun(now, YEAR).unwrap())
        };
        let publishing = begin_rotation(&Authorities::generate(now, YEAR).unwrap());
        let retiring = next_stage(&publishing);

        // The replica that finds the Secret deleted remembers one of these stages. Others may be in either.
        for remembered in [&publishing, &retiring] {
            let restarted = begin_rotation(remembered);
            let restarted_twice = begin_rotation(&restarted);
            for serving in [&publishing, &retiring] {
                assert!(bundle_trusts(&restarted, serving));
                assert!(bundle_trusts(&restarted_twice, serving));
            }

            let switched = next_stage(&restarted);
            assert!(bundle_trusts(&switched, &restarted));
            let finished = next_stage(&switched);
            assert!(!bundle_trusts(&finished, &publishing));
            assert!(!bundle_trusts(&finished, &retiring));
        }
    }

    #[test]
    fn an_expired_authority_is_replaced_at_once() {
        let now = SystemTime::now();
        let expired = Authorities::generate(now - YEAR * 2, YEAR).unwrap();
        let replacement = expired
            .next_stage(now, YEAR, Overlap::Running)
            .unwrap()
            .unwrap();
        assert!(replacement.current.validity.end > now);
    }

    #[test]
    fn a_damaged_secret_is_named_and_not_taken_for_an_empty_one() {
        let secret = BTreeMap::from([("ca.crt", "text")]);
        let read = Authorities::read(|key| secret.get(key).map(ToString::to_string));
        let error = read.err().unwrap();
        assert_eq!(
            format!("{error:#}"),
            "ca.crt and ca.key are not a usable certificate and key: it holds no valid PEM certificate"
        );
    }
}
