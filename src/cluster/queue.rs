//! A bounded queue in which a review leaves work for a background task, such as an Event to write or a volume to put in
//! the trash.

use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};

/// Its clones share both ends, so the queued work outlives a task that panics and is started again.
pub struct Queue<T> {
    sender: mpsc::Sender<T>,
    receiver: Arc<Mutex<mpsc::Receiver<T>>>,
}

impl<T> Queue<T> {
    pub fn new(length: usize) -> Self {
        let (sender, receiver) = mpsc::channel(length);
        Self {
            sender,
            receiver: Arc::new(Mutex::new(receiver)),
        }
    }

    /// Queues the item without waiting. Returns whether there was room for it.
    pub fn offer(&self, item: T) -> bool {
        self.sender.try_send(item).is_ok()
    }

    /// Waits for the next item.
    pub async fn next(&self) -> Option<T> {
        self.receiver.lock().await.recv().await
    }
}

// A derived `Clone` would ask for `T: Clone`.
impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self {
            sender: self.sender.clone(),
            receiver: Arc::clone(&self.receiver),
        }
    }
}
