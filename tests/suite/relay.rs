//! Runs a command through a relay to the API server, so that a test can step in after each of the command's writes.
//!
//! The tests of `restore`, `move` and `resize` use it to interrupt a command at every step.

use std::io::Write as _;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::mock::{self, Request};
use crate::support::{ADMIN, Cluster, Process, eventually, save};

/// A write that the API server has taken. The command gets its answer only when this is dropped.
struct HeldWrite {
    _release: mpsc::Sender<()>,
}

/// Runs `gitops-guard ARGUMENTS` in `namespace`, and returns whether it was killed. If it was not, it must succeed.
///
/// `should_kill` gets the number of writes so far. It is called once the API server has taken a write, and before the
/// command learns of that.
pub fn run_until(
    cluster: &Arc<Cluster>,
    namespace: &str,
    arguments: &str,
    mut should_kill: impl FnMut(usize) -> bool,
) -> bool {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let (hold, held_writes) = mpsc::channel();
    // The relay's thread never ends, so it must not keep the cluster running.
    let weak_cluster = Arc::downgrade(cluster);
    mock::serve(listener, move |stream| {
        if let Some(cluster) = weak_cluster.upgrade() {
            relay_request(stream, &cluster, &hold);
        }
    });

    let kubeconfig = json!({
        "current-context": "relay",
        "clusters": [{"name": "relay", "cluster": {"server": server}}],
        "contexts": [{"name": "relay", "context": {"cluster": "relay", "namespace": namespace}}],
    });
    // The file is named after the namespace, since tests in several namespaces share the cluster's folder.
    save(cluster.folder.path(), namespace, &kubeconfig);
    let mut command = cluster.program();
    // The flag comes before the other arguments, which can end in a command of their own.
    let (subcommand, arguments) = arguments.split_once(' ').unwrap_or((arguments, ""));
    command
        .args([subcommand, "--kubeconfig", namespace])
        .args(arguments.split_whitespace())
        .current_dir(cluster.folder.path());

    let mut process = Process::start(&mut command);
    let mut writes = 0;
    let mut was_killed = false;
    eventually("the command is killed or ends", || {
        while let Ok(held) = held_writes.recv_timeout(Duration::from_millis(200)) {
            writes += 1;
            if should_kill(writes) {
                was_killed = true;
                process.kill();
            }
            drop(held);
        }
        process.has_exited()
    });
    if !was_killed {
        assert!(process.await_exit().success(), "{}", process.log());
    }
    was_killed
}

fn relay_request(mut stream: TcpStream, cluster: &Cluster, hold: &mpsc::Sender<HeldWrite>) {
    let Some(request) = Request::read(&stream) else {
        return;
    };
    let words: Vec<&str> = request.line.split(' ').collect();
    let [method, path, _protocol] = words[..] else {
        return;
    };
    let body = serde_json::from_str(&request.body).unwrap_or(Value::Null);
    let answer = cluster.call(ADMIN, method, path, request.header("content-type"), &body);

    let is_dry_run = path.contains("dryRun") || !body["dryRun"].is_null();
    // A question about the user's rights is a POST that stores nothing.
    let is_read = method == "GET" || path.contains("selfsubjectaccessreviews");
    if !is_read && answer.is_ok() && !is_dry_run {
        let (release, released) = mpsc::channel();
        hold.send(HeldWrite { _release: release }).unwrap();
        // Nothing is ever sent, so this returns when the test drops the `HeldWrite`.
        let _ = released.recv();
    }
    // The command may have been killed in the meantime.
    let _ = write!(stream, "HTTP/1.0 {} X\r\n\r\n{}", answer.code, answer.body);
}
