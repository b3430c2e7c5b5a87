//! A temporary credentials directory, created with `schedgate credentials`.

use std::{fs, net::SocketAddr, path::PathBuf};

use tempfile::TempDir;

use crate::{
    harness::{TestGateway, build_command},
    server::client::Client,
};

pub struct TestCredentials {
    directory: TempDir,
    /// The output of `credentials init`, with client certificates enabled. Its last table is `[auth]`.
    pub settings: String,
}

impl TestCredentials {
    pub fn new() -> Self {
        let mut credentials = Self {
            directory: TempDir::new().unwrap(),
            settings: String::new(),
        };

        let settings = credentials.run_command(&["init", "--host", "gate.example.com"]);
        credentials.settings = settings.replace("# client_ca", "client_ca") + "\n";
        credentials
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.get_path(name)).unwrap()
    }

    /// Replaces a file atomically.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        let temporary_path = self.get_path("temporary");
        fs::write(&temporary_path, content).unwrap();
        fs::rename(temporary_path, self.get_path(name)).unwrap();
    }

    /// Runs `schedgate credentials`. Returns its stdout on success, and its stderr on failure.
    pub fn try_run_command(&self, arguments: &[&str]) -> Result<String, String> {
        let output = build_command()
            .args(["credentials", "--dir"])
            .arg(self.directory.path())
            .args(arguments)
            .output()
            .unwrap();

        let decode = |bytes| String::from_utf8(bytes).unwrap().trim().to_owned();
        if output.status.success() {
            Ok(decode(output.stdout))
        } else {
            Err(decode(output.stderr))
        }
    }

    pub fn run_command(&self, arguments: &[&str]) -> String {
        self.try_run_command(arguments).unwrap()
    }

    /// Starts a gateway that accepts these credentials and reloads them every 10 ms. `auth_settings`
    /// is appended to its `[auth]` table.
    pub async fn start_gateway(&self, auth_settings: &str) -> TestGateway {
        let settings = format!("{}reload_every = '10ms'\n{auth_settings}", self.settings);
        TestGateway::start(&settings).await
    }

    /// Returns a client that trusts this directory's CA and has no credential.
    pub fn create_client(&self, address: SocketAddr) -> Client {
        Client::new(address).with_ca(&self.read_file("ca.pem"))
    }

    /// Calls [`Self::create_client`] with the address of `gateway`.
    pub fn connect_to(&self, gateway: &TestGateway) -> Client {
        self.create_client(gateway.address.parse().unwrap())
    }
}
