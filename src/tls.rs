//! TLS 1.2 and 1.3 for the server, with certificates that reload, and for the
//! client.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::config::TlsConfig;

/// A socket, with or without TLS.
pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {path} as PEM: {0}", path = .1.display())]
    File(pem::Error, PathBuf),
    #[error("the TLS certificate and key are unusable: {0}")]
    Unusable(#[from] rustls::Error),
}

/// `protocols` are those to agree on by ALPN.
pub fn acceptor(files: &TlsConfig, protocols: &[&[u8]]) -> Result<TlsAcceptor, TlsError> {
    let certificates = Reloading {
        loaded: Mutex::new((versions(files), load(files)?)),
        files: files.clone(),
    };
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(certificates));
    config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
    Ok(Arc::new(config).into())
}

/// Trusts the certificates in the PEM file `authorities`, and no others.
pub fn connector(authorities: &Path) -> Result<Connector, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in read_certificates(authorities)? {
        roots.add(certificate)?;
    }
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Connector(Arc::new(config).into()))
}

pub struct Connector(TlsConnector);

impl Connector {
    pub async fn connect(
        &self,
        name: ServerName<'static>,
        socket: TcpStream,
    ) -> io::Result<impl Transport + use<>> {
        self.0.connect(name, socket).await.map_err(|error| {
            // What `openssl req -x509` makes by default. rustls gives it no variant.
            if !error.to_string().contains("CaUsedAsEndEntity") {
                return error;
            }
            io::Error::other(
                "the server's certificate is marked as an authority's; \
                 make it again with -addext basicConstraints=critical,CA:FALSE",
            )
        })
    }
}

#[expect(
    deprecated,
    reason = "ring lacks only post-quantum key exchange, as the drivers do"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The inode and change time of the certificate and of the key.
type Versions = [Option<(u64, i64, i64)>; 2];

/// Looks at the files at each handshake, and loads them again if they changed.
#[derive(Debug)]
struct Reloading {
    files: TlsConfig,
    loaded: Mutex<(Versions, Arc<CertifiedKey>)>,
}

impl ResolvesServerCert for Reloading {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let on_disk = versions(&self.files);
        let (seen, key) = &mut *self.loaded.lock();
        if std::mem::replace(seen, on_disk) != on_disk {
            match load(&self.files) {
                Ok(renewed) => {
                    *key = renewed;
                    tracing::info!("loaded the new TLS certificate");
                }
                // Also seen when only one of the two files has been replaced so far.
                Err(error) => tracing::warn!("keeping the old TLS certificate: {error}"),
            }
        }
        Some(Arc::clone(key))
    }
}

fn versions(files: &TlsConfig) -> Versions {
    [&files.certificate, &files.key].map(|path| {
        let file = std::fs::metadata(path).ok()?;
        Some((file.ino(), file.ctime(), file.ctime_nsec()))
    })
}

fn load(files: &TlsConfig) -> Result<Arc<CertifiedKey>, TlsError> {
    let chain = read_certificates(&files.certificate)?;
    let key = PrivateKeyDer::from_pem_file(&files.key)
        .map_err(|error| TlsError::File(error, files.key.clone()))?;
    Ok(Arc::new(CertifiedKey::from_der(chain, key, &provider())?))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| TlsError::File(error, path.to_owned()))
}
