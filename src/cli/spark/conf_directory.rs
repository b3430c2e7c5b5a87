//! Loads Spark's configuration directory, and creates the copy of it that directs one job to one cluster.

use std::{
    env,
    fs::{self, File, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};
use encoding_rs::UTF_8;
use java_properties::PropertiesWriter;
use tempfile::TempDir;

use super::properties::{Properties, Variables, is_resource_manager_address, read_properties};

const DEFAULTS_FILE: &str = "spark-defaults.conf";
const ENV_SCRIPT_FILE: &str = "spark-env.sh";
const CONF_DIR_VARIABLE: &str = "SPARK_CONF_DIR";

/// Finds the directory in the same way as `spark-submit`, which is `$0`. Prints the directory, then each variable
/// after `spark-env.sh` has run, all terminated by NUL.
const PROBE_SCRIPT: &str = r#"
exec 3>&1 >/dev/null
finder=$(dirname "$0")/find-spark-home
if [ -z "$SPARK_HOME" ] && [ -f "$finder" ]; then . "$finder"; fi
export SPARK_CONF_DIR=${SPARK_CONF_DIR:-${SPARK_HOME:+$SPARK_HOME/conf}}
printf '%s\0' "$SPARK_CONF_DIR" >&3
if [ -f "$SPARK_CONF_DIR/spark-env.sh" ]; then . "$SPARK_CONF_DIR/spark-env.sh"; fi
for name in $(compgen -v); do printf '%s=%s\0' "$name" "${!name-}" >&3; done
"#;

pub struct SparkConfDirectory {
    /// The directory of `spark-env.sh`.
    script_directory: PathBuf,
    /// The directory of the other files. It differs if `spark-env.sh` sets `SPARK_CONF_DIR`.
    path: PathBuf,
    variables: Variables,
    defaults: Properties,
}

impl SparkConfDirectory {
    /// Loads the configuration of the `spark-submit` at `program`. It runs `spark-env.sh`, as `spark-submit` would.
    pub fn load(program: &Path) -> anyhow::Result<Self> {
        // A link such as /usr/bin/spark-submit resolves to the installation.
        let program = program.canonicalize()?;
        let output = Command::new("bash")
            .args(["-c", PROBE_SCRIPT])
            .arg(&program)
            .stdin(Stdio::null())
            .output()
            .context("cannot start bash, which Spark requires")?;

        let stdout = String::from_utf8_lossy(&output.stdout);
        let (script_directory, assignments) = stdout.split_once('\0').unwrap_or_default();
        ensure!(
            !script_directory.is_empty(),
            "cannot find the configuration directory of {}: set SPARK_HOME",
            program.display()
        );

        let variables = parse_variables(assignments);
        // No variable is printed if the script exits.
        let directory = variables.get(CONF_DIR_VARIABLE).with_context(|| {
            let stderr = String::from_utf8_lossy(&output.stderr);
            format!("{script_directory}/{ENV_SCRIPT_FILE} failed: {stderr}")
        })?;
        let path = path::absolute(directory)?;

        Ok(Self {
            script_directory: path::absolute(script_directory)?,
            defaults: read_defaults(&path)?,
            path,
            variables,
        })
    }

    /// Returns the shell's variables after `spark-env.sh` has run.
    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    /// Returns `spark-defaults.conf`, without the properties that select a ResourceManager.
    pub fn defaults(&self) -> &Properties {
        &self.defaults
    }

    /// Creates a private copy of the directory, in which `variables` override `spark-env.sh` and `properties`
    /// override `spark-defaults.conf`.
    pub fn create_job_copy(
        &self,
        hadoop_directory: &Path,
        variables: &Variables,
        properties: &[(&str, String)],
    ) -> anyhow::Result<TempDir> {
        let copy = tempfile::Builder::new()
            .prefix("schedgate-spark-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(env::temp_dir())?;

        self.link_unchanged_files(copy.path(), hadoop_directory)?;
        self.write_defaults(copy.path(), properties)?;
        self.write_env_script(copy.path(), variables)?;
        Ok(copy)
    }

    fn link_unchanged_files(
        &self,
        output_directory: &Path,
        hadoop_directory: &Path,
    ) -> anyhow::Result<()> {
        // Spark does not require the directory to exist.
        let Ok(entries) = fs::read_dir(&self.path) else {
            return Ok(());
        };

        for entry in entries {
            let file_name = entry?.file_name();
            let is_generated = file_name == DEFAULTS_FILE || file_name == ENV_SCRIPT_FILE;
            // This directory precedes the cluster's on Spark's class path.
            let shadows_cluster_file = file_name.to_string_lossy().ends_with("-site.xml")
                && hadoop_directory.join(&file_name).exists();

            if !is_generated && !shadows_cluster_file {
                symlink(
                    self.path.join(&file_name),
                    output_directory.join(&file_name),
                )?;
            }
        }
        Ok(())
    }

    fn write_defaults(
        &self,
        output_directory: &Path,
        overrides: &[(&str, String)],
    ) -> anyhow::Result<()> {
        let file = File::create(output_directory.join(DEFAULTS_FILE))?;
        let mut writer = PropertiesWriter::new_with_encoding(file, UTF_8);

        for (key, value) in &self.defaults {
            writer.write(key, value)?;
        }
        for (key, value) in overrides {
            writer.write(key, value)?;
        }
        Ok(writer.finish()?)
    }

    /// Writes a script that sources the original, if it exists, and then exports `overrides`.
    fn write_env_script(
        &self,
        output_directory: &Path,
        overrides: &Variables,
    ) -> anyhow::Result<()> {
        let original_script = format!("\"${CONF_DIR_VARIABLE}/{ENV_SCRIPT_FILE}\"");

        let mut script =
            format_export(CONF_DIR_VARIABLE, &self.script_directory.to_string_lossy())?;
        script += &format!("if [ -f {original_script} ]; then . {original_script}; fi\n");
        script += &format_export(CONF_DIR_VARIABLE, &output_directory.to_string_lossy())?;
        for (name, value) in overrides {
            script += &format_export(name, value)?;
        }

        Ok(fs::write(output_directory.join(ENV_SCRIPT_FILE), script)?)
    }
}

/// Parses `NAME=VALUE` assignments that are terminated by NUL.
fn parse_variables(assignments: &str) -> Variables {
    assignments
        .split('\0')
        .filter_map(|assignment| assignment.split_once('='))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

fn read_defaults(directory: &Path) -> anyhow::Result<Properties> {
    let path = directory.join(DEFAULTS_FILE);
    if !path.exists() {
        return Ok(Properties::new());
    }

    let mut defaults = read_properties(&path)?;
    defaults.retain(|key, _| !is_resource_manager_address(key));
    Ok(defaults)
}

fn format_export(name: &str, value: &str) -> anyhow::Result<String> {
    let assignment = format!("{name}={value}");
    Ok(format!("export {}\n", shlex::try_quote(&assignment)?))
}
