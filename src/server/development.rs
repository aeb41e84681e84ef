//! A throwaway certificate, for trying the guard with an API server on the same machine.

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::pki::{Authority, Served};

const LIFETIME: Duration = Duration::from_hours(30 * 24);

/// Prints how to register it with an API server, or writes that into `folder`.
pub fn issue(
    listen: SocketAddr,
    names: &[String],
    folder: Option<&Path>,
    served: &Served,
) -> Result<()> {
    let reachable = if listen.ip().is_unspecified() {
        SocketAddr::from(([127, 0, 0, 1], listen.port()))
    } else {
        listen
    };
    let names = [names, &["localhost".to_owned(), reachable.ip().to_string()]].concat();
    let authority = Authority::generate(SystemTime::now(), LIFETIME)?;
    served.set(
        authority
            .issue(&names, SystemTime::now(), LIFETIME)
            .context("cannot use --tls-name")?,
    );

    let registration = registration(reachable, &authority.certificate);
    let intro =
        "# Serving with a development certificate. To register with an API server on this machine,";
    let text = if let Some(folder) = folder {
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(folder.join("ca.crt"), &authority.certificate))
            .and_then(|()| std::fs::write(folder.join("webhooks.yaml"), registration))
            .with_context(|| format!("cannot write to --dev-cert-dir {}", folder.display()))?;
        format!(
            "{intro} run\n#   kubectl apply -f {}\n",
            folder.join("webhooks.yaml").display()
        )
    } else {
        format!("{intro}\n# pass this to `kubectl apply -f -`:\n{registration}")
    };
    // A closed standard output is no reason not to serve.
    let _ = std::io::stdout().write_all(text.as_bytes());
    Ok(())
}

fn registration(address: SocketAddr, authority: &str) -> String {
    let bundle = BASE64_STANDARD.encode(authority);
    let configuration = |(kind, route, operations, resources)| {
        format!(
            r#"---
apiVersion: admissionregistration.k8s.io/v1
kind: {kind}WebhookConfiguration
metadata: {{name: zz-gitops-guard}}
webhooks:
  - name: {route}.gitops-guard.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules: [{{operations: [{operations}], apiGroups: ["*"], apiVersions: ["*"], resources: [{resources}]}}]
    clientConfig:
      url: https://{address}/{route}
      caBundle: {bundle}
"#
        )
    };
    [
        ("Mutating", "mutate", "CREATE, UPDATE", r#""*""#),
        (
            "Validating",
            "validate",
            "CREATE, UPDATE, DELETE",
            r#""*", persistentvolumes/status"#,
        ),
    ]
    .map(configuration)
    .concat()
}
