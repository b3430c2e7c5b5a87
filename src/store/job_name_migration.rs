//! The part of migration 2 that selects which job names to replace. Entry point: [`find_replacement_name`].
//!
//! In format 1, a default name was the text after the last `/` of the command's first argument or of a Spark
//! application's URL, so it may contain arguments or a query. The store does not record whether a name was a default,
//! and it has only the digest of a submitter's command. The messages that are matched here are those of format 1.

use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::digest::{SHA256, digest};

use crate::{
    job::{Job, Outcome},
    pb::{self, JobState, job_definition::Launch, yarn_launch::Program},
    text::{FALLBACK_NAME, derive_default_name, derive_name_from_path},
};

const SPARK_EXTENSIONS: [&str; 4] = [".jar", ".py", ".R", ".r"];
const URL_DELIMITERS: [char; 7] = ['?', '&', '=', '#', ';', '%', '@'];

/// Returns a new name for a job whose name may contain more of its command than the program.
pub fn find_replacement_name(job: &Job, definition: &pb::JobDefinition) -> Option<String> {
    let name = definition.name.as_str();
    match definition.launch.as_ref()? {
        Launch::Task(task) => find_command_name(name, &task.command),
        Launch::Yarn(yarn) => match yarn.program.as_ref()? {
            Program::Command(command_line) => find_command_name(name, &shlex::split(command_line)?),
            Program::MasterCommand(_) => None,
        },
        Launch::Submitter(submitter) => find_submitter_name(name, job, submitter),
        Launch::Mantis(_) | Launch::Container(_) | Launch::HadoopRpc(_) => None,
    }
}

/// Returns the replacement if `name` was derived from `command`, and its first argument is not a plain path.
fn find_command_name(name: &str, command: &[String]) -> Option<String> {
    let first_argument = command.first()?;
    let is_default_name = Path::new(first_argument).file_name()? == name;
    if !is_default_name || derive_name_from_path(first_argument) == name {
        return None;
    }
    Some(derive_default_name(command))
}

fn find_submitter_name(name: &str, job: &Job, submitter: &pb::SubmitterLaunch) -> Option<String> {
    if !submitter.needs_yarn
        && let Some(first_argument) = recover_first_argument(name, job, submitter)
    {
        return find_command_name(name, &[first_argument]);
    }

    // Only `schedgate run` derived names. It always set the digest, and a derived name has no `/`.
    let is_explicit = submitter.command_digest.is_empty() || name.is_empty() || name.contains('/');
    let is_plain = derive_name_from_path(name) == name;
    if is_explicit || is_plain {
        return None;
    }
    if submitter.needs_yarn {
        return find_spark_name(name, job);
    }
    // `run` uses no shell, so the first argument of a command that started was the path of a file.
    if has_command_started(job) {
        return None;
    }
    // No prefix is safe to retain: `load --key /keys/secret --verbose` had the name `secret --verbose`.
    Some(FALLBACK_NAME.to_owned())
}

/// Returns the replacement if `name` may be the end of a URL or of a command line.
fn find_spark_name(name: &str, job: &Job) -> Option<String> {
    // A URL has no whitespace, and a command line instead of the application's path starts no application.
    let has_application = job
        .assignment
        .as_ref()
        .is_some_and(|assignment| !assignment.external_id.is_empty());
    if has_application && name.contains(char::is_whitespace) {
        return None;
    }

    if let Some((file_name, _)) = name.split_once('?')
        && has_spark_extension(file_name)
    {
        return Some(derive_name_from_path(file_name));
    }
    if name.contains(URL_DELIMITERS) || is_spark_command_line(name) {
        return Some(FALLBACK_NAME.to_owned());
    }
    None
}

/// Whether `name` has an option or an application's file name among its tokens.
fn is_spark_command_line(name: &str) -> bool {
    name.split_whitespace().any(|token| {
        let is_option = token.starts_with('-') && token != "-";
        is_option || has_spark_extension(token)
    })
}

fn has_spark_extension(file_name: &str) -> bool {
    SPARK_EXTENSIONS
        .iter()
        .any(|extension| file_name.ends_with(extension))
}

/// Returns the first argument of a submitter's command if a start failure quotes it, or if it matches the digest.
fn recover_first_argument(
    name: &str,
    job: &Job,
    submitter: &pb::SubmitterLaunch,
) -> Option<String> {
    if let Some(outcome) = get_command_outcome(job)
        && let Some(failure) = outcome.message.strip_prefix("cannot start ")
        && let Some((first_argument, cause)) = failure.rsplit_once(": ")
        && cause.contains("(os error ")
    {
        return Some(first_argument.to_owned());
    }

    [name.to_owned(), format!("./{name}")]
        .into_iter()
        .find(|command| {
            STANDARD.encode(digest(&SHA256, command.as_bytes())) == submitter.command_digest
        })
}

fn has_command_started(job: &Job) -> bool {
    let was_running = job
        .assignment
        .as_ref()
        .is_some_and(|assignment| assignment.start_time_ms != 0);
    let has_exited = get_command_outcome(job).is_some_and(|outcome| {
        outcome.state() == JobState::Succeeded
            || outcome.message.starts_with("the command exited with ")
    });
    was_running || has_exited
}

fn get_command_outcome(job: &Job) -> Option<&Outcome> {
    job.assignment
        .as_ref()
        .and_then(|assignment| assignment.command_outcome.as_ref())
        .or(job.outcome.as_deref())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Assignment;

    fn build_submitter(command: &str) -> pb::SubmitterLaunch {
        pb::SubmitterLaunch {
            command_digest: STANDARD.encode(digest(&SHA256, command.as_bytes())),
            ..Default::default()
        }
    }

    fn build_spark_submitter() -> pb::SubmitterLaunch {
        pb::SubmitterLaunch {
            needs_yarn: true,
            ..build_submitter("unknown")
        }
    }

    fn build_finished_job(state: JobState, message: &str) -> Job {
        Job {
            outcome: Some(Outcome::new(state, message).into()),
            ..Job::default()
        }
    }

    fn build_running_job() -> Job {
        let assignment = Assignment {
            start_time_ms: 1,
            external_id: "application_1_0001".into(),
            ..Assignment::default()
        };
        Job {
            assignment: Some(assignment.into()),
            ..Job::default()
        }
    }

    fn migrate_name(name: &str, job: &Job, launch: Launch) -> String {
        let definition = pb::JobDefinition {
            name: name.into(),
            launch: Some(launch),
            ..Default::default()
        };
        find_replacement_name(job, &definition).unwrap_or(definition.name)
    }

    #[test]
    fn task_name_is_replaced_only_if_derived_from_more_than_a_path() {
        for (first_argument, name, expected) in [
            ("/opt/load", "load", "load"),
            ("load --key a/secret", "secret", "load"),
            ("https://example.com/load?sig=a/secret", "secret", "load"),
            ("load?secret", "load?secret", "load"),
            ("A=$'it\\'s secret' load", "A=$'it\\'s secret' load", "job"),
            ("load secret", "Daily report", "Daily report"),
        ] {
            let launch = Launch::Task(pb::TaskLaunch {
                command: vec![first_argument.into()],
                ..Default::default()
            });
            assert_eq!(
                migrate_name(name, &Job::default(), launch),
                expected,
                "{first_argument:?}"
            );
        }
    }

    #[test]
    fn submitter_that_never_started_retains_only_a_plain_or_explicit_name() {
        for (command, name, expected) in [
            ("/opt/load\0secret", "load", "load"),
            ("load --password secret", "load --password secret", "load"),
            (
                "./load.sh --password secret",
                "load.sh --password secret",
                "load.sh",
            ),
            ("/opt/load secret", "load secret", "job"),
            (
                "load --key /keys/secret --verbose",
                "secret --verbose",
                "job",
            ),
            ("A=secret\0load", "A=secret", "job"),
            ("load", "reports/daily run", "reports/daily run"),
        ] {
            let launch = Launch::Submitter(build_submitter(command));
            assert_eq!(
                migrate_name(name, &Job::default(), launch),
                expected,
                "{command:?}"
            );
        }
    }

    #[test]
    fn submitter_name_is_retained_if_the_record_shows_that_it_is_explicit() {
        for job in [
            build_running_job(),
            build_finished_job(JobState::Succeeded, ""),
            build_finished_job(JobState::Failed, "the command exited with 3"),
            build_finished_job(
                JobState::Failed,
                "cannot start ./load: Permission denied (os error 13)",
            ),
        ] {
            let launch = Launch::Submitter(build_submitter("./load"));
            assert_eq!(
                migrate_name("Daily report", &job, launch),
                "Daily report",
                "{job:?}"
            );
        }

        let launch_without_digest = Launch::Submitter(pb::SubmitterLaunch::default());
        assert_eq!(
            migrate_name("Daily report", &Job::default(), launch_without_digest),
            "Daily report"
        );
    }

    #[test]
    fn queries_and_arguments_are_removed_from_a_spark_name() {
        for (name, expected_if_pending, expected_if_running) in [
            ("app.py", "app.py", "app.py"),
            ("app.py?sv=2024&sig=secret", "app.py", "app.py"),
            ("secret&sv=2024", "job", "job"),
            ("secret%3D", "job", "job"),
            ("user:secret@blob.example", "job", "job"),
            ("Daily report", "Daily report", "Daily report"),
            (
                "ETL - orders (EU)",
                "ETL - orders (EU)",
                "ETL - orders (EU)",
            ),
            ("report day=1", "job", "report day=1"),
            ("app.py argument", "job", "app.py argument"),
            ("argument --verbose", "job", "argument --verbose"),
        ] {
            let launch = Launch::Submitter(build_spark_submitter());
            assert_eq!(
                migrate_name(name, &Job::default(), launch.clone()),
                expected_if_pending
            );
            assert_eq!(
                migrate_name(name, &build_running_job(), launch),
                expected_if_running
            );
        }
    }
}
