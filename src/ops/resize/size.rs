//! The sizes that the user asks `resize` for, and those that claims and their templates have.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde::Serialize;

use super::stateful_set::template_name;
use crate::object::Quantity;
use crate::ops::storage::requested_size;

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
    pub fn requested_by(claim: &PersistentVolumeClaim) -> Option<Self> {
        requested_size(claim)?.parse().ok()
    }

    /// What the storage driver has given a claim so far.
    pub fn granted_to(claim: &PersistentVolumeClaim) -> Option<Self> {
        let capacity = claim.status.as_ref()?.capacity.as_ref()?;
        capacity.get("storage")?.0.parse().ok()
    }

    /// Any size exceeds none.
    pub fn exceeds(&self, other: Option<&Self>) -> bool {
        other.is_none_or(|other| self.amount > other.amount)
    }
}

impl FromStr for Size {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let amount = Quantity::parse(text)
            .with_context(|| format!("{text:?} is not a size. Write one such as 20Gi"))?;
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

/// The value of one `--to`.
#[derive(Clone, Debug)]
pub struct SizeArgument {
    template: Option<String>,
    size: Size,
}

impl FromStr for SizeArgument {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.split_once('=') {
            Some((template, size)) => Self {
                template: Some(template.to_owned()),
                size: size.parse()?,
            },
            None => Self {
                template: None,
                size: text.parse()?,
            },
        })
    }
}

/// The wanted size of each claim template that was named.
pub type Sizes = BTreeMap<String, Size>;

/// Gives each `--to` its template. It fails if one is unclear, or would shrink a volume.
pub fn by_template(
    arguments: &[SizeArgument],
    templates: &[PersistentVolumeClaim],
) -> Result<Sizes> {
    let mut sizes = Sizes::new();
    for argument in arguments {
        let template = argument.choose_template(templates)?;
        let name = template_name(template);
        let size = &argument.size;
        if let Some(present) = Size::requested_by(template)
            && present.exceeds(Some(size))
        {
            bail!("the template {name} asks for {present}, and a volume cannot shrink to {size}");
        }
        let earlier = sizes.insert(name.to_owned(), size.clone());
        ensure!(earlier.is_none(), "--to names the template {name} twice");
    }
    Ok(sizes)
}

impl SizeArgument {
    fn choose_template<'a>(
        &self,
        templates: &'a [PersistentVolumeClaim],
    ) -> Result<&'a PersistentVolumeClaim> {
        ensure!(!templates.is_empty(), "it has no volumeClaimTemplates");
        let names: Vec<&str> = templates.iter().map(template_name).collect();
        let names = names.join(", ");
        match (&self.template, templates) {
            (None, [only]) => Ok(only),
            (None, _) => bail!(
                "it has the volumeClaimTemplates {names}. Name one, as in --to TEMPLATE={}",
                self.size
            ),
            (Some(name), _) => templates
                .iter()
                .find(|template| template_name(template) == name)
                .with_context(|| {
                    format!("it has no volumeClaimTemplate called {name}, only {names}")
                }),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn template_of_1gi(name: &str) -> PersistentVolumeClaim {
        let spec = json!({"resources": {"requests": {"storage": "1Gi"}}});
        let template = json!({"metadata": {"name": name}, "spec": spec});
        serde_json::from_str(&template.to_string()).unwrap()
    }

    /// The sizes, as JSON.
    fn resolved(templates: &[&str], arguments: &[&str]) -> Result<String> {
        let templates: Vec<_> = templates.iter().copied().map(template_of_1gi).collect();
        let mut parsed = Vec::new();
        for argument in arguments {
            parsed.push(argument.parse()?);
        }
        Ok(json!(by_template(&parsed, &templates)?).to_string())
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
            (&[][..], &["2Gi"][..], "no volumeClaimTemplates"),
            (&["data", "wal"], &["2Gi"], "Templates data, wal. Name one"),
            (
                &["data"],
                &["wal=2Gi"],
                "no volumeClaimTemplate called wal, only data",
            ),
            (
                &["data"],
                &["1G"],
                "asks for 1Gi, and a volume cannot shrink to 1G",
            ),
            (&["data"], &["2GB"], "\"2GB\" is not a size"),
            (&["data"], &["2Gi", "data=3Gi"], "twice"),
        ] {
            let error = resolved(templates, targets).unwrap_err().to_string();
            assert!(error.contains(fault), "{error}");
        }
    }
}
