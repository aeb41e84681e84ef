//! Remembers what has been read from the cluster, so that many readers of one listing cost one request.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::OnceCell;

type Entry<V> = Rc<OnceCell<Rc<V>>>;

/// One value for each namespace.
pub struct Memo<V> {
    entries: RefCell<BTreeMap<String, Entry<V>>>,
}

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self {
            entries: RefCell::default(),
        }
    }
}

impl<V> Memo<V> {
    /// The namespace's value. `read` is awaited only if no earlier call has read it.
    pub fn get(
        &self,
        namespace: &str,
        read: impl Future<Output = Result<V>>,
    ) -> impl Future<Output = Result<Rc<V>>> {
        let entry = self.entry(namespace);
        // Unboxed, the reading would be held several times over in the future of every caller.
        let read = Box::pin(read);
        async move {
            let value = entry.get_or_try_init(|| async { read.await.map(Rc::new) });
            value.await.cloned()
        }
    }

    fn entry(&self, namespace: &str) -> Entry<V> {
        let mut entries = self.entries.borrow_mut();
        Rc::clone(entries.entry(namespace.to_owned()).or_default())
    }
}
