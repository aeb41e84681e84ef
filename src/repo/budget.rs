//! What a whole run may use. A few bytes can ask for much, so a limit on each file is not enough.

use std::sync::atomic::{AtomicUsize, Ordering};

const MAX_ALIASED_BYTES: usize = 128 << 20;
const MAX_RENDERED_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("the repository is past the budget of a run: {0}")]
pub struct BudgetExceeded(pub &'static str);

#[derive(Default)]
pub struct Budget {
    aliased: AtomicUsize,
    rendered: AtomicUsize,
}

impl Budget {
    /// Once it fails, so does every later call.
    pub fn spend(&self, aliased: usize, rendered: usize) -> Result<(), BudgetExceeded> {
        if self.aliased.fetch_add(aliased, Ordering::Relaxed) + aliased > MAX_ALIASED_BYTES {
            Err(BudgetExceeded("its aliases expand to more than 128 MiB"))
        } else if self.rendered.fetch_add(rendered, Ordering::Relaxed) + rendered
            > MAX_RENDERED_BYTES
        {
            Err(BudgetExceeded("it renders as more than 1 GiB"))
        } else {
            Ok(())
        }
    }
}
