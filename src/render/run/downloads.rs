//! The folder in which charts and remote bases are kept between runs, and the rules for filling it: what is pinned is
//! downloaded once, `--offline` downloads nothing, and only an allowed host is contacted.

use std::net::{TcpStream, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use crate::object::text::sha256_hex;
use crate::render::failure::{Failure, without_credentials};
use crate::render::memo::Memo;
use crate::render::remote::{Host, Hosts};
use crate::render::settings::Settings;
use crate::repo::Change;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Downloads<'a> {
    pub settings: &'a Settings,
    pub hosts: Hosts<'a>,
    pub folder: PathBuf,
    /// Whether each host has let a connection time out.
    silent_hosts: Memo<Host, bool>,
}

/// One chart, file or repository to download.
pub struct Download<'a> {
    /// The words that name it in a message.
    pub description: String,
    pub url: &'a str,
    /// Distinguishes it from all else in the cache.
    pub key: String,
    /// Whether the address always gives the same files.
    pub is_pinned: bool,
}

impl<'a> Downloads<'a> {
    pub fn new(settings: &'a Settings, change: &'a Change) -> io::Result<Self> {
        let folder = match &settings.chart_cache {
            Some(folder) => folder.clone(),
            None => user_cache_folder().join("gitops-guard/charts"),
        };
        Ok(Self {
            settings,
            hosts: Hosts::new(change, &settings.allow_host),
            folder: std::path::absolute(folder)?,
            silent_hosts: Memo::new(),
        })
    }

    /// Returns the folder of the cache that holds the download. If it has to be made, `fetch` gets an empty folder, and
    /// returns the one inside it that is to be kept.
    pub fn get(
        &self,
        download: &Download,
        fetch: impl FnOnce(&Path) -> Result<PathBuf, Failure>,
    ) -> Result<PathBuf, Failure> {
        let description = &download.description;
        let kept = self.folder.join(sha256_hex(&download.key));
        let is_cached = kept.is_dir();
        if is_cached && (download.is_pinned || self.settings.offline) {
            return Ok(kept);
        }
        if self.settings.offline {
            return Err(Failure::Unknown(format!(
                "{description} is not in the cache (--offline)"
            )));
        }
        let host = match self.hosts.permit(download.url) {
            Ok(host) => host,
            Err(_) if is_cached => return Ok(kept),
            Err(refusal) => return Err(Failure::Unknown(format!("for {description}, {refusal}"))),
        };
        self.require_answer(&host, download.url)
            .and_then(|()| self.store(&kept, download, fetch))
            .map_err(|failure| failure_to_fetch(download, failure))?;
        Ok(kept)
    }

    /// Fails if the host drops connections. Otherwise each of its charts would wait for the whole `--render-timeout`.
    /// Every other fault of the network is quick, and the program's own message says more about it.
    fn require_answer(&self, host: &Host, url: &str) -> Result<(), Failure> {
        let default_port = match url.split_once("://") {
            Some(("http", _)) => 80,
            Some(("https" | "oci", _)) => 443,
            _ => return Ok(()),
        };
        let is_silent = !uses_proxy()
            && self.silent_hosts.get_or_compute(host.clone(), || {
                times_out(&host.name, host.port.unwrap_or(default_port))
            });
        if is_silent {
            return Err(Failure::Unavailable(format!("{host} does not answer")));
        }
        Ok(())
    }

    /// Another run may share the cache, so the download is made elsewhere and then renamed to `kept`.
    fn store(
        &self,
        kept: &Path,
        download: &Download,
        fetch: impl FnOnce(&Path) -> Result<PathBuf, Failure>,
    ) -> Result<(), Failure> {
        fs::create_dir_all(&self.folder).map_err(|error| self.cannot_write(&error))?;
        let scratch =
            tempfile::tempdir_in(&self.folder).map_err(|error| self.cannot_write(&error))?;
        let fetched = fetch(scratch.path())?;
        if !download.is_pinned {
            // The old copy, if there is one, is deleted along with the scratch folder.
            let _ = fs::rename(kept, scratch.path().join("stale"));
        }
        match fs::rename(fetched, kept) {
            Ok(()) => Ok(()),
            // Another run has cached the same in the meantime.
            Err(_) if kept.is_dir() => Ok(()),
            Err(error) => Err(self.cannot_write(&error)),
        }
    }

    fn cannot_write(&self, error: &io::Error) -> Failure {
        Failure::Unavailable(format!(
            "cannot write to {}: {error}",
            self.folder.display()
        ))
    }
}

fn user_cache_folder() -> PathBuf {
    if let Some(folder) = std::env::var_os("XDG_CACHE_HOME")
        && !folder.is_empty()
    {
        return folder.into();
    }
    match std::env::home_dir() {
        Some(home) => home.join(".cache"),
        None => std::env::temp_dir(),
    }
}

fn uses_proxy() -> bool {
    ["https_proxy", "http_proxy", "all_proxy"]
        .iter()
        .flat_map(|name| [(*name).to_owned(), name.to_uppercase()])
        .any(|name| std::env::var_os(name).is_some())
}

/// Whether a connection to each of the host's first addresses times out.
fn times_out(host: &str, port: u16) -> bool {
    let Ok(addresses) = (host, port).to_socket_addrs() else {
        return false;
    };
    addresses.take(2).all(|address| {
        let connection = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT / 2);
        connection.is_err_and(|error| error.kind() == io::ErrorKind::TimedOut)
    })
}

fn failure_to_fetch(download: &Download, failure: Failure) -> Failure {
    if let Failure::MissingProgram(_) = failure {
        return failure;
    }
    let reason = failure
        .to_string()
        .replace(download.url, &without_credentials(download.url));
    Failure::Unavailable(format!("cannot pull {}: {reason}", download.description))
}
