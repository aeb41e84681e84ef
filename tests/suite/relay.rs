//! Runs a command through a relay to the API server, so that a test can step in after each of its writes.

use std::io::Write as _;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};

use serde_json::{Value, json};

use crate::support::mock::{Request, serve};
use crate::support::{ADMIN, Cluster, Process, eventually, save};

/// Once the API server has taken a write, and before the command learns of that, `kills` gets their count. False if the
/// command ends by itself, which it must do with success.
pub fn run_until(
    cluster: &Arc<Cluster>,
    namespace: &str,
    arguments: &str,
    mut kills: impl FnMut(usize) -> bool,
) -> bool {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let (written, writes) = mpsc::channel();
    let weak = Arc::downgrade(cluster);
    serve(listener, move |mut stream| {
        let (Some(request), Some(cluster)) = (Request::read(&stream), weak.upgrade()) else {
            return;
        };
        let [method, path, _] = Vec::from_iter(request.line.split(' '))[..] else {
            return;
        };
        let body = serde_json::from_str(&request.body).unwrap_or(Value::Null);
        let answer = cluster.call(ADMIN, method, path, request.header("content-type"), &body);
        if method != "GET" && answer.is_ok() && !path.contains("dryRun") && body["dryRun"].is_null()
        {
            let (release, released) = mpsc::channel::<()>();
            written.send(release).unwrap();
            let _ = released.recv();
        }
        let _ = write!(stream, "HTTP/1.0 {} X\r\n\r\n{}", answer.code, answer.body);
    });
    let config = json!({"current-context": "relay", "clusters": [{"name": "relay", "cluster": {"server": server}}],
                        "contexts": [{"name": "relay", "context": {"cluster": "relay", "namespace": namespace}}]});
    save(cluster.folder.path(), namespace, &config);
    let mut command = cluster.program();
    command
        .args(arguments.split(' '))
        .args(["--kubeconfig", namespace])
        .current_dir(cluster.folder.path());
    let (mut process, mut seen, mut was_killed) = (Process::start(&mut command), 0, false);
    eventually("the command is killed or ends", || {
        while let Ok(_held) = writes.recv_timeout(std::time::Duration::from_millis(200)) {
            seen += 1;
            if kills(seen) {
                was_killed = true;
                process.kill();
            }
        }
        process.child.try_wait().unwrap().is_some()
    });
    assert!(
        was_killed || process.await_exit().success(),
        "{}",
        process.log()
    );
    was_killed
}
