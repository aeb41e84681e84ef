//! The sizes that the user asks for, and those that claims and their templates have.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::Value;

use crate::object::Quantity;
use crate::ops::procedure::objects::{items, name_of};

/// A quantity, with the spelling that it came in.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Size {
    text: String,
    #[serde(skip)]
    amount: Quantity,
}

impl Size {
    /// What a claim or a claim template asks for.
    pub fn requested_by(claim: &Value) -> Option<Self> {
        claim["spec"]["resources"]["requests"]["storage"]
            .as_str()?
            .parse()
            .ok()
    }

    /// What the storage driver has given a claim so far.
    pub fn granted_to(claim: &Value) -> Option<Self> {
        claim["status"]["capacity"]["storage"]
            .as_str()?
            .parse()
            .ok()
    }

    pub fn exceeds(&self, other: Option<&Self>) -> bool {
        other.is_none_or(|other| self.amount > other.amount)
    }
}

impl FromStr for Size {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let amount = Quantity::parse(text)
            .with_context(|| format!("{text:?} is no size; write one such as 20Gi"))?;
        Ok(Self {
            text: text.to_owned(),
            amount,
        })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

/// One `--to`.
#[derive(Clone, Debug)]
pub struct Target {
    template: Option<String>,
    size: Size,
}

impl FromStr for Target {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (template, size) = text
            .split_once('=')
            .map_or((None, text), |(name, size)| (Some(name.to_owned()), size));
        Ok(Self {
            template,
            size: size.parse()?,
        })
    }
}

/// The wanted size of each claim template that was named.
pub type Sizes = BTreeMap<String, Size>;

pub fn resolve(targets: &[Target], set: &Value) -> Result<Sizes> {
    let templates = items(&set["spec"]["volumeClaimTemplates"]);
    let names = Vec::from_iter(templates.iter().map(name_of)).join(", ");
    let mut sizes = Sizes::new();
    for Target { template, size } in targets {
        let template = match (template, templates) {
            (_, []) => bail!("it has no claim templates"),
            (None, [only]) => only,
            (None, _) => {
                bail!("it has the claim templates {names}; name one, as in --to TEMPLATE={size}")
            }
            (Some(name), _) => (templates.iter().find(|template| name_of(template) == name))
                .with_context(|| format!("it has no claim template called {name}, only {names}"))?,
        };
        let name = name_of(template);
        if let Some(now) = Size::requested_by(template).filter(|now| now.exceeds(Some(size))) {
            bail!("the template {name} asks for {now}, and a volume cannot shrink to {size}");
        }
        ensure!(
            sizes.insert(name.to_owned(), size.clone()).is_none(),
            "--to names the template {name} twice"
        );
    }
    Ok(sizes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolved(templates: &[&str], targets: &[&str]) -> Result<String> {
        let template = |name| json!({"metadata": {"name": name}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}});
        let set = json!({"spec": {"volumeClaimTemplates": Value::from_iter(templates.iter().map(template))}});
        let targets = targets
            .iter()
            .map(|target| target.parse())
            .collect::<Result<Vec<_>>>()?;
        Ok(json!(resolve(&targets, &set)?).to_string())
    }

    #[test]
    fn a_size_finds_its_template() {
        assert_eq!(resolved(&["data"], &["2Gi"]).unwrap(), r#"{"data":"2Gi"}"#);
        assert_eq!(
            resolved(&["data", "wal"], &["wal=1024Mi"]).unwrap(),
            r#"{"wal":"1024Mi"}"#
        );
    }

    #[test]
    fn a_wrong_target_names_its_fault() {
        for (templates, targets, fault) in [
            (&[][..], &["2Gi"][..], "no claim templates"),
            (&["data", "wal"], &["2Gi"], "templates data, wal; name one"),
            (
                &["data"],
                &["wal=2Gi"],
                "no claim template called wal, only data",
            ),
            (
                &["data"],
                &["1G"],
                "asks for 1Gi, and a volume cannot shrink to 1G",
            ),
            (&["data"], &["2GB"], "\"2GB\" is no size"),
            (&["data"], &["2Gi", "data=3Gi"], "twice"),
        ] {
            let error = resolved(templates, targets).unwrap_err().to_string();
            assert!(error.contains(fault), "{error}");
        }
    }
}
