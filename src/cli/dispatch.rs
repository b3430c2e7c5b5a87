//! Parses the process's arguments, runs the subcommand, and maps its error to an exit status.

use std::{env, ffi::OsString, io, process::ExitCode};

use clap::CommandFactory;

use super::{
    agent,
    args::{Cli, ClientCommand, Command, parse_arguments},
    backup, cancel, check,
    client::Client,
    clusters, credentials, explain, init, jobs, limit, logs, observations,
    output::{self, OutputFormat, ReportFormat},
    policy, queues,
    run::{self, Invocation},
    runtime::block_on,
    serve, spark, submit, update, usage,
    usage_error::UsageError,
    validate, watch, yarn_master, yarn_site,
};
use crate::clusters::yarn::master::MASTER_SUBCOMMAND;

const USAGE_ERROR_STATUS: u8 = 2;
/// The status that a shell reports for a process terminated by SIGPIPE.
const BROKEN_PIPE_STATUS: u8 = 141;

/// Runs the subcommand in the process's arguments. Invoked as `spark-submit`, it runs `run -- spark-submit`.
pub fn main() -> ExitCode {
    let mut arguments: Vec<OsString> = env::args_os().collect();
    let invocation = if arguments.first().is_some_and(spark::is_spark_submit) {
        arguments.splice(..0, ["schedgate", "run", "--"].map(OsString::from));
        Invocation::SparkSubmitLink
    } else {
        Invocation::Subcommand
    };

    if let [_, subcommand] = arguments.as_slice()
        && let Some(result) = subcommand.to_str().and_then(run_internal_command)
    {
        return result.unwrap_or_else(|error| report_error(&error));
    }

    let cli = parse_arguments(&arguments);
    run_command(cli, invocation).unwrap_or_else(|error| report_error(&error))
}

/// Runs `subcommand` if it names a helper process. One starts for every job, so these bypass the parser.
fn run_internal_command(subcommand: &str) -> Option<anyhow::Result<ExitCode>> {
    let result = match subcommand {
        MASTER_SUBCOMMAND => return Some(block_on(yarn_master::run_master())),
        agent::SUPERVISOR_SUBCOMMAND => block_on(agent::run_supervisor()),
        agent::WATCHDOG_SUBCOMMAND => block_on(agent::run_watchdog()),
        run::WATCHDOG_SUBCOMMAND => block_on(run::run_watchdog()),
        _ => return None,
    };
    Some(result.map(|()| ExitCode::SUCCESS))
}

fn report_error(error: &anyhow::Error) -> ExitCode {
    // A reader such as `head` closes the pipe deliberately, so no message is printed.
    if let Some(io_error) = error.downcast_ref::<io::Error>()
        && io_error.kind() == io::ErrorKind::BrokenPipe
    {
        return ExitCode::from(BROKEN_PIPE_STATUS);
    }

    output::print_error(&format!("{error:#}"));
    if error.is::<UsageError>() {
        ExitCode::from(USAGE_ERROR_STATUS)
    } else {
        ExitCode::FAILURE
    }
}

fn run_command(cli: Cli, invocation: Invocation) -> anyhow::Result<ExitCode> {
    let supports_csv = matches!(&cli.command, Command::Client(command) if matches!(**command, ClientCommand::Usage(_)));
    if cli.output == ReportFormat::Csv && !supports_csv {
        let message = "--output csv applies only to `schedgate usage`: use table or json";
        return Err(UsageError(message.into()).into());
    }

    let format = OutputFormat::from(cli.output);
    match cli.command {
        // These select their own exit status.
        Command::Check(args) => return check::run(args, format),
        Command::Client(command) => {
            let client = Client::new(cli.connection)?;
            return block_on(run_client_command(
                &client, *command, cli.output, invocation,
            ));
        }

        Command::Serve(args) => serve::run(*args)?,
        Command::Credentials(args) => credentials::run(args, format)?,
        Command::Backup(args) => backup::back_up_store(args, format)?,
        Command::Restore(args) => backup::restore_store(args, format)?,
        Command::Init(args) => init::run(args)?,
        Command::YarnSite(args) => yarn_site::run(args)?,
        Command::Completions { shell } => print_completions(shell)?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn run_client_command(
    client: &Client,
    command: ClientCommand,
    report_format: ReportFormat,
    invocation: Invocation,
) -> anyhow::Result<ExitCode> {
    let format = OutputFormat::from(report_format);
    match command {
        // These select their own exit status.
        ClientCommand::Validate(args) => return validate::run(client, args, format).await,
        ClientCommand::Submit(args) => return submit::run(client, args, format).await,
        ClientCommand::Resubmit(args) => return submit::resubmit::run(client, args, format).await,
        ClientCommand::Run(args) => return run::run(client, args, invocation).await,
        ClientCommand::Cancel(args) => return cancel::run(client, args, format).await,
        ClientCommand::Watch(args) => return watch::run(client, args, format).await,

        ClientCommand::Agent(args) => agent::run(client, args).await?,
        ClientCommand::Logs(args) => logs::run(client, args, format).await?,
        ClientCommand::Jobs(args) => jobs::run(client, args, format).await?,
        ClientCommand::Explain(args) => explain::run(client, args, format).await?,
        ClientCommand::Update(args) => update::run(client, args, format).await?,
        ClientCommand::ConfirmNotRun(args) => backup::confirm_not_run(client, args, format).await?,
        ClientCommand::Queues(args) => queues::run(client, args, format).await?,
        ClientCommand::Limit(args) => limit::run(client, args, format).await?,
        ClientCommand::Usage(args) => usage::run(client, args, report_format).await?,
        ClientCommand::Observations(args) => observations::run(client, args, format).await?,
        ClientCommand::Policy(args) => policy::run(client, args, format).await?,
        ClientCommand::Clusters(args) => clusters::run(client, args, format).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "schedgate", &mut script);

    Ok(output::print_line(String::from_utf8(script)?)?)
}
