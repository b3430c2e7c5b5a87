//! Finds Spark's own `spark-submit`, which a link of the same name to this binary may shadow.

use std::{
    env,
    ffi::OsString,
    fs::{self, Metadata},
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, anyhow, ensure};

const PROGRAM_NAMES: [&str; 3] = ["spark-submit", "spark2-submit", "spark3-submit"];
const EXECUTE_PERMISSION_BITS: u32 = 0o111;

/// Returns whether the file name of `program` is one of the names of `spark-submit`.
pub fn is_spark_submit(program: impl AsRef<Path>) -> bool {
    let file_name = program.as_ref().file_name().unwrap_or_default();
    PROGRAM_NAMES.iter().any(|name| file_name == *name)
}

/// Returns the first executable that is not this binary among `program`, its name on `PATH`, and `SPARK_HOME`.
pub fn find_real_program(program: &Path) -> anyhow::Result<PathBuf> {
    let current_executable = fs::metadata(env::current_exe()?)?;
    let file_name = program.file_name().unwrap_or_default();
    let mut candidates = Vec::new();

    let has_directory = program.as_os_str() != file_name;
    if has_directory {
        ensure!(program.exists(), "{} does not exist", program.display());
        candidates.push(program.to_owned());
    }
    for directory in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        candidates.push(directory.join(file_name));
    }
    if let Some(spark_home) = env::var_os("SPARK_HOME") {
        candidates.push(Path::new(&spark_home).join("bin/spark-submit"));
    }

    candidates
        .into_iter()
        .find(|path| is_other_executable(path, &current_executable))
        .with_context(|| {
            format!(
                "cannot find Spark's own {}: add it to PATH, or set SPARK_HOME",
                file_name.display()
            )
        })
}

fn is_other_executable(path: &Path, current_executable: &Metadata) -> bool {
    let Ok(metadata) = fs::metadata(path) else {
        return false;
    };

    let is_executable =
        metadata.is_file() && metadata.permissions().mode() & EXECUTE_PERMISSION_BITS != 0;
    let is_current =
        metadata.dev() == current_executable.dev() && metadata.ino() == current_executable.ino();
    is_executable && !is_current
}

/// Replaces this process with the real `spark-submit`. It returns only on failure.
pub fn exec_real_program(command_line: &[OsString]) -> anyhow::Error {
    let Some((program, arguments)) = command_line.split_first() else {
        return anyhow!("the command is empty");
    };

    match find_real_program(program.as_ref()) {
        Ok(real_program) => Command::new(real_program).args(arguments).exec().into(),
        Err(error) => error,
    }
}
