//! A throwaway certificate, for trying the guard with an API server on the same machine. `serve` uses it when no flag
//! names another source of certificates.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::pki::{Authority, CurrentCertificate};

const LIFETIME: Duration = Duration::from_hours(30 * 24);

/// Puts a new certificate in `current`. The webhook configurations that trust it are written into `folder`, or else
/// printed.
pub fn issue(
    listen: SocketAddr,
    extra_names: &[String],
    folder: Option<&Path>,
    current: &CurrentCertificate,
) -> Result<()> {
    let mut address = listen;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let mut names = extra_names.to_vec();
    names.push("localhost".to_owned());
    names.push(address.ip().to_string());

    let now = SystemTime::now();
    let authority = Authority::generate(now, LIFETIME)?;
    let certificate = authority.issue(&names, now, LIFETIME);
    current.set(certificate.context("cannot use --tls-name")?);

    let configurations = webhook_configurations(address, &authority.certificate);
    let intro =
        "# Serving with a development certificate. To register with an API server on this machine,";
    let instructions = if let Some(folder) = folder {
        write_files(folder, &authority.certificate, &configurations)
            .with_context(|| format!("cannot write to --dev-cert-dir {}", folder.display()))?;
        let file = folder.join("webhooks.yaml");
        format!("{intro} run\n#   kubectl apply -f {}\n", file.display())
    } else {
        format!("{intro}\n# pass this to `kubectl apply -f -`:\n{configurations}")
    };
    // A closed standard output is no reason not to serve.
    let _ = std::io::stdout().write_all(instructions.as_bytes());
    Ok(())
}

fn write_files(folder: &Path, ca_pem: &str, configurations: &str) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join("ca.crt"), ca_pem)?;
    std::fs::write(folder.join("webhooks.yaml"), configurations)
}

/// Both webhook configurations, as YAML. They send every write to `address`, and fail open.
fn webhook_configurations(address: SocketAddr, ca_pem: &str) -> String {
    let mutating = Webhook {
        kind: "MutatingWebhookConfiguration",
        route: "mutate",
        operations: "CREATE, UPDATE",
        resources: r#""*""#,
    };
    let validating = Webhook {
        kind: "ValidatingWebhookConfiguration",
        route: "validate",
        operations: "CREATE, UPDATE, DELETE",
        resources: r#""*", persistentvolumes/status"#,
    };
    mutating.to_yaml(address, ca_pem) + &validating.to_yaml(address, ca_pem)
}

/// What differs between the two webhook configurations.
struct Webhook {
    kind: &'static str,
    route: &'static str,
    operations: &'static str,
    resources: &'static str,
}

impl Webhook {
    fn to_yaml(&self, address: SocketAddr, ca_pem: &str) -> String {
        let Self {
            kind,
            route,
            operations,
            resources,
        } = self;
        let ca_bundle = BASE64_STANDARD.encode(ca_pem);
        format!(
            r#"---
apiVersion: admissionregistration.k8s.io/v1
kind: {kind}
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
      caBundle: {ca_bundle}
"#
        )
    }
}
