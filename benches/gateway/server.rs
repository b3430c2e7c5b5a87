//! The processes under test: the gateway binary, and this program running as a no-op tonic service.

use std::{
    convert::Infallible,
    env,
    ffi::OsString,
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use schedgate::pb;
use tonic::{server::Grpc, transport::server::TcpIncoming};

use crate::serving_line::parse_serving_line;

/// With `-D`, the traced process is still this program's child. With `--seccomp-bpf`, no other system call is slowed.
const SLOW_DISK_ARGUMENTS: &str = "-D -f --seccomp-bpf -qq -o /dev/null -e trace=fsync,fdatasync \
                                   -e inject=fsync,fdatasync:delay_exit=2000";

/// Selects another build, such as that of an earlier release.
pub const BINARY_VARIABLE: &str = "SCHEDGATE_BINARY";

pub fn get_binary_path() -> OsString {
    env::var_os(BINARY_VARIABLE).unwrap_or_else(|| env!("CARGO_BIN_EXE_schedgate").into())
}

pub fn build_cli_command(working_directory: &Path) -> Command {
    let mut command = Command::new(get_binary_path());
    command.current_dir(working_directory);
    command
}

/// Runs `command` and returns its stdout. Panics if it fails.
pub fn run_checked(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

#[derive(Clone, Copy)]
pub enum Store<'a> {
    /// The data directory, relative to the gateway's working directory.
    Sqlite(&'a Path),
    /// Like the default, but `strace` adds 2 ms to each fsync, as a cloud disk does.
    SqliteOnSlowDisk,
    /// The database URL.
    Postgres(&'a str),
}

impl Default for Store<'_> {
    fn default() -> Self {
        Self::Sqlite(Path::new("data"))
    }
}

struct ListenAddresses {
    http: String,
    hadoop_rpc: Option<String>,
}

/// A server process, which is killed on drop.
pub struct Server {
    process: Child,
    addresses: ListenAddresses,
    startup_time: Duration,
}

impl Server {
    pub fn start_gateway(working_directory: &Path, store: Store<'_>) -> Self {
        let mut command = build_cli_command(working_directory);
        if let Store::SqliteOnSlowDisk = store {
            command = Command::new("strace");
            command.args(SLOW_DISK_ARGUMENTS.split(' '));
            command
                .arg(get_binary_path())
                .current_dir(working_directory);
        }

        command.args(["serve", "--listen", "127.0.0.1:0"]);
        command.args(["--hadoop-conf", "queues.xml"]);
        match store {
            Store::Sqlite(data_directory) => command.arg("--data-dir").arg(data_directory),
            Store::SqliteOnSlowDisk => command.args(["--data-dir", "data"]),
            Store::Postgres(database_url) => command.arg("--database-url").arg(database_url),
        };
        Self::start_process(&mut command)
    }

    pub fn start_noop() -> Self {
        Self::start_process(Command::new(env::current_exe().unwrap()).arg("--serve-noop"))
    }

    fn start_process(command: &mut Command) -> Self {
        let start_time = Instant::now();
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();

        let mut stderr = BufReader::new(process.stderr.take().unwrap());
        let addresses = read_listen_addresses(&mut stderr);
        std::thread::spawn(move || io::copy(&mut stderr, &mut io::sink()));
        wait_for_response(&addresses.http);

        Self {
            process,
            addresses,
            startup_time: start_time.elapsed(),
        }
    }

    pub fn address(&self) -> &str {
        &self.addresses.http
    }

    /// `None` unless the settings have `hadoop_rpc.listen`.
    pub fn hadoop_rpc_address(&self) -> Option<&str> {
        self.addresses.hadoop_rpc.as_deref()
    }

    /// The time from spawning the process to its first response.
    pub fn startup_time(&self) -> Duration {
        self.startup_time
    }

    pub fn read_cpu_time(&self) -> Duration {
        let pid = nix::unistd::Pid::from_raw(self.process.id() as i32);
        let cpu_clock = nix::time::clock_getcpuclockid(pid).unwrap();
        cpu_clock.now().unwrap().into()
    }

    pub fn read_rss_mib(&self) -> f64 {
        self.read_status_mib("VmRSS:")
    }

    pub fn read_peak_rss_mib(&self) -> f64 {
        self.read_status_mib("VmHWM:")
    }

    /// The bytes that the process has sent to storage devices.
    pub fn read_written_bytes(&self) -> u64 {
        self.read_proc_field("io", "write_bytes:")
    }

    fn read_status_mib(&self, field_prefix: &str) -> f64 {
        self.read_proc_field("status", field_prefix) as f64 / 1024.0
    }

    fn read_proc_field(&self, file_name: &str, field_prefix: &str) -> u64 {
        let text = fs::read_to_string(format!("/proc/{}/{file_name}", self.process.id())).unwrap();
        let value = text
            .lines()
            .find_map(|line| line.strip_prefix(field_prefix))
            .unwrap();
        value.trim_end_matches("kB").trim().parse().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// Reads up to the `serving` line, which both servers log at startup.
fn read_listen_addresses(stderr: &mut impl BufRead) -> ListenAddresses {
    let mut hadoop_rpc = None;
    for line in stderr.lines().map_while(Result::ok) {
        if let Some(http) = parse_serving_line(&line) {
            return ListenAddresses { http, hadoop_rpc };
        }
        if let Some((_, address)) = line.split_once(" hadoop_rpc_address=") {
            hadoop_rpc = Some(address.to_owned());
        }
    }
    panic!("the server exited before it logged its listen address");
}

/// Also returns if the connection is closed, because the TLS gateway and the no-op service reject plaintext HTTP/1.1.
fn wait_for_response(address: &str) {
    let mut stream = TcpStream::connect(address).unwrap();
    let request = format!("GET /healthz HTTP/1.1\r\nHost: {address}\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_exact(&mut [0]).ok();
}

/// Decodes every request as `ValidateJobRequest`, and responds with an empty message.
pub async fn serve_noop() {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap())
        .unwrap()
        .with_nodelay(Some(true));
    eprintln!("no-op: serving address={}", incoming.local_addr().unwrap());

    let service = tower::service_fn(async |request: http::Request<tonic::body::Body>| {
        let handler = tower::service_fn(async |_: tonic::Request<pb::ValidateJobRequest>| {
            Ok(tonic::Response::new(()))
        });
        let response = Grpc::new(tonic_prost::ProstCodec::default())
            .unary(handler, request)
            .await;
        Ok::<_, Infallible>(response)
    });
    tonic::transport::Server::builder()
        .serve_with_incoming(service, incoming)
        .await
        .unwrap();
}
