//! Limits how many bytes one run of `check` may expand a repository to. A few bytes of YAML aliases or templates can
//! expand to very many, and a repository can have any number of files, so a limit on each file is not enough.

use std::sync::atomic::{AtomicUsize, Ordering};

const MAX_ALIASED_BYTES: usize = 128 << 20;
const MAX_RENDERED_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("the repository is past the budget of a run: {0}")]
pub struct BudgetExceeded(pub &'static str);

/// What all threads have spent so far. Once either limit is passed, every later call fails.
#[derive(Default)]
pub struct Budget {
    aliased_bytes: AtomicUsize,
    rendered_bytes: AtomicUsize,
}

impl Budget {
    /// Counts the bytes that the YAML aliases of a file expand to.
    pub fn spend_on_aliases(&self, bytes: usize) -> Result<(), BudgetExceeded> {
        self.aliased_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.check()
    }

    /// Counts the bytes that a build or a template puts out.
    pub fn spend_on_rendering(&self, bytes: usize) -> Result<(), BudgetExceeded> {
        self.rendered_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.check()
    }

    pub fn check(&self) -> Result<(), BudgetExceeded> {
        if self.aliased_bytes.load(Ordering::Relaxed) > MAX_ALIASED_BYTES {
            return Err(BudgetExceeded("its aliases expand to more than 128 MiB"));
        }
        if self.rendered_bytes.load(Ordering::Relaxed) > MAX_RENDERED_BYTES {
            return Err(BudgetExceeded("it renders as more than 1 GiB"));
        }
        Ok(())
    }
}
