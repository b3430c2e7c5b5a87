//! Compiles the protos with protox, so that a build needs no `protoc`.

use std::{env, error::Error, fmt::Write, fs, path::PathBuf};

const HEALTH_DIRECTORY: &str = "src/api/grpc";
const HADOOP_DIRECTORY: &str = "src/hadoop";

fn main() -> Result<(), Box<dyn Error>> {
    compile_api()?;
    compile_hadoop_messages()?;
    compile_health_service()
}

fn compile_api() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    let mut files = fs::read_dir("proto/schedgate/v1")?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler
        .include_source_info(true)
        .include_imports(true)
        .open_files(files)?;
    write_descriptors(&compiler, "descriptors.bin")?;
    write_method_table(&compiler)?;

    let mut config = tonic_prost_build::Config::new();
    config.enable_type_names();
    // With ordered maps, equal messages have equal encodings, which request fingerprints rely on.
    tonic_prost_build::configure()
        .btree_map(".")
        .bytes(".")
        .codec_path("crate::pb::codec::Codec")
        .compile_fds_with_config(compiler.file_descriptor_set(), config)?;
    Ok(())
}

/// The file is outside `proto/`, because clients have this service in their gRPC library.
fn compile_health_service() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed={HEALTH_DIRECTORY}/health.proto");
    let mut compiler = protox::Compiler::new([HEALTH_DIRECTORY])?;
    compiler.open_file("health.proto")?;
    write_descriptors(&compiler, "health_descriptors.bin")?;

    let mut builder = tonic_prost_build::configure().build_client(false);
    for message in ["HealthCheckRequest", "HealthCheckResponse"] {
        builder = builder.extern_path(
            format!(".grpc.health.v1.{message}"),
            format!("::tonic_health::pb::{message}"),
        );
    }
    Ok(builder.compile_fds(compiler.file_descriptor_set())?)
}

/// The file is outside `proto/`, because these messages are not part of the gateway's API.
fn compile_hadoop_messages() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed={HADOOP_DIRECTORY}/messages.proto");
    let descriptors = protox::compile(["messages.proto"], [HADOOP_DIRECTORY])?;

    // These can contain a token or private text. `src/hadoop/pb.rs` implements their `Debug`.
    let private_messages = [
        "ContainerLaunchContext",
        "EnvironmentEntry",
        "RawList",
        "RpcSasl",
        "SaslRequest",
        "Token",
    ];
    Ok(tonic_prost_build::Config::new()
        .bytes(["."])
        .skip_debug(private_messages)
        .compile_fds(descriptors)?)
}

/// Writes the value of `METHODS` in `src/cli/client/rpcs.rs`.
fn write_method_table(compiler: &protox::Compiler) -> Result<(), Box<dyn Error>> {
    let mut source = String::from("&[\n");
    for service in compiler.descriptor_pool().services() {
        for method in service.methods() {
            let options = method.method_descriptor_proto().options.as_ref();
            let idempotency_level = options.and_then(|options| options.idempotency_level);
            writeln!(
                source,
                r#"Method {{ request_type: "{}", path: "/{}/{}", is_idempotent: {} }},"#,
                method.input().name(),
                service.full_name(),
                method.name(),
                idempotency_level.unwrap_or(0) != 0
            )?;
        }
    }

    let path = PathBuf::from(env::var("OUT_DIR")?).join("methods.rs");
    Ok(fs::write(path, source + "]")?)
}

fn write_descriptors(compiler: &protox::Compiler, file_name: &str) -> Result<(), Box<dyn Error>> {
    let path = PathBuf::from(env::var("OUT_DIR")?).join(file_name);
    Ok(fs::write(path, compiler.encode_file_descriptor_set())?)
}
