//! Work that a review leaves for a background task.

use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};

/// Bounded, and shared so that it outlives a worker that dies.
pub struct Queue<T> {
    sender: mpsc::Sender<T>,
    receiver: Arc<Mutex<mpsc::Receiver<T>>>,
}

impl<T> Queue<T> {
    pub fn new(length: usize) -> Self {
        let (sender, receiver) = mpsc::channel(length);
        Self {
            sender,
            receiver: Mutex::new(receiver).into(),
        }
    }

    /// Never waits. Returns whether there was room.
    pub fn offer(&self, item: T) -> bool {
        self.sender.try_send(item).is_ok()
    }

    pub async fn next(&self) -> Option<T> {
        self.receiver.lock().await.recv().await
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self {
            sender: self.sender.clone(),
            receiver: self.receiver.clone(),
        }
    }
}
