//! What `restore` and `move` print at their end.

use jiff::Timestamp;
use serde::Serialize;

use super::secrets::SecretsSummary;
use super::snapshot::TransferSnapshot;
use crate::ops::procedure::{Ending, Summary};
use crate::ops::storage::ClaimName;
use crate::rules::storage::record::restore_command;

/// What a run is about.
pub enum Scope {
    OneClaim,
    Namespace {
        /// A sentence for each claim of which a volume is passed over.
        remarks: Vec<String>,
    },
}

impl Scope {
    pub fn remarks(&self) -> &[String] {
        match self {
            Self::OneClaim => &[],
            Self::Namespace { remarks } => remarks,
        }
    }
}

#[derive(Serialize)]
pub struct RunSummary<'a> {
    #[serde(flatten)]
    transfers: Transfers<'a>,
    #[serde(flatten)]
    secrets: Option<SecretsSummary>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Transfers<'a> {
    One(TransferSummary<'a>),
    OfNamespace {
        volumes: Vec<TransferSummary<'a>>,
        remarks: Vec<String>,
    },
}

impl<'a> RunSummary<'a> {
    pub fn new(
        scope: &Scope,
        snapshots: &'a [TransferSnapshot],
        secrets: Option<SecretsSummary>,
    ) -> Self {
        let transfers = match (scope, snapshots) {
            (Scope::OneClaim, [only]) => Transfers::One(TransferSummary::new(only)),
            _ => Transfers::OfNamespace {
                volumes: snapshots.iter().map(TransferSummary::new).collect(),
                remarks: scope.remarks().to_vec(),
            },
        };
        Self { transfers, secrets }
    }

    fn secret_warnings(&self) -> &[String] {
        self.secrets.as_ref().map_or(&[], SecretsSummary::warnings)
    }
}

impl Summary for RunSummary<'_> {
    fn lines(&self, ending: Ending) -> Vec<String> {
        let mut lines = Vec::new();
        match &self.transfers {
            Transfers::One(transfer) => lines.extend(transfer.lines(ending)),
            Transfers::OfNamespace { volumes, remarks } => {
                // A plan shows the remarks as its notes.
                if ending == Ending::NothingToDo {
                    lines.extend_from_slice(remarks);
                }
                for transfer in volumes {
                    lines.extend(transfer.lines(ending));
                }
            }
        }
        if let Some(secrets) = &self.secrets {
            lines.extend(secrets.results());
        }
        lines.extend_from_slice(self.secret_warnings());
        lines
    }

    fn lines_without_changes(&self) -> Vec<String> {
        let mut lines = self.secret_warnings().to_vec();
        lines.push("Nothing was changed.".to_owned());
        lines
    }
}

#[derive(Serialize)]
struct TransferSummary<'a> {
    volume: &'a str,
    #[serde(skip)]
    size: &'a str,
    from: &'a ClaimName,
    to: &'a ClaimName,
    /// False while the volume waits for a claim of that name.
    bound: bool,
    displaced: Vec<DisplacedVolume<'a>>,
}

#[derive(Serialize)]
struct DisplacedVolume<'a> {
    volume: &'a str,
    /// `None` for a volume that stays until someone deletes it.
    until: Option<Timestamp>,
}

impl<'a> TransferSummary<'a> {
    fn new(snapshot: &'a TransferSnapshot) -> Self {
        let journal = &snapshot.journal;
        let mut displaced = Vec::new();
        for volume in &snapshot.displaced {
            // Since the transfer, someone may have given it to another claim.
            if volume.claim_name() == journal.to {
                displaced.push(DisplacedVolume {
                    volume: volume.name(),
                    until: volume.trash_record().map(|record| record.until),
                });
            }
        }
        let target = snapshot.target.claim();
        Self {
            volume: snapshot.volume.name(),
            size: snapshot.volume.size(),
            from: &journal.from,
            to: &journal.to,
            bound: target.is_some_and(|claim| snapshot.volume.is_bound_to(claim)),
            displaced,
        }
    }

    fn lines(&self, ending: Ending) -> Vec<String> {
        let Self {
            volume, to, size, ..
        } = self;
        let already = if ending == Ending::NothingToDo {
            " already"
        } else {
            ""
        };
        let mut lines = Vec::new();
        if self.bound {
            lines.push(format!("The PVC {to}{already} has the volume {volume}."));
        } else {
            lines.push(format!(
                "The volume {volume} is{already} reserved for the PVC {to}. Your next sync or install binds it, if that \
                 PVC has the same StorageClass as before and asks for no more than {size}."
            ));
        }
        for DisplacedVolume { volume, until } in &self.displaced {
            let fate = match until {
                Some(until) => format!("in the trash until {until}"),
                None => "retained until you delete it".to_owned(),
            };
            let swap_back = restore_command(&to.namespace, &to.name, volume);
            lines.push(format!(
                "The volume that it had, {volume}, is {fate}. To swap back, run {swap_back}."
            ));
        }
        lines
    }
}
