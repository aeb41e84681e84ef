//! Finds the claims of a `StatefulSet`, those of scaled-down replicas too.

use anyhow::Result;

use crate::cluster::{AnyObject, Cluster, Fields};
use crate::object::Json;
use crate::ops::storage::Claim;

/// A claim, with the name of the template that it was made from.
pub struct SetClaim {
    pub template: String,
    pub claim: Claim,
}

pub async fn read_claims(cluster: &Cluster, set: &AnyObject) -> Result<Vec<SetClaim>> {
    let is_of_set =
        |claim: Json<'_>| template_of(set, &claim.at("metadata.name").string()).is_some();
    let namespace = Some(set.path.namespace.as_str());
    let found: Vec<Claim> = cluster.select_objects(namespace, is_of_set).await?;
    let mut claims = Vec::new();
    for claim in found {
        if let Some(template) = template_of(set, claim.name())
            && !claim.is_terminating()
        {
            let template = template.to_owned();
            claims.push(SetClaim { template, claim });
        }
    }
    Ok(claims)
}

fn template_of<'a>(set: &'a AnyObject, claim: &str) -> Option<&'a str> {
    let templates = set.items("spec.volumeClaimTemplates").iter();
    let mut names = templates.map(|template| template.text("metadata.name"));
    names.find(|template| is_claim_of(claim, template, &set.path.name))
}

/// The controller calls a claim TEMPLATE-SET-ORDINAL, and writes the ordinal with no sign and no leading zero.
fn is_claim_of(claim: &str, template: &str, set: &str) -> bool {
    let Some(ordinal) = claim.strip_prefix(&format!("{template}-{set}-")) else {
        return false;
    };
    let number = ordinal.parse::<u32>();
    number.is_ok_and(|number| number.to_string() == ordinal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_named_after_its_template_its_set_and_an_ordinal() {
        for name in ["data-db-0", "data-db-12"] {
            assert!(is_claim_of(name, "data", "db"), "{name}");
        }
        for name in [
            "data-db-1-0",
            "data-db-",
            "data-db-01",
            "data-db-+1",
            "wal-db-0",
        ] {
            assert!(!is_claim_of(name, "data", "db"), "{name}");
        }
    }
}
